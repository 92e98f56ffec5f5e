//! Rows in columns. Only the rows in sight are ever built.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::Cursor;
use crate::tui::theme;

#[derive(Clone, Copy)]
pub enum Column<'a> {
    /// Of a fixed width, set to the right.
    Number(&'a str, u16),
    Text(&'a str, u16),
    /// Takes what room is left, and shows the selection.
    Name(&'a str),
}

pub struct Grid<'a, const N: usize> {
    area: Rect,
    columns: [Column<'a>; N],
    cells: [Rect; N],
}

impl<'a, const N: usize> Grid<'a, N> {
    /// Draws the headings, unless all are empty.
    pub fn new(buffer: &mut Buffer, area: Rect, columns: [Column<'a>; N]) -> Self {
        let widths = columns.map(|column| match column {
            Column::Number(_, width) | Column::Text(_, width) => Constraint::Length(width),
            Column::Name(_) => Constraint::Fill(1),
        });
        let cells = Layout::horizontal(widths).spacing(1).horizontal_margin(1).areas(area);
        let mut grid = Self { area, columns, cells };
        let titles = columns.map(|(Column::Number(t, _) | Column::Text(t, _) | Column::Name(t))| t);
        if area.height > 0 && titles.iter().any(|title| !title.is_empty()) {
            grid.row(buffer, area.y, titles.map(|title| Line::styled(title, theme::FAINT)));
            grid.area = Rect { y: area.y + 1, height: area.height - 1, ..area };
        }
        grid
    }

    pub fn widths(&self) -> [usize; N] {
        self.cells.map(|cell| cell.width.into())
    }

    /// Draws the rows around the cursor. Only the list that takes the keys is `focused`.
    pub fn draw<'b, Item>(
        &self,
        buffer: &mut Buffer,
        (cursor, focused): (&mut Cursor<Item>, bool),
        len: usize,
        mut cells: impl FnMut(usize) -> [Line<'b>; N],
    ) {
        let window = cursor.window(len, self.area.height);
        for (index, y) in window.clone().zip(self.area.y..) {
            self.row(buffer, y, cells(index));
            if index == cursor.index() && (focused || index > 0) {
                buffer.set_string(self.area.x, y, "▸", theme::TITLE);
            }
            let names = self.columns.iter().zip(self.cells);
            for (_, cell) in names.filter(|(column, _)| matches!(column, Column::Name(_))) {
                if index == cursor.index() && focused {
                    buffer.set_style(Rect { y, height: 1, ..cell }, theme::SELECTED);
                }
            }
        }
        if !window.is_empty() && window.len() < len {
            let along = window.start * (window.len() - 1) / (len - window.len());
            buffer.set_string(self.area.right() - 1, self.area.y + along as u16, "▐", theme::FAINT);
        }
    }

    pub fn row(&self, buffer: &mut Buffer, y: u16, lines: [Line; N]) {
        for ((line, column), cell) in lines.into_iter().zip(self.columns).zip(self.cells) {
            let line =
                if matches!(column, Column::Number(..)) { line.right_aligned() } else { line };
            line.render(Rect { y, height: 1, ..cell }, buffer);
        }
    }
}
