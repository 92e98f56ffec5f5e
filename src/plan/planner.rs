//! Keeps every goal in a queue, by the new code that a probe on it is expected to prove.

use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::frontier::{self, Goal};
use super::kind::{Kind, Origin};
use super::model::Model;
use super::pace::RoundCost;
use super::spread::Spread;
use crate::address::ElfAddress;
use crate::inference::{Proof, Status};
use crate::recording::{Fact, ModuleIndex, Trial};
use crate::table::{BlockId, Table};

pub fn knob(name: &str, default: f32) -> f32 {
    static KNOBS: std::sync::OnceLock<Vec<(String, f32)>> = std::sync::OnceLock::new();
    let knobs = KNOBS.get_or_init(|| {
        std::env::vars()
            .filter_map(|(k, v)| Some((k.strip_prefix("K_")?.to_owned(), v.parse().ok()?)))
            .collect()
    });
    knobs.iter().find(|(k, _)| k == name).map_or(default, |(_, v)| *v)
}

/// How many goals of other threads to pass over before taking one.
const SKIP_LIMIT: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    pub module: ModuleIndex,
    pub address: ElfAddress,
    /// How many hits to take before it is disarmed.
    pub passes: u32,
    goal: Goal,
    /// Its code was last seen on another thread, so a miss says little.
    foreign: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// The thread's CPU time until the first hit, or until the probe was taken away.
    pub waited_micros: u32,
    pub hits: u32,
}

/// Who saw a fact.
#[derive(Clone, Copy, Debug)]
pub struct Witness {
    pub thread: i32,
    /// For a probe's hit: about how many microseconds pass between runs of that code.
    pub period: Option<u32>,
}

struct Candidate {
    trial: Trial,
    /// The new blocks that a hit should bring, at once or through the goals that it opens.
    gain: f32,
    attempts: u32,
    hits: u32,
    /// The part of its wait that was before the workload changed.
    forgiven: u32,
    /// Of its entry in the queue; none while it is out on a thread, or not queued.
    priority: Option<u32>,
    armed: bool,
}

/// One module in scope.
struct Map {
    table: Arc<Table>,
    scope: FixedBitSet,
    proof: Proof,
    /// How much of `Proof::covered` has had its goals added.
    explored: usize,
    /// Blocks out of scope that have been searched through, from covered code and from entries.
    crossed: [FixedBitSet; 2],
    /// For each function, the last thread seen in it, or 0.
    owners: Vec<i32>,
    /// For each function, the usual period of its code, or 0.
    periods: Vec<u32>,
    candidates: FxHashMap<Goal, Candidate>,
    queue: BinaryHeap<(u32, Goal)>,
    /// Trials have changed since they were last handed out.
    tried: bool,
    /// For an unproven block, the covered jumps whose outcomes wait on it.
    waiting: FxHashMap<BlockId, Vec<BlockId>>,
}

pub struct Planner {
    maps: BTreeMap<ModuleIndex, Map>,
    model: Model,
    /// The usual length of a round, and the usual period of new code, in microseconds.
    round: f32,
    period: f32,
    /// Recent discoveries and what they cost, both fading as more is spent.
    found: f64,
    cost: f64,
    /// Discoveries had dried up.
    dry: bool,
    takes_until_rebuild: usize,
}

impl Default for Planner {
    fn default() -> Self {
        Self {
            maps: BTreeMap::new(),
            model: Model::default(),
            round: 2000.0,
            period: 200.0,
            found: 100.0,
            cost: 1e5,
            dry: false, takes_until_rebuild: 0,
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
        let mut map = Map {
            proof: Proof::new(&table, facts),
            explored: 0,
            crossed: [(); 2].map(|()| FixedBitSet::with_capacity(table.blocks.len())),
            owners: vec![0; table.functions.len()],
            periods: vec![0; table.functions.len()],
            candidates: FxHashMap::default(),
            queue: BinaryHeap::new(),
            tried: false,
            waiting: FxHashMap::default(),
            table,
            scope,
        };
        let period = self.period as u32;
        for (entry, kind) in frontier::entries(&map.table, &map.scope) {
            let table = &map.table;
            if table[table[entry].function].blocks().any(|block| map.scope[block.index()]) {
                map.add(Goal::Block(entry), kind, period, &self.model, &mut Vec::new());
            }
        }
        map.explore(None, period, &self.model);
        if let Some(old) = self.maps.remove(&module) {
            self.found += if old.scope == map.scope { 0.0 } else { 100.0 };
            let tried = old
                .candidates
                .into_iter()
                .filter(|(_, candidate)| candidate.attempts > 0 || candidate.armed);
            map.candidates.extend(tried);
        }
        self.maps.insert(module, map);
        self.takes_until_rebuild = 0;
    }

    pub fn proof(&self, module: ModuleIndex) -> Option<&Proof> {
        self.maps.get(&module).map(|map| &map.proof)
    }

    pub fn scope(&self, module: ModuleIndex) -> Option<&FixedBitSet> {
        self.maps.get(&module).map(|map| &map.scope)
    }

    /// All of the module's trials, if any has changed since the last call.
    pub fn new_trials(&mut self, module: ModuleIndex) -> Option<FxHashMap<u32, Trial>> {
        let map = self.maps.get_mut(&module)?;
        let tried = map.candidates.iter().filter(|(_, candidate)| candidate.attempts > 0);
        std::mem::take(&mut map.tried)
            .then(|| tried.map(|(goal, candidate)| (goal.key(), if let Goal::Jump(_) = goal { Trial { kind: candidate.hits.min(9999) as u16, ..candidate.trial } } else { candidate.trial })).collect())
    }

    /// Returns a block in scope that the fact proves for the first time.
    pub fn observe(
        &mut self,
        module: ModuleIndex,
        fact: Fact,
        witness: Witness,
    ) -> Option<BlockId> {
        let map = self.maps.get_mut(&module)?;
        let outcomes = map.proof.outcomes_observed();
        map.proof.add(&map.table, fact);
        self.found += f64::from(knob("JFOUND", 0.5)) * f64::from(map.proof.outcomes_observed() - outcomes);
        let new = &map.proof.covered()[map.explored..];
        let mut in_scope = new.iter().copied().filter(|block| map.scope[block.index()]);
        self.found += in_scope.clone().count() as f64;
        let first = in_scope.next();
        for block in new {
            map.owners[map.table[*block].function.index()] = witness.thread;
        }
        for goal in map.explore(witness.period, self.period as u32, &self.model) {
            self.enqueue(module, goal);
        }
        first
    }

    /// The most promising goal in these modules for this thread, while `others` are probed too.
    /// It stays out of the queue until `settle`.
    pub fn take(&mut self, thread: i32, modules: &[ModuleIndex], others: &[i32]) -> Option<Probe> {
        if self.takes_until_rebuild == 0 {
            self.rebuild();
        }
        self.takes_until_rebuild -= 1;
        let maps = self.maps.iter_mut().filter(|(module, _)| modules.contains(module));
        let (_, module, map) = maps
            .filter_map(|(&module, map)| Some((map.peek()?.0, module, map)))
            .max_by_key(|&(priority, ..)| priority)?;
        let mut passed = Vec::new();
        let mut own = None;
        while let (None, true, Some(entry @ (_, goal))) =
            (own, passed.len() < SKIP_LIMIT, map.peek())
        {
            map.queue.pop();
            let owner = map.owners[map.table[goal.block()].function.index()];
            if owner != thread && others.contains(&owner) {
                passed.push(entry);
            } else {
                own = Some(entry);
            }
        }
        let (_, goal) = own.unwrap_or_else(|| passed.remove(0));
        map.queue.extend(passed);
        let candidate = map.candidates.get_mut(&goal)?;
        (candidate.priority, candidate.armed) = (None, true);
        let Trial { waited, period, .. } = candidate.trial;
        let slide = waited < 8 * period || candidate.attempts % 2 == 0;
        let passes = if matches!(goal, Goal::Jump(_)) { (knob("JPASS", 1.0) as u32 + candidate.hits).min(8) } else { 1 };
        Some(Probe {
            module,
            address: goal.address(&map.table, &map.proof, slide),
            passes,
            goal,
            foreign: own.is_none(),
        })
    }

    /// Records what came of a probe. Returns the period to give to the facts of its hits.
    pub fn settle(&mut self, probe: &Probe, outcome: Outcome) -> Option<u32> {
        let map = self.maps.get_mut(&probe.module)?;
        let candidate = map.candidates.get_mut(&probe.goal)?;
        map.tried |= outcome.waited_micros > 0;
        let trial = &mut candidate.trial;
        let waited = if probe.foreign && outcome.hits == 0 {
            outcome.waited_micros / 8
        } else {
            outcome.waited_micros
        };
        trial.waited = trial.waited.saturating_add(waited);
        candidate.armed = false;
        candidate.attempts += u32::from(outcome.waited_micros > 0);
        candidate.hits += outcome.hits;
        let mut period = None;
        if outcome.hits > 0 {
            // One wait is a noisy measure, so it only nudges the period of the code before it.
            let (before, waited) = (trial.period as f32, trial.waited as f32 + 10.0);
            let blend = if waited > 3.0 * before { 0.8 } else { knob("BLEND", 0.4) };
            period = Some((before + blend * (waited - before)) as u32);
            self.period *= (waited / self.period).powf(0.01);
            match probe.goal {
                Goal::Jump(_) => (trial.waited, trial.period, candidate.forgiven) = (0, period?, 0),
                _ => trial.hit = true,
            }
        }
        self.enqueue(probe.module, probe.goal);
        period
    }

    pub fn end_round(&mut self, micros: u32, cost: &RoundCost) {
        self.round += 0.05 * (micros as f32 - self.round);
        let fade = (-cost.charge() / 4e6).exp();
        (self.found, self.cost) = (self.found * fade, self.cost * fade + cost.charge());
        let appetite = self.appetite();
        if self.dry && appetite > 0.5 {
            // The workload has changed, so code that did not run before deserves another look.
            let candidates = self.maps.values_mut().flat_map(|map| map.candidates.values_mut());
            candidates.for_each(|candidate| candidate.forgiven = candidate.trial.waited);
            self.takes_until_rebuild = 0;
        }
        self.dry = appetite < if self.dry { 0.5 } else { 0.03 };
    }

    /// The share of the budget that is worth spending, given what probes have found of late.
    pub fn appetite(&self) -> f64 {
        (self.found / self.cost * 1000.0 * f64::from(knob("PRICE", 50.0))).powi(2).clamp(0.01, 1.0)
    }

    fn enqueue(&mut self, module: ModuleIndex, goal: Goal) {
        let Some(map) = self.maps.get_mut(&module) else { return };
        let Some(candidate) = map.candidates.get_mut(&goal).filter(|candidate| !candidate.armed)
        else {
            return;
        };
        let priority = candidate.worth(goal, &map.table, &map.proof, &self.model, self.round).to_bits();
        candidate.priority = Some(priority);
        map.queue.push((priority, goal));
    }

    /// Learns from the trials so far, and ranks every goal afresh.
    fn rebuild(&mut self) {
        let blocks = self
            .maps
            .values()
            .flat_map(|map| &map.candidates)
            .filter(|(goal, _)| matches!(goal, Goal::Block(_)));
        self.model.learn(blocks.map(|(_, candidate)| &candidate.trial));
        self.takes_until_rebuild = 64;
        for map in self.maps.values_mut() {
            let mut queue = Vec::with_capacity(map.queue.len());
            for (&goal, candidate) in &mut map.candidates {
                let queued = !candidate.armed
                    && map.scope[goal.block().index()]
                    && goal.is_open(&map.table, &map.proof);
                candidate.priority =
                    queued.then(|| candidate.worth(goal, &map.table, &map.proof, &self.model, self.round).to_bits());
                queue.extend(candidate.priority.map(|priority| (priority, goal)));
            }
            self.takes_until_rebuild += queue.len() / 32;
            map.queue = queue.into();
        }
    }
}

impl Candidate {
    fn worth(&self, goal: Goal, table: &Table, proof: &Proof, model: &Model, round: f32) -> f32 {
        let within = |live| model.chance_within(live, (self.trial.waited - self.forgiven) as f32, self.trial.period, round);
        let (chance, gain) = match goal {
            Goal::Block(_) => (within(model.live(Kind(self.trial.kind))), self.gain),
            Goal::Jump(block) => {
                // The jump is sure to run, but each pass that goes a known way makes another less likely.
                let known = table.edges(block).map(|(edge, _)| proof.edge(edge)).max().unwrap_or_default();
                let passes = self.hits as f32 + if known == Status::Observed { knob("JOBS", 0.5) } else { 0.0 };
                let new = if known.is_covered() { knob("JKNOWN", 0.6) / (1.0 + passes).powf(knob("JPOW", 1.3)) } else { 1.0 };
                (within(0.99), new * knob("JUMP", 0.7))
            }
        };
        // A hit costs the target about as much again as placing the probe.
        chance * gain / (1.0 + chance)
    }
}

impl Map {
    /// The head of the queue, once all outdated entries before it are gone.
    fn peek(&mut self) -> Option<(u32, Goal)> {
        while let Some(&(priority, goal)) = self.queue.peek() {
            let is_current = self
                .candidates
                .get(&goal)
                .is_some_and(|candidate| candidate.priority == Some(priority));
            if is_current
                && self.scope[goal.block().index()]
                && goal.is_open(&self.table, &self.proof)
            {
                return Some((priority, goal));
            }
            self.queue.pop();
        }
        None
    }

    /// Adds the goals of newly covered blocks. Returns those that need a new place in the queue.
    fn explore(&mut self, period: Option<u32>, usual: u32, model: &Model) -> Vec<Goal> {
        let (mut changed, mut goals) = (Vec::new(), Vec::new());
        while let Some(&block) = self.proof.covered().get(self.explored) {
            self.explored += 1;
            let known = &mut self.periods[self.table[block].function.index()];
            let first = *known == 0;
            *known = period.or((!first).then_some(*known)).unwrap_or(usual).max(1);
            let period = *known;
            frontier::goals_after(&self.table, &self.proof, block, first, |goal, kind| {
                goals.push((goal, kind))
            });
            for (goal, kind) in goals.drain(..) {
                self.add(goal, kind, period, model, &mut changed);
            }
            for target in self.table.successors.get(block.index()).iter().flatten() {
                if self.table[block].decides() && !self.proof.block(*target).is_covered() {
                    self.waiting.entry(*target).or_default().push(block);
                }
            }
            changed.extend(self.waiting.remove(&block).into_iter().flatten().map(Goal::Jump));
        }
        changed
    }

    /// Adds a goal or, if it is out of scope, the first blocks in scope that it leads to.
    fn add(&mut self, goal: Goal, kind: Kind, period: u32, model: &Model, changed: &mut Vec<Goal>) {
        if self.scope[goal.block().index()] {
            return self.consider(goal, kind, period, model, changed);
        }
        let Goal::Block(start) = goal else { return };
        let is_far = kind.is(Origin::Far) || kind.is(Origin::Pointer);
        let kind = if is_far || model.live(kind) < 0.1 { Origin::Far } else { Origin::Near };
        let mut pending = vec![start];
        while let Some(block) = pending.pop() {
            if self.proof.block(block).is_covered()
                || self.table[block].function != self.table[start].function
            {
                continue;
            } else if self.scope[block.index()] {
                self.consider(Goal::Block(block), Kind::plain(kind), period, model, changed);
            } else if !self.crossed[usize::from(kind == Origin::Far)].put(block.index()) {
                pending.extend(self.table.successors.get(block.index()).iter().flatten());
                pending.extend(self.table.mentions.get(block.index()));
            }
        }
    }

    fn consider(
        &mut self,
        goal: Goal,
        kind: Kind,
        period: u32,
        model: &Model,
        changed: &mut Vec<Goal>,
    ) {
        let trial = Trial { hit: false, waited: 0, period, kind: kind.0 };
        match self.candidates.get_mut(&goal) {
            Some(known) if model.live(Kind(known.trial.kind)) >= model.live(kind) => return,
            Some(known) => known.trial = Trial { waited: known.trial.waited, ..trial },
            None => {
                let gain = self.gain(goal, kind, model);
                self.candidates.insert(
                    goal,
                    Candidate { trial, gain, attempts: 0, hits: 0, forgiven: 0, priority: None, armed: false },
                );
            }
        }
        changed.push(goal);
    }

    fn gain(&self, goal: Goal, kind: Kind, model: &Model) -> f32 {
        let Goal::Block(block) = goal else { return 1.0 };
        if kind.is(Origin::Far) || kind.is(Origin::Pointer) {
            // There are too many of these to look into each.
            return (self.table[self.table[block].function].blocks().count().min(64) as f32).sqrt();
        }
        let (mut spread, mut seen, mut gain) =
            (Spread::new(&self.table, &self.proof, model), Vec::new(), 0.0);
        spread.offer(block, 1.0);
        while let Some((block, chance)) = spread.pop().filter(|_| seen.len() < 24) {
            if !seen.contains(&block) {
                seen.push(block);
                gain += if self.scope[block.index()] { chance } else { 0.0 };
                spread.expand(block, chance, |_, _| {});
            }
        }
        gain.powf(knob("GPOW", 0.7))
    }
}
