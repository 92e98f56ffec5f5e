//! The cycle of a timer that is open for only part of the time. No system calls.
//!
//! The samples of a window also stand for the CPU time that the thread uses in the nearer halves of
//! the pauses around it. That is known only afterwards, so what a window stood for too much or too
//! little is carried over to the next.

use crate::budget::{TimerPlan, Usage};
use crate::os::clock::MILLISECOND;

/// About how often the timer opens, and the least time that it then stays open.
const CYCLE: u64 = 250 * MILLISECOND;
const SHORTEST_WINDOW: u64 = 4 * MILLISECOND;
/// It stays open for about this many samples.
const LEAST_SAMPLES: u64 = 12;
/// A window's weight is at most this many times what the clock alone would give it.
const MOST_CORRECTION: f64 = 3.0;

pub(super) struct Cycle {
    /// When the present window or pause began, and when it is to end.
    since: u64,
    pub until: u64,
    /// During a pause, the thread's CPU time at its start.
    closed_at: Option<u64>,
    /// How many nanoseconds each one in the present window stands for.
    pub weight: f64,
    /// The thread's CPU time that no window stands for yet.
    owed: f64,
}

impl Cycle {
    /// For a timer that has been open all along, and is to close at once.
    pub fn starting(now: u64, last_metered: u64) -> Self {
        let since = last_metered.max(now.saturating_sub(CYCLE / 10));
        Self { since, until: 0, closed_at: None, weight: 1.0, owed: 0.0 }
    }

    pub fn is_closed(&self) -> bool {
        self.closed_at.is_some()
    }

    /// The thread has used `ran` of CPU time in all, and `in_window` since the timer opened.
    pub fn close(&mut self, now: u64, ran: u64, in_window: f64, plan: TimerPlan) {
        self.owed -= in_window * (self.weight - 1.0);
        // A fixed cycle could keep step with the target.
        let pauses = (1.0 / plan.time_on - 1.0) * (0.5 + fastrand::f64());
        let pause = ((now - self.since) as f64 * pauses) as u64;
        (self.since, self.until, self.closed_at) = (now, now + pause, Some(ran));
    }

    pub fn open(&mut self, now: u64, ran: u64, plan: TimerPlan, usage: &Usage) {
        let (pause, in_pause) = ((now - self.since).max(1) as f64, self.in_pause(ran));
        let for_samples = ((LEAST_SAMPLES * plan.period) as f64 / usage.duty()) as u64;
        let length = ((CYCLE as f64 * plan.time_on) as u64).max(for_samples);
        let length = length.clamp(SHORTEST_WINDOW, CYCLE);
        let by_clock = pause / length as f64;
        // What short-lived threads use during a pause is on no account.
        let extra = if usage.forks >= 1.0 {
            self.owed = 0.0;
            by_clock
        } else {
            self.owed += in_pause;
            let expected = length as f64 * usage.duty().max(in_pause / pause);
            let planned = 1.0 / plan.time_on - 1.0;
            let extra = self.owed / expected.max(1.0) + planned / 2.0;
            extra.clamp(0.0, MOST_CORRECTION * by_clock.max(planned))
        };
        (self.since, self.until, self.closed_at) = (now, now + length, None);
        self.weight = 1.0 + extra;
    }

    /// The CPU time that no window will stand for, if the cycle ends here. On average, a later pause
    /// has had as much of its time placed in advance as it lasts.
    pub fn unplaced(&self, ran: u64) -> u64 {
        if self.weight == 1.0 { self.in_pause(ran) as u64 } else { 0 }
    }

    fn in_pause(&self, ran: u64) -> f64 {
        self.closed_at.map_or(0, |before| ran.saturating_sub(before)) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::clock::{MICROSECOND, SECOND};

    /// The share of a thread's CPU time that the windows stand for, if each timer opens `delay` late.
    fn share_placed(duty: f64, delay: u64) -> f64 {
        fastrand::seed(1);
        let plan = TimerPlan { period: 160 * MICROSECOND, time_on: 0.02 };
        let usage = Usage { elapsed: 1.0, ran: duty, ..Usage::default() };
        let ran = |time: u64| (time as f64 * duty) as u64;
        let mut now = 20 * MILLISECOND;
        let (mut cycle, mut in_window, mut placed) =
            (Cycle::starting(now, 0), ran(now) as f64, 0.0);
        while now < 30 * SECOND {
            placed += in_window * cycle.weight;
            cycle.close(now, ran(now), in_window, plan);
            now = cycle.until;
            cycle.open(now, ran(now), plan, &usage);
            in_window = ran(cycle.until - now - delay) as f64;
            now = cycle.until;
        }
        (placed + in_window * cycle.weight) / ran(now) as f64
    }

    #[test]
    fn windows_stand_for_all_of_the_time_even_if_they_open_late() {
        for (duty, delay) in [(1.0, 0), (1.0, 2 * MILLISECOND), (0.2, 3 * MILLISECOND)] {
            let share = share_placed(duty, delay);
            assert!((0.98..1.02).contains(&share), "{duty}, {delay}: {share}");
        }
    }

    #[test]
    fn a_first_pause_that_no_window_follows_is_unplaced() {
        let mut cycle = Cycle::starting(SECOND, 0);
        cycle.close(SECOND, 700, 700.0, TimerPlan { period: 1, time_on: 0.5 });
        assert_eq!(cycle.unplaced(1000), 300);
    }
}
