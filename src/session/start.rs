//! Decides how long a launched command waits for its probes and watches.

use std::time::Duration;

use super::Settings;
use crate::capture::{Cause, Event, Hold, HoldState};
use crate::os::{clock, process};
use crate::space::Spaces;

/// The longest wait. A watch may have just one chance, so it gets more time than other probes.
const FOR_PROBES: Duration = Duration::from_millis(300);
const FOR_WATCHES: Duration = Duration::from_secs(5);

/// `None` if there is nothing to wait for.
pub fn longest_wait(settings: &Settings) -> Option<Duration> {
    if settings.watches.is_empty() {
        settings.probes.then_some(FOR_PROBES)
    } else {
        Some(FOR_WATCHES)
    }
}

pub struct Start {
    pid: i32,
    hold: Option<Hold>,
    /// Until then the command did not wait of its own accord.
    held_until: u64,
}

impl Start {
    pub fn new(pid: i32, hold: Option<Hold>) -> Self {
        Self { pid, held_until: if hold.is_some() { u64::MAX } else { 0 }, hold }
    }

    pub fn is_pending(&self) -> bool {
        self.hold.is_some()
    }

    /// Whether the command stands still, and `spaces` has heard of all its code.
    pub fn is_mapped(&mut self, spaces: &Spaces) -> bool {
        match self.hold.as_mut().map(Hold::state) {
            Some(HoldState::Held) => {
                let mut files = process::mappings(self.pid).into_iter().filter(|it| it.inode != 0);
                files.all(|file| spaces.resolve(self.pid, file.range.start).is_some())
            }
            Some(HoldState::Over) => {
                self.release();
                false
            }
            Some(HoldState::Loading) | None => false,
        }
    }

    pub fn release(&mut self) {
        if self.hold.take().is_some() {
            self.held_until = clock::now();
        }
    }

    /// Whether the event is a sample of the time for which the command was held.
    pub fn has_caused(&self, event: &Event) -> bool {
        matches!(event, Event::Sample(sample)
            if matches!(sample.cause, Cause::Waiting { .. }) && sample.time < self.held_until)
    }
}
