//! The chance that code which is not seen ran during the recording.

use std::ops::AddAssign;

use std::time::Duration;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::frontier::{self, Goal};
use super::kind::Kind;
use super::model::Model;
use super::spread::Spread;
use crate::inference::Proof;
use crate::recording::{Estimate, Module, Run, Trial};
use crate::table::{BlockId, EdgeId, Table};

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
    pub fn new(
        module: &Module,
        table: &Table,
        proof: &Proof,
        scope: &FixedBitSet,
        runs: &[Run],
    ) -> Option<Self> {
        let watched = runs.iter().map(|run| run.health.probed).max()?;
        Self::from_trials(table, proof, scope, &module.trials, watched)
    }

    /// `watched` is the target's CPU time in the recording.
    pub fn from_trials(
        table: &Table,
        proof: &Proof,
        scope: &FixedBitSet,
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
        let trial = |goal: Goal| trials.get(&goal.key());
        let ran_unseen = |live: f32, goal: Goal| {
            let Trial { waited, period, .. } = *trial(goal).unwrap_or(&untried);
            model.chance_within(
                live,
                waited as f32,
                period,
                (watched.as_micros() as f32 - waited as f32).max(0.0),
            )
        };

        let mut odds = Self {
            blocks: vec![0.0; table.blocks.len()],
            edges: vec![0.0; table.successors.items().len()],
            doubt: super::knob("DOUBT", 0.13).into(),
        };
        let mut spread = Spread::new(table, proof, &model);
        let mut frontier = FxHashMap::<BlockId, f32>::default();
        let mut offer = |goal: Goal, kind: Kind| {
            if let Goal::Block(block) = goal {
                let chance = ran_unseen(
                    model.live(trial(goal).map_or(kind, |trial| Kind(trial.kind))),
                    goal,
                );
                frontier
                    .entry(block)
                    .and_modify(|known| *known = known.max(chance))
                    .or_insert(chance);
                spread.offer(block, chance);
            }
        };
        let mut functions = FixedBitSet::with_capacity(table.functions.len());
        let relevant = frontier::functions(table, scope);
        let is_relevant = |block: &BlockId| relevant[table[*block].function.index()];
        for block in proof.covered().iter().copied().filter(is_relevant) {
            frontier::goals_after(
                table,
                proof,
                block,
                !functions.put(table[block].function.index()),
                &mut offer,
            );
        }
        for (entry, kind) in frontier::entries(table, scope, &relevant) {
            offer(Goal::Block(entry), kind);
        }
        while let Some((block, chance)) = spread.pop() {
            let own = frontier.get(&block).copied();
            // Whatever leads to a block, it is no likelier than its own probes have left it.
            let chance = trial(Goal::Block(block)).map_or(chance, |_| {
                own.unwrap_or_else(|| ran_unseen(chance.min(0.99), Goal::Block(block)))
            });
            if odds.blocks[block.index()] == 0.0 && is_relevant(&block) {
                odds.blocks[block.index()] = chance;
                spread.expand(block, chance * super::knob("DEEP", 1.0), |edge, chance| {
                    odds.edges[edge.index()] = chance
                });
            }
        }
        for &block in
            proof.covered().iter().filter(|&&block| table[block].decides() && scope[block.index()])
        {
            for (edge, target) in table.edges(block) {
                odds.edges[edge.index()] =
                    match target.filter(|&target| !proof.block(target).is_covered()) {
                        Some(target) => odds.blocks[target.index()],
                        None => {
                            // Each pass of a probe that went another way makes this one less likely.
                            let passes =
                                trial(Goal::Jump(block)).map_or(0.0, |trial| f32::from(trial.hits));
                            let live = model.live(Kind::of_edge(table, proof, block, edge));
                            let unhit = (1.0 + passes).powf(-0.7);
                            live * unhit / (1.0 - live + live * unhit)
                        }
                    };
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
