//! Keeps SIGTRAP as the program set it up.
//!
//! A thread that hits a trap while SIGTRAP is blocked or ignored has the signal unblocked and its
//! action reset by the kernel, before the tracer sees anything. So the tracer notes each action that
//! the program sets, and puts it back before the program can tell.
//!
//! To ignore the signal again also discards it where it is pending, and a thread that has just hit
//! a trap would then run on in the middle of an instruction. So that is done only in a process with
//! one thread. In the others the tracer does the ignoring, and corrects what `sigaction` returns.

use std::ffi::c_int;

use libc::{SIG_DFL, SIG_IGN, SIGTRAP};

use super::tracee::{Signals, Tracee};
use crate::arch::address::RuntimeAddress;
use crate::os::process;
use crate::trap::memory::Memory;

/// The kernel's `struct sigaction`: handler, flags, restorer and mask.
const ACTION_BYTES: usize = 32;
/// Signals of faults, which a program blocks only when it blocks every signal.
const FAULTS: [c_int; 3] = [libc::SIGILL, libc::SIGBUS, libc::SIGSEGV];

/// What a process wants done with SIGTRAP.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Action {
    #[default]
    Default,
    Ignore([u8; ACTION_BYTES]),
    Handle([u8; ACTION_BYTES]),
}

/// A stopped thread, and the means to have it make a system call.
pub struct Caller<'a> {
    pub tracee: Tracee,
    pub memory: &'a Memory,
    pub system_call: RuntimeAddress,
}

impl Action {
    /// The action at an address that the program passes to `rt_sigaction`.
    pub fn read(memory: &Memory, address: RuntimeAddress) -> Option<Self> {
        let action = memory.read(address).ok()?;
        Some(match word(&action, 0) {
            SIG_DFL => Self::Default,
            SIG_IGN => Self::Ignore(action),
            _ => Self::Handle(action),
        })
    }

    /// The action of a process that has just replaced its program, which removes handlers.
    pub fn after_exec(self, tracee: Tracee) -> Self {
        if !self.is_ignore() && !is_listed(tracee, "SigIgn") {
            return Self::Default;
        }
        let mut action = [0; ACTION_BYTES];
        action.as_chunks_mut().0[0] = SIG_IGN.to_ne_bytes();
        Self::Ignore(action)
    }

    pub fn is_ignore(&self) -> bool {
        matches!(self, Self::Ignore(_))
    }

    /// Has a paused thread, the only one of its process, ignore the signal again if a trap has
    /// undone that. If so, returns whether job control has stopped the thread by then.
    pub fn ignore_again(&self, Caller { tracee, memory, system_call }: &Caller) -> Option<bool> {
        let Self::Ignore(action) = self else { return None };
        if is_listed(*tracee, "SigIgn") {
            return None;
        }
        let scratch = tracee.registers().ok()?.scratch(ACTION_BYTES);
        memory.write(scratch, action).ok()?;
        let arguments = arguments(scratch, RuntimeAddress(0));
        tracee.call_in_pause(*system_call, libc::SYS_rt_sigaction, &arguments).ok()
    }

    /// Asks the kernel for the handler, if the process set one before its actions were followed.
    pub fn catch_up(&mut self, caller: &Caller) -> Option<()> {
        if has_handler(caller.tracee) {
            let scratch = caller.tracee.registers().ok()?.scratch(ACTION_BYTES);
            caller.set_action(RuntimeAddress(0), scratch)?;
            *self = Self::read(caller.memory, scratch)?;
        }
        Some(())
    }

    /// Installs the handler again if a trap has removed it.
    pub fn repair(&self, caller: &Caller) -> Option<()> {
        if let Self::Handle(action) = self
            && !has_handler(caller.tracee)
        {
            let scratch = caller.tracee.registers().ok()?.scratch(ACTION_BYTES);
            caller.memory.write(scratch, action).ok()?;
            caller.set_action(scratch, RuntimeAddress(0))?;
        }
        Some(())
    }

    /// Notes that a SIGTRAP of the program's own is due. Returns whether to deliver it.
    pub fn deliver(&mut self, is_fault: bool) -> bool {
        if let Self::Handle(action) = self
            && word(action, 1) as c_int & libc::SA_RESETHAND != 0
        {
            *self = Self::Default;
        }
        is_fault || !self.is_ignore()
    }
}

impl Caller<'_> {
    fn set_action(&self, new: RuntimeAddress, old: RuntimeAddress) -> Option<()> {
        self.tracee
            .call(self.system_call, libc::SYS_rt_sigaction, &arguments(new, old))
            .ok()
            .map(drop)
    }
}

fn arguments(new: RuntimeAddress, old: RuntimeAddress) -> [u64; 4] {
    [SIGTRAP as u64, new.0, old.0, size_of::<Signals>() as u64]
}

/// Makes the old action that `rt_sigaction` has stored at `address` say that the signal was ignored.
pub fn show_as_ignored(memory: &Memory, address: RuntimeAddress) {
    // This fails if the program has not asked for the old action.
    _ = memory.write(address, &SIG_IGN.to_ne_bytes());
}

/// Blocks SIGTRAP again in a thread that hit a trap while it blocked every signal.
pub fn block_again(tracee: Tracee) -> nix::Result<()> {
    let blocked = tracee.blocked()?;
    if FAULTS.iter().all(|&fault| blocked.contains(fault)) {
        tracee.block(blocked.with(SIGTRAP))?;
    }
    Ok(())
}

pub fn has_handler(tracee: Tracee) -> bool {
    is_listed(tracee, "SigCgt")
}

/// Whether SIGTRAP is queued for the thread and about to be delivered.
pub fn is_due(tracee: Tracee) -> bool {
    is_listed(tracee, "SigPnd") && !is_listed(tracee, "SigBlk")
}

/// One of the sets of signals in `/proc/PID/status`.
pub fn listed(tracee: Tracee, field: &str) -> Signals {
    let digits = process::status_field(tracee.0, field).unwrap_or_default();
    Signals(u64::from_str_radix(&digits, 16).unwrap_or(0))
}

fn is_listed(tracee: Tracee, field: &str) -> bool {
    listed(tracee, field).contains(SIGTRAP)
}

fn word(action: &[u8; ACTION_BYTES], index: usize) -> usize {
    usize::from_ne_bytes(action.as_chunks().0[index])
}
