//! Lets a back end sleep until there is something to do.
#![allow(unsafe_code)]

use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll, ppoll};

use super::Shared;
use crate::os::clock;

/// Sleeps until the deadline, until one of `files` can be read, or until the capture is stopped.
pub(super) fn until<'a>(
    deadline: u64,
    shared: &'a Shared,
    files: impl IntoIterator<Item = BorrowedFd<'a>>,
) {
    let files = files.into_iter().chain([shared.alarm.as_fd()]);
    let mut files: Vec<_> = files.map(|file| PollFd::new(file, PollFlags::POLLIN)).collect();
    // Waking early is harmless, whatever the reason.
    let _ = ppoll(&mut files, Some(clock::until(deadline).into()), None);
}

pub(super) fn is_readable(file: BorrowedFd) -> bool {
    poll(&mut [PollFd::new(file, PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
}

/// A descriptor that becomes readable when the process has exited.
pub(super) fn exit_signal(pid: i32) -> Option<OwnedFd> {
    // SAFETY: takes no pointer.
    let file = unsafe { libc::syscall(libc::SYS_pidfd_open, pid, 0) };
    // SAFETY: the descriptor is new, and nothing else owns it.
    (file >= 0).then(|| unsafe { OwnedFd::from_raw_fd(file as i32) })
}
