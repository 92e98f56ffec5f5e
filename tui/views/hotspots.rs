//! Where the time goes, with the lines, callers and callees of the selection.

use std::cmp::Reverse;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Line;
use sampcov::analysis::Profile;
use sampcov::analysis::profile::{Grouping, Hotspot, Neighbours, Spot};
use sampcov::recording::Weight;
use sampcov::text::{shorten, shorten_path};

use super::{
    Context, Effect, Target, View, WORKING, full_whereabouts, next, probe, watch, whereabouts,
};
use crate::tui::derived::Derived;
use crate::tui::keys::{Action, Motion};
use crate::tui::lens::{Lens, has_become};
use crate::tui::theme;
use crate::tui::widgets::Column::{Name, Number, Text};
use crate::tui::widgets::figures::{heat, heat_bar};
use crate::tui::widgets::{Cursor, Direction, Grid, choices, faint, panel, remark};

const GROUPINGS: [(Grouping, &str); 5] = [
    (Grouping::Function, "function"),
    (Grouping::Line, "line"),
    (Grouping::Block, "block"),
    (Grouping::File, "file"),
    (Grouping::Module, "module"),
];
const ORDERS: [(Order, &str); 3] =
    [(Order::Own, "self"), (Order::Total, "total"), (Order::Name, "name")];
const PANES: [&str; 3] = ["hottest lines", "callers", "callees"];

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Order {
    #[default]
    Own,
    Total,
    Name,
}

#[derive(Default)]
pub struct Hotspots {
    grouping: Grouping,
    order: Order,
    rows: Derived<(Grouping, Order), Rows>,
    cursor: Cursor<Spot>,
    /// For the selection, the rows of each of `PANES`.
    details: Derived<(Grouping, Spot), [Vec<(Spot, f64)>; 3]>,
    /// The one of `PANES` that takes the keys, if the list does not.
    pane: Option<usize>,
    pane_cursor: Cursor<Spot>,
}

struct Rows {
    lens: Arc<Lens>,
    grouping: Grouping,
    /// Indexes of hotspots.
    order: Vec<usize>,
}

impl Rows {
    fn new(lens: Arc<Lens>, grouping: Grouping, by: Order) -> Self {
        let hotspots = lens.profile.hotspots(grouping);
        let mut order: Vec<_> = (0..hotspots.len()).collect();
        match by {
            Order::Own => {}
            Order::Total => order.sort_by_key(|&index| Reverse(hotspots[index].total.nanos)),
            Order::Name => order.sort_by_key(|&index| &hotspots[index].spot),
        }
        Self { lens, grouping, order }
    }

    fn get(&self, row: usize) -> &Hotspot {
        &self.lens.profile.hotspots(self.grouping)[self.order[row]]
    }

    fn spot(&self, row: usize) -> Option<Spot> {
        (row < self.order.len()).then(|| self.get(row).spot.clone())
    }
}

impl View for Hotspots {
    fn draw(&mut self, context: &Context, area: Rect, buffer: &mut Buffer) {
        let heights = [Fill(1), Length((area.height / 3).clamp(7, 12))];
        let [list, details] = Layout::vertical(heights).areas(area);
        let list = panel(buffer, list, "Hotspots", choices("by ", &GROUPINGS, self.grouping));
        let (grouping, order) = (self.grouping, self.order);
        let rows = context.lens.cloned().and_then(|lens| {
            let version = lens.version;
            self.rows.get(context.jobs, (grouping, order), version, move || {
                Rows::new(lens, grouping, order)
            })
        });
        match rows {
            None => remark(buffer, list, WORKING),
            Some(rows) if !rows.order.is_empty() => {
                self.draw_list(context, &rows, list, buffer);
                self.draw_details(context, &rows, details, buffer);
            }
            Some(rows) if rows.lens.narrowed => remark(buffer, list, "No samples pass the filter."),
            Some(_) => remark(buffer, list, context.picture.why_no_time()),
        }
    }

    fn act(&mut self, context: &Context, action: Action) -> Option<Effect> {
        match action {
            Action::Group => self.show(next(&GROUPINGS, self.grouping), self.order),
            Action::Sort => self.show(self.grouping, next(&ORDERS, self.order)),
            Action::Hottest => self.show(self.grouping, Order::Own),
            Action::Left => self.focus(self.pane.and_then(|pane| pane.checked_sub(1))),
            Action::Right => self.focus(Some(self.pane.map_or(0, |pane| (pane + 1).min(2)))),
            Action::Move(motion) => self.go(motion)?,
            _ => return self.act_on_selection(context, action),
        }
        None
    }

    fn find(&mut self, &Context { search, .. }: &Context, direction: Direction) -> bool {
        let Some(rows) = self.rows.last() else { return false };
        let matches = |&row: &usize| {
            let Spot { name, source, .. } = &rows.get(row).spot;
            search.matches(name)
                || source.as_ref().is_some_and(|(file, _)| search.matches(super::file_name(file)))
        };
        let found = direction.rows(self.cursor.index(), rows.order.len()).find(matches);
        self.pane = None;
        found.and_then(|row| rows.spot(row)).map(|spot| self.cursor.seek(spot)).is_some()
    }

    fn back(&mut self) -> bool {
        self.pane.take().is_some()
    }
}

impl Hotspots {
    fn show(&mut self, grouping: Grouping, order: Order) {
        (self.grouping, self.order, self.cursor, self.pane) =
            (grouping, order, Cursor::default(), None);
    }

    fn focus(&mut self, pane: Option<usize>) {
        // From here on the selection must not be merely whatever is on top.
        if let Some(spot) = self.rows.last().and_then(|rows| rows.spot(self.cursor.index())) {
            self.cursor.seek(spot);
        }
        (self.pane, self.pane_cursor) = (pane, Cursor::default());
    }

    fn go(&mut self, motion: Motion) -> Option<()> {
        match self.pane {
            None => self.cursor.go(motion, |row| self.rows.last()?.spot(row)),
            Some(pane) => {
                let rows = &self.details.last()?[pane];
                self.pane_cursor.go(motion, |row| Some(rows.get(row)?.0.clone()));
            }
        }
        Some(())
    }

    fn act_on_selection(&mut self, context: &Context, action: Action) -> Option<Effect> {
        let in_pane = |pane: usize, row| {
            Some(self.details.last()?[pane].get(row).map(|(spot, _): &(Spot, f64)| spot.clone())?)
        };
        let (grouping, spot) = match self.pane {
            None => (self.grouping, self.rows.last()?.spot(self.cursor.index())?),
            Some(0) => (Grouping::Line, in_pane(0, self.pane_cursor.index())?),
            Some(pane) => (Grouping::Function, in_pane(pane, self.pane_cursor.index())?),
        };
        match (action, self.pane) {
            (Action::Enter, None) => Some(Effect::Open(Target::Inside(grouping, spot))),
            (Action::Enter, Some(0)) => Some(Effect::Open(Target::Exactly(spot))),
            (Action::Enter | Action::Probe, Some(1..)) => {
                self.show(Grouping::Function, self.order);
                self.cursor.seek(spot);
                (action == Action::Probe)
                    .then_some(Effect::Say("Press p again to probe this function."))
            }
            (Action::Probe, None) if matches!(grouping, Grouping::Function | Grouping::Line) => {
                Some(probe(context.picture, &in_pane(0, 0).unwrap_or(spot)))
            }
            (Action::Probe, _) => Some(probe(context.picture, &spot)),
            (Action::Watch, _) => Some(watch(&spot, grouping != Grouping::Function)),
            _ => None,
        }
    }

    fn draw_list(&mut self, context: &Context, rows: &Rows, area: Rect, buffer: &mut Buffer) {
        let (picture, profile) = (context.picture, &rows.lens.profile);
        let [own, total, name] = ORDERS
            .map(|(order, name)| format!("{}{name}", if order == self.order { "▾" } else { "" }));
        let address = if self.grouping == Grouping::Block { 10 } else { 0 };
        let columns = [
            Number(&own, 5),
            Text("", 5),
            Text("", area.width / 10),
            Number(&total, 6),
            Name(&name),
            Number("", address),
            Text("where", area.width / 4),
        ];
        let grid = Grid::new(buffer, area, columns);
        let [_, _, bar, _, name, _, place] = grid.widths();
        let is_path = |spot: &Spot| {
            matches!(self.grouping, Grouping::File | Grouping::Module) && spot.module.is_some()
        };
        self.cursor.follow(rows.order.len(), |spot, row| has_become(spot, &rows.get(row).spot));
        grid.draw(buffer, (&mut self.cursor, self.pane.is_none()), rows.order.len(), |row| {
            let &Hotspot { ref spot, own, total } = rows.get(row);
            let short = if is_path(spot) { shorten_path } else { shorten }(&spot.name, name);
            [
                heat(profile.share(own)),
                error(profile, own),
                heat_bar(profile.share(if self.order == Order::Total { total } else { own }), bar),
                heat(profile.share(total)).style(theme::PLAIN),
                context.search.mark(&spot.name, short, theme::PLAIN).into(),
                faint(spot.address.map_or(String::new(), |address| address.to_string())).into(),
                whereabouts(picture, spot, place).into(),
            ]
        });
    }

    fn draw_details(&mut self, context: &Context, rows: &Rows, area: Rect, buffer: &mut Buffer) {
        let (lens, grouping, index) =
            (rows.lens.clone(), rows.grouping, rows.order[self.cursor.index()]);
        let spot = &rows.get(self.cursor.index()).spot;
        let title = shorten(&spot.name, usize::from(area.width) - 4);
        let room = usize::from(area.width).saturating_sub(title.len() + 8);
        let area = panel(buffer, area, &title, full_whereabouts(context.picture, spot, room));
        let subject = (grouping, spot.clone());
        let details = self.details.get(context.jobs, subject, lens.version, move || {
            let Neighbours { callers, callees } = lens.profile.neighbours(grouping, index);
            let parts = lens.parts(grouping, index).into_iter().map(|part| (part.spot, part.total));
            let share = |(spot, weight)| (spot, lens.profile.share(weight));
            [parts.collect(), callers, callees].map(|pane| pane.into_iter().map(share).collect())
        });
        let Some(details) = details else { return remark(buffer, area, WORKING) };
        let areas: [Rect; 3] = Layout::horizontal([Fill(1); 3]).areas(area);
        for (pane, (rows, area)) in details.iter().zip(areas).enumerate() {
            let focused = self.pane == Some(pane);
            let cursor = if focused { &mut self.pane_cursor } else { &mut Cursor::default() };
            let grid = Grid::new(buffer, area, [Number("total", 5), Name(PANES[pane])]);
            let width = grid.widths()[1];
            cursor.follow(rows.len(), |spot, row| {
                (&spot.name, &spot.source) == (&rows[row].0.name, &rows[row].0.source)
                    && (spot.source.is_some() || spot.address == rows[row].0.address)
            });
            grid.draw(buffer, (cursor, focused), rows.len(), |row| {
                let (spot, share) = &rows[row];
                let name = match (pane, &spot.source, spot.address) {
                    (0, None, Some(address)) => address.to_string(),
                    (0, ..) => whereabouts(context.picture, spot, width).content.into(),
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

/// The sampling error, where it is a point or more, or a fifth or more of the share.
fn error(profile: &Profile, weight: Weight) -> Line<'static> {
    let error = profile.error(weight);
    let matters = error >= (profile.share(weight) / 5.0).clamp(0.0005, 0.01);
    if matters { faint(format!("±{:.1}", error * 100.0)).into() } else { Line::default() }
}
