//! The unmutated tests: which mutants each reaches, and that each passes in the way it will be run.

use std::sync::PoisonError;
use std::thread;
use std::time::{Duration, Instant};

use super::run::{Ending, Excess, Invocation, Limits, Outcome, Planting, Runner, Survey, Usage};
use super::{Error, Mutant, Progress};
use crate::text::notice::Notice;

/// A test is rehearsed this many times, or for this long, but at least once.
const REHEARSALS: (usize, Duration) = (5, Duration::from_millis(200));

pub struct Suite {
    /// In the order of the source.
    pub mutants: Vec<Mutant>,
    /// Quickest first.
    pub tests: Vec<Test>,
    /// How many tests can run at once.
    pub jobs: usize,
    pub notices: Vec<Notice>,
}

/// The whole command, or one of its processes that can be run alone.
pub struct Test {
    invocation: Invocation,
    /// For each of the suite's mutants.
    pub reaches: Vec<bool>,
    usual: Usage,
    /// What it must print, if that is compared.
    stdout_hash: Option<u64>,
}

/// How a run of a test went.
pub enum Trial {
    Passed,
    Failed { how: String, output: String },
    TimedOut,
    Cancelled,
}

impl Suite {
    pub fn prepare(
        runner: Runner,
        command: &Invocation,
        jobs: usize,
        compares_output: bool,
        tell: &dyn Fn(Progress),
    ) -> Result<Self, Error> {
        // Any building is over after this run, so that no mutant gets into a program that builds.
        tell(Progress::Preparing("running the tests unmutated"));
        let first = run(runner, command, Limits::default(), Planting::Nothing)?;
        if !first.passed() {
            let (how, output) = describe(&first);
            return Err(Error::Failing { test: command.name(), how, output });
        }
        tell(Progress::Preparing("finding the mutants that the tests reach"));
        let mut survey = Survey::default();
        require_pass(
            command,
            &run(runner, command, Limits::default(), Planting::Traps(&mut survey))?,
        )?;
        let catalog = runner.catalog.lock().unwrap_or_else(PoisonError::into_inner);
        let mutants = Vec::from_iter(catalog.mutants());
        if mutants.is_empty() {
            catalog.explain_emptiness()?;
        }
        drop(catalog);

        tell(Progress::Preparing("checking that the tests pass every time"));
        let mut suite = Self { mutants, tests: Vec::new(), jobs, notices: Vec::new() };
        let parts = survey.tests().into_iter().map(|(invocation, reached)| {
            (invocation, Vec::from_iter(suite.mutants.iter().map(|it| reached.contains(it))))
        });
        let parts = Vec::from_iter(parts);
        let alone = parts.iter().map(|(it, reaches)| Some((it.clone()?, reaches.clone())));
        if let Some(alone) = alone.collect() {
            match suite.add_tests(runner, alone, compares_output) {
                Err(Error::Flaky { test, .. } | Error::Run { test, .. }) => {
                    suite.notices.push(Notice::new(
                        format!("`{test}` failed alone, so each mutant ran the whole command"),
                        "make it pass every time, and without the other tests",
                    ));
                }
                result => return result.map(|()| suite),
            }
        }
        let reaches =
            (0..suite.mutants.len()).map(|at| parts.iter().any(|(_, it)| it[at])).collect();
        suite.add_tests(runner, vec![(command.clone(), reaches)], compares_output)?;
        Ok(suite)
    }

    fn add_tests(
        &mut self,
        runner: Runner,
        tests: Vec<(Invocation, Vec<bool>)>,
        compares_output: bool,
    ) -> Result<(), Error> {
        let mut rehearsed = Vec::new();
        for (invocation, reaches) in tests {
            let rehearse = |jobs| rehearse(runner, &invocation, jobs, compares_output);
            let (usual, stdout_hash) = match rehearse(self.jobs) {
                Err(Error::Flaky { .. } | Error::UnsteadyOutput(_)) if self.jobs > 1 => {
                    let alone = rehearse(1)?;
                    self.jobs = 1;
                    self.notices.push(clash(&invocation.name()));
                    alone
                }
                result => result?,
            };
            rehearsed.push(Test { invocation, reaches, usual, stdout_hash });
        }
        rehearsed.sort_by_key(|test| test.usual.time);
        self.tests = rehearsed;
        Ok(())
    }
}

impl Test {
    pub fn name(&self) -> String {
        self.invocation.name()
    }

    pub fn try_with(&self, runner: Runner, planting: Planting) -> Result<Trial, Error> {
        let outcome = match run(runner, &self.invocation, Limits::above(self.usual), planting) {
            Err(Error::Cancelled) => return Ok(Trial::Cancelled),
            outcome => outcome?,
        };
        let (how, output) = describe(&outcome);
        Ok(match outcome.ending {
            Ending::Exceeded(Excess::Time) => Trial::TimedOut,
            _ if !outcome.passed() => Trial::Failed { how, output },
            _ if self.stdout_hash.is_some_and(|usual| usual != outcome.stdout_hash) => {
                Trial::Failed { how: "its output changed".into(), output }
            }
            _ => Trial::Passed,
        })
    }
}

pub fn clash(test: &str) -> Notice {
    Notice::new(
        format!("`{test}` failed unmutated beside other jobs, so mutants ran one at a time"),
        "give each run of it its own files and ports",
    )
}

/// Runs a test as mutants will, `jobs` at once. Gives its greatest usage, and its output's hash if
/// that is to be compared.
fn rehearse(
    runner: Runner,
    test: &Invocation,
    jobs: usize,
    compares_output: bool,
) -> Result<(Usage, Option<u64>), Error> {
    let (start, mut usual, mut stdout_hash) = (Instant::now(), Usage::default(), None);
    for round in 0..REHEARSALS.0 {
        if round > 0 && start.elapsed() > REHEARSALS.1 {
            break;
        }
        // With no mutant to plant, this still reads each binary, which takes time in every run.
        let once = || run(runner, test, Limits::default(), Planting::Mutant(None));
        for outcome in at_once(jobs, once) {
            let outcome = outcome?;
            require_pass(test, &outcome)?;
            usual = usual.max(outcome.usage);
            if compares_output
                && *stdout_hash.get_or_insert(outcome.stdout_hash) != outcome.stdout_hash
            {
                return Err(Error::UnsteadyOutput(test.name()));
            }
        }
    }
    Ok((usual, stdout_hash))
}

/// Does the work on so many threads, and gives what each returned.
pub fn at_once<T: Send>(jobs: usize, work: impl Fn() -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let others = Vec::from_iter(
            (1..jobs).flat_map(|_| thread::Builder::new().spawn_scoped(scope, &work)),
        );
        let own = work();
        others.into_iter().flat_map(|thread| thread.join()).chain([own]).collect()
    })
}

fn run(
    runner: Runner,
    test: &Invocation,
    limits: Limits,
    planting: Planting,
) -> Result<Outcome, Error> {
    match runner.run(test, limits, planting) {
        Ok(Outcome { ending: Ending::Cancelled, .. }) => Err(Error::Cancelled),
        result => result.map_err(|cause| Error::Run { test: test.name(), cause }),
    }
}

fn require_pass(test: &Invocation, outcome: &Outcome) -> Result<(), Error> {
    let (how, output) = describe(outcome);
    if outcome.passed() { Ok(()) } else { Err(Error::Flaky { test: test.name(), how, output }) }
}

/// How a run ended, and its last output as the end of a message.
fn describe(outcome: &Outcome) -> (String, String) {
    let how = match outcome.ending {
        Ending::Exited(status) => status.to_string(),
        Ending::Exceeded(Excess::Time) => "it took too long".into(),
        Ending::Exceeded(Excess::Memory) => "it used too much memory".into(),
        Ending::Exceeded(Excess::Output) => "it printed too much".into(),
        Ending::Exceeded(Excess::Processes) => "it started too many processes".into(),
        Ending::Cancelled => "it was stopped".into(),
    };
    match outcome.last_output.trim_end() {
        "" => (how, String::new()),
        output => (how, format!(". Its output ended with:\n{output}")),
    }
}
