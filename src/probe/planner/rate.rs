//! How much of the budget is worth spending, given what probes have found of late.

use super::tuning::{
    DISCOVERY_MEMORY_NANOS, DISCOVERY_PRICE_NANOS, FULL_RATE_SECONDS, HEAD_START,
    LEAST_LOSS_WEIGHT, LEAST_RATE, LONGEST_GAP_SECONDS,
};

pub struct ProbeRate {
    /// Recent discoveries and their cost in nanoseconds, both fading as more is spent.
    discoveries: f64,
    cost: f64,
    /// For how long the target has worked since the workload or the scope last changed.
    seconds: f64,
    /// When the latest round on any thread ended.
    last_round_end: u64,
    /// Discoveries have stopped, and have not come back at the full rate.
    is_saturated: bool,
}

impl Default for ProbeRate {
    fn default() -> Self {
        Self { discoveries: 0.0, cost: 1.0, seconds: 0.0, last_round_end: 0, is_saturated: false }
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

    /// Counts a round that ended at `end`, and took `cost` nanoseconds from a thread that is
    /// busy for `duty` of its time. Returns whether discoveries have just resumed.
    pub fn spend(&mut self, end: u64, cost: f64, duty: f64) -> bool {
        let gap = end.saturating_sub(std::mem::replace(&mut self.last_round_end, end));
        self.seconds += (gap as f64 / 1e9).min(LONGEST_GAP_SECONDS);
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
