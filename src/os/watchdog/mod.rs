//! A process that switches off whatever sampcov has left on a target, if sampcov is stopped.
//!
//! The watchdog shares sampcov's table of descriptors and one stretch of memory, and nothing else.
//! In that memory sampcov marks the descriptors that cost a target more than a plain timer, and a
//! thread of it keeps pushing a deadline back. Once the deadline passes, the watchdog *trips*: it
//! disables each marked event, and closes each link of uprobes. Their owners learn of that through `Trips`.
#![allow(unsafe_code)]

mod links;

use std::ffi::CStr;
use std::num::NonZeroUsize;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use std::{io, thread};

use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::{Pid, getpid, getppid, setsid};

pub use self::links::{Link, guard_links};
use super::clock::{self, MILLISECOND};
use crate::text::notice::Notice;

/// The watchdog trips this long after sampcov's last sign of life.
const PATIENCE: u64 = 180 * MILLISECOND;
const HEARTBEAT: Duration = Duration::from_millis(70);
/// Descriptors from this number on cannot be marked, so sampcov must not open that many.
pub const MOST_DESCRIPTORS: u64 = 1 << 20;

static WATCHDOG: OnceLock<io::Result<Watchdog>> = OnceLock::new();

struct Watchdog {
    pid: Pid,
    shared: &'static Shared,
}

struct Shared {
    deadline: AtomicU64,
    /// Grows before each trip, and again after it.
    trips: AtomicU64,
    has_links: AtomicBool,
    /// One bit for each descriptor.
    marks: [AtomicU64; MOST_DESCRIPTORS as usize / 64],
}

/// Starts the watchdog. Call it on the main thread, before there is any other.
pub fn start() {
    WATCHDOG.get_or_init(Watchdog::start);
}

/// Ends the watchdog, once nothing is left on the target.
pub fn stop() {
    if let Some(watchdog) = running() {
        // Until it is reaped, the pid is the watchdog's. Both fail only if it is gone.
        _ = kill(watchdog.pid, Signal::SIGKILL);
        _ = waitpid(watchdog.pid, Some(WaitPidFlag::__WALL));
    }
}

/// Says why, if no watchdog is at work. Nothing that needs one may then be put on a target.
pub fn check() -> Result<(), Notice> {
    let (cause, remedy) = match WATCHDOG.get() {
        Some(Ok(watchdog)) if watchdog.is_at_work() => return Ok(()),
        Some(Ok(_)) => ("was stopped or killed".into(), "leave that process alone"),
        Some(Err(error)) => {
            (format!("could not start: {error}"), "raise the limit on processes (`ulimit -u`)")
        }
        None => ("was not started".into(), "start it before the first thread"),
    };
    let problem = format!(
        "there are no probes, watches or uprobes, because sampcov's `probe-watchdog` process {cause}"
    );
    Err(Notice::new(problem, remedy))
}

fn running() -> Option<&'static Watchdog> {
    WATCHDOG.get()?.as_ref().ok()
}

/// Has the watchdog disable a perf event when it trips. Make it before the event is enabled, and
/// drop it before the event is closed.
pub struct Guard(RawFd);

impl Guard {
    pub fn new(event: &impl AsRawFd) -> Self {
        let guard = Self(event.as_raw_fd());
        if let Some((word, bit)) = guard.mark() {
            word.fetch_or(bit, SeqCst);
        }
        guard
    }

    fn mark(&self) -> Option<(&'static AtomicU64, u64)> {
        Some((running()?.shared.marks.get(self.0 as usize / 64)?, 1 << (self.0 % 64)))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if let Some((word, bit)) = self.mark() {
            word.fetch_and(!bit, SeqCst);
        }
    }
}

/// Tells one owner of guarded events when they may have been disabled.
#[derive(Default)]
pub struct Trips {
    seen: u64,
}

impl Trips {
    /// Whether the watchdog has been switching events off since the last call.
    pub fn happened(&mut self) -> bool {
        let trips = Self::count();
        std::mem::replace(&mut self.seen, trips) != trips
    }

    /// Whether `happened` would say yes.
    pub fn is_pending(&self) -> bool {
        self.seen != Self::count()
    }

    fn count() -> u64 {
        running().map_or(0, |watchdog| watchdog.shared.trips.load(SeqCst))
    }
}

impl Watchdog {
    fn start() -> io::Result<Self> {
        let size = NonZeroUsize::new(size_of::<Shared>()).expect("`Shared` has fields");
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the mapping is new, large enough and never unmapped, and zeros are valid atomics.
        let shared: &Shared =
            unsafe { mmap_anonymous(None, size, access, MapFlags::MAP_SHARED)?.cast().as_ref() };
        let beat = || shared.deadline.store(clock::now() + PATIENCE, SeqCst);
        beat();

        let parent = getpid();
        // SAFETY: like `fork` in a process of one thread. The child never returns, so it closes
        // none of the descriptors that it shares. It sends no SIGCHLD, so `wait` passes it by.
        let pid = unsafe { libc::syscall(libc::SYS_clone, libc::CLONE_FILES, 0, 0, 0, 0) };
        if nix::Error::result(pid)? == 0 {
            _ = leave_job(parent, c"probe-watchdog").map(|()| shared.keep_watch());
            // SAFETY: ends the child without running the parent's exit handlers.
            unsafe { libc::_exit(1) }
        }

        thread::Builder::new().name("heartbeat".into()).stack_size(64 << 10).spawn(move || {
            loop {
                thread::sleep(HEARTBEAT);
                beat();
            }
        })?;
        Ok(Self { pid: Pid::from_raw(pid as i32), shared })
    }

    fn is_at_work(&self) -> bool {
        use WaitPidFlag as Flag;
        let flags = Flag::WEXITED | Flag::WSTOPPED | Flag::WNOHANG | Flag::WNOWAIT | Flag::__WALL;
        waitid(Id::Pid(self.pid), flags) == Ok(WaitStatus::StillAlive)
    }
}

/// Takes a forked helper out of reach of whatever stops sampcov's job, and has it die with sampcov.
pub fn leave_job(parent: Pid, name: &CStr) -> nix::Result<()> {
    SigSet::all().thread_block()?;
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    if getppid() != parent {
        return Err(nix::Error::ESRCH);
    }
    // The name keeps it from matching `pkill -STOP sampcov`.
    prctl::set_name(name)?;
    setsid().map(drop)
}

impl Shared {
    fn keep_watch(&self) {
        loop {
            let left = clock::until(self.deadline.load(SeqCst));
            if left.is_zero() {
                self.trip();
                // It trips again, since other threads may arm events while the heartbeat is late.
                thread::sleep(Duration::from_nanos(PATIENCE));
            }
            thread::sleep(left);
        }
    }

    fn trip(&self) {
        self.trips.fetch_add(1, SeqCst);
        for (index, word) in self.marks.iter().enumerate() {
            let mut marks = word.load(SeqCst);
            while marks != 0 {
                let event = index as RawFd * 64 + marks.trailing_zeros() as RawFd;
                // SAFETY: no pointer is passed, and any other kind of file refuses the request.
                unsafe { perf_event_open_sys::ioctls::DISABLE(event, 0) };
                marks &= marks - 1;
            }
        }
        if self.has_links.load(SeqCst) {
            links::close_all();
        }
        self.trips.fetch_add(1, SeqCst);
    }
}
