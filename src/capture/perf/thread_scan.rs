//! Learns from `/proc` of the threads that the rings cannot tell of: those that were there before
//! the timers, those whose news was lost, and those that a thread without a timer started.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::timers::Timers;
use crate::capture::{Event, Root};
use crate::os::clock::{MILLISECOND, RecurringJob, SECOND};
use crate::os::process::{self, Schedule, Task};

/// A thread can start another before it has its timer, so scans repeat until one finds nothing to
/// do. A target that starts threads all the time gets no more than this many in a row.
const MOST_SCANS: u32 = 4;
/// A thread that runs this long between two scans takes the timer of an idle one if need be.
const BUSY_TIME: u64 = 10 * MILLISECOND;

pub(super) struct ThreadScan {
    /// Processes that the next scan is to take in, with their descendants.
    joining: Vec<i32>,
    scans_left: u32,
    /// The next scan must not wait for the timers that are being opened.
    urgent: bool,
    routine: RecurringJob,
    /// The CPU time of each thread without a timer, at the last scan.
    untimed: FxHashMap<Task, u64>,
}

impl ThreadScan {
    pub fn new(root: Root) -> Self {
        Self {
            joining: Vec::new(),
            scans_left: 0,
            urgent: !root.launched,
            routine: RecurringJob::new(SECOND, 0.01),
            untimed: FxHashMap::default(),
        }
    }

    /// Has the next call of `is_due` say yes.
    pub fn request(&mut self) {
        self.urgent = true;
    }

    pub fn add_processes(&mut self, pids: Vec<i32>) {
        self.urgent |= !pids.is_empty();
        self.joining.extend(pids);
    }

    pub fn is_urgent(&self) -> bool {
        self.urgent
    }

    /// Whether there may be threads that are not known yet.
    pub fn is_unfinished(&self) -> bool {
        self.urgent || self.scans_left > 0
    }

    /// Whether there is a reason to scan now.
    pub fn is_due(&mut self, timers: &Timers) -> bool {
        if self.urgent || timers.has_queue() {
            return self.urgent;
        }
        let may_be_stale = || {
            timers.untimed().next().is_some()
                || !timers.tasks().any(|task| process::is_alive(task.pid))
        };
        self.scans_left > 0 || self.routine.run_if_due(may_be_stale) == Some(true)
    }

    /// Announces new threads, and queues each that `wants_timer` and has none. Returns the known
    /// threads that are gone.
    pub fn scan(
        &mut self,
        timers: &mut Timers,
        wants_timer: impl Fn(Task) -> bool,
        events: &mut Vec<Event>,
    ) -> Vec<Task> {
        let Self { joining, untimed, routine, .. } = self;
        let gone = routine.run(|| {
            let gone = announce(std::mem::take(joining), timers, events);
            queue_busiest(untimed, timers, wants_timer);
            gone
        });
        self.scans_left = match self.scans_left {
            _ if !timers.has_queue() || !timers.has_room_for(1) => 0,
            0 => MOST_SCANS - 1,
            left => left - 1,
        };
        self.urgent = false;
        gone
    }
}

fn announce(joining: Vec<i32>, timers: &mut Timers, events: &mut Vec<Event>) -> Vec<Task> {
    let mut tasks = process::tree(timers.processes().into_iter().chain(joining));
    tasks.retain(|&task| !task.is_exited_main());
    for &task in &tasks {
        if !timers.knows(task)
            && let Some(name) = process::thread_name(task)
        {
            timers.add(task);
            events.push(Event::Named { task, name });
        }
    }
    let alive = FxHashSet::from_iter(tasks);
    // Without a free descriptor no thread can be listed, so being absent is not enough.
    timers.tasks().filter(|&task| !alive.contains(&task) && task.has_ended()).collect()
}

/// The busiest go first: their samples are awaited, and descriptors may not last for all.
fn queue_busiest(
    ran_before: &mut FxHashMap<Task, u64>,
    timers: &mut Timers,
    wants_timer: impl Fn(Task) -> bool,
) {
    let with_time = |task| Some((task, Schedule::read(task)?.ran));
    let mut waiting =
        Vec::from_iter(timers.untimed().filter(|&task| wants_timer(task)).filter_map(with_time));
    waiting.sort_by_key(|(task, ran)| {
        Reverse(ran.saturating_sub(*ran_before.get(task).unwrap_or(&0)))
    });
    if !timers.has_room_for(1) {
        let is_busy = |(task, ran): &&(Task, u64)| {
            ran_before.get(task).is_some_and(|before| *ran > before + BUSY_TIME)
        };
        timers.release_idle(waiting.iter().filter(is_busy).count());
    }
    timers.enqueue(waiting.iter().map(|&(task, _)| task));
    *ran_before = waiting.into_iter().collect();
}
