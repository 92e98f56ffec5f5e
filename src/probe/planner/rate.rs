//! How much of the budget is worth spending, given what probes have found of late.

use super::tuning::{
    DISCOVERY_MEMORY_NANOS, DISCOVERY_PRICE_NANOS, FULL_RATE_SECONDS, HEAD_START,
    LEAST_LOSS_WEIGHT, LEAST_RATE,
};

pub struct ProbeRate {
    /// Recent discoveries and their cost in nanoseconds, both fading as more is spent.
    discoveries: f64,
    cost: f64,
    /// The length of all rounds since the workload or the scope last changed.
    seconds: f64,
    /// Discoveries have stopped, and have not come back at the full rate.
    is_saturated: bool,
}

impl Default for ProbeRate {
    fn default() -> Self {
        Self { discoveries: 0.0, cost: 1.0, seconds: 0.0, is_saturated: false }
    }
}

impl ProbeRate {
    pub fn start_over(&mut self) {
        self.discoveries += HEAD_START;
        self.seconds = 0.0;
    }

    pub fn add_discoveries(&mut self, count: f64) {
        self.discoveries += count;
    }

    /// Counts a round of `length` nanoseconds that took `cost` nanoseconds from a thread that is
    /// busy for `duty` of its time. Returns whether discoveries have just resumed.
    pub fn spend(&mut self, length: u64, cost: f64, duty: f64) -> bool {
        self.seconds += length as f64 / 1e9;
        let loss = cost * duty.max(LEAST_LOSS_WEIGHT);
        let fade = (-loss / DISCOVERY_MEMORY_NANOS).exp();
        self.discoveries *= fade;
        self.cost = self.cost * fade + loss;

        let has_resumed = self.is_saturated && self.earned_share() > 0.9;
        if has_resumed {
            self.is_saturated = false;
        } else if self.earned_share() < LEAST_RATE {
            self.is_saturated = true;
        }
        has_resumed
    }

    pub fn share(&self, has_few_goals: bool) -> f64 {
        // A few goals are all watched at once, and gain nothing from being moved.
        let at_first = if has_few_goals { 0.1 } else { 1.0 };
        let least = (FULL_RATE_SECONDS / self.seconds).powi(4).clamp(LEAST_RATE, at_first);
        self.earned_share().clamp(least, 1.0)
    }

    /// The share that recent discoveries alone would justify.
    fn earned_share(&self) -> f64 {
        (self.discoveries / self.cost * DISCOVERY_PRICE_NANOS).powi(2)
    }
}
