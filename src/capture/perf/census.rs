//! Learns from `/proc` what the rings cannot tell: what was there before the timers, what was lost
//! when a ring was full, and what threads without a timer are doing.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::rings::Rings;
use super::timers::Timers;
use crate::capture::timing::Chore;
use crate::capture::{Event, MILLISECOND, Root, SECOND};
use crate::os::process::{self, Schedule, Stat, Task};

/// A thread can start another before it has its timer, so counts repeat until one finds no news.
/// A target that starts threads all the time gets no more than this many in a row.
const MAX_ROUNDS: u32 = 4;
/// A thread that runs this long between two counts takes the timer of an idle one if need be.
const BUSY_TIME: u64 = 10 * MILLISECOND;

pub(super) struct Census {
    root: i32,
    rounds_left: u32,
    /// The next count must not wait for the timers that are being opened.
    urgent: bool,
    recount: Chore,
    /// The CPU time of each thread without a timer, at the last count.
    untimed: FxHashMap<Task, u64>,
}

impl Census {
    pub fn new(root: Root) -> Self {
        Self {
            root: root.pid,
            rounds_left: if root.launched { 0 } else { MAX_ROUNDS },
            urgent: false,
            recount: Chore::new(SECOND, 100),
            untimed: FxHashMap::default(),
        }
    }

    /// News of threads or mappings may have been lost.
    pub fn distrust(&mut self) {
        self.urgent = true;
    }

    pub fn is_unfinished(&self) -> bool {
        self.rounds_left > 0
    }

    /// Announces new threads and queues them for timers, if a count is due.
    /// Returns the known threads that are gone.
    pub fn update(
        &mut self,
        timers: &mut Timers,
        rings: &mut Rings,
        events: &mut Vec<Event>,
    ) -> Option<Vec<Task>> {
        let Self { root, untimed, .. } = self;
        let mut count =
            |timers: &mut Timers| rings.drain_during(|| count(*root, untimed, timers, events));
        if self.urgent || (self.rounds_left > 0 && !timers.has_queue()) {
            let (found_news, gone) = count(timers);
            self.rounds_left = if found_news {
                self.rounds_left.saturating_sub(1).max(self.urgent.into())
            } else {
                0
            };
            self.urgent = false;
            return Some(gone);
        }
        let recount = || {
            let is_blind = !timers.has_queue() && timers.untimed().next().is_some();
            let is_stale = || !timers.tasks().any(|task| process::is_alive(task.pid));
            (is_blind || is_stale()).then(|| count(timers).1)
        };
        self.recount.run_if_due(recount).flatten()
    }
}

/// The mappings of all known processes.
pub(super) fn mappings(timers: &Timers) -> Vec<Event> {
    let of =
        |pid| process::mappings(pid).into_iter().map(move |mapping| Event::Mapped { pid, mapping });
    processes(timers).into_iter().flat_map(of).collect()
}

fn processes(timers: &Timers) -> BTreeSet<i32> {
    timers.tasks().map(|task| task.pid).collect()
}

/// Returns whether there were new threads, and the known ones that are gone.
fn count(
    root: i32,
    untimed: &mut FxHashMap<Task, u64>,
    timers: &mut Timers,
    events: &mut Vec<Event>,
) -> (bool, Vec<Task>) {
    let roots = processes(timers);
    let mut tasks = process::tree(if roots.is_empty() { [root].into() } else { roots });
    tasks.retain(|&task| !Stat::is_exited_main(task));
    let mut found_news = false;
    for &task in &tasks {
        if !timers.knows(task)
            && let Some(name) = process::thread_name(task)
        {
            timers.add(task);
            events.push(Event::Named { task, name });
            found_news = true;
        }
    }

    // The busiest go first: their samples are awaited, and descriptors may not last for all.
    let mut waiting: Vec<(Task, u64)> =
        timers.untimed().map(|task| (task, Schedule::read(task).map_or(0, |s| s.ran))).collect();
    waiting
        .sort_by_key(|(task, ran)| Reverse(ran.saturating_sub(*untimed.get(task).unwrap_or(&0))));
    if !timers.has_room_for(1) {
        let is_busy = |(task, ran): &&(Task, u64)| {
            untimed.get(task).is_some_and(|old| *ran > old + BUSY_TIME)
        };
        timers.release_idle(waiting.iter().filter(is_busy).count());
    }
    timers.enqueue(waiting.iter().map(|&(task, _)| task));
    *untimed = waiting.into_iter().collect();

    let alive: FxHashSet<Task> = tasks.into_iter().collect();
    (found_news, timers.tasks().filter(|task| !alive.contains(task)).collect())
}
