//! The evidence for `--criteria`: each function's graph, and the walks through it that were seen.

pub mod graph;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::arch::address::ElfAddress;
use graph::Graph;

/// By each function's entry. One function has two graphs if only one of two merged recordings was
/// made with its source at hand.
pub type Walks = BTreeMap<(ElfAddress, Arc<Graph>), Walked>;

/// The groups of criteria that `--criteria` names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Asked {
    pub conditions: bool,
    pub loops: bool,
    pub paths: bool,
    pub dataflow: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Walked {
    pub asked: Asked,
    pub findings: BTreeSet<Finding>,
    /// Not every pass through the function was seen.
    pub is_partial: bool,
    /// With `--per-test`, the same findings by the name of the test.
    pub by_test: BTreeMap<Arc<str>, BTreeSet<Finding>>,
    /// The findings that probes could have made. `None` if traps followed the function.
    pub reachable: Option<Arc<BTreeSet<Finding>>>,
}

/// A piece of one call's walk.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Finding {
    Edge(usize),
    Evaluation {
        decision: usize,
        way: Way,
    },
    /// One stay in a loop, with 3 for more than two runs.
    Stay {
        in_loop: usize,
        runs: u8,
    },
    /// The edges of an acyclic path.
    Path(Vec<usize>),
    /// How often a call took each outcome of a test, from its entry to its exit.
    Call(Vec<(usize, u32)>),
    /// Two sites.
    Pair {
        definition: u32,
        usage: u32,
    },
}

/// One way through a decision, with a bit for each condition.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Way {
    pub evaluated: u64,
    pub values: u64,
    pub outcome: bool,
}

impl Asked {
    pub const ALL: Self = Self { conditions: true, loops: true, paths: true, dataflow: true };

    pub fn is_any(self) -> bool {
        self != Self::default()
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            conditions: self.conditions || other.conditions,
            loops: self.loops || other.loops,
            paths: self.paths || other.paths,
            dataflow: self.dataflow || other.dataflow,
        }
    }
}

impl Walked {
    pub fn absorb(&mut self, other: &Self) {
        self.is_partial |= other.is_partial || self.asked != other.asked;
        self.asked = self.asked.union(other.asked);
        self.findings.extend(other.findings.iter().cloned());
        for (test, findings) in &other.by_test {
            self.by_test.entry(test.clone()).or_default().extend(findings.iter().cloned());
        }
        let both = self.reachable.take().zip(other.reachable.as_ref());
        self.reachable = both.map(|(one, other)| Arc::new(&*one | &**other));
    }

    /// Leaves only what these tests found.
    pub(super) fn keep_tests(&mut self, is_wanted: impl Fn(&str) -> bool) {
        self.by_test.retain(|name, _| is_wanted(name));
        self.findings = self.by_test.values().flatten().cloned().collect();
    }
}

impl Way {
    pub fn with(self, condition: usize, value: bool) -> Self {
        let evaluated = self.evaluated | 1 << condition;
        Self { evaluated, values: self.values | u64::from(value) << condition, ..self }
    }

    /// `None` if the condition was not evaluated.
    pub fn value(self, condition: usize) -> Option<bool> {
        (self.evaluated >> condition & 1 == 1).then_some(self.values >> condition & 1 == 1)
    }
}

/// Pools the walks of two recordings of one build.
pub(super) fn merge(known: &mut Walks, other: &Walks) {
    for (_, walked) in known.iter_mut().filter(|(function, _)| !other.contains_key(function)) {
        walked.is_partial = true;
    }
    for (function, walked) in other {
        let alone = || Walked { is_partial: true, ..walked.clone() };
        known.entry(function.clone()).and_modify(|it| it.absorb(walked)).or_insert_with(alone);
    }
}
