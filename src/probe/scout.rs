//! A fast timer that runs with a quiet thread's probes.
//!
//! The kernel cannot safely put a limit on a timer, so only sampcov ends a scout when its thread gets
//! busy. None may therefore be left on while sampcov is suspended.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use perf_event::events::Software;
use perf_event::{Counter, Sampler};

use super::breakpoint;
use crate::process::Task;

/// A session looks at each scouted thread several times in this while.
const PATIENCE: Duration = Duration::from_secs(1);

static OPEN: AtomicUsize = AtomicUsize::new(0);
static FORBIDDEN: AtomicBool = AtomicBool::new(false);

pub struct Scout {
    _timer: Counter,
}

impl Scout {
    /// The leader must be off. `period` is in nanoseconds.
    pub(super) fn open(
        task: Task,
        period: u64,
        stack_bytes: u32,
        leader: &mut Sampler,
    ) -> io::Result<Self> {
        let mut builder = breakpoint::builder(Software::CPU_CLOCK, task, stack_bytes);
        let timer = builder.sample_period(period).enabled(true).build_with_group(&mut *leader)?;
        crate::capture::perf::redirect(&timer, leader)?;
        OPEN.fetch_add(1, SeqCst);
        let scout = Self { _timer: timer };
        allowed().then_some(scout).ok_or_else(|| io::ErrorKind::Interrupted.into())
    }
}

impl Drop for Scout {
    fn drop(&mut self) {
        OPEN.fetch_sub(1, SeqCst);
    }
}

pub(super) fn allowed() -> bool {
    !FORBIDDEN.load(SeqCst)
}

/// Runs something that stops sampcov, once all scouts are off.
pub fn without_scouts<T>(stop: impl FnOnce() -> T) -> T {
    FORBIDDEN.store(true, SeqCst);
    let start = Instant::now();
    while OPEN.load(SeqCst) > 0 && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
    let result = stop();
    FORBIDDEN.store(false, SeqCst);
    result
}
