//! The small files of `/proc/PID/task/TID`. They are read thousands of times a second.

use std::fs::File;
use std::io::{self, Read};

/// The unit of times in `stat`.
const TICK_NANOS: u64 = 10_000_000;

/// A thread, by the ids that sampcov's own pid namespace gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Task {
    pub pid: i32,
    pub tid: i32,
}

pub(super) fn path(task: Task, file: &str) -> String {
    format!("/proc/{}/task/{}/{file}", task.pid, task.tid)
}

impl Task {
    /// The first thread of a process.
    pub fn main(pid: i32) -> Self {
        Self { pid, tid: pid }
    }

    /// Whether it is gone or exiting. A thread that cannot be looked up, as for lack of
    /// descriptors, has not ended.
    pub fn has_ended(self) -> bool {
        match self.try_read_line("stat") {
            Ok(line) => Stat::parse(&line).is_none_or(|stat| stat.is_exiting()),
            Err(error) => matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)),
        }
    }

    /// A main thread stays listed after its exit, until its process has been reaped.
    pub fn is_exited_main(self) -> bool {
        self.tid == self.pid && self.has_ended()
    }

    /// A one-line file of this thread, in one `read`.
    pub(crate) fn read_line(self, file: &str) -> Option<String> {
        self.try_read_line(file).ok()
    }

    fn try_read_line(self, file: &str) -> io::Result<String> {
        let mut bytes = [0; 1024];
        let length = File::open(path(self, file))?.read(&mut bytes)?;
        let line = &bytes[..length];
        Ok(String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(line)).into_owned())
    }
}

pub fn thread_name(task: Task) -> Option<String> {
    task.read_line("comm")
}

/// Part of the `stat` file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    pub name: String,
    pub parent: i32,
    /// Where the program's code and first stack start, which tells one `exec` from the next.
    pub image: (u64, u64),
    /// The CPU time of the children that the process has reaped, in nanoseconds.
    pub reaped: u64,
    state: char,
    flags: u64,
}

impl Stat {
    pub fn read(task: Task) -> Option<Self> {
        Self::parse(&task.read_line("stat")?)
    }

    fn parse(line: &str) -> Option<Self> {
        let (name, rest) = line.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.splitn(27, ' ').collect();
        // Numbered as in proc_pid_stat(5).
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Self {
            name: name.to_owned(),
            parent: field(4)?.try_into().ok()?,
            image: (field(26)?, field(28)?),
            reaped: (field(16)? + field(17)?) * TICK_NANOS,
            state: rest.chars().next()?,
            flags: field(9)?,
        })
    }

    /// On a CPU, or waiting for one.
    pub fn is_runnable(&self) -> bool {
        self.state == 'R' && !self.is_exiting()
    }

    /// Waiting in a system call, rather than for a page or a core dump.
    pub fn is_asleep(&self) -> bool {
        self.state == 'S'
    }

    /// A signal is killing it, though it may still sleep while its core is dumped.
    pub fn is_killed(&self) -> bool {
        self.flags & (libc::PF_SIGNALED | libc::PF_DUMPCORE) as u64 != 0
    }

    pub fn is_exiting(&self) -> bool {
        matches!(self.state, 'Z' | 'X') || self.flags & libc::PF_EXITING as u64 != 0
    }

    pub fn is_kernel_thread(&self) -> bool {
        self.flags & libc::PF_KTHREAD as u64 != 0
    }
}

/// The scheduler's account of a thread. It changes whenever the thread gets a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    /// Nanoseconds on a CPU; up to one tick behind while the thread runs.
    pub ran: u64,
    /// Nanoseconds spent waiting for a CPU.
    pub queued: u64,
    /// How often it was given a CPU.
    pub turns: u64,
}

impl Schedule {
    pub fn read(task: Task) -> Option<Self> {
        let line = task.read_line("schedstat")?;
        let mut fields = line.split(' ').map(|field| field.parse().ok());
        Some(Self { ran: fields.next()??, queued: fields.next()??, turns: fields.next()?? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let line =
            "7 (a) Z 1 (b) R 3 7 7 0 -1 4194304 0 0 0 0 0 0 0 0 20 0 1 0 5 6 7 8 4096 9 512 0 0";
        let stat = Stat::parse(line).unwrap();
        assert_eq!((stat.name.as_str(), stat.parent, stat.image), ("a) Z 1 (b", 3, (4096, 512)));
        assert!(stat.is_runnable());
        assert_eq!(Stat::parse("7 (a) R 3"), None);
    }

    #[test]
    fn a_kernel_thread_and_one_that_dumps_core_are_known_by_their_flags() {
        let stat = |flags| Stat::parse(&format!("2 (k) S 0 0 0 0 -1 {flags}{}", " 0".repeat(20)));
        assert!(stat(0x20_8040).unwrap().is_kernel_thread());
        assert!(!stat(0x40_0000).unwrap().is_kernel_thread());
        assert!(stat(0x40_0600).unwrap().is_killed() && !stat(0x40_0000).unwrap().is_killed());
    }
}
