//! How much of a thread's time sampcov may take, and how the timer and the probes divide it.
//! No system calls.
//!
//! A thread's *allowance* is the budget's share of its CPU time. The timer is served first, at the
//! rate that was asked for if that fits, and the probes get what is left.

mod costs;
mod settling;
#[cfg(test)]
mod tests;
mod usage;

pub use costs::{
    COLD_CACHES, COLD_CACHES_OF_SAMPLE, ProbeCosts, TYPICAL_PROBES, TYPICAL_TIMER, TimerCosts,
};
pub use settling::Settling;
pub use usage::Usage;

use crate::os::clock::{MICROSECOND, MILLISECOND, SECOND};

pub const DEFAULT_SHARE: f64 = 0.05;
/// A thread that mostly sleeps may lose the budget's share of this long for each wake-up.
const WAKE_UP: f64 = MILLISECOND as f64;
/// Only a part of that is spent, since after a sleep caches are colder than `COLD_CACHES` allows
/// for: the first part after a short sleep, falling to the second at `LONG_SLEEP`.
const WAKE_UP_MARGINS: (f64, f64) = (0.8, 0.5);
const LONG_SLEEP: f64 = 10.0 * MILLISECOND as f64;
/// Where there are probes, the timer takes no more than this part of the allowance.
const TIMER_PART: f64 = 0.8;
/// The timer slows down by no more than this factor. Past that, it runs only part of the time.
const MOST_SLOWING: f64 = 16.0;
/// Where the samples themselves cost most, part time gains nothing, so it slows down by up to this.
const UTMOST_SLOWING: f64 = 1000.0;
/// The steps in which it slows down.
const SLOWING_STEP: f64 = 1.2;
/// It also does so if that gives this many times the samples.
const PART_TIME_GAIN: f64 = 4.0;
/// A timer is on for at least this share of the time, even if that breaks the budget.
pub const LEAST_TIME_ON: f64 = 0.002;
/// Threads that live less than an ordinary period are found by a timer with this one.
pub const FAST_PERIOD: u64 = 80 * MICROSECOND;
/// That timer is worth its cost once a thread starts this many of them each second.
pub const MANY_FORKS_PER_SECOND: usize = 20;

/// What the user has chosen.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The share of a thread's time that sampcov may take.
    pub share: f64,
    /// The user chose a frequency and no budget, so the timer keeps that whatever it costs.
    pub timer_is_exempt: bool,
    /// Whether probes or watches need a part of the allowance.
    pub has_probes: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub limits: Limits,
    pub costs: TimerCosts,
    /// The time between samples that is asked for, in nanoseconds.
    pub period: u64,
}

/// How one thread's timer is to run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimerPlan {
    /// In nanoseconds.
    pub period: u64,
    /// The share of the time for which the timer is open.
    pub time_on: f64,
}

impl TimerPlan {
    pub fn is_part_time(&self) -> bool {
        self.time_on < 1.0
    }

    /// Samples for each nanosecond of the thread's CPU time.
    fn rate(&self) -> f64 {
        self.time_on / self.period as f64
    }
}

impl Budget {
    /// The timer that a thread with this usage can afford.
    pub fn timer(&self, usage: &Usage) -> TimerPlan {
        self.timer_within(usage, self.allowance(usage))
    }

    /// The same in a target that leaves the machine mostly idle, where no throughput is at stake.
    pub fn timer_at_light_load(&self, usage: &Usage) -> TimerPlan {
        self.timer_within(usage, self.utmost_allowance(usage))
    }

    /// The slowest timer that is always open, if the budget's definition allows it at all.
    pub fn slowest_timer(&self, usage: &Usage) -> Option<TimerPlan> {
        self.slowest_within(usage, self.utmost_allowance(usage))
    }

    fn slowest_within(&self, usage: &Usage, allowance: f64) -> Option<TimerPlan> {
        let slowest =
            TimerPlan { period: (self.period as f64 * MOST_SLOWING) as u64, time_on: 1.0 };
        (self.timer_cost(usage, &slowest) <= allowance).then_some(slowest)
    }

    fn timer_within(&self, usage: &Usage, allowance: f64) -> TimerPlan {
        let full_time = |period: f64| TimerPlan { period: period as u64, time_on: 1.0 };
        let asked = self.period as f64;
        if self.limits.timer_is_exempt {
            return full_time(asked);
        }
        let part = if self.limits.has_probes { TIMER_PART } else { 1.0 };
        let allowed = part * allowance;
        let periods = std::iter::successors(Some(asked), |period| Some(period * SLOWING_STEP));
        let fitting = |slowing: f64| {
            let mut plans = periods.clone().take_while(|&it| it < asked * slowing).map(full_time);
            plans.find(|plan| self.timer_cost(usage, plan) <= allowed)
        };
        let part_time = self.part_time_timer(usage, allowed);
        // A closed timer reports no changes of mappings and no forks, so it has to be much better.
        let loses_little = |plan: &TimerPlan| plan.rate() * PART_TIME_GAIN > part_time.rate();
        let always_open = fitting(MOST_SLOWING).or_else(|| self.slowest_within(usage, allowance));
        let always_open = always_open.filter(|plan| has_many_forks(usage) || loses_little(plan));
        always_open.or_else(|| fitting(UTMOST_SLOWING).filter(loses_little)).unwrap_or(part_time)
    }

    /// Switches and forks cost the same at any rate. Where they cost most, a fast timer that is
    /// seldom open gives the most samples.
    fn part_time_timer(&self, usage: &Usage, allowed: f64) -> TimerPlan {
        let switching = usage.switches * self.costs.switch_at(0.0);
        let balanced = (2.0 * usage.ran * self.costs.sample / switching) as u64;
        let period =
            if has_many_forks(usage) { FAST_PERIOD } else { balanced.max(2 * FAST_PERIOD) };
        let period = period.min(self.period);
        let affordable = allowed / self.cost_while_open(usage, period as f64, 1.0);
        // It gives no more samples than were asked for.
        let wanted = (period as f64 / self.period as f64).min(0.9);
        TimerPlan { period, time_on: affordable.min(wanted).max(LEAST_TIME_ON) }
    }

    /// The share of the elapsed time that is left for probes.
    pub fn left_for_probes(&self, usage: &Usage) -> f64 {
        let allowance = self.allowance(usage);
        let left = match self.limits.timer_is_exempt {
            true => allowance / 2.0,
            false => allowance - self.timer_cost(usage, &self.timer(usage)),
        };
        left.max(0.0) / usage.elapsed
    }

    /// The share of the elapsed time that a thread may lose beyond its usual allowance. Only watches
    /// use it, since a gap in one can miss the very run that the user waits for.
    pub fn reserve(&self, usage: &Usage) -> f64 {
        let timer = self.timer_cost(usage, &self.timer_at_light_load(usage));
        let spent = timer + self.left_for_probes(usage) * usage.elapsed;
        (self.utmost_allowance(usage) - spent).max(0.0) / usage.elapsed
    }

    /// What the timer takes from a thread in the stretch of `usage`.
    pub fn timer_cost(&self, usage: &Usage, plan: &TimerPlan) -> f64 {
        // Bursts of a second timer find short-lived threads, at the same mean rate.
        let timers = if has_many_forks(usage) && !plan.is_part_time() { 2.0 } else { 1.0 };
        plan.time_on * self.cost_while_open(usage, plan.period as f64, timers)
    }

    fn cost_while_open(&self, usage: &Usage, period: f64, timers: f64) -> f64 {
        timers * (usage.ran / period * self.costs.sample + usage.forks * self.costs.fork)
            + usage.switches * self.costs.switch_at(period)
    }

    /// What may be spent on a thread in the stretch of `usage`. A thread of a loaded server sleeps
    /// much of the time too, but only briefly, and there any loss is throughput lost.
    fn allowance(&self, usage: &Usage) -> f64 {
        if usage.asleep() >= usage.switches * WAKE_UP {
            self.utmost_allowance(usage)
        } else {
            self.limits.share * usage.ran
        }
    }

    /// All that the budget's definition allows, less the margin.
    fn utmost_allowance(&self, usage: &Usage) -> f64 {
        // Time spent waiting for a CPU says nothing of the thread, only of the machine.
        let mostly_sleeps = usage.asleep() > 3.0 * usage.ran;
        let wake_ups =
            if mostly_sleeps { (usage.switches * WAKE_UP).min(usage.elapsed) } else { 0.0 };
        let coldness = (usage.asleep() / usage.switches / LONG_SLEEP).min(1.0);
        let margin = WAKE_UP_MARGINS.0 + coldness * (WAKE_UP_MARGINS.1 - WAKE_UP_MARGINS.0);
        self.limits.share * usage.ran.max(margin * wake_ups)
    }
}

fn has_many_forks(usage: &Usage) -> bool {
    usage.forks * SECOND as f64 >= MANY_FORKS_PER_SECOND as f64 * usage.elapsed
}
