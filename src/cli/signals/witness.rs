//! A process that tells a signal for sampcov alone from one for its whole process group.
//!
//! The kernel delivers both alike, but the command already has the second kind. The witness is
//! another member of the group, with all signals blocked: what is pending there went to everyone.
//! Giving the command a group of its own instead would cut it off from the terminal, from the rest
//! of its pipeline and from a SIGKILL to the job.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_int};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{mem, ptr};

use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use nix::fcntl::{OFlag, open};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill};
use nix::sys::stat::Mode;
use nix::sys::time::TimeSpec;
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, getpid};

/// It must not contain "sampcov", or `pkill sampcov` would look like a signal to the group.
const NAME: &CStr = c"signal-witness";
/// A service manager ends a service one process after another. This is time to reach the witness.
const STRAGGLER_WAIT: Duration = Duration::from_millis(20);
/// How often the witness looks at a stopped command, in milliseconds.
const STOPPED_POLL_MS: u8 = 50;

/// Requests are one byte: the number of a signal, or one of these two.
const MIRRORING_BEGINS: u8 = 255;
const MIRRORING_ENDS: u8 = 254;

/// The witness ends when this is dropped, or when sampcov dies.
pub struct Witness {
    pid: Pid,
    socket: UnixStream,
    stat_path: CString,
}

impl Witness {
    pub fn start(command: i32) -> io::Result<Self> {
        let (socket, their_socket) = UnixStream::pair()?;
        let sampcov = getpid();
        let (sampcov_stat, command_stat) = (stat_path(sampcov.as_raw()), stat_path(command));
        let arguments = own_arguments();
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
        // SAFETY: the child neither allocates nor takes a lock.
        let forked = match unsafe { fork() } {
            Ok(ForkResult::Parent { child }) => Ok(child),
            Ok(ForkResult::Child) => {
                drop(socket);
                close_all_but(&their_socket);
                rename(arguments);
                serve(their_socket, sampcov, &sampcov_stat, &command_stat)
            }
            Err(errno) => Err(errno),
        };
        mask.thread_set_mask()?;
        let pid = forked?;
        Ok(Self { pid, socket, stat_path: stat_path(pid.as_raw()) })
    }

    /// Whether the witness got this signal too. Each one that it got counts once.
    pub fn also_got(&mut self, signal: c_int) -> bool {
        // A SIGSTOP to the group may have been followed by a SIGCONT to sampcov alone.
        let was_stopped = is_stopped(&self.stat_path);
        if was_stopped {
            _ = kill(self.pid, Signal::SIGCONT);
        }
        let mut answer = [0];
        let asked = self.socket.write_all(&[signal as u8]);
        _ = asked.and_then(|()| self.socket.read_exact(&mut answer));
        answer == [1] && !(was_stopped && signal == SIGCONT)
    }

    /// Runs `stop`, which stops sampcov. If the command alone is continued or killed meanwhile,
    /// the witness continues sampcov. Without a witness to do that, sampcov does not stop, and this
    /// returns false.
    pub fn while_mirroring(&mut self, stop: impl FnOnce()) -> bool {
        let is_mirroring = self.socket.write_all(&[MIRRORING_BEGINS]).is_ok();
        if is_mirroring {
            stop();
            _ = self.socket.write_all(&[MIRRORING_ENDS]);
        }
        is_mirroring
    }

    pub fn pid(&self) -> i32 {
        self.pid.as_raw()
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        _ = kill(self.pid, Signal::SIGKILL);
        _ = waitpid(self.pid, None);
    }
}

/// The life of the witness process.
fn serve(mut socket: UnixStream, sampcov: Pid, sampcov_stat: &CStr, command_stat: &CStr) -> ! {
    let mut request = [0];
    while socket.read_exact(&mut request).is_ok() {
        match request[0] {
            MIRRORING_BEGINS => {
                let mut next_request = [PollFd::new(socket.as_fd(), PollFlags::POLLIN)];
                while poll(&mut next_request, STOPPED_POLL_MS) == Ok(0) {
                    if !is_stopped(command_stat) && is_stopped(sampcov_stat) {
                        // With one of its own, the witness keeps it from being passed on.
                        _ = kill(getpid(), Signal::SIGCONT);
                        _ = kill(sampcov, Signal::SIGCONT);
                    }
                }
            }
            MIRRORING_ENDS => {}
            signal => {
                let signal = c_int::from(signal);
                // A later SIGTSTP discards a pending SIGCONT, and must not be undone by it.
                let got = take_pending(signal) || signal == SIGCONT && is_pending(SIGTSTP);
                _ = socket.write_all(&[got.into()]);
            }
        }
    }
    // SAFETY: ends the child without running the parent's exit handlers.
    unsafe { libc::_exit(0) }
}

/// The kernel signals a group's youngest member first, so the witness has it before sampcov asks.
fn take_pending(signal: c_int) -> bool {
    let may_straggle = matches!(signal, SIGHUP | SIGINT | SIGQUIT | SIGTERM);
    let wait = TimeSpec::from(if may_straggle { STRAGGLER_WAIT } else { Duration::ZERO });
    // SAFETY: all zeros is the empty set, and it outlives the calls. `nix` lacks real-time signals.
    unsafe {
        let mut set: libc::sigset_t = mem::zeroed();
        libc::sigaddset(&mut set, signal);
        libc::sigtimedwait(&set, ptr::null_mut(), wait.as_ref()) == signal
    }
}

fn is_pending(signal: c_int) -> bool {
    // SAFETY: all zeros is the empty set, and it outlives the calls.
    unsafe {
        let mut set: libc::sigset_t = mem::zeroed();
        libc::sigpending(&mut set);
        libc::sigismember(&set, signal) == 1
    }
}

fn stat_path(pid: i32) -> CString {
    CString::new(format!("/proc/{pid}/stat")).expect("digits are not NUL")
}

/// Allocates nothing, unlike `process::Stat`.
fn is_stopped(stat_path: &CStr) -> bool {
    // Enough for the pid, the name in parentheses, and the state that follows it.
    let mut line = [0; 64];
    let file = open(stat_path, OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty());
    _ = file.and_then(|file| nix::unistd::read(file, &mut line));
    let name_end = line.iter().rposition(|&byte| byte == b')');
    matches!(name_end.and_then(|end| line.get(end + 2)), Some(b'T' | b't'))
}

/// Keeps the witness from holding open a pipe that somebody reads to its end.
fn close_all_but(socket: &UnixStream) {
    let kept = socket.as_raw_fd() as u32;
    for (first, last) in [(0, kept - 1), (kept + 1, u32::MAX)] {
        // SAFETY: the witness uses no other descriptor, and never drops their owners.
        unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) };
    }
}

/// The addresses of the text that `ps` shows as sampcov's command line.
fn own_arguments() -> Option<Range<usize>> {
    let stat = procfs::process::Process::myself().ok()?.stat().ok()?;
    Some(stat.arg_start? as usize..stat.arg_end? as usize).filter(|range| !range.is_empty())
}

fn rename(arguments: Option<Range<usize>>) {
    _ = nix::sys::prctl::set_name(NAME);
    let Some(arguments) = arguments else { return };
    let start = ptr::with_exposed_provenance_mut::<u8>(arguments.start);
    // SAFETY: the kernel put the arguments there, on the stack, and the witness never reads them.
    let text = unsafe { std::slice::from_raw_parts_mut(start, arguments.len()) };
    let length = NAME.count_bytes().min(text.len() - 1);
    text.fill(0);
    text[..length].copy_from_slice(&NAME.to_bytes()[..length]);
}
