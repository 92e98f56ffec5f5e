//! What the marks of a line mean, in the words that every view uses.

use super::{Coverage, Decision, Destination, FileCoverage, UnprovenTime};
use crate::coverage::inference::Status;
use crate::recording::Recording;

/// More missing outcomes of one decision than this are only counted.
const MOST_NAMED: usize = 4;

impl FileCoverage {
    /// Which of the line's branch outcomes are not seen, if any, as in "not seen going to line 12".
    pub fn missing_outcomes(&self, line: u32) -> Option<String> {
        let decisions = self.decisions_at(line);
        let describe = |(decision, number): (&Decision, usize)| {
            let missing = self.missing_outcomes_of(decision)?;
            Some(if decisions.len() > 1 { format!("test {number} {missing}") } else { missing })
        };
        let parts = Vec::from_iter(decisions.iter().zip(1..).filter_map(describe));
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    /// The same for one decision.
    pub fn missing_outcomes_of(&self, decision: &Decision) -> Option<String> {
        let outcomes = || self.destinations(decision).iter().zip(self.outcomes(decision));
        let missing = outcomes().filter(|(_, status)| !status.is_covered()).map(|(&to, _)| to);
        let mut missing = Vec::from_iter(missing);
        missing.sort_unstable();
        missing.dedup();
        let describe = |&to: &Destination| {
            let place = match to {
                Destination::Line(line) if line == decision.line => "on in this line".into(),
                Destination::Line(line) => format!("to line {line}"),
                Destination::Elsewhere => "to other code".into(),
            };
            let is_half_seen =
                outcomes().any(|(&other, status)| other == to && status.is_covered());
            if is_half_seen { format!("{place} by another way") } else { place }
        };
        let mut places = Vec::from_iter(missing.iter().take(MOST_NAMED).map(describe));
        if missing.len() > MOST_NAMED {
            places.push(format!("to {} more", missing.len() - MOST_NAMED));
        }
        let is_proven = outcomes().all(|(_, &status)| status != Status::NotSeen);
        let verb = if is_proven { "never went" } else { "not seen going" };
        (!places.is_empty()).then(|| format!("{verb} {}", places.join(" or ")))
    }
}

impl Coverage {
    /// What "not run" means and since when that holds of all such code, if there is any.
    pub fn not_run_meaning(&self, recording: &Recording) -> Option<String> {
        let proven =
            self.modules.iter().filter(|it| it.totals.iter().any(|(_, counts)| counts.not_run > 0));
        let armed = proven.filter_map(|module| recording[module.index].traps.armed.as_ref());
        let since = humantime::format_rfc3339_millis(armed.map(|armed| armed.since).max()?);
        Some(match recording.runs.len() {
            1 => format!("Not run: a trap lay on it since {since}, and was never hit."),
            _ => format!("Not run: hit in no run. The last had its traps since {since}."),
        })
    }
}

impl UnprovenTime {
    /// Follows "not seen, " in a view that shows the line's time too.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::Moved => "its time is in instructions that the compiler moved or shared",
            Self::Unconfirmed => "its few samples could not be confirmed as proof",
        }
    }
}
