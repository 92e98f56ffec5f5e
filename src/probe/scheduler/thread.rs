//! The probes on one thread, and when they move.
//!
//! A round is paid for afterwards: the next one lasts until the thread's account is out of debt.
//! Where probes cost too much just by being armed, rounds are short and the thread rests between.

use std::collections::VecDeque;
use std::io;

use super::round::Round;
use super::{Observer, ProbeTotals};
use crate::arch::address::RuntimeAddress;
use crate::capture::Sample;
use crate::os::clock::{MICROSECOND, MILLISECOND, SECOND};
use crate::os::process::{Schedule, Task};
use crate::probe::Provider;
use crate::probe::account::{Account, ProbeBudget};
use crate::probe::heat::Heat;
use crate::probe::planner::{Planner, Probe, ProbedThread, QUICK_MICROS};
use crate::recording::ModuleIndex;

/// The least and the most time between looks at a thread.
const SOONEST: u64 = 400 * MICROSECOND;
const LATEST: u64 = 100 * MILLISECOND;
/// The most for a thread that sleeps. A sample of it ends that wait.
const LATEST_ASLEEP: u64 = 500 * MILLISECOND;
/// How long to leave a thread alone after the kernel refused it all probes.
const RETRY: u64 = SECOND;
/// A round whose probes cost too much while armed ends once they have taken this many nanoseconds.
const MOST_STANDING_COST: f64 = 200.0 * MICROSECOND as f64;
/// A sample can show late that they lay beside hot code. If they have taken this many by then, the
/// thread rests until that is paid for.
const OVERRUN: f64 = 5.0 * MOST_STANDING_COST;
/// Probes beside hot code get this part of the income, and distort no share by more than that.
const HOT_PART: f64 = 0.2;
/// How many goals beside hot code a round passes over before it makes do with fewer probes.
const MOST_PASSED_OVER: usize = 16;
/// Moving the probes of a sleeping thread takes nothing from it, but is still work for sampcov.
const LEAST_DUTY: f64 = 0.15;
/// A timer that expires while the kernel handles a hit takes its sample within this many times the
/// cost of the hit.
const ECHO_HITS: f64 = 3.0;
const REMEMBERED_HITS: usize = 512;

/// What the scheduler lends to a thread.
pub(super) struct Context<'a, 'b> {
    pub provider: &'a mut dyn Provider,
    pub observer: &'b mut dyn Observer,
    pub budget: &'a ProbeBudget,
    pub totals: &'a mut ProbeTotals,
}

pub(super) struct ThreadProbes {
    task: Task,
    /// When it was chosen.
    since: u64,
    /// The modules with goals that its process has mapped.
    modules: Vec<ModuleIndex>,
    account: Account,
    heat: Heat,
    round: Round,
    /// For each of the latest hits, its address and when the kernel was busy with it.
    recent_hits: VecDeque<(RuntimeAddress, std::ops::Range<u64>)>,
    echo: u64,
    /// No probe goes beside hot code before this time.
    hot_after: u64,
    /// It has yet to pay for an `OVERRUN`.
    is_overdrawn: bool,
    /// The goals have changed, so the probes move even if the thread sleeps.
    must_move: bool,
    /// It ran for much of the last round. The kernel's account of it may lag.
    was_busy: bool,
    due: u64,
}

impl ThreadProbes {
    pub fn new(
        task: Task,
        modules: Vec<ModuleIndex>,
        (now, schedule): (u64, Schedule),
        budget: &ProbeBudget,
    ) -> Self {
        Self {
            task,
            since: now,
            modules,
            account: Account::open(now, schedule, budget),
            heat: Heat::near_running_code(&budget.costs),
            round: Round { start: now, ..Round::default() },
            recent_hits: VecDeque::new(),
            echo: (ECHO_HITS * (budget.costs.hit + budget.costs.disarm)) as u64,
            hot_after: 0,
            is_overdrawn: false,
            must_move: true,
            was_busy: false,
            due: 0,
        }
    }

    pub fn task(&self) -> Task {
        self.task
    }

    pub fn since(&self) -> u64 {
        self.since
    }

    pub fn due(&self) -> u64 {
        self.due
    }

    pub fn is_probing(&self) -> bool {
        !self.round.probes.is_empty()
    }

    pub fn retarget(&mut self, modules: Vec<ModuleIndex>) {
        (self.modules, self.must_move, self.due) = (modules, true, 0);
    }

    /// Brings the account up to date, and moves the probes if it is time.
    pub fn attend(&mut self, context: &mut Context, registers: usize) -> io::Result<()> {
        let now = context.provider.now();
        self.charge_standing_cost(now, context);
        let (age, mut result) = (now.saturating_sub(self.round.start), Ok(()));
        let pause = if self.is_probing() && self.is_asleep() && !self.was_busy && !self.must_move {
            (age / 3).min(LATEST_ASLEEP)
        } else if self.must_move || self.time_left(age, context.budget) == 0 {
            self.end_round(context);
            let is_in_debt = self.account.time_to_repay() > 0;
            self.is_overdrawn &= is_in_debt;
            let must_rest = self.is_overdrawn || is_in_debt && self.is_restless(context.budget);
            result = self.start_round(context, if must_rest { 0 } else { registers });
            if self.is_probing() || must_rest {
                self.time_left(0, context.budget).min(LATEST)
            } else {
                LATEST
            }
        } else {
            self.time_left(age, context.budget).min(LATEST)
        };
        let is_refused = result.is_err() && !self.is_probing();
        self.due = now + if is_refused { RETRY } else { pause.max(SOONEST) };
        result
    }

    /// Switches the probes off, passes on what they found, and pays for them.
    pub fn end_round(&mut self, context: &mut Context) {
        if !self.is_probing() {
            return;
        }
        let ran = context.provider.disarm(self.task);
        self.collect_hits(context.provider);
        let (now, costs) = (context.provider.now(), context.budget.costs);
        let probe_rate = context.observer.planner().probe_rate();
        let length = now.saturating_sub(self.round.start);
        if self.is_hot(self.heat.beside(self.round.addresses()), context.budget) {
            let income = HOT_PART * probe_rate * self.account.income();
            self.hot_after = now.saturating_add((self.round.standing_cost / income) as u64);
            self.is_overdrawn |= self.round.standing_cost > OVERRUN;
        }

        let next = Round { start: now, is_hurried: self.round.is_hurried, ..Round::default() };
        let round = std::mem::replace(&mut self.round, next);
        let (probes, hits) = (round.probes.len() as f64, round.hits.len() as f64);
        if !ran.is_zero() {
            let duty = ran.as_nanos() as f32 / length.max(1) as f32;
            context.observer.planner().thread_was_probed(self.task.tid, duty);
        }
        let hit_probes = round.settle(now, ran, context.observer);
        let duty = self.account.duty();
        let cost = (costs.round + probes * costs.placement) * duty.max(LEAST_DUTY)
            + hits * costs.hit
            + f64::from(hit_probes.fully) * costs.disarm;
        // At a low probe rate, the same cost holds the next round back for longer.
        self.account.pay(cost / probe_rate);
        context.totals.cost += cost;
        context.totals.hit += u64::from(hit_probes.once);
        context.totals.probed += ran;
        if !ran.is_zero() {
            context.observer.planner().end_round(ran, now, cost, duty);
        }
        self.was_busy = ran.as_nanos() as u64 > length / 3;
    }

    /// Keeps a sleeping thread from holding goals that another would reach.
    pub fn share_goals(&mut self, now: u64, planner: &mut Planner) {
        let sleeps = self.is_asleep() && now > self.round.start + LATEST / 4;
        if !self.round.shares_goals && (sleeps || planner.has_few_goals()) {
            self.release_goals(planner);
        }
    }

    /// Gives the goals back, with nothing learnt of them.
    pub fn release_goals(&mut self, planner: &mut Planner) {
        self.round.probes.iter().for_each(|(probe, _)| planner.release(probe));
        self.round.shares_goals = true;
    }

    /// Notes a timer's sample. Returns whether it stands for the time that a probe's hit took.
    pub fn sampled(&mut self, sample: &Sample, provider: &mut dyn Provider) -> bool {
        let Some(address) = sample.registers.ip() else { return false };
        self.collect_hits(provider);
        let mut near = self.recent_hits.iter().rev().take_while(|(_, busy)| busy.end > sample.time);
        let is_echo = near.any(|(hit, busy)| *hit == address && busy.start <= sample.time);
        if !is_echo {
            self.heat.sampled(address);
        }
        if self.is_asleep() || self.round.addresses().any(|probe| self.heat.reaches(probe, address))
        {
            self.due = self.due.min(sample.time);
        }
        is_echo
    }

    fn charge_standing_cost(&mut self, now: u64, context: &mut Context) {
        let schedule = context.provider.schedule(self.task);
        let schedule = schedule.unwrap_or(self.account.last_update().1);
        let stretch = self.account.update(now, schedule, context.budget);
        if self.is_probing() {
            let heat = self.heat.beside(self.round.addresses());
            let cost = self.account.standing_cost(&stretch, heat, &context.budget.costs);
            let probe_rate = context.observer.planner().probe_rate();
            self.account.pay(if self.is_restless(context.budget) {
                cost / probe_rate
            } else {
                cost
            });
            self.round.standing_cost += cost;
            context.totals.cost += cost;
        }
    }

    /// How much longer a round, or a rest, of this age is to last.
    fn time_left(&self, age: u64, budget: &ProbeBudget) -> u64 {
        let until_paid = self.account.time_to_repay();
        if !self.is_probing() {
            return until_paid;
        }
        let heat = self.heat.beside(self.round.addresses());
        let longest = if self.is_restless(budget) || self.is_hot(heat, budget) {
            let rate = self.account.standing_rate(heat, &budget.costs);
            return ((MOST_STANDING_COST - self.round.standing_cost) / rate) as u64;
        } else if self.round.is_hurried {
            (f64::from(QUICK_MICROS) * MICROSECOND as f64 / self.account.duty()) as u64
        } else {
            u64::MAX
        };
        until_paid.min(longest.saturating_sub(age))
    }

    fn start_round(&mut self, context: &mut Context, count: usize) -> io::Result<()> {
        let is_in_debt = self.round.is_hurried && self.account.time_to_repay() > 0;
        let probes = self.take_goals(context, count, is_in_debt);
        self.round = Round { probes, schedule: self.account.last_update().1, ..Round::default() };
        self.round.is_hurried = self.round.has_only_quick_goals() && !is_in_debt;
        self.must_move = false;

        let mut error = None;
        if self.is_probing() {
            let armed = context.provider.arm(self.task, &self.round.requests());
            for (probe, _) in self.round.probes.drain(armed.count..) {
                context.observer.planner().release(&probe);
            }
            context.totals.placed += u64::from(armed.placed);
            error = armed.error;
        }
        if !self.is_probing() {
            context.provider.leave(self.task);
        }
        self.round.start = context.provider.now();
        error.map_or(Ok(()), Err)
    }

    /// The best goals that the thread can afford, each with its address in the process.
    fn take_goals(
        &mut self,
        context: &mut Context,
        count: usize,
        in_debt: bool,
    ) -> Vec<(Probe, RuntimeAddress)> {
        let avoids_heat = context.provider.now() < self.hot_after;
        let (mut taken, mut passed_over) = (Vec::new(), Vec::new());
        while taken.len() < count && passed_over.len() < MOST_PASSED_OVER {
            let thread = ProbedThread { tid: self.task.tid, modules: &self.modules, in_debt };
            let probes = context.observer.planner().take(&thread, count - taken.len());
            if probes.is_empty() {
                break;
            }
            for probe in probes {
                match context.observer.locate(self.task.pid, probe.module, probe.address) {
                    Some(at)
                        if !avoids_heat || !self.is_hot(self.heat.beside([at]), context.budget) =>
                    {
                        taken.push((probe, at))
                    }
                    Some(_) => passed_over.push(probe),
                    None => {
                        self.modules.retain(|&module| module != probe.module);
                        passed_over.push(probe);
                    }
                }
            }
        }
        passed_over.iter().for_each(|probe| context.observer.planner().release(probe));
        taken
    }

    fn collect_hits(&mut self, provider: &mut dyn Provider) {
        for hit in provider.hits(self.task) {
            if self.recent_hits.len() == REMEMBERED_HITS {
                self.recent_hits.pop_front();
            }
            self.recent_hits
                .extend(hit.registers.ip().map(|at| (at, hit.time..hit.time + self.echo)));
            self.round.hits.push(hit);
        }
    }

    /// Whether the thread had not run in this round when it was last looked at.
    fn is_asleep(&self) -> bool {
        let (time, schedule) = self.account.last_update();
        time > self.round.start && schedule == self.round.schedule
    }

    /// Whether it switches so often that any armed probe takes much of its income.
    fn is_restless(&self, budget: &ProbeBudget) -> bool {
        self.account.standing_rate(0.0, &budget.costs) > self.account.income() / 2.0
    }

    /// Whether probes beside this share of the thread's time take more than their part.
    fn is_hot(&self, heat: f64, budget: &ProbeBudget) -> bool {
        heat * budget.costs.beside * self.account.duty() > HOT_PART * self.account.income()
    }
}
