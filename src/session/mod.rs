//! A live recording. One thread owns it, takes commands and publishes snapshots.

mod aim;
mod checkpoints;
mod chores;
mod counters;
mod event_loop;
mod history;
mod outputs;
mod period_exports;
mod probing;
mod protocol;
mod saver;
mod stages;
mod start;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use checkpoints::Checkpoints;
use event_loop::EventLoop;
pub use outputs::Outputs;
pub use period_exports::PeriodExports;
pub use protocol::{Command, Link, Live, Snapshot};
use stages::Stages;

use crate::budget::{DEFAULT_SHARE, Limits};
pub use crate::loader::complete;
pub use crate::probe::planner::Focus;

use crate::binary::DebugSearch;
use crate::capture::{self, Target};
use crate::recording::{self, Choice, Recording};
use crate::scope;
use crate::source::Sources;
use crate::text::notice::Notice;

#[derive(Clone, Debug)]
pub struct Settings {
    pub capture: capture::Settings,
    /// Keep to the frequency even once the profile has settled.
    pub fixed_frequency: bool,
    pub duration: Option<Duration>,
    pub probes: bool,
    /// Plant traps in the code in scope.
    pub exact: bool,
    pub criteria: crate::walks::Criteria,
    /// The criteria may have probes of their own, where no tracer follows the calls.
    pub ordered_probes: bool,
    /// With `exact`, keep apart what each process of a command runs, and its command line.
    pub per_test: bool,
    /// The share of a thread's time that timer samples and probes together may take.
    pub budget: Option<f64>,
    pub watches: Vec<String>,
    pub rotate: Option<Duration>,
    pub scope: Choice,
    /// Where the sources are, with which a patch is compared.
    pub sources: Sources,
    pub debug: DebugSearch,
    /// Reports are to be written at the end, so even very large modules are waited for then.
    pub needs_all_coverage: bool,
}

impl Settings {
    fn limits(&self) -> Limits {
        Limits {
            share: self.budget.unwrap_or(DEFAULT_SHARE),
            timer_is_exempt: self.fixed_frequency && self.budget.is_none(),
            has_probes: self.probes || self.ordered_probes || !self.watches.is_empty(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Capture(#[from] capture::Error),
    #[error(transparent)]
    Scope(#[from] scope::Error),
    #[error(transparent)]
    Recording(#[from] recording::Error),
    #[error("{0}")]
    Exact(Notice),
    #[error("--watch {place}: {problem}")]
    Watch { place: String, problem: String },
    #[error("cannot start a thread: {0}; raise the limit on processes (`ulimit -u`)")]
    Thread(#[from] io::Error),
}

pub struct Finished {
    /// The last period, if the recording was rotated.
    pub recording: Arc<Recording>,
    pub files: Vec<PathBuf>,
    /// A failure that did not cost the recording in memory, such as a full disk.
    pub save_error: Option<Error>,
}

pub struct Session {
    link: Link,
    thread: JoinHandle<Result<Finished, Error>>,
}

impl Session {
    pub fn start(target: Target, settings: Settings, outputs: Outputs) -> Result<Self, Error> {
        let (commands, commanded) = crossbeam_channel::unbounded();
        let (publish, snapshots) = crossbeam_channel::unbounded();
        let checkpoints = Checkpoints::start(outputs, settings.rotate)?;
        let event_loop = EventLoop::new(Stages::start(target, &settings)?, checkpoints, settings);
        let thread = thread::Builder::new()
            .name("session".into())
            .spawn(move || event_loop.run(&commanded, &publish))?;
        Ok(Self { link: Link { commands, snapshots }, thread })
    }

    pub fn link(&self) -> Link {
        self.link.clone()
    }

    /// Waits for the end of the recording, and for it to be written.
    pub fn finish(self) -> Result<Finished, Error> {
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
