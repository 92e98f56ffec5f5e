//! The chance that a goal runs, learnt from the probes of this very program.
//!
//! A goal is either dead or live, with odds that follow from its features. A live goal runs as often as
//! the code that leads to it, or some power of `RARER` less often.

use super::features::Features;
use crate::recording::Trial;

const TIERS: usize = 7;
const RARER: f32 = 8.0;
/// How many probes' worth of belief the priors carry.
const FEATURE_STRENGTH: f32 = 4.0;
const TIER_STRENGTH: f32 = 300.0;

const STAGE_TRIALS: u32 = 100;

type Tiers = [f32; TIERS];

#[derive(Clone, Debug)]
pub struct Model {
    weights: [f32; Features::WEIGHTS],
    /// The share of live goals in each tier of rarity.
    tiers: Tiers,
    /// The latest stage of which enough is known. Goals that were never probed count as of it.
    stage: usize,
}

/// The shares of the tiers before any probe has been seen. Those that are too rare to have been
/// probed for long enough keep this shape.
const PRIOR_TIERS: Tiers = [0.71, 0.2, 0.044, 0.02, 0.012, 0.008, 0.006];

fn normalised(tiers: Tiers) -> Tiers {
    let sum: f32 = tiers.iter().sum();
    tiers.map(|share| share / sum)
}

/// For each tier, the rate of its goals and the square root of their chance to stay unhit.
/// Rates are only known roughly, so that chance falls more slowly than an exponential.
fn by_tier(waited: f32, period: u32) -> [(f32, f32); TIERS] {
    let mut rate = RARER / period.max(1) as f32;
    std::array::from_fn(|_| {
        rate /= RARER;
        (rate, (1.0 + 0.5 * rate * waited).recip())
    })
}

impl Default for Model {
    fn default() -> Self {
        Self { weights: Features::priors(), tiers: PRIOR_TIERS, stage: 0 }
    }
}

impl Model {
    pub fn live(&self, features: Features) -> f32 {
        let features = if features.stage() == 0 { features.at_stage(self.stage) } else { features };
        let log_odds: f32 = features.weights().iter().map(|&weight| self.weights[weight]).sum();
        1.0 / (1.0 + (-log_odds).exp())
    }

    /// The chance that a live goal stays unhit for this many microseconds.
    pub fn survival(&self, waited: f32, period: u32) -> f32 {
        by_tier(waited, period)
            .iter()
            .zip(self.tiers)
            .map(|(&(_, root), share)| share * root * root)
            .sum()
    }

    /// The chance that a goal is hit in `more` microseconds, if `live` was its chance of being live
    /// before it went unhit for `waited`.
    pub fn chance_within(&self, live: f32, waited: f32, period: u32, more: f32) -> f32 {
        let [now, then] = [0.0, more].map(|more| self.survival(waited + more, period));
        (live * (now - then) / (1.0 - live + live * now)).max(0.0)
    }

    /// The chance that a goal runs at least `least_rate` times a microsecond, if `live` was its
    /// chance of being live before it went unhit for `waited`.
    pub fn chance_of_rate(&self, live: f32, waited: f32, period: u32, least_rate: f32) -> f32 {
        let in_tier = |(&(rate, root), share): (&(f32, f32), f32)| {
            // Within a tier, rates have a gamma distribution of shape 2, which a miss scales down.
            let scaled = least_rate / (0.5 * rate * root);
            share * root * root * (-scaled).exp() * (1.0 + scaled)
        };
        let frequent: f32 = by_tier(waited, period).iter().zip(self.tiers).map(in_tier).sum();
        live * frequent / (1.0 - live + live * self.survival(waited, period)).max(f32::MIN_POSITIVE)
    }

    /// Takes one damped step toward the weights and tiers that best explain the trials.
    pub fn learn<'a>(&mut self, trials: impl Iterator<Item = &'a Trial>) {
        let priors = Features::priors();
        let mut slope: [f32; Features::WEIGHTS] =
            std::array::from_fn(|at| FEATURE_STRENGTH * (priors[at] - self.weights[at]));
        let mut curve = [FEATURE_STRENGTH; Features::WEIGHTS];
        let (mut hits, mut chances) =
            (PRIOR_TIERS.map(|share| share * TIER_STRENGTH), [TIER_STRENGTH; TIERS]);
        let mut stages = [0; Features::STAGES];
        for trial in trials.filter(|trial| trial.waited > 0) {
            let (live, tiers) =
                (self.live(trial.features), by_tier(trial.waited as f32, trial.period));
            let after = if trial.hits > 0 {
                let density = std::array::from_fn(|at| {
                    self.tiers[at] * tiers[at].0 * tiers[at].1.powi(3) + f32::MIN_POSITIVE
                });
                hits.iter_mut().zip(normalised(density)).for_each(|(sum, share)| *sum += share);
                1.0
            } else {
                let unhit = self.survival(trial.waited as f32, trial.period);
                let missed = (1.0 - live + live * unhit).max(1e-6);
                chances
                    .iter_mut()
                    .zip(tiers)
                    .for_each(|(sum, (_, root))| *sum += live * (1.0 - root * root) / missed);
                live * unhit / missed
            };
            stages[trial.features.stage()] += 1;
            for weight in trial.features.weights() {
                slope[weight] += after - live;
                curve[weight] += live * (1.0 - live);
            }
        }
        self.stage = stages.iter().rposition(|&trials| trials >= STAGE_TRIALS).unwrap_or(0);
        for (at, weight) in self.weights.iter_mut().enumerate() {
            *weight += (0.4 * slope[at] / curve[at]).clamp(-0.5, 0.5);
        }
        self.tiers =
            normalised(std::array::from_fn(|at| (self.tiers[at] * hits[at] / chances[at]).sqrt()));
    }
}
