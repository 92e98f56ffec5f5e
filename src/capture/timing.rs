//! Clocks, and sleeping by them. Times are in nanoseconds.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::time::ClockId;
use nix::unistd::Pid;

use super::Shared;

pub const MICROSECOND: u64 = 1_000;
pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;

fn read(clock: ClockId) -> Option<u64> {
    Some(Duration::from(clock.now().ok()?).as_nanos() as u64)
}

/// The clock of `Sample::time`.
pub fn now() -> u64 {
    read(ClockId::CLOCK_MONOTONIC).unwrap_or(0)
}

/// The CPU time of all threads that a process has had.
pub(super) fn cpu_time(pid: i32) -> Option<u64> {
    read(ClockId::pid_cpu_clock_id(Pid::from_raw(pid)).ok()?)
}

/// Sleeps until the deadline, until one of `files` can be read, or until the capture is stopped.
pub(super) fn sleep_until<'a>(
    deadline: u64,
    shared: &'a Shared,
    files: impl IntoIterator<Item = BorrowedFd<'a>>,
) {
    let files = files.into_iter().chain([shared.alarm.as_fd()]);
    let mut files: Vec<_> = files.map(|file| PollFd::new(file, PollFlags::POLLIN)).collect();
    // Waking early is harmless, whatever the reason.
    let _ =
        ppoll(&mut files, Some(Duration::from_nanos(deadline.saturating_sub(now())).into()), None);
}

/// A descriptor that becomes readable when the process has exited.
pub(super) fn exit_signal(pid: i32) -> Option<OwnedFd> {
    // SAFETY: takes no pointer.
    let file = unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) };
    // SAFETY: the descriptor is new, and nothing else owns it.
    (file >= 0).then(|| unsafe { OwnedFd::from_raw_fd(file as i32) })
}

/// A recurring job that is kept to a share of one CPU, however large the target.
pub(super) struct Chore {
    pub due: u64,
    shortest_pause: u64,
    /// The pause is at least this many times the job's own CPU time.
    thrift: u64,
}

impl Chore {
    pub fn new(shortest_pause: u64, thrift: u64) -> Self {
        Self { due: 0, shortest_pause, thrift }
    }

    pub fn run_if_due<T>(&mut self, job: impl FnOnce() -> T) -> Option<T> {
        if now() < self.due {
            return None;
        }
        let used = || read(ClockId::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0);
        let before = used();
        let result = job();
        self.due = now() + self.shortest_pause.max(used().saturating_sub(before) * self.thrift);
        Some(result)
    }
}

/// Asks for exact timers and a short time slice. Since Linux 6.12 such a thread gets a busy CPU as
/// soon as it wakes, though no larger share of it. Neither needs privilege, and both are optional.
pub fn wake_promptly() {
    let _ = nix::sys::prctl::set_timerslack(1);
    let size = size_of::<libc::sched_attr>();
    // SAFETY: all zeros is a valid `sched_attr`, and the kernel uses at most `size` bytes of it.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0 {
            attributes.sched_runtime = 100 * MICROSECOND;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
