//! The perf back end: the kernel's timers take the samples, and the target never waits for sampcov.

mod calibration;
mod checks;
mod depth;
mod following;
mod metering;
mod part_time;
mod record;
mod rings;
mod short_lived;
mod source;
mod thread_scan;
mod timer;
mod timers;

use perf_event_open_sys as sys;

pub use self::checks::{check, ring_bytes, short_of_descriptors, thread_capacity, timer_costs};
pub use self::record::{leave_kernel_out, parse_sample, sample_builder, samples_kernel};
pub use self::rings::redirect;
pub(super) use self::source::Perf;
