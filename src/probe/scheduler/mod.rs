//! Chooses the threads that get probes, and moves each thread's probes as often as its account
//! allows. No system calls: `benches/replay` runs this same code on a trace.

mod round;
#[cfg(test)]
mod tests;
mod thread;

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashMap;

use self::thread::{Context, ThreadProbes};
use super::account::ProbeBudget;
use super::planner::Planner;
use super::{Provider, obstacles};
use crate::arch::DEBUG_REGISTERS;
use crate::arch::address::{ElfAddress, RuntimeAddress};
use crate::capture::Sample;
use crate::os::clock::{MILLISECOND, SECOND};
use crate::os::process::Task;
use crate::recording::ModuleIndex;
use crate::text::notice::Notice;

/// Each probed thread takes five descriptors and a ring of locked memory.
const MOST_THREADS: usize = 64;
/// A thread has been seen lately if that was within this long.
const LATELY: u64 = 5 * SECOND;
/// Where there are too many threads, each keeps its probes for at least this long.
const TURN: u64 = 500 * MILLISECOND;

/// What the scheduler needs to know of the target's code, and where it sends hits.
pub trait Observer {
    fn planner(&mut self) -> &mut Planner;

    /// Where a process has this instruction, if that is known for sure.
    fn locate(&self, pid: i32, module: ModuleIndex, address: ElfAddress) -> Option<RuntimeAddress>;

    /// `period` is about how many microseconds pass between runs of the code that was hit.
    fn hit(&mut self, hit: &Sample, period: Option<u32>);
}

/// What probes have done so far, on all threads.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProbeTotals {
    pub placed: u64,
    pub hit: u64,
    /// The CPU time of threads while they had probes.
    pub probed: Duration,
    /// The nanoseconds that probes have taken from threads.
    pub cost: f64,
}

pub struct Scheduler<P> {
    provider: P,
    budget: ProbeBudget,
    /// How many of each thread's debug registers are not needed for watches.
    registers: usize,
    threads: Vec<ThreadProbes>,
    totals: ProbeTotals,
    notices: BTreeSet<Notice>,
}

impl<P: Provider> Scheduler<P> {
    pub fn new(provider: P, budget: ProbeBudget) -> Self {
        let (threads, totals, notices) = Default::default();
        Self { provider, budget, registers: DEBUG_REGISTERS, threads, totals, notices }
    }

    pub fn provider(&mut self) -> &mut P {
        &mut self.provider
    }

    pub fn totals(&self) -> ProbeTotals {
        self.totals
    }

    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.notices.iter()
    }

    pub fn set_budget(&mut self, budget: ProbeBudget) {
        self.budget = budget;
    }

    /// Leaves this many registers of each thread to watches, from now on.
    pub fn reserve(&mut self, registers: usize, observer: &mut dyn Observer) {
        let left = DEBUG_REGISTERS.saturating_sub(registers);
        if std::mem::replace(&mut self.registers, left) > left {
            self.leave(observer, |_| true);
        }
    }

    /// Probes the threads that were seen in scope most lately, in turns if they are too many.
    /// `ranked` has each live thread with that time, latest first.
    pub fn choose(&mut self, ranked: &[(Task, u64)], observer: &mut dyn Observer) {
        let now = self.provider.now();
        let since = FxHashMap::from_iter(self.threads.iter().map(|it| (it.task(), it.since())));
        let seen_lately = ranked.partition_point(|&(_, seen)| seen > 0 && seen + LATELY > now);
        // A quiet thread may give no sample at all, so spare places go to threads that gave none.
        let wanted = ranked.iter().take(seen_lately.max(MOST_THREADS));
        let newcomers = wanted.filter(|(task, _)| !since.contains_key(task));
        let with_code = |&(task, _): &(Task, u64)| {
            let modules = modules_of(task.pid, observer);
            (!modules.is_empty()).then_some((task, modules))
        };
        let newcomers = Vec::from_iter(newcomers.filter_map(with_code).take(MOST_THREADS));

        // The threads that were seen longest ago give way first, half of them at a time at most.
        let surplus = (self.threads.len() + newcomers.len()).saturating_sub(MOST_THREADS);
        let has_had_turn = |task: &Task| since.get(task).is_some_and(|since| since + TURN < now);
        let leaving = ranked.iter().rev().map(|&(task, _)| task).filter(has_had_turn);
        let leaving = Vec::from_iter(leaving.take(surplus.min(MOST_THREADS / 2)));
        self.leave(observer, |task| leaving.contains(&task));

        for (task, modules) in newcomers.into_iter().take(MOST_THREADS - self.threads.len()) {
            if let Some(schedule) = self.provider.schedule(task) {
                self.threads.push(ThreadProbes::new(task, modules, (now, schedule), &self.budget));
            }
        }
    }

    /// Has the probes of these threads move soon, since their code or the goals have changed.
    pub fn retarget(&mut self, observer: &mut dyn Observer, which: impl Fn(Task) -> bool) {
        for thread in self.threads.iter_mut().filter(|thread| which(thread.task())) {
            thread.retarget(modules_of(thread.task().pid, observer));
        }
    }

    /// When `step` should next be called.
    pub fn next_due(&self) -> u64 {
        self.threads.iter().map(ThreadProbes::due).min().unwrap_or(u64::MAX)
    }

    /// Looks at each thread that is due, and moves its probes if it can afford that.
    pub fn step(&mut self, observer: &mut dyn Observer) {
        let now = self.provider.now();
        let Self { provider, budget, registers, threads, totals, notices } = self;
        let mut context = Context { provider, observer, budget, totals };
        for thread in threads {
            if thread.due() <= now
                && let Err(error) = thread.attend(&mut context, *registers)
            {
                notices.extend(obstacles::explain(&error, thread.is_probing()));
            }
            thread.share_goals(now, context.observer.planner());
        }
    }

    /// Takes a timer's sample as a sign of where and that its thread is at work. Returns whether
    /// the sample stands for the time that a probe's hit took.
    pub fn sampled(&mut self, sample: &Sample) -> bool {
        let thread = self.threads.iter_mut().find(|thread| thread.task() == sample.task);
        thread.is_some_and(|thread| thread.sampled(sample, &mut self.provider))
    }

    /// Takes the probes off these threads, and passes on their last hits.
    pub fn leave(&mut self, observer: &mut dyn Observer, which: impl Fn(Task) -> bool) {
        let Self { provider, budget, threads, totals, .. } = self;
        let mut context = Context { provider, observer, budget, totals };
        for mut thread in threads.extract_if(.., |thread| which(thread.task())) {
            thread.end_round(&mut context);
            context.provider.leave(thread.task());
        }
    }

    /// Takes the probes off a process whose code has changed under them, and ignores their hits.
    pub fn abandon(&mut self, pid: i32, planner: &mut Planner) {
        for mut thread in self.threads.extract_if(.., |thread| thread.task().pid == pid) {
            thread.release_goals(planner);
            self.provider.leave(thread.task());
        }
    }
}

/// The modules with goals that the process has mapped.
fn modules_of(pid: i32, observer: &mut dyn Observer) -> Vec<ModuleIndex> {
    let modules = Vec::from_iter(observer.planner().modules());
    let mapped =
        modules.into_iter().filter(|&(module, at)| observer.locate(pid, module, at).is_some());
    mapped.map(|(module, _)| module).collect()
}
