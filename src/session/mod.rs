//! A live recording. One thread owns it, takes commands and publishes snapshots.

mod protocol;

pub use protocol::{Command, Focus, Link, Live, Snapshot};

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::binary::DebugSearch;
use crate::capture::{self, Target};
use crate::recording::{self, Choice, Notice, Output, Recording};
use crate::scope::Scope;

pub const DEFAULT_BUDGET: f64 = 0.05;

pub struct Settings {
    pub capture: capture::Settings,
    pub fixed_frequency: bool,
    pub duration: Option<Duration>,
    pub probes: bool,
    pub budget: f64,
    pub watches: Vec<String>,
    pub rotate: Option<Duration>,
    pub scope: Choice,
    pub debug: DebugSearch,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Capture(#[from] capture::Error),
    #[error("this build cannot record")]
    Unfinished,
}

pub struct Session(Link);

pub struct Finished {
    pub recording: Arc<Recording>,
    pub files: Vec<PathBuf>,
    pub save_error: Option<recording::Error>,
}

impl Session {
    pub fn start(_: Target, _: Settings, _: Output) -> Result<Self, Error> {
        Err(Error::Unfinished)
    }

    pub fn link(&self) -> Link {
        self.0.clone()
    }

    pub fn finish(self) -> Result<Finished, Error> {
        Err(Error::Unfinished)
    }
}

pub fn complete(_: &mut Recording, _: &Scope, _: &DebugSearch) -> Vec<Notice> {
    Vec::new()
}
