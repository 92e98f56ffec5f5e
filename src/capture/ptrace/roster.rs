//! The threads and processes of the target, and which of them to look at next.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};

use super::mappings::Code;
use super::self_tracing::SelfTracing;
use crate::capture::{Event, Root};
use crate::os::clock::{MILLISECOND, now, process_cpu_time};
use crate::os::process::{self, Schedule, Stat, Task};

/// A thread that ran this recently is looked at in every round.
const ACTIVE_TIME: u64 = 100 * MILLISECOND;
/// Of the other threads, this many are looked at in each round.
const QUIET_VISITS: usize = 4;

pub(super) struct Thread {
    pub name: String,
    /// The scheduler's account at the last sample, and at the last look.
    pub sampled: Schedule,
    pub seen: Schedule,
    /// It is left alone until then.
    pub spared_until: u64,
}

pub(super) struct Process {
    pub code: Code,
    pub self_tracing: SelfTracing,
    /// Its CPU time at the last scan.
    used: u64,
}

#[derive(Default)]
pub(super) struct Roster {
    pub threads: FxHashMap<Task, Thread>,
    pub processes: BTreeMap<i32, Process>,
    /// When each active thread was last seen to run.
    active: BTreeMap<Task, u64>,
    turn: VecDeque<Task>,
    /// The CPU time that scans have seen processes use.
    seen_used: u64,
    /// The CPU time of the tree and of all that it has reaped, at the attach and at its highest.
    totals: (u64, u64),
    last_use: u64,
    has_scanned: bool,
}

impl Roster {
    /// Finds the threads that have come and gone, and takes in the `joining` processes.
    pub fn scan(&mut self, root: Root, joining: Vec<i32>, events: &mut Vec<Event>) {
        // What is there at an attach, or joins later, has a past that does not count.
        let with_past = FxHashSet::from_iter(process::tree(joining).into_iter().map(|it| it.pid));
        let first = (!self.has_scanned && root.launched).then_some(root.pid);
        self.has_scanned = true;
        let mut tasks = process::tree(
            self.processes.keys().copied().chain(first).chain(with_past.iter().copied()),
        );
        tasks.retain(|&task| !task.is_exited_main());
        for &task in &tasks {
            if !self.threads.contains_key(&task) {
                self.add(task, with_past.contains(&task.pid), events);
            }
        }
        let (mut total, mut past) = (0, 0);
        for (&pid, process) in &mut self.processes {
            let used = process_cpu_time(pid).unwrap_or(0);
            self.seen_used += used.saturating_sub(process.used);
            process.used = process.used.max(used);
            let with_reaped = used + Stat::read(Task::main(pid)).map_or(0, |stat| stat.reaped);
            total += with_reaped;
            past += if with_past.contains(&pid) { with_reaped } else { 0 };
        }
        if total > self.totals.1 {
            self.last_use = now();
        }
        self.totals = (self.totals.0 + past, (self.totals.1 + past).max(total));
        let pids: BTreeSet<i32> = tasks.iter().map(|task| task.pid).collect();
        for (_, mut process) in self.processes.extract_if(.., |pid, _| !pids.contains(pid)) {
            process.code.replace(Vec::new(), events);
        }
        let tasks: FxHashSet<Task> = tasks.into_iter().collect();
        let gone = self.threads.extract_if(|task, _| !tasks.contains(task));
        events.extend(gone.map(|(task, _)| Event::Exited(task)));
    }

    /// The tree's CPU time since the attach. The first measure misses processes that came and went
    /// between two scans, and the second those that were reaped outside the tree.
    pub fn used(&self) -> u64 {
        self.seen_used.max(self.totals.1 - self.totals.0)
    }

    fn add(&mut self, task: Task, has_past: bool, events: &mut Vec<Event>) {
        let (Some(stat), Some(seen)) = (Stat::read(task), Schedule::read(task)) else { return };
        events.push(Event::Named { task, name: stat.name.clone() });
        self.processes.entry(task.pid).or_insert_with(|| {
            let mut code = Code::new(task.pid);
            code.set_image(stat.image, events);
            code.replace(process::mappings(task.pid), events);
            Process {
                code,
                self_tracing: SelfTracing::default(),
                used: process_cpu_time(task.pid).filter(|_| has_past).unwrap_or(0),
            }
        });
        if stat.is_runnable() {
            self.mark_active(task);
        }
        let sampled = if has_past { seen } else { Schedule::default() };
        self.threads.insert(task, Thread { name: stat.name, sampled, seen, spared_until: 0 });
    }

    pub fn mark_active(&mut self, task: Task) {
        self.active.insert(task, now());
    }

    /// For how long the tree has used no CPU time. `None` while any thread is active.
    pub fn quiet_time(&self) -> Option<u64> {
        self.active.is_empty().then(|| now() - self.last_use)
    }

    /// The active threads, and the next few of the others.
    pub fn round(&mut self) -> Vec<Task> {
        let time = now();
        self.active.retain(|_, ran| *ran + ACTIVE_TIME > time);
        if self.turn.is_empty() {
            self.turn.extend(self.threads.keys());
        }
        let quiet = self.turn.drain(..QUIET_VISITS.min(self.turn.len()));
        let quiet = quiet.filter(|task| !self.active.contains_key(task));
        self.active.keys().copied().chain(quiet).collect()
    }
}
