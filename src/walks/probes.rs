//! Chooses the threads that get ordered probes, and when. A plan may need all of a thread's debug
//! registers, so these probes take turns with the ordinary ones.

use std::collections::{BTreeMap, BTreeSet};

use super::Goals;
use super::thread::{Context, Sequence, ThreadProbes};
use crate::capture::Sample;
use crate::os::clock::{self, MILLISECOND};
use crate::os::process::Task;
use crate::probe::account::ProbeBudget;
use crate::probe::breakpoints::Breakpoints;
use crate::probe::scheduler::ProbeTotals;
use crate::probe::{Provider, obstacles};
use crate::text::notice::Notice;
use crate::watch::WatchObserver;

/// Each takes five descriptors and a ring of locked memory.
const MOST_THREADS: usize = 16;
/// The part of their turn's income that these probes spend. The rest pays for the last round of the
/// others, whose accounts end with their turn.
const PART: f64 = 0.85;
const OWN_TURN: u64 = 300 * MILLISECOND;
const OTHERS_TURN: u64 = 200 * MILLISECOND;

#[derive(Default)]
pub struct OrderedProbes {
    provider: Breakpoints,
    threads: BTreeMap<Task, ThreadProbes>,
    has_turn: bool,
    turn_ends: u64,
    /// Hits that may yet turn out to lie in other code.
    unconfirmed: Vec<Sequence>,
    /// The target has uprobes, and the kernel repeats an instruction whose uprobe is being removed.
    may_repeat: bool,
    totals: ProbeTotals,
    notices: BTreeSet<Notice>,
}

impl OrderedProbes {
    pub fn new(has_uprobes: bool) -> Self {
        Self { may_repeat: has_uprobes, ..Self::default() }
    }

    pub fn totals(&self) -> ProbeTotals {
        self.totals
    }

    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.notices.iter()
    }

    pub fn has_turn(&self) -> bool {
        self.has_turn
    }

    /// Passes the turn on if it is time. Other probes must then leave the registers if `has_turn`.
    pub fn take_turns(
        &mut self,
        goals: &Goals,
        has_rivals: bool,
        has_watches: bool,
        observer: &mut dyn WatchObserver,
    ) {
        let (now, is_needed) = (clock::now(), goals.has_plans());
        if is_needed && has_watches {
            self.notices.insert(Notice::new(
                "--criteria had no probes of its own while a watch was waiting",
                "record without --watch",
            ));
        }
        let is_due = !has_rivals || self.has_turn == (now < self.turn_ends);
        let has_turn = is_needed && !has_watches && is_due;
        if has_turn == std::mem::replace(&mut self.has_turn, has_turn) {
            return;
        }
        self.turn_ends = now + if has_turn { OWN_TURN } else { OTHERS_TURN };
        if has_turn {
            self.threads.values_mut().for_each(|thread| thread.resume(&self.provider));
        } else {
            self.pause(observer, |_| true);
        }
    }

    /// Probes the threads that were in scope most lately. `ranked` has each with that time.
    pub fn choose(
        &mut self,
        ranked: &[(Task, u64)],
        observer: &mut dyn WatchObserver,
        budget: ProbeBudget,
    ) {
        if !self.has_turn {
            return;
        }
        let chosen = Vec::from_iter(ranked.iter().take(MOST_THREADS).map(|it| it.0));
        self.leave(observer, |task| !chosen.contains(&task));
        for task in chosen {
            if !self.threads.contains_key(&task) {
                self.threads
                    .extend(ThreadProbes::new(task, &self.provider, budget).map(|it| (task, it)));
            }
        }
    }

    /// When `step` should next be called.
    pub fn next_due(&self) -> u64 {
        self.threads.values().filter(|_| self.has_turn).map(|it| it.due).min().unwrap_or(u64::MAX)
    }

    pub fn step(
        &mut self,
        goals: &mut Goals,
        observer: &mut dyn WatchObserver,
        budget: ProbeBudget,
    ) {
        let Self { provider, threads, unconfirmed, totals, notices, has_turn, .. } = self;
        let (now, budget) = (provider.now(), ProbeBudget { part: PART * budget.part, ..budget });
        let mut context = Context { provider, observer, totals, sequences: unconfirmed };
        for thread in threads.values_mut().filter(|thread| *has_turn && thread.due <= now) {
            if let Err(error) = thread.attend(&mut context, goals, budget) {
                notices.extend(obstacles::explain(&error, true));
            }
        }
    }

    /// Notes a timer's sample. Returns whether it stands for the time that a hit took.
    pub fn sampled(&mut self, sample: &Sample) -> bool {
        self.threads.get_mut(&sample.task).is_some_and(|it| it.sampled(sample, &mut self.provider))
    }

    /// Takes the probes off these threads, and keeps their hits.
    pub fn leave(&mut self, observer: &mut dyn WatchObserver, which: impl Fn(Task) -> bool) {
        self.pause(observer, &which);
        self.threads.retain(|&task, _| !which(task));
    }

    /// The same, but the threads keep their debts.
    fn pause(&mut self, observer: &mut dyn WatchObserver, which: impl Fn(Task) -> bool) {
        let Self { provider, threads, unconfirmed, totals, .. } = self;
        let mut context = Context { provider, observer, totals, sequences: unconfirmed };
        threads.iter_mut().filter(|it| which(*it.0)).for_each(|(_, it)| it.leave(&mut context));
    }

    /// The process has other code now where its probes may lie, so their latest hits are void.
    pub fn abandon(&mut self, pid: i32) {
        for (task, _) in self.threads.extract_if(.., |task, _| task.pid == pid) {
            self.provider.leave(task);
        }
        self.unconfirmed.retain(|sequence| sequence.task.pid != pid);
    }

    /// Passes on the hits whose code is now sure.
    pub fn confirm(&mut self, goals: &mut Goals, observer: &dyn WatchObserver) {
        let trust = observer.trust();
        for sequence in self.unconfirmed.extract_if(.., |it| trust.is_confirmed(it.time.end)) {
            let Sequence { task, plan, time, hits } = sequence;
            if observer.is_program(plan.module) || trust.knows_libraries(task.pid, time.start) {
                for part in hits.chunk_by(|one, next| !self.may_repeat || one != next) {
                    goals.take(plan, part);
                }
            }
        }
    }
}
