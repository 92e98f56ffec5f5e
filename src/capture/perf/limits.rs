//! What the perf back end could do here, found without taking a sample.

use super::depth::Depth;
use super::rings::{self, Rings};
use super::timer::Tuning;
use super::timers::Timers;
use crate::capture::{MAX_STACK_BYTES, MILLISECOND};
use crate::os::process::{self, Task, access};
use crate::text::notice::Notice;

const USUAL: Tuning = Tuning { period: MILLISECOND, stack_bytes: MAX_STACK_BYTES };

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

/// The size of each CPU's ring at the usual rate, if that is enough for whole stacks.
pub fn ring_bytes() -> Result<u64, Notice> {
    let bytes = Rings::open(USUAL.period)?.bytes;
    Depth::new(bytes).check().map(|()| bytes)
}

/// How many existing threads the limit on descriptors allows.
pub fn thread_capacity() -> usize {
    Timers::capacity(rings::online_cpus().len())
}

pub fn short_of_descriptors() -> Notice {
    Notice::new(
        "file descriptors ran out, so only the busiest threads are sampled",
        "raise the hard limit (`ulimit -Hn`) to 300 more than the target's threads times the CPUs",
    )
}
