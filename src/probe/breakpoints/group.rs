//! The breakpoints of one thread.
//!
//! Enabling a breakpoint that has already fired makes it trap on every pass, silently. So a
//! `Breakpoint` is armed once, as it is made, and can then only be dropped. To move probes, the
//! event that leads their group is switched off. That leaves each probe's own state alone, and
//! costs the thread half as much as switching probes one by one.

use std::io;
use std::time::Duration;

use perf_event::events::Software;
use perf_event::{ReadFormat, Sampler};

use super::breakpoint::{self, Breakpoint};
use crate::arch::DEBUG_REGISTERS;
use crate::capture::perf::parse_sample;
use crate::capture::{Cause, Sample};
use crate::os::process::Task;
use crate::os::watchdog::Guard;
use crate::probe::{Armed, Request};

/// A sample's size without its stack, with some to spare.
const SAMPLE_BYTES: u32 = 256;

/// The fields are dropped in this order, so the leader is closed last.
pub(super) struct BreakpointGroup {
    task: Task,
    /// Each with its request, until it has been hit.
    breakpoints: Vec<(Option<Request>, Breakpoint)>,
    _guard: Guard,
    /// Counts the thread's time while the group is on, and owns the ring.
    leader: Sampler,
    ring_bytes: u32,
    ran: Duration,
}

impl BreakpointGroup {
    pub fn open(task: Task, ring_bytes: u32) -> io::Result<Self> {
        let mut builder = breakpoint::builder(Software::DUMMY, task, 8);
        // Nothing waits on the ring, and each wake-up would cost the thread an interrupt.
        builder.read_format(ReadFormat::TOTAL_TIME_RUNNING).wakeup_watermark(ring_bytes as usize);
        let leader = builder.build()?.sampled(ring_bytes as usize)?;
        let _guard = Guard::new(&leader);
        Ok(Self { task, breakpoints: Vec::new(), _guard, leader, ring_bytes, ran: Duration::ZERO })
    }

    /// The group must be off, and its hits read. A breakpoint that is wanted again and was not hit
    /// stays as it is.
    pub fn arm(&mut self, requests: &[Request]) -> Armed {
        let mut kept = std::mem::take(&mut self.breakpoints);
        kept.retain(|(request, _)| request.is_some_and(|request| requests.contains(&request)));
        let mut armed = Armed::default();
        for &request in requests {
            let breakpoint = match kept.iter().position(|(known, _)| *known == Some(request)) {
                Some(at) => Ok(kept.swap_remove(at).1),
                None => Breakpoint::open(self.task, self.fit(request), &mut self.leader)
                    .inspect(|_| armed.placed += 1),
            };
            match breakpoint {
                Ok(breakpoint) => self.breakpoints.push((Some(request), breakpoint)),
                Err(error) => {
                    armed.error = Some(error);
                    break;
                }
            }
        }
        drop(kept);
        let error = self.leader.enable().err().or(armed.error);
        Armed { count: self.breakpoints.len(), error, ..armed }
    }

    /// Returns the thread's CPU time since the last call, while the group was on.
    pub fn disarm(&mut self) -> io::Result<Duration> {
        self.leader.disable()?;
        let total = self.leader.read_full()?.time_running().unwrap_or_default();
        Ok(total.saturating_sub(std::mem::replace(&mut self.ran, total)))
    }

    pub fn hits(&mut self) -> Vec<Sample> {
        let mut hits = Vec::new();
        while let Some(record) = self.leader.next_record() {
            hits.extend(parse_sample(&record, Cause::Probe));
        }
        for (request, _) in &mut self.breakpoints {
            request.take_if(|it| hits.iter().any(|hit| hit.registers.ip() == Some(it.address)));
        }
        hits
    }

    /// How many passes each probe can have, without a stack, before the ring could lose a hit.
    pub fn most_passes(ring_bytes: u32) -> u32 {
        ring_bytes / (DEBUG_REGISTERS as u32 * SAMPLE_BYTES)
    }

    pub fn ring_bytes(&self) -> u32 {
        self.ring_bytes
    }

    /// Shortens the stack copy so that the ring holds every hit of every register.
    fn fit(&self, request: Request) -> Request {
        let room = self.ring_bytes / (DEBUG_REGISTERS as u32 * request.passes.max(1));
        let stack_bytes = request.stack_bytes.min(room.saturating_sub(SAMPLE_BYTES)).max(8) & !7;
        Request { stack_bytes, ..request }
    }
}
