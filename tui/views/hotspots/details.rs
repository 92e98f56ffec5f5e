//! The hottest lines, the callers and the callees of the selected hotspot, side by side.

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::Fill;
use ratatui::layout::{Layout, Rect};
use sampcov::analysis::profile::{Grouping, Neighbours, Spot};
use sampcov::text::shorten;

use crate::tui::derived::Derived;
use crate::tui::keys::Motion;
use crate::tui::lens::Lens;
use crate::tui::theme;
use crate::tui::views::{Context, WORKING, spot_panel, whereabouts};
use crate::tui::widgets::Column::{Name, Number};
use crate::tui::widgets::figures::heat;
use crate::tui::widgets::{Cursor, Grid, remark};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pane {
    Lines,
    Callers,
    Callees,
}

const PANES: [(Pane, &str); 3] =
    [(Pane::Lines, "hottest lines"), (Pane::Callers, "callers"), (Pane::Callees, "callees")];

/// Each with its total share.
type Rows = Vec<(Spot, f64)>;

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
            let parts = lens.parts(grouping, index).into_iter().map(|part| (part.spot, part.total));
            let share = |(spot, weight)| (spot, lens.profile.share(weight));
            [parts.collect(), callers, callees].map(|pane| pane.into_iter().map(share).collect())
        });
        let Some(panes) = panes else { return remark(buffer, area, WORKING) };
        let areas: [Rect; 3] = Layout::horizontal([Fill(1); 3]).areas(area);
        for ((rows, area), (pane, title)) in panes.iter().zip(areas).zip(PANES) {
            let focused = self.pane == Some(pane);
            let cursor = if focused { &mut self.cursor } else { &mut Cursor::default() };
            let grid = Grid::new(buffer, area, [Number("total", 5), Name(title)]);
            let width = grid.widths()[1];
            cursor.follow(rows.len(), |spot, row| is_same(spot, &rows[row].0));
            grid.draw(buffer, (cursor, focused), rows.len(), |row| {
                let (spot, share) = &rows[row];
                let name = match (pane, &spot.source, spot.address) {
                    (Pane::Lines, None, Some(address)) => address.to_string(),
                    (Pane::Lines, ..) => whereabouts(context.picture, spot, width).content.into(),
                    _ => shorten(&spot.name, width),
                };
                [heat(*share), name.into()]
            });
            if rows.is_empty() {
                buffer.set_string(area.x + 7, area.y + 1, "none", theme::FAINT);
            }
        }
    }
}

/// A line is the same line whichever of its addresses is the hottest.
fn is_same(a: &Spot, b: &Spot) -> bool {
    a.name == b.name && a.source == b.source && (a.source.is_some() || a.address == b.address)
}
