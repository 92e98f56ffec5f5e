//! Keeps each thread's timer within the budget: meters what the thread does, and has its timer
//! slowed down, or closed for part of the time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use super::part_time::Cycle;
use crate::budget::{Budget, LEAST_TIME_ON, TimerPlan, Usage};
use crate::os::clock::{self, MILLISECOND, now};
use crate::os::process::{Schedule, Stat, Task};
use crate::text::figures::percent;
use crate::text::notice::{FOR_A_KEPT_BUDGET, FOR_FEWER_SAMPLES, Notice};

/// A thread that ends younger than this is short-lived, and counts as part of its parent.
const YOUTH: u64 = 30 * MILLISECOND;
/// Each survey meters up to this many threads that were sampled, and as many others in turn.
const SURVEYED: usize = 48;
/// A thread is minor if it uses less than this share of the target's CPU time.
const MINOR: f64 = 0.1;
/// A target that keeps fewer CPUs than this busy is lightly loaded.
const LIGHT_LOAD: f64 = 0.2;
/// Changing a timer has a cost too, so it speeds up only by at least this factor.
const LEAST_SPEED_UP: f64 = 1.4;

pub(super) struct Metering {
    pub budget: Budget,
    meters: BTreeMap<Task, Meter>,
    sampled: BTreeSet<Task>,
    cursor: Task,
    /// The threads whose timers run part of the time, and where each is in its cycle.
    part_time: BTreeMap<Task, Cycle>,
    /// The CPU time in pauses of such timers that no window stands for.
    unplaced: u64,
    /// How many CPUs the target has kept busy lately.
    load: f64,
    /// Some thread could not afford the full rate. It may get that rate again for a moment.
    has_costly_thread: bool,
    /// The nanoseconds that timers have taken from the target so far.
    cost: f64,
    notices: BTreeSet<Notice>,
}

struct Meter {
    /// Who started it and when, for as long as it may turn out to be short-lived.
    birth: Option<(Task, u64)>,
    /// The time and the scheduler's account at the last reading.
    read: Option<(u64, Schedule)>,
    usage: Usage,
    /// `None` until there has been a reason for a plan of its own.
    plan: Option<TimerPlan>,
    /// The short-lived threads that it has started since the last reading, and how long they lived.
    forks: u32,
    lifetimes: u64,
    /// The CPU time of its process and of all that this has reaped, if it had such threads.
    family_time: Option<u64>,
}

impl Metering {
    pub fn new(budget: Budget) -> Self {
        let (meters, sampled, part_time, notices) = Default::default();
        Self {
            budget,
            meters,
            sampled,
            cursor: Task::main(0),
            part_time,
            unplaced: 0,
            load: 0.0,
            has_costly_thread: false,
            cost: 0.0,
            notices,
        }
    }

    pub fn plan(&self, task: Task) -> TimerPlan {
        let own = self.meters.get(&task).and_then(|meter| meter.plan);
        own.unwrap_or_else(|| self.budget.timer(&Usage::BUSY))
    }

    pub fn has_costly_thread(&self) -> bool {
        self.has_costly_thread
    }

    pub fn cost(&self) -> u64 {
        self.cost as u64
    }

    pub fn notices(&self) -> impl Iterator<Item = &Notice> {
        self.notices.iter()
    }

    /// Starts metering from now, as the thread gets a timer of its own.
    pub fn timer_opened(&mut self, task: Task) {
        let meter = self.meters.entry(task).or_insert_with(Meter::new);
        meter.read = meter.read.or_else(|| Some((now(), Schedule::read(task)?)));
    }

    /// Leaves out what the thread has done since it was last metered.
    pub fn restart(&mut self, task: Task) {
        self.meters.entry(task).and_modify(|meter| _ = meter.forget_reading());
        self.timer_opened(task);
    }

    pub fn born(&mut self, parent: Task, child: Task, time: u64) {
        let plan = self.meters.get(&parent).and_then(|parent| parent.plan);
        let plan = plan.filter(|plan| !plan.is_part_time());
        let (birth, read) = (Some((parent, time)), Some((time, Schedule::default())));
        let former = self.meters.insert(child, Meter { birth, read, plan, ..Meter::new() });
        self.load -= former.map_or(0.0, |meter| meter.duty());
    }

    pub fn exited(&mut self, task: Task, time: u64) {
        self.part_time.remove(&task);
        let Some(meter) = self.meters.remove(&task) else { return };
        self.load -= meter.duty();
        if let Some((parent, born)) = meter.birth
            && let Some(parent) = self.meters.get_mut(&parent)
        {
            parent.forks += 1 + meter.forks;
            parent.lifetimes += time.saturating_sub(born).min(YOUTH).max(meter.lifetimes);
        }
    }

    pub fn sampled(&mut self, task: Task) {
        self.cost += self.budget.costs.sample;
        self.sampled.insert(task);
    }

    /// Meters some threads, and returns those that have run, whose timers may need a change.
    pub fn survey(&mut self) -> Vec<Task> {
        let later = self.meters.range((Bound::Excluded(self.cursor), Bound::Unbounded));
        let in_turn = later.chain(self.meters.range(..=self.cursor)).map(|(&task, _)| task);
        let in_turn = Vec::from_iter(in_turn.take(SURVEYED));
        self.cursor = in_turn.last().copied().unwrap_or(self.cursor);
        let mut sampled = Vec::from_iter(std::mem::take(&mut self.sampled));
        sampled.retain(|task| self.meters.contains_key(task));
        let mut tasks = BTreeSet::from_iter(fastrand::choose_multiple(sampled, SURVEYED));
        tasks.extend(in_turn);
        // A part-time thread is metered as its timer closes.
        tasks.retain(|task| !self.part_time.contains_key(task));
        tasks.into_iter().filter(|&task| self.meter(task).is_some()).collect()
    }

    /// When a part-time timer is next to close or open.
    pub fn next_change(&self) -> u64 {
        self.part_time.values().map(|cycle| cycle.until).min().unwrap_or(u64::MAX)
    }

    pub fn is_closed(&self, task: Task) -> bool {
        self.part_time.get(&task).is_some_and(Cycle::is_closed)
    }

    /// How many nanoseconds each one stands for in which the thread's timer is open.
    pub fn weight(&self, task: Task) -> f64 {
        self.part_time.get(&task).map_or(1.0, |cycle| cycle.weight)
    }

    pub fn unplaced(&self) -> u64 {
        self.unplaced
    }

    /// The threads whose timers have been open for long enough, and are now to be closed.
    pub fn close_windows(&mut self) -> Vec<Task> {
        let over = self.due_cycles(false);
        for &task in &over {
            let in_window = self.meter(task).map_or(0.0, |stretch| stretch.ran);
            let (plan, meter) = (self.plan(task), self.meters.get_mut(&task));
            let ran = meter.and_then(Meter::forget_reading).unwrap_or_else(|| cpu_time(task));
            self.part_time.entry(task).and_modify(|it| it.close(now(), ran, in_window, plan));
        }
        over
    }

    /// Ends the pauses that are over. Returns whether any thread now waits for a timer.
    pub fn open_windows(&mut self) -> bool {
        let over = self.due_cycles(true);
        for &task in &over {
            let (plan, ran) = (self.plan(task), cpu_time(task));
            let usage = self.meters.get(&task).map_or(Usage::BUSY, |meter| meter.usage);
            if plan.is_part_time() {
                self.part_time.entry(task).and_modify(|it| it.open(now(), ran, plan, &usage));
            } else if let Some(cycle) = self.part_time.remove(&task) {
                self.unplaced += cycle.unplaced(ran);
            }
        }
        !over.is_empty()
    }

    fn due_cycles(&self, is_closed: bool) -> Vec<Task> {
        let time = now();
        let cycles = self.part_time.iter();
        let due = cycles.filter(|(_, it)| it.is_closed() == is_closed && it.until <= time);
        due.map(|(&task, _)| task).collect()
    }

    /// Meters the threads for the last time.
    pub fn finish(&mut self) {
        self.survey();
        for (task, cycle) in std::mem::take(&mut self.part_time) {
            self.unplaced += cycle.unplaced(cpu_time(task));
        }
    }

    /// Charges a thread for its switches and forks, and plans its timer anew. Returns what it has
    /// done since it was last metered, unless it has not run.
    fn meter(&mut self, task: Task) -> Option<Usage> {
        let (current, budget) = (self.plan(task), self.budget);
        let process = Task { tid: 0, ..task }..=Task { tid: i32::MAX, ..task };
        let has_siblings = self.meters.range(process).nth(1).is_some();
        let meter = self.meters.get_mut(&task)?;
        let (duty_before, reading) = (meter.duty(), meter.read(task));
        self.load += meter.duty() - duty_before;
        let (start, stretch) = reading?;
        self.cost += stretch.switches * budget.costs.switch_at(current.period as f64)
            + stretch.forks * budget.costs.fork;

        let usage = meter.usage;
        let plan = match self.load < LIGHT_LOAD {
            true => budget.timer_at_light_load(&usage),
            false => budget.timer(&usage),
        };
        // A closed timer also costs the process's other threads their evidence in libraries.
        let is_minor = has_siblings && usage.duty() < MINOR * self.load.max(LIGHT_LOAD);
        let must_stay_open = plan.is_part_time() && is_minor;
        let plan = budget.slowest_timer(&usage).filter(|_| must_stay_open).unwrap_or(plan);
        let speed_up = current.period as f64 / plan.period as f64;
        let is_slight = (1.0..LEAST_SPEED_UP).contains(&speed_up) && plan.period != budget.period;
        let is_kept = is_slight && !plan.is_part_time() && !current.is_part_time();
        meter.plan = Some(if is_kept { current } else { plan });
        self.has_costly_thread |= plan.is_part_time() || plan.period > budget.period;
        if plan.is_part_time() {
            self.part_time.entry(task).or_insert_with(|| Cycle::starting(now(), start));
        }
        self.notices.extend(shortfall(&budget, &usage, plan));
        Some(stretch)
    }
}

impl Meter {
    fn new() -> Self {
        let usage = Usage::default();
        Self {
            birth: None,
            read: None,
            usage,
            plan: None,
            forks: 0,
            lifetimes: 0,
            family_time: None,
        }
    }

    fn duty(&self) -> f64 {
        if self.usage.elapsed > 0.0 { self.usage.duty() } else { 0.0 }
    }

    /// Adds what the thread has done since the last reading to its usage. Returns that, and the
    /// time of that reading, unless the thread has not run or may yet be short-lived.
    fn read(&mut self, task: Task) -> Option<(u64, Usage)> {
        self.birth.take_if(|(_, born)| *born + YOUTH < now());
        let before = self.read.filter(|_| self.birth.is_none())?;
        let after = (now(), Schedule::read(task)?);
        self.read = Some(after);
        let mut stretch = Usage::between(before, after);
        let forks = f64::from(std::mem::take(&mut self.forks));
        if forks > 0.0 {
            stretch.ran += self.time_of_forks(task.pid) as f64;
            (stretch.forks, stretch.switches) = (forks, stretch.switches + forks);
        }
        self.usage.extend(stretch);
        (stretch.ran > 0.0).then_some((before.0, stretch))
    }

    /// Short-lived threads used no more CPU time than they lived, nor than their process did.
    fn time_of_forks(&mut self, pid: i32) -> u64 {
        let reaped = Stat::read(Task::main(pid)).map_or(0, |stat| stat.reaped);
        let total = clock::process_cpu_time(pid).unwrap_or(0) + reaped;
        let used = self.family_time.replace(total).map(|before| total.saturating_sub(before));
        std::mem::take(&mut self.lifetimes).min(used.unwrap_or(u64::MAX))
    }

    /// Forks go unseen while the timer is closed, so that time must not count. Returns the
    /// thread's CPU time at the last reading.
    fn forget_reading(&mut self) -> Option<u64> {
        self.family_time = None;
        self.read.take().map(|(_, schedule)| schedule.ran)
    }
}

/// Is 0 for a thread that is gone.
fn cpu_time(task: Task) -> u64 {
    Schedule::read(task).map_or(0, |schedule| schedule.ran)
}

/// What the user should know of a thread's plan.
fn shortfall(budget: &Budget, usage: &Usage, plan: TimerPlan) -> Option<Notice> {
    let share = percent(budget.limits.share);
    if plan.time_on <= LEAST_TIME_ON {
        let problem = format!(
            "the budget of {share} is not kept on some threads, which switch or fork too often"
        );
        Some(Notice::new(problem, FOR_A_KEPT_BUDGET))
    } else if plan.is_part_time() {
        let problem = format!(
            "some threads switch or fork so often that the budget of {share} allows sampling them \
             only part of the time, so their shares are rougher and less coverage is found"
        );
        Some(Notice::new(problem, FOR_FEWER_SAMPLES))
    } else if plan.period > 2 * budget.period {
        let problem = format!(
            "on this machine the budget of {share} allows some threads less than half of the \
             sampling rate, so their shares are rougher"
        );
        Some(Notice::new(problem, FOR_FEWER_SAMPLES))
    } else if budget.limits.timer_is_exempt && usage.duty() > 0.25 {
        let problem =
            format!("at this --frequency, some threads lose more than {share} of their time");
        let is_over = budget.timer_cost(usage, &plan) > budget.limits.share * usage.ran;
        is_over.then(|| Notice::new(problem, "lower it, or give a --budget, which comes first"))
    } else {
        None
    }
}
