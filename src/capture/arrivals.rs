//! Looks out for processes that join the target without descending from it, of which the kernel
//! sends no news: those that are put in its cgroup, and a named service after a restart.

use super::Outbox;
use crate::os::clock::{MILLISECOND, RecurringJob};
use crate::os::process::Targets;

/// The time between looks, unless they would then take more than this share of a CPU.
const PAUSE: u64 = 100 * MILLISECOND;
const CPU_SHARE: f64 = 0.005;

pub(super) struct Arrivals {
    targets: Targets,
    looking: RecurringJob,
    /// The processes to start with, until they are taken.
    first: Vec<i32>,
    may_come: bool,
}

impl Arrivals {
    pub fn new(targets: Targets) -> Self {
        let (first, may_come) = (targets.pids().to_vec(), targets.may_grow());
        Self { targets, looking: RecurringJob::new(PAUSE, CPU_SHARE), first, may_come }
    }

    /// Whether the recording goes on even if no process is left.
    pub fn may_come(&self) -> bool {
        self.may_come
    }

    /// The longest that a back end may sleep between calls of `take`.
    pub fn longest_pause(&self) -> u64 {
        if self.may_come { PAUSE } else { u64::MAX }
    }

    /// The processes that are to be sampled from now on, with their descendants.
    pub fn take(&mut self, is_known: impl Fn(i32) -> bool, outbox: &Outbox) -> Vec<i32> {
        let mut pids = std::mem::take(&mut self.first);
        if self.may_come
            && let Some(newcomers) = self.looking.run_if_due(|| self.targets.newcomers(is_known))
        {
            for newcomer in newcomers {
                newcomer.map_or_else(|notice| outbox.notice(notice), |pid| pids.push(pid));
            }
            self.may_come = self.targets.may_grow();
        }
        pids
    }
}
