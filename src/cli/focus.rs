//! The options that narrow hotspots to a period or a thread.

use std::path::Path;
use std::time::Duration;

use clap::Args;
use sampcov::analysis::profile::{Focus, Moment, Period};
use sampcov::recording::Recording;

use super::Error;

#[derive(Clone, Copy, Debug, Args)]
#[command(next_help_heading = "Narrowing hotspots")]
pub struct FocusArgs {
    /// Only samples from this time on: since the start, as 12s or 1:30, or as 2030-01-31T14:05:00Z
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub from: Option<Moment>,
    /// Only samples up to this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub to: Option<Moment>,
    /// Only the thread with this id
    #[arg(long, value_name = "TID", value_parser = clap::value_parser!(i32).range(1..))]
    pub thread: Option<i32>,
    /// Under the wall clock, also count threads that only idle
    #[arg(long)]
    pub show_idle: bool,
}

impl FocusArgs {
    pub fn has_period(self) -> bool {
        self.from.is_some() || self.to.is_some()
    }

    /// `path` is that of the recording.
    pub fn resolve(self, recording: &Recording, path: &Path) -> Result<Focus, Error> {
        let period = self.has_period().then(|| Period::between(recording, self.from, self.to));
        let period =
            period.transpose().map_err(|source| Error::Period { path: path.into(), source })?;
        let mut threads = recording.runs.iter().flat_map(|run| &run.threads);
        if let Some(tid) = self.thread.filter(|&tid| threads.all(|thread| thread.tid != tid)) {
            return Err(Error::NoSuchThread { path: path.into(), tid });
        }
        Ok(Focus { period, outside: false, tid: self.thread, show_idle: self.show_idle })
    }
}

pub fn moment(text: &str) -> Result<Moment, String> {
    let elapsed = stopwatch(text).or_else(|| humantime::parse_duration(text).ok());
    let date = || humantime::parse_rfc3339(text).ok().map(Moment::At);
    elapsed.map(Moment::AfterStart).or_else(date).ok_or_else(|| {
        "give a time since the start, such as 12.5s, 2m or 1:30, or a date in UTC, such as \
         2030-01-31T14:05:00Z"
            .into()
    })
}

/// Reads `90`, `1:30` or `0:01:30`.
fn stopwatch(text: &str) -> Option<Duration> {
    let mut seconds = 0.0;
    for part in text.splitn(3, ':') {
        seconds = seconds * 60.0 + part.parse::<f64>().ok().filter(|it| it.is_sign_positive())?;
    }
    Duration::try_from_secs_f64(seconds).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moments_are_read_as_people_type_them() {
        let elapsed =
            [("0", 0), ("12.25", 12_250), ("1.5s", 1500), ("2m", 120_000), ("1:30", 90_000)];
        for (text, millis) in elapsed {
            assert_eq!(moment(text), Ok(Moment::AfterStart(Duration::from_millis(millis))));
        }
        let minute = std::time::UNIX_EPOCH + Duration::from_secs(60);
        assert_eq!(moment("1970-01-01T00:01:00Z"), Ok(Moment::At(minute)));
        for text in ["", "-1", "1:-5", "1:2:3:4", "NaN", "inf", "noon"] {
            assert!(moment(text).is_err(), "{text}");
        }
    }
}
