//! What passes between a live recording and whatever shows it.

use std::path::PathBuf;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};

use crate::probe::planner::Focus;
use crate::recording::{Recording, Samples};

/// The viewer's ends of the channels to a live recording.
#[derive(Clone)]
pub struct Link {
    pub commands: Sender<Command>,
    /// One snapshot for each `Command::Snapshot`, and a last one with `Live::ended` set.
    pub snapshots: Receiver<Snapshot>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Snapshot,
    /// Puts all probes on one piece of code or, with `None`, back on the whole scope.
    Focus(Option<Focus>),
    /// Watches `FILE:LINE` or a function.
    Watch(String),
    /// Writes the recording now.
    Save,
    /// Detaches and writes the recording.
    Stop,
}

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub recording: Arc<Recording>,
    pub live: Live,
}

/// The state of a live recording that is not saved with it.
#[derive(Clone, Debug, Default)]
pub struct Live {
    /// The samples of the last five seconds or so.
    pub recent: Samples,
    /// Background work that is under way, such as "reading lines of libfoo.so".
    pub loading: Vec<String>,
    pub focus: Option<Focus>,
    /// Rates over the last second or so.
    pub samples_per_second: f64,
    pub probes_per_second: f64,
    /// The share of the target's CPU time that is being taken.
    pub cost: f64,
    /// The outcome of the latest `Command::Save`, with a number that grows with each one.
    pub saved: Option<(u32, Result<PathBuf, String>)>,
    /// Sampling is over, because of `Command::Stop`, the duration or the target's exit.
    pub ended: bool,
}
