//! The timer of one thread, which the threads and processes that it starts inherit.
//!
//! Only an event that is tied to a CPU can be inherited, so a timer is one event for each CPU.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;

use perf_event::events::Software;
use perf_event::{Builder, Counter};

use super::record::{self, Tick};
use super::rings::Rings;

use crate::os::clock::{MICROSECOND, now};
use crate::os::process::Task;
use crate::os::watchdog::{self, Guard};

/// A sample costs its thread about a quarter of this.
const SHORTEST_PART: u64 = 50 * MICROSECOND;
/// The kernel's timers are never faster.
const SHORTEST_PERIOD: u64 = 10 * MICROSECOND;
/// A new period discards part of the current one and interrupts the thread, so it is drawn seldom.
const SAMPLES_PER_DRAW: u32 = 500;
/// After this many samples, it no longer matters where in its period a timer stands.
const CORRECTIONS: u8 = 3;

nix::ioctl_write_ptr!(set_period, b'$', 4, u64);

/// What timers should be set to.
#[derive(Clone, Copy)]
pub(super) struct Tuning {
    /// The mean, in nanoseconds.
    pub period: u64,
    pub stack_bytes: u32,
    pub is_part_time: bool,
    /// How many nanoseconds each one with the timer open stands for.
    pub weight: f64,
    /// The period that the user asked for. The watchdog guards a timer that is faster.
    pub plain_period: u64,
    /// Even a plain timer has been too costly for some thread, so the watchdog guards every timer.
    pub is_costly: bool,
}

impl Tuning {
    pub const fn plain(period: u64, stack_bytes: u32) -> Self {
        Self {
            period,
            stack_bytes,
            is_part_time: false,
            weight: 1.0,
            plain_period: period,
            is_costly: false,
        }
    }

    /// A period 1 to 4% off the mean, which drifts through any loop that keeps step with the mean.
    pub fn draw(self) -> u64 {
        let offset = fastrand::u64(self.period / 100..=self.period / 25);
        let period = if fastrand::bool() { self.period + offset } else { self.period - offset };
        period.max(SHORTEST_PERIOD)
    }

    fn allows(self, period: u64) -> bool {
        period.abs_diff(self.period.max(SHORTEST_PERIOD)) <= self.period / 10
    }

    pub fn builder(self, task: Task) -> Builder<'static> {
        let mut builder = Builder::new(Software::TASK_CLOCK);
        record::ring_builder(&mut builder, self.stack_bytes);
        builder.observe_pid(task.tid).inherit(true);
        builder
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    Now,
    /// At a random point of the period, so that a thread which never uses up a whole period still
    /// has its fair chance of a sample.
    MidPeriod,
    OnExec,
}

pub(super) struct Timer {
    events: Vec<CpuTimer>,
    /// What it was opened with.
    tuning: Tuning,
    /// When it was ready on all CPUs.
    pub opened: u64,
    inherited_samples: u32,
}

struct CpuTimer {
    /// Held while the timer is faster than a plain one, or costly.
    guard: Option<Guard>,
    counter: Counter,
    period: u64,
    previous: Previous,
    phase: Option<Phase>,
    /// Time that samples of a shortened period have covered, short of a whole one.
    part: u64,
    samples: u32,
}

/// The period before the current one, which samples in the ring may still have been taken with.
#[derive(Clone, Copy, Default)]
struct Previous {
    period: u64,
    whole: u64,
    until: u64,
}

/// A timer that started in mid-period. The kernel knows no such thing, so the period is shortened
/// to reach the next point at which a sample is due, and put right after that sample.
#[derive(Clone, Copy)]
struct Phase {
    whole: u64,
    /// The event's count at which a sample is due.
    due: u64,
    corrections_left: u8,
}

impl Timer {
    pub fn open(task: Task, rings: &Rings, tuning: Tuning, start: Start) -> io::Result<Self> {
        let mut is_guarded =
            start == Start::MidPeriod || tuning.period < tuning.plain_period || tuning.is_costly;
        let (mut tuning, mut start) = (tuning, start);
        if is_guarded && watchdog::check().is_err() {
            tuning.period = tuning.period.max(tuning.plain_period);
            (start, is_guarded) = (Start::Now, false);
        }
        let mut builder = tuning.builder(task);
        builder.enabled(start == Start::Now && !is_guarded).enable_on_exec(start == Start::OnExec);
        builder.mmap(true).mmap2(true).comm(true).comm_exec(true).task(true);
        let mut periods = Vec::new();
        let counters = rings.open_event(|cpu| {
            let period = match start {
                Start::MidPeriod => shortened(fastrand::u64(..tuning.period), tuning.period),
                _ => tuning.draw(),
            };
            periods.push(period);
            builder.one_cpu(cpu).sample_period(period).build()
        })?;
        let mut events = Vec::new();
        for (mut counter, period) in counters.into_iter().zip(periods) {
            let guard = is_guarded.then(|| Guard::new(&counter));
            if is_guarded {
                counter.enable()?;
            }
            let phase = Phase { whole: tuning.period, due: period, corrections_left: CORRECTIONS };
            let phase = (start == Start::MidPeriod).then_some(phase);
            let previous = Previous::default();
            events.push(CpuTimer { guard, counter, period, previous, phase, part: 0, samples: 0 });
        }
        Ok(Self { events, tuning, opened: now(), inherited_samples: 0 })
    }

    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.events.iter().map(|event| event.counter.id())
    }

    pub fn stack_bytes(&self) -> u32 {
        self.tuning.stack_bytes
    }

    /// Whether it has about this period, or will soon be closed anyway.
    pub fn fits(&self, tuning: Tuning) -> bool {
        tuning.allows(self.tuning.period) || self.tuning.is_part_time || tuning.is_part_time
    }

    /// Undoes a trip of the watchdog.
    pub fn enable(&mut self) {
        // This fails only for a descriptor that is no perf event.
        self.events.iter_mut().for_each(|event| _ = event.counter.enable());
    }

    pub fn has_fired(&self) -> bool {
        self.events.iter().any(|event| event.samples > 0 || event.previous.until > 0)
    }

    /// The CPU time of the thread and its heirs, in the kernel too.
    pub fn used(&mut self) -> u64 {
        let counted = self.events.iter_mut().filter_map(|event| event.counter.read().ok()).sum();
        self.with_pauses(counted)
    }

    /// The time that a sample stands for. Also draws a new period if one is due.
    pub fn weigh(&mut self, tick: &Tick, tuning: Tuning) -> u64 {
        let tuning =
            if self.tuning.is_part_time || tuning.is_part_time { self.tuning } else { tuning };
        let nanos = if let Some(period) = tick.inherited_period {
            self.inherited_samples = self.inherited_samples.saturating_add(1);
            period
        } else {
            let event = self.events.iter_mut().find(|event| event.counter.id() == tick.id);
            event.map_or(0, |event| event.weigh(tick.sample.time, tuning))
        };
        self.with_pauses(nanos)
    }

    /// Adds to some time with the timer open its share of the time with the timer closed.
    fn with_pauses(&self, nanos: u64) -> u64 {
        (nanos as f64 * self.tuning.weight) as u64
    }

    /// Whether the sample shows a need for a change that the kernel cannot make to an open event.
    pub fn is_outdated(&self, tick: &Tick, tuning: Tuning) -> bool {
        if self.tuning.is_part_time || tuning.is_part_time {
            return false;
        }
        self.tuning.stack_bytes != tuning.stack_bytes
            || tick.inherited_period.is_some_and(|period| !tuning.allows(period))
            || self.inherited_samples > 4 * SAMPLES_PER_DRAW
    }
}

impl CpuTimer {
    fn weigh(&mut self, time: u64, tuning: Tuning) -> u64 {
        if time < self.previous.until {
            self.part += self.previous.period;
            let whole = self.part - self.part % self.previous.whole;
            self.part -= whole;
            return whole;
        }
        let period = self.period;
        let Some(Phase { whole, due, corrections_left }) = self.phase.take() else {
            self.samples += 1;
            // A window's first sample makes up for the part period in which the window will end.
            let rest = if tuning.is_part_time && self.samples == 1 { period / 2 } else { 0 };
            if self.samples >= SAMPLES_PER_DRAW || !tuning.allows(period) {
                self.replace_period(tuning.draw(), period);
            }
            return period + rest;
        };
        let count = self.counter.read().unwrap_or(due);
        let passed = count.saturating_sub(due) % whole;
        if corrections_left == 0 {
            self.replace_period(tuning.draw(), whole);
            self.guard.take_if(|_| !tuning.is_costly);
            return whole + passed;
        }
        let rest = shortened(whole - passed, whole);
        self.phase =
            Some(Phase { whole, due: count + rest, corrections_left: corrections_left - 1 });
        self.replace_period(rest, whole);
        whole
    }

    /// The kernel starts the new period from its beginning.
    fn replace_period(&mut self, period: u64, previous_whole: u64) {
        // SAFETY: the descriptor is an open perf event, and `period` outlives the call.
        if unsafe { set_period(self.counter.as_raw_fd(), &period) }.is_ok() {
            self.previous = Previous { period: self.period, whole: previous_whole, until: now() };
            self.period = period;
        }
        (self.samples, self.part) = (0, 0);
    }
}

/// A shortened period repeats until sampcov notices, so it must not be too short.
fn shortened(part: u64, whole: u64) -> u64 {
    part.max(SHORTEST_PART).max(whole / 16).min(whole).max(SHORTEST_PERIOD)
}
