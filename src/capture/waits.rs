//! Finds where threads wait, by visiting a few at a time in turn.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::{Cause, Event, Sample, blocked_sample, may_read_memory, outbox::Outbox};
use crate::os::clock::{MILLISECOND, now};
use crate::os::process::{self, Schedule, Task, access};
use crate::recording::Clock;
use crate::text::notice::Notice;

/// Visits in one round. With more threads, each visit stands for a longer time.
const VISITS: usize = 8;
const MEAN_PAUSE: u64 = 10 * MILLISECOND;
/// A sample with no more stack than this is used again while its thread stays blocked.
const KEPT_STACK_BYTES: usize = 16 << 10;
/// On the CPU clock, this many of the first threads get one visit, as evidence of coverage.
const GLIMPSES: usize = 32;

pub(super) struct Waits {
    clock: Clock,
    visited: BTreeMap<Task, Visit>,
    cursor: Task,
    due: u64,
    glimpses_left: usize,
}

struct Visit {
    time: u64,
    /// `Schedule::queued` at that time, if known.
    queued: Option<u64>,
    /// Time for which the thread had no CPU, and which no sample stands for yet.
    unplaced: u64,
    kept: Option<(Schedule, Box<Sample>)>,
}

impl Waits {
    pub fn new(clock: Clock) -> Self {
        let visited = BTreeMap::new();
        Self { clock, visited, cursor: Task::main(0), due: 0, glimpses_left: GLIMPSES }
    }

    /// Says so if the wall clock cannot work on this process.
    pub fn check(&self, pid: i32, outbox: &Outbox) {
        let task = process::live_thread(pid);
        if self.clock == Clock::Wall && task.is_some_and(|task| !may_read_memory(task)) {
            let Notice { problem, remedy } = access::memory_refusal(pid);
            outbox.notice(Notice::new(format!("waits are not sampled: {problem}"), remedy));
        }
    }

    /// Keeps track of the threads. The kernel does not show where a thread waits for a CPU, so that
    /// time is put where the thread is next seen to run.
    pub fn follow(&mut self, events: &mut Vec<Event>) {
        if self.clock == Clock::Cpu && self.glimpses_left == 0 {
            return;
        }
        for event in std::mem::take(events) {
            match &event {
                Event::Named { task, .. } => self.add(*task, None),
                Event::Forked { child, .. } => self.add(*child, Some(0)),
                Event::Exited(task) => _ = self.visited.remove(task),
                Event::Sample(sample @ Sample { cause: Cause::Running { .. }, .. }) => {
                    let visit = self.visited.get_mut(&sample.task).filter(|it| it.unplaced > 0);
                    events.extend(visit.map(|visit| {
                        let cause = Cause::Waiting { nanos: std::mem::take(&mut visit.unplaced) };
                        Event::Sample(Sample { cause, kernel: Vec::new(), ..sample.clone() })
                    }));
                }
                _ => {}
            }
            events.push(event);
        }
    }

    fn add(&mut self, task: Task, queued: Option<u64>) {
        if self.clock == Clock::Wall || self.glimpses_left > 0 {
            self.visited.entry(task).or_insert_with(|| Visit {
                time: now(),
                queued,
                unplaced: 0,
                kept: None,
            });
            self.glimpses_left = self.glimpses_left.saturating_sub(1);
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
        let turn = later.chain(self.visited.range(..=self.cursor)).map(|(&task, _)| task);
        let turn: Vec<_> = turn.take(if all { usize::MAX } else { VISITS }).collect();
        self.cursor = turn.last().copied().unwrap_or(self.cursor);
        let visit = |task| self.visited.get_mut(&task)?.repeat(task);
        turn.into_iter().filter_map(visit).collect()
    }
}

impl Visit {
    /// If the thread is blocked, a sample that stands for the time since the last visit.
    fn repeat(&mut self, task: Task) -> Option<Sample> {
        let last = std::mem::replace(&mut self.time, now());
        let schedule = Schedule::read(task)?;
        let queued_before = self.queued.replace(schedule.queued).unwrap_or(schedule.queued);
        self.unplaced += schedule.queued.saturating_sub(queued_before);
        let sample = match self.kept.take().filter(|(then, _)| *then == schedule) {
            Some((_, sample)) => *sample,
            None => blocked_sample(task)?,
        };
        if sample.stack.len() <= KEPT_STACK_BYTES {
            self.kept = Some((schedule, Box::new(sample.clone())));
        }
        Some(Sample {
            time: self.time,
            cause: Cause::Waiting { nanos: self.time - last },
            ..sample
        })
    }
}
