//! One module's proven code, and the queue of goals that it leads to.

use std::collections::BinaryHeap;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::candidate::{Candidate, Speed};
use super::threads::{Peers, ThreadSet};
use super::tuning::{GAIN_BLOCKS, SKIPS_PER_THREAD};
use crate::arch::address::ElfAddress;
use crate::cfg::{BlockId, Table};
use crate::coverage::estimate::features::{Features, Origin};
use crate::coverage::estimate::frontier::{self, Goal, Way};
use crate::coverage::estimate::model::Model;
use crate::coverage::estimate::spread::Spread;
use crate::coverage::inference::Proof;
use crate::recording::Trial;

/// What all modules' goals are judged by.
pub struct Ranking {
    pub model: Model,
    /// The usual length of a round, and the usual period of new code, in microseconds.
    pub round: f32,
    pub period: f32,
    /// How busy the probed threads are. On quiet ones, registers are too scarce for branch outcomes.
    pub duty: f32,
}

pub struct ModuleGoals {
    pub table: Arc<Table>,
    pub scope: FixedBitSet,
    pub proof: Proof,
    pub candidates: FxHashMap<Goal, Candidate>,
    /// Trials have changed since they were last handed out.
    pub tried: bool,
    /// The functions that have a block in scope.
    functions: FixedBitSet,
    /// How much of `Proof::covered` has had its goals added.
    explored: usize,
    /// Blocks out of scope that have been searched through, from likely and from unlikely code.
    crossed: [FixedBitSet; 2],
    /// For each function, the threads that were seen in it or in code that leads to it.
    pub seen_on: Vec<ThreadSet>,
    /// For each function, the period of its latest new code.
    periods: Vec<Option<u32>>,
    /// By `Speed`. The bits of a positive float sort as the float does. Outdated entries stay until
    /// they are met.
    queues: [BinaryHeap<(u32, Goal)>; 2],
    /// For an unproven block, the covered jumps that it may yet prove an outcome of.
    waiting: FxHashMap<BlockId, Vec<BlockId>>,
}

impl ModuleGoals {
    pub fn new(table: Arc<Table>, scope: FixedBitSet, proof: Proof, ranking: &Ranking) -> Self {
        let mut module_goals = Self {
            functions: frontier::functions(&table, &scope),
            crossed: [(); 2].map(|()| FixedBitSet::with_capacity(table.blocks.len())),
            seen_on: vec![0; table.functions.len()],
            periods: vec![None; table.functions.len()],
            candidates: FxHashMap::default(),
            queues: Default::default(),
            waiting: FxHashMap::default(),
            explored: 0,
            tried: false,
            table,
            scope,
            proof,
        };
        for (entry, features) in
            frontier::entries(&module_goals.table, &module_goals.scope, &module_goals.functions)
        {
            module_goals.add(Goal::Block(entry), features, None, ranking.period as u32, ranking);
        }
        module_goals.explore(0, None, ranking);
        module_goals
    }

    /// The blocks in scope that have been proven since the last `explore`.
    pub fn newly_covered(&self) -> impl Iterator<Item = BlockId> + Clone {
        self.proof.covered()[self.explored..]
            .iter()
            .copied()
            .filter(|block| self.scope[block.index()])
    }

    /// Adds the goals of the newly covered blocks, which this thread ran about once in `period`.
    pub fn explore(&mut self, thread: ThreadSet, period: Option<u32>, ranking: &Ranking) {
        let mut goals = Vec::new();
        while let Some(&block) = self.proof.covered().get(self.explored) {
            self.explored += 1;
            let function = self.table[block].function.index();
            if !self.functions[function] {
                continue;
            }
            let before = self.periods[function];
            let period = period.or(before).unwrap_or(ranking.period as u32);
            self.periods[function] = Some(period);
            self.seen_on[function] |= thread;
            frontier::goals_after(
                &self.table,
                &self.proof,
                block,
                before.is_none(),
                |goal, features, way| goals.push((goal, features, way)),
            );
            for (goal, features, way) in goals.drain(..) {
                self.seen_on[self.table[goal.block()].function.index()] |= thread;
                self.add(goal, features, way, period, ranking);
            }
            let targets = self.table.successors.get(block.index()).iter().flatten();
            for &target in targets.filter(|&&target| {
                self.table[block].decides() && !self.proof.block(target).is_covered()
            }) {
                self.waiting.entry(target).or_default().push(block);
            }
            for jump in self.waiting.remove(&block).unwrap_or_default() {
                self.enqueue(Goal::Jump(jump), ranking);
            }
        }
    }

    pub fn await_return(&mut self, address: ElfAddress, ranking: &Ranking) {
        if let Some(block) = self.table.block_at(address) {
            let features = Features::plain(Origin::Return);
            self.add(Goal::Block(block), features, None, ranking.period as u32, ranking);
        }
    }

    /// At least the number of open goals.
    pub fn queued(&self) -> usize {
        self.queues.iter().map(BinaryHeap::len).sum()
    }

    /// The priority of the best goal.
    pub fn peek(&mut self, speed: Speed) -> Option<u32> {
        let queue = &mut self.queues[speed as usize];
        while let Some(&(priority, goal)) = queue.peek() {
            let is_current =
                self.candidates.get(&goal).is_some_and(|known| known.priority == Some(priority));
            if is_current && goal.is_open(&self.table, &self.proof) {
                return Some(priority);
            }
            queue.pop();
        }
        None
    }

    /// The threads that might run the goal.
    pub fn runners(&self, goal: Goal, peers: &Peers) -> ThreadSet {
        peers.runners(self.seen_on[self.table[goal.block()].function.index()])
    }

    /// Takes the best goal that suits the thread, or failing that the best of all.
    pub fn pop(&mut self, speed: Speed, peers: &Peers) -> Option<Goal> {
        let most_skips = SKIPS_PER_THREAD * peers.working.count_ones() as usize;
        let (mut passed, mut suited) = (Vec::new(), None);
        while suited.is_none() && passed.len() < most_skips && self.peek(speed).is_some() {
            let entry @ (_, goal) = self.queues[speed as usize].pop()?;
            if self.candidates.get(&goal)?.suits(peers, self.runners(goal, peers)) {
                suited = Some(goal);
            } else {
                passed.push(entry);
            }
        }
        let mut passed = passed.into_iter();
        let taken = suited.or_else(|| Some(passed.next()?.1));
        self.queues[speed as usize].extend(passed);
        taken
    }

    pub fn enqueue(&mut self, goal: Goal, ranking: &Ranking) {
        let Self { table, scope, proof, .. } = self;
        let Some(candidate) = self.candidates.get_mut(&goal) else { return };
        let entry = rank(goal, candidate, table, scope, proof, ranking);
        self.queues[candidate.speed(goal) as usize].extend(entry);
    }

    /// Ranks every goal afresh, and returns how many there are.
    pub fn rebuild(&mut self, ranking: &Ranking) -> usize {
        let Self { table, scope, proof, .. } = self;
        let mut entries = [Vec::new(), Vec::new()];
        for (&goal, candidate) in &mut self.candidates {
            let entry = rank(goal, candidate, table, scope, proof, ranking);
            entries[candidate.speed(goal) as usize].extend(entry);
        }
        self.queues = entries.map(BinaryHeap::from);
        self.candidates.len()
    }

    /// Adds a goal or, if it is out of scope, the first blocks in scope that it leads to.
    fn add(
        &mut self,
        goal: Goal,
        features: Features,
        way: Option<Way>,
        period: u32,
        ranking: &Ranking,
    ) {
        let function = self.table[goal.block()].function;
        if self.scope[goal.block().index()] {
            return self.consider(goal, features, way, period, ranking);
        }
        let (Goal::Block(start), true) = (goal, self.functions[function.index()]) else { return };
        let is_far = features.is_entry() || ranking.model.live(features) < 0.1;
        let features = Features::plain(if is_far { Origin::Far } else { Origin::Near });
        let mut pending = vec![start];
        while let Some(block) = pending.pop() {
            if self.proof.block(block).is_covered() || self.table[block].function != function {
                continue;
            } else if self.scope[block.index()] {
                self.consider(Goal::Block(block), features, None, period, ranking);
            } else if !self.crossed[usize::from(is_far)].put(block.index()) {
                pending.extend(self.table.successors.get(block.index()).iter().flatten());
                pending.extend(self.table.mentions.get(block.index()));
            }
        }
    }

    /// A goal that several blocks lead to is judged by the likeliest way.
    fn consider(
        &mut self,
        goal: Goal,
        features: Features,
        way: Option<Way>,
        period: u32,
        ranking: &Ranking,
    ) {
        let model = &ranking.model;
        match self.candidates.get_mut(&goal) {
            Some(known) if model.live(known.features) >= model.live(features) => return,
            Some(known) => {
                (known.features, known.way, known.trial.period) = (features, way, period)
            }
            None => {
                let trial = Trial { period, ..Trial::default() };
                self.candidates.insert(
                    goal,
                    Candidate {
                        trial,
                        features,
                        way,
                        gain: self.gain(goal, features, model),
                        ..Candidate::default()
                    },
                );
            }
        }
        self.enqueue(goal, ranking);
    }

    fn gain(&self, goal: Goal, features: Features, model: &Model) -> f32 {
        let Goal::Block(block) = goal else { return 0.0 };
        if features.is_entry() {
            // There are too many of these to look into each.
            return (self.table[self.table[block].function].blocks().take(64).count() as f32)
                .sqrt();
        }
        let (mut spread, mut seen, mut gain) =
            (Spread::new(&self.table, &self.proof, model), Vec::new(), 0.0);
        spread.offer(block, 1.0);
        while let Some((block, chance)) = spread.pop().filter(|_| seen.len() < GAIN_BLOCKS) {
            if !seen.contains(&block) {
                seen.push(block);
                gain += if self.scope[block.index()] { chance } else { 0.0 };
                spread.expand(block, chance, |_, _| {});
            }
        }
        // Most of those blocks will take probes of their own.
        gain.powf(0.8)
    }
}

/// Gives a goal its priority, and returns its entry in the queue if it is to have one.
fn rank(
    goal: Goal,
    candidate: &mut Candidate,
    table: &Table,
    scope: &FixedBitSet,
    proof: &Proof,
    ranking: &Ranking,
) -> Option<(u32, Goal)> {
    let is_wanted = !candidate.armed && scope[goal.block().index()] && goal.is_open(table, proof);
    if let Some((from, edge)) = candidate.way.filter(|_| is_wanted) {
        candidate.features = Features::of_edge(table, proof, from, edge);
    }
    candidate.priority = is_wanted.then(|| candidate.worth(goal, table, proof, ranking).to_bits());
    Some((candidate.priority?, goal))
}
