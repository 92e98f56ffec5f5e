//! Stretches of a recording's time. All times count from the start of its earliest run.

use std::fmt;
use std::time::{Duration, SystemTime};

use crate::recording::{Recording, Run, Slice};
use crate::text::figures::seconds;

/// It holds the slices of the timeline that start in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Period {
    pub from: Duration,
    pub to: Duration,
}

/// An end of a period, as the user gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    AfterStart(Duration),
    At(SystemTime),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PeriodError {
    #[error(
        "it does not say when its samples were taken, as an older sampcov wrote all or part of \
         it; record again, or leave out the options that choose a period"
    )]
    NoTimeline,
    #[error("the period must end after it starts; give an earlier start or a later end")]
    Backwards,
    #[error("the period lies outside the recording, which lasts {} from {started}", seconds(*length))]
    Outside { length: Duration, started: String },
}

impl Period {
    pub fn whole(recording: &Recording) -> Self {
        let ends = offsets(recording).map(|(offset, run)| offset + run.duration);
        Self { from: Duration::ZERO, to: ends.max().unwrap_or_default() }
    }

    /// The period between two moments, widened to whole slices. A missing end is the recording's.
    pub fn between(
        recording: &Recording,
        from: Option<Moment>,
        to: Option<Moment>,
    ) -> Result<Self, PeriodError> {
        if !has_timeline(recording) {
            return Err(PeriodError::NoTimeline);
        }
        let (start, length) = (start(recording), Self::whole(recording).to);
        let elapsed = |moment| match moment {
            Moment::AfterStart(time) => time,
            Moment::At(time) => time.duration_since(start).unwrap_or_default(),
        };
        let (from, to) = (from.map_or(Duration::ZERO, elapsed), to.map(elapsed));
        if from >= length || to == Some(Duration::ZERO) {
            let started = humantime::format_rfc3339_seconds(start).to_string();
            return Err(PeriodError::Outside { length, started });
        }
        let asked = Self { from, to: to.unwrap_or(length) };
        if asked.to <= asked.from {
            return Err(PeriodError::Backwards);
        }
        let mut period = asked;
        for (run, start, _) in slices(recording) {
            let end = start + recording.runs[run].timeline.step();
            if start < asked.to && end > asked.from {
                period = Self { from: period.from.min(start), to: period.to.max(end) };
            }
        }
        Ok(Self { to: period.to.min(length), ..period })
    }

    pub fn holds(self, time: Duration) -> bool {
        (self.from..self.to).contains(&time)
    }
}

/// As `--from` and `--to` take them.
impl fmt::Display for Period {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [from, to] = [self.from, self.to].map(|time| (time.as_millis() / 10) as f64 / 100.0);
        write!(out, "{from} s to {to} s")
    }
}

/// Whether it is known of all samples when they were taken.
pub fn has_timeline(recording: &Recording) -> bool {
    recording.runs.iter().all(|run| run.samples.is_empty() || !run.timeline.is_empty())
}

/// The slices of all runs, each with the index of its run and its start.
pub(super) fn slices(recording: &Recording) -> impl Iterator<Item = (usize, Duration, &Slice)> {
    offsets(recording).enumerate().flat_map(|(index, (offset, run))| {
        run.timeline.slices().map(move |(start, slice)| (index, offset + start, slice))
    })
}

fn start(recording: &Recording) -> SystemTime {
    recording.runs.iter().map(|run| run.started).min().unwrap_or(SystemTime::UNIX_EPOCH)
}

fn offsets(recording: &Recording) -> impl Iterator<Item = (Duration, &Run)> {
    let start = start(recording);
    let runs = recording.runs.iter();
    runs.map(move |run| (run.started.duration_since(start).unwrap_or_default(), run))
}
