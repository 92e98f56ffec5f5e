//! The pieces from which views are drawn.

mod cursor;
pub mod figures;
mod grid;
mod scroll;
mod search;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Padding, Paragraph, Widget, Wrap};
use sampcov::text::clean;

pub use cursor::Cursor;
pub use grid::{Column, Grid};
pub use scroll::Scroll;
pub use search::{Direction, Search};

use super::theme;

/// Draws a rule with a title, and a note at its right if that fits. Returns the area below.
pub fn panel(buffer: &mut Buffer, area: Rect, title: &str, note: Line) -> Rect {
    let title = Line::from(vec![" ".into(), Span::styled(clean(title), theme::TITLE), " ".into()]);
    let room = usize::from(area.width).saturating_sub(title.width() + 4);
    let mut block = Block::new().borders(Borders::TOP).border_style(theme::FAINT).title(title);
    if (1..=room).contains(&note.width()) {
        let spans = [" ".into()].into_iter().chain(note.spans).chain([" ".into()]);
        block = block.title(Line::from_iter(spans).right_aligned());
    }
    let inner = block.inner(area);
    block.render(area, buffer);
    inner
}

/// Says why a panel is empty.
pub fn remark(buffer: &mut Buffer, area: Rect, text: &str) {
    let rows = if area.height > 4 { area.height * 2 / 3 } else { area.height };
    Paragraph::new(clean(text))
        .style(theme::FAINT)
        .wrap(Wrap { trim: true })
        .centered()
        .block(Block::new().padding(Padding::new(2, 2, (area.height - rows).min(6), 0)))
        .render(area.centered_horizontally(Constraint::Max(76)), buffer);
}

/// Draws as many of the lines as fit, one column in from the left.
pub fn lines<'a>(buffer: &mut Buffer, area: Rect, lines: impl IntoIterator<Item = Line<'a>>) {
    for (row, line) in area.rows().zip(lines) {
        buffer.set_line(row.x + 1, row.y, &line, row.width.saturating_sub(1));
    }
}

/// Cleans a text and breaks it into lines, the first after `lead` and the rest indented to match.
pub fn wrapped(lead: Span<'static>, text: &str, style: Style, width: u16) -> Vec<Line<'static>> {
    let indent = Span::raw(" ".repeat(lead.width()));
    let room = usize::from(width).saturating_sub(lead.width() + 2).max(1);
    let leads = [lead].into_iter().chain(std::iter::repeat(indent));
    let text = clean(text);
    let options = textwrap::Options::new(room).word_splitter(textwrap::WordSplitter::NoHyphenation);
    let parts = textwrap::wrap(&text, options).into_iter().zip(leads);
    parts.map(|(part, lead)| vec![lead, Span::styled(part.into_owned(), style)].into()).collect()
}

pub fn faint<'a>(text: impl Into<std::borrow::Cow<'a, str>>) -> Span<'a> {
    Span::styled(text, theme::FAINT)
}

/// The options of a setting, with the chosen one marked.
pub fn choices<T: PartialEq>(
    lead: &'static str,
    options: &[(T, &str)],
    chosen: T,
) -> Line<'static> {
    let spans = options.iter().map(|(option, name)| match *option == chosen {
        true => Span::styled(format!("[{name}]"), theme::TITLE),
        false => faint(format!(" {name} ")),
    });
    [faint(lead)].into_iter().chain(spans).collect()
}
