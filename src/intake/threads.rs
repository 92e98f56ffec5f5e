//! The target's live threads, and their entries in the recording.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::capture::Event;
use crate::os::process::Task;
use crate::recording::{Thread, ThreadId, ThreadState};

/// Past this many entries, threads of one name share an entry, and past twice as many, all do.
const MOST_ENTRIES: usize = 4096;
/// A thread counts as running for this long after a sample.
const RUNNING_NANOS: u64 = 1_000_000_000;

#[derive(Default)]
pub struct Threads {
    live: FxHashMap<Task, Live>,
    shared: FxHashMap<String, ThreadId>,
}

#[derive(Default)]
struct Live {
    name: String,
    entry: Option<ThreadId>,
    /// When it was last sampled on a CPU, or 0.
    sampled: u64,
    /// When it was last seen in code that is in scope, or 0.
    in_scope: u64,
}

impl Threads {
    pub fn apply(&mut self, event: &Event, entries: &mut Vec<Thread>) {
        match *event {
            Event::Forked { parent, child } => {
                let name =
                    self.live.get(&parent).map(|parent| parent.name.clone()).unwrap_or_default();
                self.live.insert(child, Live { name, ..Live::default() });
            }
            Event::Named { task, ref name } => {
                self.live.entry(task).or_default().name.clone_from(name);
                if entries.len() < MOST_ENTRIES / 2 {
                    self.entry(task, entries);
                }
                if let Some(entry) = self.own_entry(task, entries) {
                    entry.name.clone_from(name);
                }
            }
            Event::Exited(task) => {
                if let Some(entry) = self.own_entry(task, entries) {
                    entry.state = ThreadState::Exited;
                }
                self.live.remove(&task);
            }
            _ => {}
        }
    }

    pub fn entry(&mut self, task: Task, entries: &mut Vec<Thread>) -> ThreadId {
        let live = self.live.get(&task);
        if let Some(entry) = live.and_then(|live| live.entry) {
            return entry;
        }
        let name = live.map(|live| live.name.clone()).unwrap_or_default();
        let entry = if entries.len() < MOST_ENTRIES {
            add(entries, task, name)
        } else {
            self.shared_entry(name, entries)
        };
        self.live.entry(task).and_modify(|live| live.entry = Some(entry));
        entry
    }

    pub fn shared_entry(&mut self, name: String, entries: &mut Vec<Thread>) -> ThreadId {
        let is_full = entries.len() >= 2 * MOST_ENTRIES && !self.shared.contains_key(&name);
        let name = if is_full { "[other threads]".to_owned() } else { name };
        *self
            .shared
            .entry(name)
            .or_insert_with_key(|name| add(entries, Task { pid: 0, tid: 0 }, name.clone()))
    }

    /// Starts the entries of a new period, without those of the threads that have exited.
    pub fn rotate(&mut self, entries: &mut Vec<Thread>) {
        entries.clear();
        self.shared.clear();
        let listed = self.live.iter_mut().filter_map(|(&task, it)| it.entry.take().map(|_| task));
        let mut listed = Vec::from_iter(listed);
        listed.sort_unstable();
        for task in listed.into_iter().take(MOST_ENTRIES / 2) {
            self.entry(task, entries);
        }
    }

    pub fn sampled(&mut self, task: Task, time: u64) {
        self.live.entry(task).and_modify(|live| live.sampled = time);
    }

    pub fn seen_in_scope(&mut self, task: Task, time: u64) {
        self.live.entry(task).and_modify(|live| live.in_scope = time);
    }

    /// Each live thread with when it was last seen in code that is in scope, latest first.
    pub fn ranked(&self) -> Vec<(Task, u64)> {
        let mut ranked =
            Vec::from_iter(self.live.iter().map(|(&task, live)| (task, live.in_scope)));
        ranked.sort_unstable_by_key(|&(task, seen)| (Reverse(seen), task));
        ranked
    }

    pub fn update_states(&self, now: u64, entries: &mut [Thread]) {
        entries.iter_mut().for_each(|entry| entry.state = ThreadState::Exited);
        for live in self.live.values() {
            let Some(entry) = live.entry.map(|id| &mut entries[id.0 as usize]) else { continue };
            let runs = live.sampled + RUNNING_NANOS > now || entry.state == ThreadState::Running;
            entry.state = if runs { ThreadState::Running } else { ThreadState::Waiting };
        }
    }

    fn own_entry<'a>(&self, task: Task, entries: &'a mut [Thread]) -> Option<&'a mut Thread> {
        let entry = &mut entries[self.live.get(&task)?.entry?.0 as usize];
        (entry.tid == task.tid).then_some(entry)
    }
}

fn add(entries: &mut Vec<Thread>, Task { pid, tid }: Task, name: String) -> ThreadId {
    entries.push(Thread { pid, tid, name, state: ThreadState::Running });
    ThreadId(entries.len() as u32 - 1)
}
