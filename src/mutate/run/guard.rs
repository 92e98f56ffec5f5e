//! Reads a run's output, and ends the run when it uses too much of anything.

use std::fs::File;
use std::hash::Hasher;
use std::io::Read;
use std::os::fd::AsFd;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustc_hash::FxHashSet;
use twox_hash::XxHash64;

use super::Ending;

/// How often usage is measured, in milliseconds.
const TICK: u8 = 20;
/// How many bytes of output are kept to explain a failure.
const KEPT_OUTPUT: usize = 2000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub time: Duration,
    pub cpu_time: Duration,
    /// Resident bytes, over all processes.
    pub memory: u64,
    /// Bytes on stdout and stderr.
    pub output: u64,
    pub processes: usize,
}

/// The most that a run may use, if there is a limit.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits(Option<Usage>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excess {
    Time,
    Memory,
    Output,
    Processes,
}

impl Usage {
    pub fn max(self, other: Self) -> Self {
        Self {
            time: self.time.max(other.time),
            cpu_time: self.cpu_time.max(other.cpu_time),
            memory: self.memory.max(other.memory),
            output: self.output.max(other.output),
            processes: self.processes.max(other.processes),
        }
    }
}

impl Limits {
    /// For a mutant of a test that uses this much unmutated. A loop that never ends soon meets the
    /// limit on CPU time, so that on elapsed time can allow for a busy machine.
    pub fn above(usual: Usage) -> Self {
        Self(Some(Usage {
            time: usual.time * 10 + Duration::from_secs(5),
            cpu_time: usual.cpu_time * 5 + Duration::from_millis(250),
            memory: usual.memory * 2 + (512 << 20),
            output: usual.output * 10 + (16 << 20),
            processes: usual.processes * 4 + 128,
        }))
    }

    fn excess(self, used: Usage) -> Option<Excess> {
        let most = self.0?;
        let excesses = [
            (used.memory > most.memory, Excess::Memory),
            (used.output > most.output, Excess::Output),
            (used.processes > most.processes, Excess::Processes),
            (used.time > most.time || used.cpu_time > most.cpu_time, Excess::Time),
        ];
        excesses.into_iter().find_map(|(is_over, excess)| is_over.then_some(excess))
    }
}

/// The processes of a run. The tracer keeps the list, and either thread may end them.
#[derive(Default)]
pub struct Processes {
    roster: Mutex<Roster>,
    finished: Condvar,
}

#[derive(Default)]
struct Roster {
    pids: FxHashSet<i32>,
    most: usize,
    allowed: Option<usize>,
    is_doomed: bool,
    is_finished: bool,
}

impl Processes {
    pub fn add(&self, pid: i32) {
        let mut roster = self.roster();
        roster.pids.insert(pid);
        roster.most = roster.most.max(roster.pids.len());
        // Forks can multiply far within one tick.
        roster.is_doomed |= roster.allowed.is_some_and(|allowed| roster.most > allowed);
        if roster.is_doomed {
            _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        }
    }

    pub fn remove(&self, pid: i32) {
        self.roster().pids.remove(&pid);
    }

    /// Also kills those that are added later.
    pub fn kill_all(&self) {
        let mut roster = self.roster();
        roster.is_doomed = true;
        roster.pids.iter().for_each(|&pid| _ = kill(Pid::from_raw(pid), Signal::SIGKILL));
    }

    /// Says that the last of them is gone.
    pub fn finish(&self) {
        self.roster().is_finished = true;
        self.finished.notify_all();
    }

    fn roster(&self) -> MutexGuard<'_, Roster> {
        self.roster.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn measure(&self) -> Usage {
        let pids = Vec::from_iter(self.roster().pids.iter().copied());
        let (mut ticks, mut pages) = (0, 0);
        for stat in pids.into_iter().flat_map(|pid| procfs::process::Process::new(pid)?.stat()) {
            ticks += stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64;
            pages += stat.rss;
        }
        let cpu_time = Duration::from_millis(ticks * 1000 / procfs::ticks_per_second());
        Usage { cpu_time, memory: pages * procfs::page_size(), ..Usage::default() }
    }
}

pub struct Guard<'a> {
    /// Each with whether it is stdout.
    streams: Vec<(File, bool)>,
    processes: &'a Processes,
    limits: Limits,
    usage: Usage,
    stdout: XxHash64,
    last_output: Vec<u8>,
}

pub struct Watched {
    /// Why the guard ended the run, if it did.
    pub stopped: Option<Ending>,
    pub usage: Usage,
    pub stdout_hash: u64,
    pub last_output: String,
}

impl<'a> Guard<'a> {
    /// `streams` are stdout and stderr.
    pub fn new(streams: Vec<File>, processes: &'a Processes, limits: Limits) -> Self {
        processes.roster().allowed = limits.0.map(|most| most.processes);
        Self {
            streams: streams.into_iter().zip([true, false]).collect(),
            processes,
            limits,
            usage: Usage::default(),
            stdout: XxHash64::default(),
            last_output: Vec::new(),
        }
    }

    /// Returns once the processes are gone and their output is read.
    pub fn watch(mut self, is_cancelled: &dyn Fn() -> bool) -> Watched {
        let (tick, mut stopped) = (Duration::from_millis(TICK.into()), None);
        let mut measured = Instant::now();
        loop {
            let is_finished = self.processes.roster().is_finished;
            let has_read = !self.streams.is_empty() && self.read_output();
            if !has_read && is_finished {
                break;
            }
            if self.streams.is_empty() {
                let roster = self.processes.roster();
                drop(
                    self.processes.finished.wait_timeout_while(roster, tick, |it| !it.is_finished),
                );
            }
            if measured.elapsed() >= tick {
                // Time for which sampcov itself was stopped is not the test's fault.
                self.usage.time += measured.elapsed().min(10 * tick);
                self.usage = self.usage.max(self.processes.measure());
                measured = Instant::now();
            }
            self.usage.processes = self.processes.roster().most;
            let excess = self.limits.excess(self.usage).map(Ending::Exceeded);
            stopped = stopped.or(is_cancelled().then_some(Ending::Cancelled)).or(excess);
            if stopped.is_some() {
                self.processes.kill_all();
            }
        }
        let last_output = String::from_utf8_lossy(&self.last_output).into_owned();
        Watched { stopped, usage: self.usage, stdout_hash: self.stdout.finish(), last_output }
    }

    /// Waits up to a tick. Returns whether a stream had anything to tell.
    fn read_output(&mut self) -> bool {
        let streams = self.streams.iter();
        let mut polled =
            Vec::from_iter(streams.map(|(it, _)| PollFd::new(it.as_fd(), PollFlags::POLLIN)));
        _ = poll(&mut polled, TICK);
        let Some(ready) = polled.iter().position(|it| it.any() == Some(true)) else { return false };
        let (stream, is_stdout) = &mut self.streams[ready];
        let mut buffer = [0; 1 << 14];
        let Ok(length @ 1..) = stream.read(&mut buffer) else {
            self.streams.remove(ready);
            return true;
        };
        if *is_stdout {
            self.stdout.write(&buffer[..length]);
        }
        self.usage.output += length as u64;
        self.last_output.extend(&buffer[..length]);
        self.last_output.drain(..self.last_output.len().saturating_sub(KEPT_OUTPUT));
        true
    }
}
