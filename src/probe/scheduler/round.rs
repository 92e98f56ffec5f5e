//! One set of probes on one thread, from when they are armed until they move.

use std::time::Duration;

use super::Observer;
use crate::arch::address::RuntimeAddress;
use crate::capture::Sample;
use crate::os::process::Schedule;
use crate::probe::Request;
use crate::probe::planner::{Outcome, Probe, Speed};

/// Enough for the nearest callers, which are the ones most likely to be new.
const STACK_BYTES: u32 = 8 << 10;
/// A jump's later passes have the same callers as its first.
const JUMP_STACK_BYTES: u32 = 256;

#[derive(Default)]
pub(super) struct Round {
    pub start: u64,
    /// The kernel's account of the thread at the start.
    pub schedule: Schedule,
    pub probes: Vec<(Probe, RuntimeAddress)>,
    /// Those that have been read so far.
    pub hits: Vec<Sample>,
    /// It has only quick goals, and ends before it is paid for.
    pub is_hurried: bool,
    /// Other threads may take its goals too.
    pub shares_goals: bool,
    /// What its probes have taken without being hit, in nanoseconds.
    pub standing_cost: f64,
}

/// How many of a round's probes were hit at all, and how many used up all their passes.
#[derive(Default)]
pub(super) struct HitProbes {
    pub once: u32,
    pub fully: u32,
}

impl Round {
    pub fn addresses(&self) -> impl Iterator<Item = RuntimeAddress> {
        self.probes.iter().map(|&(_, address)| address)
    }

    pub fn requests(&self) -> Vec<Request> {
        let request = |&(Probe { passes, .. }, address): &(Probe, RuntimeAddress)| {
            let stack_bytes = if passes > 1 { JUMP_STACK_BYTES } else { STACK_BYTES };
            Request { address, passes, stack_bytes }
        };
        self.probes.iter().map(request).collect()
    }

    pub fn has_only_quick_goals(&self) -> bool {
        !self.probes.is_empty() && self.probes.iter().all(|(probe, _)| probe.speed == Speed::Quick)
    }

    /// Tells the planner what came of each probe, and passes on the hits. The round lasted until
    /// `end`, and the thread `ran` for that much of it.
    pub fn settle(self, end: u64, ran: Duration, observer: &mut dyn Observer) -> HitProbes {
        let (length, micros) = (end.saturating_sub(self.start).max(1), ran.as_secs_f64() * 1e6);
        let (mut hit_probes, mut periods) = (HitProbes::default(), Vec::new());
        for (probe, address) in self.probes {
            let own = self.hits.iter().filter(|hit| hit.registers.ip() == Some(address));
            let until_first = own.clone().next().map_or(end, |first| first.time.min(end));
            let waited = until_first.saturating_sub(self.start) as f64 / length as f64;
            let hits = probe.passes.min(own.count() as u32);
            let outcome = Outcome { waited_micros: (micros * waited).ceil() as u32, hits };
            periods.extend(observer.planner().settle(&probe, outcome).map(|it| (address, it)));
            hit_probes.once += u32::from(hits > 0);
            hit_probes.fully += u32::from(hits == probe.passes);
        }
        for hit in &self.hits {
            let period = periods.iter().find(|(address, _)| hit.registers.ip() == Some(*address));
            observer.hit(hit, period.map(|&(_, period)| period));
        }
        hit_probes
    }
}
