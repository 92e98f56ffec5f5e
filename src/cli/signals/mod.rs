//! What signals do: they end an attach or a view, and pass through `run` to its command.

mod forwarder;
mod mirror;
mod witness;

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crossbeam_channel::Sender;
use libc::{SIGHUP, SIGINT, SIGTERM, SIGTSTP, SIGXFSZ};
use sampcov::capture::{ignored_at_start, ptrace};
use sampcov::session::Command;
use signal_hook::iterator::Signals;
use signal_hook::{flag, low_level};

pub use self::forwarder::Forwarder;
pub use self::mirror::exit_as;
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
