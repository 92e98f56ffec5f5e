//! Why a command failed, and the exit status that says so.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use sampcov::os::process;
use sampcov::report::Format;
use sampcov::text::notice::WITH_DEBUG_INFO;
use sampcov::{capture, mutate, recording, scope, session};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Process(#[from] process::Error),
    #[error(transparent)]
    Capture(#[from] capture::Error),
    #[error(transparent)]
    Session(#[from] session::Error),
    #[error(transparent)]
    Recording(#[from] recording::Error),
    #[error(transparent)]
    Push(#[from] sampcov::push::Error),
    #[error("--exact takes one target; record each with a sampcov of its own")]
    ExactGroup,
    #[error(transparent)]
    Scope(#[from] scope::Error),
    #[error(transparent)]
    Mutate(#[from] mutate::Error),
    #[error("the mutation score is {score}, and --fail-under asks for at least {wanted}%")]
    ScoreUnder { score: mutate::Score, wanted: f64 },
    #[error("no hit on {}", .0.join(" or "))]
    Unhit(Vec<String>),
    #[error("--fail-unhit is about watches, and the recording has none; record with --watch")]
    NoWatches,
    #[error("cannot use the patch in {name}: {source}")]
    Patch { name: String, source: scope::patch::Error },
    #[error("cannot write {path}: {source}; name another path, or make this one writable")]
    Write { path: PathBuf, source: io::Error },
    #[error("cannot narrow {path} to a period: {source}")]
    Period { path: PathBuf, source: sampcov::analysis::profile::PeriodError },
    #[error("{path} has no thread {tid}; `sampcov report --show-idle -f json` lists its threads")]
    NoSuchThread { path: PathBuf, tid: i32 },
    #[error(
        "there is nothing to compare; give a second recording, or with --from and --to a period \
         that leaves some samples out"
    )]
    NothingToCompare,
    #[error("cannot write to stdout: {0}")]
    Stdout(io::Error),
    #[error("{0} is the recording, which a report must not overwrite; name another file")]
    OverwritesRecording(PathBuf),
    #[error("two reports would go to {0}; give each its own path")]
    SamePath(PathBuf),
    #[error("{0} is a binary format, which would garble the terminal; name a file for it")]
    BinaryOnTerminal(Format),
    #[error("the dashboard needs a terminal on stdout; `sampcov report` works without one")]
    NoTerminal,
    #[error("the dashboard failed: {0}")]
    Dashboard(io::Error),
    #[error("cannot handle signals: {0}")]
    Signals(io::Error),
    #[error("cannot learn how the command ended: {0}")]
    Wait(io::Error),
    #[error(
        "--fail-under is about lines, and the code in scope has none; build it {WITH_DEBUG_INFO}"
    )]
    NoLines,
    #[error("--test is about tests, and none were recorded; use `sampcov run --per-test`")]
    NoTests,
    #[error("--test matches no test; they are named by command line, such as `{example}`")]
    NoSuchTest { example: String },
    #[error(
        "{covered} of {total} {units} in scope ({:.2}%) are proven to have run, which is under \
         {wanted}%",
        (f64::from(*covered) * 1e4 / f64::from(*total)).floor() / 100.0
    )]
    Under { units: String, covered: u32, total: u32, wanted: f64 },
    #[error(
        "--fail-under is about {0}, which the recording has not measured in this scope; build with \
         -O0 -g, and record with `sampcov run --exact --criteria all`"
    )]
    NotMeasured(&'static str),
}

impl Error {
    /// `run` leaves the low statuses to its command, as `env` and `timeout` do.
    pub fn status(&self, is_run: bool) -> u8 {
        match self {
            Self::Unhit(_) | Self::Under { .. } | Self::ScoreUnder { .. } => 3,
            Self::Session(session::Error::Capture(capture::Error::Execute { cause, .. })) => {
                if cause.kind() == ErrorKind::NotFound {
                    127
                } else {
                    126
                }
            }
            _ => Self::usual_status(is_run),
        }
    }

    /// The status of a failure that has none of its own.
    pub fn usual_status(is_run: bool) -> u8 {
        if is_run { 125 } else { 1 }
    }
}

/// Returns the last failure, and prints those before it.
pub fn last_of(results: impl IntoIterator<Item = Result<(), Error>>) -> Result<(), Error> {
    let last = results.into_iter().filter_map(Result::err).reduce(|earlier, later| {
        super::console::say(earlier);
        later
    });
    last.map_or(Ok(()), Err)
}
