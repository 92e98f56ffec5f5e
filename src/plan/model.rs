//! The chance that a goal runs, learnt from the probes of this very program.
//!
//! A goal is either dead or live, with odds that follow from its kind. A live goal runs at some
//! fraction of the rate of the code that leads to it, and that fraction has a long tail.

use super::kind::{Kind, Origin};
use crate::recording::Trial;

/// How many probes' worth of belief the prior weights carry.
const PRIOR_STRENGTH: f32 = 4.0;

#[derive(Clone, Debug)]
pub struct Model {
    weights: [f32; Kind::WEIGHTS],
}

/// The chance that a live goal stays unhit for this long.
pub fn survival(waited: f32, period: u32) -> f32 {
    (1.0 + waited / period.max(1) as f32).sqrt().recip()
}

/// The chance that a goal is hit in `more` microseconds, if `live` was its chance of being live
/// before the trial.
pub fn chance_within(live: f32, trial: &Trial, more: f32) -> f32 {
    let [now, then] = [0.0, more].map(|more| survival(trial.waited as f32 + more, trial.period));
    live * (now - then) / (1.0 - live + live * now)
}

impl Default for Model {
    fn default() -> Self {
        Self { weights: Kind::priors() }
    }
}

impl Model {
    pub fn live(&self, kind: Kind) -> f32 {
        let log_odds: f32 = kind.weights().iter().map(|&weight| self.weights[weight]).sum();
        1.0 / (1.0 + (-log_odds).exp())
    }

    /// Takes one damped Newton step toward the weights that best explain the trials.
    pub fn learn<'a>(&mut self, trials: impl Iterator<Item = &'a Trial>) {
        let priors = Kind::priors();
        let mut slope: [f32; Kind::WEIGHTS] =
            std::array::from_fn(|at| PRIOR_STRENGTH * (priors[at] - self.weights[at]));
        let mut curve = [PRIOR_STRENGTH; Kind::WEIGHTS];
        for trial in trials.filter(|trial| trial.waited > 0 && !Kind(trial.kind).is(Origin::Survey))
        {
            let live = self.live(Kind(trial.kind));
            let unhit = if trial.hit { 0.0 } else { survival(trial.waited as f32, trial.period) };
            let after = if trial.hit { 1.0 } else { live * unhit / (1.0 - live + live * unhit) };
            for weight in Kind(trial.kind).weights() {
                slope[weight] += after - live;
                curve[weight] += live * (1.0 - live);
            }
        }
        for (at, weight) in self.weights.iter_mut().enumerate() {
            *weight += (0.5 * slope[at] / curve[at]).clamp(-0.5, 0.5);
        }
    }
}
