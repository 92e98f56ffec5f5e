//! Starts a command, held just before `exec` until sampling is ready.
#![allow(unsafe_code)]

use std::ffi::{CString, OsStr, OsString, c_char, c_int};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;
use std::{mem, ptr, thread};

use nix::errno::Errno;
use nix::unistd::{ForkResult, fork};

use super::Error;
use crate::os::process::access;

const SIGNALS: std::ops::RangeInclusive<c_int> = 1..=64;

/// The signals that sampcov's parent left ignored, one bit each.
static IGNORED_AT_START: AtomicU64 = AtomicU64::new(0);

/// The standard streams that it left closed, by descriptor.
static CLOSED_AT_START: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

/// Runs before `main`, because Rust's runtime then overwrites what SIGPIPE was set to, and opens
/// `/dev/null` in place of a closed stream.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_INHERITED: extern "C" fn() = {
    extern "C" fn note_inherited() {
        for signal in SIGNALS {
            let ignored = disposition(signal, None) == libc::SIG_IGN;
            IGNORED_AT_START.fetch_or(u64::from(ignored) << (signal - 1), Ordering::Relaxed);
        }
        for (stream, is_closed) in (0..).zip(&CLOSED_AT_START) {
            // SAFETY: takes no pointer, and changes nothing.
            is_closed.store(unsafe { libc::fcntl(stream, libc::F_GETFD) } < 0, Ordering::Relaxed);
        }
    }
    note_inherited
};

/// Returns what a signal was set to, and sets it to `SIG_IGN` or `SIG_DFL` if that is given.
/// glibc's own calls refuse two signals, for which it installs handlers along with the first thread.
fn disposition(signal: c_int, new: Option<libc::sighandler_t>) -> libc::sighandler_t {
    // The kernel's `sigaction`: the handler, the flags, the restorer and the mask.
    let (new, mut old) = (new.map(|handler| [handler, 0, 0, 0]), [libc::SIG_DFL; 4]);
    let new = new.as_ref().map_or(ptr::null(), ptr::from_ref);
    // SAFETY: both outlive the call, and no handler is installed.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, new, &raw mut old, size_of::<u64>()) };
    old[0]
}

/// Whether sampcov was started with this signal ignored, as `nohup` does for SIGHUP.
pub fn ignored_at_start(signal: c_int) -> bool {
    SIGNALS.contains(&signal) && IGNORED_AT_START.load(Ordering::Relaxed) >> (signal - 1) & 1 == 1
}

/// A forked process that has yet to run its command. If this is dropped, it never will.
#[derive(Debug)]
pub struct Launch {
    child: Child,
    program: OsString,
    /// The tracer of `--exact` holds it, so the ptrace back end cannot.
    pub is_traced: bool,
    /// The child says with one byte that it is ready, and another lets it go on. It answers with
    /// `errno`, or by closing on `exec`.
    gate: UnixStream,
}

impl Launch {
    /// The command gets sampcov's streams, limits and signal mask as they are now, and the signal
    /// dispositions that sampcov was started with.
    pub fn prepare(command: &[OsString]) -> Result<Self, Error> {
        access::check_proc().map_err(|notice| Error::Refused(vec![notice]))?;
        let program = command.first().cloned().unwrap_or_default();
        let invalid = || Error::Execute { program: program.clone(), cause: Errno::EINVAL.into() };
        let words: Result<Vec<_>, _> = command.iter().map(|w| CString::new(w.as_bytes())).collect();
        let words = words.ok().filter(|words| !words.is_empty()).ok_or_else(invalid)?;
        let argv: Vec<_> = words.iter().map(|word| word.as_ptr()).chain([ptr::null()]).collect();
        let (gate, childs_gate) = UnixStream::pair()?;
        if ignored_at_start(libc::SIGCHLD) {
            // Ignoring SIGCHLD would discard the exit status.
            disposition(libc::SIGCHLD, Some(libc::SIG_DFL));
        }
        // SAFETY: the child neither allocates nor takes a lock.
        match unsafe { fork() }? {
            ForkResult::Parent { child } => {
                drop(childs_gate);
                // If the child is gone already, `release` says so.
                _ = (&gate).read_exact(&mut [0]);
                Ok(Self { child: Child { pid: child.as_raw() }, program, is_traced: false, gate })
            }
            ForkResult::Child => {
                drop(gate);
                execute_when_released(childs_gate, &argv)
            }
        }
    }

    pub fn pid(&self) -> i32 {
        self.child.pid
    }

    pub(super) fn program(&self) -> &OsStr {
        &self.program
    }

    pub fn child(&self) -> Child {
        self.child
    }

    /// Returns once the command's program has replaced the child's.
    pub(super) fn release(mut self) -> Result<(), Error> {
        self.gate.write_all(&[1])?;
        let mut errno = [0; 4];
        if self.gate.read_exact(&mut errno).is_err() {
            return Ok(());
        }
        let cause = io::Error::from_raw_os_error(i32::from_ne_bytes(errno));
        Err(Error::Execute { program: self.program, cause })
    }
}

fn execute_when_released(mut gate: UnixStream, argv: &[*const c_char]) -> ! {
    for signal in SIGNALS {
        // Signals that cannot be changed only give an error.
        let original = if ignored_at_start(signal) { libc::SIG_IGN } else { libc::SIG_DFL };
        disposition(signal, Some(original));
    }
    for (stream, is_closed) in (0..).zip(&CLOSED_AT_START) {
        if is_closed.load(Ordering::Relaxed) {
            // SAFETY: the child does not use its standard streams.
            unsafe { libc::close(stream) };
        }
    }
    // Under Yama only an ancestor may trace, and sampcov's helpers are siblings.
    // SAFETY: takes no pointer. Without Yama it only gives an error.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::getppid() as libc::c_ulong) };
    if gate.write_all(&[0]).and_then(|()| gate.read_exact(&mut [0])).is_ok() {
        // SAFETY: `argv` is a null-terminated list of at least one C string, all still alive.
        unsafe { libc::execvp(argv[0], argv.as_ptr()) };
        let _ = gate.write_all(&Errno::last_raw().to_ne_bytes());
    }
    // SAFETY: ends the child without running the parent's exit handlers.
    unsafe { libc::_exit(127) }
}

/// The process of a launched command.
#[derive(Clone, Copy, Debug)]
pub struct Child {
    pid: i32,
}

impl Child {
    /// Passes on a signal that was sent to sampcov. Not to be called after `wait`.
    pub fn signal(self, signal: c_int) {
        // SAFETY: takes no pointer. Until it is reaped, the pid is the child's.
        unsafe { libc::kill(self.pid, signal) };
    }

    /// Waits for the command to end, and reaps it.
    pub fn wait(self) -> io::Result<ExitStatus> {
        // A stop for the ptrace back end shows here too, and must be left to it.
        while !has_exited(self.pid, 0)? {
            thread::sleep(Duration::from_millis(2));
        }
        Ok(reap(self.pid)?)
    }
}

/// Looks at the next change in a child or tracee without consuming it.
///
/// This and `reap` call libc because `nix` cannot represent real-time signals.
pub(super) fn has_exited(id: i32, flags: c_int) -> nix::Result<bool> {
    let flags = flags | libc::WEXITED | libc::WNOWAIT | libc::__WALL;
    // SAFETY: all zeros is a valid `siginfo_t`, and it outlives the call.
    let (result, info) = unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        (libc::waitid(libc::P_PID, id as libc::id_t, &mut info, flags), info)
    };
    match Errno::result(result) {
        Ok(_) | Err(Errno::EINTR) => {
            Ok(matches!(info.si_code, libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED))
        }
        Err(errno) => Err(errno),
    }
}

/// Collects a child or tracee that `has_exited`.
pub(super) fn reap(id: i32) -> nix::Result<ExitStatus> {
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    Errno::result(unsafe { libc::waitpid(id, &mut status, libc::__WALL) })?;
    Ok(ExitStatus::from_raw(status))
}
