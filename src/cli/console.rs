//! The standard streams. Their reader may go away at any time, which is no failure.

use std::fmt::Display;
use std::fs;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::os::unix::fs::FileTypeExt;

use nix::unistd::{getpgrp, tcgetpgrp};
use sampcov::text::clean;

use super::Error;

pub fn say(message: impl Display) {
    let message = format!("sampcov: {message}");
    to_stderr(|out| message.lines().try_for_each(|line| writeln!(out, "{}", clean(line))));
}

pub fn to_stdout(fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let is_device = || fs::metadata("/dev/stdout").is_ok_and(|it| it.file_type().is_char_device());
    match buffered(io::stdout().lock(), fill) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        // The terminal has been closed.
        Err(error) if error.raw_os_error() == Some(libc::EIO) && is_device() => Ok(()),
        result => result.map_err(Error::Stdout),
    }
}

/// A failure has nowhere to be reported.
pub fn to_stderr(fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) {
    _ = buffered(io::stderr().lock(), fill);
}

/// Whether a dashboard can be drawn. A background job that tried would be stopped.
pub fn has_screen() -> bool {
    io::stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
        && !tcgetpgrp(io::stdout()).is_ok_and(|foreground| foreground != getpgrp())
}

fn buffered(
    out: impl Write,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    fill(&mut out)?;
    out.flush()
}
