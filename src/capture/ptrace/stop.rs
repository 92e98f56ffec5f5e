//! Holds one thread for the moment of a sample.
//!
//! A stop is never consumed with `wait`. So if sampcov dies, the kernel lets the thread go with
//! whatever signal it was about to get.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::ptrace;
use nix::sys::signal::{
    SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify, Signal, sigaction,
};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use nix::unistd::{Pid, gettid};

use crate::arch::{self, Registers};
use crate::capture::Root;
use crate::capture::launch::{has_exited, reap};
use crate::os::process::Task;

/// Kernel-internal: restart the call, unless a signal handler runs, in which case give EINTR.
const ERESTARTNOHAND: i64 = 514;

/// Breaks off the calling thread's waits at intervals, until the timer is dropped.
fn alarm(interval: Duration) -> nix::Result<Timer> {
    extern "C" fn ring(_: c_int) {}
    // Nothing else uses this signal, and its default is to be ignored.
    let signal = Signal::SIGURG;
    let action = SigAction::new(SigHandler::Handler(ring), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler does nothing.
    unsafe { sigaction(signal, &action) }?;
    SigSet::from(signal).thread_unblock()?;
    let notify = SigevNotify::SigevThreadId { signal, thread_id: gettid().as_raw(), si_value: 0 };
    let mut timer = Timer::new(ClockId::CLOCK_MONOTONIC, SigEvent::new(notify))?;
    timer.set(Expiration::Interval(interval.into()), TimerSetTimeFlags::empty())?;
    Ok(timer)
}

/// A thread that has been asked to stop. It must be polled until it has stopped or is gone.
pub(super) struct Seized(Task);

pub(super) enum Progress {
    Waiting(Seized),
    Stopped(Stopped),
    Gone,
}

impl Seized {
    pub fn new(task: Task) -> nix::Result<Self> {
        ptrace::seize(Pid::from_raw(task.tid), ptrace::Options::empty())?;
        Ok(Self::interrupt(task))
    }

    fn interrupt(task: Task) -> Self {
        // This fails only if the thread is gone or has another id, which `poll` finds out.
        let _ = ptrace::interrupt(Pid::from_raw(task.tid));
        Self(task)
    }

    pub fn task(&self) -> Task {
        self.0
    }

    /// Sleeps until there is something to poll. A thread that hangs in the kernel never stops.
    pub fn wait(&self, limit: Duration) {
        match alarm(limit) {
            Ok(_alarm) => _ = has_exited(self.0.tid, libc::__WNOTHREAD),
            Err(_) => std::thread::yield_now(),
        }
    }

    pub fn poll(self, root: Root) -> Progress {
        let task = self.0;
        if let Ok(info) = ptrace::getsiginfo(Pid::from_raw(task.tid)) {
            let is_signal = info.si_code >> 8 != libc::PTRACE_EVENT_STOP;
            return Progress::Stopped(Stopped::new(
                task,
                if is_signal { info.si_signo } else { 0 },
            ));
        }
        match has_exited(task.tid, libc::WNOHANG | libc::__WNOTHREAD) {
            Ok(false) => Progress::Waiting(self),
            // A launched command is reaped by whoever wants its exit status.
            Ok(true) if root.launched && task.tid == root.pid => Progress::Gone,
            Ok(true) => {
                // This passes the exit on to the real parent.
                let _ = reap(task.tid);
                Progress::Gone
            }
            // A thread that calls `exec` takes over the id of the main thread.
            Err(_) if task.tid != task.pid => Self::interrupt(Task::main(task.pid)).poll(root),
            Err(_) => Progress::Gone,
        }
    }
}

/// A thread that stands still until it is released.
pub(super) struct Stopped {
    pub task: Task,
    /// `None` in 32-bit code.
    pub registers: Option<Registers>,
    pub in_call: bool,
    /// The stop broke off a wait, which will start over.
    pub restarts: bool,
    /// The signal that the thread was about to get, or 0.
    signal: i32,
}

impl Stopped {
    fn new(task: Task, signal: i32) -> Self {
        let tid = Pid::from_raw(task.tid);
        let raw = ptrace::getregs(tid).ok();
        let call = raw.as_ref().and_then(arch::system_call);
        // Calls such as epoll_wait give EINTR after any stop. `close` has done its work by then.
        let restarts = call.is_some_and(|(number, result)| {
            result == -i64::from(libc::EINTR) && number != libc::SYS_close
        });
        if restarts {
            let result = ptr::without_provenance_mut(arch::SYSCALL_RESULT_OFFSET);
            // This fails only for a thread that has been killed.
            let _ = ptrace::write_user(tid, result, -ERESTARTNOHAND);
        }
        let registers = raw.filter(arch::is_native).as_ref().map(Registers::from_ptrace);
        Self { task, registers, in_call: call.is_some(), restarts, signal }
    }

    /// Lets the thread go on. One that was killed meanwhile is still seized.
    pub fn release(self) -> Option<Seized> {
        let signal = ptr::without_provenance_mut::<c_void>(self.signal as usize);
        // SAFETY: PTRACE_DETACH reads no memory. `nix` could not pass on a real-time signal.
        let result = unsafe {
            libc::ptrace(libc::PTRACE_DETACH, self.task.tid, ptr::null_mut::<c_void>(), signal)
        };
        Errno::result(result).is_err().then_some(Seized(self.task))
    }
}
