//! A sampcov that runs beside the test, for tests that act during a recording.

use std::fs::File;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use sampcov::os::process::{self, Schedule, access};

use super::{Outcome, Report, Running, SAMPCOV, Sandbox, skip};

/// Polls for a state of a process, of which the kernel sends no news.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Whether one child of the test may trace another. Says so if not.
pub fn ptrace_works() -> bool {
    access::yama().inspect(|limit| skip(&limit.problem)).is_none()
}

pub struct Attached<'a> {
    pub sampcov: Running,
    sandbox: &'a Sandbox,
}

impl<'a> Attached<'a> {
    /// Returns once samples are being taken.
    pub fn to(sandbox: &'a Sandbox, target: &Running, options: &[&str]) -> Self {
        let mut command = sandbox.command(SAMPCOV);
        command.args(["attach", &target.pid().to_string()]).args(Report::OPTIONS).args(options);
        let mut sampcov =
            Running::start(command.stderr(File::create(sandbox.path("log")).unwrap()));
        wait_until("sampcov samples", || {
            assert!(sampcov.is_alive(), "{}", sandbox.read("log"));
            process::threads(sampcov.pid())
                .filter(|&task| process::thread_name(task).is_some_and(|name| name == "capture"))
                .any(|task| Schedule::read(task).is_some_and(|schedule| schedule.turns > 10))
        });
        Self { sampcov, sandbox }
    }

    /// Ends the recording as Ctrl-C does.
    pub fn interrupt(self) -> Report {
        self.sampcov.signal(Signal::SIGINT);
        self.finish()
    }

    /// Waits for the recording to end.
    pub fn finish(mut self) -> Report {
        let (status, stderr) = (self.sampcov.wait(), self.sandbox.read("log"));
        Report::read(self.sandbox, Outcome { status, stdout: String::new(), stderr }.success())
    }
}
