//! A child process that is always reaped.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sampcov::os::clock;

use super::turn::{self, Turn};

/// Only a hung process takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// Killed when dropped.
pub struct Running {
    child: Child,
    lines: Receiver<String>,
    _turn: Turn,
}

impl Running {
    /// Starts the command with pipes for its input and output.
    pub fn start(command: &mut Command) -> Self {
        let turn = turn::shared();
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { child, lines, _turn: turn }
    }

    /// Starts the command and waits for its `ready` line.
    pub fn ready(command: &mut Command) -> Self {
        let running = Self::start(command);
        let line = running.read_line();
        assert!(line.starts_with("ready"), "{command:?} began with {line:?}");
        running
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn read_line(&self) -> String {
        self.lines.recv_timeout(PATIENCE).expect("the process should print a line")
    }

    pub fn send_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// Waits until the process has used this much more CPU time.
    pub fn run_for(&self, millis: u64) {
        let ran = || clock::process_cpu_time(self.pid()).unwrap();
        let until = ran() + millis * clock::MILLISECOND;
        super::wait_until("the target has run", || ran() >= until);
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid()), signal).unwrap();
    }

    pub fn is_alive(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Closes its input and waits for it to exit.
    pub fn wait(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Both fail only if it has been reaped already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
