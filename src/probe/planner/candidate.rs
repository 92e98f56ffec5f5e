//! One goal's history of probes, and what one more would be worth.

use super::module_goals::Ranking;
use super::threads::{Peers, ThreadSet};
use super::tuning::{FOREIGN_MISS_DIVISOR, MOST_PASSES, OUTCOME_WORTH, QUICK_MICROS};
use crate::cfg::Table;
use crate::coverage::estimate::features::Features;
use crate::coverage::estimate::frontier::{Goal, Way};
use crate::coverage::inference::{Proof, Status};
use crate::recording::Trial;

/// Whether a probe for a goal is spent at once, or holds its register for the whole round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Speed {
    Quick,
    Slow,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// The thread's CPU time until the first hit, or until the probe was taken away.
    pub waited_micros: u32,
    pub hits: u32,
}

#[derive(Default)]
pub struct Candidate {
    /// Its features are as they were at the first probe, which is what the model learns from.
    pub trial: Trial,
    /// Its features now, and the edge from which they follow as more is proven.
    pub features: Features,
    pub way: Option<Way>,
    /// The new blocks that a hit should bring, at once or through the goals that it opens.
    pub gain: f32,
    pub attempts: u32,
    /// The wait by which it is ranked, in microseconds. Unlike the trial's, it starts again when
    /// the workload changes.
    pub ranked_wait: u32,
    /// The threads on which a probe has missed it.
    pub missed_on: ThreadSet,
    /// Of its current entry in the queue, if it has one.
    pub priority: Option<u32>,
    /// It is out on a thread.
    pub armed: bool,
}

impl Candidate {
    /// The blocks that a probe should find for its cost in one round.
    pub fn worth(&self, goal: Goal, table: &Table, proof: &Proof, ranking: &Ranking) -> f32 {
        let Ranking { ref model, round, duty, .. } = *ranking;
        let Trial { hits, period, features: at_first, .. } = self.trial;
        let within = |live| model.chance_within(live, self.ranked_wait as f32, period, round);
        let (chance, gain) = match goal {
            Goal::Block(_) => {
                (within(model.live(self.features.at_stage(at_first.stage()))), self.gain)
            }
            Goal::Jump(block) => {
                // The jump is sure to run, but each pass that goes a known way makes another less likely.
                let new = match table.edges(block).map(|(edge, _)| proof.edge(edge)).max() {
                    Some(Status::Observed) => 0.6 * (1.5 + f32::from(hits)).powf(-1.3),
                    Some(Status::Inferred) => 0.6 * (1.0 + f32::from(hits)).powf(-1.3),
                    _ => 1.0 / (1.0 + f32::from(hits)),
                };
                (within(0.99), new * OUTCOME_WORTH * duty.max(0.2))
            }
        };
        // A hit costs the target about as much again as placing the probe.
        chance * gain / (1.0 + chance)
    }

    /// Further passes of a probe are cheaper than further probes.
    pub fn passes(&self, goal: Goal) -> u32 {
        if let Goal::Jump(_) = goal { (1 + u32::from(self.trial.hits)).min(MOST_PASSES) } else { 1 }
    }

    pub fn speed(&self, goal: Goal) -> Speed {
        let wait = self.trial.period.saturating_add(self.trial.waited);
        if matches!(goal, Goal::Jump(_)) && wait < QUICK_MICROS / 2 {
            Speed::Quick
        } else {
            Speed::Slow
        }
    }

    /// Whether to aim past the block. After a long wait, every other probe goes to the block itself.
    pub fn slides(&self) -> bool {
        self.trial.waited / 8 < self.trial.period || self.attempts.is_multiple_of(2)
    }

    /// Whether a probe on this thread can tell something new, if `runners` might run the goal.
    pub fn suits(&self, peers: &Peers, runners: ThreadSet) -> bool {
        let share = peers.share_of(runners);
        let is_next_in_turn = self.missed_on & peers.own == 0 || runners & !self.missed_on == 0;
        share >= 0.5 || (share > 0.0 && is_next_in_turn)
    }

    /// The part of a miss that is evidence about all the threads that might run the goal.
    pub fn discount_miss(&mut self, micros: u32, peers: &Peers, runners: ThreadSet) -> u32 {
        self.missed_on |= peers.own;
        let share = peers.share_of(runners);
        // However long it is, a wait on a few threads must not rule the goal out for the others.
        let is_partial = share < 0.5 && runners & !self.missed_on != 0;
        let telling = if is_partial { micros.min(self.trial.period) } else { micros };
        let counted = ((telling as f32 * share).ceil() as u32).min(micros);
        self.ranked_wait =
            self.ranked_wait.saturating_add((micros - counted) / FOREIGN_MISS_DIVISOR);
        counted
    }

    /// After a hit, returns about how many microseconds pass between runs of the goal's code.
    pub fn settle(&mut self, goal: Goal, outcome: Outcome) -> Option<u32> {
        let trial = &mut self.trial;
        self.armed = false;
        self.attempts += u32::from(outcome.waited_micros > 0);
        trial.waited = trial.waited.saturating_add(outcome.waited_micros);
        self.ranked_wait = self.ranked_wait.saturating_add(outcome.waited_micros);
        if outcome.hits == 0 {
            return None;
        }
        trial.hits = trial.hits.saturating_add(outcome.hits as u16);
        // One wait is a noisy measure, so unless it is far longer it only nudges the old period.
        let (before, waited) = (trial.period as f32, trial.waited as f32 + 10.0);
        let period =
            (before + if waited > 3.0 * before { 0.8 } else { 0.4 } * (waited - before)) as u32;
        if let Goal::Jump(_) = goal {
            (trial.waited, trial.period, self.ranked_wait) = (0, period, 0);
        }
        Some(period)
    }
}
