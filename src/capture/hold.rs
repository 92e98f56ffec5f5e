//! Holds a command before its first instruction, so that probes can be put in place.
//!
//! A helper process traces the command through its `exec` and until the dynamic loader has mapped
//! its libraries. The helper changes nothing and consumes no stop, so whenever it ends, the kernel
//! lets the command go on with any signal that was due. It ends when the `Hold` is dropped, when
//! sampcov is stopped or dies, and at a time limit.
#![allow(unsafe_code)]

use std::ffi::{CString, OsStr};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, mem, panic, ptr, thread};

use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{SigEvent, SigevNotify, Signal, kill};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::time::ClockId;
use nix::unistd::{ForkResult, Pid, fork, getpid};

use crate::arch::address::RuntimeAddress;
use crate::os::process;
use crate::os::watchdog::{Trips, leave_job};

/// How often the helper looks whether sampcov has been stopped.
const GLANCE: Duration = Duration::from_millis(20);

/// Dropping it lets the command go on.
pub struct Hold {
    helper: Pid,
    /// The helper sends one byte once it traces the command, and one once it holds it.
    news: UnixStream,
    is_reached: bool,
    /// Tells the capture's thread that the hold exists.
    exists: Arc<AtomicBool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldState {
    /// The command's program and libraries are still being mapped.
    Loading,
    Held,
    /// The command runs, or has ended.
    Over,
}

impl Hold {
    /// `command` is a child that has yet to execute `program`. Call this on the main thread.
    /// Returns `None` if tracing is refused, or could change what the command does.
    pub(super) fn start(
        command: i32,
        program: &OsStr,
        limit: Duration,
        exists: Arc<AtomicBool>,
    ) -> Option<Self> {
        let candidates = candidates(program);
        if candidates.is_empty() || !candidates.iter().all(|path| is_plain_program(path)) {
            return None;
        }
        let ((news, theirs), sampcov) = (UnixStream::pair().ok()?, getpid());
        // SAFETY: the child takes no lock but the allocator's, which `fork` keeps usable.
        let ForkResult::Parent { child: helper } = unsafe { fork() }.ok()? else {
            _ = panic::catch_unwind(|| hold(sampcov, Pid::from_raw(command), limit, theirs));
            // SAFETY: ends the child without running the parent's exit handlers.
            unsafe { libc::_exit(0) }
        };
        drop(theirs);
        exists.store(true, Ordering::Relaxed);
        let mut hold = Self { helper, news, is_reached: false, exists };
        hold.news.read_exact(&mut [0]).ok()?;
        hold.news.set_nonblocking(true).ok()?;
        Some(hold)
    }

    pub fn state(&mut self) -> HoldState {
        loop {
            match self.news.read(&mut [0]) {
                Ok(1) => self.is_reached = true,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return if self.is_reached { HoldState::Held } else { HoldState::Loading };
                }
                _ => return HoldState::Over,
            }
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        // Until it is reaped, the pid is the helper's.
        _ = kill(self.helper, Signal::SIGKILL);
        _ = waitpid(self.helper, None);
        self.exists.store(false, Ordering::Relaxed);
    }
}

/// Each file that `execvp` may choose.
fn candidates(program: &OsStr) -> Vec<PathBuf> {
    if program.as_bytes().contains(&b'/') {
        return vec![program.into()];
    }
    let search = env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    let paths = env::split_paths(&search).map(|directory| directory.join(program));
    paths.filter(|path| path.is_file()).collect()
}

/// A traced `exec` grants no privileges. So this must be no file that has any, and no script, whose
/// interpreter might.
fn is_plain_program(path: &Path) -> bool {
    let is_plain_file = fs::metadata(path)
        .is_ok_and(|file| file.is_file() && file.mode() & (libc::S_ISUID | libc::S_ISGID) == 0);
    let mut magic = [0; 4];
    is_plain_file
        && fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == object::elf::ELFMAG
        && !has_capabilities(path)
}

fn has_capabilities(path: &Path) -> bool {
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return false };
    // SAFETY: both strings outlive the call, and with a size of 0 nothing is written.
    unsafe {
        libc::getxattr(path.as_ptr(), c"security.capability".as_ptr(), ptr::null_mut(), 0) > 0
    }
}

/// The helper's whole life.
fn hold(sampcov: Pid, command: Pid, limit: Duration, mut news: UnixStream) -> io::Result<()> {
    leave_job(sampcov, c"launch-hold")?;
    let kill_me = SigevNotify::SigevSignal { signal: Signal::SIGKILL, si_value: 0 };
    let mut timer = Timer::new(ClockId::CLOCK_MONOTONIC, SigEvent::new(kill_me))?;
    timer.set(Expiration::OneShot(limit.into()), TimerSetTimeFlags::empty())?;
    let mut trips = Trips::default();
    trips.happened();

    // The second option marks the stops at system calls with a number that is no signal, so
    // nothing is delivered if the helper ends during one.
    ptrace::seize(command, Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_TRACESYSGOOD)?;
    news.write_all(&[0])?;
    if run_loader(command)? {
        news.write_all(&[0])?;
        while !trips.happened() {
            thread::sleep(GLANCE);
        }
    }
    Ok(())
}

/// Returns whether the command stands still with its code mapped. It does not after any signal.
fn run_loader(command: Pid) -> nix::Result<bool> {
    let flags = WaitPidFlag::WEXITED | WaitPidFlag::WSTOPPED | WaitPidFlag::WNOWAIT;
    let next_stop = || waitid(Id::Pid(command), flags);
    if !matches!(next_stop()?, WaitStatus::PtraceEvent(_, _, libc::PTRACE_EVENT_EXEC)) {
        return Ok(false);
    }
    let files = process::mappings(command.as_raw()).into_iter().filter(|it| it.inode != 0);
    let entry = RuntimeAddress(stop_info(command)?.instruction_pointer);
    let files = Vec::from_iter(files);
    let Some(loader) = files.iter().find(|it| it.range.contains(&entry)) else { return Ok(true) };
    let is_static = files.iter().all(|it| it.path == loader.path);
    if is_static {
        return Ok(true);
    }
    loop {
        ptrace::syscall(command, None)?;
        if !matches!(next_stop()?, WaitStatus::PtraceSyscall(_)) {
            return Ok(false);
        }
        let info = stop_info(command)?;
        if !loader.range.contains(&RuntimeAddress(info.instruction_pointer)) || ends_loading(&info)
        {
            return Ok(true);
        }
    }
}

/// A loader maps all libraries, then relocates each and makes its relocated data read-only, and
/// only then runs constructors. Where the loader is the C library too, an `exec` may come first.
fn ends_loading(info: &libc::ptrace_syscall_info) -> bool {
    if info.op != libc::PTRACE_SYSCALL_INFO_ENTRY {
        return false;
    }
    // SAFETY: `op` says that this member was written.
    let call = unsafe { info.u.entry };
    match call.nr as libc::c_long {
        libc::SYS_mprotect => call.args[2] == libc::PROT_READ as u64,
        libc::SYS_execve | libc::SYS_execveat => true,
        _ => false,
    }
}

fn stop_info(command: Pid) -> nix::Result<libc::ptrace_syscall_info> {
    // SAFETY: all zeros is a valid value, and the kernel writes at most the size that it is given.
    unsafe {
        let mut info: libc::ptrace_syscall_info = mem::zeroed();
        let (pid, size) = (command.as_raw(), size_of_val(&info));
        let result = libc::ptrace(libc::PTRACE_GET_SYSCALL_INFO, pid, size, &raw mut info);
        Errno::result(result).map(|_| info)
    }
}
