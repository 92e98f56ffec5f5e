//! Where to probe next: hands out the most promising goals of all modules. No system calls.

mod candidate;
mod focus;
mod module_goals;
mod rate;
#[cfg(test)]
pub(super) mod tests;
mod threads;
mod tuning;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

pub use self::candidate::{Outcome, Speed};
pub use self::focus::Focus;
use self::module_goals::{ModuleGoals, Ranking};
use self::rate::ProbeRate;
use self::threads::{Peers, Threads};
pub use self::tuning::QUICK_MICROS;
use self::tuning::{
    FEW_GOALS, FIRST_PERIOD_MICROS, FIRST_ROUND_MICROS, STAGE_GROWTH, STAGE_TRIALS,
};
use crate::arch::address::ElfAddress;
use crate::cfg::{BlockId, Table};
use crate::coverage::estimate::frontier::Goal;
use crate::coverage::estimate::model::Model;
use crate::coverage::inference::Proof;
use crate::recording::{Fact, Health, ModuleIndex, Trial};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    pub module: ModuleIndex,
    pub address: ElfAddress,
    /// How many hits to take before it is disarmed.
    pub passes: u32,
    pub speed: Speed,
    goal: Goal,
    /// The thread that it is for.
    tid: i32,
}

/// A thread that is to get probes.
pub struct ProbedThread<'a> {
    pub tid: i32,
    /// The modules that its process has mapped.
    pub modules: &'a [ModuleIndex],
    /// Its last round ended before it was paid for, so this one will be long.
    pub in_debt: bool,
}

/// Where a fact came from.
#[derive(Clone, Copy, Debug)]
pub struct FactSource {
    pub thread: i32,
    /// For a probe's hit: about how many microseconds pass between runs of that code.
    pub period: Option<u32>,
}

pub struct Planner {
    modules: BTreeMap<ModuleIndex, ModuleGoals>,
    /// Return addresses of sleeping threads, in modules that have no goals yet.
    awaited: BTreeSet<(ModuleIndex, ElfAddress)>,
    ranking: Ranking,
    rate: ProbeRate,
    threads: Threads,
    /// How many goals have been probed.
    tried: u32,
    takes_until_rebuild: usize,
}

impl Default for Planner {
    fn default() -> Self {
        let ranking = Ranking {
            model: Model::default(),
            round: FIRST_ROUND_MICROS,
            period: FIRST_PERIOD_MICROS,
            duty: 1.0,
        };
        Self {
            modules: BTreeMap::new(),
            awaited: BTreeSet::new(),
            ranking,
            rate: ProbeRate::default(),
            threads: Threads::default(),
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
        let mut module_goals = ModuleGoals::new(table, scope, proof, &self.ranking);
        for (_, address) in self.awaited.extract_if(.., |&(owner, _)| owner == module) {
            module_goals.await_return(address, &self.ranking);
        }
        let old = self.modules.remove(&module);
        if old.as_ref().is_none_or(|old| old.scope != module_goals.scope) {
            self.start_over();
        }
        if let Some(old) = old {
            module_goals.tried = old.tried;
            if old.seen_on.len() == module_goals.seen_on.len() {
                module_goals.seen_on = old.seen_on;
            }
            module_goals.candidates.extend(
                old.candidates.into_iter().filter(|(_, known)| known.attempts > 0 || known.armed),
            );
        }
        self.modules.insert(module, module_goals);
        self.takes_until_rebuild = 0;
    }

    pub fn proof(&self, module: ModuleIndex) -> Option<&Proof> {
        self.modules.get(&module).map(|module_goals| &module_goals.proof)
    }

    /// The modules that have code in scope, each with some address of its code.
    pub fn modules(&self) -> impl Iterator<Item = (ModuleIndex, ElfAddress)> {
        let with_code =
            self.modules.iter().filter(|(_, module_goals)| !module_goals.scope.is_clear());
        with_code.map(|(&module, module_goals)| (module, module_goals.table.blocks[0].start))
    }

    /// Probes at full pace again, because there is new code to find.
    pub fn start_over(&mut self) {
        self.rate.start_over();
    }

    pub fn scope(&self, module: ModuleIndex) -> Option<&FixedBitSet> {
        self.modules.get(&module).map(|module_goals| &module_goals.scope)
    }

    /// All of the module's trials, if any has changed since the last call.
    pub fn new_trials(&mut self, module: ModuleIndex) -> Option<FxHashMap<Goal, Trial>> {
        let module_goals = self.modules.get_mut(&module)?;
        let tried = module_goals.candidates.iter().filter(|(_, candidate)| candidate.attempts > 0);
        std::mem::take(&mut module_goals.tried)
            .then(|| tried.map(|(goal, candidate)| (*goal, candidate.trial)).collect())
    }

    /// Returns a block in scope that the fact proves for the first time.
    pub fn observe(
        &mut self,
        module: ModuleIndex,
        fact: Fact,
        source: FactSource,
    ) -> Option<BlockId> {
        let module_goals = self.modules.get_mut(&module)?;
        let before = module_goals.proof.outcomes_observed();
        module_goals.proof.add(&module_goals.table, fact);
        let outcomes = source.period.map_or(0, |_| module_goals.proof.outcomes_observed() - before);
        let blocks = module_goals.newly_covered().count();
        self.rate.add_discoveries(blocks as f64 + f64::from(outcomes));
        if blocks > 0 {
            self.threads.add_work(source.thread, 0, blocks as u64);
        }
        let first = module_goals.newly_covered().next();
        module_goals.explore(self.threads.set_of(source.thread), source.period, &self.ranking);
        first
    }

    /// Takes a sample that stands for `nanos` of CPU time, or a hit, with the code of its frames
    /// from the innermost on. Returns whether any of them is in a module with goals.
    pub fn locate_thread(
        &mut self,
        tid: i32,
        nanos: u64,
        frames: impl Iterator<Item = (ModuleIndex, ElfAddress)>,
    ) -> bool {
        let Some((depth, (module, address))) =
            frames.enumerate().find(|(_, (module, _))| self.modules.contains_key(module))
        else {
            return false;
        };
        self.threads.add_work(tid, nanos, 0);
        // Threads with different jobs still share the loop from which they call a library to wait.
        if depth == 0
            && let Some(module_goals) = self.modules.get_mut(&module)
            && let Some(block) = module_goals.table.block_at(address)
        {
            let seen_on = &mut module_goals.seen_on[module_goals.table[block].function.index()];
            *seen_on |= self.threads.set_of(tid);
            self.threads.add_sighting(tid, *seen_on);
        }
        true
    }

    pub fn thread_exited(&mut self, tid: i32) {
        self.threads.forget(tid);
    }

    /// Says how much of the target's work the probes could see.
    pub fn store_reach(&self, health: &mut Health) {
        health.in_scope = self.threads.time_in_scope();
        health.has_unexplored_thread = self.threads.has_unexplored_thread();
        health.unprobed_share = self.threads.unprobed_share();
    }

    /// A sleeping thread will probably return to this address, though there is no proof of the call.
    pub fn await_return(&mut self, module: ModuleIndex, address: ElfAddress) {
        match self.modules.get_mut(&module) {
            Some(module_goals) => module_goals.await_return(address, &self.ranking),
            None => _ = self.awaited.insert((module, address)),
        }
    }

    /// The most promising goals for one round on a thread. They stay out of the queue until `settle`.
    ///
    /// Quick goals go together, so that their round can end early and leave its time to slow ones.
    pub fn take(&mut self, thread: &ProbedThread, count: usize) -> Vec<Probe> {
        const ANY: &[Speed] = &[Speed::Quick, Speed::Slow];
        let mut speed = thread.in_debt.then_some(Speed::Slow);
        let peers = self.threads.peers(thread.tid);
        let next = |_| {
            let alike = speed.and_then(|speed| self.take_one(thread, peers, &[speed]));
            let probe = alike.or_else(|| self.take_one(thread, peers, ANY))?;
            speed.get_or_insert(probe.speed);
            Some(probe)
        };
        (0..count).map_while(next).collect()
    }

    fn take_one(&mut self, thread: &ProbedThread, peers: Peers, speeds: &[Speed]) -> Option<Probe> {
        if self.takes_until_rebuild == 0 {
            self.rebuild();
        }
        let modules = self.modules.iter_mut().filter(|(module, _)| thread.modules.contains(module));
        let best = modules.filter_map(|(&module, module_goals)| {
            let heads = speeds.iter().filter_map(|&speed| Some((module_goals.peek(speed)?, speed)));
            Some((heads.max_by_key(|&(priority, _)| priority)?, module, module_goals))
        });
        let ((_, speed), module, module_goals) =
            best.max_by_key(|&((priority, _), ..)| priority)?;
        let goal = module_goals.pop(speed, &peers)?;
        let candidate = module_goals.candidates.get_mut(&goal)?;
        (candidate.priority, candidate.armed) = (None, true);
        self.takes_until_rebuild -= 1;
        if candidate.attempts == 0 {
            self.tried += 1;
            let stage = 1.0 + (1.0 + self.tried as f32 / STAGE_TRIALS).log(STAGE_GROWTH);
            candidate.trial.features = candidate.features.at_stage(stage as usize);
        }
        let address = goal.address(&module_goals.table, &module_goals.proof, candidate.slides());
        Some(Probe {
            module,
            address,
            passes: candidate.passes(goal),
            speed,
            goal,
            tid: thread.tid,
        })
    }

    /// Records what came of a probe. Returns the period to give to the facts of its hits.
    pub fn settle(&mut self, probe: &Probe, mut outcome: Outcome) -> Option<u32> {
        let peers = self.threads.peers(probe.tid);
        let module_goals = self.modules.get_mut(&probe.module)?;
        let runners = module_goals.runners(probe.goal, &peers);
        let candidate = module_goals.candidates.get_mut(&probe.goal)?;
        if outcome.hits == 0 && outcome.waited_micros > 0 {
            outcome.waited_micros = candidate.discount_miss(outcome.waited_micros, &peers, runners);
        }
        let period = candidate.settle(probe.goal, outcome);
        module_goals.tried |= outcome.waited_micros > 0;
        module_goals.enqueue(probe.goal, &self.ranking);
        period.inspect(|&period| {
            self.ranking.period *= (period.max(1) as f32 / self.ranking.period).powf(0.01)
        })
    }

    /// Puts a goal back in the queue. If its probe stays in place, it can still be settled.
    pub fn release(&mut self, probe: &Probe) {
        self.settle(probe, Outcome::default());
    }

    /// Whether there are so few goals that each thread should watch all of them.
    pub fn has_few_goals(&self) -> bool {
        self.modules.values().map(ModuleGoals::queued).sum::<usize>() < FEW_GOALS
    }

    /// The thread has run for `duty` of a round of probes. They speak for its earlier work too.
    pub fn thread_was_probed(&mut self, tid: i32, duty: f32) {
        self.threads.note_probed(tid, duty);
    }

    /// A round of probes has ended at the time `end`, and the thread `ran` for some of it.
    /// It took `cost` nanoseconds from a thread that is busy for `duty` of its time.
    pub fn end_round(&mut self, ran: Duration, end: u64, cost: f64, duty: f64) {
        self.ranking.round += 0.05 * (ran.as_micros() as f32 - self.ranking.round);
        self.ranking.duty += 0.05 * (duty as f32 - self.ranking.duty);
        if self.rate.spend(end, cost, duty) {
            // The workload has changed, so code that did not run before deserves another look.
            let candidates = self
                .modules
                .values_mut()
                .flat_map(|module_goals| module_goals.candidates.values_mut());
            candidates.for_each(|candidate| candidate.ranked_wait = 0);
            self.takes_until_rebuild = 0;
        }
    }

    /// The share of the budget that is worth spending, given what has been found of late.
    pub fn probe_rate(&self) -> f64 {
        self.rate.share(self.has_few_goals())
    }

    /// Learns from the trials so far, and ranks every goal afresh.
    fn rebuild(&mut self) {
        let candidates = self.modules.values().flat_map(|module_goals| &module_goals.candidates);
        let blocks = candidates.filter(|(goal, _)| matches!(goal, Goal::Block(_)));
        self.ranking.model.learn(blocks.map(|(_, candidate)| &candidate.trial));
        let goals: usize =
            self.modules.values_mut().map(|module_goals| module_goals.rebuild(&self.ranking)).sum();
        // So that this takes a bounded share of the time, however large the program.
        self.takes_until_rebuild = 64 + goals / 24;
    }
}
