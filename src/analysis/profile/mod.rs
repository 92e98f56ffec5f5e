//! Where the time went: hotspots, callers and callees, call trees and threads.
//!
//! Shares are by time, since samples may stand for different lengths of it. Each grouping and
//! tree is worked out when first asked for.

mod activity;
mod filter;
mod graph;
mod hotspots;
mod period;
mod sites;
mod stacks;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod time_tests;
mod tree;

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

pub use activity::{Activity, Spike};
pub use filter::{Filter, Focus};
pub use graph::CallEdge;
pub use hotspots::{Grouping, Hotspot, Neighbours};
pub use period::{Moment, Period, PeriodError};
pub use tree::{Call, CallTree};

use crate::arch::address::ElfAddress;
use crate::recording::{ModuleIndex, Recording, SampleKey, ThreadId, Weight};
use hotspots::Groups;
use sites::Sites;
use stacks::Node;

/// The name of the row for CPU time that no sample stands for.
pub const UNPLACED: &str = "[kernel and unsampled]";

#[derive(Debug)]
pub struct Profile {
    focus: Focus,
    thread: Option<RunThread>,
    hidden_threads: usize,
    total: Weight,
    threads: Vec<ThreadTime>,
    nodes: Vec<Node>,
    sites: Sites,
    groups: [OnceLock<Groups>; Grouping::COUNT],
    tree: OnceLock<CallTree>,
}

/// A function, line, block, address, file or module.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Spot {
    /// The function that it is or lies in; for a file or a module, the path.
    pub name: Arc<str>,
    /// `None` for JIT code and for remarks such as [`UNPLACED`].
    pub module: Option<ModuleIndex>,
    /// The file and line; for a function, where it is declared; for a file, line 0.
    pub source: Option<(Arc<str>, u32)>,
    /// Only for a block, whose start it is, or an address.
    pub address: Option<ElfAddress>,
}

/// A thread of one of a recording's runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunThread {
    pub run: usize,
    pub thread: ThreadId,
}

#[derive(Clone, Copy, Debug)]
pub struct ThreadTime {
    pub id: RunThread,
    pub total: Weight,
    /// The part of `total` in which the thread was blocked.
    pub waiting: Weight,
}

impl Profile {
    /// Of all samples, those of idle threads too.
    pub fn new(recording: &Recording) -> Self {
        Self::filtered(recording, Filter { focus: Focus::ALL, ..Filter::default() })
    }

    pub fn filtered(recording: &Recording, filter: Filter) -> Self {
        let mut own = vec![Weight::default(); recording.stacks.nodes().len()];
        let mut threads = FxHashMap::default();
        let mut total = Weight::default();
        filter.visit(recording, |run, SampleKey { stack, thread, waiting }, weight| {
            own[stack.0 as usize] += weight;
            total += weight;
            let (id, none) = (RunThread { run, thread }, Weight::default());
            let time = threads.entry(id).or_insert(ThreadTime { id, total: none, waiting: none });
            time.total += weight;
            time.waiting += if waiting { weight } else { none };
        });
        let mut threads: Vec<_> = threads.into_values().collect();
        threads.sort_unstable_by_key(|time| (std::cmp::Reverse(time.total.nanos), time.id));

        let mut nodes = stacks::in_preorder(&recording.stacks, &own);
        let mut sites = Sites::new(recording, &nodes);
        let unplaced = filter.unplaced(recording);
        if !unplaced.is_zero() {
            let own =
                Weight { samples: 0, nanos: unplaced.as_nanos().try_into().unwrap_or(u64::MAX) };
            let (frame, end) = (sites.add_remark(UNPLACED), nodes.len() as u32 + 1);
            nodes.push(Node { caller: None, frame, end, own, total: own });
            total += own;
        }
        Self {
            focus: filter.focus,
            thread: filter.thread,
            hidden_threads: filter.hidden_threads(recording).len(),
            total,
            threads,
            nodes,
            sites,
            groups: Default::default(),
            tree: OnceLock::new(),
        }
    }

    /// The filter that gives its samples, unless it is of the latest ones.
    pub fn filter(&self) -> Filter<'static> {
        Filter { samples: None, thread: self.thread, focus: self.focus }
    }

    /// How many threads are left out for only idling.
    pub fn hidden_threads(&self) -> usize {
        self.hidden_threads
    }

    /// All samples, and all time, unplaced time included.
    pub fn total(&self) -> Weight {
        self.total
    }

    /// The weight's part of all time, from 0 to 1.
    pub fn share(&self, weight: Weight) -> f64 {
        weight.nanos as f64 / self.total.nanos.max(1) as f64
    }

    /// Half the width of the 95% interval that sampling leaves around the weight's share.
    pub fn error(&self, weight: Weight) -> f64 {
        let share = self.share(weight);
        match weight.samples {
            0 => 0.0,
            samples => 1.96 * share * ((1.0 - share).max(0.0) / samples as f64).sqrt(),
        }
    }

    /// The threads that have samples, busiest first.
    pub fn threads(&self) -> &[ThreadTime] {
        &self.threads
    }

    /// The functions in stacks, inlined ones included, by `Call::function`.
    pub fn functions(&self) -> &[Spot] {
        &self.sites.functions
    }
}
