//! Shares the debug registers and one budget among moving probes, ordered probes and watches.

use std::time::Duration;

use super::Settings;
use crate::arch::DEBUG_REGISTERS;
use crate::arch::address::ElfAddress;
use crate::budget::Budget;
use crate::capture::{Cause, Event};
use crate::intake::{CodeChange, Intake};
use crate::os::clock;
use crate::os::process::Task;
use crate::os::watchdog::{self, Trips};
use crate::probe::account::ProbeBudget;
use crate::probe::breakpoints::{self, Breakpoints};
use crate::probe::obstacles;
use crate::probe::scheduler::{Observer, ProbeTotals, Scheduler};
use crate::recording::{ModuleIndex, TrapFact};
use crate::text::notice::Notice;
use crate::walks::{Goals, OrderedProbes};
use crate::watch::place::Found;
use crate::watch::{Hit, WatchObserver, Watches};

pub struct Probing {
    /// What probes may spend, or why there can be none.
    budget: Result<ProbeBudget, Notice>,
    /// `None` if only watches are wanted.
    scheduler: Option<Scheduler<Breakpoints>>,
    watches: Watches<Breakpoints>,
    /// Both are for `--criteria`, where no tracer follows the calls. Inference needs no probes.
    goals: Option<Goals>,
    ordered: Option<OrderedProbes>,
    trips: Trips,
    /// Probes were wanted, and the back end has them.
    is_expected: bool,
    is_detached: bool,
}

impl Probing {
    /// `budget` is that of the perf back end, if that is in use.
    pub fn new(budget: Option<Budget>, settings: &Settings, goals: Option<Goals>) -> Self {
        let discovers = settings.probes;
        let is_expected = (discovers || settings.ordered_probes) && budget.is_some();
        let trapped_watches = if settings.exact { settings.watches.len() } else { 0 };
        let budget = budget.ok_or_else(|| {
            Notice::new(
                "the ptrace back end has no probes",
                "`sampcov doctor` says how to get perf",
            )
        });
        let budget = budget.and_then(|budget| {
            watchdog::check()?;
            let costs = breakpoints::measure_costs(&budget.costs);
            let costs = costs.map_err(|error| obstacles::explain_any(&error, false))?;
            Ok(ProbeBudget::new(budget, costs))
        });
        let scheduler = budget.as_ref().ok().filter(|_| discovers);
        let scheduler = scheduler.map(|&budget| Scheduler::new(Breakpoints::default(), budget));
        Self {
            ordered: settings.ordered_probes.then(|| OrderedProbes::new(settings.exact)),
            goals,
            budget,
            scheduler,
            watches: Watches::new(Breakpoints::default(), trapped_watches),
            trips: Trips::default(),
            is_expected,
            is_detached: false,
        }
    }

    /// Why there can be no probes or watches.
    fn obstacle(&self) -> Option<&Notice> {
        self.budget.as_ref().err()
    }

    pub fn totals(&self) -> ProbeTotals {
        let mut totals = self.scheduler.as_ref().map(Scheduler::totals).unwrap_or_default();
        let ordered = self.ordered.as_ref().map(OrderedProbes::totals).unwrap_or_default();
        totals.cost += self.watches.cost() + ordered.cost;
        (totals.placed, totals.hit) = (totals.placed + ordered.placed, totals.hit + ordered.hit);
        totals
    }

    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        let obstacle = self.obstacle().filter(|_| self.is_expected);
        self.scheduler
            .iter()
            .flat_map(Scheduler::notices)
            .chain(self.watches.notices())
            .chain(self.ordered.iter().flat_map(OrderedProbes::notices))
            .chain(obstacle)
    }

    pub fn goals(&mut self) -> Option<&mut Goals> {
        self.goals.as_mut()
    }

    pub fn is_watching(&self) -> bool {
        self.watches.registers() > 0
    }

    /// Passes an event of the capture to the intake, and has the probes follow what it says.
    pub fn take(&mut self, event: &Event, intake: &mut Intake) -> CodeChange {
        // The last hits of a thread or a program are read while its code is still known.
        let mut is_echo = false;
        match *event {
            Event::Sample(ref sample) if matches!(sample.cause, Cause::Running { .. }) => {
                self.watches.sampled(sample);
                is_echo = self.scheduler.as_mut().is_some_and(|it| it.sampled(sample));
                is_echo |= self.ordered.as_mut().is_some_and(|it| it.sampled(sample));
            }
            Event::Exited(task) if !self.is_detached => {
                self.watches.thread_exited(task, intake);
                self.with_scheduler(|it| it.leave(intake, |other| other == task));
                self.with_ordered(|it, _| it.leave(intake, |other| other == task));
            }
            Event::Executed { pid } => record(self.watches.program_replaced(pid, intake), intake),
            _ => {}
        }
        let change = intake.take(event, is_echo);
        match (event, change) {
            (&Event::Mapped { pid, .. } | &Event::Executed { pid }, CodeChange::Replaced) => {
                self.watches.abandon(pid, intake.trust());
                self.with_scheduler(|it| it.abandon(pid, intake.planner()));
                self.with_ordered(|it, _| it.abandon(pid));
            }
            (&Event::Mapped { pid, .. }, CodeChange::Added) | (&Event::Followed { pid, .. }, _) => {
                self.with_scheduler(|it| it.retarget(intake, |task| task.pid == pid));
            }
            (Event::Confirmed { .. }, _) => self.confirm(intake),
            _ => {}
        }
        change
    }

    /// Has all probes move soon, since the planner has other goals.
    pub fn retarget(&mut self, intake: &mut Intake) {
        self.with_scheduler(|it| it.retarget(intake, |_| true));
    }

    pub fn add_spots(
        &mut self,
        index: usize,
        module: ModuleIndex,
        found: Found,
        intake: &mut Intake,
    ) {
        self.watches.add(index, &mut intake.recorder_mut().run_mut().watches[index], module, found);
    }

    pub fn watched_addresses(&self, module: ModuleIndex) -> Vec<ElfAddress> {
        self.watches.addresses(module)
    }

    /// Ends the watches that a trap's hit settles.
    pub fn trapped(
        &mut self,
        task: Task,
        module: ModuleIndex,
        fact: TrapFact,
        intake: &mut Intake,
    ) {
        let table = intake.recorder().modules()[module.index()].table.as_deref();
        if let Some(table) = table.filter(|_| self.is_watching()) {
            record(self.watches.trapped((task, clock::now()), (module, table), fact), intake);
        }
    }

    /// Tells the accounts of a change in the time between samples.
    pub fn set_timer_period(&mut self, period: u64) {
        if let Ok(probes) = &mut self.budget {
            probes.budget.period = period;
        }
    }

    /// Chooses the threads that get probes and watches.
    pub fn choose_threads(&mut self, intake: &mut Intake) {
        self.note_watched(intake);
        if self.trips.happened() {
            self.watches.note_interruption();
            self.leave(intake);
        }
        if let (Ok(_), Err(failure)) = (&self.budget, watchdog::check()) {
            self.leave(intake);
            self.budget = Err(failure);
        }
        let Some(budget) = self.shared_budget().filter(|_| !self.is_detached) else { return };
        let (ranked, mut registers) =
            (intake.recorder().ranked_threads(), self.watches.registers());
        let (has_rivals, has_watches) = (self.scheduler.is_some(), self.is_watching());
        self.with_ordered(|ordered, goals| {
            ordered.take_turns(goals, has_rivals, has_watches, intake);
            ordered.choose(&ranked, intake, budget);
            registers = if ordered.has_turn() { DEBUG_REGISTERS } else { registers };
        });
        self.with_scheduler(|scheduler| {
            scheduler.set_budget(budget);
            scheduler.reserve(registers, intake);
            scheduler.choose(&ranked, intake);
        });
        self.watches.choose(&ranked, intake, &ProbeBudget { has_reserve: true, ..budget });
        self.confirm(intake);
    }

    /// Passes on the hits that are now known to lie in the code that they were meant for.
    fn confirm(&mut self, intake: &mut Intake) {
        record(self.watches.confirm(intake.trust()), intake);
        self.with_ordered(|ordered, goals| ordered.confirm(goals, intake));
    }

    /// When `step` should next be called.
    pub fn next_due(&self) -> u64 {
        let ordered = self.ordered.as_ref().map_or(u64::MAX, OrderedProbes::next_due);
        let scheduler = self.scheduler.as_ref().map_or(u64::MAX, Scheduler::next_due);
        scheduler.min(ordered).min(self.watches.next_due())
    }

    pub fn step(&mut self, intake: &mut Intake) {
        self.with_scheduler(|it| it.step(intake));
        if let Some(budget) = self.shared_budget() {
            self.with_ordered(|ordered, goals| ordered.step(goals, intake, budget));
        }
        if let Some(budget) =
            self.shared_budget().filter(|_| self.watches.next_due() <= clock::now())
        {
            self.note_watched(intake);
            self.watches.step(intake, &ProbeBudget { has_reserve: true, ..budget });
        }
    }

    /// Takes everything off the target for good, and passes on the last hits.
    pub fn detach(&mut self, intake: &mut Intake) {
        self.note_watched(intake);
        self.leave(intake);
        self.confirm(intake);
        self.is_detached = true;
    }

    fn leave(&mut self, intake: &mut Intake) {
        self.watches.leave(intake, |_| true);
        self.with_scheduler(|it| it.leave(intake, |_| true));
        self.with_ordered(|it, _| it.leave(intake, |_| true));
    }

    /// Says in the recording what keeps each place from being watched.
    pub fn explain_watches(&self, intake: &mut Intake) {
        let (run, modules) = intake.recorder_mut().run_and_modules();
        self.watches.explain(&mut run.watches, modules, self.obstacle());
    }

    /// Extends the time for which each thread has been watched without a gap.
    fn note_watched(&self, intake: &mut Intake) {
        let (now, recorder) = (clock::now(), intake.recorder_mut());
        for (watch, task, since) in self.watches.watching().filter(|_| !self.trips.is_pending()) {
            let time = Duration::from_nanos(now.saturating_sub(since.max(recorder.start())));
            recorder.note_watched(watch, task, time);
        }
    }

    /// What the scheduler and the watches may each spend.
    fn shared_budget(&self) -> Option<ProbeBudget> {
        let has_room_for_both = (1..DEBUG_REGISTERS).contains(&self.watches.registers());
        let part = if self.scheduler.is_some() && has_room_for_both { 0.5 } else { 1.0 };
        Some(ProbeBudget { part, ..*self.budget.as_ref().ok()? })
    }

    fn with_ordered(&mut self, job: impl FnOnce(&mut OrderedProbes, &mut Goals)) {
        if let Some((ordered, goals)) = self.ordered.as_mut().zip(self.goals.as_mut()) {
            job(ordered, goals);
        }
    }

    fn with_scheduler(&mut self, job: impl FnOnce(&mut Scheduler<Breakpoints>)) {
        if let Some(scheduler) = &mut self.scheduler {
            job(scheduler);
        }
    }
}

fn record(hits: Vec<Hit>, intake: &mut Intake) {
    hits.iter().for_each(|hit| intake.record_watch_hit(hit));
}
