//! Takes samples from a running process, and reports its threads and mappings.

mod arrivals;
mod blocked;
mod error;
mod event;
mod hold;
mod launch;
mod outbox;
pub mod perf;
pub mod ptrace;
mod sleep;
mod waits;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::Receiver;
use nix::sys::eventfd::{EfdFlags, EventFd};

use arrivals::Arrivals;
pub use blocked::{blocked_sample, may_read_memory};
pub use error::Error;
pub use event::{Cause, Event, Sample};
pub use hold::{Hold, HoldState};
pub use launch::{Child, Launch, ignored_at_start};
use outbox::Outbox;

use waits::Waits;

use crate::budget::{Budget, Limits};
use crate::os::clock::{self, SECOND};
use crate::os::process::{self, Targets};
use crate::recording::{Backend, Clock};
use crate::text::notice::Notice;

/// The most that a sample holds of a stack. The kernel's records are smaller than 64 KiB.
pub const MAX_STACK_BYTES: u32 = 63 << 10;

#[derive(Debug)]
pub enum Target {
    /// Processes and their descendants, until all have exited and no more can come.
    Attach(Targets),
    /// A command and its descendants, until the command itself exits.
    Launch(Launch),
}

impl Target {
    /// The first process, or 0 if there is none yet.
    pub fn pid(&self) -> i32 {
        match self {
            Self::Attach(targets) => targets.pids().first().copied().unwrap_or(0),
            Self::Launch(launch) => launch.pid(),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Attach(targets) => targets.name(),
            Self::Launch(launch) => process::name(launch.pid()),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// `None` is perf if the kernel allows it, and else ptrace.
    pub backend: Option<Backend>,
    pub clock: Clock,
    /// Samples for each second of a thread's CPU time.
    pub frequency: u32,
    /// The target runs changed copies of its code, so samples would be neither true nor proof.
    pub runs_copies: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Status {
    pub lost_samples: u64,
    /// The target's CPU time, and the part of it that no sample stands for.
    pub used: Duration,
    pub unplaced: Duration,
    /// What sampling has taken from the target.
    pub cost: Duration,
    pub notices: BTreeSet<Notice>,
}

/// What a `Capture` and its thread both see.
struct Shared {
    frequency: AtomicU32,

    /// Set while there is a `Hold`.
    held: Arc<AtomicBool>,
    stopping: AtomicBool,
    /// Ends the thread's sleep once `stopping` is set.
    alarm: EventFd,
    status: Mutex<Status>,
}

impl Shared {
    fn new(frequency: u32) -> nix::Result<Self> {
        Ok(Self {
            frequency: frequency.into(),

            held: Arc::default(),
            stopping: false.into(),
            alarm: EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?,
            status: Mutex::default(),
        })
    }

    /// The mean time between samples that is asked for, in nanoseconds.
    fn period(&self) -> u64 {
        SECOND / u64::from(self.frequency.load(Ordering::Relaxed).max(1))
    }

    fn is_held(&self) -> bool {
        self.held.load(Ordering::Relaxed)
    }

    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The process at the top of the sampled tree.
#[derive(Clone, Copy)]
struct Root {
    pid: i32,
    launched: bool,
    is_traced: bool,
    /// There are other trees, or may be later, so this process serves only to check permissions.
    is_one_of_many: bool,
}

/// A back end that is attached to its target.
trait Source: Send {
    /// Reports events until the target is gone or `Shared::is_stopping`.
    fn run(
        &mut self,
        shared: &Shared,
        arrivals: &mut Arrivals,
        waits: &mut Waits,
        outbox: &mut Outbox,
    );
}

/// Samples a target on a thread of its own.
pub struct Capture {
    root: Root,
    started: u64,
    /// `None` on the ptrace back end.
    budget: Option<Budget>,
    events: Receiver<Vec<Event>>,
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
    hold: Option<Hold>,
}

impl Capture {
    /// `longest_hold` is how long a launched command may be held for its probes, if at all.
    pub fn start(
        mut target: Target,
        settings: &Settings,
        limits: Limits,
        longest_hold: Option<Duration>,
    ) -> Result<Self, Error> {
        let is_traced = matches!(&target, Target::Launch(launch) if launch.is_traced);
        let launched = matches!(target, Target::Launch(_));
        let pid = Some(target.pid()).filter(|&pid| pid != 0).unwrap_or_else(process::own_pid);
        let targets = match &mut target {
            Target::Attach(targets) => std::mem::take(targets),
            Target::Launch(_) => Targets::default(),
        };
        let root = Root { pid, launched, is_traced, is_one_of_many: targets.is_group() };
        if !root.launched && !root.is_one_of_many {
            process::check(root.pid)?;
        }
        let mut arrivals = Arrivals::new(targets);
        let shared = Arc::new(Shared::new(settings.frequency)?);
        let (sender, events) = crossbeam_channel::unbounded();
        let mut outbox = Outbox::new(sender, Arc::clone(&shared));
        let (budget, mut source) = open(root, settings, limits, shared.period(), &mut outbox)?;
        let started = clock::now();
        let mut waits = Waits::new(settings.clock);
        waits.check(root.pid, &outbox);
        let mut hold = None;
        if let Target::Launch(launch) = target {
            let limit = longest_hold.filter(|_| budget.is_some() && !is_traced);
            hold = limit.and_then(|limit| {
                Hold::start(root.pid, launch.program(), limit, shared.held.clone())
            });
            launch.release()?;
        }
        let theirs = Arc::clone(&shared);
        let thread = thread::Builder::new().name("capture".into()).spawn(move || {
            clock::wake_promptly();
            source.run(&theirs, &mut arrivals, &mut waits, &mut outbox);
            // Closing thousands of timers takes a while, and the session need not wait for it.
            drop(outbox);
        })?;
        Ok(Self { root, started, budget, events, shared, thread: Some(thread), hold })
    }

    /// What keeps a launched command from its first instruction, if anything does.
    pub fn take_hold(&mut self) -> Option<Hold> {
        self.hold.take()
    }

    pub fn backend(&self) -> Backend {
        if self.budget.is_some() { Backend::Perf } else { Backend::Ptrace }
    }

    /// The budget and the measured costs of the perf back end.
    pub fn budget(&self) -> Option<Budget> {
        self.budget
    }

    pub fn started(&self) -> u64 {
        self.started
    }

    pub fn is_launched(&self) -> bool {
        self.root.launched
    }

    /// Disconnects when the target is gone, or after `stop`.
    pub fn events(&self) -> &Receiver<Vec<Event>> {
        &self.events
    }

    /// Each thread changes to the new rate after its next sample. Returns the new period.
    pub fn set_frequency(&self, hertz: u32) -> u64 {
        self.shared.frequency.store(hertz, Ordering::Relaxed);
        self.shared.period()
    }

    /// Final once `events` has disconnected.
    pub fn status(&self) -> Status {
        self.shared.status().clone()
    }

    /// Returns at once. The last events follow, and then `events` disconnects.
    pub fn stop(&self) {
        self.shared.stopping.store(true, Ordering::Relaxed);
        // If this fails, the thread still wakes at the end of its sleep.
        let _ = self.shared.alarm.write(1);
    }
}

impl Drop for Capture {
    /// Waits until the target has been let go.
    fn drop(&mut self) {
        self.stop();
        self.thread.take().map(JoinHandle::join);
    }
}

fn open(
    root: Root,
    settings: &Settings,
    limits: Limits,
    period: u64,
    outbox: &mut Outbox,
) -> Result<(Option<Budget>, Box<dyn Source>), Error> {
    // That back end takes no samples of a command that is traced.
    let choice = if settings.runs_copies { Some(Backend::Ptrace) } else { settings.backend };
    let mut refusals = Vec::new();
    if choice != Some(Backend::Ptrace) {
        match perf::Perf::open(root, limits, period, outbox) {
            Ok(perf) => return Ok((Some(perf.budget()), Box::new(perf))),
            Err(refusal) => refusals.push(refusal),
        }
    }
    if choice != Some(Backend::Perf) {
        match ptrace::Ptrace::open(root, limits) {
            Ok(ptrace) => {
                outbox.notice(match settings.runs_copies {
                    true => Notice::new(
                        "there is no profile, as --criteria runs changed copies of the code",
                        "for a profile, record without --criteria",
                    ),
                    false => without_probes(refusals.pop(), root),
                });
                // This back end checks the mappings of each sample before it reports that.
                outbox.send(vec![Event::Confirmed { time: u64::MAX }]);
                return Ok((None, Box::new(ptrace)));
            }
            Err(refusal) => refusals.push(refusal),
        }
    }
    Err(Error::Refused(refusals))
}

/// What the ptrace back end costs, and why it is in use if perf was refused.
fn without_probes(refusal: Option<Notice>, root: Root) -> Notice {
    let loss = if root.is_traced {
        "there is no profile, as --exact needs ptrace for itself. Coverage is complete"
    } else {
        "the ptrace back end is in use, which has no probes and finds far less coverage"
    };
    match refusal {
        Some(Notice { problem, remedy }) => Notice::new(format!("{problem}, so {loss}"), remedy),
        None => Notice::new(loss, "use --backend perf; `sampcov doctor` says what that needs here"),
    }
}
