//! What signals do: they end an attach or a view, and pass through `run` to its command.

use std::ffi::c_int;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crossbeam_channel::Sender;
use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGXFSZ};
use nix::unistd::{getpid, getsid};
use sampcov::capture::{Child, ignored_at_start, ptrace};
use sampcov::session::Command;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook::iterator::{Handle, Signals, SignalsInfo};
use signal_hook::{flag, low_level};

use super::Error;

/// Is set by SIGINT, SIGTERM and, unless under `nohup`, SIGHUP.
pub fn quit_flag() -> Result<Arc<AtomicBool>, Error> {
    let quit = Arc::new(AtomicBool::new(false));
    for signal in quitting() {
        flag::register(signal, quit.clone()).map_err(Error::Signals)?;
    }
    Ok(quit)
}

fn quitting() -> impl Iterator<Item = c_int> {
    [SIGINT, SIGTERM, SIGHUP]
        .into_iter()
        .filter(|&signal| signal != SIGHUP || !ignored_at_start(signal))
}

/// Without a dashboard: has those signals end a recording, and Ctrl-Z wait for a harmless moment.
pub fn control(commands: Sender<Command>, quit: &AtomicBool) -> Result<(), Error> {
    let suspending = Some(SIGTSTP).filter(|&signal| !ignored_at_start(signal));
    let mut signals = Signals::new(quitting().chain(suspending)).map_err(Error::Signals)?;
    let earlier = quit.load(Ordering::Relaxed).then_some(SIGINT);
    // Either fails only if there is nothing left to do.
    let obey = move |signal| match signal {
        SIGTSTP => _ = ptrace::between_samples(|| low_level::emulate_default_handler(signal)),
        _ => _ = commands.send(Command::Stop),
    };
    let listen = move || earlier.into_iter().chain(signals.forever()).for_each(obey);
    thread::Builder::new().name("signals".into()).spawn(listen).map(drop).map_err(Error::Signals)
}

/// Makes a write past `ulimit -f` fail like one to a full disk, instead of killing sampcov.
pub fn survive_file_size_limit() -> Result<(), Error> {
    flag::register(SIGXFSZ, Arc::default()).map(drop).map_err(Error::Signals)
}

/// Passes signals on to the command until it is dropped. The command decides what they mean.
pub struct Forwarder(Handle);

impl Forwarder {
    pub fn start(child: Child) -> Result<Self, Error> {
        let usual = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];
        let all = usual.into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
        let mut signals = SignalsInfo::<WithRawSiginfo>::new(all).map_err(Error::Signals)?;
        let handle = signals.handle();
        let forward = move || {
            let ours =
                signals.forever().filter(|info| !reached_command(info.si_signo, info.si_code));
            ours.for_each(|info| child.signal(info.si_signo));
        };
        thread::Builder::new().name("signals".into()).spawn(forward).map_err(Error::Signals)?;
        Ok(Self(handle))
    }
}

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// A terminal signals the whole foreground group, but sends a hangup to a session's leader alone.
fn reached_command(signal: c_int, origin: c_int) -> bool {
    origin == libc::SI_KERNEL
        && match signal {
            SIGINT | SIGQUIT => true,
            SIGHUP => getsid(None) != Ok(getpid()),
            _ => false,
        }
}

/// Ends as the command did. A shell stops its script only if the signal really is the cause.
pub fn exit_as(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return (status.code().unwrap_or(1) as u8).into() };
    // A core dump of sampcov could replace the command's.
    _ = nix::sys::prctl::set_dumpable(false);
    _ = low_level::emulate_default_handler(signal);
    (128 + signal as u8).into()
}
