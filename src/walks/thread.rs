//! The ordered probes on one thread: one plan at a time, as its account allows.
//!
//! The probes of a group are switched on and off together, and share a ring that holds all their
//! hits. So the hits are the thread's passes in order, until one probe has had its last.

use std::collections::VecDeque;
use std::io;

use super::goals::{Attempt, Goals, PlanId};
use crate::arch::Registers;
use crate::arch::address::RuntimeAddress;
use crate::capture::Sample;
use crate::os::clock::{MICROSECOND, MILLISECOND, SECOND};
use crate::os::process::{Schedule, Task};
use crate::probe::account::{Account, ProbeBudget};
use crate::probe::breakpoints::Breakpoints;
use crate::probe::heat::Heat;
use crate::probe::scheduler::ProbeTotals;
use crate::probe::{Provider, Request};
use crate::watch::WatchObserver;

/// A plan's first round has this many passes and lasts this long. Both double with each of its next
/// few tries, as what is left is rarer.
const FIRST_PASSES: u32 = 6;
const FIRST_PATIENCE: u64 = 5 * MILLISECOND;
const MOST_DOUBLINGS: u32 = 3;
/// A thread that sleeps keeps its probes for this long.
const PATIENCE_ASLEEP: u64 = 500 * MILLISECOND;
/// A round ends once its probes have taken this many nanoseconds without being hit.
const MOST_STANDING_COST: f64 = 200.0 * MICROSECOND as f64;
/// A round may begin this long before the last is paid for, so that waiting wastes no income.
const ADVANCE: u64 = 10 * MILLISECOND;
/// The least and the most time between looks at a thread. It keeps no events over a longer rest.
const SOONEST: u64 = 400 * MICROSECOND;
const LATEST: u64 = 50 * MILLISECOND;
/// How many plans are tried in search of one whose code the process has.
const MOST_ATTEMPTS: usize = 8;
/// A timer that expires during a hit takes its sample within this many times the cost of the hit.
const ECHO_HITS: f64 = 3.0;
const REMEMBERED_HITS: usize = 512;

/// What `OrderedProbes` lends to a thread.
pub(super) struct Context<'a> {
    pub provider: &'a mut Breakpoints,
    pub observer: &'a mut dyn WatchObserver,
    pub totals: &'a mut ProbeTotals,
    pub sequences: &'a mut Vec<Sequence>,
}

/// The exact part of a round's hits, each with the index of its probe.
pub(super) struct Sequence {
    pub task: Task,
    pub plan: PlanId,
    pub time: std::ops::Range<u64>,
    pub hits: Vec<(usize, Registers)>,
}

struct Round {
    plan: PlanId,
    addresses: Vec<RuntimeAddress>,
    passes: u32,
    start: u64,
    patience: u64,
    schedule: Schedule,
    hits: Vec<Sample>,
    standing_cost: f64,
}

pub(super) struct ThreadProbes {
    task: Task,
    budget: ProbeBudget,
    account: Account,
    heat: Heat,
    round: Option<Round>,
    /// It has events, which cost at each context switch even while they are off.
    has_events: bool,
    recent_hits: VecDeque<(Option<RuntimeAddress>, u64)>,
    pub due: u64,
}

impl ThreadProbes {
    pub fn new(task: Task, provider: &dyn Provider, budget: ProbeBudget) -> Option<Self> {
        let account = Account::open(provider.now(), provider.schedule(task)?, &budget);
        let (heat, recent_hits) = (Heat::near_running_code(&budget.costs), VecDeque::new());
        Some(Self {
            task,
            budget,
            account,
            heat,
            round: None,
            has_events: false,
            recent_hits,
            due: 0,
        })
    }

    /// The time since the last turn has paid for other probes, so it earns nothing here.
    pub fn resume(&mut self, provider: &dyn Provider) {
        if let Some(schedule) = provider.schedule(self.task) {
            self.account.update(
                provider.now(),
                schedule,
                &ProbeBudget { part: 0.0, ..self.budget },
            );
        }
        self.due = 0;
    }

    /// Ends the round if it is over, and starts the next if the thread can afford that.
    pub fn attend(
        &mut self,
        context: &mut Context,
        goals: &mut Goals,
        budget: ProbeBudget,
    ) -> io::Result<()> {
        self.budget = budget;
        let (now, schedule) = self.charge_standing_cost(context);
        self.collect_hits(context.provider);
        if let Some(round) = &self.round {
            let age = now.saturating_sub(round.start);
            let is_asleep = schedule == round.schedule && round.hits.is_empty();
            let patience = if is_asleep { PATIENCE_ASLEEP } else { round.patience };
            if age < patience
                && round.standing_cost < MOST_STANDING_COST
                && round.exact_hits().is_none()
            {
                self.due = now + age.min(patience - age).clamp(SOONEST, LATEST);
                return Ok(());
            }
            self.end_round(context);
        }
        let rest = self.account.time_to_repay().saturating_sub(ADVANCE);
        let result = if rest == 0 { self.start_round(context, goals) } else { Ok(()) };
        let pause = match (&self.round, &result) {
            (Some(_), _) => SOONEST,
            (None, Err(_)) => SECOND,
            (None, Ok(())) if rest == 0 => LATEST,
            (None, Ok(())) => rest.clamp(SOONEST, LATEST),
        };
        if pause >= LATEST {
            self.leave(context);
        }
        self.due = now + pause;
        result
    }

    /// Takes the probes off, and keeps their hits.
    pub fn leave(&mut self, context: &mut Context) {
        self.end_round(context);
        context.provider.leave(self.task);
        self.has_events = false;
    }

    /// Notes a timer's sample. Returns whether it stands for the time that a hit took.
    pub fn sampled(&mut self, sample: &Sample, provider: &mut dyn Provider) -> bool {
        self.collect_hits(provider);
        let echo = (ECHO_HITS * (self.budget.costs.hit + self.budget.costs.disarm)) as u64;
        let mut near = self.recent_hits.iter().rev().take_while(|it| it.1 + echo > sample.time);
        let is_echo = near.any(|&(at, time)| at == sample.registers.ip() && time <= sample.time);
        sample.registers.ip().filter(|_| !is_echo).inspect(|&at| self.heat.sampled(at));
        is_echo
    }

    fn charge_standing_cost(&mut self, context: &mut Context) -> (u64, Schedule) {
        let now = context.provider.now();
        let schedule = context.provider.schedule(self.task).unwrap_or(self.account.last_update().1);
        let stretch = self.account.update(now, schedule, &self.budget);
        if self.has_events {
            let heat =
                self.heat.beside(self.round.iter().flat_map(|it| it.addresses.iter().copied()));
            let cost = self.account.standing_cost(&stretch, heat, &self.budget.costs);
            self.round.iter_mut().for_each(|round| round.standing_cost += cost);
            self.pay(cost, context.totals);
        }
        (now, schedule)
    }

    fn start_round(&mut self, context: &mut Context, goals: &mut Goals) -> io::Result<()> {
        let place = |attempt: Attempt| {
            let locate = |&at| context.observer.locate(self.task.pid, attempt.id.module, at);
            Some((attempt.addresses.iter().map(locate).collect::<Option<Vec<_>>>()?, attempt))
        };
        let mut attempts = std::iter::from_fn(|| goals.attempt()).take(MOST_ATTEMPTS);
        let Some((addresses, attempt)) = attempts.find_map(place) else { return Ok(()) };
        let doublings = attempt.tries.min(MOST_DOUBLINGS);
        let passes = (FIRST_PASSES << doublings).min(context.provider.most_passes(self.task));
        let request = |&address| Request { address, passes, stack_bytes: 0 };
        let start = context.provider.now();
        let armed = context.provider.arm(self.task, &Vec::from_iter(addresses.iter().map(request)));
        let costs = self.budget.costs;
        self.pay(costs.round + addresses.len() as f64 * costs.placement, context.totals);
        (self.has_events, context.totals.placed) =
            (true, context.totals.placed + u64::from(armed.placed));
        // With a probe missing, no hit would be known to follow another.
        if let Some(error) = armed.error {
            return Err(error);
        }
        self.round = Some(Round {
            plan: attempt.id,
            addresses,
            passes,
            start,
            patience: FIRST_PATIENCE << doublings,
            schedule: self.account.last_update().1,
            hits: Vec::new(),
            standing_cost: 0.0,
        });
        Ok(())
    }

    fn end_round(&mut self, context: &mut Context) {
        if self.round.is_none() {
            return;
        }
        context.provider.disarm(self.task);
        self.collect_hits(context.provider);
        let Some(round) = self.round.take() else { return };
        let counts = Vec::from_iter(round.addresses.iter().map(|&address| {
            round.hits.iter().filter(|hit| hit.registers.ip() == Some(address)).count() as u32
        }));
        let (spent, costs) =
            (counts.iter().filter(|&&it| it >= round.passes).count(), self.budget.costs);
        self.pay(round.hits.len() as f64 * costs.hit + spent as f64 * costs.disarm, context.totals);
        context.totals.hit += counts.iter().filter(|&&it| it > 0).count() as u64;
        round.hits.iter().for_each(|hit| context.observer.hit(hit, None));

        let exact = &round.hits[..round.exact_hits().unwrap_or(round.hits.len())];
        if let Some(last) = exact.last() {
            let hits =
                exact.iter().map_while(|hit| Some((round.probe_of(hit)?, hit.registers))).collect();
            let time = round.start..last.time;
            context.sequences.push(Sequence { task: self.task, plan: round.plan, time, hits });
        }
    }

    fn pay(&mut self, cost: f64, totals: &mut ProbeTotals) {
        self.account.pay(cost);
        totals.cost += cost;
    }

    fn collect_hits(&mut self, provider: &mut dyn Provider) {
        let Some(round) = &mut self.round else { return };
        for hit in provider.hits(self.task) {
            if self.recent_hits.len() == REMEMBERED_HITS {
                self.recent_hits.pop_front();
            }
            self.recent_hits.push_back((hit.registers.ip(), hit.time));
            round.hits.push(hit);
        }
    }
}

impl Round {
    fn probe_of(&self, hit: &Sample) -> Option<usize> {
        self.addresses.iter().position(|&address| hit.registers.ip() == Some(address))
    }

    /// How many hits there were up to the last one of some probe. `None` while all have passes left.
    fn exact_hits(&self) -> Option<usize> {
        let mut counts = vec![0; self.addresses.len()];
        let is_last = |hit| {
            self.probe_of(hit).is_none_or(|probe| {
                counts[probe] += 1;
                counts[probe] == self.passes
            })
        };
        self.hits.iter().position(is_last).map(|last| last + 1)
    }
}
