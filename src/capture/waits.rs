//! Finds where threads wait, by visiting a few at a time in turn.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::{
    Cause, Event, MILLISECOND, Sample, Task, blocked_sample, may_read_memory, now, outbox::Outbox,
};
use crate::process::access;
use crate::recording::{Clock, Notice};

/// Visits in one round. With more threads, each visit stands for a longer time.
const VISITS: usize = 5;
const MEAN_PAUSE: u64 = 5 * MILLISECOND;
/// On the CPU clock, this many of the first threads get one visit, as evidence of coverage.
const GLIMPSES: usize = 32;

pub(super) struct Waits {
    clock: Clock,
    /// When each thread was last visited.
    visited: BTreeMap<Task, u64>,
    cursor: Task,
    due: u64,
    glimpses_left: usize,
}

impl Waits {
    pub fn new(clock: Clock) -> Self {
        let visited = BTreeMap::new();
        Self { clock, visited, cursor: Task::main(0), due: 0, glimpses_left: GLIMPSES }
    }

    /// Says so if the wall clock cannot work on this process.
    pub fn check(&self, pid: i32, outbox: &Outbox) {
        let task = crate::process::live_thread(pid);
        if self.clock == Clock::Wall && task.is_some_and(|task| !may_read_memory(task)) {
            let Notice { problem, remedy } = access::memory_refusal(pid);
            outbox.notice(Notice::new(format!("waits are not sampled: {problem}"), remedy));
        }
    }

    /// Keeps track of the threads.
    pub fn follow(&mut self, event: &Event) {
        match *event {
            Event::Named { task, .. } | Event::Forked { child: task, .. }
                if self.clock == Clock::Wall || self.glimpses_left > 0 =>
            {
                self.visited.entry(task).or_insert_with(now);
                self.glimpses_left = self.glimpses_left.saturating_sub(1);
            }
            Event::Exited(task) => _ = self.visited.remove(&task),
            _ => {}
        }
    }

    /// When `visit` should next be called.
    pub fn due(&self) -> u64 {
        if self.visited.is_empty() { u64::MAX } else { self.due }
    }

    /// Takes the samples that are due, or with `all` a last one of every thread.
    pub fn visit(&mut self, all: bool) -> Vec<Sample> {
        if self.clock == Clock::Cpu {
            let tasks = std::mem::take(&mut self.visited).into_keys();
            return tasks.filter_map(blocked_sample).collect();
        }
        if !all && now() < self.due {
            return Vec::new();
        }
        // A fixed pause could keep step with a loop in the target.
        self.due = now() + fastrand::u64(MEAN_PAUSE / 2..MEAN_PAUSE * 3 / 2);
        let later = self.visited.range((Bound::Excluded(self.cursor), Bound::Unbounded));
        let turn = later.chain(self.visited.range(..=self.cursor)).map(|(&task, &at)| (task, at));
        let turn: Vec<_> = turn.take(if all { usize::MAX } else { VISITS }).collect();
        let visit = |(task, last): (Task, u64)| {
            let time = now();
            self.visited.insert(task, time);
            self.cursor = task;
            let mut sample = blocked_sample(task)?;
            sample.cause = Cause::Waiting { nanos: time - last };
            Some(sample)
        };
        turn.into_iter().filter_map(visit).collect()
    }
}
