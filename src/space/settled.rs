//! Since when a file has had the content that sampcov reads.
//!
//! A file is opened some milliseconds after the target mapped it. By then another build may have
//! its path and even its inode number, so only its time of change says which samples it explains.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

use nix::time::{ClockId, clock_getres};

use crate::os::clock;

/// The time, by the clock of samples, from which the file has surely been as it is.
pub fn settled_since(file: &Metadata) -> u64 {
    let changed = SystemTime::UNIX_EPOCH
        + Duration::new(file.ctime().max(0) as u64, file.ctime_nsec().max(0) as u32);
    // A time in the future was set by another clock, and not by a change a moment ago.
    let Ok(age) = changed.elapsed() else { return 0 };
    let uncertainty = if file.ctime_nsec() == 0 { Duration::from_secs(1) } else { stamp_lag() };
    let settled = (Duration::from_nanos(clock::now()) + uncertainty).saturating_sub(age);
    settled.as_nanos() as u64
}

/// Files are stamped by the coarse clock, which lags by up to two ticks of the scheduler.
fn stamp_lag() -> Duration {
    let tick = clock_getres(ClockId::CLOCK_REALTIME_COARSE);
    2 * tick.map_or(Duration::from_millis(10), Duration::from)
}
