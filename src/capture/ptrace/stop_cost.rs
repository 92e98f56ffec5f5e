//! What a sample through ptrace takes from its thread, measured on the samples themselves.

use crate::budget::Limits;

/// The weight of each new measurement.
const WEIGHT: f64 = 0.1;

pub(super) struct StopCost {
    limits: Limits,
    /// The usual nanoseconds from a thread's stop to its release, and 0 before the first sample.
    usual: f64,
    total: f64,
}

impl StopCost {
    pub fn new(limits: Limits) -> Self {
        Self { limits, usual: 0.0, total: 0.0 }
    }

    /// A thread was held for this long. Stopping it and waking it cost about as much again. A
    /// measurement counts for little if sampcov itself was interrupted in it.
    pub fn held(&mut self, nanos: u64) {
        let cost = 2.0 * nanos as f64;
        let is_first = self.usual == 0.0 || cost < self.usual / 4.0;
        self.usual += if is_first {
            cost - self.usual
        } else {
            WEIGHT * (cost.min(2.0 * self.usual) - self.usual)
        };
        self.total += self.usual;
    }

    /// The shortest time between samples that the budget allows.
    pub fn shortest_period(&self) -> u64 {
        if self.limits.timer_is_exempt { 0 } else { (self.usual / self.limits.share) as u64 }
    }

    pub fn total(&self) -> u64 {
        self.total as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_period_follows_the_usual_cost_and_not_a_hiccup() {
        let mut cost =
            StopCost::new(Limits { share: 0.05, timer_is_exempt: false, has_probes: false });
        [9_000_000, 50_000, 50_000].into_iter().for_each(|nanos| cost.held(nanos));
        assert_eq!(cost.shortest_period(), 2_000_000);
        cost.held(9_000_000);
        assert_eq!(cost.shortest_period(), 2_200_000);
    }
}
