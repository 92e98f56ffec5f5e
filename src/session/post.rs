//! The probes on one thread: when they move, and what each round found and cost.

use std::io;
use std::time::Duration;

use super::watches::Spot;
use crate::address::RuntimeAddress;
use crate::capture::{self, Sample, Task};
use crate::plan::{Outcome, Pace, Planner, Probe, RoundCost, Scout, knob};
use crate::probe::{Bank, Breakpoint, REGISTERS, Request, Trigger};
use crate::process::Schedule;
use crate::recording::ModuleIndex;
use crate::space::Spaces;

/// Enough for the nearest callers, which are the ones most likely to be new.
const STACK_BYTES: u32 = 6 << 10;
/// A jump's later passes have the same callers as its first.
const JUMP_STACK_BYTES: u32 = 256;
const WATCH_STACK_BYTES: u32 = capture::MAX_STACK_BYTES;

/// The least and the most time between looks at a thread, in nanoseconds.
const SOONEST: u64 = 400_000;
const LATEST: u64 = 100_000_000;

/// Takes a hit, with the period of its code if the planner asked for it.
pub type OnHit<'a> = &'a mut dyn FnMut(Sample, Option<u32>, &mut Planner);

pub struct Post {
    pub task: Task,
    /// Declared before the bank, so that they are closed before their ring.
    pins: Vec<(Spot, RuntimeAddress, Breakpoint)>,
    bank: Bank,
    out: Vec<(Probe, RuntimeAddress)>,
    /// Hits of this round that were read before its end.
    hits: Vec<Sample>,
    /// The modules in scope that its process has mapped.
    pub modules: Vec<ModuleIndex>,
    /// Each watch of which all addresses are pinned, and since when.
    pub watching: Vec<(usize, u64)>,
    pace: Pace,
    scout: Scout,
    stats: [u64; 4],
    /// The time and the scheduler's account at the start of the round, and at the last look.
    started: (u64, Schedule),
    looked: (u64, Schedule),
    moves: u32,
    was_busy: bool,
    pub due: u64,
    /// An estimate of the nanoseconds taken from the thread so far.
    pub cost: f64,
}

/// What probes have done, on all threads.
#[derive(Clone, Copy, Default)]
pub struct Work {
    pub probes: u64,
    pub hits: u64,
    /// The CPU time of threads while they had probes, and an estimate of the time taken from them.
    pub ran: Duration,
    pub cost: Duration,
}

impl Work {
    pub fn since(&self, before: &Self) -> Self {
        Self {
            probes: self.probes - before.probes,
            hits: self.hits - before.hits,
            ran: self.ran - before.ran,
            cost: self.cost - before.cost,
        }
    }
}

/// What a round of probes works with.
pub struct Round<'a> {
    pub planner: &'a mut Planner,
    pub spaces: &'a Spaces,
    pub work: &'a mut Work,
    pub on_hit: OnHit<'a>,
}

impl Post {
    pub fn open(task: Task, modules: Vec<ModuleIndex>) -> io::Result<Self> {
        let started = (capture::now(), Schedule::read(task).unwrap_or_default());
        Ok(Self {
            task,
            pins: Vec::new(),
            bank: Bank::open(task)?,
            out: Vec::new(),
            hits: Vec::new(),
            modules,
            watching: Vec::new(),
            pace: Pace::default(), scout: Scout::default(), stats: [0; 4],
            started,
            looked: started,
            moves: 0,
            was_busy: false,
            due: 0,
            cost: 0.0,
        })
    }

    /// Whether to move the probes now: the thread has run, and `share` of its time pays for it.
    pub fn is_ready(&mut self, now: u64, share: f64) -> bool {
        let schedule = Schedule::read(self.task);
        let (then, before) =
            std::mem::replace(&mut self.looked, (now, schedule.unwrap_or_default()));
        // Time spent waiting for a CPU is not the thread's to give.
        let queued = self.looked.1.queued.saturating_sub(before.queued);
        self.pace.earn(now.saturating_sub(then).saturating_sub(queued) as f64, share);
        let is_still = schedule == Some(self.started.1) && !self.was_busy && !self.out.is_empty();
        let unpaid = self.pace.wait(share) as u64;
        let pause =
            if is_still { unpaid.max(now.saturating_sub(self.started.0) / 3) } else { unpaid };
        self.due = now + pause.clamp(SOONEST, LATEST);
        unpaid == 0 && !is_still
    }

    /// Ends the round, and starts one with at most `most` probes. `others` are the threads that
    /// are being probed too.
    pub fn move_probes(
        &mut self,
        round: &mut Round,
        most: usize,
        others: &[i32],
        share: f64,
    ) -> io::Result<()> {
        let mut paused = self.bank.pause()?;
        let (now, ran) = (capture::now(), paused.ran.as_nanos() as f64);
        self.hits.append(&mut paused.hits);
        let wall = now.saturating_sub(self.started.0).max(1) as f64;
        let queued = self.looked.1.queued.saturating_sub(self.started.1.queued) as f64;
        let mut cost = RoundCost {
            moves: self.moves,
            duty: ((ran + queued) / wall).min(1.0),
            ..RoundCost::default()
        };
        let mut periods = Vec::new();
        for (probe, address) in self.out.drain(..) {
            let mut hits = self
                .hits
                .iter()
                .filter(|hit| hit.registers.ip() == Some(address))
                .take(probe.passes as usize);
            let first =
                hits.next().map(|hit| hit.time.saturating_sub(self.started.0) as f64 / wall);
            let hits = first.map_or(0, |_| 1 + hits.count() as u32);
            let waited_micros = (ran * first.unwrap_or(1.0).min(1.0) / 1000.0).ceil() as u32;
            periods.push((address, round.planner.settle(&probe, Outcome { waited_micros, hits })));
            cost.hits += hits;
            cost.spent += u32::from(hits == probe.passes);
        }
        let mut scouted = (0, 0);
        for hit in self.hits.drain(..) {
            let period = periods.iter().find(|(address, _)| hit.registers.ip() == Some(*address));
            let sp = hit.registers.sp();
            let count = |planner: &Planner| self.modules.iter().filter_map(|&m| planner.proof(m)).map(|p| p.covered().len()).sum::<usize>();
            let before = count(round.planner);
            (round.on_hit)(hit, period.and_then(|&(_, period)| period), round.planner);
            let found = count(round.planner) - before;
            if period.is_none() { cost.hits += 1; scouted = (scouted.0 + 1, scouted.1 + found as u32); }
            let at = if period.is_none() { 0 } else { 2 };
            self.stats[at] += 1; self.stats[at + 1] += found as u64;
            if let (Some(sp), 1..) = (sp, found) { self.scout.suggest(sp); }
        }
        if most == 0 { eprintln!("STATS {:?}", self.stats); }
        if ran > 0.0 {
            round.planner.end_round((ran / 1000.0) as u32, &cost);
        }
        self.pace.spend(&cost);
        self.cost += cost.nanos();
        round.work.hits += u64::from(cost.hits);
        round.work.ran += paused.ran;
        round.work.cost += Duration::from_nanos(cost.nanos() as u64);

        let Task { pid, tid } = self.task;
        let mut requests = Vec::new();
        self.scout.settle(scouted.0, scouted.1);
        let scout = (most > 0 && cost.duty < f64::from(knob("SDUTY", 0.3))).then(|| self.scout.next()).flatten();
        requests.extend(scout.map(|address| Request { address, trigger: Trigger::Write, passes: knob("PASSES", 24.0) as u32, stack_bytes: STACK_BYTES }));
        for _ in requests.len()..most.min(REGISTERS.saturating_sub(self.pins.len())) {
            let Some(probe) = round.planner.take(tid, &self.modules, others) else { break };
            let Some(address) = round.spaces.runtime_address(pid, probe.module, probe.address)
            else {
                round.planner.settle(&probe, Outcome::default());
                self.modules.retain(|&module| module != probe.module);
                continue;
            };
            let stack_bytes = if probe.passes > 1 { JUMP_STACK_BYTES } else { STACK_BYTES };
            requests.push(Request { address, trigger: Trigger::Execute, passes: probe.passes, stack_bytes });
            self.out.push((probe, address));
        }
        let placed = paused.resume(&requests);
        for (probe, _) in self.out.drain(placed.armed.saturating_sub(usize::from(scout.is_some()))..) {
            round.planner.settle(&probe, Outcome::default());
        }
        round.work.probes += u64::from(placed.opened);
        (self.moves, self.was_busy) = (self.out.len() as u32, ran / wall > 0.3);
        self.started = (capture::now(), self.looked.1);
        self.due = now
            + if self.out.is_empty() {
                LATEST
            } else {
                (self.pace.wait(share) as u64).clamp(SOONEST, LATEST)
            };
        placed.error.map_or(Ok(()), Err)
    }

    /// Takes the probes off and ignores their hits.
    pub fn abandon(self, planner: &mut Planner) {
        self.out.iter().for_each(|(probe, _)| _ = planner.settle(probe, Outcome::default()));
    }

    pub fn is_probing(&self) -> bool {
        !self.out.is_empty()
    }

    /// Whether the thread had not run when it was last looked at.
    pub fn is_idle(&self) -> bool {
        self.looked.0 > self.started.0 && self.looked.1 == self.started.1
    }

    pub fn pinned(&self) -> impl Iterator<Item = (Spot, RuntimeAddress)> {
        self.pins.iter().map(|&(spot, address, _)| (spot, address))
    }

    /// Pins exactly these spots. The moving probes must have made room.
    pub fn pin(&mut self, wanted: &[(Spot, RuntimeAddress)]) -> io::Result<()> {
        self.pins.retain(|&(spot, address, _)| wanted.contains(&(spot, address)));
        for &(spot, address) in wanted {
            if !self.pinned().any(|pinned| pinned == (spot, address)) {
                let probe = self.bank.pin(Request { address, trigger: Trigger::Execute, passes: 1,
                    stack_bytes: WATCH_STACK_BYTES,
                })?;
                self.pins.push((spot, address, probe));
            }
        }
        Ok(())
    }

    /// Reads the ring without disturbing the thread.
    pub fn collect(&mut self) {
        self.hits.extend(self.bank.hits());
    }

    /// Whether a hit of this round is on a pinned spot.
    pub fn has_watch_hit(&self) -> bool {
        self.hits
            .iter()
            .any(|hit| self.pinned().any(|(_, address)| hit.registers.ip() == Some(address)))
    }
}
