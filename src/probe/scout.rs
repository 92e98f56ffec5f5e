//! A fast timer that runs with a quiet thread's probes, for a short while at a time.

use std::io;

use perf_event::events::Software;
use perf_event::{Counter, Sampler};

use super::{Warden, breakpoint};
use crate::capture::perf::redirect;
use crate::capture::{self, MILLISECOND};
use crate::os::process::Task;

/// How long a scout lasts at the most. One that is still wanted is replaced after half of that.
const LIFE: u64 = 200 * MILLISECOND;

#[derive(Clone, Copy)]
pub struct Scouting<'a> {
    /// In nanoseconds.
    pub period: u64,
    pub stack_bytes: u32,
    pub warden: &'a Warden,
}

pub struct Scout {
    timer: Counter,
    end: u64,
}

impl Scout {
    /// The leader must be off, so that the timer cannot run before the warden has it.
    pub fn open(task: Task, scouting: Scouting, leader: &mut Sampler) -> io::Result<Self> {
        let mut builder = breakpoint::builder(Software::CPU_CLOCK, task, scouting.stack_bytes);
        let timer =
            builder.sample_period(scouting.period).enabled(true).build_with_group(&mut *leader)?;
        redirect(&timer, leader)?;
        let end = capture::now() + LIFE;
        scouting.warden.end_at(end, &timer)?;
        Ok(Self { timer, end })
    }

    pub fn is_fresh(&self) -> bool {
        capture::now() + LIFE / 2 < self.end
    }
}

impl Drop for Scout {
    /// The warden's descriptor keeps the timer open. This fails only if the thread is gone.
    fn drop(&mut self) {
        _ = self.timer.disable();
    }
}
