//! Runs a test once, with a mutant in its memory or without, and within limits.
//!
//! The calling thread traces the test and all that it starts, and a second thread guards it. If
//! sampcov dies, the kernel kills every traced process.

mod guard;
mod invocation;
mod survey;
mod tracer;

use std::io;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

pub use self::guard::{Excess, Limits, Usage};
use self::guard::{Guard, Processes};
pub use self::invocation::Invocation;
pub use self::survey::Survey;
use self::tracer::Tracer;
use super::Mutant;
use super::catalog::Catalog;

/// What is put in the memory of a run's processes.
pub enum Planting<'a> {
    Nothing,
    /// A trap wherever a mutant would be, to learn which are reached.
    Traps(&'a mut Survey),
    /// Without one, all else is done as for a mutant.
    Mutant(Option<&'a Mutant>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(std::process::ExitStatus),
    Exceeded(Excess),
    Cancelled,
}

pub struct Outcome {
    pub ending: Ending,
    pub usage: Usage,
    pub stdout_hash: u64,
    /// The end of what it wrote to stdout and stderr.
    pub last_output: String,
}

#[derive(Clone, Copy)]
pub struct Runner<'a> {
    pub catalog: &'a Mutex<Catalog>,
    pub is_cancelled: &'a (dyn Fn() -> bool + Sync),
}

impl Outcome {
    pub fn passed(&self) -> bool {
        matches!(self.ending, Ending::Exited(status) if status.success())
    }
}

impl Runner<'_> {
    pub fn run(self, test: &Invocation, limits: Limits, planting: Planting) -> io::Result<Outcome> {
        let start = Instant::now();
        let (root, streams) = test.start()?;
        let processes = Processes::default();
        let guard = Guard::new(streams, &processes, limits);
        let (status, mut outcome) = thread::scope(|scope| {
            let guarding =
                thread::Builder::new().spawn_scoped(scope, || guard.watch(self.is_cancelled));
            if guarding.is_err() {
                processes.kill_all();
            }
            let status = Tracer::new(self.catalog, &processes, planting).follow(root);
            let outcome = guarding?.join().map_err(|_| io::Error::other("its guard failed"))?;
            io::Result::Ok((status?, outcome))
        })?;
        outcome.usage.time = start.elapsed().max(Duration::from_millis(1));
        Ok(Outcome {
            ending: outcome.stopped.unwrap_or(Ending::Exited(status)),
            usage: outcome.usage,
            stdout_hash: outcome.stdout_hash,
            last_output: outcome.last_output,
        })
    }
}
