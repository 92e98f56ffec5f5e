//! How much of each module, directory, file and function has been seen to run.

mod tree;

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};
use rustc_hash::FxHashMap;
use sampcov::analysis::profile::Spot;
use sampcov::recording::{Counts, Criterion};
use sampcov::text::figures::grouped;
use sampcov::text::{shorten, shorten_path};

use super::{Context, Effect, Target, View, WORKING, next, probe, spot_panel, watch, whereabouts};
use crate::tui::derived::Derived;
use crate::tui::keys::Action;
use crate::tui::theme;
use crate::tui::widgets::Column::{Name, Number, Text};
use crate::tui::widgets::figures::{coverage_bar, coverage_legend, fraction};
use crate::tui::widgets::{Cursor, Direction, Grid, choices, faint, lines, panel, remark};
use tree::{Kind, Node, Order, Tree, measure};

const ORDERS: [(Order, &str); 3] = [
    (Order::MostUnseen, "most unseen"),
    (Order::LeastCovered, "least covered"),
    (Order::Name, "name"),
];
/// With no more than this many files, or functions, the tree starts unfolded down to them.
const FEW: usize = 60;

#[derive(Default)]
pub struct Coverage {
    order: Order,
    never_seen: bool,
    tree: Derived<(Order, bool), Tree>,
    /// Whether a node is unfolded, by its id, where the user has chosen.
    unfolded: FxHashMap<u64, bool>,
    /// The nodes that are not folded away.
    rows: Vec<usize>,
    cursor: Cursor<u64>,
}

impl View for Coverage {
    fn draw(&mut self, context: &Context, area: Rect, buffer: &mut Buffer) {
        let (picture, order, never_seen) = (context.picture.clone(), self.order, self.never_seen);
        let version = picture.coverage_version;
        let tree =
            self.tree.get(context.jobs, (order, never_seen), version, move || match never_seen {
                true => Tree::never_seen(picture.coverage, order),
                false => Tree::new(&picture.recording, picture.coverage, order),
            });
        let title = match &tree {
            Some(tree) if never_seen => {
                format!("Functions never seen: {}", grouped(tree.nodes.len() as u64))
            }
            _ => "Coverage".into(),
        };
        let criteria = context.picture.coverage.totals.iter().count() as u16;
        let [list, details] =
            Layout::vertical([Fill(1), Length(criteria.div_ceil(2) + 2)]).areas(area);
        let list = panel(buffer, list, &title, choices("", &ORDERS, order));
        let Some(tree) = tree else { return remark(buffer, list, WORKING) };
        self.rows = self.visible(&tree);
        if tree.coverage.modules.is_empty() {
            remark(buffer, list, context.picture.why_no_coverage());
        } else if self.rows.is_empty() {
            remark(buffer, list, "Every function in scope has been seen to run.");
        } else {
            self.draw_list(context, &tree, list, buffer);
            draw_details(
                context,
                &tree,
                &tree.nodes[self.rows[self.cursor.index()]],
                details,
                buffer,
            );
        }
    }

    fn act(&mut self, context: &Context, action: Action) -> Option<Effect> {
        match action {
            Action::Sort => self.order = next(&ORDERS, self.order),
            Action::Unseen(_) => self.never_seen ^= true,
            _ => return self.act_on_selection(context, action),
        }
        self.cursor = Cursor::default();
        None
    }

    fn find(&mut self, context: &Context, direction: Direction) -> bool {
        let Some(tree) = self.tree.last() else { return false };
        let from = self.rows.get(self.cursor.index()).copied().unwrap_or(0);
        let mut nodes = direction.rows(from, tree.nodes.len()).map(|at| &tree.nodes[at]);
        let Some(found) = nodes.find(|node| context.search.matches(tree.name(node))) else {
            return false;
        };
        let ancestors = std::iter::successors(found.parent, |&at| tree.nodes[at].parent);
        self.unfolded.extend(ancestors.map(|at| (tree.nodes[at].id, true)));
        self.cursor.seek(found.id);
        true
    }

    fn back(&mut self) -> bool {
        std::mem::take(&mut self.never_seen)
    }
}

impl Coverage {
    fn act_on_selection(&mut self, context: &Context, action: Action) -> Option<Effect> {
        let tree = self.tree.last()?.clone();
        let at = *self.rows.get(self.cursor.index())?;
        let node = &tree.nodes[at];
        let (folds, unfolded) = (node.end > at + 1, self.is_unfolded(&tree, node));
        match action {
            Action::Move(motion) => {
                self.cursor.go(motion, |row| Some(tree.nodes[*self.rows.get(row)?].id))
            }
            Action::Left if !(folds && unfolded) => self.cursor.seek(tree.nodes[node.parent?].id),
            Action::Left | Action::Right | Action::Enter if folds => {
                self.unfolded.insert(node.id, action == Action::Right || !unfolded);
                self.cursor.seek(node.id);
            }
            Action::Enter | Action::Open
                if matches!(node.kind, Kind::Module | Kind::Directory | Kind::Unplaced) =>
            {
                return Some(Effect::Say("Choose a file or a function to see its source."));
            }
            Action::Enter | Action::Open => {
                return Some(Effect::Open(Target::Exactly(spot(&tree, node))));
            }
            Action::Probe => return Some(probe(context.picture, &spot(&tree, node))),
            Action::Watch if matches!(node.kind, Kind::Function(_)) => {
                return Some(watch(&spot(&tree, node), false));
            }
            Action::Watch => return Some(Effect::Say("Choose a function to watch it.")),
            _ => {}
        }
        None
    }

    fn is_unfolded(&self, tree: &Tree, node: &Node) -> bool {
        self.unfolded.get(&node.id).copied().unwrap_or(match node.kind {
            Kind::Module => true,
            Kind::Directory => node.depth == 1 || tree.coverage.files.len() <= FEW,
            Kind::File(_) | Kind::Unplaced => tree.coverage.functions.len() <= FEW,
            Kind::Function(_) => false,
        })
    }

    fn visible(&self, tree: &Tree) -> Vec<usize> {
        let (mut rows, mut at) = (Vec::new(), 0);
        while let Some(node) = tree.nodes.get(at) {
            rows.push(at);
            at = if node.end > at + 1 && self.is_unfolded(tree, node) { at + 1 } else { node.end };
        }
        rows
    }

    fn draw_list(&mut self, context: &Context, tree: &Tree, area: Rect, buffer: &mut Buffer) {
        let by_lines = tree.coverage.by_lines;
        let columns = [
            Name(""),
            Text("", area.width / if self.never_seen { 4 } else { 6 }),
            Number(if by_lines { "lines" } else { "blocks" }, 6),
            Number("not seen", 9),
            Number("not run", if tree.coverage.totals.blocks.not_run > 0 { 9 } else { 0 }),
            Number("branches", 8),
            Number("functions", if area.width >= 100 { 9 } else { 0 }),
        ];
        let grid = Grid::new(buffer, area, columns);
        let [name, bar, ..] = grid.widths();
        let mut cursor = std::mem::take(&mut self.cursor);
        cursor.follow(self.rows.len(), |&id, row| tree.nodes[self.rows[row]].id == id);
        grid.draw(buffer, (&mut cursor, true), self.rows.len(), |row| {
            let node = &tree.nodes[self.rows[row]];
            let (counts, whole) = (measure(node.totals, by_lines), tree.name(node));
            let indent = (node.depth * 2).min(name / 2);
            let room = name - indent - 2;
            let fold = faint(if self.is_unfolded(tree, node) { "−" } else { "+" });
            let (sign, short, style) = match node.kind {
                Kind::Function(at) => (
                    theme::status(tree.coverage.functions[at].status),
                    shorten(whole, room),
                    theme::PLAIN,
                ),
                Kind::File(_) if node.end == self.rows[row] + 1 => {
                    (faint("·"), shorten_path(whole, room), theme::STRONG)
                }
                Kind::File(_) => (fold, shorten_path(whole, room), theme::STRONG),
                Kind::Directory | Kind::Unplaced => {
                    (fold, shorten_path(whole, room), theme::ACCENT)
                }
                Kind::Module => (fold, shorten_path(whole, room), theme::TITLE),
            };
            let share = |counts: Counts| fraction(counts.covered(), counts.total);
            let unit = if by_lines && node.totals.lines.total == 0 { " bl." } else { "" };
            let amount = |count: u32| match count {
                0 => Line::default(),
                _ => (grouped(count) + unit).into(),
            };
            [
                vec![
                    " ".repeat(indent).into(),
                    sign,
                    " ".into(),
                    context.search.mark(whole, short, style),
                ]
                .into(),
                match self.never_seen {
                    true => whereabouts(context.picture, &spot(tree, node), bar).into(),
                    false => coverage_bar(counts, bar),
                },
                share(counts).into(),
                amount(counts.total - counts.covered() - counts.not_run),
                amount(counts.not_run),
                faint(share(node.totals.branches)).into(),
                faint(share(node.totals.functions)).into(),
            ]
        });
        self.cursor = cursor;
    }
}

/// Where a node begins; for a file, at its first line not seen.
fn spot(tree: &Tree, node: &Node) -> Spot {
    let coverage = &tree.coverage;
    let (place, address) = match node.kind {
        Kind::Module | Kind::Directory | Kind::Unplaced => (None, None),
        Kind::File(at) => {
            let unseen = coverage.files[at].lines.iter().find(|line| !line.status.is_covered());
            (Some((at, unseen.map_or(1, |line| line.number))), None)
        }
        Kind::Function(at) => {
            let function = &coverage.functions[at];
            let table = coverage.module(node.module).map(|module| &module.table);
            (function.place, table.map(|table| table[function.entry].start))
        }
    };
    let source = place.map(|(file, line)| (coverage.files[file].path.as_str().into(), line));
    Spot { name: tree.name(node).into(), module: Some(node.module), source, address }
}

fn draw_details(context: &Context, tree: &Tree, node: &Node, area: Rect, buffer: &mut Buffer) {
    let mut spot = spot(tree, node);
    if let Kind::File(_) = node.kind {
        spot.source = None;
    }
    let area = spot_panel(context.picture, &spot, area, buffer);
    let names = node.totals.iter().map(|(criterion, _)| criterion.name().len()).max().unwrap_or(0);
    let tally = |(criterion, counts): (Criterion, Counts)| {
        let estimate = counts.estimate.filter(|estimate| estimate.high > counts.covered());
        let estimate = estimate.map(|it| format!(" est. {}–{}", grouped(it.low), grouped(it.high)));
        Line::from(vec![
            faint(format!("{:<names$} ", criterion.name())),
            format!("{} / {}", grouped(counts.covered()), grouped(counts.total)).into(),
            Span::styled(estimate.unwrap_or_default(), theme::ESTIMATED),
        ])
    };
    let rows = node.totals.iter().count().div_ceil(2);
    let [counts, legend] = Layout::vertical([Length(rows as u16), Length(1)]).areas(area);
    let [left, right] =
        Layout::horizontal([Length(area.width.min(100) / 2), Fill(1)]).areas(counts);
    lines(buffer, left, node.totals.iter().take(rows).map(tally));
    lines(buffer, right, node.totals.iter().skip(rows).map(tally));
    lines(buffer, legend, [coverage_legend(node.totals)]);
}
