//! The pane with what `--criteria` found on the selected line, or in all of its function.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use sampcov::analysis::coverage::details::{Cell, Details, Section, TruthTable};
use sampcov::coverage::inference::Status;
use sampcov::text::{clean, shorten};
use unicode_width::UnicodeWidthStr;

use super::page::Page;
use crate::tui::keys::Motion;
use crate::tui::theme;
use crate::tui::widgets::{Scroll, choices, faint, panel, remark, wrapped};

const EXTENTS: [(Extent, &str); 3] =
    [(Extent::Line, "line"), (Extent::Function, "function"), (Extent::Off, "off")];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Extent {
    #[default]
    Line,
    Function,
    Off,
}

#[derive(Default)]
pub struct Criteria {
    extent: Extent,
    scroll: Scroll,
    /// What was last drawn: a line, or the first line of a function.
    subject: Option<(Extent, u32)>,
}

impl Criteria {
    pub fn is_wanted(&self) -> bool {
        self.extent != Extent::Off
    }

    /// Goes on to the next extent or, if something else took the pane's place, comes back.
    pub fn cycle(&mut self, is_shown: bool) {
        if is_shown || !self.is_wanted() {
            self.extent = crate::tui::views::next(&EXTENTS, self.extent);
        }
    }

    pub fn go(&mut self, motion: Motion) {
        self.scroll.go(motion);
    }

    pub fn draw(&mut self, page: &Page, line: u32, focused: bool, area: Rect, buffer: &mut Buffer) {
        let function = page.function_around(line);
        let is_whole = self.extent == Extent::Function;
        let start = function.and_then(|it| it.place).filter(|_| is_whole).map_or(line, |it| it.1);
        if self.subject.replace((self.extent, start)) != Some((self.extent, start)) {
            self.scroll = Scroll::default();
        }

        let note = choices("", &EXTENTS, self.extent);
        let complexity = function.and_then(|it| it.complexity);
        let complexity = complexity.map_or(String::new(), |it| format!(", complexity {it}"));
        let room = usize::from(area.width).saturating_sub(note.width() + complexity.len() + 7);
        let name = shorten(function.map_or("Criteria", |it| &it.name), room);
        let cursor = if focused { "▸" } else { "" };
        let area = panel(buffer, area, &format!("{cursor}{name}{complexity}"), note);

        let details = match (function, page.coverage()) {
            (Some(function), _) if is_whole => function.details(),
            (_, Some(file)) => page.picture.coverage.details_at(file, line),
            _ => Details::default(),
        };
        let tables = details.truth_tables.iter().flat_map(|it| truth_table(it, area.width));
        let sections = details.sections.iter().flat_map(|it| section(it, is_whole, area.width));
        let rows = Vec::from_iter(tables.chain(sections));
        match function.map(|it| it.complexity) {
            _ if !rows.is_empty() => self.scroll.draw(buffer, area, rows),
            Some(None) => remark(buffer, area, "The criteria were not measured in this function."),
            Some(_) if is_whole => remark(buffer, area, "This function has no units to cover."),
            _ => remark(buffer, area, "This line has no units to cover. c lists the function's."),
        }
    }
}

fn sign(is_covered: bool) -> Span<'static> {
    let sign = theme::status(if is_covered { Status::Observed } else { Status::NotSeen });
    Span::styled(format!("{} ", sign.content), sign.style)
}

/// Gaps stand out, as each is a test to write.
fn section(section: &Section, with_lines: bool, width: u16) -> Vec<Line<'static>> {
    let Section { criterion, covered, total, units } = section;
    let title = Span::styled(criterion.title(), theme::STRONG);
    let mut rows = vec![vec![title, faint(format!("  {covered} / {total}"))].into()];
    for unit in units {
        // A sentence about several lines names them itself.
        let text = match with_lines && unit.other_line == Some(unit.line) {
            true => format!("line {}: {}", unit.line, unit.text),
            false => unit.text.clone(),
        };
        let style = if unit.is_covered { theme::FAINT } else { theme::PLAIN };
        rows.extend(wrapped(sign(unit.is_covered), &text, style, width));
    }
    rows
}

/// The conditions head their columns if there is room. Otherwise they are listed, and numbered.
fn truth_table(table: &TruthTable, width: u16) -> Vec<Line<'static>> {
    let title = format!("Truth table of {}", table.name);
    let mut rows = wrapped(Span::default(), &title, theme::STRONG, width);

    let names = table.conditions.iter().map(|it| clean(&it.name).replace('`', ""));
    let mut body = columns(table, names.clone(), |cell| cell.to_string());
    let mut cells = table.rows.iter().flat_map(|row| &row.cells);
    if body[0].width() + 4 > width.into() || cells.any(|it| matches!(it, Cell::ToCondition(_))) {
        for (name, number) in names.zip(1..) {
            rows.extend(wrapped(faint(format!("  #{number} ")), &name, theme::PLAIN, width));
        }
        body = columns(table, (1..=table.conditions.len()).map(|it| format!("#{it}")), brief);
    }
    rows.push(faint(format!("  {}", body[0])).into());
    for (row, text) in table.rows.iter().zip(body.drain(1..)) {
        let style = if row.is_seen { theme::FAINT } else { theme::PLAIN };
        rows.push(vec![sign(row.is_seen), Span::styled(text, style)].into());
    }
    if let Some(note) = table.note() {
        rows.extend(wrapped(Span::default(), &note, theme::FAINT, width));
    }
    rows
}

fn brief(cell: Cell) -> String {
    match cell {
        Cell::Value(value) => if value { "T" } else { "F" }.into(),
        Cell::ToCondition(number) => format!("→#{number}"),
        Cell::ToLine(line) => format!("→line {line}"),
        Cell::Skipped => cell.to_string(),
    }
}

/// The headings and then each row, all padded to one width.
fn columns(
    table: &TruthTable,
    headings: impl Iterator<Item = String>,
    word: fn(Cell) -> String,
) -> Vec<String> {
    let mut rows = vec![Vec::from_iter(headings.chain(["outcome".into()]))];
    for row in &table.rows {
        rows.push(row.cells.iter().copied().map(word).chain([row.outcome.to_string()]).collect());
    }
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..rows[0].len()).map(widest));
    let pad = |(text, width): (&String, &usize)| text.clone() + &" ".repeat(width - text.width());
    rows.iter().map(|row| Vec::from_iter(row.iter().zip(&widths).map(pad)).join("  ")).collect()
}
