//! The chance that code which is not seen ran during the recording.
//!
//! Each goal on the frontier has the chance that the model leaves it after its probes. That chance
//! then spreads to the code behind it.

use std::ops::AddAssign;
use std::time::Duration;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::features::Features;
use super::frontier::{self, Goal};
use super::model::Model;
use super::spread::Spread;
use crate::cfg::{BlockId, EdgeId, Entrance, Table};
use crate::coverage::inference::Proof;
use crate::recording::{Estimate, Module, Run, Trial};

const LEARNING_STEPS: usize = 16;
/// There is no estimate until this many goals have been probed, or half of the frontier.
const ENOUGH_TRIALS: usize = 300;
/// Chances below this rest on the model's tail, which probes can hardly check.
const LONG_SHOT: f32 = 0.07;
/// The relative standard error of a sum of long shots, and the least and most of one of likelier
/// chances. The further the estimate reaches past the covered code, the larger that is.
const LONG_SHOT_DOUBT: f64 = 0.5;
const DOUBT: (f64, f64) = (0.15, 0.4);

#[derive(Debug)]
pub struct RunChances {
    blocks: Vec<f32>,
    edges: Vec<f32>,
}

/// A sum of chances, over any blocks, lines, branches or functions of any modules: the likely ones,
/// then the long shots.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Unseen([f64; 2]);

/// What a module's probes say of single goals.
struct TrialResults<'a> {
    trials: &'a FxHashMap<Goal, Trial>,
    model: Model,
    /// Stands in for the trial of a goal that was never probed.
    untried: Trial,
    watched: f32,
}

impl RunChances {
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
        trials: &FxHashMap<Goal, Trial>,
        watched: Duration,
    ) -> Option<Self> {
        let results = TrialResults::new(trials, watched)?;
        let functions = frontier::functions(table, scope);
        let frontier = results.frontier(table, proof, scope, &functions)?;
        let mut result = Self {
            blocks: vec![0.0; table.blocks.len()],
            edges: vec![0.0; table.successors.items().len()],
        };
        let mut spread = Spread::new(table, proof, &results.model);
        frontier.iter().for_each(|(&block, &chance)| spread.offer(block, chance));
        while let Some((block, offered)) = spread.pop() {
            if result.blocks[block.index()] > 0.0 || !functions[table[block].function.index()] {
                continue;
            }
            // Whatever leads to a block, it is no likelier than its own probes have left it.
            let probed = || {
                frontier
                    .get(&block)
                    .copied()
                    .unwrap_or_else(|| results.ran_unseen(offered.min(0.99), block))
            };
            let chance =
                if results.trial(Goal::Block(block)).is_some() { probed() } else { offered };
            result.blocks[block.index()] = chance;
            spread.expand(block, chance, |edge, chance| result.edges[edge.index()] = chance);
        }
        for &block in
            proof.covered().iter().filter(|&&block| table[block].decides() && scope[block.index()])
        {
            for (edge, target) in
                table.edges(block).filter(|&(edge, _)| !proof.edge(edge).is_covered())
            {
                result.edges[edge.index()] =
                    match target.filter(|&target| !proof.block(target).is_covered()) {
                        Some(target) => result.blocks[target.index()],
                        None => results
                            .hidden_outcome(Features::of_edge(table, proof, block, edge), block),
                    };
            }
        }
        Some(result)
    }

    /// For an item that is not seen, and that ran if any of these blocks did.
    pub fn any_of(&self, blocks: impl IntoIterator<Item = BlockId>) -> Unseen {
        Unseen::new(blocks.into_iter().map(|block| self.blocks[block.index()]).fold(0.0, f32::max))
    }

    /// For a branch outcome that is not seen.
    pub fn edge(&self, edge: EdgeId) -> Unseen {
        Unseen::new(self.edges[edge.index()])
    }
}

impl<'a> TrialResults<'a> {
    fn new(trials: &'a FxHashMap<Goal, Trial>, watched: Duration) -> Option<Self> {
        let of_blocks = trials.iter().filter(|(goal, _)| matches!(goal, Goal::Block(_)));
        // Sorted, so that rounding does not depend on the order of a hash table.
        let mut sorted: Vec<Trial> = of_blocks.map(|(_, &trial)| trial).collect();
        sorted.sort_unstable_by_key(|trial| (trial.period, *trial));
        let untried = Trial { period: sorted.get(sorted.len() / 2)?.period, ..Trial::default() };
        let mut model = Model::default();
        (0..LEARNING_STEPS).for_each(|_| model.learn(sorted.iter()));
        Some(Self { trials, model, untried, watched: watched.as_micros() as f32 })
    }

    fn trial(&self, goal: Goal) -> Option<&Trial> {
        self.trials.get(&goal)
    }

    /// The unproven blocks that proven code leads to, or entries that need none, with their chances.
    fn frontier(
        &self,
        table: &Table,
        proof: &Proof,
        scope: &FixedBitSet,
        functions: &FixedBitSet,
    ) -> Option<FxHashMap<BlockId, f32>> {
        let mut chances = FxHashMap::<BlockId, f32>::default();
        let mut offer = |goal: Goal, features: Features| {
            let Goal::Block(block) = goal else { return };
            let stage = self.trial(goal).map_or(0, |trial| trial.features.stage());
            let chance = self.ran_unseen(self.model.live(features.at_stage(stage)), block);
            chances.entry(block).and_modify(|known| *known = known.max(chance)).or_insert(chance);
        };
        let mut entered = FixedBitSet::with_capacity(table.functions.len());
        for &block in
            proof.covered().iter().filter(|&&block| functions[table[block].function.index()])
        {
            let first = !entered.put(table[block].function.index());
            frontier::goals_after(table, proof, block, first, |goal, features, _| {
                offer(goal, features)
            });
        }
        let entries = frontier::entries(table, scope, functions).into_iter();
        entries
            .filter(|&(entry, _)| !proof.block(entry).is_covered())
            .for_each(|(entry, features)| offer(Goal::Block(entry), features));

        // The planner takes the best goals first, so the fewer are left, the poorer those are.
        // It knows less of which entries are best.
        let is_untried =
            |block: BlockId| scope[block.index()] && self.trial(Goal::Block(block)).is_none();
        let untried = chances.keys().filter(|&&block| is_untried(block)).count();
        let left = untried as f32 / (untried + self.trials.len()) as f32;
        chances.iter_mut().filter(|(block, _)| is_untried(**block)).for_each(|(&block, chance)| {
            *chance *= if table[block].entrance == Entrance::Pointer { left.sqrt() } else { left }
        });
        (self.trials.len() >= ENOUGH_TRIALS.min(untried)).then_some(chances)
    }

    /// The chance that a block ran although its probes missed it, if it was live with chance `live`.
    fn ran_unseen(&self, live: f32, block: BlockId) -> f32 {
        let Trial { waited, period, .. } = *self.trial(Goal::Block(block)).unwrap_or(&self.untried);
        self.model.chance_within(
            live,
            waited as f32,
            period,
            (self.watched - waited as f32).max(0.0),
        )
    }

    /// Each pass of a probe at the jump that went another way makes an outcome less likely.
    fn hidden_outcome(&self, features: Features, jump: BlockId) -> f32 {
        let passes = self.trial(Goal::Jump(jump)).map_or(0.0, |trial| f32::from(trial.hits));
        let (live, unhit) = (self.model.live(features), (1.0 + passes).powf(-0.7));
        live * unhit / (1.0 - live + live * unhit)
    }
}

impl AddAssign for Unseen {
    fn add_assign(&mut self, other: Self) {
        self.0 = [self.0[0] + other.0[0], self.0[1] + other.0[1]];
    }
}

impl Unseen {
    fn new(chance: f32) -> Self {
        Self(if chance < LONG_SHOT { [0.0, chance.into()] } else { [chance.into(), 0.0] })
    }

    pub fn estimate(self, covered: u32, total: u32) -> Estimate {
        let Self([likely, long_shots]) = self;
        let expected = likely + long_shots;
        let doubt = (DOUBT.0 + 0.6 * expected / f64::from(covered.max(1))).min(DOUBT.1);
        let of_model = (likely * doubt).powi(2) + (long_shots * LONG_SHOT_DOUBT).powi(2);
        let margin = 1.96 * (of_model + expected).sqrt();
        let with = |unseen: f64| covered.saturating_add(unseen as u32).min(total);
        Estimate {
            value: with(expected.round()),
            low: with(expected - margin),
            high: with((expected + margin).ceil()),
        }
    }
}
