//! Tries what the back ends and probes need from the kernel, on the process or else on sampcov.

use std::time::Duration;

use perf_event::Builder;
use perf_event::events::Breakpoint;

use super::Verdict;
use crate::arch::DEBUG_REGISTERS;
use crate::budget::TimerCosts;
use crate::capture::{self, perf, ptrace};
use crate::os::cpus;
use crate::os::process::{self, Task, access};
use crate::probe::{breakpoints, obstacles};
use crate::text::figures::seconds;
use crate::text::notice::Notice;

fn subject(pid: Option<i32>) -> Task {
    let pid = pid.unwrap_or_else(process::own_pid);
    process::live_thread(pid).unwrap_or(Task::main(pid))
}

pub fn perf(pid: Option<i32>) -> Verdict {
    let works = |costs: TimerCosts| {
        let sample = seconds(Duration::from_nanos(costs.sample as u64));
        Verdict::Works(format!("the kernel's timers take samples, at about {sample} each"))
    };
    perf::check(subject(pid).pid).and_then(|()| timer_costs()).map_or_else(Verdict::Fails, works)
}

fn timer_costs() -> Result<TimerCosts, Notice> {
    perf::timer_costs(&cpus::usable([]))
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

/// Fires breakpoints on sampcov itself, and reserves the process's registers for a moment.
pub fn probes(pid: Option<i32>) -> Verdict {
    let costs = match breakpoints::measure_costs(&TimerCosts::default()) {
        Ok(costs) => costs,
        Err(error) => return Verdict::Fails(obstacles::explain_any(&error, false)),
    };
    let mut builder = Builder::new(Breakpoint::execute(0x1000));
    builder.observe_pid(subject(pid).tid).remove_on_exec(true);
    let mut held = Vec::new();
    while held.len() < DEBUG_REGISTERS {
        match builder.build() {
            Ok(probe) => held.push(probe),
            Err(error) if error.raw_os_error() == Some(libc::ENOSPC) => {
                return Verdict::Limited(Notice::new(
                    format!("only {} of {DEBUG_REGISTERS} debug registers are free", held.len()),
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
    let hit = seconds(Duration::from_nanos((costs.hit + costs.disarm) as u64));
    let beside = if costs.beside > 0.0 { ", and code beside a probe runs slower" } else { "" };
    Verdict::Works(format!(
        "{DEBUG_REGISTERS} debug registers are free; a hit takes about {hit}{beside}"
    ))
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
