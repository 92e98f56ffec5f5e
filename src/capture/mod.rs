//! Takes samples from a running process, and reports its threads and mappings.

mod event;

pub use event::{Cause, Event, Mapping, Sample, Task};
