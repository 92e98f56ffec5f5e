//! A program in a pseudo-terminal of its own, and the screen that it draws there.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{Winsize, openpty};
use nix::sys::signal::{Signal, kill};
use nix::sys::termios::{Termios, tcgetattr};
use nix::unistd::{Pid, ttyname};

/// Only a hung program takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// The program is killed when this is dropped.
pub struct Pty {
    child: Child,
    /// `None` once the terminal has been closed.
    master: Option<File>,
    device: std::path::PathBuf,
    parser: vt100::Parser,
    modes: Termios,
}

impl Pty {
    /// The terminal is the command's controlling one, so closing it sends SIGHUP.
    pub fn start(command: &Command, (columns, rows): (u16, u16)) -> Self {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        let ends = openpty(&size, None).unwrap();
        for end in [&ends.master, &ends.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        let (modes, device) = (tcgetattr(&ends.master).unwrap(), ttyname(&ends.slave).unwrap());
        let slave = || ends.slave.try_clone().unwrap();
        let mut session = Command::new("setsid");
        // As at a real terminal, no signal is ignored, even if the tests run under `nohup`.
        session.args(["--ctty", "env", "--default-signal"]);
        session.arg(command.get_program()).args(command.get_args());
        session.env("TERM", "xterm-256color").env_remove("NO_COLOR");
        session.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        session.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
        let child = session.stdin(slave()).stdout(slave()).stderr(slave()).spawn().unwrap();
        let parser = vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0);
        Self { child, master: Some(ends.master.into()), device, parser, modes }
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.parser.screen()
    }

    pub fn text(&self) -> String {
        self.screen().contents()
    }

    pub fn press(&mut self, keys: &str) {
        self.master.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid()), signal).unwrap();
    }

    pub fn resize(&mut self, (columns, rows): (u16, u16)) {
        self.parser.screen_mut().set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        let mut stty = Command::new("stty");
        stty.arg("-F").arg(&self.device).args([
            "cols",
            &columns.to_string(),
            "rows",
            &rows.to_string(),
        ]);
        assert!(stty.status().unwrap().success());
    }

    pub fn close(&mut self) {
        self.master = None;
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        self.wait_until(text, |screen| screen.contents().contains(text));
    }

    #[track_caller]
    pub fn wait_until(&mut self, what: &str, holds: impl Fn(&vt100::Screen) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !holds(self.screen()) {
            assert!(self.read(deadline), "waited in vain for {what:?} on\n{}", self.text());
        }
    }

    /// Takes in some output. Returns false if there is none by the deadline, or will be no more.
    pub fn read(&mut self, deadline: Instant) -> bool {
        let Some(mut master) = self.master.as_ref() else { return false };
        let left = deadline.saturating_duration_since(Instant::now()).as_millis() as u16;
        let mut bytes = [0; 1 << 16];
        let ready =
            left > 0 && poll(&mut [PollFd::new(master.as_fd(), PollFlags::POLLIN)], left) == Ok(1);
        let count = if ready { master.read(&mut bytes).unwrap_or(0) } else { 0 };
        self.parser.process(&bytes[..count]);
        count > 0
    }

    /// Takes in all output, and waits for the program to exit.
    #[track_caller]
    pub fn finish(&mut self) -> ExitStatus {
        let deadline = Instant::now() + PATIENCE;
        while self.read(deadline) {}
        while self.child.try_wait().unwrap().is_none() {
            assert!(Instant::now() < deadline, "the program did not exit:\n{}", self.text());
            std::thread::sleep(Duration::from_millis(10));
        }
        self.child.wait().unwrap()
    }

    #[track_caller]
    pub fn assert_restored(&self) {
        assert_eq!(tcgetattr(self.master.as_ref().unwrap()).unwrap(), self.modes);
        let screen = self.screen();
        assert!(!screen.alternate_screen() && !screen.hide_cursor() && !screen.inverse());
        assert_eq!(screen.fgcolor(), vt100::Color::Default);
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        // Both fail only if it has been reaped already.
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
