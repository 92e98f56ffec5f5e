//! The chance that code which is not seen ran during the recording.

use std::ops::AddAssign;

use std::time::Duration;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::frontier::{self, Goal};
use super::kind::{Kind, Origin};
use super::model::{Model, chance_within};
use super::spread::Spread;
use crate::inference::Proof;
use crate::recording::{Estimate, Module, Run, Trial};
use crate::table::{BlockId, EdgeId, Entrance, Table};

const LEARNING_STEPS: usize = 12;

#[derive(Debug)]
pub struct Odds {
    blocks: Vec<f32>,
    edges: Vec<f32>,
    /// The relative standard error of any sum of chances.
    doubt: f64,
}

/// A sum of chances, over any blocks, lines, branches or functions of any modules.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unseen {
    expected: f64,
    /// The standard error that comes from the model, which all items share.
    error: f64,
}

impl Odds {
    /// `None` while there is too little evidence.
    pub fn new(module: &Module, table: &Table, proof: &Proof, runs: &[Run]) -> Option<Self> {
        let watched = runs.iter().map(|run| run.health.probed).max()?;
        Self::from_trials(table, proof, &module.trials, watched)
    }

    /// `watched` is the target's CPU time in the recording.
    pub fn from_trials(
        table: &Table,
        proof: &Proof,
        trials: &FxHashMap<u32, Trial>,
        watched: Duration,
    ) -> Option<Self> {
        if trials.is_empty() {
            return None;
        }
        let of_blocks = || {
            trials
                .iter()
                .filter(|&(&key, _)| matches!(Goal::from_key(key), Goal::Block(_)))
                .map(|(_, trial)| trial)
        };
        let mut model = Model::default();
        (0..LEARNING_STEPS).for_each(|_| model.learn(of_blocks()));
        let mut periods: Vec<u32> = of_blocks().map(|trial| trial.period).collect();
        periods.sort_unstable();
        let untried = Trial { period: *periods.get(periods.len() / 2)?, ..Trial::default() };
        let ran_unseen = |live: f32, goal: Goal| {
            let trial = trials.get(&goal.key()).unwrap_or(&untried);
            chance_within(live, trial, (watched.as_micros() as f32 - trial.waited as f32).max(0.0))
        };

        let mut odds = Self {
            blocks: vec![0.0; table.blocks.len()],
            edges: vec![0.0; table.successors.items().len()],
            doubt: 0.2,
        };
        let mut spread = Spread::new(table, proof, &model);
        let mut offer = |goal: Goal, kind: Kind| {
            if let Goal::Block(block) = goal {
                let kind = trials.get(&goal.key()).map_or(kind, |trial| Kind(trial.kind));
                spread.offer(block, ran_unseen(model.live(kind), goal));
            }
        };
        let mut functions = FixedBitSet::with_capacity(table.functions.len());
        for &block in proof.covered() {
            frontier::goals_after(
                table,
                proof,
                block,
                !functions.put(table[block].function.index()),
                &mut offer,
            );
        }
        for function in table
            .functions
            .iter()
            .filter(|function| table[function.entry()].entrance == Entrance::Pointer)
        {
            offer(Goal::Block(function.entry()), Kind::plain(Origin::Pointer));
        }
        while let Some((block, chance)) = spread.pop() {
            if odds.blocks[block.index()] == 0.0 {
                odds.blocks[block.index()] = chance;
                spread.expand(block, chance, |edge, chance| odds.edges[edge.index()] = chance);
            }
        }
        Some(odds)
    }

    /// For an item that is not seen, and that ran if any of these blocks did.
    pub fn any_of(&self, blocks: impl IntoIterator<Item = BlockId>) -> Unseen {
        self.unseen(blocks.into_iter().map(|block| self.blocks[block.index()]).fold(0.0, f32::max))
    }

    /// For a branch outcome that is not seen.
    pub fn edge(&self, edge: EdgeId) -> Unseen {
        self.unseen(self.edges[edge.index()])
    }

    fn unseen(&self, chance: f32) -> Unseen {
        Unseen { expected: chance.into(), error: f64::from(chance) * self.doubt }
    }
}

impl AddAssign for Unseen {
    fn add_assign(&mut self, other: Self) {
        self.expected += other.expected;
        self.error += other.error;
    }
}

impl Unseen {
    pub fn estimate(self, covered: u32, total: u32) -> Estimate {
        let margin = 1.96 * (self.error.powi(2) + self.expected).sqrt();
        let with = |unseen: f64| covered.saturating_add(unseen as u32).min(total);
        Estimate {
            value: with(self.expected.round()),
            low: with(self.expected - margin),
            high: with((self.expected + margin).ceil()),
        }
    }
}
