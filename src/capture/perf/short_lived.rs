//! Samples threads and processes that are gone before their timer first fires.
//!
//! Only a much faster timer finds them, and that is too costly to leave on. So a thread that starts
//! many of them gets a second, fast timer for its heirs, which runs in short bursts. A young heir
//! is then judged by the bursts alone, with each sample standing for the pause as well.

use std::collections::VecDeque;

use perf_event::events::Software;
use perf_event::{Builder, Counter};
use rustc_hash::{FxHashMap, FxHashSet};

use super::record::Tick;
use super::rings::Rings;
use super::timer::Tuning;
use crate::budget::{FAST_PERIOD, MANY_FORKS_PER_SECOND};
use crate::os::clock::{MILLISECOND, SECOND, now};
use crate::os::process::Task;
use crate::os::watchdog::{self, Guard};

const FAST_STACK_BYTES: u32 = 16 << 10;
const BURST: u64 = 4 * MILLISECOND;
/// A thread is young for this many ordinary periods of wall time.
const YOUTH_PERIODS: u64 = 8;

const MAX_PARENTS: usize = 16;
const MAX_ANCHORS: usize = 64;

#[derive(Default)]
pub(super) struct ShortLived {
    births: FxHashMap<Task, Birth>,
    /// When the latest threads died young.
    deaths: VecDeque<u64>,
    parents: FxHashMap<Task, FastTimer>,
    events: FxHashSet<u64>,
    /// The kernel lets a parent and its child trade their timers, and the parent's part period then
    /// dies with the child. One event that the child does not inherit prevents that.
    anchors: FxHashMap<Task, Counter>,
    burst: Burst,
    running: bool,
    due: u64,
}

struct FastTimer {
    /// One for each CPU.
    events: Vec<(Guard, Counter)>,
    opened: u64,
    /// The period of the parent's ordinary timer, which the bursts match on average.
    mean_period: u64,
}

struct Birth {
    parent: Task,
    time: u64,
    has_fast_timer: bool,
    was_sampled: bool,
}

#[derive(Default)]
struct Burst {
    start: u64,
    /// The time from the start of the burst before.
    stands_for: u64,
}

pub(super) enum Verdict {
    /// The sample is from an ordinary timer, and counts as usual.
    Ordinary,
    Counts {
        nanos: u64,
    },
    /// The sample is from an ordinary timer, and bursts stand for its time.
    Weightless,
    Ignored,
}

impl ShortLived {
    pub fn born(&mut self, parent: Task, child: Task, time: u64) {
        let has_fast_timer = self.has_fast_timer(parent, time);
        self.births.insert(child, Birth { parent, time, has_fast_timer, was_sampled: false });
    }

    fn has_fast_timer(&self, task: Task, time: u64) -> bool {
        self.parents.get(&task).is_some_and(|timer| timer.opened < time)
            || self.births.get(&task).is_some_and(|birth| birth.has_fast_timer)
    }

    /// Returns the parent if it should get a fast timer.
    pub fn died(&mut self, task: Task, time: u64, period: u64) -> Option<Task> {
        self.anchors.remove(&task);
        let birth = self.births.remove(&task).filter(|birth| birth.is_young(time, period))?;
        self.deaths.push_back(time);
        if self.deaths.len() > MANY_FORKS_PER_SECOND {
            self.deaths.pop_front();
        }
        let is_new = !self.anchors.contains_key(&birth.parent) && self.anchors.len() < MAX_ANCHORS;
        (is_new && self.is_needed(time)).then_some(birth.parent)
    }

    fn is_needed(&self, time: u64) -> bool {
        self.deaths.len() == MANY_FORKS_PER_SECOND && self.deaths[0] + SECOND > time
    }

    pub fn add_parent(&mut self, parent: Task, rings: &Rings, tuning: Tuning) {
        if tuning.is_part_time {
            return;
        }

        // If the parent is gone or descriptors are short, the time shows as unplaced.
        let Ok(anchor) = Builder::new(Software::DUMMY).observe_pid(parent.tid).build() else {
            return;
        };
        let has_exited = |parent| !self.anchors.contains_key(parent);
        if self.parents.len() >= MAX_PARENTS && self.parents.keys().any(has_exited) {
            self.close_all();
        }
        self.anchors.insert(parent, anchor);
        let is_fast_enough = tuning.period <= 2 * FAST_PERIOD;
        if is_fast_enough
            || self.has_fast_timer(parent, u64::MAX)
            || self.parents.len() >= MAX_PARENTS
            || watchdog::check().is_err()
        {
            return;
        }
        let stack_bytes = tuning.stack_bytes.min(FAST_STACK_BYTES);
        let mut builder = Tuning { stack_bytes, ..tuning }.builder(parent);
        builder.sample_period(FAST_PERIOD);
        if let Ok(events) = rings.open_event(|cpu| builder.one_cpu(cpu).build()) {
            if self.parents.is_empty() {
                self.burst = Burst { start: now(), stands_for: 0 };
                self.events.clear();
            }
            self.events.extend(events.iter().map(Counter::id));
            let events = events.into_iter().map(|event| (Guard::new(&event), event)).collect();
            self.parents
                .insert(parent, FastTimer { events, opened: now(), mean_period: tuning.period });
        }
    }

    /// Follows a change in the ordinary timer of a thread.
    pub fn retune(&mut self, task: Task, tuning: Tuning) {
        match self.parents.get_mut(&task) {
            Some(timer) if !tuning.is_part_time => timer.mean_period = tuning.period,
            None if !(tuning.is_part_time && self.anchors.contains_key(&task)) => {}
            _ => self.close_all(),
        }
    }

    pub fn close_all(&mut self) {
        self.parents.clear();
        self.anchors.clear();
        self.births.values_mut().for_each(|birth| birth.has_fast_timer = false);
        self.running = false;
    }

    /// When `switch` should next be called.
    pub fn due(&self) -> u64 {
        if self.parents.is_empty() { u64::MAX } else { self.due }
    }

    /// Starts or ends a burst if it is time to.
    pub fn switch(&mut self) {
        if now() < self.due() {
            return;
        }
        if !self.is_needed(now()) {
            return self.close_all();
        }
        self.running = !self.running;
        for (_, event) in self.parents.values_mut().flat_map(|timer| &mut timer.events) {
            // Both reach all heirs, and fail only for a descriptor that is no perf event.
            let _ = if self.running { event.enable() } else { event.disable() };
        }
        let time = now();
        if self.running {
            self.burst = Burst { start: time, stands_for: time - self.burst.start };
            self.due = time + BURST;
        } else {
            let period = self.parents.values().map(|timer| timer.mean_period).max().unwrap_or(0);
            let pause = (BURST * period / FAST_PERIOD).saturating_sub(BURST);
            self.due = time + fastrand::u64(pause / 2..=pause * 3 / 2);
        }
    }

    pub fn judge(&mut self, tick: &Tick, period: u64) -> Verdict {
        let time = tick.sample.time;
        let birth = self.births.get_mut(&tick.sample.task);
        let birth = birth.filter(|birth| birth.has_fast_timer && birth.is_young(time, period));
        let in_burst = (self.burst.start..self.burst.start + BURST).contains(&time);
        match (self.events.contains(&tick.id), birth) {
            (true, Some(birth)) if in_burst => {
                // The first sample makes up for the part period in which the thread will end.
                let is_first = !std::mem::replace(&mut birth.was_sampled, true);
                let covered = FAST_PERIOD + if is_first { FAST_PERIOD / 2 } else { 0 };
                Verdict::Counts { nanos: covered * self.burst.stands_for / BURST }
            }
            (true, _) => Verdict::Ignored,
            (false, Some(_)) => Verdict::Weightless,
            (false, None) => Verdict::Ordinary,
        }
    }
}

impl Birth {
    fn is_young(&self, time: u64, period: u64) -> bool {
        time < self.time + YOUTH_PERIODS * period
    }
}
