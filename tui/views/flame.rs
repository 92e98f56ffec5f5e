//! The call tree as a flame graph that hangs from the top: each box is as wide as its time.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};
use rustc_hash::FxBuildHasher;
use sampcov::analysis::profile::{Call, CallTree, Grouping, Spot};
use sampcov::figures::{counted, percent};
use sampcov::text::shorten;

use super::{Context, Effect, Target, View, WORKING, full_whereabouts};
use crate::tui::derived::Derived;
use crate::tui::keys::{Action, Motion};
use crate::tui::lens::{Lens, has_become};
use crate::tui::theme;
use crate::tui::widgets::{Direction, Search, choices, faint, lines, panel, remark};

const WAYS: [(bool, &str); 2] = [(false, "callers on top"), (true, "callees on top")];
/// Paths with a smaller share are left out of the inverted graph.
const LEAST_INVERTED: f64 = 1e-4;

#[derive(Default)]
pub struct Flame {
    inverted: bool,
    graph: Derived<bool, Graph>,
    /// The functions from the root to the selected box.
    path: Vec<Spot>,
    /// How much of `path` leads to the box that fills the width.
    zoom: usize,
    /// The depth that is on the first row.
    top: u32,
    /// The boxes of the last frame, in or out of sight. Those of one depth go from left to right.
    tiles: Vec<Tile>,
    /// The share of time that matches the search.
    matched: Derived<Search, f64>,
}

struct Graph {
    lens: Arc<Lens>,
    inverted: Option<CallTree>,
}

struct Tile {
    call: usize,
    depth: u32,
    x: u16,
    width: u16,
}

impl Graph {
    fn new(lens: Arc<Lens>, inverted: bool) -> Self {
        lens.profile.call_tree();
        Self { inverted: inverted.then(|| lens.profile.inverted_tree(LEAST_INVERTED)), lens }
    }

    fn tree(&self) -> &CallTree {
        self.inverted.as_ref().unwrap_or_else(|| self.lens.profile.call_tree())
    }

    fn call(&self, call: usize) -> &Call {
        &self.tree().calls()[call]
    }

    fn spot(&self, call: &Call) -> Option<&Spot> {
        Some(&self.lens.profile.functions()[call.function? as usize])
    }

    /// The call that the path leads to, as far as the tree has it.
    fn follow(&self, path: &[Spot]) -> usize {
        let step = |call: usize, spot| {
            let is_it =
                |&child: &usize| self.spot(self.call(child)).is_some_and(|it| has_become(spot, it));
            self.tree().children(call).find(is_it).ok_or(call)
        };
        path.iter().try_fold(0, step).unwrap_or_else(|call| call)
    }

    /// The call, its parent, and so on up to the root.
    fn lineage(&self, call: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(call), |&call| {
            (call > 0).then(|| self.call(call).parent as usize)
        })
    }

    fn hottest_child(&self, call: usize) -> Option<usize> {
        self.tree().children(call).max_by_key(|&child| self.call(child).total.nanos)
    }

    /// The calls that match and are below none that does, hottest first.
    fn matches(&self, search: &Search) -> Vec<usize> {
        let functions = self.lens.profile.functions().iter();
        let wanted: Vec<_> = functions.map(|function| search.matches(&function.name)).collect();
        let (mut found, mut below) = (Vec::new(), Vec::new());
        for (index, call) in self.tree().calls().iter().enumerate() {
            let inside = index > 0 && below[call.parent as usize];
            let matches = call.function.is_some_and(|function| wanted[function as usize]);
            found.extend((matches && !inside).then_some(index));
            below.push(inside || matches);
        }
        found.sort_by_key(|&call| Reverse(self.call(call).total.nanos));
        found
    }

    /// The boxes that are a column wide or more, when `root` and its callers fill the width.
    fn tiles(&self, root: usize, width: u16) -> Vec<Tile> {
        let callers = self.lineage(root).skip(1);
        let mut tiles: Vec<_> =
            callers.map(|call| Tile { call, depth: self.call(call).depth, x: 0, width }).collect();
        let scale = f64::from(width) / self.call(root).total.nanos.max(1) as f64;
        let mut pending = std::collections::VecDeque::from([(root, 0.0)]);
        while let Some((call, mut left)) = pending.pop_front() {
            let extent = |call: usize| self.call(call).total.nanos as f64 * scale;
            let [x, end] =
                [left, left + extent(call)].map(|edge: f64| (edge.round() as u16).min(width));
            if end > x {
                tiles.push(Tile { call, depth: self.call(call).depth, x, width: end - x });
                for child in self.tree().children(call) {
                    pending.push_back((child, left));
                    left += extent(child);
                }
            }
        }
        tiles
    }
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
            let why = if graph.lens.narrowed {
                "No samples pass the filter."
            } else {
                context.picture.why_no_time()
            };
            return remark(buffer, body, why);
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
            (self.inverted, self.zoom, self.path) = (!self.inverted, 0, Vec::new());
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
        self.zoom = 0;
        matches.get(next).map(|&call| self.select(&graph, call)).is_some()
    }

    fn back(&mut self) -> bool {
        std::mem::take(&mut self.zoom) > 0
    }
}

impl Flame {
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
        let title = shorten(profile.name(call), usize::from(area.width) - 4);
        let room = usize::from(area.width).saturating_sub(title.len() + 8);
        let place = graph.spot(call).map(|spot| full_whereabouts(context.picture, spot, room));
        let area = panel(buffer, area, &title, place.unwrap_or_default());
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
                        .sum()
                });
            spans.push("  ".into());
            spans.extend(
                share.map(|share| {
                    Span::styled(format!("{} matches", percent(*share)), theme::MATCH)
                }),
            );
        }
        spans.extend((self.zoom > 0).then(|| Span::styled("  zoomed", theme::ACCENT)));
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
    let module = graph.spot(call).and_then(|spot| spot.module);
    let in_scope = module.is_some_and(|module| {
        context.picture.coverage.module(module).is_some()
            || context.picture.recording[module].is_program
    });
    let style = match context.search.matches(name) {
        _ if selected => theme::SELECTED,
        true => theme::FLAME_MATCH,
        false => theme::flame(in_scope, FxBuildHasher.hash_one(name)),
    };
    let room = usize::from(area.width) - 1;
    let label = if room >= 3 { shorten(name, room) } else { String::new() };
    buffer.set_style(area, style);
    buffer.set_stringn(area.x, area.y, format!("▏{label}"), room + 1, style);
}
