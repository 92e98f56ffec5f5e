//! Where a thread has been spending its time, since a probe can slow down the code beside it.

use std::collections::VecDeque;

use crate::arch::PAGE_SIZE;
use crate::arch::address::RuntimeAddress;
use crate::budget::ProbeCosts;

const REMEMBERED_SAMPLES: usize = 256;

pub struct Heat {
    reach: u64,
    /// How many samples a stretch with a probe is taken to have, on top of those that it had.
    presumed: usize,
    /// For each of the latest samples, the stretch of `reach` bytes that it was in.
    stretches: VecDeque<u64>,
}

impl Heat {
    pub fn new(costs: &ProbeCosts) -> Self {
        Self { reach: costs.reach, presumed: 0, stretches: VecDeque::new() }
    }

    /// For probes next to code that runs. A whole page around them is sure to take some time, even
    /// if no sample has shown that.
    pub fn near_running_code(costs: &ProbeCosts) -> Self {
        Self { presumed: usize::from(costs.reach >= PAGE_SIZE), ..Self::new(costs) }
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
        let presumed = self.presumed * probed.len();
        (near + presumed) as f64 / (self.stretches.len() + presumed + 1) as f64
    }
}
