//! What a session has done, lost and cost: for each period of the recording, and as live rates.

use std::ops::Sub;
use std::time::Duration;

use crate::capture::Capture;
use crate::intake::Intake;
use crate::os::clock::SECOND;
use crate::probe::scheduler::ProbeTotals;
use crate::recording::Health;

/// Sums since the start of the session.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    pub samples: u64,
    pub lost_samples: u64,
    pub dropped_evidence: u64,
    pub probes: u64,
    pub probe_hits: u64,
    /// The target's CPU time, and the part of it that no sample stands for.
    pub used: Duration,
    pub unplaced: Duration,
    /// What timers and probes have taken from the target.
    pub cost: Duration,
}

impl Sub for Counters {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            samples: self.samples - earlier.samples,
            lost_samples: self.lost_samples - earlier.lost_samples,
            dropped_evidence: self.dropped_evidence - earlier.dropped_evidence,
            probes: self.probes - earlier.probes,
            probe_hits: self.probe_hits - earlier.probe_hits,
            used: self.used.saturating_sub(earlier.used),
            unplaced: self.unplaced.saturating_sub(earlier.unplaced),
            cost: self.cost.saturating_sub(earlier.cost),
        }
    }
}

impl Counters {
    pub fn gather(capture: &Capture, intake: &Intake, probes: ProbeTotals) -> Self {
        let status = capture.status();
        Self {
            samples: intake.recorder().samples(),
            lost_samples: status.lost_samples,
            dropped_evidence: intake.dropped_evidence(),
            probes: probes.placed,
            probe_hits: probes.hit,
            used: status.used,
            unplaced: status.unplaced,
            cost: status.cost + Duration::from_nanos(probes.cost as u64),
        }
    }

    pub fn store(self, health: &mut Health) {
        (health.lost_samples, health.unplaced) = (self.lost_samples, self.unplaced);
        (health.probes, health.probe_hits) = (self.probes, self.probe_hits);
        (health.cost, health.dropped_evidence) = (self.cost, self.dropped_evidence);
    }
}

/// Rates over the last second or so.
#[derive(Default)]
pub struct Rates {
    /// The time and the counters at the last update.
    last: (u64, Counters),
    pub samples_per_second: f64,
    pub probes_per_second: f64,
    /// The share of the target's CPU time that is being taken.
    pub cost: f64,
}

impl Rates {
    pub fn starting_at(time: u64) -> Self {
        Self { last: (time, Counters::default()), ..Self::default() }
    }

    /// Until the first samples have come, each update is awaited.
    pub fn is_due(&self, now: u64) -> bool {
        now >= self.last.0 + SECOND || self.last.1.samples == 0
    }

    pub fn update(&mut self, now: u64, counters: Counters) {
        let (then, before) = std::mem::replace(&mut self.last, (now, counters));
        let (seconds, change) = ((now - then).max(1) as f64 / 1e9, counters - before);
        self.samples_per_second = change.samples as f64 / seconds;
        self.probes_per_second = change.probes as f64 / seconds;
        self.cost =
            if change.used.is_zero() { 0.0 } else { change.cost.div_duration_f64(change.used) };
    }
}
