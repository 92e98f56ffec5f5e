//! Clocks. Times of the live engine are nanoseconds in a `u64`, as the kernel reports them.
#![allow(unsafe_code)]

use std::fs;
use std::sync::LazyLock;
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::Pid;

pub const MICROSECOND: u64 = 1_000;
pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;

/// How far sampcov's time namespace is ahead of the kernel, which stamps samples by its own clock.
static NAMESPACE_OFFSET: LazyLock<i64> = LazyLock::new(|| {
    let offsets = fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    monotonic_offset(&offsets).unwrap_or(0)
});

/// The kernel's monotonic clock, whatever time namespace sampcov is in.
pub fn now() -> u64 {
    read(ClockId::CLOCK_MONOTONIC).unwrap_or(0).wrapping_sub_signed(*NAMESPACE_OFFSET)
}

/// The CPU time of all threads that a process has had.
pub fn process_cpu_time(pid: i32) -> Option<u64> {
    read(ClockId::pid_cpu_clock_id(Pid::from_raw(pid)).ok()?)
}

/// The CPU time of the calling thread.
pub fn thread_cpu_time() -> u64 {
    read(ClockId::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0)
}

/// The time between the scheduler's ticks.
pub fn kernel_tick() -> u64 {
    ClockId::CLOCK_MONOTONIC_COARSE.res().map_or(4 * MILLISECOND, |tick| nanos(tick.into()))
}

pub fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// What is left of the time until a deadline.
pub fn until(deadline: u64) -> Duration {
    Duration::from_nanos(deadline.saturating_sub(now()))
}

fn read(clock: ClockId) -> Option<u64> {
    Some(nanos(clock.now().ok()?.into()))
}

/// Each line of `timens_offsets` has a clock's name, seconds and nanoseconds.
fn monotonic_offset(offsets: &str) -> Option<i64> {
    let line = offsets.lines().find_map(|line| line.strip_prefix("monotonic"))?;
    let mut numbers = line.split_whitespace().map(|number| number.parse::<i64>().ok());
    Some(numbers.next()?? * SECOND as i64 + numbers.next()??)
}

/// A recurring job that is kept to a share of one CPU, however large the target.
pub struct RecurringJob {
    due: u64,
    shortest_pause: u64,
    cpu_share: f64,
}

impl RecurringJob {
    pub fn new(shortest_pause: u64, cpu_share: f64) -> Self {
        Self { due: 0, shortest_pause, cpu_share }
    }

    pub fn make_due(&mut self) {
        self.due = 0;
    }

    pub fn is_due(&self) -> bool {
        now() >= self.due
    }

    pub fn run_if_due<T>(&mut self, job: impl FnOnce() -> T) -> Option<T> {
        self.is_due().then(|| self.run(job))
    }

    pub fn run<T>(&mut self, job: impl FnOnce() -> T) -> T {
        let before = thread_cpu_time();
        let result = job();
        let used = thread_cpu_time().saturating_sub(before);
        self.due = now() + self.shortest_pause.max((used as f64 / self.cpu_share) as u64);
        result
    }
}

/// Asks for exact timers and a short time slice. Since Linux 6.12 such a thread gets a busy CPU as
/// soon as it wakes, though no larger share of it. Neither needs privilege, and both are optional.
pub fn wake_promptly() {
    let _ = nix::sys::prctl::set_timerslack(1);
    let size = size_of::<libc::sched_attr>();
    // SAFETY: all zeros is a valid `sched_attr`, and the kernel uses at most `size` bytes of it.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0 {
            attributes.sched_runtime = 100 * MICROSECOND;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_namespace_may_be_ahead_or_behind() {
        let offset = monotonic_offset("monotonic        3600         5\nboottime 7 0\n");
        assert_eq!(offset, Some(3_600_000_000_005));
        assert_eq!(monotonic_offset("monotonic -20 500000000\n"), Some(-19_500_000_000));
    }
}
