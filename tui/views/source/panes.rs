//! Lays out the source, the pane that goes with it, and the words about the selected line.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Span;
use sampcov::text::shorten_path;

use super::Source;
use super::page::Page;
use crate::tui::theme;
use crate::tui::views::Context;
use crate::tui::widgets::figures::fraction;
use crate::tui::widgets::{faint, lines, panel, wrapped};

/// From this width on, the second pane is beside the source and not below it.
const WIDE: u16 = 130;
/// The most rows that the words about the selected line take from the source.
const MOST_ROWS_OF_WORDS: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pane {
    Assembly,
    Criteria,
}

impl Source {
    pub(super) fn draw_page(
        &mut self,
        context: &Context,
        page: &Page,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let has_criteria = self.criteria.is_wanted() && page.has_criteria();
        let lacks_source = page.text.source.listing().is_none();
        self.second = match self.wants_assembly.unwrap_or(lacks_source && !has_criteria) {
            true => Some(Pane::Assembly),
            false => has_criteria.then_some(Pane::Criteria),
        };
        self.on_second &= self.second.is_some();
        let numbers = &page.marks.numbers;
        self.cursor.follow(numbers.len(), |&line, row| {
            numbers[row] >= line && (row == 0 || numbers[row - 1] < line)
        });
        let line = numbers.get(self.cursor.index()).copied();
        let describe = |line: &u32| page.describe(*line, area.width);
        let rows = line.as_ref().map_or(1, |line| describe(line).len().min(MOST_ROWS_OF_WORDS));
        let [area, bottom] = Layout::vertical([Fill(1), Length(rows as u16)]).areas(area);
        let [source, second] = match area.width {
            _ if self.second.is_none() => [area, Rect::ZERO],
            WIDE.. => Layout::horizontal([Fill(3), Fill(2)]).spacing(1).areas(area),
            _ => Layout::vertical([Fill(1); 2]).areas(area),
        };

        if self.second == Some(Pane::Assembly) {
            self.draw_assembly(context, page, line, second, buffer);
            self.cursor.follow(numbers.len(), |&line, row| numbers[row] == line);
        } else if let Some(line) = line.filter(|_| has_criteria) {
            self.criteria.draw(page, line, self.on_second, second, buffer);
        }

        let seen = page.coverage().map(|file| file.totals.lines);
        let note =
            seen.map(|lines| format!("{} of lines seen", fraction(lines.covered(), lines.total)));
        let title = shorten_path(&page.path, usize::from(source.width).saturating_sub(26));
        let source = panel(buffer, source, &title, faint(note.unwrap_or_default()).into());
        let lead = Span::styled("! ", theme::WARNING);
        let warning = page
            .text
            .source
            .warning()
            .map(|text| wrapped(lead, &text, theme::WARNING, source.width));
        let warning = warning.unwrap_or_default();
        let [top, source] =
            Layout::vertical([Length(warning.len().min(3) as u16), Fill(1)]).areas(source);
        lines(buffer, top, warning);
        page.draw(context, (&mut self.cursor, !self.on_second), self.skip, source, buffer);
        lines(buffer, bottom, numbers.get(self.cursor.index()).into_iter().flat_map(describe));
    }

    /// The pane that does not take the keys follows the one that does.
    fn draw_assembly(
        &mut self,
        context: &Context,
        page: &Page,
        line: Option<u32>,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        if !self.on_second && line != self.shared_line {
            self.shared_line = line;
            if let Some(address) = line.and_then(|line| page.address(line)) {
                self.assembly.show(page.module, address);
            }
        }
        let marked =
            line.and_then(|line| page.text.blocks.get(&line)).map_or(&[][..], |blocks| blocks);
        self.assembly.draw(context, marked, self.on_second, area, buffer);
        let block = self.assembly.selected().and_then(|row| row.block);
        if let Some(block) = block.filter(|block| self.on_second && !marked.contains(block)) {
            let lines =
                page.text.blocks.iter().filter(|(_, blocks)| blocks.binary_search(&block).is_ok());
            self.shared_line = lines.map(|(&line, _)| line).max().or(line);
            self.shared_line.into_iter().for_each(|line| self.cursor.seek(line));
        }
    }
}
