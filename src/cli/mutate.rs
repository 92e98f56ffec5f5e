//! `sampcov mutate`: its options, its progress and its reports.

use std::ffi::OsString;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, ValueHint};
use indicatif::{ProgressBar, ProgressStyle};
use sampcov::binary::DebugSearch;
use sampcov::mutate::report::{self, Format};
use sampcov::mutate::{self, Options, Progress, Results};
use sampcov::os::destination::Destination;
use sampcov::report::Paths;
use sampcov::scope::Error::PatchDisagrees;
use sampcov::scope::Scope;
use sampcov::source::Sources;
use sampcov::text::figures::{grouped, seconds};

use super::args::{ReportPaths, ScopeArgs};
use super::{Error, console, error, signals, values};

/// The wait for the first line of progress in a log, and the longest between two.
const LOG_GAPS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(60));

#[derive(Debug, Args)]
#[command(
    override_usage = "sampcov mutate [OPTIONS] -- <COMMAND>...",
    after_help = "\
Examples:
  sampcov mutate -o mutants.html -- cargo test --tests
  git diff main | sampcov mutate --patch - --fail-under 80 -- ./run_tests

Build the tests with debug info and without optimisation. Mutated tests can write wherever the tests
can, so run them where a bug could do no harm."
)]
pub struct Mutate {
    /// The command that runs the tests, and exits with 0 if they pass
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    /// How many mutants to run at once [default: the number of CPUs]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroU16>,
    /// Stop running mutants after this long, and estimate the score
    #[arg(short, long, value_name = "TIME", value_parser = values::duration)]
    duration: Option<Duration>,
    /// Also write a report: .json, .html, .md or .txt; repeatable
    #[arg(short, long, value_name = "FILE", value_parser = output(), value_hint = ValueHint::FilePath)]
    output: Vec<(PathBuf, Format)>,
    /// Exit with status 3 if the score, or the low end of its interval, is under this
    #[arg(long, value_name = "PERCENT", value_parser = values::percent)]
    fail_under: Option<f64>,
    /// Also count a change in what the tests print to stdout as a kill
    #[arg(long)]
    compare_output: bool,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    paths: ReportPaths,
}

fn output() -> impl TypedValueParser<Value = (PathBuf, Format)> {
    PathBufValueParser::new().try_map(|path| match Format::of_path(&path) {
        Some(format) => Ok((path, format)),
        None => Err("give a name that ends in .json, .html, .md or .txt"),
    })
}

pub fn mutate(args: Mutate) -> Result<(), Error> {
    let unwritable = |path: &PathBuf, source| Error::Write { path: path.clone(), source };
    let check =
        |(path, _): &(PathBuf, Format)| Destination::check(path).map_err(|it| unwritable(path, it));
    let destinations: Vec<Destination> = args.output.iter().map(check).collect::<Result<_, _>>()?;
    let sources = Sources::new(args.paths.search.source_map);
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    let options = Options {
        command: args.command,
        scope: Scope::new(&args.scope.choice()?)?,
        sources: sources.clone(),
        search: DebugSearch::from_env(args.paths.search.debug_dir),
        jobs: args.jobs.map_or(cpus, |jobs| jobs.get().into()),
        duration: args.duration,
        compares_output: args.compare_output,
    };
    let (quit, status) = (signals::quit_flag()?, Status::new());
    let results = mutate::test(options, &|| quit.load(Ordering::Relaxed), &|it| status.show(it));
    status.line.finish_and_clear();
    let results = results?;

    let root = args.paths.relative_to.or_else(|| std::env::current_dir().ok());
    let paths = Paths::new(&sources, root.as_deref());
    let summary = console::to_stdout(|out| report::write(Format::Text, &results, &paths, out));
    let written = args.output.iter().zip(destinations).map(|((path, format), destination)| {
        let written = destination.write(0o666, |out| report::write(*format, &results, &paths, out));
        written.map_err(|source| unwritable(path, source))
    });
    error::last_of(written.chain([summary]))?;
    args.fail_under.map_or(Ok(()), |wanted| gate(&results, wanted))
}

/// Passes only if all the code in scope could be judged, and enough mutants were detected.
fn gate(results: &Results, wanted: f64) -> Result<(), Error> {
    let score = results.score();
    // The margin keeps a score of exactly what is wanted from being rounded to less.
    let is_under = score.total() > 0 && score.interval().start() * 100.0 + 1e-9 < wanted;
    let objections = results.objections().iter().map(|it| PatchDisagrees(it.clone()).into());
    let under = is_under.then_some(Error::ScoreUnder { score, wanted });
    error::last_of(objections.chain(under).map(Err))
}

/// One line that changes on a terminal, and ever rarer lines in a log.
struct Status {
    line: ProgressBar,
    start: Instant,
    next_log: Mutex<Duration>,
}

impl Status {
    fn new() -> Self {
        let style = ProgressStyle::with_template("{wide_msg}");
        let line = ProgressBar::no_length().with_style(style.expect("the template is valid"));
        Self { line, start: Instant::now(), next_log: Mutex::new(LOG_GAPS.0) }
    }

    fn show(&self, progress: Progress) {
        let message = match progress {
            Progress::Preparing(step) => step.into(),
            Progress::Running { score, time_left } => {
                let (tried, reached) =
                    (grouped(score.tried()), grouped(score.tried() + score.pending));
                let left = time_left.map(|time| format!(", {} left", seconds(time)));
                format!(
                    "{tried} of {reached} mutants run, score {score}{}",
                    left.unwrap_or_default()
                )
            }
        };
        let mut next_log = self.next_log.lock().unwrap_or_else(PoisonError::into_inner);
        let elapsed = self.start.elapsed();
        if !self.line.is_hidden() {
            self.line.set_message(message);
        } else if elapsed >= *next_log {
            console::say(message);
            *next_log = elapsed + elapsed.min(LOG_GAPS.1);
        }
    }
}
