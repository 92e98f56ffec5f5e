//! When the session's recurring jobs are due.

use crate::os::clock::{MILLISECOND, SECOND};

/// The longest that new addresses wait to be named together.
const NAMING: u64 = 500 * MILLISECOND;
/// The least time between restarts of the planner over facts that came to nothing.
const RETRACTION: u64 = 10 * SECOND;
/// The time between looks for binaries that no process has any more.
const RELEASE: u64 = 10 * SECOND;

/// When each was last done.
pub struct Chores {
    start: u64,
    round: u64,
    naming: u64,
    retraction: u64,
    release: u64,
}

impl Chores {
    pub fn starting_at(start: u64) -> Self {
        Self { start, round: start, naming: start, retraction: start, release: start }
    }

    /// Returns when the last round of jobs began.
    pub fn begin_round(&mut self, now: u64) -> u64 {
        std::mem::replace(&mut self.round, now)
    }

    pub fn may_retract(&self, now: u64) -> bool {
        now > self.retraction + RETRACTION
    }

    pub fn retracted(&mut self, now: u64) {
        self.retraction = now;
    }

    /// The first names are awaited, so the first pauses are short.
    pub fn take_naming(&mut self, now: u64) -> bool {
        take(&mut self.naming, now, ((now - self.start) / 20).min(NAMING))
    }

    pub fn take_release(&mut self, now: u64) -> bool {
        take(&mut self.release, now, RELEASE)
    }
}

/// Whether a job is due. If so, it counts as done.
fn take(last: &mut u64, now: u64, pause: u64) -> bool {
    let is_due = now >= *last + pause;
    if is_due {
        *last = now;
    }
    is_due
}
