//! Where the time goes, with the lines, callers and callees of the selection.

mod details;

use std::cmp::Reverse;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Line;
use sampcov::analysis::Profile;
use sampcov::analysis::profile::{Grouping, Hotspot, Spot};
use sampcov::recording::Weight;
use sampcov::text::file_name;

use super::{Context, Effect, Target, View, WORKING, fit_name, next, probe, watch, whereabouts};
use crate::tui::derived::Derived;
use crate::tui::keys::Action;
use crate::tui::lens::{Lens, has_become};
use crate::tui::theme;
use crate::tui::widgets::Column::{Name, Number, Text};
use crate::tui::widgets::figures::{heat, heat_bar};
use crate::tui::widgets::{Cursor, Direction, Grid, choices, faint, panel, remark};
use details::{Details, Pane};

const GROUPINGS: [(Grouping, &str); 5] = [
    (Grouping::Function, "function"),
    (Grouping::Line, "line"),
    (Grouping::Block, "block"),
    (Grouping::File, "file"),
    (Grouping::Module, "module"),
];
const ORDERS: [(Order, &str); 3] =
    [(Order::Own, "self"), (Order::Total, "total"), (Order::Name, "name")];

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
    details: Details,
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
                let selected = (rows.lens.clone(), grouping, rows.order[self.cursor.index()]);
                self.details.draw(context, selected, details, buffer);
            }
            Some(rows) => remark(buffer, list, rows.lens.why_empty(context.picture)),
        }
    }

    fn act(&mut self, context: &Context, action: Action) -> Option<Effect> {
        match action {
            Action::Group => self.show(next(&GROUPINGS, self.grouping), self.order),
            Action::Sort => self.show(self.grouping, next(&ORDERS, self.order)),
            Action::Hottest => self.show(self.grouping, Order::Own),
            Action::Left | Action::Right => {
                // From here on the selection must not be merely whatever is on top.
                self.cursor.seek(self.rows.last()?.spot(self.cursor.index())?);
                self.details.step(action == Action::Right);
            }
            Action::Move(motion) => match self.details.pane {
                None => self.cursor.go(motion, |row| self.rows.last()?.spot(row)),
                Some(pane) => self.details.go(pane, motion),
            },
            _ => return self.act_on_selection(context, action),
        }
        None
    }

    fn find(&mut self, &Context { search, .. }: &Context, direction: Direction) -> bool {
        let Some(rows) = self.rows.last() else { return false };
        let matches = |&row: &usize| {
            let Spot { name, source, .. } = &rows.get(row).spot;
            search.matches(name)
                || source.as_ref().is_some_and(|(file, _)| search.matches(file_name(file)))
        };
        let found = direction.rows(self.cursor.index(), rows.order.len()).find(matches);
        self.details.pane = None;
        found.and_then(|row| rows.spot(row)).map(|spot| self.cursor.seek(spot)).is_some()
    }

    fn back(&mut self) -> bool {
        self.details.pane.take().is_some()
    }
}

impl Hotspots {
    /// Lists functions, with this one selected, or else the first.
    pub fn select(&mut self, function: Option<Spot>) {
        self.show(Grouping::Function, self.order);
        function.into_iter().for_each(|spot| self.cursor.seek(spot));
    }

    fn show(&mut self, grouping: Grouping, order: Order) {
        (self.grouping, self.order, self.cursor, self.details.pane) =
            (grouping, order, Cursor::default(), None);
    }

    fn act_on_selection(&mut self, context: &Context, action: Action) -> Option<Effect> {
        let pane = self.details.pane;
        let (grouping, spot) = match pane {
            None => (self.grouping, self.rows.last()?.spot(self.cursor.index())?),
            Some(Pane::Lines) => (Grouping::Line, self.details.selected()?),
            Some(_) => (Grouping::Function, self.details.selected()?),
        };
        match (action, pane) {
            (Action::Watch, _) => Some(watch(&spot, grouping != Grouping::Function)),
            (Action::Enter, None) => Some(Effect::Open(Target::Inside(grouping, spot))),
            (Action::Enter, Some(Pane::Lines)) => Some(Effect::Open(Target::Exactly(spot))),
            (Action::Enter, Some(_)) => {
                self.select(Some(spot));
                None
            }
            // A function or line has no one address, but its hottest line has.
            (Action::Probe, None) if matches!(grouping, Grouping::Function | Grouping::Line) => {
                Some(probe(context.picture, &self.details.selected().unwrap_or(spot)))
            }
            (Action::Probe, None | Some(Pane::Lines)) => Some(probe(context.picture, &spot)),
            (Action::Probe, Some(_)) => Some(Effect::Say("Select it with Enter first.")),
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
            Text("where", area.width / 4 - address / 2),
        ];
        let grid = Grid::new(buffer, area, columns);
        let [_, _, bar, _, name, _, place] = grid.widths();
        let by_total = self.order == Order::Total;
        let measure = |it: &Hotspot| profile.share(if by_total { it.total } else { it.own });
        let greatest =
            measure(if by_total { rows.get(0) } else { &profile.hotspots(rows.grouping)[0] });
        self.cursor.follow(rows.order.len(), |spot, row| has_become(spot, &rows.get(row).spot));
        grid.draw(
            buffer,
            (&mut self.cursor, self.details.pane.is_none()),
            rows.order.len(),
            |row| {
                let &Hotspot { ref spot, own, total } = rows.get(row);
                let short = fit_name(&spot.name, name);
                [
                    heat(profile.share(own)),
                    error(profile, own),
                    heat_bar(measure(rows.get(row)), greatest, bar),
                    heat(profile.share(total)).style(theme::PLAIN),
                    context.search.mark(&spot.name, short, theme::PLAIN).into(),
                    faint(spot.address.map_or(String::new(), |address| address.to_string())).into(),
                    whereabouts(picture, spot, place).into(),
                ]
            },
        );
    }
}

/// The sampling error, where it is a point or more, or a fifth or more of the share.
fn error(profile: &Profile, weight: Weight) -> Line<'static> {
    let error = profile.error(weight);
    let matters = error >= (profile.share(weight) / 5.0).clamp(0.0005, 0.01);
    if matters { faint(format!("±{:.1}", error * 100.0)).into() } else { Line::default() }
}
