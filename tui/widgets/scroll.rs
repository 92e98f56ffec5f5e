//! Lines of text without a selection.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::tui::keys::Motion;
use crate::tui::theme;

#[derive(Default)]
pub struct Scroll {
    top: usize,
    page: usize,
}

impl Scroll {
    pub fn go(&mut self, motion: Motion) {
        self.top = motion.from(self.top, self.page);
    }

    pub fn draw(&mut self, buffer: &mut Buffer, area: Rect, lines: Vec<Line>) {
        self.page = area.height.into();
        let hidden = lines.len().saturating_sub(self.page);
        self.top = self.top.min(hidden);
        super::lines(buffer, area, lines.into_iter().skip(self.top));
        if let Some(last) = area.rows().next_back().filter(|_| self.top < hidden) {
            Line::from(Span::styled(" ↓ more ", theme::TITLE)).right_aligned().render(last, buffer);
        }
    }
}
