//! Traps through ptrace, in a command that sampcov starts.
//!
//! A trap that no tracer handles kills its process. So the tracer is a process of its own, outside
//! sampcov's job: it goes on while sampcov is stopped, and puts all code back if sampcov dies. It
//! reads no binary itself, and asks sampcov what to plant in each new file.

mod catalog;
mod channel;
mod copied;
mod family;
mod hit;
pub mod hooks;
mod load;
mod process;
mod protocol;
mod serve;
mod sigtrap;
mod tracee;
mod waiter;
mod walk;

use std::os::unix::net::UnixStream;
use std::{io, thread};

use crossbeam_channel::Receiver;
use nix::errno::Errno;
use nix::sys::wait::waitpid;

use self::channel::Channel;
pub use self::protocol::Options;
use self::protocol::{Identity, Order, Planting};
pub use self::tracee::{Stop, Tracee, wait};
use super::walks::Tracing;
use super::{Abilities, Question, Report, Site};
use crate::binary::Binary;
use crate::os::process::Mapping;
use crate::recording::ModuleIndex;
use crate::text::notice::Notice;

/// The tracer can lift a trap from any instruction.
pub const ABILITIES: Abilities = Abilities { detours: true, accepts: |_| true };

/// sampcov's end of the tracer. Dropping it has every process let go.
pub struct Tracer {
    orders: Channel,
    reports: Receiver<Vec<Report>>,
}

impl Tracer {
    /// Traces `command`, a child that has yet to call `exec`, and all that it starts.
    pub fn start(command: i32, options: Options) -> Result<Self, Notice> {
        Self::try_start(command, options).map_err(refusal)
    }

    fn try_start(command: i32, options: Options) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let tracer = serve::spawn(command, options, theirs)?;
        let mut incoming = Channel::new(ours.try_clone()?);
        let (sender, reports) = crossbeam_channel::unbounded();
        thread::Builder::new().name("trap-reports".into()).spawn(move || {
            while let Ok(batch) = incoming.receive() {
                _ = sender.send(batch);
            }
            _ = waitpid(tracer, None);
        })?;
        let tracer = Self { orders: Channel::new(ours), reports };
        match tracer.reports.recv().unwrap_or_default().first() {
            Some(Report::Seized(Ok(()))) => Ok(tracer),
            Some(&Report::Seized(Err(errno))) => Err(io::Error::from_raw_os_error(errno)),
            _ => Err(Errno::EPERM.into()),
        }
    }

    /// Ends with `Report::Released`, unless the tracer is killed.
    pub fn reports(&self) -> &Receiver<Vec<Report>> {
        &self.reports
    }

    /// Says what a module gets in every process.
    pub fn plant(
        &mut self,
        module: ModuleIndex,
        binary: &Binary,
        is_program: bool,
        sites: Vec<Site>,
        mut tracing: Tracing,
    ) {
        let detours = sites.iter().filter_map(Site::diversion).map(|edit| edit.address);
        let forwards = tracing.copies.functions.iter().flat_map(|it| it.forwarding.jump_bytes());
        binary.note_detours(detours.chain(forwards).collect());
        let hooks = hooks::find(binary, is_program || !sites.is_empty());
        if hooks.iter().any(|hook| tracing.copies.function_at(hook.edit.address).is_some()) {
            tracing.copies = Default::default();
        }
        if !hooks.is_empty() || !sites.is_empty() {
            self.send(&Order::Plant(module, Box::new(Planting { sites, tracing, hooks })));
        }
    }

    /// Lets the process that asked about `mapping` go on. Call `plant` for its module first.
    pub fn answer(
        &mut self,
        question: Question,
        mapping: &Mapping,
        module: Option<(ModuleIndex, &Binary)>,
    ) {
        let identity = module.and_then(|(module, binary)| {
            Some(Identity { module, start: binary.address_of(mapping.offset)? })
        });
        self.send(&Order::Answer(question, identity));
    }

    /// Has all code put back and every process let go. The last reports follow.
    pub fn release(&mut self) {
        self.send(&Order::Release);
    }

    fn send(&mut self, order: &Order) {
        self.orders.queue(order);
        // If the tracer is gone, the end of its reports shows that.
        _ = self.orders.flush();
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.release();
    }
}

fn refusal(error: io::Error) -> Notice {
    let remedy = match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::EPERM | Errno::ENOSYS | Errno::EACCES) => {
            "run sampcov outside any debugger or tracer, with kernel.yama.ptrace_scope at 0 or 1, \
             and under a seccomp profile that allows ptrace"
        }
        _ => "raise the limits on processes and open files (`ulimit -u`, `ulimit -n`)",
    };
    Notice::new(format!("the command cannot be traced with ptrace: {error}"), remedy)
}
