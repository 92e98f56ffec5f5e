//! Shows sampcov's parent what became of the command, by stopping or ending in the same way.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::{mem, ptr};

/// Ends as the command did. A shell stops its script only if the signal really is the cause.
pub fn exit_as(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return (status.code().unwrap_or(1) as u8).into() };
    // A core dump of sampcov could replace the command's.
    _ = nix::sys::prctl::set_dumpable(false);
    raise_with_default_action(signal);
    // The first process of a container is immune to its own signals.
    (128 + signal as u8).into()
}

/// After a signal that stops sampcov, this returns once it has been continued.
pub fn raise_with_default_action(signal: c_int) {
    // SAFETY: all zeros is the default action and the empty set. Only the old handler is installed.
    unsafe {
        let (default, mut old_action) = (mem::zeroed(), mem::zeroed());
        let mut set: libc::sigset_t = mem::zeroed();
        libc::sigaddset(&mut set, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
        libc::sigaction(signal, &default, &mut old_action);
        libc::raise(signal);
        libc::sigaction(signal, &old_action, ptr::null_mut());
    }
}
