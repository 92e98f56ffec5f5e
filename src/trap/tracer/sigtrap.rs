//! Keeps SIGTRAP as the program set it up.
//!
//! A thread that hits a trap while SIGTRAP is blocked or ignored has the signal unblocked and its
//! action reset by the kernel, before the tracer sees anything. So the tracer notes each action that
//! the program sets, and puts it back before the program can tell.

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
    Ignore,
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
            SIG_IGN => Self::Ignore,
            _ => Self::Handle(action),
        })
    }

    /// The action of a process that has just replaced its program, which removes handlers.
    pub fn after_exec(self, tracee: Tracee) -> Self {
        if self == Self::Ignore || is_listed(tracee, "SigIgn") {
            Self::Ignore
        } else {
            Self::Default
        }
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
        is_fault || *self != Self::Ignore
    }
}

impl Caller<'_> {
    fn set_action(&self, new: RuntimeAddress, old: RuntimeAddress) -> Option<()> {
        let arguments = [SIGTRAP as u64, new.0, old.0, size_of::<Signals>() as u64];
        self.tracee.call(self.system_call, libc::SYS_rt_sigaction, arguments).ok()
    }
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
