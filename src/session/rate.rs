//! Divides the budget between timer samples and probes.

use std::time::Duration;

use super::Settings;
use crate::probe::planner::TIMER_SAMPLE_NANOS;
use crate::recording::Backend;
use crate::text::notice::Notice;

/// The share of a thread's time that sampcov may take at its default frequency.
pub const DEFAULT_BUDGET: f64 = 0.05;
/// What probes get when the user sets a frequency and no budget.
const USUAL_PROBE_SHARE: f64 = 0.025;
const PTRACE_SAMPLE_NANOS: f64 = 50_000.0;

/// After this much sampled time, more samples sharpen no share by much, so the rate is divided.
const SETTLING: [(Duration, u32); 2] = [(Duration::from_secs(10), 3), (Duration::from_secs(20), 5)];
/// While the timer pays for probes, its rate is divided by this.
const PAYING: u32 = 10;
/// It starts to pay once the profile has this many samples, and probes have cost as much as these.
const FIRST_SAMPLES: u64 = 1000;
const DEBT_SAMPLES: f64 = 500.0;

/// What has been done so far.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub samples: u64,
    /// The time that those samples stand for.
    pub sampled: Duration,
    /// What probes have taken from busy threads.
    pub probing: Duration,
}

/// Unless the user has chosen a frequency, the timer leaves out as many samples as probes cost, so
/// that the two together take no more than the timer alone would.
#[derive(Clone, Copy)]
pub struct Rate {
    asked: u32,
    start: u32,
    fixed: bool,
    budget: f64,
    paying: bool,
    pub frequency: u32,
    pub sample_nanos: f64,
}

impl Rate {
    pub fn new(settings: &Settings, backend: Backend) -> Self {
        let sample_nanos =
            if backend == Backend::Perf { TIMER_SAMPLE_NANOS } else { PTRACE_SAMPLE_NANOS };
        let (asked, fixed) = (settings.capture.frequency, settings.fixed_frequency);
        let timer = f64::from(asked) * sample_nanos / 1e9;
        let budget = settings.budget.unwrap_or(if fixed {
            timer + USUAL_PROBE_SHARE
        } else {
            DEFAULT_BUDGET
        });
        let shared = settings.probes && backend == Backend::Perf && !fixed;
        let affordable = budget * if shared { 0.5 } else { 1.0 } * 1e9 / sample_nanos;
        let start = asked.min(affordable.round() as u32).max(1);
        Self { asked, start, fixed, budget, paying: false, frequency: start, sample_nanos }
    }

    pub fn update(&mut self, Usage { samples, sampled, probing }: Usage) {
        let left_out = sampled.as_secs_f64() * f64::from(self.asked) - samples as f64;
        let debt = probing.as_nanos() as f64 / self.sample_nanos - left_out;
        self.paying =
            samples >= FIRST_SAMPLES && debt > if self.paying { 0.0 } else { DEBT_SAMPLES };
        let settled = SETTLING
            .iter()
            .rfind(|&&(after, _)| sampled >= after)
            .map_or(1, |&(_, divisor)| divisor);
        let divisor =
            if self.fixed { 1 } else { settled.max(if self.paying { PAYING } else { 1 }) };
        self.frequency = self.start.min(self.asked / divisor).max(1);
    }

    /// The share of a busy thread's time that the timer takes.
    pub fn timer_share(&self) -> f64 {
        f64::from(self.frequency) * self.sample_nanos / 1e9
    }

    /// For a thread that is busy for this share of its time.
    pub fn probe_share(&self, duty: f64) -> f64 {
        (self.budget - self.timer_share() * duty).max(0.0)
    }

    pub fn notice(&self) -> Option<Notice> {
        let problem = format!(
            "the budget allows only {} Hz of the {} asked for, and no probes",
            self.start, self.asked
        );
        (self.fixed && self.start < self.asked)
            .then(|| Notice::new(problem, "raise --budget, or lower --frequency"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capture;
    use crate::recording::Clock;

    fn rate(frequency: Option<u32>, budget: Option<f64>) -> Rate {
        let settings = Settings {
            capture: capture::Settings {
                backend: None,
                clock: Clock::Cpu,
                frequency: frequency.unwrap_or(999),
            },
            fixed_frequency: frequency.is_some(),
            duration: None,
            probes: true,
            budget,
            watches: Vec::new(),
            rotate: None,
            scope: Default::default(),
            debug: Default::default(),
        };
        Rate::new(&settings, Backend::Perf)
    }

    /// The frequency after each of these counts of samples, seconds and milliseconds of probing.
    fn frequencies<const N: usize>(mut rate: Rate, steps: [(u64, u64, u64); N]) -> [u32; N] {
        steps.map(|(samples, seconds, millis)| {
            rate.update(Usage {
                samples,
                sampled: Duration::from_secs(seconds),
                probing: Duration::from_millis(millis),
            });
            rate.frequency
        })
    }

    #[test]
    fn the_default_rate_falls_as_the_profile_settles_and_a_chosen_one_does_not() {
        let steps = [(0, 0, 0), (8991, 9, 5), (9990, 10, 5), (13_320, 20, 5)];
        assert_eq!(frequencies(rate(None, None), steps), [999, 999, 333, 199]);
        assert_eq!(frequencies(rate(Some(4999), None), steps), [4999; 4]);
        assert!(rate(Some(4999), None).probe_share(1.0) > 0.02);
    }

    #[test]
    fn the_timer_slows_down_until_it_has_paid_for_the_probes() {
        let steps = [(999, 1, 25), (1998, 2, 50), (2496, 4, 50), (2745, 5, 50)];
        assert_eq!(frequencies(rate(None, None), steps), [999, 99, 99, 999]);
    }

    #[test]
    fn a_chosen_budget_bounds_the_timer_and_probes_together() {
        let shared = rate(None, Some(0.01));
        assert_eq!(
            (shared.frequency, shared.timer_share(), shared.probe_share(1.0)),
            (200, 0.005, 0.005)
        );
        let exceeded = rate(Some(4999), Some(0.01));
        assert_eq!((exceeded.frequency, exceeded.probe_share(1.0)), (400, 0.0));
        assert!(exceeded.notice().is_some() && shared.notice().is_none());
    }
}
