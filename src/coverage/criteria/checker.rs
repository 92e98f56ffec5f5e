//! Turns the ordered hits of each call into findings. Makes no system call.
//!
//! The code between two hits counts only if the second is the very next one that the graph leads
//! to. Anything else, such as an exception or a `longjmp`, breaks the walk: all that was under way
//! is forgotten, and a new piece begins there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::rank::Basis;
use super::{Shape, units};
use crate::recording::walks::graph::{ENTRY, Graph, Next, NodeKind, SEQUENCE, Step};
use crate::recording::walks::{Asked, Finding, Way};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hit {
    Entered,
    /// A test chose this edge.
    Took(usize),
    /// The `Step::Call` with this number.
    Calling(u32),
    /// This exit was reached.
    Left(usize),
}

/// The state of one call.
#[derive(Clone, Default)]
pub struct Walk {
    /// The edge that it is on, and how many of its steps are done.
    position: Option<(usize, usize)>,
    /// The decision whose first condition it has evaluated, and the way so far.
    evaluation: Option<(usize, Way)>,
    /// For each loop that it was seen to enter, the runs so far.
    runs: FxHashMap<usize, u8>,
    /// Each is `None` unless its start was seen.
    path: Option<Vec<usize>>,
    counts: Option<BTreeMap<usize, u32>>,
    /// The site that last defined each variable.
    definitions: FxHashMap<usize, u32>,
}

/// Checks all the calls of one function.
pub struct Checker {
    graph: Arc<Graph>,
    shape: Shape,
    asked: Asked,
    sees_calls: bool,
    lists_paths: bool,
    /// For the edge of a condition: its decision, its place there and its value.
    conditions: FxHashMap<usize, (usize, usize, bool)>,
    basis: Basis,
    findings: BTreeSet<Finding>,
    news: Vec<Finding>,
}

impl Checker {
    /// With `sees_calls`, each `Step::Call` gives a hit.
    pub fn new(graph: Arc<Graph>, asked: Asked, sees_calls: bool) -> Self {
        let shape = Shape::new(&graph);
        let mut conditions = FxHashMap::default();
        for (index, decision) in graph.decisions.iter().enumerate() {
            for (place, condition) in decision.conditions.iter().enumerate() {
                conditions.insert(condition.edges[0], (index, place, false));
                conditions.insert(condition.edges[1], (index, place, true));
            }
        }
        let lists_paths = asked.paths && !shape.has_too_many_paths(&graph);
        let (basis, findings, news) = Default::default();
        Self { graph, shape, asked, sees_calls, lists_paths, conditions, basis, findings, news }
    }

    /// Returns the findings that are new.
    pub fn take(&mut self, walk: &mut Walk, hit: Hit) -> Vec<Finding> {
        if hit == Hit::Entered {
            let (path, counts) =
                (self.lists_paths.then(Vec::new), self.asked.paths.then(BTreeMap::new));
            *walk = Walk { path, counts, ..Walk::default() };
        } else if let Some(pieces) = self.code_before(walk, hit) {
            self.confirm(walk, &pieces, hit);
        } else {
            *walk = Walk { position: self.position_after_call(hit), ..Walk::default() };
        }
        match hit {
            Hit::Entered => self.depart(walk, self.shape.out[ENTRY][0]),
            Hit::Took(edge) => self.depart(walk, edge),
            Hit::Calling(_) => {}
            Hit::Left(_) => self.leave(std::mem::take(walk)),
        }
        std::mem::take(&mut self.news)
    }

    /// Whether no further hit can cover anything.
    pub fn is_complete(&self) -> bool {
        let is_taken = |edge: &usize| self.findings.contains(&Finding::Edge(*edge));
        // Listing all units takes far longer than this first test.
        (!self.asked.conditions || self.conditions.keys().all(is_taken))
            && units::list(&self.graph, self.asked, &self.findings).iter().all(|it| it.is_covered)
    }

    /// Each edge between the walk's position and the hit, with the range of its steps that ran.
    /// `None` if the hit is not the next one.
    fn code_before(&self, walk: &Walk, hit: Hit) -> Option<Vec<(usize, usize, usize)>> {
        let ((mut index, mut done), mut pieces) = (walk.position?, Vec::new());
        // A loop without a test never ends.
        while pieces.len() <= self.graph.loops.len() + self.graph.nodes.len() {
            let edge = &self.graph.edges[index];
            let is_seen = |step: &Step| self.sees_calls && matches!(step, Step::Call(_));
            if let Some(ahead) = edge.steps[done..].iter().position(is_seen) {
                pieces.push((index, done, done + ahead + 1));
                let is_it =
                    matches!(hit, Hit::Calling(it) if edge.steps[done + ahead] == Step::Call(it));
                return is_it.then_some(pieces);
            }
            pieces.push((index, done, edge.steps.len()));
            if self.graph.nodes[edge.to].kind != NodeKind::LoopHead {
                let is_it = match hit {
                    Hit::Took(next) => self.graph.edges[next].from == edge.to,
                    Hit::Left(exit) => exit == edge.to,
                    _ => false,
                };
                return is_it.then_some(pieces);
            }
            (index, done) = (*self.shape.out[edge.to].first()?, 0);
        }
        None
    }

    fn confirm(&mut self, walk: &mut Walk, pieces: &[(usize, usize, usize)], hit: Hit) {
        let graph = self.graph.clone();
        for (number, &(edge, start, end)) in pieces.iter().enumerate() {
            if number > 0 {
                self.depart(walk, edge);
            }
            graph.edges[edge].steps[start..end].iter().for_each(|&step| self.step(walk, step));
            walk.position = Some((edge, end));
            if number + 1 < pieces.len() || !matches!(hit, Hit::Calling(_)) {
                self.arrive(walk, edge);
            }
        }
    }

    /// The edges that share a call go on alike after it, so any of them will do.
    fn position_after_call(&self, hit: Hit) -> Option<(usize, usize)> {
        let Hit::Calling(call) = hit else { return None };
        self.graph.edges.iter().enumerate().find_map(|(index, edge)| {
            Some((index, 1 + edge.steps.iter().position(|&step| step == Step::Call(call))?))
        })
    }

    fn step(&mut self, walk: &mut Walk, step: Step) {
        let (Step::Define(site) | Step::Use(site)) = step else { return };
        let variable = self.graph.sites[site as usize].variable;
        let is_asked = if variable == SEQUENCE { self.asked.paths } else { self.asked.dataflow };
        if is_asked && step == Step::Define(site) {
            walk.definitions.insert(variable, site);
        } else if let Some(&definition) = walk.definitions.get(&variable) {
            self.find(Finding::Pair { definition, usage: site });
        }
    }

    fn depart(&mut self, walk: &mut Walk, index: usize) {
        let graph = self.graph.clone();
        let edge = &graph.edges[index];
        walk.position = Some((index, 0));
        walk.path.iter_mut().for_each(|path| path.push(index));
        if graph.nodes[edge.from].kind == NodeKind::Test {
            if let Some(counts) = &mut walk.counts {
                *counts.entry(index).or_default() += 1;
            }
            if self.asked.conditions {
                self.find(Finding::Edge(index));
                self.evaluate(walk, index);
            }
        }
        walk.runs.retain(|&in_loop, runs| {
            let stays = graph.loops[in_loop].nodes.binary_search(&edge.to).is_ok();
            if graph.loops[in_loop].into_body.contains(&index) {
                *runs = units::MANY_RUNS.min(*runs + 1);
            }
            if !stays {
                self.find(Finding::Stay { in_loop, runs: *runs });
            }
            stays
        });
    }

    fn evaluate(&mut self, walk: &mut Walk, edge: usize) {
        let begun = walk.evaluation.take();
        let Some(&(decision, place, value)) = self.conditions.get(&edge) else { return };
        let way = match begun {
            _ if place == 0 => Way::default().with(place, value),
            Some((other, way)) if other == decision => way.with(place, value),
            _ => return,
        };
        let conditions = &self.graph.decisions[decision].conditions;
        match conditions[place].next[usize::from(value)] {
            Next::Condition(_) => walk.evaluation = Some((decision, way)),
            Next::Outcome(outcome) if conditions.len() > 1 => {
                self.find(Finding::Evaluation { decision, way: Way { outcome, ..way } });
            }
            Next::Outcome(_) => {}
        }
    }

    fn arrive(&mut self, walk: &mut Walk, index: usize) {
        let (from, to) = (self.graph.edges[index].from, self.graph.edges[index].to);
        if self.shape.back[index] && self.lists_paths {
            let path = walk.path.replace(Vec::new());
            path.into_iter().for_each(|path| self.find(Finding::Path(path)));
        }
        if !self.asked.loops || self.graph.nodes[to].kind != NodeKind::LoopHead {
            return;
        }
        for (number, found) in self.graph.loops.iter().enumerate().filter(|(_, it)| it.head == to) {
            if found.nodes.binary_search(&from).is_err() {
                walk.runs.insert(number, 0);
            }
            if let Some(runs) = walk.runs.get_mut(&number).filter(|_| found.into_body.is_empty()) {
                *runs = units::MANY_RUNS.min(*runs + 1);
            }
        }
    }

    fn leave(&mut self, walk: Walk) {
        walk.path.into_iter().for_each(|path| self.find(Finding::Path(path)));
        if let Some(counts) = walk.counts.map(Vec::from_iter)
            && self.basis.add(&counts)
        {
            self.find(Finding::Call(counts));
        }
    }

    fn find(&mut self, finding: Finding) {
        if !self.findings.contains(&finding) {
            self.news.push(finding.clone());
            self.findings.insert(finding);
        }
    }
}
