//! The ptrace requests that the tracer makes. Most call libc, as `nix` lacks real-time signals.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_uint, c_void};
use std::{mem, ptr};

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

use crate::arch::StoppedRegisters;
use crate::arch::address::RuntimeAddress;

/// What a stop at a system call has in place of a signal.
const AT_SYSTEM_CALL: c_int = libc::SIGTRAP | 0x80;

/// A traced thread. A request fails if the thread was killed meanwhile, and its exit shows next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tracee(pub i32);

/// Why `wait` woke.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The thread is about to get this signal.
    Signal(c_int),
    /// It was interrupted, is new, or was continued.
    Paused,
    /// Its process was stopped by job control.
    Suspended,
    /// It has started a thread, or maybe a process.
    Cloned,
    Forked,
    Executed,
    Exiting,
    /// It enters or leaves a system call, after `resume_until_call`.
    SystemCall,
    /// It has exited, with this status.
    Gone(c_int),
}

/// A set of signals, as the kernel keeps it.
#[derive(Clone, Copy)]
pub struct Signals(pub u64);

impl Signals {
    pub fn contains(self, signal: c_int) -> bool {
        self.0 >> (signal - 1) & 1 == 1
    }

    pub fn with(self, signal: c_int) -> Self {
        Self(self.0 | 1 << (signal - 1))
    }
}

/// Sleeps until a tracee stops. Gives EINTR for a signal, and ECHILD once there is no tracee.
pub fn wait() -> nix::Result<(Tracee, Stop)> {
    next_stop(0)
}

pub fn poll() -> nix::Result<Option<(Tracee, Stop)>> {
    next_stop(libc::WNOHANG).map(|found| Some(found).filter(|(tracee, _)| tracee.0 != 0))
}

fn next_stop(flags: c_int) -> nix::Result<(Tracee, Stop)> {
    // Several threads may each have tracees of their own.
    let (mut status, flags) = (0, libc::__WALL | libc::__WNOTHREAD | flags);
    // SAFETY: `status` outlives the call.
    let tid = Errno::result(unsafe { libc::waitpid(-1, &mut status, flags) })?;
    let signal = libc::WSTOPSIG(status);
    let stop = match status >> 16 {
        _ if !libc::WIFSTOPPED(status) => Stop::Gone(status),
        0 if signal == AT_SYSTEM_CALL => Stop::SystemCall,
        0 => Stop::Signal(signal),
        libc::PTRACE_EVENT_CLONE => Stop::Cloned,
        libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK => Stop::Forked,
        libc::PTRACE_EVENT_EXEC => Stop::Executed,
        libc::PTRACE_EVENT_EXIT => Stop::Exiting,
        _ if signal == libc::SIGTRAP => Stop::Paused,
        _ => Stop::Suspended,
    };
    Ok((Tracee(tid), stop))
}

impl Tracee {
    pub fn pid(self) -> Pid {
        Pid::from_raw(self.0)
    }

    /// Traces the process and all that it starts, without stopping it.
    pub fn seize(self) -> nix::Result<()> {
        let options = Options::PTRACE_O_TRACECLONE
            | Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK
            | Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACEEXIT
            | Options::PTRACE_O_TRACESYSGOOD;
        ptrace::seize(self.pid(), options)
    }

    /// Lets the thread go on, with this signal or 0.
    pub fn resume(self, signal: c_int) {
        _ = self.restart(libc::PTRACE_CONT, signal);
    }

    /// Like `resume`, but the thread also stops as it enters or leaves a system call.
    pub fn resume_until_call(self, signal: c_int) {
        _ = self.restart(libc::PTRACE_SYSCALL, signal);
    }

    /// Leaves a suspended thread to job control.
    pub fn listen(self) {
        _ = self.restart(libc::PTRACE_LISTEN, 0);
    }

    pub fn detach(self) -> nix::Result<()> {
        self.restart(libc::PTRACE_DETACH, 0)
    }

    /// Has the thread pause before it runs any more of its code.
    pub fn interrupt(self) {
        _ = ptrace::interrupt(self.pid());
    }

    /// The thread that this one has just started, or its own id from before an `exec`.
    pub fn other(self) -> nix::Result<Self> {
        ptrace::getevent(self.pid()).map(|tid| Self(tid as i32))
    }

    /// For a thread that has just started a process: whether both have one memory.
    pub fn has_shared_memory(self) -> bool {
        let Ok(registers) = self.registers() else { return false };
        let [first, ..] = registers.arguments();
        let flags = match registers.system_call() {
            Some((libc::SYS_vfork, _)) => return true,
            Some((libc::SYS_clone, _)) => first as i64,
            Some((libc::SYS_clone3, _)) => {
                ptrace::read(self.pid(), ptr::without_provenance_mut(first as usize)).unwrap_or(0)
            }
            _ => 0,
        };
        flags & i64::from(libc::CLONE_VM) != 0
    }

    pub fn is_thread_of(self, pid: i32) -> bool {
        // SAFETY: takes no pointer, and signal 0 is not sent.
        let result = unsafe { libc::syscall(libc::SYS_tgkill, pid, self.0, 0) };
        Errno::result(result) != Err(Errno::ESRCH)
    }

    /// `pid` is its process.
    pub fn send(self, pid: i32, signal: c_int) {
        // SAFETY: takes no pointer.
        unsafe { libc::syscall(libc::SYS_tgkill, pid, self.0, signal) };
    }

    pub fn registers(self) -> nix::Result<StoppedRegisters> {
        StoppedRegisters::read(self.pid())
    }

    pub fn poke(self, address: RuntimeAddress, byte: u8) -> nix::Result<()> {
        let aligned = ptr::without_provenance_mut(address.0 as usize & !7);
        let mut word = ptrace::read(self.pid(), aligned)?.to_ne_bytes();
        word[address.0 as usize & 7] = byte;
        ptrace::write(self.pid(), aligned, i64::from_ne_bytes(word))
    }

    pub fn signal_info(self) -> nix::Result<libc::siginfo_t> {
        ptrace::getsiginfo(self.pid())
    }

    pub fn blocked(self) -> nix::Result<Signals> {
        let mut mask = 0u64;
        // SAFETY: the kernel writes as many bytes as it is told that `mask` has.
        unsafe { self.request(libc::PTRACE_GETSIGMASK, size_of::<u64>(), (&raw mut mask).cast()) }?;
        Ok(Signals(mask))
    }

    pub fn block(self, Signals(mut mask): Signals) -> nix::Result<()> {
        // SAFETY: the kernel reads as many bytes as it is told that `mask` has.
        unsafe { self.request(libc::PTRACE_SETSIGMASK, size_of::<u64>(), (&raw mut mask).cast()) }
    }

    /// Has a thread that is paused or about to get a signal make a system call, through the
    /// instruction at `at`. Afterwards it is as it was, and can be resumed with that signal.
    /// Returns the call's result.
    pub fn call(self, at: RuntimeAddress, number: i64, arguments: &[u64]) -> nix::Result<u64> {
        let (registers, blocked, info) = (self.registers()?, self.blocked()?, self.signal_info()?);
        self.block(Signals(!Signals(0).with(libc::SIGTRAP).0))?;
        registers.for_call(at, number, arguments).write(self.pid())?;
        let mut signal = 0;
        while self.registers()?.ip() == at {
            self.restart(libc::PTRACE_SINGLESTEP, signal)?;
            signal = match self.await_stop()? {
                libc::SIGSTOP => libc::SIGSTOP,
                status if status >> 8 == libc::PTRACE_EVENT_EXIT => return Err(Errno::ESRCH),
                _ => 0,
            };
        }
        let result = self.registers()?.result();
        registers.write(self.pid())?;
        self.block(blocked)?;
        self.set_signal_info(&info).map(|()| result)
    }

    /// Runs one instruction. Returns the signal that the thread then stops with.
    pub fn step(self) -> nix::Result<c_int> {
        self.restart(libc::PTRACE_SINGLESTEP, 0)?;
        self.await_stop()
    }

    pub fn set_signal_info(self, info: &libc::siginfo_t) -> nix::Result<()> {
        ptrace::setsiginfo(self.pid(), info)
    }

    /// Like `call`, for a thread that is paused, and without the SIGTRAP that a single step raises.
    /// It is paused again afterwards. Returns whether job control has stopped it by then.
    pub fn call_in_pause(
        self,
        at: RuntimeAddress,
        number: i64,
        arguments: &[u64],
    ) -> nix::Result<bool> {
        let (registers, blocked) = (self.registers()?, self.blocked()?);
        self.block(Signals(!Signals(0).with(libc::SIGTRAP).0))?;
        registers.for_call(at, number, arguments).write(self.pid())?;
        let (mut stops_in_call, mut signal) = (0, 0);
        let is_suspended = loop {
            if stops_in_call >= 2 {
                self.interrupt();
            }
            self.restart(libc::PTRACE_SYSCALL, std::mem::take(&mut signal))?;
            let status = self.await_stop()?;
            match (status >> 8, status & 0xff) {
                (0, AT_SYSTEM_CALL) => stops_in_call += 1,
                (0, libc::SIGSTOP) => signal = libc::SIGSTOP,
                // If a trap lies on the instruction itself, the call cannot be made.
                (0, libc::SIGTRAP) if self.signal_info()?.si_code > 0 => stops_in_call = 2,
                (0, libc::SIGTRAP) => {}
                (libc::PTRACE_EVENT_STOP, cause) if stops_in_call >= 2 => {
                    break cause != libc::SIGTRAP;
                }
                (libc::PTRACE_EVENT_STOP, _) => {}
                _ => return Err(Errno::ESRCH),
            }
        };
        registers.write(self.pid())?;
        self.block(blocked).map(|()| is_suspended)
    }

    /// Leaves the stop for `wait` to find, in case the thread is not resumed from it.
    fn await_stop(self) -> nix::Result<c_int> {
        let flags = libc::WEXITED | libc::WNOWAIT | libc::__WALL;
        loop {
            // SAFETY: all zeros is a valid `siginfo_t`, and it outlives the call.
            let (result, status) = unsafe {
                let mut info: libc::siginfo_t = mem::zeroed();
                let result = libc::waitid(libc::P_PID, self.0 as libc::id_t, &mut info, flags);
                (result, info.si_status())
            };
            match Errno::result(result) {
                Err(Errno::EINTR) => {}
                result => return result.map(|_| status),
            }
        }
    }

    fn restart(self, request: c_uint, signal: c_int) -> nix::Result<()> {
        // SAFETY: these requests take a signal's number, not a pointer.
        unsafe { self.request(request, 0, ptr::without_provenance_mut(signal as usize)) }
    }

    /// # Safety
    /// `data` must be valid for whatever the request reads or writes through it.
    unsafe fn request(self, request: c_uint, address: usize, data: *mut c_void) -> nix::Result<()> {
        // SAFETY: the caller vouches for `data`.
        Errno::result(unsafe { libc::ptrace(request, self.0, address, data) }).map(drop)
    }
}
