//! For which moments the mappings that sampcov knows of are the true ones.

use rustc_hash::FxHashMap;

use crate::capture::{Cause, Event};
use crate::os::clock::SECOND;

/// No hit is read this long after it happened, so older doubts can be forgotten.
const MEMORY: u64 = 60 * SECOND;

#[derive(Default)]
pub struct Trust {
    /// The time of the latest event that came in order with the news of mappings.
    position: u64,
    confirmed: u64,
    /// For each process that has been unfollowed, since when it is followed again.
    followed_since: FxHashMap<i32, u64>,
}

impl Trust {
    pub fn apply(&mut self, event: &Event) {
        match *event {
            // A blocked thread is read from outside, so its sample may be ahead of the news.
            Event::Sample(ref sample) if matches!(sample.cause, Cause::Running { .. }) => {
                self.position = self.position.max(sample.time);
            }
            Event::Confirmed { time } => {
                self.followed_since
                    .retain(|_, since| self.position.saturating_sub(*since) < MEMORY);
                (self.position, self.confirmed) = (self.position.max(time), time);
            }
            Event::Unfollowed { pid } => _ = self.followed_since.insert(pid, u64::MAX),
            Event::Followed { pid, since } => _ = self.followed_since.insert(pid, since),
            _ => {}
        }
    }

    /// Whether this time is known to come before any change of mappings that is yet to be reported.
    pub fn precedes_news(&self, time: u64) -> bool {
        time <= self.position
    }

    /// Whether `knows_libraries` can no longer turn out to have been wrong for this time.
    pub fn is_confirmed(&self, time: u64) -> bool {
        time <= self.confirmed
    }

    pub fn is_followed(&self, pid: i32) -> bool {
        self.followed_since.get(&pid) != Some(&u64::MAX)
    }

    /// Whether the process's libraries were where sampcov believes. Its program always is, since
    /// only `exec` replaces that.
    pub fn knows_libraries(&self, pid: i32, time: u64) -> bool {
        self.followed_since.get(&pid).is_none_or(|&since| since <= time)
    }
}
