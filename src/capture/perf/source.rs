//! The loop of the perf back end: reads the rings, and keeps a fitting timer on every thread.

use std::os::fd::AsFd;

use super::checks::{self, short_of_descriptors};
use super::depth::Depth;
use super::following::Following;
use super::metering::Metering;
use super::record::{Record, Tick};
use super::rings::Rings;
use super::short_lived::{ShortLived, Verdict};
use super::thread_scan::ThreadScan;
use super::timer::Tuning;
use super::timers::Timers;
use crate::budget::{Budget, Limits};
use crate::capture::{Arrivals, Cause, Event, Outbox, Root, Shared, Source, Waits, sleep};
use crate::os::clock::{self, MILLISECOND, RecurringJob, now};
use crate::os::process::{self, Task, access};
use crate::os::{cpus, watchdog};
use crate::text::notice::Notice;

/// The time between readings of the rings while records flow, and after a long quiet.
const BUSY_PAUSE: u64 = 20 * MILLISECOND;
const IDLE_PAUSE: u64 = 400 * MILLISECOND;
/// At a low rate, the first pause grows to hold about this many samples of a thread.
const BATCH: u64 = 16;
/// The longest that opening and closing timers may keep the rings waiting.
const WORK_SLICE: u64 = MILLISECOND;
/// Threads are first metered after this long, and then at this interval.
const FIRST_SURVEY: u64 = 10 * MILLISECOND;
const SURVEY_PAUSE: u64 = 35 * MILLISECOND;
/// The least time between confirmations of the mappings, and between reports of the totals.
const REPORT_PAUSE: u64 = 100 * MILLISECOND;

pub(in crate::capture) struct Perf {
    root: Root,
    rings: Rings,
    timers: Timers,
    short_lived: ShortLived,
    metering: Metering,
    scan: ThreadScan,
    following: Following,
    depth: Depth,
    /// The events sent so far describe the mappings from this time on. Earlier samples are void.
    mapped_from: u64,
    /// The root process's CPU time at the attach.
    used_before: u64,
    /// What has happened since the last batch was sent.
    events: Vec<Event>,
}

impl Perf {
    pub fn open(root: Root, limits: Limits, period: u64, outbox: &Outbox) -> Result<Self, Notice> {
        checks::check(root.pid)?;
        let cpus = cpus::usable([root.pid]);
        let budget = Budget { limits, costs: checks::timer_costs(&cpus)?, period };
        let rings = Rings::open(&cpus, period)?;
        let mut perf = Self {
            root,
            timers: Timers::new(rings.count()),
            short_lived: ShortLived::default(),
            metering: Metering::new(budget),
            scan: ThreadScan::new(root),
            following: Following::default(),
            depth: Depth::new(rings.bytes),
            rings,
            mapped_from: if root.launched { 0 } else { u64::MAX },
            used_before: clock::process_cpu_time(root.pid).unwrap_or(0),
            events: Vec::new(),
        };
        perf.depth.check().unwrap_or_else(|notice| outbox.notice(notice));
        if root.launched {
            let task = Task::main(root.pid);
            perf.timers.add(task);
            perf.arm(task, true).map_err(|error| access::perf_refusal(&error))?;
        }
        Ok(perf)
    }

    pub fn budget(&self) -> Budget {
        self.metering.budget
    }

    fn tuning(&self, task: Task) -> Tuning {
        let plan = self.metering.plan(task);
        Tuning {
            period: plan.period,
            stack_bytes: self.depth.wanted(plan.period),
            is_part_time: plan.is_part_time(),
            weight: self.metering.weight(task),
            is_costly: self.metering.has_costly_thread(),
            plain_period: self.metering.budget.period,
        }
    }

    /// Turns all records so far into events.
    fn read(&mut self, outbox: &Outbox) {
        let reading = self.rings.read();
        for (time, record) in reading.records {
            match record {
                // It may lie in a mapping of which the news was lost.
                Record::Tick(_) if reading.full_from.is_some_and(|from| time > from) => {
                    outbox.lose(1)
                }
                Record::Tick(_) if time < self.mapped_from => {}
                Record::Tick(tick) => self.tick(*tick),
                Record::Mapped { pid, mapping } => self.events.push(Event::Mapped { pid, mapping }),
                // A thread with two timers reports everything twice.
                Record::Forked { child, .. } if self.timers.knows(child) => {}
                Record::Forked { parent, child } => self.forked(parent, child, time),
                Record::Named { task, name, executed } => self.named(task, name, executed),
                Record::Exited(task) => self.exited(task, time),
                Record::Lost(count) => outbox.lose(count),
                Record::Throttled => outbox.notice(Notice::new(
                    "the kernel held back samples, so their time shows as unplaced",
                    "lower --frequency, or raise kernel.perf_event_max_sample_rate",
                )),
            }
        }
        if reading.full_from.is_some() {
            self.start_afresh();
            self.mapped_from = u64::MAX;
        }
    }

    /// News of any thread or mapping may have been lost.
    fn start_afresh(&mut self) {
        self.following.lose(self.timers.processes(), &mut self.events);
        self.scan.request();
    }

    fn tick(&mut self, mut tick: Tick) {
        let task = tick.sample.task;
        self.metering.sampled(task);
        let nanos = match self.short_lived.judge(&tick, self.metering.budget.period) {
            Verdict::Ignored => return,
            Verdict::Counts { nanos } => nanos,
            verdict => {
                let tuning = self.tuning(task);
                let Some((nanos, asked)) = self.timers.weigh(&tick, tuning) else { return };
                self.depth.observe(tick.sample.stack.len(), asked);
                if matches!(verdict, Verdict::Weightless) { 0 } else { nanos }
            }
        };
        tick.sample.cause = Cause::Running { nanos };
        self.events.push(Event::Sample(tick.sample));
    }

    fn forked(&mut self, parent: Task, child: Task, time: u64) {
        self.timers.inherit(parent, child, time);
        self.short_lived.born(parent, child, time);
        self.metering.born(parent, child, time);
        self.events.push(Event::Forked { parent, child });
        self.following.forked(parent.pid, child.pid, &mut self.events);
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
                self.metering.timer_opened(task);
            }
            self.events.extend((!self.timers.knows(other)).then_some(Event::Exited(other)));
            self.exited(other, u64::MAX);
        }
    }

    fn exited(&mut self, task: Task, time: u64) {
        if self.timers.remove(task) {
            self.events.push(Event::Exited(task));
        }
        self.metering.exited(task, time);
        if let Some(parent) = self.short_lived.died(task, time, self.metering.budget.period)
            && self.timers.has_room_for(1)
        {
            let tuning = self.tuning(parent);
            self.short_lived.add_parent(parent, &self.rings, tuning);
        }
    }

    fn arm(&mut self, task: Task, on_exec: bool) -> std::io::Result<()> {
        let tuning = self.tuning(task);
        self.timers.arm(task, &self.rings, tuning, on_exec)?;
        self.metering.timer_opened(task);
        Ok(())
    }

    /// Opens timers for waiting threads for a slice of time.
    fn arm_queued(&mut self, outbox: &Outbox) {
        self.rings.reserve_descriptors(self.timers.planned());
        let deadline = now() + WORK_SLICE;
        while now() < deadline
            && let Some(task) = self.timers.dequeue()
        {
            if self.metering.is_closed(task) {
                continue;
            }
            let Err(error) = self.arm(task, false) else { continue };
            match error.raw_os_error() {
                // If it is gone and has a timer, its last records are still to come.
                _ if self.timers.is_timed(task) => {}
                Some(libc::ESRCH) => self.exited(task, u64::MAX),
                Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM) => {
                    outbox.notice(short_of_descriptors())
                }
                _ => outbox.notice(access::out_of_reach()),
            }
        }
    }

    /// Finds the threads that have no timer, gives them one, and reads the mappings that they may
    /// have changed meanwhile.
    fn catch_up(&mut self, outbox: &Outbox) {
        let Self { scan, timers, rings, metering, events, .. } = self;
        let wants_timer = |task| !metering.is_closed(task);
        let gone = scan
            .is_due(timers)
            .then(|| rings.drain_during(|| scan.scan(timers, wants_timer, events)));
        self.following.lose(self.timers.untimed().map(|task| task.pid), &mut self.events);
        self.arm_queued(outbox);
        if gone.is_some() {
            // The last records of those that are gone come first.
            self.read(outbox);
        }
        gone.iter().flatten().for_each(|&task| self.exited(task, u64::MAX));

        let Self { following, timers, rings, events, .. } = self;
        let recoverable = following.recoverable(timers);
        if !recoverable.is_empty() || gone.is_some() && !following.is_complete() {
            rings.drain_during(|| {
                following.recover(recoverable, events);
                if gone.is_some() {
                    following.refresh(events);
                }
            });
        }
        if gone.is_some() && self.mapped_from == u64::MAX && !self.scan.is_urgent() {
            self.mapped_from = now();
        }
    }

    /// Changes the timers of the threads whose usage has changed.
    fn survey(&mut self) {
        for task in self.metering.survey() {
            let tuning = self.tuning(task);
            self.timers.retune(task, tuning);
            self.short_lived.retune(task, tuning);
        }
        self.timers.disperse_crowds(self.rings.count());
    }

    /// Closes and opens the timers that run part of the time.
    fn switch_timers(&mut self, read_at: u64, outbox: &Outbox) {
        let closing = self.metering.close_windows();
        if !closing.is_empty() && !self.scan.is_unfinished() {
            self.confirm(read_at, outbox);
        }
        for task in closing {
            self.short_lived.retune(task, self.tuning(task));
            self.timers.take_away(task);
        }
        if self.metering.open_windows() {
            self.scan.request();
        }
        self.short_lived.switch();
    }

    /// Vouches for the mappings up to the time when the rings were read, unless a thread can have
    /// run on a CPU that has no ring.
    fn confirm(&mut self, read_at: u64, outbox: &Outbox) {
        let usable = cpus::usable(self.timers.tasks().map(|task| task.tid));
        match self.rings.extend(&usable) {
            Ok(false) => self.following.refresh(&mut self.events),
            Ok(true) => {
                self.short_lived.close_all();
                self.timers.start_over(self.rings.count());
                self.start_afresh();
            }
            Err(notice) => {
                outbox.notice(notice);
                self.start_afresh();
            }
        }
        self.events.push(Event::Confirmed { time: read_at });
    }

    fn report_totals(&mut self, outbox: &Outbox) {
        // The process's own clock also counts threads that have no timer.
        let root = clock::process_cpu_time(self.root.pid);
        let root = root.filter(|_| !self.root.is_one_of_many).unwrap_or(0);
        let used = self.timers.used() + self.metering.unplaced();
        let used = used.max(root.saturating_sub(self.used_before));
        outbox.account(used);
        outbox.report_cost(self.metering.cost());
        self.metering.notices().for_each(|notice| outbox.notice(notice.clone()));
    }

    fn is_over(&self) -> bool {
        match self.root.launched {
            true => self.timers.threads_of(self.root.pid).next().is_none(),
            false => self.timers.tasks().next().is_none(),
        }
    }

    /// When the rings are next to be read, after they have brought nothing for `quiet`.
    fn next_reading(&self, running_for: u64, quiet: u64) -> u64 {
        if self.timers.has_queue() || self.scan.is_unfinished() {
            return 0;
        }
        let busy = (BATCH * self.metering.budget.period).clamp(BUSY_PAUSE, 4 * BUSY_PAUSE);
        // The first samples are awaited, so the first pauses are short.
        let pause = (quiet / 2).clamp(busy, IDLE_PAUSE).min(MILLISECOND + running_for / 2);
        (now() + pause).min(self.short_lived.due()).min(self.metering.next_change())
    }
}

impl Source for Perf {
    fn run(
        &mut self,
        shared: &Shared,
        arrivals: &mut Arrivals,
        waits: &mut Waits,
        outbox: &mut Outbox,
    ) {
        let (started, mut last_news) = (now(), now());
        let mut root_exit = sleep::exit_signal(self.root.pid);
        let mut was_held = shared.is_held();
        let mut watchdog_trips = watchdog::Trips::default();
        let mut surveying = RecurringJob::new(SURVEY_PAUSE, 0.004);
        let mut confirming = RecurringJob::new(REPORT_PAUSE, 0.005);
        let mut reporting = RecurringJob::new(REPORT_PAUSE, 0.001);
        loop {
            let (time, stopping) = (now(), shared.is_stopping());
            self.metering.budget.period = shared.period();
            self.read(outbox);
            last_news = if self.events.is_empty() { last_news } else { time };
            if watchdog_trips.happened() {
                self.timers.enable_all();
                self.start_afresh();
            }
            // A thread without a timer ends without a record.
            if root_exit.take_if(|exit| sleep::is_readable(exit.as_fd())).is_some()
                && self.timers.untimed().next().is_some()
            {
                self.scan.request();
            }
            // The switches of a held command say nothing of its own habits.
            if was_held {
                was_held = shared.is_held();
                self.metering.restart(Task::main(self.root.pid));
            } else if time > started + FIRST_SURVEY {
                surveying.run_if_due(|| self.survey());
            }
            let is_known = |pid| self.timers.threads_of(pid).next().is_some();
            self.scan.add_processes(arrivals.take(is_known, outbox));
            self.switch_timers(time, outbox);
            self.catch_up(outbox);
            self.timers.close_unused(time, now() + WORK_SLICE);
            waits.follow(&mut self.events);
            self.events.extend(waits.visit(stopping).into_iter().map(Event::Sample));

            if stopping || self.is_over() && !arrivals.may_come() {
                break;
            }
            if !self.scan.is_unfinished() {
                confirming.run_if_due(|| self.confirm(time, outbox));
            }
            outbox.send(std::mem::take(&mut self.events));
            reporting.run_if_due(|| self.report_totals(outbox));
            let deadline = self.next_reading(time - started, time - last_news).min(waits.due());
            let deadline = deadline.min(time.saturating_add(arrivals.longest_pause()));
            sleep::until(
                deadline,
                shared,
                self.rings.files().chain(root_exit.iter().map(AsFd::as_fd)),
            );
        }

        if self.scan.is_unfinished() {
            self.start_afresh();
        }
        let time = now();
        self.read(outbox);
        self.confirm(time, outbox);
        outbox.send(std::mem::take(&mut self.events));
        self.metering.finish();
        self.report_totals(outbox);
        if self.is_over() && !self.root.is_one_of_many && process::is_alive(self.root.pid) {
            outbox.notice(access::out_of_reach());
        }
    }
}
