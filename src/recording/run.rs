//! One stretch of watching a target: its threads, their samples, and what happened when.

use std::ops::AddAssign;
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{Health, ModuleIndex, StackId, Timeline, Totals};
use crate::cfg::BlockId;

#[derive(Clone, Debug)]
pub struct Run {
    /// Random. Two runs with one id are checkpoints of the same run, and the longer one counts.
    pub id: u128,
    pub started: SystemTime,
    pub duration: Duration,
    pub pid: i32,
    /// The process's name. Its arguments and environment may hold secrets, so they are not kept.
    pub name: String,
    /// sampcov started the target, and so saw it from its first instruction.
    pub launched: bool,
    pub target_exited: bool,
    pub backend: Backend,
    pub clock: Clock,
    /// The timer's rate at the start, in hertz. It may change, so weigh samples by their time.
    pub frequency: u32,
    /// By `ThreadId`.
    pub threads: Vec<Thread>,
    pub samples: Samples,
    /// The same samples by when they were taken. Empty in a recording of format 1.
    pub timeline: Timeline,
    pub health: Health,
    /// Coverage within the run's own scope over time, oldest first.
    pub history: Vec<Progress>,
    /// The latest functions in which new code was proven, oldest first.
    pub discoveries: Vec<Discovery>,
    pub watches: Vec<Watch>,
}

/// A run in which nothing has happened.
impl Default for Run {
    fn default() -> Self {
        Self {
            id: 0,
            started: SystemTime::UNIX_EPOCH,
            duration: Duration::ZERO,
            pid: 0,
            name: String::new(),
            launched: false,
            target_exited: false,
            backend: Backend::Perf,
            clock: Clock::Cpu,
            frequency: 0,
            threads: Vec::new(),
            samples: Samples::default(),
            timeline: Timeline::default(),
            health: Health::default(),
            history: Vec::new(),
            discoveries: Vec::new(),
            watches: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    Perf,
    Ptrace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Clock {
    Cpu,
    Wall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId(pub u32);

/// A thread. Past a limit, threads of one name share an entry whose ids are 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thread {
    pub pid: i32,
    pub tid: i32,
    pub name: String,
    pub state: ThreadState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ThreadState {
    /// It was sampled on a CPU in the last second or so.
    Running,
    Waiting,
    Exited,
}

pub type Samples = FxHashMap<SampleKey, Weight>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SampleKey {
    pub stack: StackId,
    pub thread: ThreadId,
    /// The thread was blocked, which only the wall clock samples.
    pub waiting: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Weight {
    pub samples: u64,
    /// The time that those samples stand for.
    pub nanos: u64,
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.nanos = self.nanos.saturating_add(other.nanos);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub elapsed: Duration,
    pub totals: Totals,
}

#[derive(Clone, Copy, Debug)]
pub struct Discovery {
    pub elapsed: Duration,
    pub module: ModuleIndex,
    pub block: BlockId,
}

/// A place on which probes stay until it runs.
#[derive(Clone, Debug)]
pub struct Watch {
    /// `FILE:LINE` or a function, as the user gave it.
    pub place: String,
    /// How many addresses the place has; 0 until it has been looked up.
    pub addresses: u32,
    pub hit: Option<WatchHit>,
    /// For each thread, the longest time for which all addresses were watched without a gap.
    pub watched: Vec<(ThreadId, Duration)>,
    /// Why the place is not being watched, or not wholly.
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct WatchHit {
    pub elapsed: Duration,
    pub thread: ThreadId,
    pub stack: StackId,
}
