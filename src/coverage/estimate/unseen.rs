//! Sums of chances, and the interval around each.

use std::ops::AddAssign;

use crate::recording::{Estimate, Run};

/// Chances below this rest on the model's tail, which probes can hardly check.
const LONG_SHOT: f32 = 0.07;
/// The standard errors of the logarithm of a sum of long shots, and of one of likelier chances.
/// These and `LEAST_MARGIN` were set on the tuning programs of `benches/accuracy`.
const LONG_SHOT_ERROR: f64 = 0.5;
const LIKELY_ERROR: f64 = 0.25;
/// A small sum can be wrong by far more, since one goal may hide much code. So the margin is at
/// least this share of the covered code, but at most twice the sum on that account.
const LEAST_MARGIN: f64 = 0.015;
/// Samples alone find about a quarter of the code that a busy program runs.
const RAN_PER_SAMPLED: f64 = 4.0;
/// With more of the work than this on threads that had no probes, there is no estimate.
const MOST_UNPROBED: f32 = 0.25;

/// A sum of chances, over any blocks, lines, branches or functions of any modules.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Unseen {
    likely: f64,
    long_shots: f64,
    /// The chances are those of having run at least this many times.
    min_runs: u32,
    /// The share of the target's work that no probe could see.
    unprobed: f32,
}

/// The share of the work in scope that was done by threads which never had probes.
pub fn unprobed_share(runs: &[Run]) -> f32 {
    let seconds = |run: &Run| run.health.in_scope.as_secs_f32();
    let unprobed: f32 = runs.iter().map(|run| seconds(run) * run.health.unprobed_share).sum();
    unprobed / runs.iter().map(seconds).sum::<f32>().max(f32::MIN_POSITIVE)
}

pub fn is_too_much_unprobed(runs: &[Run]) -> bool {
    unprobed_share(runs) > MOST_UNPROBED
}

impl AddAssign for Unseen {
    fn add_assign(&mut self, other: Self) {
        self.likely += other.likely;
        self.long_shots += other.long_shots;
        self.min_runs = self.min_runs.max(other.min_runs);
        self.unprobed = self.unprobed.max(other.unprobed);
    }
}

impl Unseen {
    pub(super) fn new(chance: f32, min_runs: u32, unprobed: f32) -> Self {
        let (likely, long_shots) = if chance < LONG_SHOT { (0.0, chance) } else { (chance, 0.0) };
        Self { likely: likely.into(), long_shots: long_shots.into(), min_runs, unprobed }
    }

    pub fn estimate(self, covered: u32, total: u32) -> Estimate {
        let expected = self.likely + self.long_shots;
        let error = (self.likely * LIKELY_ERROR).hypot(self.long_shots * LONG_SHOT_ERROR);
        // The model errs by a factor, so the truth may lie further above it than below.
        let factor = (1.96 * error / expected.max(1.0)).exp();
        let least = (LEAST_MARGIN * f64::from(covered)).min(2.0 * expected);
        let either_way = least.hypot(1.96 * expected.sqrt());
        let below = (expected - expected / factor).hypot(either_way);
        let above = (expected * factor - expected).hypot(either_way);
        let out_of_reach = RAN_PER_SAMPLED * f64::from(self.unprobed) * f64::from(covered);
        let with = |unseen: f64| covered.saturating_add(unseen as u32).min(total);
        Estimate {
            value: with(expected.round()),
            low: with(expected - below),
            high: with((expected + above + out_of_reach).ceil()),
            min_runs: self.min_runs.max(1),
        }
    }
}
