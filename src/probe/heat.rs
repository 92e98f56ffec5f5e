//! Where a thread has been spending its time, since a probe can slow down the code beside it.

use std::collections::VecDeque;

use crate::arch::BREAKPOINT_REACH;
use crate::arch::address::RuntimeAddress;

const REMEMBERED_SAMPLES: usize = 256;

#[derive(Default)]
pub struct Heat {
    /// For each of the latest samples, the stretch of `BREAKPOINT_REACH` bytes that it was in.
    stretches: VecDeque<u64>,
}

impl Heat {
    pub fn sampled(&mut self, address: RuntimeAddress) {
        if self.stretches.len() == REMEMBERED_SAMPLES {
            self.stretches.pop_front();
        }
        self.stretches.push_back(address.0 / BREAKPOINT_REACH);
    }

    pub fn reaches(probe: RuntimeAddress, code: RuntimeAddress) -> bool {
        probe.0 / BREAKPOINT_REACH == code.0 / BREAKPOINT_REACH
    }

    /// The share of the thread's time that is spent within reach of any of these probes.
    pub fn beside(&self, probes: impl IntoIterator<Item = RuntimeAddress>) -> f64 {
        let probed = Vec::from_iter(probes.into_iter().map(|probe| probe.0 / BREAKPOINT_REACH));
        let near = self.stretches.iter().filter(|stretch| probed.contains(stretch)).count();
        near as f64 / (self.stretches.len() + 1) as f64
    }
}
