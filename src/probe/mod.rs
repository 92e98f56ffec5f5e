//! Hardware breakpoints on one thread.
//!
//! Enabling a breakpoint that has already fired makes it trap on every pass, silently. So a
//! `Breakpoint` is armed once, as it is made, and can then only be dropped. To move probes, a `Bank`
//! switches off the event that leads their group. That leaves each probe's own state alone, and
//! costs the thread half as much as switching probes one by one.

mod breakpoint;
pub mod planner;
mod scout;
mod warden;

use std::io;
use std::time::Duration;

use perf_event::events::Software;
use perf_event::{ReadFormat, Sampler};

pub use breakpoint::{Breakpoint, Request};
use scout::Scout;
pub use scout::Scouting;
pub use warden::Warden;

use crate::capture::perf::parse_sample;
use crate::capture::{Cause, Sample};
use crate::os::process::Task;

/// The debug registers of a thread. Other tools may hold some of them.
pub const REGISTERS: usize = 4;
/// The second size is for when locked memory is short.
const RING_BYTES: [u32; 2] = [128 << 10, 16 << 10];
/// A sample's size without its stack, with some to spare.
const SAMPLE_BYTES: u32 = 256;

pub struct Bank {
    task: Task,
    /// Declared before the leader, so that they are closed first.
    moving: Vec<(Request, Breakpoint)>,
    /// A fast timer, whose samples come as hits.
    scout: Option<Scout>,
    /// Counts the thread's time while the group is on, and owns the ring.
    leader: Sampler,
    ring_bytes: u32,
    ran: Duration,
}

/// A bank whose moving probes are off.
pub struct Paused<'a> {
    bank: &'a mut Bank,
    /// The thread's CPU time since the last pause.
    pub ran: Duration,
    pub hits: Vec<Sample>,
}

/// What came of `Paused::resume`.
pub struct Placed {
    /// The first this many requests are armed.
    pub armed: usize,
    /// How many of those are new.
    pub opened: u32,
    /// Why the next request is not armed.
    pub error: Option<io::Error>,
}

impl Bank {
    /// Without `roomy`, its hits have short stacks and it takes little locked memory.
    pub fn open(task: Task, roomy: bool) -> io::Result<Self> {
        let open = |ring_bytes: u32| {
            let mut builder = breakpoint::builder(Software::DUMMY, task, 8);
            // Nothing waits on the ring, and each wake-up would cost the thread an interrupt.
            builder
                .read_format(ReadFormat::TOTAL_TIME_RUNNING)
                .wakeup_watermark(ring_bytes as usize);
            let leader = builder.build()?.sampled(ring_bytes as usize)?;
            Ok(Self {
                task,
                moving: Vec::new(),
                scout: None,
                leader,
                ring_bytes,
                ran: Duration::ZERO,
            })
        };
        open(RING_BYTES[usize::from(!roomy)]).or_else(|_: io::Error| open(RING_BYTES[1]))
    }

    /// Arms a probe that stays on while the others move. Its hit comes with theirs.
    pub fn pin(&self, request: Request) -> io::Result<Breakpoint> {
        Breakpoint::alone(self.task, self.fit(request), &self.leader)
    }

    /// The hits since the last call, oldest first. This does not disturb the thread.
    pub fn hits(&mut self) -> Vec<Sample> {
        let mut hits = Vec::new();
        while let Some(record) = self.leader.next_record() {
            hits.extend(parse_sample(&record, Cause::Probe));
        }
        self.moving.iter_mut().for_each(|(request, _)| {
            // A probe that was hit matches no request, so it is never kept.
            if hits.iter().any(|hit| hit.registers.ip() == Some(request.address)) {
                request.passes = 0;
            }
        });
        hits
    }

    pub fn pause(&mut self) -> io::Result<Paused<'_>> {
        self.leader.disable()?;
        let total = self.leader.read_full()?.time_running().unwrap_or_default();
        let ran = total.saturating_sub(std::mem::replace(&mut self.ran, total));
        Ok(Paused { ran, hits: self.hits(), bank: self })
    }

    pub fn is_scouting(&self) -> bool {
        self.scout.is_some()
    }

    /// Shortens the stack copy so that the ring holds every hit of every register.
    fn fit(&self, request: Request) -> Request {
        let room = self.ring_bytes / (REGISTERS as u32 * request.passes.max(1));
        Request {
            stack_bytes: request.stack_bytes.min(room.saturating_sub(SAMPLE_BYTES)).max(8) & !7,
            ..request
        }
    }
}

impl Paused<'_> {
    /// Arms these probes in place of the others. One that is armed already and was not hit stays.
    pub fn resume(self, requests: &[Request], scouting: Option<Scouting>) -> Placed {
        let bank = self.bank;
        let mut kept = std::mem::take(&mut bank.moving);
        kept.retain(|(request, _)| requests.contains(request));
        let mut placed = Placed { armed: 0, opened: 0, error: None };
        for &request in requests {
            let probe = match kept.iter().position(|(armed, _)| *armed == request) {
                Some(at) => Ok(kept.swap_remove(at).1),
                None => Breakpoint::in_group(bank.task, bank.fit(request), &mut bank.leader)
                    .inspect(|_| placed.opened += 1),
            };
            match probe {
                Ok(probe) => bank.moving.push((request, probe)),
                Err(error) => {
                    placed.error = Some(error);
                    break;
                }
            }
        }
        drop(kept);
        let scouting = scouting.filter(|_| !bank.moving.is_empty());
        bank.scout.take_if(|scout| scouting.is_none() || !scout.is_fresh());
        if let (None, Some(scouting)) = (&bank.scout, scouting) {
            let stack_bytes = scouting.stack_bytes.min(bank.ring_bytes / 32);
            // Without a scout there is less evidence, and nothing worse.
            bank.scout =
                Scout::open(bank.task, Scouting { stack_bytes, ..scouting }, &mut bank.leader).ok();
        }
        placed.armed = bank.moving.len();
        placed.error = bank.leader.enable().err().or(placed.error);
        placed
    }
}
