//! A sampcov that runs beside the test, for tests that act during a recording.

use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use sampcov::os::process::{self, Schedule, Stat, Task, access};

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

fn thread_named(pid: i32, wanted: &str) -> Option<Task> {
    process::threads(pid).find(|&task| process::thread_name(task).is_some_and(|it| it == wanted))
}

fn turns(pid: i32, thread: &str) -> u64 {
    thread_named(pid, thread).and_then(Schedule::read).map_or(0, |schedule| schedule.turns)
}

pub struct Attached<'a> {
    pub sampcov: Running,
    sandbox: &'a Sandbox,
}

impl<'a> Attached<'a> {
    /// Returns once samples are being taken.
    pub fn to(sandbox: &'a Sandbox, target: &Running, options: &[&str]) -> Self {
        Self::through(sandbox, sandbox.command(SAMPCOV), target, options)
    }

    /// The same with a command that starts sampcov, and takes its arguments.
    pub fn through(
        sandbox: &'a Sandbox,
        mut command: Command,
        target: &Running,
        options: &[&str],
    ) -> Self {
        command.args(["attach", &target.pid().to_string()]).args(Report::OPTIONS).args(options);
        let mut sampcov =
            Running::start(command.stderr(File::create(sandbox.path("log")).unwrap()));
        wait_until("sampcov samples", || {
            assert!(sampcov.is_alive(), "{}", sandbox.read("log"));
            // The session's thread starts after the calibration, which has probes of its own.
            thread_named(sampcov.pid(), "session").is_some() && turns(sampcov.pid(), "capture") > 10
        });
        Self { sampcov, sandbox }
    }

    /// Waits until one of sampcov's threads has finished what it is doing, and slept.
    pub fn wait_for_pause(&self, thread: &str) {
        let task = thread_named(self.sampcov.pid(), thread).unwrap();
        wait_until("it sleeps", || Stat::read(task).is_some_and(|stat| stat.is_asleep()));
    }

    /// Waits until one of sampcov's threads has had a CPU this many more times.
    pub fn wait_for_turns(&mut self, thread: &str, count: u64) {
        let until = turns(self.sampcov.pid(), thread) + count;
        wait_until("it has gone on", || {
            assert!(self.sampcov.is_alive(), "{}", self.sandbox.read("log"));
            turns(self.sampcov.pid(), thread) >= until
        });
    }

    /// The timers have a ring for each CPU. A thread has one for its probes and one for its watches.
    pub fn rings(&self) -> usize {
        let maps = fs::read_to_string(format!("/proc/{}/maps", self.sampcov.pid())).unwrap();
        maps.matches("[perf_event]").count()
    }

    pub fn perf_events(&self) -> usize {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.sampcov.pid())).unwrap();
        let files = descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        files.filter(|file| file.ends_with("anon_inode:[perf_event]")).count()
    }

    /// Waits until threads have this many sets of probes or watches.
    pub fn wait_for_probes(&self, sets: usize) {
        let cpus = sampcov::os::cpus::usable([]).len();
        wait_until("the threads have their probes", || self.rings() >= cpus + sets);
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
