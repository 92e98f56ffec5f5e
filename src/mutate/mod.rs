//! Mutation testing without rebuilding: would the tests notice a small fault? `docs/mutation.md`
//! describes it.
//!
//! `catalog` reads each binary that the command runs, and `listing` finds its mutants with `syntax`
//! and `operators`. `suite` learns which tests reach them and that those pass. `campaign` then has
//! `run` patch one mutant after another into the tests' memory.

mod campaign;
mod catalog;
mod listing;
mod operators;
mod optimisation;
pub mod report;
mod run;
mod score;
mod suite;
mod syntax;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use self::campaign::Campaign;
use self::catalog::Catalog;
use self::operators::Change;
use self::run::{Invocation, Runner};
pub use self::score::Score;
use self::suite::Suite;
use self::syntax::Syntax;
use crate::binary::DebugSearch;
use crate::scope::{self, Scope};
use crate::source::Sources;
use crate::text::notice::Notice;

pub struct Options {
    /// Not empty.
    pub command: Vec<OsString>,
    pub scope: Scope,
    pub sources: Sources,
    pub search: DebugSearch,
    pub jobs: usize,
    /// For how long mutants are run.
    pub duration: Option<Duration>,
    /// Whether a change to stdout kills a mutant too.
    pub compares_output: bool,
}

/// A change to one place in the source. It applies to every compiled copy of that place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mutant {
    /// As the debug info has it.
    path: String,
    change: Change,
}

/// `test` is an index into `Results::tests`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Killed {
        test: usize,
        how: String,
    },
    TimedOut {
        test: usize,
    },
    Survived,
    NotReached,
    Pending,
    /// Only a flaky test could have killed it.
    Undecided,
}

pub enum Progress {
    /// What is being done before the first mutant runs.
    Preparing(&'static str),
    Running {
        score: Score,
        time_left: Option<Duration>,
    },
}

pub struct Results {
    command: String,
    /// In the order of the source.
    mutants: Vec<(Mutant, Verdict)>,
    tests: Vec<String>,
    files: BTreeMap<String, Syntax>,
    notices: Vec<Notice>,
    objections: Vec<Notice>,
    /// Spent on running mutants.
    time: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run `{test}`: {cause}; {}", run_remedy(cause))]
    Run { test: String, cause: io::Error },
    #[error("the tests fail unmutated ({how}); make `{test}` pass first{output}")]
    Failing { test: String, how: String, output: String },
    #[error(
        "the tests are flaky: `{test}` passed once, and then failed unmutated ({how}); mend it or \
         leave it out{output}"
    )]
    Flaky { test: String, how: String, output: String },
    #[error(
        "`{0}` prints something else each time, even unmutated; leave out --compare-output, or \
         keep times and the like out of its stdout"
    )]
    UnsteadyOutput(String),
    #[error(
        "the command runs no C, C++ or Rust code in scope that can be mutated; tests and the \
         system's code are left out, unless --function or --module names them"
    )]
    NoCode,
    #[error("there is nothing to mutate: {0}")]
    NoMutants(Notice),
    #[error(transparent)]
    Scope(#[from] scope::Error),
    #[error("stopped before any mutant was run")]
    Cancelled,
}

fn run_remedy(cause: &io::Error) -> &'static str {
    match cause.raw_os_error() {
        Some(libc::EPERM | libc::ENOSYS) => {
            "run sampcov outside any debugger, with kernel.yama.ptrace_scope at 0 or 1, and under \
             a seccomp profile that allows ptrace"
        }
        _ => "check that the command works by itself, and that nothing rebuilds it meanwhile",
    }
}

impl Results {
    pub fn score(&self) -> Score {
        Score::of(self.mutants.iter().map(|(_, verdict)| verdict))
    }

    /// Each is about code in scope that was not judged, so that no gate may pass.
    pub fn objections(&self) -> &[Notice] {
        &self.objections
    }
}

/// Runs mutants until none is left, the time is up, or `is_cancelled` says so.
pub fn test(
    options: Options,
    is_cancelled: &(dyn Fn() -> bool + Sync),
    tell: &(dyn Fn(Progress) + Sync),
) -> Result<Results, Error> {
    let Options { command, scope, sources, search, jobs, duration, compares_output } = options;
    let (command, catalog) =
        (Invocation::new(command), Mutex::new(Catalog::new(scope, sources, search)));
    let runner = Runner { catalog: &catalog, is_cancelled };
    let suite = Suite::prepare(runner, &command, jobs, compares_output, tell)?;

    // The campaign forgets the programs that the tests delete.
    let objections = catalog.lock().unwrap_or_else(PoisonError::into_inner).objections();

    let start = Instant::now();
    let is_over = || is_cancelled() || duration.is_some_and(|limit| start.elapsed() >= limit);
    let tell_score = |score: Score| {
        let rest = (score.tried() > 0).then(|| start.elapsed() * score.pending / score.tried());
        let allowed = duration.map_or(Duration::MAX, |limit| limit.saturating_sub(start.elapsed()));
        tell(Progress::Running { score, time_left: rest.map(|rest| rest.min(allowed)) });
    };
    let campaign = Campaign::new(Runner { is_cancelled: &is_over, ..runner }, &suite);
    let (verdicts, campaign_notices) = campaign.run(&tell_score)?;

    let catalog = catalog.into_inner().unwrap_or_else(PoisonError::into_inner);
    let mut notices = [catalog.notices(), suite.notices, campaign_notices].concat();
    notices.retain(|notice| !objections.contains(notice));
    notices.extend(objections.iter().cloned());
    Ok(Results {
        command: command.name(),
        mutants: suite.mutants.into_iter().zip(verdicts).collect(),
        tests: suite.tests.iter().map(|test| test.name()).collect(),
        notices,
        objections,
        files: catalog.into_files(),
        time: start.elapsed(),
    })
}
