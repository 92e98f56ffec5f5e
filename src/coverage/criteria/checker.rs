//! Turns the ordered hits of each call into findings. Makes no system call.
//!
//! The code between two hits counts only if the second is the very next one that the graph leads
//! to. Anything else, such as an exception or a `longjmp`, breaks the walk: all that was under way
//! is forgotten, and a new piece begins there.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::known::Known;
use super::states::{State, States};
use super::units;
use super::walk::{Rules, Walk};
use crate::recording::walks::graph::{ENTRY, Graph, NodeKind, Step};
use crate::recording::walks::{Asked, Finding};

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

/// After this many different whole calls, they are forgotten, and so checked again.
const MOST_REMEMBERED_CALLS: usize = 1 << 16;

/// Checks all the calls of one function.
pub struct Checker {
    moves: Moves,
    states: States,
    known: Known,
    /// The `Call::hash` of whole calls that have been checked.
    whole_calls: FxHashSet<u64>,
}

/// One call that is under way.
#[derive(Clone, Default)]
pub struct Call {
    state: State,
    /// How often it has taken each edge, and a hash of that.
    counts: Vec<u32>,
    hash: u64,
}

/// Moves a walk on by a hit.
struct Moves {
    rules: Rules,
    sees_calls: bool,
}

impl Checker {
    /// With `sees_calls`, each `Step::Call` gives a hit.
    pub fn new(graph: Arc<Graph>, asked: Asked, sees_calls: bool) -> Self {
        let (states, known, whole_calls) = Default::default();
        Self {
            moves: Moves { rules: Rules::new(graph, asked), sees_calls },
            states,
            known,
            whole_calls,
        }
    }

    /// Returns the findings that are new.
    #[inline]
    pub fn take(&mut self, call: &mut Call, hit: Hit) -> Vec<Finding> {
        match hit {
            Hit::Entered => call.begin(self.moves.rules.graph.edges.len()),
            Hit::Took(edge) => call.count(edge),
            Hit::Calling(_) | Hit::Left(_) => {}
        }
        match self.states.repeat(&mut call.state, hit) {
            Some(is_whole) if !is_whole || self.whole_calls.contains(&call.hash) => Vec::new(),
            repeated => self.examine(call, hit, repeated.is_some()),
        }
    }

    /// For a hit that may show something new. A repeated one has ended a whole call.
    #[cold]
    fn examine(&mut self, call: &mut Call, hit: Hit, is_repeated: bool) -> Vec<Finding> {
        let mut found = Vec::new();
        let is_whole = is_repeated
            || self.states.learn(&mut call.state, hit, |walk| {
                found = self.moves.advance(walk, hit);
                walk.clear_counts();
                found.extract_if(.., |finding| matches!(finding, Finding::Call(_))).count() > 0
            });
        if is_whole && self.whole_calls.insert(call.hash) {
            let counts = call.counts.iter().copied().enumerate().filter(|&(_, count)| count > 0);
            found.push(Finding::Call(counts.collect()));
            if self.whole_calls.len() == MOST_REMEMBERED_CALLS {
                self.whole_calls.clear();
            }
        }
        found.retain(|finding| self.known.add(finding));
        found
    }

    /// Whether no further hit can cover anything.
    pub fn is_complete(&self) -> bool {
        let (rules, findings) = (&self.moves.rules, self.known.findings());
        let is_taken = |edge| findings.contains(&Finding::Edge(edge));
        // Listing all units takes far longer than this first test.
        (!rules.asked.conditions || rules.edges_of_conditions().all(is_taken))
            && units::list(&rules.graph, rules.asked, findings).iter().all(|it| it.is_covered)
    }
}

impl Call {
    fn begin(&mut self, edges: usize) {
        (self.state, self.hash) = Default::default();
        self.counts.clear();
        self.counts.resize(edges, 0);
    }

    #[inline]
    fn count(&mut self, edge: usize) {
        // It has no counts if its entry was not seen.
        if let Some(count) = self.counts.get_mut(edge) {
            *count = count.saturating_add(1);
            self.hash = self.hash.wrapping_add(fastrand::Rng::with_seed(edge as u64).u64(..));
        }
    }
}

impl Moves {
    /// Returns all that the hit proves.
    fn advance(&self, walk: &mut Walk, hit: Hit) -> Vec<Finding> {
        let mut found = Vec::new();
        if hit == Hit::Entered {
            *walk = self.rules.begin();
        } else if let Some(pieces) = self.code_before(walk, hit) {
            self.confirm(walk, &pieces, hit, &mut found);
        } else {
            *walk = Walk::default();
            walk.position = self.position_after_call(hit);
        }
        let next = match hit {
            Hit::Entered => Some(self.rules.shape.out[ENTRY][0]),
            Hit::Took(edge) => Some(edge),
            Hit::Calling(_) | Hit::Left(_) => None,
        };
        if let Some(edge) = next {
            walk.position = Some((edge, 0));
            self.rules.depart(walk, edge, &mut found);
        }
        found
    }

    /// Each edge between the walk's position and the hit, with the range of its steps that ran.
    /// `None` if the hit is not the next one.
    fn code_before(&self, walk: &Walk, hit: Hit) -> Option<Vec<(usize, usize, usize)>> {
        let ((mut index, mut done), mut pieces) = (walk.position?, Vec::new());
        // A loop without a test never ends.
        while pieces.len() <= self.rules.graph.loops.len() + self.rules.graph.nodes.len() {
            let edge = &self.rules.graph.edges[index];
            let is_seen = |step: &Step| self.sees_calls && matches!(step, Step::Call(_));
            if let Some(ahead) = edge.steps[done..].iter().position(is_seen) {
                pieces.push((index, done, done + ahead + 1));
                let is_it =
                    matches!(hit, Hit::Calling(it) if edge.steps[done + ahead] == Step::Call(it));
                return is_it.then_some(pieces);
            }
            pieces.push((index, done, edge.steps.len()));
            if self.rules.graph.nodes[edge.to].kind != NodeKind::LoopHead {
                let is_it = match hit {
                    Hit::Took(next) => self.rules.graph.edges[next].from == edge.to,
                    Hit::Left(exit) => exit == edge.to,
                    _ => false,
                };
                return is_it.then_some(pieces);
            }
            (index, done) = (*self.rules.shape.out[edge.to].first()?, 0);
        }
        None
    }

    fn confirm(
        &self,
        walk: &mut Walk,
        pieces: &[(usize, usize, usize)],
        hit: Hit,
        found: &mut Vec<Finding>,
    ) {
        let rules = &self.rules;
        for (number, &(edge, start, end)) in pieces.iter().enumerate() {
            if number > 0 {
                rules.depart(walk, edge, found);
            }
            rules.graph.edges[edge].steps[start..end]
                .iter()
                .for_each(|&it| rules.step(walk, it, found));
            walk.position = Some((edge, end));
            if number + 1 < pieces.len() || !matches!(hit, Hit::Calling(_)) {
                rules.arrive(walk, edge, found);
            }
        }
    }

    /// The edges that share a call go on alike after it, so any of them will do.
    fn position_after_call(&self, hit: Hit) -> Option<(usize, usize)> {
        let Hit::Calling(call) = hit else { return None };
        self.rules.graph.edges.iter().enumerate().find_map(|(index, edge)| {
            Some((index, 1 + edge.steps.iter().position(|&step| step == Step::Call(call))?))
        })
    }
}
