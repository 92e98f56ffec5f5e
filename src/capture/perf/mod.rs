//! The perf back end: the kernel's timers take the samples, and the target never waits for sampcov.

mod brief;
mod census;
mod depth;
mod limits;
mod record;
mod rings;
mod timer;
mod timers;

use std::os::fd::AsFd;

use perf_event_open_sys as sys;

use self::brief::{Brief, Verdict};
use self::census::Census;
use self::depth::Depth;
pub use self::limits::{check, ring_bytes, short_of_descriptors, thread_capacity};
use self::record::{Record, Tick};
pub use self::record::{parse_sample, sample_builder};
use self::rings::Rings;
pub use self::rings::redirect;
use self::timer::Tuning;
use self::timers::Timers;
use super::timing::{self, Chore};
use super::{Cause, Event, MILLISECOND, Outbox, Root, SECOND, Shared, Source, Waits, now};
use crate::os::process::{self, Task, access};
use crate::text::notice::Notice;

/// The time between readings of the rings while records flow, and after a long quiet.
const BUSY_PAUSE: u64 = 20 * MILLISECOND;
const IDLE_PAUSE: u64 = 400 * MILLISECOND;
/// At a low rate, the first pause grows to hold about this many samples of a thread.
const BATCH: u64 = 16;
/// The longest that opening and closing timers may keep the rings waiting.
const WORK_SLICE: u64 = MILLISECOND;

pub(super) struct Perf {
    root: Root,
    timers: Timers,
    brief: Brief,
    rings: Rings,
    census: Census,
    depth: Depth,
    period: u64,
    /// The events sent so far describe the mappings from this time on. Earlier samples are void.
    mapped_from: u64,
    /// The root process's CPU time at the attach.
    used_before: u64,
    /// What has happened since the last batch was sent.
    events: Vec<Event>,
}

impl Perf {
    pub fn open(root: Root, period: u64, outbox: &Outbox) -> Result<Self, Notice> {
        check(root.pid)?;
        let rings = Rings::open(period)?;
        let mut perf = Self {
            root,
            timers: Timers::new(rings.count()),
            brief: Brief::default(),
            census: Census::new(root),
            depth: Depth::new(rings.bytes),
            rings,
            period,
            mapped_from: if root.launched { 0 } else { u64::MAX },
            used_before: timing::cpu_time(root.pid).unwrap_or(0),
            events: Vec::new(),
        };
        perf.depth.check().unwrap_or_else(|notice| outbox.notice(notice));
        if root.launched {
            let (task, tuning) = (Task::main(root.pid), perf.tuning());
            perf.timers.add(task);
            let armed = perf.timers.arm(task, &perf.rings, tuning, true);
            armed.map_err(|error| access::perf_refusal(&error))?;
        }
        Ok(perf)
    }

    fn tuning(&self) -> Tuning {
        Tuning { period: self.period, stack_bytes: self.depth.wanted(self.period) }
    }

    /// Turns all records so far into events.
    fn read(&mut self, outbox: &Outbox) {
        let reading = self.rings.read();
        let blind_from = reading.blind_from;
        for (time, record) in reading.records {
            match record {
                // It may lie in a mapping of which the news was lost.
                Record::Tick(_) if blind_from.is_some_and(|from| time > from) => outbox.lose(1),
                Record::Tick(_) if time < self.mapped_from => {}
                Record::Tick(tick) => self.tick(*tick),
                Record::Mapped { pid, mapping } => self.events.push(Event::Mapped { pid, mapping }),
                // A thread with two timers reports everything twice.
                Record::Forked { child, .. } if self.timers.knows(child) => {}
                Record::Forked { parent, child } => {
                    self.timers.inherit(parent, child, time);
                    self.brief.born(parent, child, time);
                    self.events.push(Event::Forked { parent, child });
                }
                Record::Named { task, name, executed } => self.named(task, name, executed),
                Record::Exited(task) => self.exited(task, time),
                Record::Lost(count) => outbox.lose(count),
                Record::Throttled => outbox.notice(Notice::new(
                    "the kernel held back samples, so their time shows as unplaced",
                    "lower --frequency, or raise kernel.perf_event_max_sample_rate",
                )),
            }
        }
        if blind_from.is_some() {
            self.census.distrust();
            self.mapped_from = u64::MAX;
        }
    }

    fn tick(&mut self, mut tick: Tick) {
        let nanos = match self.brief.judge(&tick, self.period) {
            Verdict::Ignored => return,
            Verdict::Counts { nanos } => nanos,
            verdict => {
                let tuning = self.tuning();
                let Some((nanos, asked)) = self.timers.weigh(&tick, tuning) else { return };
                self.depth.observe(tick.sample.stack.len(), asked);
                if matches!(verdict, Verdict::Weightless) { 0 } else { nanos }
            }
        };
        tick.sample.cause = Cause::Running { nanos };
        self.events.push(Event::Sample(tick.sample));
    }

    fn named(&mut self, task: Task, name: String, executed: bool) {
        let mut former = Vec::new();
        if executed {
            self.events.push(Event::Executed { pid: task.pid });
            former.extend(self.timers.threads_of(task.pid).filter(|&other| other != task));
        }
        self.events.push(Event::Named { task, name });
        for other in former {
            if !self.timers.knows(task) {
                self.timers.rename(other, task);
            }
            self.timers.remove(other);
            self.brief.died(other, u64::MAX, self.period);
            self.events.push(Event::Exited(other));
        }
    }

    fn exited(&mut self, task: Task, time: u64) {
        if self.timers.remove(task) {
            self.events.push(Event::Exited(task));
        }
        if let Some(parent) = self.brief.died(task, time, self.period)
            && self.timers.has_room_for(1)
        {
            let tuning = self.tuning();
            self.brief.watch(parent, &self.rings, tuning);
        }
    }

    /// Opens timers for waiting threads for a slice of time.
    fn arm_queued(&mut self, outbox: &Outbox) {
        self.rings.reserve_descriptors(self.timers.planned());
        let (tuning, deadline) = (self.tuning(), now() + WORK_SLICE);
        while now() < deadline
            && let Some(task) = self.timers.dequeue()
        {
            let Err(error) = self.timers.arm(task, &self.rings, tuning, false) else { continue };
            match error.raw_os_error() {
                // If it has a timer, its last records are still to come.
                Some(libc::ESRCH) if self.timers.is_timed(task) => {}
                Some(libc::ESRCH) => self.exited(task, u64::MAX),
                _ if self.timers.is_timed(task) => {}
                Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM) => {
                    outbox.notice(short_of_descriptors())
                }
                _ => outbox.notice(access::out_of_reach()),
            }
        }
    }

    fn account(&mut self, outbox: &Outbox) {
        // The process's own clock also counts threads that have no timer.
        let root = timing::cpu_time(self.root.pid).unwrap_or(0).saturating_sub(self.used_before);
        outbox.account(self.timers.used().max(root));
    }

    fn is_over(&self) -> bool {
        match self.root.launched {
            true => self.timers.threads_of(self.root.pid).next().is_none(),
            false => self.timers.tasks().next().is_none(),
        }
    }
}

impl Source for Perf {
    fn run(&mut self, shared: &Shared, waits: &mut Waits, outbox: &mut Outbox) {
        let (started, mut last_news) = (now(), now());
        let exit = timing::exit_signal(self.root.pid);
        let mut accounting = Chore::new(SECOND / 2, 2000);
        let mut dispersing = Chore::new(100 * MILLISECOND, 2000);
        loop {
            let (time, stopping) = (now(), shared.is_stopping());
            self.period = shared.period();
            self.read(outbox);
            let gone = self.census.update(&mut self.timers, &mut self.rings, &mut self.events);
            self.arm_queued(outbox);
            if let Some(gone) = gone {
                self.read(outbox);
                gone.into_iter().for_each(|task| self.exited(task, u64::MAX));
                self.events.extend(self.rings.drain_during(|| census::mappings(&self.timers)));
                self.mapped_from = now();
            }
            self.timers.close_unused(time, now() + WORK_SLICE);
            self.brief.switch(self.period);
            dispersing.run_if_due(|| self.timers.disperse_crowds(self.rings.count()));

            if !self.events.is_empty() {
                last_news = time;
            }
            waits.follow(&mut self.events);
            self.events.extend(waits.visit(stopping).into_iter().map(Event::Sample));
            outbox.send(std::mem::take(&mut self.events));
            shared.reported.store(time, std::sync::atomic::Ordering::Release);
            if stopping || self.is_over() {
                break;
            }
            accounting.run_if_due(|| self.account(outbox));
            if !self.timers.has_queue() && !self.census.is_unfinished() {
                let busy = (BATCH * self.period).clamp(BUSY_PAUSE, 4 * BUSY_PAUSE);
                let pause = (time.saturating_sub(last_news) / 2).clamp(busy, IDLE_PAUSE);
                // The first samples are awaited, so the first pauses are short.
                let pause = pause.min(MILLISECOND + (time - started) / 2);
                let deadline = (time + pause).min(waits.due()).min(self.brief.due());
                let exit = exit.iter().filter(|_| self.timers.is_timed(Task::main(self.root.pid)));
                timing::sleep_until(
                    deadline,
                    shared,
                    self.rings.files().chain(exit.map(AsFd::as_fd)),
                );
            }
        }
        self.account(outbox);
        if self.is_over() && process::is_alive(self.root.pid) {
            outbox.notice(access::out_of_reach());
        }
    }
}
