//! The units that sampling has yet to prove, and which set of probes is to be tried next.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use fixedbitset::FixedBitSet;

use super::{Criteria, Listings, WalkLedger};
use crate::arch::Registers;
use crate::arch::address::ElfAddress;
use crate::cfg::Table;
use crate::coverage::criteria::listing::{Means, Probeable};
use crate::coverage::criteria::ordered::{Follower, Goal};
use crate::coverage::inference::Proof;
use crate::os::clock::{self, MILLISECOND};
use crate::probe::planner::Focus;
use crate::recording::walks::Finding;
use crate::recording::walks::graph::Graph;
use crate::recording::{Module, ModuleIndex};
use crate::text::notice::Notice;

/// The pause after inferring is this many times what that took, and at least `LEAST_PAUSE`.
const PAUSE_FACTOR: u64 = 20;
const LEAST_PAUSE: u64 = 50 * MILLISECOND;
/// A try of a single probe counts as this many, as the ordinary probes find the same.
const TRIES_OF_ONE_PROBE: u32 = 4;

/// One set of probes in one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PlanId {
    pub module: ModuleIndex,
    function: usize,
    plan: usize,
}

/// A plan's turn.
pub(super) struct Attempt {
    pub id: PlanId,
    pub addresses: Vec<ElfAddress>,
    /// How many it has had before.
    pub tries: u32,
}

pub struct Goals {
    ledger: WalkLedger,
    /// Those whose units have been asked for.
    modules: BTreeMap<ModuleIndex, Listed>,
    /// The plans that can succeed: the least tried first, and else at random.
    queue: BinaryHeap<Reverse<(u32, u32, PlanId)>>,
    focus: Option<Focus>,
    next_inference: u64,
    is_ending: bool,
    /// Those that the recording has been given.
    notices: Vec<Notice>,
}

#[derive(Default)]
struct Listed {
    table: Option<Arc<Table>>,
    /// By their index in the ledger.
    functions: BTreeMap<usize, Function>,
    /// How many facts there were at the last inference.
    facts: usize,
}

struct Function {
    graph: Arc<Graph>,
    entry: ElfAddress,
    probeable: Arc<Probeable>,
    /// `None` until it is known to have run.
    follower: Option<Follower>,
    /// The spots that are known to have run.
    passed: FixedBitSet,
    is_in_focus: bool,
    /// By plan.
    tries: Vec<u32>,
    queued: FixedBitSet,
}

impl Goals {
    pub fn new(criteria: Criteria) -> Self {
        let (modules, queue, notices) = Default::default();
        let ledger = WalkLedger::new(criteria);
        Self { ledger, modules, queue, focus: None, next_inference: 0, is_ending: false, notices }
    }

    /// Returns what the module's units are to be listed with, the first time only.
    pub fn ask_for(&mut self, module: ModuleIndex) -> Option<Criteria> {
        let is_new = !self.modules.contains_key(&module);
        self.modules.entry(module).or_default();
        is_new.then(|| self.ledger.criteria().clone())
    }

    pub fn add(&mut self, module: ModuleIndex, table: Arc<Table>, listings: Listings) {
        let listed =
            self.ledger.admit(module, &table, listings, Means::Probes).into_iter().enumerate();
        let functions = listed.filter_map(|(index, listed)| {
            let probeable = listed.probeable?;
            let function = Function {
                graph: listed.graph,
                entry: listed.entry,
                follower: None,
                passed: FixedBitSet::with_capacity(probeable.route.spots.len()),
                is_in_focus: true,
                tries: vec![0; probeable.plans.len()],
                queued: FixedBitSet::with_capacity(probeable.plans.len()),
                probeable,
            };
            Some((index, function))
        });
        self.modules.insert(
            module,
            Listed { table: Some(table), functions: functions.collect(), facts: 0 },
        );
        self.set_focus(self.focus);
    }

    pub fn set_focus(&mut self, focus: Option<Focus>) {
        self.focus = focus;
        self.queue.clear();
        for (&module, Listed { table, functions, .. }) in &mut self.modules {
            let Some(table) = table else { continue };
            let blocks = focus.map(|focus| focus.blocks(module, table));
            for (&index, function) in functions {
                let entry = table.block_at(function.entry);
                function.is_in_focus =
                    blocks.as_ref().is_none_or(|it| entry.is_some_and(|at| it[at.index()]));
                function.queued.clear();
                self.queue.extend(function.new_plans(module, index));
            }
        }
    }

    /// Draws what follows from the proven code, unless that was done a moment ago. Returns whether
    /// there is anything to `store`.
    pub fn infer_when_due(&mut self, modules: &[Module]) -> bool {
        let now = clock::now();
        if now >= self.next_inference || self.is_ending {
            self.infer(modules);
            self.next_inference = now + LEAST_PAUSE.max((clock::now() - now) * PAUSE_FACTOR);
        }
        self.ledger.has_news()
    }

    /// The recording has ended, so no inference is put off any more.
    pub fn hurry(&mut self) {
        self.is_ending = true;
    }

    fn infer(&mut self, modules: &[Module]) {
        let asked = self.ledger.criteria().asked;
        for (&index, listed) in self.modules.iter_mut().filter(|(_, it)| !it.functions.is_empty()) {
            let module = &modules[index.index()];
            let facts = module.facts.len() + module.traps.facts.len();
            let is_same = std::mem::replace(&mut listed.facts, facts) == facts;
            let Some(table) = listed.table.as_deref().filter(|_| !is_same) else { continue };
            let mut proof = Proof::new(table, module.facts.iter());
            proof.add_traps(table, &module.traps);
            for (&number, function) in &mut listed.functions {
                if !has_run(table, &proof, function.entry) {
                    continue;
                }
                let route = &function.probeable.route;
                let follower = || Follower::new(function.graph.clone(), route.clone(), asked);
                function.follower.get_or_insert_with(follower);
                let Some(news) = function.infer(table, &proof) else { continue };
                news.into_iter().for_each(|finding| self.ledger.add(index, number, finding, None));
                self.queue.extend(function.new_plans(index, number));
            }
        }
    }

    pub(super) fn has_plans(&self) -> bool {
        !self.queue.is_empty()
    }

    /// The plan whose turn it is.
    pub(super) fn attempt(&mut self) -> Option<Attempt> {
        loop {
            let Reverse((tries, _, id)) = self.queue.pop()?;
            let function = self.modules.get_mut(&id.module)?.functions.get_mut(&id.function)?;
            if !function.can_succeed(id.plan) {
                function.queued.remove(id.plan);
                continue;
            }
            let Probeable { route, plans, .. } = &*function.probeable;
            let addresses =
                Vec::from_iter(plans[id.plan].spots.iter().map(|&it| route.spots[it].address));
            function.tries[id.plan] += if addresses.len() == 1 { TRIES_OF_ONE_PROBE } else { 1 };
            self.queue.push(Reverse((function.tries[id.plan], fastrand::u32(..), id)));
            return Some(Attempt { id, addresses, tries });
        }
    }

    /// Takes all the passes of a thread over a plan's probes in some stretch of time, in order: each
    /// as the index of its probe, and the registers.
    pub(super) fn take(&mut self, id: PlanId, hits: &[(usize, Registers)]) -> Option<()> {
        let function = self.modules.get_mut(&id.module)?.functions.get_mut(&id.function)?;
        let Probeable { route, plans, .. } = &*function.probeable;
        let spots = &plans[id.plan].spots;
        let sightings =
            hits.iter().map_while(|(probe, registers)| route.sighting(spots[*probe], registers));
        let news = function.follower.as_mut()?.follow(spots, &Vec::from_iter(sightings));
        if news.iter().any(|finding| matches!(finding, Finding::Edge(_))) {
            self.queue.extend(function.new_plans(id.module, id.function));
        }
        news.into_iter().for_each(|finding| self.ledger.add(id.module, id.function, finding, None));
        Some(())
    }

    /// Brings the recording's walks up to date. Returns the notices of the last call, and the present ones.
    pub fn store(&mut self, modules: &mut [Module]) -> (Vec<Notice>, Vec<Notice>) {
        self.infer_when_due(modules);
        self.ledger.store(modules);
        let lower_bound = Notice::new(
            "--criteria is a lower bound here: probes see a few calls, so a unit that was not seen may have been met",
            "narrow the scope with --function or --patch, or use `sampcov run --exact`, which sees every call",
        );
        let current = Vec::from_iter(self.ledger.notices().chain([lower_bound]));
        (std::mem::replace(&mut self.notices, current.clone()), current)
    }
}

impl Function {
    /// `None` if nothing more is known to have run.
    fn infer(&mut self, table: &Table, proof: &Proof) -> Option<Vec<Finding>> {
        let (follower, route) = (self.follower.as_mut()?, &self.probeable.route);
        let (passed, mut news) = (self.passed.count_ones(..), Vec::new());
        for (index, spot) in route.spots.iter().enumerate() {
            if has_run(table, proof, spot.address) && !self.passed.put(index) {
                news.extend(follower.passed(index));
            }
        }
        for &(jump, target, edge) in &route.jumps {
            let outcome = table.block_at(jump).and_then(|block| table.outcome(block, target));
            if outcome.is_some_and(|it| proof.edge(it).is_covered())
                && follower.would_gain(&Finding::Edge(edge))
            {
                news.extend(follower.took(edge));
            }
        }
        (!news.is_empty() || self.passed.count_ones(..) > passed).then_some(news)
    }

    fn can_succeed(&self, plan: usize) -> bool {
        let Some(follower) = &self.follower else { return false };
        let is_open = |Goal { finding, edges, spots }: &Goal| {
            spots.iter().all(|&spot| self.passed[spot])
                && edges.iter().all(|&edge| !follower.would_gain(&Finding::Edge(edge)))
                && follower.would_gain(finding)
        };
        self.is_in_focus && self.probeable.plans[plan].goals.iter().any(is_open)
    }

    /// The entries for the queue that it does not have yet.
    fn new_plans(
        &mut self,
        module: ModuleIndex,
        function: usize,
    ) -> Vec<Reverse<(u32, u32, PlanId)>> {
        let plans = Vec::from_iter(self.queued.zeroes().filter(|&plan| self.can_succeed(plan)));
        self.queued.extend(plans.iter().copied());
        let entry = |plan| {
            Reverse((self.tries[plan], fastrand::u32(..), PlanId { module, function, plan }))
        };
        plans.into_iter().map(entry).collect()
    }
}

fn has_run(table: &Table, proof: &Proof, address: ElfAddress) -> bool {
    table.block_at(address).is_some_and(|block| proof.block(block).is_covered())
}
