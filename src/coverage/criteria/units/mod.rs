//! Lists a function's units, says which the findings cover, and words each as a test to write.

mod conditions;
mod dataflow;
mod paths;

use std::collections::BTreeSet;

use super::Shape;
use crate::recording::Criterion;
use crate::recording::walks::graph::Graph;
use crate::recording::walks::{Asked, Finding, Walked};

pub use conditions::{shows_independence, ways};
pub use dataflow::pairs;

/// Stands for any number of runs above two.
pub const MANY_RUNS: u8 = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    pub criterion: Criterion,
    pub line: u32,
    /// Another line that it is about, or the same. `None` if it is about the whole function.
    pub other_line: Option<u32>,
    pub is_covered: bool,
    /// It is not covered, and the probes of a sampled recording could not have proved it.
    pub is_beyond_reach: bool,
    /// What happened or never did, such as "this loop never ran zero times". It is empty for a unit
    /// that only repeats another.
    pub text: String,
}

/// One function's units while they are being listed.
struct Units<'a> {
    graph: &'a Graph,
    shape: Shape,
    findings: &'a BTreeSet<Finding>,
    list: Vec<Unit>,
}

/// As `list`, but the gaps of a function that was not followed throughout say how little that means.
pub fn list_walked(graph: &Graph, walked: &Walked) -> Vec<Unit> {
    let mut units = list(graph, walked.asked, &walked.findings);
    let Some(reachable) = &walked.reachable else {
        let gaps = units.iter_mut().filter(|it| !it.is_covered && !it.text.is_empty());
        gaps.filter(|_| walked.is_partial).for_each(|it| it.text += " (as far as it was traced)");
        return units;
    };
    let at_best = list(graph, walked.asked, &(&walked.findings | &**reachable));
    for (unit, best) in units.iter_mut().zip(at_best).filter(|(unit, _)| !unit.is_covered) {
        unit.is_beyond_reach = !best.is_covered;
        if !unit.text.is_empty() {
            unit.text += if best.is_covered {
                " (as far as probes saw)"
            } else {
                " (beyond the reach of probes)"
            };
        }
    }
    units
}

pub fn list(graph: &Graph, asked: Asked, findings: &BTreeSet<Finding>) -> Vec<Unit> {
    let mut units = Units { graph, shape: Shape::new(graph), findings, list: Vec::new() };
    if asked.conditions {
        units.add_decisions();
        units.add_switches();
    }
    if asked.loops {
        units.add_loops();
    }
    let pairs =
        if asked.paths || asked.dataflow { pairs(graph, &units.shape) } else { BTreeSet::new() };
    if asked.paths {
        units.add_basis_paths();
        units.add_acyclic_paths();
        units.add_sequences(&pairs);
    }
    if asked.dataflow {
        units.add_dataflow(&pairs);
    }
    units.list
}

impl Units<'_> {
    fn add(&mut self, criterion: Criterion, line: u32, is_covered: bool, text: String) {
        self.list.push(Unit {
            criterion,
            line,
            other_line: Some(line),
            is_covered,
            is_beyond_reach: false,
            text,
        });
    }

    fn add_loops(&mut self) {
        for (in_loop, found) in self.graph.loops.iter().enumerate() {
            for runs in u8::from(found.into_body.is_empty())..=MANY_RUNS {
                let is_covered = self.findings.contains(&Finding::Stay { in_loop, runs });
                let times = ["zero times", "exactly once", "exactly twice", "more than twice"]
                    [runs as usize];
                let text = format!("this loop {}ran {times}", never(is_covered));
                self.add(Criterion::Loops, found.line, is_covered, text);
            }
        }
    }
}

fn never(is_covered: bool) -> &'static str {
    if is_covered { "" } else { "never " }
}
