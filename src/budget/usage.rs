//! What a thread has been doing lately.

use crate::os::clock::MILLISECOND;
use crate::os::process::Schedule;

/// The past fades by a factor of e in this many nanoseconds.
const MEMORY: f64 = 100.0 * MILLISECOND as f64;

/// Sums over a stretch of time, in nanoseconds or counts. Only their ratios matter.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub elapsed: f64,
    /// Time on a CPU, with that of the short-lived threads and processes that it started.
    pub ran: f64,
    /// Time spent waiting for a CPU.
    pub queued: f64,
    /// How often it was given a CPU.
    pub switches: f64,
    /// How many short-lived threads and processes it started.
    pub forks: f64,
}

impl Usage {
    /// A thread that only computes. It stands in for one of which nothing is known yet.
    pub const BUSY: Self = Self { elapsed: 1.0, ran: 1.0, queued: 0.0, switches: 0.0, forks: 0.0 };

    /// What happened between two readings of the scheduler's account, each with its time.
    pub fn between((start, before): (u64, Schedule), (end, after): (u64, Schedule)) -> Self {
        Self {
            elapsed: end.saturating_sub(start).max(1) as f64,
            ran: after.ran.saturating_sub(before.ran) as f64,
            queued: after.queued.saturating_sub(before.queued) as f64,
            switches: after.turns.saturating_sub(before.turns) as f64,
            forks: 0.0,
        }
    }

    /// Adds a later stretch, and lets the earlier ones fade.
    pub fn extend(&mut self, later: Self) {
        let kept = (-later.elapsed / MEMORY).exp();
        *self = Self {
            elapsed: self.elapsed * kept + later.elapsed,
            ran: self.ran * kept + later.ran,
            queued: self.queued * kept + later.queued,
            switches: self.switches * kept + later.switches,
            forks: self.forks * kept + later.forks,
        };
    }

    /// The share of the time for which the thread was on a CPU.
    pub fn duty(&self) -> f64 {
        (self.ran / self.elapsed).min(1.0)
    }

    pub fn asleep(&self) -> f64 {
        (self.elapsed - self.ran - self.queued).max(0.0)
    }
}
