//! The hottest lines, the callers and the callees of the selected hotspot, side by side.

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::Fill;
use ratatui::layout::{Layout, Rect};
use ratatui::text::Line;
use sampcov::analysis::profile::{Grouping, Neighbours, Spot};
use sampcov::text::shorten;

use crate::tui::derived::Derived;
use crate::tui::keys::Motion;
use crate::tui::lens::Lens;
use crate::tui::views::{Context, WORKING, spot_panel, whereabouts};
use crate::tui::widgets::Column::{Name, Number};
use crate::tui::widgets::figures::heat;
use crate::tui::widgets::{Cursor, Grid, faint, remark};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pane {
    Lines,
    Callers,
    Callees,
}

const PANES: [(Pane, &str); 3] =
    [(Pane::Lines, "hottest lines"), (Pane::Callers, "callers"), (Pane::Callees, "callees")];

/// Each with its own share, if it is a line, and its total share.
type Rows = Vec<(Spot, [f64; 2])>;

#[derive(Default)]
pub struct Details {
    rows: Derived<(Grouping, Spot), [Rows; 3]>,
    /// The pane that takes the keys, if the list above does not.
    pub pane: Option<Pane>,
    cursor: Cursor<Spot>,
}

impl Details {
    /// Moves the keys one pane to the right, or to the left and at last out.
    pub fn step(&mut self, right: bool) {
        self.cursor = Cursor::default();
        self.pane = match (self.pane, right) {
            (None | Some(Pane::Lines), false) => None,
            (None, true) | (Some(Pane::Callers), false) => Some(Pane::Lines),
            (Some(Pane::Lines), true) | (Some(Pane::Callees), false) => Some(Pane::Callers),
            (Some(_), true) => Some(Pane::Callees),
        };
    }

    pub fn go(&mut self, pane: Pane, motion: Motion) {
        let rows = self.rows.last().map(|rows| &rows[pane as usize]);
        self.cursor.go(motion, |row| Some(rows?.get(row)?.0.clone()));
    }

    /// The selected row of the pane that takes the keys, or else the hottest line.
    pub fn selected(&self) -> Option<Spot> {
        let (pane, row) = self.pane.map_or((Pane::Lines, 0), |pane| (pane, self.cursor.index()));
        Some(self.rows.last()?[pane as usize].get(row)?.0.clone())
    }

    /// Of `hotspots(grouping)[index]` in the lens.
    pub fn draw(
        &mut self,
        context: &Context,
        (lens, grouping, index): (Arc<Lens>, Grouping, usize),
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let spot = lens.profile.hotspots(grouping)[index].spot.clone();
        let area = spot_panel(context.picture, &spot, area, buffer);
        let panes = self.rows.get(context.jobs, (grouping, spot), lens.version, move || {
            let Neighbours { callers, callees } = lens.profile.neighbours(grouping, index);
            let share = |weight| lens.profile.share(weight);
            let lines = lens.parts(grouping, index).into_iter();
            let lines = lines.map(|line| (line.spot, [line.own, line.total].map(share)));
            let [callers, callees] = [callers, callees].map(|pane| {
                pane.into_iter().map(|(spot, total)| (spot, [0.0, share(total)])).collect()
            });
            [lines.collect(), callers, callees]
        });
        let Some(panes) = panes else { return remark(buffer, area, WORKING) };
        let areas: [Rect; 3] = Layout::horizontal([Fill(6), Fill(5), Fill(5)]).areas(area);
        for ((rows, area), (pane, title)) in panes.iter().zip(areas).zip(PANES) {
            let focused = self.pane == Some(pane);
            let cursor = if focused { &mut self.cursor } else { &mut Cursor::default() };
            let own = Number("self", if pane == Pane::Lines { 5 } else { 0 });
            let grid = Grid::new(buffer, area, [own, Number("total", 5), Name(title)]);
            let width = grid.widths()[2];
            cursor.follow(rows.len(), |spot, row| is_same(spot, &rows[row].0));
            grid.draw(buffer, (cursor, focused), rows.len(), |row| {
                let (spot, [own, total]) = &rows[row];
                let name = match (pane, &spot.source, spot.address) {
                    (Pane::Lines, None, Some(address)) => address.to_string(),
                    (Pane::Lines, ..) => whereabouts(context.picture, spot, width).content.into(),
                    _ => shorten(&spot.name, width),
                };
                [heat(*own), heat(*total), name.into()]
            });
            if rows.is_empty() {
                let none = [Line::default(), Line::default(), faint("none").into()];
                grid.row(buffer, area.y + 1, none);
            }
        }
    }
}

/// A line is the same line whichever of its addresses is the hottest.
fn is_same(a: &Spot, b: &Spot) -> bool {
    a.name == b.name && a.source == b.source && (a.source.is_some() || a.address == b.address)
}
