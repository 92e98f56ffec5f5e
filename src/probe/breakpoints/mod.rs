//! Probes as hardware breakpoints, which the kernel disarms after their last hit.

mod breakpoint;
mod calibration;
mod group;

use std::collections::hash_map::Entry;
use std::time::Duration;

use rustc_hash::FxHashMap;

pub use self::calibration::measure_costs;
use self::group::BreakpointGroup;
use super::{Armed, Provider, Request};
use crate::capture::Sample;
use crate::os::clock;
use crate::os::process::{Schedule, Task};

/// A ring takes locked memory, so only this many threads get one that holds deep stacks.
const LARGE_RINGS: usize = 16;
const LARGE_RING_BYTES: u32 = 128 << 10;
const SMALL_RING_BYTES: u32 = 16 << 10;

#[derive(Default)]
pub struct Breakpoints {
    groups: FxHashMap<Task, BreakpointGroup>,
}

impl Breakpoints {
    /// The most passes, without a stack, of which the thread's ring is sure to hold every hit.
    pub fn most_passes(&self, task: Task) -> u32 {
        let group = self.groups.get(&task);
        BreakpointGroup::most_passes(group.map_or(SMALL_RING_BYTES, BreakpointGroup::ring_bytes))
    }
}

impl Provider for Breakpoints {
    fn now(&self) -> u64 {
        clock::now()
    }

    fn schedule(&self, task: Task) -> Option<Schedule> {
        Schedule::read(task)
    }

    fn arm(&mut self, task: Task, requests: &[Request]) -> Armed {
        let bytes =
            if self.groups.len() < LARGE_RINGS { LARGE_RING_BYTES } else { SMALL_RING_BYTES };
        match self.groups.entry(task) {
            Entry::Occupied(known) => known.into_mut().arm(requests),
            Entry::Vacant(new) => {
                let group = BreakpointGroup::open(task, bytes);
                match group.or_else(|_| BreakpointGroup::open(task, SMALL_RING_BYTES)) {
                    Ok(group) => new.insert(group).arm(requests),
                    Err(error) => Armed { error: Some(error), ..Armed::default() },
                }
            }
        }
    }

    fn disarm(&mut self, task: Task) -> Duration {
        // This fails only for a descriptor that is no perf event.
        self.groups.get_mut(&task).and_then(|group| group.disarm().ok()).unwrap_or_default()
    }

    fn hits(&mut self, task: Task) -> Vec<Sample> {
        self.groups.get_mut(&task).map(BreakpointGroup::hits).unwrap_or_default()
    }

    fn leave(&mut self, task: Task) {
        self.groups.remove(&task);
    }
}
