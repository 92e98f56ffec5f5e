//! Whether watching longer will pay, and what the estimate counts.

use std::fmt;
use std::time::Duration;

use crate::coverage::estimate::{is_too_much_unprobed, unprobed_share};
use crate::recording::{Backend, Counts, Estimate, Run, Totals};
use crate::text::figures::{counted, grouped, percent};

/// Unseen code below this share of the covered code is not worth waiting for.
const LITTLE: f64 = 0.01;
/// The upper end of the interval may lie this much further out.
const LITTLE_AT_MOST: f64 = 0.03;

/// A run that has placed no probe by now is not going to.
const FIRST_PROBE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Outlook {
    #[default]
    TooLittleEvidence,
    NoProbes,
    /// This share of the work was done by threads that never had probes.
    OutOfReach(f32),
    /// Traps lay on the code, so no estimate is needed.
    Exact,
    AllCovered,
    Estimated {
        prospect: Prospect,
        min_runs: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prospect {
    LittleLeft,
    /// Little is expected, but the interval is wide or new code was still turning up.
    Unsettled,
    /// About this many lines, or blocks where most code has no lines, ran unseen.
    More {
        count: u32,
        unit: &'static str,
    },
}

impl Outlook {
    pub fn new(totals: &Totals, by_lines: bool, runs: &[Run]) -> Self {
        let (counts, unit) =
            if by_lines { (totals.lines, "line") } else { (totals.blocks, "block") };
        let unprobed = |run: &Run| {
            run.health.probes == 0 && (run.backend == Backend::Ptrace || run.duration > FIRST_PROBE)
        };
        match counts.estimate {
            _ if totals.blocks.not_run > 0 => Self::Exact,
            Some(estimate) => Self::Estimated {
                prospect: Prospect::new(counts, estimate, unit, runs),
                min_runs: estimate.min_runs,
            },
            None if counts.total == 0 => Self::TooLittleEvidence,
            None if counts.covered() == counts.total => Self::AllCovered,
            None if runs.iter().all(unprobed) => Self::NoProbes,
            None if runs.iter().any(|run| run.health.probes > 0) && is_too_much_unprobed(runs) => {
                Self::OutOfReach(unprobed_share(runs))
            }
            None => Self::TooLittleEvidence,
        }
    }

    /// One or two, each short enough for a line of the dashboard.
    pub fn sentences(self) -> Vec<String> {
        match self {
            Self::TooLittleEvidence => {
                vec!["Too little evidence to estimate what ran unseen; --exact finds it.".into()]
            }
            Self::NoProbes => {
                vec!["Without probes there is no estimate, and much that runs stays unseen.".into()]
            }
            Self::OutOfReach(share) => vec![
                format!(
                    "No estimate: {} of the work was on threads too brief or too many to probe.",
                    percent(share.into())
                ),
                "Much that they ran stays unseen; --exact finds it.".into(),
            ],
            Self::Exact => vec!["Traps have found all that ran while they were in place.".into()],
            Self::AllCovered => vec!["Every block in scope is covered.".into()],
            Self::Estimated { prospect, min_runs } => vec![
                prospect.to_string(),
                match min_runs {
                    1 => "The estimate counts all code that ran; --exact proves which.".into(),
                    _ => format!(
                        "The estimate adds code that ran {} times or more; --exact finds the rest.",
                        grouped(min_runs)
                    ),
                },
            ],
        }
    }
}

impl Prospect {
    fn new(counts: Counts, estimate: Estimate, unit: &'static str, runs: &[Run]) -> Self {
        let covered = counts.covered();
        let beyond = |count: u32| f64::from(count.saturating_sub(covered));
        if beyond(estimate.value) > LITTLE * f64::from(covered) {
            Self::More { count: estimate.value - covered, unit }
        } else if beyond(estimate.high) > LITTLE_AT_MOST * f64::from(covered)
            || runs
                .iter()
                .any(|run| run.health.has_unexplored_thread || was_still_finding_code(run))
        {
            Self::Unsettled
        } else {
            Self::LittleLeft
        }
    }
}

/// Whether the last third of the run added more than a little. That also shows code which is too
/// rare for the estimate.
fn was_still_finding_code(run: &Run) -> bool {
    let earlier = run.history.iter().rfind(|point| point.elapsed <= run.duration * 2 / 3);
    earlier.zip(run.history.last()).is_some_and(|(earlier, last)| {
        let [then, now] = [earlier, last].map(|point| f64::from(point.totals.blocks.covered()));
        now - then > LITTLE * now
    })
}

impl fmt::Display for Outlook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.sentences().join(" "))
    }
}

impl fmt::Display for Prospect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::LittleLeft => {
                write!(f, "Watching longer will find little more, unless the workload changes.")
            }
            Self::Unsettled => write!(f, "Watching longer may find more."),
            Self::More { count, unit } => {
                let more = counted(count, &format!("more {unit}"));
                write!(f, "Watching longer will pay: about {more} ran unseen.")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::recording::Progress;

    fn totals(covered: u32, estimate: Option<Estimate>) -> Totals {
        let blocks = Counts { total: 2000, observed: covered, estimate, ..Counts::default() };
        Totals { blocks, ..Totals::default() }
    }

    fn probed_run() -> Run {
        let mut run = Run { duration: Duration::from_secs(9), ..Run::default() };
        (run.health.probes, run.health.in_scope) = (3, Duration::from_secs(9));
        run
    }

    fn outlook(value: u32, high: u32, run: Run) -> String {
        let estimate = Estimate { value, low: 1000, high, min_runs: 300 };
        Outlook::new(&totals(1000, Some(estimate)), false, &[run]).to_string()
    }

    #[test]
    fn an_estimate_says_what_it_counts() {
        assert_eq!(
            outlook(1200, 1300, probed_run()),
            "Watching longer will pay: about 200 more blocks ran unseen. \
             The estimate adds code that ran 300 times or more; --exact finds the rest."
        );
    }

    #[test]
    fn little_is_left_only_with_a_narrow_interval_and_no_late_discoveries() {
        assert!(outlook(1005, 1020, probed_run()).contains("little more"));
        assert!(outlook(1005, 1200, probed_run()).contains("may find more"));
        let mut with_job = probed_run();
        with_job.health.has_unexplored_thread = true;
        assert!(outlook(1005, 1020, with_job).contains("may find more"));
        let point = |(seconds, covered)| Progress {
            elapsed: Duration::from_secs(seconds),
            totals: totals(covered, None),
        };
        let growing = Run { history: [(5, 950), (9, 1000)].map(point).into(), ..probed_run() };
        assert!(outlook(1005, 1020, growing).contains("may find more"));
    }

    #[test]
    fn a_missing_estimate_is_given_its_cause() {
        let cause = |run| Outlook::new(&totals(1000, None), false, &[run]);
        assert_eq!(cause(probed_run()), Outlook::TooLittleEvidence);
        let mut run = probed_run();
        run.health.unprobed_share = 0.5;
        assert_eq!(cause(run.clone()), Outlook::OutOfReach(0.5));
        run.health.probes = 0;
        assert_eq!(cause(run), Outlook::NoProbes);
    }
}
