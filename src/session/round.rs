//! One round of probes on one thread: placing them, and settling what they found.

use std::time::Duration;

use crate::arch::address::RuntimeAddress;
use crate::capture::Sample;
use crate::probe::planner::{Asker, Outcome, Planner, Probe, RoundCost};
use crate::probe::{Request, Warden};
use crate::recording::ModuleIndex;
use crate::space::Spaces;

/// Enough for the nearest callers, which are the ones most likely to be new.
pub const STACK_BYTES: u32 = 8 << 10;
/// A jump's later passes have the same callers as its first.
const JUMP_STACK_BYTES: u32 = 256;

/// Takes a hit, with the period of its code if the planner asked for it.
pub type OnHit<'a> = &'a mut dyn FnMut(Sample, Option<u32>, &mut Planner);

/// A probe that is out on a thread.
pub type Out = (Probe, RuntimeAddress);

/// What a round works with.
pub struct Round<'a> {
    pub planner: &'a mut Planner,
    pub spaces: &'a Spaces,
    /// Without one, there are no scouts.
    pub warden: Option<&'a Warden>,
    pub work: &'a mut Work,
    pub on_hit: OnHit<'a>,
}

/// What probes have done, on all threads.
#[derive(Clone, Copy, Default)]
pub struct Work {
    pub probes: u64,
    /// Probes that were hit.
    pub hits: u64,
    /// The CPU time of threads while they had probes, and an estimate of the time taken from them.
    pub ran: Duration,
    pub cost: Duration,
    pub cost_when_busy: Duration,
}

/// When a round began and how long it took, in nanoseconds, and how much of that the thread ran.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: u64,
    pub wall: f64,
    pub ran: Duration,
}

impl Round<'_> {
    /// Tells the planner what came of the probes, passes the hits on, and adds their cost to what
    /// the round cost without them.
    pub fn settle(
        &mut self,
        out: Vec<Out>,
        hits: Vec<Sample>,
        span: Span,
        standing: RoundCost,
    ) -> RoundCost {
        let mut cost = RoundCost {
            moves: out.len() as u32,
            hits: standing.hits.max(hits.len() as u32),
            ..standing
        };
        let micros = span.ran.as_secs_f64() * 1e6;
        let mut periods = Vec::new();
        for (probe, address) in out {
            let mut own = hits
                .iter()
                .filter(|hit| hit.registers.ip() == Some(address))
                .take(probe.passes as usize)
                .peekable();
            let waited = own
                .peek()
                .map_or(1.0, |first| first.time.saturating_sub(span.start) as f64 / span.wall);
            let outcome = Outcome {
                waited_micros: (micros * waited.min(1.0)).ceil() as u32,
                hits: own.count() as u32,
            };
            periods.extend(self.planner.settle(&probe, outcome).map(|period| (address, period)));
            cost.spent += u32::from(outcome.hits == probe.passes);
            self.work.hits += u64::from(outcome.hits > 0);
        }
        for hit in hits {
            let period = periods.iter().find(|(address, _)| hit.registers.ip() == Some(*address));
            (self.on_hit)(hit, period.map(|&(_, period)| period), self.planner);
        }
        if !span.ran.is_zero() {
            self.planner.end_round(micros as u32, &cost);
        }
        self.work.ran += span.ran;
        let taken = Duration::from_nanos(cost.nanos() as u64);
        self.work.cost += taken;
        self.work.cost_when_busy += if cost.duty > 0.5 { taken } else { Duration::ZERO };
        cost
    }

    /// The next probes for a thread of this process, and the modules that it turns out to have lost.
    pub fn take(&mut self, pid: i32, asker: &Asker, count: usize) -> (Vec<Out>, Vec<ModuleIndex>) {
        let (mut out, mut lost) = (Vec::new(), Vec::new());
        for probe in self.planner.take(asker, count) {
            match self.spaces.runtime_address(pid, probe.module, probe.address) {
                Some(address) => out.push((probe, address)),
                None => {
                    self.planner.release(&probe);
                    lost.push(probe.module);
                }
            }
        }
        (out, lost)
    }
}

pub fn request(&(probe, address): &Out) -> Request {
    let stack_bytes = if probe.passes > 1 { JUMP_STACK_BYTES } else { STACK_BYTES };
    Request { address, passes: probe.passes, stack_bytes }
}
