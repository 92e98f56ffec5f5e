//! What is known of one call, and what each piece of its walk adds to that. Makes no system call.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Shape;
use super::units::MANY_RUNS;
use crate::recording::walks::graph::{Graph, Loop, Next, NodeKind, SEQUENCE, Step};
use crate::recording::walks::{Asked, Finding, Way};

/// The state of one call. The default knows nothing of it.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Walk {
    /// The edge that it is on, and how many of its steps are done. Only `Checker` keeps this.
    pub(super) position: Option<(usize, usize)>,
    /// The decision whose first condition it has evaluated, and the way so far.
    evaluation: Option<(usize, Way)>,
    /// By loop.
    runs: BTreeMap<usize, Runs>,
    /// Each is `None` unless all of it so far was seen.
    path: Option<Vec<usize>>,
    counts: Option<BTreeMap<usize, u32>>,
    /// The site that last defined each variable.
    definitions: BTreeMap<usize, u32>,
}

/// The runs of a loop's body in the present stay.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Runs {
    seen: u8,
    /// There were no others.
    is_all: bool,
}

/// Moves the walks of one function on. Each method appends what it proves to `found`.
pub(super) struct Rules {
    pub graph: Arc<Graph>,
    pub shape: Shape,
    pub asked: Asked,
    lists_paths: bool,
    /// By loop: whether a caught exception can go on in it.
    is_resumable: Vec<bool>,
    /// For the edge of a condition: its decision, its place there and its value.
    conditions: FxHashMap<usize, (usize, usize, bool)>,
}

impl Walk {
    /// Keeps what also holds of the other walk. Returns whether anything was lost.
    pub(super) fn keep_common(&mut self, other: &Self) -> bool {
        fn forget<T: PartialEq>(own: &mut Option<T>, other: &Option<T>) -> bool {
            own != other && own.take().is_some()
        }
        let mut has_lost = forget(&mut self.evaluation, &other.evaluation)
            | forget(&mut self.path, &other.path)
            | forget(&mut self.counts, &other.counts);
        for (in_loop, own) in &mut self.runs {
            let other = other.runs.get(in_loop).copied().unwrap_or_default();
            let common =
                Runs { seen: own.seen.min(other.seen), is_all: own.is_all && *own == other };
            has_lost |= std::mem::replace(own, common) != common;
        }
        let known = self.definitions.len();
        self.definitions.retain(|variable, site| other.definitions.get(variable) == Some(site));
        has_lost || self.definitions.len() < known
    }

    /// For a caller that counts the edges itself, so that more walks are equal.
    pub(super) fn clear_counts(&mut self) {
        self.counts.iter_mut().for_each(BTreeMap::clear);
    }

    fn count_run(&mut self, in_loop: usize) {
        let runs = self.runs.entry(in_loop).or_default();
        runs.seen = MANY_RUNS.min(runs.seen + 1);
    }
}

impl Rules {
    pub fn new(graph: Arc<Graph>, asked: Asked) -> Self {
        let shape = Shape::new(&graph);
        let mut conditions = FxHashMap::default();
        for (index, decision) in graph.decisions.iter().enumerate() {
            for (place, condition) in decision.conditions.iter().enumerate() {
                conditions.insert(condition.edges[0], (index, place, false));
                conditions.insert(condition.edges[1], (index, place, true));
            }
        }
        let lists_paths = asked.paths && !shape.has_too_many_paths(&graph);
        let is_resumable = graph.loops.iter().map(|it| is_resumable(&graph, &shape, it)).collect();
        Self { graph, shape, asked, lists_paths, is_resumable, conditions }
    }

    pub fn edges_of_conditions(&self) -> impl Iterator<Item = usize> {
        self.conditions.keys().copied()
    }

    /// A call at its entry.
    pub fn begin(&self) -> Walk {
        let (path, counts) =
            (self.lists_paths.then(Vec::new), self.asked.paths.then(BTreeMap::new));
        Walk { path, counts, ..Walk::default() }
    }

    pub fn step(&self, walk: &mut Walk, step: Step, found: &mut Vec<Finding>) {
        let (Step::Define(site) | Step::Use(site)) = step else { return };
        let variable = self.graph.sites[site as usize].variable;
        let is_asked = if variable == SEQUENCE { self.asked.paths } else { self.asked.dataflow };
        if is_asked && step == Step::Define(site) {
            walk.definitions.insert(variable, site);
        } else if let Some(&definition) = walk.definitions.get(&variable) {
            found.push(Finding::Pair { definition, usage: site });
        }
    }

    /// The walk sets out on an edge.
    pub fn depart(&self, walk: &mut Walk, index: usize, found: &mut Vec<Finding>) {
        let (graph, edge) = (&self.graph, &self.graph.edges[index]);
        walk.path.iter_mut().for_each(|path| path.push(index));
        if graph.nodes[edge.from].kind == NodeKind::Test {
            if let Some(counts) = &mut walk.counts {
                *counts.entry(index).or_default() += 1;
            }
            if self.asked.conditions {
                found.push(Finding::Edge(index));
                found.extend(self.evaluate(walk, index));
            }
        }
        if !self.asked.loops {
            return;
        }
        let begun = graph.loops.iter().enumerate().filter(|(_, it)| it.into_body.contains(&index));
        begun.for_each(|(in_loop, _)| walk.count_run(in_loop));
        walk.runs.retain(|&in_loop, &mut Runs { seen, is_all }| {
            let stays = graph.loops[in_loop].nodes.binary_search(&edge.to).is_ok();
            // Any other way out may be a `throw`, after which the same stay goes on.
            let is_own_test = |&it: &usize| graph.edges[it].from == edge.from;
            let is_over = !self.is_resumable[in_loop]
                || graph.loops[in_loop].into_body.iter().any(is_own_test);
            if !stays && (is_all && is_over || seen == MANY_RUNS) {
                found.push(Finding::Stay { in_loop, runs: seen });
            }
            stays
        });
    }

    fn evaluate(&self, walk: &mut Walk, edge: usize) -> Option<Finding> {
        let begun = walk.evaluation.take();
        let &(decision, place, value) = self.conditions.get(&edge)?;
        let way = match begun {
            _ if place == 0 => Way::default().with(place, value),
            Some((other, way)) if other == decision => way.with(place, value),
            _ => return None,
        };
        let conditions = &self.graph.decisions[decision].conditions;
        let Next::Outcome(outcome) = conditions[place].next[usize::from(value)] else {
            walk.evaluation = Some((decision, way));
            return None;
        };
        let way = Way { outcome, ..way };
        (conditions.len() > 1).then_some(Finding::Evaluation { decision, way })
    }

    /// The walk reaches the end of an edge. At an exit, nothing is left of it.
    pub fn arrive(&self, walk: &mut Walk, index: usize, found: &mut Vec<Finding>) {
        let (from, to) = (self.graph.edges[index].from, self.graph.edges[index].to);
        if self.shape.back[index] && self.lists_paths {
            found.extend(walk.path.replace(Vec::new()).map(Finding::Path));
        }
        match self.graph.nodes[to].kind {
            NodeKind::Exit => {
                let Walk { path, counts, .. } = std::mem::take(walk);
                found.extend(path.map(Finding::Path));
                found.extend(counts.map(Vec::from_iter).map(Finding::Call));
            }
            NodeKind::LoopHead if self.asked.loops => {
                let loops = self.graph.loops.iter().enumerate();
                for (in_loop, headed) in loops.filter(|(_, it)| it.head == to) {
                    if headed.nodes.binary_search(&from).is_err() {
                        let is_all =
                            !self.is_resumable[in_loop] || self.shape.postorder.contains(&from);
                        walk.runs.insert(in_loop, Runs { seen: 0, is_all });
                    }
                    if headed.into_body.is_empty() {
                        walk.count_run(in_loop);
                    }
                }
            }
            _ => {}
        }
    }
}

/// Whether a handler leads into the loop, other than one that stands before it in the source.
fn is_resumable(graph: &Graph, shape: &Shape, in_loop: &Loop) -> bool {
    let is_before = |node: usize| (1..in_loop.line).contains(&graph.nodes[node].line);
    let mut edges = graph.edges.iter().filter(|edge| in_loop.nodes.binary_search(&edge.to).is_ok());
    edges.any(|edge| !shape.postorder.contains(&edge.from) && !is_before(edge.from))
}
