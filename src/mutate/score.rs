//! The mutation score, and how sure it is while mutants remain.

use std::fmt;
use std::ops::RangeInclusive;

use super::Verdict;
use crate::text::figures::{grouped, percent};

/// The normal quantile for an interval of 95%.
const Z: f64 = 1.96;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Score {
    pub killed: u32,
    pub timed_out: u32,
    pub survived: u32,
    pub not_reached: u32,
    /// Reached, and not run yet.
    pub pending: u32,
    /// Reached by a flaky test, and killed by no other.
    pub undecided: u32,
}

impl Score {
    pub fn of<'a>(verdicts: impl IntoIterator<Item = &'a Verdict>) -> Self {
        let mut score = Self::default();
        for verdict in verdicts {
            *match verdict {
                Verdict::Killed { .. } => &mut score.killed,
                Verdict::TimedOut { .. } => &mut score.timed_out,
                Verdict::Survived => &mut score.survived,
                Verdict::NotReached => &mut score.not_reached,
                Verdict::Pending => &mut score.pending,
                Verdict::Undecided => &mut score.undecided,
            } += 1;
        }
        score
    }

    /// The mutants that have been run.
    pub fn tried(&self) -> u32 {
        self.detected() + self.survived + self.undecided
    }

    pub fn total(&self) -> u32 {
        self.tried() + self.pending + self.not_reached
    }

    /// The share of all mutants that the tests detect, with 95% confidence. Those that were run
    /// are a random sample of the reached ones, so the rate of the rest is predicted by Wilson's
    /// interval, widened for there being only so many of them.
    pub fn interval(&self) -> RangeInclusive<f64> {
        let (tried, pending) = (f64::from(self.tried()), f64::from(self.pending));
        if self.tried() == 0 || self.pending == 0 {
            return self.share_if(0.0)..=self.share_if(1.0);
        }
        let size = 1.0 / (1.0 / tried + 1.0 / pending);
        let (rate, weight) = (f64::from(self.detected()) / tried, Z * Z / size);
        let middle = (rate + weight / 2.0) / (1.0 + weight);
        let margin = (weight * rate * (1.0 - rate) + weight * weight / 4.0).sqrt() / (1.0 + weight);
        // Mutants come whole, which matters when few have been run or few are left.
        let margin = margin + 0.5 / tried.min(pending);
        self.share_if(middle - margin)..=self.share_if(middle + margin)
    }

    /// How many there are of each verdict.
    pub fn counts(&self) -> String {
        let always = [
            (self.killed, "killed"),
            (self.timed_out, "timed out"),
            (self.survived, "survived"),
            (self.not_reached, "not reached"),
        ];
        let rare = [(self.undecided, "undecided"), (self.pending, "not run")];
        let shown = always.into_iter().chain(rare.into_iter().filter(|&(count, _)| count > 0));
        Vec::from_iter(shown.map(|(count, verdict)| format!("{} {verdict}", grouped(count))))
            .join(", ")
    }

    fn detected(&self) -> u32 {
        self.killed + self.timed_out
    }

    /// The score if this share of the pending mutants were detected.
    fn share_if(&self, rate: f64) -> f64 {
        let detected = f64::from(self.detected()) + rate.clamp(0.0, 1.0) * f64::from(self.pending);
        detected / f64::from(self.total().max(1))
    }
}

impl fmt::Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (low, high) = (percent(*self.interval().start()), percent(*self.interval().end()));
        match (self.total(), self.tried(), self.pending) {
            (0, ..) => write!(f, "none, as there is nothing to mutate"),
            (_, _, 0) => write!(f, "{low}"),
            (_, 0, _) => write!(f, "{low} to {high}"),
            (_, tried, _) => {
                let estimate =
                    percent(self.share_if(f64::from(self.detected()) / f64::from(tried)));
                write!(f, "about {estimate} ({low} to {high})")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_run_has_an_exact_score_in_which_unreached_mutants_count() {
        let score =
            Score { killed: 5, timed_out: 1, survived: 2, not_reached: 2, ..Score::default() };
        assert_eq!((score.interval(), score.to_string()), (0.6..=0.6, "60.0%".into()));
        assert_eq!(score.counts(), "5 killed, 1 timed out, 2 survived, 2 not reached");
    }

    #[test]
    fn before_any_run_only_unreached_mutants_bound_the_score() {
        let score = Score { pending: 3, not_reached: 1, ..Score::default() };
        assert_eq!(score.to_string(), "0.0% to 75.0%");
    }

    #[test]
    fn the_interval_holds_the_final_score_19_times_in_20_and_narrows() {
        let mut random = fastrand::Rng::with_seed(17);
        let mut are_killed = Vec::from_iter((0..400).map(|index| index < 300));
        for (tried, widest) in [(20, 0.36), (100, 0.15), (380, 0.02)] {
            let mut hits = 0;
            for _ in 0..1000 {
                random.shuffle(&mut are_killed);
                let killed = are_killed[..tried as usize].iter().filter(|&&it| it).count() as u32;
                let (survived, pending) = (tried - killed, 400 - tried);
                let score =
                    Score { killed, survived, pending, not_reached: 100, ..Score::default() };
                let width = score.interval().end() - score.interval().start();
                assert!(width < widest, "{width} after {tried}");
                hits += u32::from(score.interval().contains(&0.6));
            }
            assert!((950..=995).contains(&hits), "{hits} after {tried}");
        }
    }
}
