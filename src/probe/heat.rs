//! Where a thread has been spending its time, since a probe can slow down the code beside it.

use std::collections::VecDeque;

use crate::arch::address::RuntimeAddress;
use crate::budget::ProbeCosts;

const REMEMBERED_SAMPLES: usize = 256;

pub struct Heat {
    reach: u64,
    /// For each of the latest samples, the stretch of `reach` bytes that it was in.
    stretches: VecDeque<u64>,
}

impl Heat {
    pub fn new(costs: &ProbeCosts) -> Self {
        Self { reach: costs.reach, stretches: VecDeque::new() }
    }

    pub fn sampled(&mut self, address: RuntimeAddress) {
        if self.stretches.len() == REMEMBERED_SAMPLES {
            self.stretches.pop_front();
        }
        self.stretches.push_back(address.0 / self.reach);
    }

    pub fn reaches(&self, probe: RuntimeAddress, code: RuntimeAddress) -> bool {
        probe.0 / self.reach == code.0 / self.reach
    }

    /// The share of the thread's time that is spent within reach of any of these probes.
    pub fn beside(&self, probes: impl IntoIterator<Item = RuntimeAddress>) -> f64 {
        let probed = Vec::from_iter(probes.into_iter().map(|probe| probe.0 / self.reach));
        let near = self.stretches.iter().filter(|stretch| probed.contains(stretch)).count();
        near as f64 / (self.stretches.len() + 1) as f64
    }
}
