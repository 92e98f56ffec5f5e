//! The chance that code which is not seen ran at least `min_runs` times during the recording.
//!
//! Each goal on the frontier has the chance that the model leaves it after its probes. That chance
//! then spreads to the code behind it.

use std::time::Duration;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::features::Features;
use super::frontier::{self, Goal};
use super::model::Model;
use super::spread::Spread;
use super::unseen::{Unseen, is_too_much_unprobed, unprobed_share};
use crate::cfg::{BlockId, EdgeId, Entrance, Table};
use crate::coverage::inference::Proof;
use crate::recording::{Module, Run, Trial};

const LEARNING_STEPS: usize = 16;
/// There is no estimate until this many goals have been probed, or half of the frontier.
const ENOUGH_TRIALS: usize = 300;
/// Code that probes should hit this often is caught one time in ten, which over hundreds of goals
/// is enough to tell how much of it was missed. With `SURE_HITS`, it is caught 19 times in 20.
const MEASURABLE_HITS: f32 = 0.1;
const SURE_HITS: f32 = 3.0;
/// Between those two, `min_runs` keeps to this, so that most estimates can be compared.
const USUAL_MIN_RUNS: f32 = 300.0;

#[derive(Debug)]
pub struct RunChances {
    blocks: Vec<f32>,
    edges: Vec<f32>,
    min_runs: u32,
    unprobed: f32,
}

/// What a module's probes say of single goals.
struct TrialResults<'a> {
    trials: &'a FxHashMap<Goal, Trial>,
    model: Model,
    /// Stands in for the trial of a goal that was never probed.
    untried: Trial,
    cpu_micros: f32,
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
        if is_too_much_unprobed(runs) {
            return None;
        }
        let cpu_time = runs.iter().map(|run| run.health.probed.max(run.health.in_scope)).max()?;
        Self::from_trials(table, proof, scope, &module.trials, cpu_time, unprobed_share(runs))
    }

    /// `cpu_time` is the target's, and `unprobed` the share of its work that no probe could see.
    pub fn from_trials(
        table: &Table,
        proof: &Proof,
        scope: &FixedBitSet,
        trials: &FxHashMap<Goal, Trial>,
        cpu_time: Duration,
        unprobed: f32,
    ) -> Option<Self> {
        let results = TrialResults::new(trials, proof, cpu_time)?;
        let functions = frontier::functions(table, scope);
        let mut frontier = results.frontier(table, proof, scope, &functions)?;
        let share_watched = Some(results.share_watched(&frontier, scope)).filter(|&it| it > 0.0)?;
        let min_runs = min_runs(share_watched);
        for (&block, chance) in &mut frontier {
            *chance = results.ran_unseen(*chance, block, min_runs);
        }
        let mut result = Self {
            blocks: vec![0.0; table.blocks.len()],
            edges: vec![0.0; table.successors.items().len()],
            min_runs,
            unprobed,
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
                    .unwrap_or_else(|| results.ran_unseen(offered.min(0.99), block, min_runs))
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
        self.with_chance(
            blocks.into_iter().map(|block| self.blocks[block.index()]).fold(0.0, f32::max),
        )
    }

    /// For a branch outcome that is not seen.
    pub fn edge(&self, edge: EdgeId) -> Unseen {
        self.with_chance(self.edges[edge.index()])
    }

    /// For an item of which there is proof. It adds nothing, but says what the sum counts.
    pub fn proven(&self) -> Unseen {
        self.with_chance(0.0)
    }

    fn with_chance(&self, chance: f32) -> Unseen {
        Unseen::new(chance, self.min_runs, self.unprobed)
    }
}

impl<'a> TrialResults<'a> {
    fn new(trials: &'a FxHashMap<Goal, Trial>, proof: &Proof, cpu_time: Duration) -> Option<Self> {
        let of_block = |(goal, &trial): (&Goal, &Trial)| match *goal {
            // If other evidence has proven the block since, its probes missed code that does run.
            Goal::Block(block) => {
                Some(Trial { hits: proof.block(block).is_covered().into(), ..trial })
            }
            Goal::Jump(_) => None,
        };
        // Sorted, so that rounding does not depend on the order of a hash table.
        let mut sorted: Vec<Trial> = trials.iter().filter_map(of_block).collect();
        sorted.sort_unstable_by_key(|trial| (trial.period, *trial));
        let untried = Trial { period: sorted.get(sorted.len() / 2)?.period, ..Trial::default() };
        let mut model = Model::default();
        (0..LEARNING_STEPS).for_each(|_| model.learn(sorted.iter()));
        Some(Self { trials, model, untried, cpu_micros: cpu_time.as_micros().max(1) as f32 })
    }

    fn trial(&self, goal: Goal) -> Option<&Trial> {
        self.trials.get(&goal)
    }

    /// The unproven blocks that proven code leads to, or entries that need none, each with its
    /// chance of being live before it was probed.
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
            let chance = self.model.live(features.at_stage(stage));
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

    /// The mean share of the CPU time for which the open goals in scope were watched. The likelier
    /// a goal was to run, the more it counts.
    fn share_watched(&self, frontier: &FxHashMap<BlockId, f32>, scope: &FixedBitSet) -> f32 {
        let (mut waited, mut weight) = (0.0, 0.0);
        for (&block, &live) in frontier.iter().filter(|(block, _)| scope[block.index()]) {
            let micros = self.trial(Goal::Block(block)).map_or(0, |trial| trial.waited);
            waited += f64::from(live) * f64::from(micros);
            weight += f64::from(live);
        }
        if weight == 0.0 { 1.0 } else { ((waited / weight) as f32 / self.cpu_micros).min(1.0) }
    }

    /// The chance that a block ran `min_runs` times although its probes missed it, if it was live
    /// with chance `live`.
    fn ran_unseen(&self, live: f32, block: BlockId, min_runs: u32) -> f32 {
        let Trial { waited, period, .. } = *self.trial(Goal::Block(block)).unwrap_or(&self.untried);
        let least_rate = min_runs as f32 / self.cpu_micros;
        self.model.chance_of_rate(live, waited as f32, period, least_rate)
    }

    /// Each pass of a probe at the jump that went another way makes an outcome less likely.
    fn hidden_outcome(&self, features: Features, jump: BlockId) -> f32 {
        let passes = self.trial(Goal::Jump(jump)).map_or(0.0, |trial| f32::from(trial.hits));
        let (live, unhit) = (self.model.live(features), (1.0 + passes).powf(-0.7));
        live * unhit / (1.0 - live + live * unhit)
    }
}

/// The fewest runs that the probing can vouch for, if it watched a typical goal for this share of
/// the CPU time. Code that runs n times is then caught with a chance of 1 - exp(-n * share).
fn min_runs(share_watched: f32) -> u32 {
    let [fewest, sure] = [MEASURABLE_HITS, SURE_HITS].map(|hits| hits / share_watched);
    USUAL_MIN_RUNS.clamp(fewest, sure).round().max(1.0) as u32
}
