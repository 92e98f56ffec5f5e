//! Which timer samples which thread.
//!
//! A thread has a timer of its own, or a copy of an ancestor's. Copies cannot be changed, so an
//! outdated timer is *retired*: each thread that uses it gets its own, and then it is closed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rustc_hash::FxHashMap;

use super::record::Tick;
use super::rings::Rings;
use super::timer::{Start, Timer, Tuning};
use crate::os::clock::{MILLISECOND, now};
use crate::os::process::Task;
use crate::os::watchdog;

/// Descriptors that are left for binaries, outputs and `/proc`, and for probes, which take up to 320.
const SPARE_DESCRIPTORS: u64 = 512;
/// From this many events on, the part periods that they never finish add up to a false share.
const CROWD: usize = 32;
/// A fork that ends this soon after a timer was opened may have begun too early to inherit it.
const FORK_TIME: u64 = 10 * MILLISECOND;
/// An unused timer stays open this long, in case news of an heir is on its way.
const GRACE: u64 = 25 * MILLISECOND;
/// A thread of this age is likely to stay, and so worth a timer of its own.
const SETTLED_AGE: u64 = 100 * MILLISECOND;

type TimerId = u64;

/// A timer, and the threads that use it or a copy of it.
struct Family {
    timer: Timer,
    owner: Task,
    users: usize,
    retired: bool,
    has_forked: bool,
}

#[derive(Clone, Copy)]
struct Thread {
    timer: Option<TimerId>,
    /// When it was born, if its timer is a copy.
    heir_since: Option<u64>,
}

#[derive(Default)]
pub(super) struct Timers {
    threads: BTreeMap<Task, Thread>,
    timers: FxHashMap<TimerId, Family>,
    by_event: FxHashMap<u64, TimerId>,
    /// Threads that wait for a timer of their own.
    queue: VecDeque<Task>,
    /// Timers that lost their last user, and when.
    unused: VecDeque<(u64, TimerId)>,
    /// How many timers the limit on descriptors allows.
    capacity: usize,
    /// The CPU time that closed timers counted, and that two timers both counted.
    closed_time: u64,
    doubled_time: u64,
}

impl Timers {
    pub fn new(cpus: usize) -> Self {
        Self { capacity: Self::capacity(cpus), ..Self::default() }
    }

    /// Raises sampcov's soft limit on descriptors to the hard one, and divides that up.
    pub fn capacity(cpus: usize) -> usize {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((1024, 1024));
        let limit = setrlimit(Resource::RLIMIT_NOFILE, hard, hard).map_or(soft, |()| hard);
        let limit = limit.min(watchdog::MOST_DESCRIPTORS);
        let usable = limit - SPARE_DESCRIPTORS.min(limit / 2);
        (usable as usize / cpus).saturating_sub(1).max(1)
    }

    pub fn tasks(&self) -> impl Iterator<Item = Task> {
        self.threads.keys().copied()
    }

    pub fn processes(&self) -> BTreeSet<i32> {
        self.tasks().map(|task| task.pid).collect()
    }

    pub fn threads_of(&self, pid: i32) -> impl Iterator<Item = Task> {
        let all = Task { pid, tid: 0 }..=Task { pid, tid: i32::MAX };
        self.threads.range(all).map(|(&task, _)| task)
    }

    pub fn knows(&self, task: Task) -> bool {
        self.threads.contains_key(&task)
    }

    pub fn is_timed(&self, task: Task) -> bool {
        self.threads.get(&task).is_some_and(|thread| thread.timer.is_some())
    }

    pub fn has_room_for(&self, timers: usize) -> bool {
        self.timers.len() + timers <= self.capacity
    }

    /// Threads that nothing samples.
    pub fn untimed(&self) -> impl Iterator<Item = Task> {
        self.threads.iter().filter(|(_, thread)| thread.timer.is_none()).map(|(&task, _)| task)
    }

    /// Notes a thread that has no timer yet.
    pub fn add(&mut self, task: Task) {
        self.threads.entry(task).or_insert(Thread { timer: None, heir_since: None });
    }

    pub fn enqueue(&mut self, tasks: impl IntoIterator<Item = Task>) {
        self.queue.extend(tasks);
    }

    pub fn dequeue(&mut self) -> Option<Task> {
        self.queue.pop_front()
    }

    pub fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    /// How many timers there will be once the queue is empty.
    pub fn planned(&self) -> usize {
        (self.timers.len() + self.queue.len()).min(self.capacity)
    }

    /// Gives a known thread a timer of its own, unless it has a good one.
    pub fn arm(
        &mut self,
        task: Task,
        rings: &Rings,
        tuning: Tuning,
        on_exec: bool,
    ) -> io::Result<()> {
        let Some(&old) = self.threads.get(&task) else { return Ok(()) };
        let current = old.timer.and_then(|id| self.timers.get(&id));
        if old.heir_since.is_none() && current.is_some_and(|family| !family.retired) {
            return Ok(());
        }
        if !self.has_room_for(1) {
            return Err(nix::Error::EMFILE.into());
        }
        // Heirs would keep a shortened period for good.
        let is_parent = old.heir_since.is_none() && current.is_some_and(|family| family.has_forked);
        // A timer that has just been slowed down replaces one that its thread has kept busy.
        let may_miss_thread = tuning.period == tuning.plain_period
            || tuning.period > tuning.plain_period
                && (current.is_none() || old.heir_since.is_some());
        let start = match self.threads.len() * rings.count() {
            _ if on_exec => Start::OnExec,
            CROWD.. if !is_parent && may_miss_thread && !tuning.is_part_time => Start::MidPeriod,
            _ => Start::Now,
        };
        let timer = Timer::open(task, rings, tuning, start)?;
        let id = timer.ids().next().unwrap_or(0);
        self.by_event.extend(timer.ids().map(|event| (event, id)));
        self.timers.insert(
            id,
            Family { timer, owner: task, users: 1, retired: false, has_forked: on_exec },
        );
        self.threads.insert(task, Thread { timer: Some(id), heir_since: None });
        self.leave(old);
        Ok(())
    }

    /// Notes a new thread, which has a copy of its parent's timer.
    pub fn inherit(&mut self, parent: Task, child: Task, time: u64) {
        let parent = self.threads.get(&parent);
        let is_owner = parent.is_some_and(|parent| parent.heir_since.is_none());
        let timer = parent.and_then(|parent| parent.timer);
        let mut is_sure = false;
        if let Some(family) = timer.and_then(|id| self.timers.get_mut(&id)) {
            let opened = family.timer.opened;
            is_sure =
                !family.retired && (!is_owner || family.has_forked || time > opened + FORK_TIME);
            family.has_forked |= time > opened;
            family.users += 1;
        }
        self.threads.insert(child, Thread { timer, heir_since: Some(time) });
        if !is_sure {
            self.queue.push_back(child);
        }
    }

    /// A thread that calls `exec` takes over the id of the main thread.
    pub fn rename(&mut self, from: Task, to: Task) {
        if let Some(thread) = self.threads.remove(&from) {
            self.remove(to);
            self.threads.insert(to, thread);
        }
    }

    /// Returns whether the thread was known.
    pub fn remove(&mut self, task: Task) -> bool {
        self.threads.remove(&task).map(|thread| self.leave(thread)).is_some()
    }

    fn leave(&mut self, thread: Thread) {
        if let Some(id) = thread.timer
            && let Some(family) = self.timers.get_mut(&id)
        {
            family.users -= 1;
            if family.users == 0 {
                self.unused.push_back((now(), id));
            }
        }
    }

    /// The time that a sample stands for, and the bytes of stack that its timer asks for.
    /// `None` if another timer samples the same thread.
    pub fn weigh(&mut self, tick: &Tick, tuning: Tuning) -> Option<(u64, u32)> {
        let id = *self.by_event.get(&tick.id)?;
        let rival = self.threads.get(&tick.sample.task).and_then(|thread| thread.timer);
        let rival = rival.filter(|&rival| rival != id).and_then(|rival| self.timers.get(&rival));
        let is_double = rival.is_some_and(|rival| rival.timer.opened < tick.sample.time);
        let Family { timer, retired, users, .. } = self.timers.get_mut(&id)?;
        let weight = (timer.weigh(tick, tuning), timer.stack_bytes());
        if !*retired && *users > 0 && (is_double || timer.is_outdated(tick, tuning)) {
            self.retire(id);
        }
        if is_double {
            self.doubled_time += weight.0;
        }
        (!is_double).then_some(weight)
    }

    /// Replaces the thread's timer if that has another period.
    pub fn retune(&mut self, task: Task, tuning: Tuning) {
        let id = self.threads.get(&task).and_then(|thread| thread.timer);
        if let Some(id) =
            id.filter(|id| self.timers.get(id).is_some_and(|it| !it.timer.fits(tuning)))
        {
            self.retire(id);
        }
    }

    /// Closes the thread's timer. Others that have used it for a while are queued for their own.
    pub fn take_away(&mut self, task: Task) {
        let Some(id) = self.threads.get(&task).and_then(|thread| thread.timer) else { return };
        let born_by = now().saturating_sub(SETTLED_AGE);
        for (&user, thread) in self.threads.iter_mut().filter(|(_, it)| it.timer == Some(id)) {
            if user != task && thread.heir_since.is_none_or(|born| born < born_by) {
                self.queue.push_back(user);
            }
            *thread = Thread { timer: None, heir_since: None };
        }
        self.close(id);
    }

    /// Closes all timers, since new ones will need events on this many CPUs.
    pub fn start_over(&mut self, cpus: usize) {
        self.threads
            .values_mut()
            .for_each(|thread| *thread = Thread { timer: None, heir_since: None });
        Vec::from_iter(self.timers.keys().copied()).into_iter().for_each(|id| self.close(id));
        self.capacity = Self::capacity(cpus);
    }

    pub fn enable_all(&mut self) {
        self.timers.values_mut().for_each(|family| family.timer.enable());
    }

    fn retire(&mut self, id: TimerId) {
        let room = self.capacity.saturating_sub(self.planned());
        let Some(family) = self.timers.get_mut(&id).filter(|f| !f.retired && f.users <= room)
        else {
            return;
        };
        family.retired = true;
        // Most timers have no user but their owner, so the search starts there.
        let threads = self.threads.range(family.owner..).chain(self.threads.range(..family.owner));
        let users = threads.filter(|(_, thread)| thread.timer == Some(id)).take(family.users);
        self.queue.extend(users.map(|(&task, _)| task));
    }

    /// Copies all start with a whole period, so a crowd of lasting heirs get timers of their own.
    pub fn disperse_crowds(&mut self, cpus: usize) {
        let born_by = now().saturating_sub(SETTLED_AGE);
        let mut heirs = FxHashMap::<TimerId, usize>::default();
        for thread in
            self.threads.values().filter(|t| t.heir_since.is_some_and(|born| born < born_by))
        {
            thread.timer.inspect(|&id| *heirs.entry(id).or_default() += 1);
        }
        if heirs.values().sum::<usize>() * cpus >= CROWD {
            heirs.into_keys().for_each(|id| self.retire(id));
        }
    }

    /// Takes the timers from up to `count` threads that have not needed them.
    pub fn release_idle(&mut self, count: usize) {
        let is_idle = |id: &TimerId| {
            self.timers.get(id).is_some_and(|f| f.users == 1 && !f.timer.has_fired())
        };
        let idle =
            self.threads.values_mut().filter_map(|thread| thread.timer.take_if(|id| is_idle(id)));
        idle.take(count).collect::<Vec<_>>().into_iter().for_each(|id| self.close(id));
    }

    /// Closes timers that had no user for a while before `read_until`.
    pub fn close_unused(&mut self, read_until: u64, deadline: u64) {
        while now() < deadline
            && let Some((_, id)) =
                self.unused.pop_front_if(|(since, _)| *since + GRACE < read_until)
        {
            self.close(id);
        }
    }

    fn close(&mut self, id: TimerId) {
        if let Some(mut family) = self.timers.remove(&id) {
            self.closed_time += family.timer.used();
            family.timer.ids().for_each(|event| _ = self.by_event.remove(&event));
        }
    }

    /// All CPU time that the timers have counted.
    pub fn used(&mut self) -> u64 {
        let open: u64 = self.timers.values_mut().map(|family| family.timer.used()).sum();
        (open + self.closed_time).saturating_sub(self.doubled_time)
    }
}
