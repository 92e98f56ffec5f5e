//! The call tree as a flame graph that hangs from the top: each box is as wide as its time.

mod graph;

use std::hash::BuildHasher;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};
use rustc_hash::FxBuildHasher;
use sampcov::analysis::profile::{Call, Grouping, Spot};
use sampcov::text::figures::{counted, percent};
use sampcov::text::shorten;

use super::{Context, Effect, Target, View, WORKING, spot_panel};
use crate::tui::derived::Derived;
use crate::tui::keys::{Action, Motion};
use crate::tui::lens::has_become;
use crate::tui::theme;
use crate::tui::widgets::{Direction, Search, choices, faint, lines, panel, remark};
use graph::{Graph, Tile};

const WAYS: [(bool, &str); 2] = [(false, "callers on top"), (true, "callees on top")];

#[derive(Default)]
pub struct Flame {
    inverted: bool,
    graph: Derived<bool, Graph>,
    /// The functions from the root to the selected box.
    path: Vec<Spot>,
    /// The user has chosen a box.
    moved: bool,
    /// How much of `path` leads to the box that fills the width.
    zoom: usize,
    /// The depth that is on the first row.
    top: u32,
    /// The boxes of the last frame, in or out of sight. Those of one depth go from left to right.
    tiles: Vec<Tile>,
    /// The share of time that matches the search.
    matched: Derived<Search, f64>,
}

impl View for Flame {
    fn draw(&mut self, context: &Context, area: Rect, buffer: &mut Buffer) {
        let [body, details] = Layout::vertical([Fill(1), Length(2)]).areas(area);
        let inverted = self.inverted;
        let body = panel(buffer, body, "Flame graph", choices("", &WAYS, inverted));
        let graph = context.lens.cloned().and_then(|lens| {
            self.graph.get(context.jobs, inverted, lens.version, move || Graph::new(lens, inverted))
        });
        let Some(graph) = graph else { return remark(buffer, body, WORKING) };
        if graph.tree().calls().len() == 1 {
            let why = graph.lens.why_empty(context.picture);
            return remark(buffer, body, why);
        }
        if !self.moved {
            self.skip_trunk(&graph, body);
        }
        let selected = graph.follow(&self.path);
        // A selection that is too narrow to see makes the graph zoom in on one of its callers.
        let widest = graph.call(selected).total.nanos.saturating_mul(body.width.into());
        let zoomed = graph.follow(&self.path[..self.zoom]);
        let roots = graph.lineage(selected).take_while(|&call| call >= zoomed);
        let root = roots.take_while(|&call| graph.call(call).total.nanos <= widest).last();
        self.tiles = graph.tiles(root.unwrap_or(zoomed), body.width);
        let (depth, height) = (graph.call(selected).depth, u32::from(body.height));
        self.top = self.top.clamp((depth + 3).saturating_sub(height), depth.saturating_sub(2));
        for tile in
            self.tiles.iter().filter(|tile| (self.top..self.top + height).contains(&tile.depth))
        {
            let area =
                Rect::new(body.x + tile.x, body.y + (tile.depth - self.top) as u16, tile.width, 1);
            draw_tile(context, &graph, graph.call(tile.call), tile.call == selected, area, buffer);
        }
        let below =
            self.tiles.iter().map(|tile| (tile.depth + 1).saturating_sub(self.top + height)).max();
        self.draw_details(context, &graph, selected, below.unwrap_or(0), details, buffer);
    }

    fn act(&mut self, _: &Context, action: Action) -> Option<Effect> {
        if action == Action::Invert {
            *self = Self { inverted: !self.inverted, ..Self::default() };
        }
        let graph = self.graph.last()?.clone();
        let selected = graph.follow(&self.path);
        let depth = graph.call(selected).depth;
        let up = |steps| (0..steps).fold(selected, |call, _| graph.call(call).parent as usize);
        let down = |from, steps: usize| {
            std::iter::successors(Some(from), |&call| graph.hottest_child(call))
                .take(steps.saturating_add(1))
                .last()
        };
        let row: Vec<_> =
            self.tiles.iter().filter(|tile| tile.depth == depth).map(|tile| tile.call).collect();
        let column = row.iter().position(|&call| call == selected);
        let call = match action {
            Action::Move(Motion::Up) => up(1),
            Action::Move(Motion::PageUp) => up(10),
            Action::Move(Motion::First) => 0,
            Action::Move(Motion::Down) => down(selected, 1)?,
            Action::Move(Motion::PageDown) => down(selected, 10)?,
            Action::Move(Motion::Last) => down(selected, usize::MAX)?,
            Action::Left => row[column?.checked_sub(1)?],
            Action::Right => *row.get(column? + 1)?,
            Action::Hottest => {
                let calls = graph.tree().calls().iter().enumerate();
                let calls = calls
                    .filter(|(_, call)| graph.spot(call).is_some_and(|it| it.module.is_some()));
                let hottest = calls.max_by_key(|(_, call)| call.own.nanos)?.0;
                if self.inverted { down(0, 1)? } else { hottest }
            }
            Action::Enter => {
                self.zoom = self.path.len();
                selected
            }
            Action::Open => {
                let function = graph.spot(graph.call(selected)).cloned();
                return Some(Effect::Open(
                    function.map_or(Target::Hottest, |it| Target::Inside(Grouping::Function, it)),
                ));
            }
            _ => return None,
        };
        self.moved = true;
        self.select(&graph, call);
        None
    }

    fn find(&mut self, context: &Context, direction: Direction) -> bool {
        let Some(graph) = self.graph.last().cloned() else { return false };
        let (matches, selected) = (graph.matches(context.search), graph.follow(&self.path));
        let current = matches
            .iter()
            .position(|&call| call == selected)
            .filter(|_| direction != Direction::Here);
        let next = current.and_then(|at| direction.rows(at, matches.len()).next()).unwrap_or(0);
        (self.zoom, self.moved) = (0, true);
        matches.get(next).map(|&call| self.select(&graph, call)).is_some()
    }

    fn back(&mut self) -> bool {
        std::mem::take(&mut self.zoom) > 0
    }
}

impl Flame {
    /// If the graph is deeper than the window, scrolls to where it first forks.
    fn skip_trunk(&mut self, graph: &Graph, body: Rect) {
        let rows = graph.tiles(0, body.width).last().map_or(0, |tile| tile.depth + 1);
        let hidden = rows.saturating_sub(body.height.into());
        let fork = if hidden > 0 { graph.fork() } else { 0 };
        self.top = hidden.min(graph.call(fork).depth);
        self.select(graph, fork);
    }

    fn select(&mut self, graph: &Graph, call: usize) {
        let path: Vec<_> = graph
            .tree()
            .path(call)
            .into_iter()
            .filter_map(|call| graph.spot(call).cloned())
            .collect();
        let shared =
            self.path.iter().zip(&path).take_while(|(old, new)| has_become(old, new)).count();
        (self.zoom, self.path) = (self.zoom.min(shared), path);
    }

    fn draw_details(
        &mut self,
        context: &Context,
        graph: &Arc<Graph>,
        selected: usize,
        below: u32,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let (profile, call) = (&graph.lens.profile, graph.call(selected));
        let area = match graph.spot(call) {
            Some(spot) => spot_panel(context.picture, spot, area, buffer),
            None => panel(buffer, area, profile.name(call), Line::default()),
        };
        let mut spans = vec![
            Span::styled(percent(profile.share(call.total)), theme::STRONG),
            faint(" of the time"),
        ];
        if !self.inverted {
            spans.push(faint(format!(", {} in itself", percent(profile.share(call.own)))));
        }
        spans.push(faint(format!(", {}", counted(call.total.samples, "sample"))));
        if !context.search.is_empty() {
            let (graph, search) = (graph.clone(), context.search.clone());
            let share =
                self.matched.get(context.jobs, search.clone(), graph.lens.version, move || {
                    graph
                        .matches(&search)
                        .into_iter()
                        .map(|call| graph.lens.profile.share(graph.call(call).total))
                        .fold(0.0, |sum, share| sum + share)
                });
            spans.push("  ".into());
            spans.extend(
                share.map(|share| {
                    Span::styled(format!("{} matches", percent(*share)), theme::MATCH)
                }),
            );
        }
        spans.extend((self.zoom > 0).then(|| Span::styled("  zoomed", theme::ACCENT)));
        spans.extend((self.top > 0).then(|| faint(format!("  ↑ {} more", self.top))));
        spans.extend((below > 0).then(|| faint(format!("  ↓ {below} more"))));
        lines(buffer, area, [Line::from(spans)]);
    }
}

fn draw_tile(
    context: &Context,
    graph: &Graph,
    call: &Call,
    selected: bool,
    area: Rect,
    buffer: &mut Buffer,
) {
    let name = graph.lens.profile.name(call);
    let coverage = &context.picture.coverage;
    let in_scope = graph.spot(call).is_some_and(|spot| match &spot.source {
        Some((file, _)) => coverage.file(file).is_some(),
        None => spot.module.is_some_and(|module| coverage.module(module).is_some()),
    });
    let style = match context.search.matches(name) {
        _ if selected => theme::SELECTED,
        true => theme::FLAME_MATCH,
        false => theme::flame(in_scope, FxBuildHasher.hash_one(name)),
    };
    let room = usize::from(area.width) - 1;
    let label = if room >= 3 { shorten(name, room) } else { String::new() };
    buffer.set_style(area, style);
    buffer.set_stringn(
        area.x,
        area.y,
        format!("{}{label}", if selected { "▸" } else { "▏" }),
        room + 1,
        style,
    );
}
