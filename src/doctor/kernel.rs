//! Tries what the back ends and probes need from the kernel, on the process or else on sampcov.

use perf_event::Builder;
use perf_event::events::Breakpoint;

use super::Verdict;
use crate::capture::{self, perf, ptrace};
use crate::os::process::{self, Task, access};
use crate::probe::REGISTERS;
use crate::text::notice::Notice;

fn subject(pid: Option<i32>) -> Task {
    let pid = pid.unwrap_or_else(process::own_pid);
    process::live_thread(pid).unwrap_or(Task::main(pid))
}

pub fn perf(pid: Option<i32>) -> Verdict {
    let works = |()| Verdict::Works("the kernel's timers can take samples".into());
    perf::check(subject(pid).pid).map_or_else(Verdict::Fails, works)
}

pub fn ptrace(pid: Option<i32>) -> Verdict {
    match (ptrace::check(subject(pid).pid), access::yama().filter(|_| pid.is_none())) {
        (Err(refusal), _) => Verdict::Fails(refusal),
        (Ok(()), Some(limit)) if access::yama_spares_children() => Verdict::Limited(limit),
        (Ok(()), Some(limit)) => Verdict::Fails(limit),
        (Ok(()), None) => Verdict::Works("usable where perf is refused, without probes".into()),
    }
}

pub fn waits(pid: Option<i32>) -> Verdict {
    let task = subject(pid);
    let refusal = (!capture::may_read_memory(task)).then(|| access::memory_refusal(task.pid));
    let works = || Verdict::Works("--clock wall can read blocked threads".into());
    refusal
        .or_else(|| access::yama().filter(|_| pid.is_none()))
        .map_or_else(works, Verdict::Limited)
}

/// Reserves debug registers for a moment, and never arms them.
pub fn probes(pid: Option<i32>) -> Verdict {
    let mut builder = Builder::new(Breakpoint::execute(0x1000));
    builder.observe_pid(subject(pid).tid).remove_on_exec(true);
    let mut held = Vec::new();
    while held.len() < REGISTERS {
        match builder.build() {
            Ok(probe) => held.push(probe),
            Err(error) if error.raw_os_error() == Some(libc::ENOSPC) => {
                return Verdict::Limited(Notice::new(
                    format!("only {} of {REGISTERS} debug registers are free", held.len()),
                    "end the debugger or profiler that holds the others",
                ));
            }
            Err(error) => {
                return Verdict::Fails(Notice::new(
                    format!("hardware breakpoints cannot be opened: {error}"),
                    "use Linux 5.13 or later, on a machine or VM that has debug registers",
                ));
            }
        }
    }
    Verdict::Works(format!("{REGISTERS} debug registers are free"))
}

pub fn locked_memory() -> Verdict {
    let works = |bytes: u64| Verdict::Works(format!("a ring of {} KiB for each CPU", bytes >> 10));
    perf::ring_bytes().map_or_else(Verdict::Limited, works)
}

pub fn descriptors(pid: Option<i32>) -> Verdict {
    let (threads, capacity) = (process::tree(pid).len(), perf::thread_capacity());
    if threads <= capacity {
        return Verdict::Works(format!("enough for {capacity} threads"));
    }
    Verdict::Limited(Notice {
        problem: format!("enough for {capacity} of the target's {threads} threads"),
        ..perf::short_of_descriptors()
    })
}
