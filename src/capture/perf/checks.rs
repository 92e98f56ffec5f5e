//! What the perf back end could do here, found without touching a target.

use std::collections::BTreeSet;
use std::io::ErrorKind;

use super::calibration;
use super::depth::Depth;
use super::rings::Rings;
use super::timer::Tuning;
use super::timers::Timers;
use crate::budget::TimerCosts;
use crate::capture::MAX_STACK_BYTES;
use crate::os::clock::MILLISECOND;
use crate::os::cpus;
use crate::os::process::{self, Task, access};
use crate::text::notice::Notice;

const USUAL: Tuning = Tuning::plain(MILLISECOND, MAX_STACK_BYTES);

/// Whether the kernel lets sampcov sample this process.
pub fn check(pid: i32) -> Result<(), Notice> {
    let task = process::live_thread(pid).unwrap_or(Task::main(pid));
    match USUAL.builder(task).sample_period(USUAL.period).build() {
        Err(error) if error.raw_os_error() != Some(libc::ESRCH) => {
            Err(access::perf_refusal(&error))
        }
        _ => Ok(()),
    }
}

/// What timers cost on this machine, unless they do not work.
pub fn timer_costs(cpus: &BTreeSet<usize>) -> Result<TimerCosts, Notice> {
    calibration::measure(cpus).map_err(|error| match error.kind() {
        ErrorKind::TimedOut => Notice::new(
            "perf's timers can be opened here, but never fire",
            "run the target outside the sandbox or emulator that imitates them",
        ),
        ErrorKind::WouldBlock => Notice::new(
            format!("no thread can be started: {error}"),
            "raise the limits on processes and memory (`ulimit -u`, `ulimit -v`)",
        ),
        // Opening the events has worked, so it is their ring that is refused.
        ErrorKind::PermissionDenied | ErrorKind::OutOfMemory => {
            super::rings::short_of_memory("there is no room for perf's rings")
        }
        _ => access::perf_refusal(&error),
    })
}

/// The size of each CPU's ring at the usual rate, if that is enough for whole stacks.
pub fn ring_bytes() -> Result<u64, Notice> {
    let bytes = Rings::open(&cpus::usable([]), USUAL.period)?.bytes;
    Depth::new(bytes).check().map(|()| bytes)
}

/// How many existing threads the limit on descriptors allows.
pub fn thread_capacity() -> usize {
    Timers::capacity(cpus::usable([]).len())
}

pub fn short_of_descriptors() -> Notice {
    Notice::new(
        "file descriptors ran out, so only the busiest threads are sampled",
        "raise the hard limit (`ulimit -Hn`) to 600 more than the target's threads times the CPUs",
    )
}
