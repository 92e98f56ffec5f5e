//! Stands in for the command of `run`: passes signals on to it, stops when it stops, and reaps the
//! orphans that the kernel hands to a container's first process.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use libc::{SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGPWR, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP};
use libc::{SIGUSR1, SIGUSR2, SIGWINCH};
use nix::sys::prctl::get_child_subreaper;
use nix::sys::signal::SigSet;
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, getpgid, getpgrp};
use sampcov::capture::ptrace;
use sampcov::os::process;

use super::mirror::raise_with_default_action;
use super::witness::Witness;
use crate::cli::Error;

const FORWARDED: [c_int; 10] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGPWR, SIGCONT];

/// How often children are looked at. SIGCHLD would also come with each ptrace sample.
const CHILD_POLL: Duration = Duration::from_millis(50);

/// Messages to the forwarding thread are one byte: the number of a signal, or one of these two.
const QUIT: u8 = 0;
const FOLLOW_JOB_CONTROL: u8 = 255;

/// Works until it is dropped. The command decides what the signals mean.
pub struct Forwarder {
    messages: Arc<UnixStream>,
    thread: Option<JoinHandle<()>>,
}

impl Forwarder {
    pub fn start(command: i32) -> Result<Self, Error> {
        Self::try_start(command).map_err(Error::Signals)
    }

    fn try_start(command: i32) -> io::Result<Self> {
        let witness = Witness::start(command)?;
        let (messages, inbox) = UnixStream::pair()?;
        messages.set_nonblocking(true)?;
        inbox.set_read_timeout(Some(CHILD_POLL))?;
        let messages = Arc::new(messages);
        for signal in FORWARDED.into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX()) {
            report_signal(signal, &messages)?;
        }
        let mut stand_in = StandIn {
            command,
            witness,
            messages: messages.clone(),
            follows_job_control: false,
            has_forwarded_stop: false,
            handled_early: BTreeSet::new(),
        };
        let thread = thread::Builder::new().name("signals".into());
        let thread = thread.spawn(move || stand_in.run(inbox))?;
        Ok(Self { messages, thread: Some(thread) })
    }

    /// From now on Ctrl-Z is for the command, and sampcov is stopped whenever the command is.
    /// That must wait while a dashboard has the terminal.
    pub fn follow_job_control(&self) {
        _ = (&*self.messages).write(&[FOLLOW_JOB_CONTROL]);
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        if (&*self.messages).write(&[QUIT]).is_ok() {
            self.thread.take().map(JoinHandle::join);
        }
    }
}

/// Sends a message for each arrival, since real-time signals are counted.
fn report_signal(signal: c_int, messages: &Arc<UnixStream>) -> io::Result<()> {
    let messages = messages.clone();
    let report = move || _ = (&*messages).write(&[signal as u8]);
    // SAFETY: the handler makes one system call, which does not block.
    unsafe { signal_hook::low_level::register(signal, report) }.map(drop)
}

/// The state of the forwarding thread.
struct StandIn {
    command: i32,
    witness: Witness,
    messages: Arc<UnixStream>,
    follows_job_control: bool,
    /// The command may be about to stop, so the next SIGCONT must follow.
    has_forwarded_stop: bool,
    /// Signals around a stop that were dealt with ahead of their messages. Any thread may have
    /// been stopped while sending one, so they are ignored until the inbox has fallen quiet.
    handled_early: BTreeSet<c_int>,
}

impl StandIn {
    fn run(&mut self, mut inbox: UnixStream) {
        // The command may unblock a signal that it and sampcov were started with blocked.
        _ = SigSet::empty().thread_set_mask();
        let is_init = process::own_pid() == 1;
        let adopts_orphans = is_init || get_child_subreaper() == Ok(true);
        let mut message = [0];
        loop {
            match inbox.read(&mut message).map(|_| message[0]) {
                Ok(QUIT) => return,
                Ok(FOLLOW_JOB_CONTROL) if !self.follows_job_control => {
                    self.follows_job_control = report_signal(SIGTSTP, &self.messages).is_ok();
                }
                Ok(FOLLOW_JOB_CONTROL) => {}
                Ok(signal) if self.handled_early.contains(&signal.into()) => {}
                Ok(signal) => self.forward(signal.into()),
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(_) => self.handled_early.clear(),
            }
            if adopts_orphans {
                self.reap_orphans();
            }
            // The first process of a container cannot stop itself.
            if self.follows_job_control && !is_init {
                self.stop_with_command();
            }
        }
    }

    fn forward(&mut self, signal: c_int) {
        let mut is_needed = !(self.witness.also_got(signal) && self.shares_group());
        if signal == SIGTSTP && is_needed {
            self.has_forwarded_stop = true;
            self.handled_early.remove(&SIGCONT);
        } else if signal == SIGCONT {
            is_needed |= std::mem::take(&mut self.has_forwarded_stop);
        }
        if is_needed {
            // SAFETY: takes no pointer. `nix` cannot represent real-time signals.
            unsafe { libc::kill(self.command, signal) };
        }
    }

    /// A shell takes its terminal back only when its own child stops.
    fn stop_with_command(&mut self) {
        let Some(signal) = self.stop_signal() else { return };
        // The kernel may discard the other stop signals, depending on the group.
        let signal = if self.shares_group() { signal } else { SIGSTOP };
        self.has_forwarded_stop = false;
        // The Ctrl-Z that led to this stop must not be taken for one that follows it.
        if self.witness.also_got(SIGTSTP) {
            self.handled_early.insert(SIGTSTP);
        }
        let stop = || ptrace::between_samples(|| raise_with_default_action(signal));
        // The message of the SIGCONT cannot be waited for. A Ctrl-Z right after it may overtake
        // it, or have the kernel discard the signal.
        if self.witness.while_mirroring(stop) {
            self.forward(SIGCONT);
            self.handled_early.insert(SIGCONT);
        }
    }

    fn reap_orphans(&self) {
        while let Some(change) = peek_at_child(libc::P_ALL, 0, libc::WEXITED) {
            let is_traced =
                process::status_field(change.pid, "TracerPid").is_some_and(|tracer| tracer != "0");
            // Others wait for these.
            if is_traced || change.pid == self.command || change.pid == self.witness.pid() {
                return;
            }
            _ = waitpid(Pid::from_raw(change.pid), Some(WaitPidFlag::WNOHANG));
        }
    }

    /// The signal that has stopped the command. A stop for a ptrace sample does not count.
    fn stop_signal(&self) -> Option<c_int> {
        let change = peek_at_child(libc::P_PID, self.command, libc::WSTOPPED)?;
        (change.code == libc::CLD_STOPPED).then_some(change.signal)
    }

    fn shares_group(&self) -> bool {
        getpgid(Some(Pid::from_raw(self.command))) == Ok(getpgrp())
    }
}

/// What `waitid` tells of a child.
struct Change {
    pid: i32,
    code: c_int,
    signal: c_int,
}

/// Neither waits nor consumes the change.
fn peek_at_child(kind: libc::idtype_t, id: i32, flags: c_int) -> Option<Change> {
    // SAFETY: all zeros is a valid `siginfo_t`, which `waitid` leaves or fills in for a child.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(kind, id as libc::id_t, &mut info, flags | libc::WNOHANG | libc::WNOWAIT);
        let change = Change { pid: info.si_pid(), code: info.si_code, signal: info.si_status() };
        (change.pid != 0).then_some(change)
    }
}
