//! Runs the reached mutants in random order, and makes sure that each kill is the mutant's doing.
//!
//! A test that fails with a mutant is run again without it. If it fails then too, none of its kills
//! count: they are tried again one at a time, or, if that was already so, without that test.
//! If it passes, it must then fail with the mutant once more.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::run::{Planting, Runner};
use super::suite::{Suite, Trial, at_once, clash};
use super::{Error, Score, Verdict};
use crate::text::notice::Notice;

pub struct Campaign<'a> {
    runner: Runner<'a>,
    suite: &'a Suite,
    /// For each test, whether it has failed unmutated with no other job beside it.
    is_flaky: Vec<bool>,
    board: Mutex<Board>,
}

/// What the jobs share.
struct Board {
    verdicts: Vec<Verdict>,
    queue: Vec<usize>,
}

/// Why a job stopped before the queue was empty.
enum Halt {
    Cancelled,
    FailedUnmutated { test: usize, how: String, output: String },
    Error(Error),
}

impl<'a> Campaign<'a> {
    pub fn new(runner: Runner<'a>, suite: &'a Suite) -> Self {
        let verdict = |mutant: usize| match suite.tests.iter().any(|test| test.reaches[mutant]) {
            true => Verdict::Pending,
            false => Verdict::NotReached,
        };
        let verdicts = (0..suite.mutants.len()).map(verdict).collect();
        let board = Mutex::new(Board { verdicts, queue: Vec::new() });
        Self { runner, suite, is_flaky: vec![false; suite.tests.len()], board }
    }

    /// Gives a verdict for each of the suite's mutants.
    pub fn run(
        mut self,
        tell: &(dyn Fn(Score) + Sync),
    ) -> Result<(Vec<Verdict>, Vec<Notice>), Error> {
        let (mut jobs, mut notices) = (self.suite.jobs, Vec::new());
        loop {
            tell(self.board().fill_queue());
            let mut is_repeated = false;
            let was_alone = jobs == 1;
            for halt in at_once(jobs, || self.work(tell)).into_iter().filter_map(Result::err) {
                let (test, how, output) = match halt {
                    Halt::Cancelled => continue,
                    Halt::Error(error) => return Err(error),
                    Halt::FailedUnmutated { test, how, output } => (test, how, output),
                };
                is_repeated = true;
                self.board().void_kills(test);
                let name = self.suite.tests[test].name();
                if !was_alone {
                    notices.extend((jobs > 1).then(|| clash(&name)));
                    jobs = 1;
                    continue;
                }
                self.is_flaky[test] = true;
                if !self.is_flaky.contains(&false) {
                    return Err(Error::Flaky { test: name, how, output });
                }
                notices.push(Notice::new(
                    format!("`{name}` failed unmutated ({how}), so none of its kills count"),
                    "mend it if it is flaky, and remove any files that mutants left behind",
                ));
            }
            if !is_repeated {
                return Ok((std::mem::take(&mut self.board().verdicts), notices));
            }
        }
    }

    fn work(&self, tell: &dyn Fn(Score)) -> Result<(), Halt> {
        loop {
            let Some(mutant) = self.board().queue.pop() else { return Ok(()) };
            let verdict = self.judge(mutant).inspect_err(|_| self.board().queue.clear())?;
            self.runner.catalog.lock().unwrap_or_else(PoisonError::into_inner).forget_deleted();
            let mut board = self.board();
            board.verdicts[mutant] = verdict;
            tell(Score::of(&board.verdicts));
        }
    }

    fn judge(&self, mutant: usize) -> Result<Verdict, Halt> {
        let mut verdict = Verdict::Survived;
        for (index, test) in
            self.suite.tests.iter().enumerate().filter(|(_, it)| it.reaches[mutant])
        {
            if self.is_flaky[index] {
                verdict = Verdict::Undecided;
                continue;
            }
            let trial =
                |mutant| test.try_with(self.runner, Planting::Mutant(mutant)).map_err(Halt::Error);
            let detection = match trial(Some(&self.suite.mutants[mutant]))? {
                Trial::Passed => continue,
                Trial::Cancelled => return Err(Halt::Cancelled),
                Trial::TimedOut => Verdict::TimedOut { test: index },
                Trial::Failed { how, .. } => Verdict::Killed { test: index, how },
            };
            let (how, output) = match trial(None)? {
                // A test that fails only now and then would mostly pass that check.
                Trial::Passed if matches!(detection, Verdict::Killed { .. }) => {
                    match trial(Some(&self.suite.mutants[mutant]))? {
                        Trial::Cancelled => return Err(Halt::Cancelled),
                        Trial::Failed { .. } | Trial::TimedOut => return Ok(detection),
                        Trial::Passed => verdict = Verdict::Undecided,
                    }
                    continue;
                }
                Trial::Passed => return Ok(detection),
                Trial::Cancelled => return Err(Halt::Cancelled),
                Trial::TimedOut => ("it took too long".into(), String::new()),
                Trial::Failed { how, output } => (how, output),
            };
            return Err(Halt::FailedUnmutated { test: index, how, output });
        }
        Ok(verdict)
    }

    fn board(&self) -> MutexGuard<'_, Board> {
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Board {
    fn fill_queue(&mut self) -> Score {
        let mutants = 0..self.verdicts.len();
        self.queue = mutants.filter(|&it| self.verdicts[it] == Verdict::Pending).collect();
        fastrand::shuffle(&mut self.queue);
        Score::of(&self.verdicts)
    }

    fn void_kills(&mut self, by: usize) {
        for verdict in &mut self.verdicts {
            if matches!(*verdict, Verdict::Killed { test, .. } | Verdict::TimedOut { test } if test == by)
            {
                *verdict = Verdict::Pending;
            }
        }
    }
}
