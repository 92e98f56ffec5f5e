//! The tracer's process: its start, and the loop in which it waits for tracees and for sampcov.
//!
//! It sleeps in `waitpid` alone, which is quickest for a hit. A signal breaks that off when
//! sampcov has written, and at each tick.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{io, panic, thread};

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{
    self, SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify, Signal,
};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use nix::unistd::{ForkResult, Pid, fork, getpid, getppid, setpgid};

use super::channel::Channel;
use super::family::Family;
use super::protocol::{Options, Order};
use super::tracee::{self, Tracee};
use super::waiter::Waiter;
use crate::os::process;
use crate::trap::Report;

/// The longest that a report waits to be sent, and that sampcov's end or stop goes unnoticed.
const TICK: Duration = Duration::from_millis(25);
const WAKE: Signal = Signal::SIGIO;

static IS_WOKEN: AtomicBool = AtomicBool::new(false);

/// Forks the tracer, which seizes `command` and then talks through `socket`.
pub fn spawn(command: i32, options: Options, socket: UnixStream) -> nix::Result<Pid> {
    let sampcov = getpid();
    // SAFETY: the child takes no lock but the allocator's, which `fork` keeps usable.
    match unsafe { fork() }? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => {
            _ = panic::catch_unwind(|| serve(sampcov, Tracee(command), options, socket));
            // SAFETY: ends the child without running the parent's exit handlers.
            unsafe { libc::_exit(0) }
        }
    }
}

fn serve(sampcov: Pid, command: Tracee, options: Options, socket: UnixStream) {
    let ticker = leave_job(&socket).and_then(|ticker| command.seize().map(|()| ticker));
    let mut link =
        Link { sampcov, channel: Channel::new(socket), is_lost: false, was_stopped: false };
    link.send([Report::Seized(ticker.as_ref().map(drop).map_err(|&errno| errno as i32))]);
    if ticker.is_err() {
        return;
    }
    let mut family = Family::new(command, options);
    let mut waiter = Waiter::default();
    while !family.is_released() {
        match waiter.wait() {
            Ok((tracee, stop)) => family.take(tracee, stop),
            Err(Errno::EINTR) => {}
            Err(_) => break,
        }
        if IS_WOKEN.swap(false, Relaxed) {
            link.exchange(&mut family);
        } else if family.awaits_answer() {
            link.send(family.reports.drain(..));
        }
    }
    link.send(family.reports.drain(..).chain([Report::Released]));
    // The kernel lets go of a main thread that has exited early only when the tracer ends, so this
    // goes on reaping while a stopped sampcov keeps the last reports waiting.
    while !link.is_lost && !link.channel.flush().unwrap_or(true) && getppid() == sampcov {
        match tracee::poll() {
            Ok(Some((tracee, _))) => _ = tracee.detach(),
            _ => thread::sleep(Duration::from_millis(2)),
        }
    }
}

/// The tracer's end of the socket.
struct Link {
    sampcov: Pid,
    channel: Channel,
    is_lost: bool,
    /// sampcov was found stopped at the last tick, while a thread waited for it.
    was_stopped: bool,
}

impl Link {
    fn send(&mut self, reports: impl IntoIterator<Item = Report>) {
        if !self.is_lost {
            reports.into_iter().for_each(|report| self.channel.queue(&report));
            self.is_lost = self.channel.flush().is_err();
        }
    }

    fn exchange(&mut self, family: &mut Family) {
        let mut has_news = false;
        while !self.is_lost {
            match self.channel.receive() {
                Ok(orders) if orders.is_empty() => break,
                Ok(orders) => {
                    has_news = true;
                    orders.into_iter().for_each(|order| family.obey(order));
                }
                Err(_) => self.is_lost = true,
            }
        }
        self.is_lost |= getppid() != self.sampcov;
        if self.is_lost {
            family.obey(Order::Release);
        }
        if has_news || self.is_lost {
            family.wake();
        }
        // Waiting a tick gives a stop of the whole job the time to reach the command.
        let is_stopped = family.awaits_answer() && self.is_stopped();
        if std::mem::replace(&mut self.was_stopped, is_stopped) && is_stopped {
            family.go_on_without_answers();
        }
        family.adopt_orphans();
        family.read_notes();
        self.send(family.reports.drain(..));
    }

    fn is_stopped(&self) -> bool {
        let state = process::status_field(self.sampcov.as_raw(), "State");
        state.is_some_and(|state| state.starts_with(['T', 't']))
    }
}

/// Takes the tracer out of reach of what stops or ends sampcov's job, and starts its ticks.
fn leave_job(socket: &UnixStream) -> nix::Result<Timer> {
    extern "C" fn wake(_: c_int) {
        IS_WOKEN.store(true, Relaxed);
    }
    let mut blocked = SigSet::all();
    blocked.remove(WAKE);
    blocked.thread_set_mask()?;
    // A session of its own would also be a scheduling group of its own, and slow to get a CPU.
    setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
    // The name keeps it from matching `pkill sampcov`.
    prctl::set_name(c"trap-tracer")?;
    close_all_but(socket.as_raw_fd()).map_err(|_| Errno::last())?;
    // Each traced process takes a descriptor.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);

    let action = SigAction::new(SigHandler::Handler(wake), SaFlags::empty(), SigSet::empty());
    // SAFETY: the handler only stores to an atomic, and the other calls take no pointer.
    unsafe {
        signal::sigaction(WAKE, &action)?;
        Errno::result(libc::fcntl(socket.as_raw_fd(), libc::F_SETOWN, getpid().as_raw()))?;
        Errno::result(libc::fcntl(
            socket.as_raw_fd(),
            libc::F_SETFL,
            libc::O_NONBLOCK | libc::O_ASYNC,
        ))?;
    }
    let notify = SigevNotify::SigevSignal { signal: WAKE, si_value: 0 };
    let mut ticker = Timer::new(ClockId::CLOCK_MONOTONIC, SigEvent::new(notify))?;
    ticker.set(Expiration::Interval(TICK.into()), TimerSetTimeFlags::empty())?;
    Ok(ticker)
}

/// Whoever reads sampcov's output, or waits at the command's gate, must not wait for the tracer.
fn close_all_but(kept: RawFd) -> io::Result<()> {
    let names: Vec<_> =
        std::fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name()).collect();
    let open = names.iter().filter_map(|name| name.to_str()?.parse::<RawFd>().ok());
    for descriptor in open.filter(|&descriptor| descriptor != kept) {
        // SAFETY: the objects that own these are never used or dropped in this process.
        unsafe { libc::close(descriptor) };
    }
    Ok(())
}
