//! What a run lost, cost or could not do.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::text::notice::Notice;

#[derive(Clone, Debug, Default)]
pub struct Health {
    /// Samples that the kernel's rings or sampcov's queue had no room for.
    pub lost_samples: u64,
    /// Samples whose stack could not be followed to the thread's entry.
    pub truncated_stacks: u64,
    /// Samples and hits that prove nothing, since the code at their address was in doubt.
    pub dropped_evidence: u64,
    /// CPU time that no sample stands for, such as time in the kernel.
    pub unplaced: Duration,
    pub probes: u64,
    pub probe_hits: u64,
    /// The target's CPU time that passed with probes armed, in earlier periods of a rotation too.
    pub probed: Duration,
    /// The sampled CPU time in modules that are in scope, in earlier periods too.
    pub in_scope: Duration,
    /// The share of the work there that was done by threads which never had probes.
    pub unprobed_share: f32,
    /// At the end, probes were still finding new code on some thread in most of its rounds.
    pub has_unexplored_thread: bool,
    /// An estimate of the time taken from the target's threads.
    pub cost: Duration,
    /// The time that each timer sample stood for.
    pub interval: Percentiles,
    /// The time from taking a sample to recording it.
    pub delay: Percentiles,
    pub notices: BTreeSet<Notice>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Percentiles {
    pub p50: Duration,
    pub p90: Duration,
    pub p99: Duration,
    pub max: Duration,
}
