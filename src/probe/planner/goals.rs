//! Hands out the most promising goals of all modules, and judges whether probing still pays.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::candidate::{Outcome, Speed};
use super::map::{Beliefs, Map};

use crate::arch::address::ElfAddress;
use crate::cfg::{BlockId, Table};
use crate::coverage::estimate::frontier::Goal;
use crate::coverage::estimate::model::Model;
use crate::coverage::inference::Proof;
use crate::recording::{Fact, ModuleIndex, Trial};

/// The whole budget is spent while a new block or branch outcome costs a busy thread less than this
/// many nanoseconds.
const PRICE: f64 = 50_000.0;
/// Discoveries are remembered for about this many nanoseconds of cost.
const MEMORY: f64 = 4e6;
/// Whatever is found, the whole budget is spent for this many seconds of a workload, since rare code
/// turns up only by going round the goals again and again. Then the appetite falls off, to the least.
const PATIENCE: f64 = 9.0;
const LEAST_APPETITE: f64 = 0.015;
/// The least weight of a thread's loss, however little of its time it needs.
const LEAST_NEED: f64 = 0.075;
const FEW_GOALS: usize = 64;
/// New code in scope counts as this many discoveries, so that probing starts at full pace.
const HEAD_START: f64 = 100.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    pub module: ModuleIndex,
    pub address: ElfAddress,
    /// How many hits to take before it is disarmed.
    pub passes: u32,
    pub speed: Speed,
    goal: Goal,
    /// Its code was last seen on another thread, so a miss says little.
    foreign: bool,
}

/// A thread that is to get probes.
pub struct Asker<'a> {
    pub thread: i32,
    /// The modules that its process has mapped.
    pub modules: &'a [ModuleIndex],
    /// The threads that are being probed too.
    pub others: &'a [i32],
    /// Its last round ended before it was paid for, so this one will be long.
    pub in_debt: bool,
}

/// Who saw a fact.
#[derive(Clone, Copy, Debug)]
pub struct Witness {
    pub thread: i32,
    /// For a probe's hit: about how many microseconds pass between runs of that code.
    pub period: Option<u32>,
}

pub struct Planner {
    maps: BTreeMap<ModuleIndex, Map>,
    /// Return addresses of sleeping threads, in modules that have no map yet.
    awaited: BTreeSet<(ModuleIndex, ElfAddress)>,
    beliefs: Beliefs,
    /// Recent discoveries and what they cost, both fading as more is spent.
    found: f64,
    cost: f64,
    /// The length of all rounds since the workload or the scope last changed.
    seconds: f64,
    /// Discoveries dried up, and have not come back at full pace.
    dry: bool,
    /// How many goals have been probed.
    tried: u32,
    takes_until_rebuild: usize,
}

impl Default for Planner {
    fn default() -> Self {
        let beliefs = Beliefs { model: Model::default(), round: 2000.0, period: 200.0, duty: 1.0 };
        Self {
            maps: BTreeMap::new(),
            awaited: BTreeSet::new(),
            beliefs,
            found: 0.0,
            cost: 1.0,
            seconds: 0.0,
            dry: false,
            tried: 0,
            takes_until_rebuild: 0,
        }
    }
}

impl Planner {
    /// Starts, or starts again, on a module. Goals that were tried keep their history.
    pub fn set_module<'a>(
        &mut self,
        module: ModuleIndex,
        table: Arc<Table>,
        scope: FixedBitSet,
        facts: impl IntoIterator<Item = &'a Fact>,
    ) {
        let proof = Proof::new(&table, facts);
        let mut map = Map::new(table, scope, proof, &self.beliefs);
        for (_, address) in self.awaited.extract_if(.., |&(owner, _)| owner == module) {
            map.await_return(address, &self.beliefs);
        }
        let old = self.maps.remove(&module);
        if old.as_ref().is_none_or(|old| old.scope != map.scope) {
            self.start_over();
        }
        if let Some(old) = old {
            map.tried = old.tried;
            map.candidates.extend(
                old.candidates.into_iter().filter(|(_, known)| known.attempts > 0 || known.armed),
            );
        }
        self.maps.insert(module, map);
        self.takes_until_rebuild = 0;
    }

    pub fn proof(&self, module: ModuleIndex) -> Option<&Proof> {
        self.maps.get(&module).map(|map| &map.proof)
    }

    /// The modules that have code in scope, each with some address of its code.
    pub fn modules(&self) -> impl Iterator<Item = (ModuleIndex, ElfAddress)> {
        let with_code = self.maps.iter().filter(|(_, map)| !map.scope.is_clear());
        with_code.map(|(&module, map)| (module, map.table.blocks[0].start))
    }

    /// Probes at full pace again, because there is new code to find.
    pub fn start_over(&mut self) {
        self.found += HEAD_START;
        self.seconds = 0.0;
    }

    pub fn scope(&self, module: ModuleIndex) -> Option<&FixedBitSet> {
        self.maps.get(&module).map(|map| &map.scope)
    }

    /// All of the module's trials, if any has changed since the last call.
    pub fn new_trials(&mut self, module: ModuleIndex) -> Option<FxHashMap<Goal, Trial>> {
        let map = self.maps.get_mut(&module)?;
        let tried = map.candidates.iter().filter(|(_, candidate)| candidate.attempts > 0);
        std::mem::take(&mut map.tried)
            .then(|| tried.map(|(goal, candidate)| (*goal, candidate.trial)).collect())
    }

    /// Returns a block in scope that the fact proves for the first time.
    pub fn observe(
        &mut self,
        module: ModuleIndex,
        fact: Fact,
        witness: Witness,
    ) -> Option<BlockId> {
        let map = self.maps.get_mut(&module)?;
        let before = map.proof.outcomes_observed();
        map.proof.add(&map.table, fact);
        let outcomes = witness.period.map_or(0, |_| map.proof.outcomes_observed() - before);
        self.found += map.news().count() as f64 + f64::from(outcomes);
        let first = map.news().next();
        map.explore(witness.thread, witness.period, &self.beliefs);
        first
    }

    /// A sleeping thread will probably return to this address, though there is no proof of the call.
    pub fn await_return(&mut self, module: ModuleIndex, address: ElfAddress) {
        match self.maps.get_mut(&module) {
            Some(map) => map.await_return(address, &self.beliefs),
            None => _ = self.awaited.insert((module, address)),
        }
    }

    /// The most promising goals for one round on a thread. They stay out of the queue until `settle`.
    ///
    /// Quick goals go together, so that their round can end early and leave its time to slow ones.
    pub fn take(&mut self, asker: &Asker, count: usize) -> Vec<Probe> {
        const ANY: &[Speed] = &[Speed::Quick, Speed::Slow];
        let mut speed = asker.in_debt.then_some(Speed::Slow);
        let next = |_| {
            let alike = speed.and_then(|speed| self.take_one(asker, &[speed]));
            let probe = alike.or_else(|| self.take_one(asker, ANY))?;
            speed.get_or_insert(probe.speed);
            Some(probe)
        };
        (0..count).map_while(next).collect()
    }

    fn take_one(&mut self, asker: &Asker, speeds: &[Speed]) -> Option<Probe> {
        if self.takes_until_rebuild == 0 {
            self.rebuild();
        }
        let maps = self.maps.iter_mut().filter(|(module, _)| asker.modules.contains(module));
        let best = maps.filter_map(|(&module, map)| {
            let heads = speeds.iter().filter_map(|&speed| Some((map.peek(speed)?, speed)));
            Some((heads.max_by_key(|&(priority, _)| priority)?, module, map))
        });
        let ((_, speed), module, map) = best.max_by_key(|&((priority, _), ..)| priority)?;
        let is_foreign = |owner| owner != asker.thread && asker.others.contains(&owner);
        let (goal, foreign) = map.pop(speed, is_foreign)?;
        let candidate = map.candidates.get_mut(&goal)?;
        (candidate.priority, candidate.armed) = (None, true);
        self.takes_until_rebuild -= 1;
        if candidate.attempts == 0 {
            self.tried += 1;
            let stage = 1.0 + (1.0 + self.tried as f32 / 300.0).log(1.4);
            candidate.trial.features = candidate.kind.at_stage(stage as usize);
        }
        let address = goal.address(&map.table, &map.proof, candidate.slides());
        Some(Probe { module, address, passes: candidate.passes(goal), speed, goal, foreign })
    }

    /// Records what came of a probe. Returns the period to give to the facts of its hits.
    pub fn settle(&mut self, probe: &Probe, mut outcome: Outcome) -> Option<u32> {
        let map = self.maps.get_mut(&probe.module)?;
        if probe.foreign && outcome.hits == 0 {
            outcome.waited_micros /= 8;
        }
        map.tried |= outcome.waited_micros > 0;
        let period = map.candidates.get_mut(&probe.goal)?.settle(probe.goal, outcome);
        map.enqueue(probe.goal, &self.beliefs);
        period.inspect(|&period| {
            self.beliefs.period *= (period.max(1) as f32 / self.beliefs.period).powf(0.01)
        })
    }

    /// Puts a goal back in the queue. If its probe stays in place, it can still be settled.
    pub fn release(&mut self, probe: &Probe) {
        self.settle(probe, Outcome::default());
    }

    /// Whether there are so few goals that each thread should watch all of them.
    pub fn has_few_goals(&self) -> bool {
        self.maps.values().map(Map::queued).sum::<usize>() < FEW_GOALS
    }

    /// A round of probes has ended after `length` nanoseconds, of which the thread `ran` for some.
    /// It took `cost` nanoseconds from a thread that is busy for `duty` of its time.
    pub fn end_round(&mut self, ran: Duration, length: u64, cost: f64, duty: f64) {
        self.seconds += length as f64 / 1e9;
        self.beliefs.round += 0.05 * (ran.as_micros() as f32 - self.beliefs.round);
        self.beliefs.duty += 0.05 * (duty as f32 - self.beliefs.duty);
        let burden = cost * duty.max(LEAST_NEED);
        let fade = (-burden / MEMORY).exp();
        (self.found, self.cost) = (self.found * fade, self.cost * fade + burden);
        let is_yielding = self.yielded() > 0.9;
        if self.dry && is_yielding {
            // The workload has changed, so code that did not run before deserves another look.
            let candidates = self.maps.values_mut().flat_map(|map| map.candidates.values_mut());
            candidates.for_each(|candidate| candidate.forgiven = candidate.trial.waited);
            self.takes_until_rebuild = 0;
        }
        self.dry = if self.dry { !is_yielding } else { self.yielded() < LEAST_APPETITE };
    }

    /// The share of the budget that is worth spending, given what has been found of late.
    pub fn appetite(&self) -> f64 {
        self.yielded().clamp(self.least_appetite(), 1.0)
    }

    fn yielded(&self) -> f64 {
        (self.found / self.cost * PRICE).powi(2)
    }

    fn least_appetite(&self) -> f64 {
        // A few goals are all watched at once, and gain nothing from being moved.
        let most = if self.has_few_goals() { 0.1 } else { 1.0 };
        (PATIENCE / self.seconds).powi(4).clamp(LEAST_APPETITE, most)
    }

    /// Learns from the trials so far, and ranks every goal afresh.
    fn rebuild(&mut self) {
        let candidates = self.maps.values().flat_map(|map| &map.candidates);
        let blocks = candidates.filter(|(goal, _)| matches!(goal, Goal::Block(_)));
        self.beliefs.model.learn(blocks.map(|(_, candidate)| &candidate.trial));
        let goals: usize = self.maps.values_mut().map(|map| map.rebuild(&self.beliefs)).sum();
        // So that this takes a bounded share of the time, however large the program.
        self.takes_until_rebuild = 64 + goals / 24;
    }
}
