//! Turns the ordered hits of each call into findings. Makes no system call.
//!
//! The code between two hits counts only if the second is the very next one that the graph leads
//! to. Anything else, such as an exception or a `longjmp`, breaks the walk: all that was under way
//! is forgotten, and a new piece begins there.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::known::Known;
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

/// Checks all the calls of one function.
pub struct Checker {
    rules: Rules,
    sees_calls: bool,
    known: Known,
}

impl Checker {
    /// With `sees_calls`, each `Step::Call` gives a hit.
    pub fn new(graph: Arc<Graph>, asked: Asked, sees_calls: bool) -> Self {
        Self { rules: Rules::new(graph, asked), sees_calls, known: Known::default() }
    }

    /// Returns the findings that are new.
    pub fn take(&mut self, walk: &mut Walk, hit: Hit) -> Vec<Finding> {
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
        found.retain(|finding| self.known.add(finding));
        found
    }

    /// Whether no further hit can cover anything.
    pub fn is_complete(&self) -> bool {
        let (Rules { graph, asked, .. }, findings) = (&self.rules, self.known.findings());
        let is_taken = |edge| findings.contains(&Finding::Edge(edge));
        // Listing all units takes far longer than this first test.
        (!asked.conditions || self.rules.edges_of_conditions().all(is_taken))
            && units::list(graph, *asked, findings).iter().all(|it| it.is_covered)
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
