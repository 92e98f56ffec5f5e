//! Knows for which processes the reported mappings can be trusted.
//!
//! The kernel reports a change of mappings through the timer of the thread that makes it, on the
//! CPU where it does so. A process is *followed* while none of those reports can go missing.

use std::collections::BTreeSet;

use super::timers::Timers;
use crate::capture::Event;
use crate::os::clock::now;
use crate::os::process;

#[derive(Default)]
pub(super) struct Following {
    unfollowed: BTreeSet<i32>,
}

impl Following {
    /// Changes in these processes may have gone unreported since the last `Event::Confirmed`.
    pub fn lose(&mut self, pids: impl IntoIterator<Item = i32>, events: &mut Vec<Event>) {
        let new = pids.into_iter().filter(|&pid| self.unfollowed.insert(pid));
        events.extend(new.map(|pid| Event::Unfollowed { pid }));
    }

    /// A new process starts with what is believed of its parent's mappings.
    pub fn forked(&mut self, parent: i32, child: i32, events: &mut Vec<Event>) {
        if self.unfollowed.contains(&parent) {
            self.lose([child], events);
        }
    }

    /// The processes that are not followed, though each of their threads has a timer now.
    pub fn recoverable(&self, timers: &Timers) -> Vec<i32> {
        let is_timed = |pid| timers.threads_of(pid).all(|task| timers.is_timed(task));
        self.unfollowed.iter().copied().filter(|&pid| is_timed(pid)).collect()
    }

    /// Reads the mappings of these processes, which are followed from then on.
    pub fn recover(&mut self, pids: Vec<i32>, events: &mut Vec<Event>) {
        for pid in pids {
            events.extend(mappings(pid));
            events.push(Event::Followed { pid, since: now() });
            self.unfollowed.remove(&pid);
        }
    }

    /// Reads the mappings of the processes that are not followed, so that their hotspots are right.
    pub fn refresh(&self, events: &mut Vec<Event>) {
        events.extend(self.unfollowed.iter().flat_map(|&pid| mappings(pid)));
    }

    pub fn is_complete(&self) -> bool {
        self.unfollowed.is_empty()
    }
}

fn mappings(pid: i32) -> impl Iterator<Item = Event> {
    process::mappings(pid).into_iter().map(move |mapping| Event::Mapped { pid, mapping })
}
