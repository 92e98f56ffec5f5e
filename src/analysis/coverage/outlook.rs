//! Whether watching longer will pay.

use std::fmt;
use std::time::Duration;

use crate::recording::{Backend, Run, Totals};
use crate::text::figures::counted;

/// Unseen code below this share of the estimate is not worth waiting for.
const LITTLE: f64 = 0.01;

/// A run that has placed no probe by now is not going to.
const FIRST_PROBE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outlook {
    #[default]
    TooLittleEvidence,
    NoProbes,
    LittleLeft,
    /// Traps lay on the code, so no estimate is needed.
    Exact,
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
            Some(estimate) => match estimate.value.saturating_sub(counts.covered()) {
                count if f64::from(count) <= LITTLE * f64::from(estimate.value) => Self::LittleLeft,
                count => Self::More { count, unit },
            },
            None if counts.total == 0 => Self::TooLittleEvidence,
            None if counts.covered() == counts.total => Self::LittleLeft,
            None if runs.iter().all(unprobed) => Self::NoProbes,
            None => Self::TooLittleEvidence,
        }
    }
}

impl fmt::Display for Outlook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::TooLittleEvidence => {
                write!(f, "There is too little evidence to estimate how much ran unseen.")
            }
            Self::NoProbes => {
                write!(f, "Without probes there is no estimate, and much that runs stays unseen.")
            }
            Self::Exact => write!(f, "Traps have found all that ran while they were in place."),
            Self::LittleLeft => {
                write!(f, "Watching longer will find little more, unless the workload changes.")
            }
            Self::More { count, unit } => {
                let more = counted(count, &format!("more {unit}"));
                write!(f, "Watching longer will pay: about {more} ran unseen.")
            }
        }
    }
}
