//! Divides the budget between timer samples and probes.

use super::Settings;
use crate::plan::TIMER_SAMPLE_NANOS;
use crate::recording::{Backend, Notice};

/// The share of a thread's time that sampcov may take at its default frequency.
pub const DEFAULT_BUDGET: f64 = 0.05;
/// What probes get when the user sets a frequency and no budget.
const USUAL_PROBE_SHARE: f64 = 0.035;
const PTRACE_SAMPLE_NANOS: f64 = 50_000.0;

/// After this many samples a share is known to within a point, so the rate is divided by this.
const SETTLING: [(u64, u32); 2] = [(10_000, 2), (15_000, 4)];

pub struct Rate {
    asked: u32,
    start: u32,
    fixed: bool,
    budget: f64,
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
        Self {
            asked,
            start: asked.min(affordable.round() as u32).max(1),
            fixed,
            budget,
            sample_nanos,
        }
    }

    /// The timer's frequency once this many samples have been taken.
    pub fn frequency(&self, samples: u64) -> u32 {
        let settled = SETTLING.iter().rfind(|&&(after, _)| samples >= after && !self.fixed);
        self.start.min(self.asked / settled.map_or(1, |&(_, divisor)| divisor)).max(1)
    }

    /// The share of a busy thread's time that the timer takes.
    pub fn timer_share(&self, samples: u64) -> f64 {
        f64::from(self.frequency(samples)) * self.sample_nanos / 1e9
    }

    pub fn probe_share(&self, samples: u64) -> f64 {
        (self.budget - self.timer_share(samples)).max(0.0)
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

    #[test]
    fn the_default_rate_falls_as_the_profile_settles_and_a_chosen_one_does_not() {
        let samples = [0, 9_999, 10_000, 1_000_000];
        assert_eq!(
            samples.map(|samples| rate(None, None).frequency(samples)),
            [999, 999, 499, 249]
        );
        assert_eq!(samples.map(|samples| rate(Some(4999), None).frequency(samples)), [4999; 4]);
        assert!(rate(Some(4999), None).probe_share(0) > 0.03);
    }

    #[test]
    fn a_chosen_budget_bounds_the_timer_and_probes_together() {
        let shared = rate(None, Some(0.01));
        assert_eq!(shared.frequency(0), 333);
        assert!((shared.timer_share(0) + shared.probe_share(0) - 0.01).abs() < 1e-9);
        let exceeded = rate(Some(4999), Some(0.01));
        assert_eq!(exceeded.frequency(0), 667);
        assert!(exceeded.notice().is_some() && shared.notice().is_none());
    }
}
