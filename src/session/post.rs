//! The probes on one thread, and when they move.

use std::collections::VecDeque;
use std::io;

use super::outlet::Outlet;
use super::pins::Pins;
use super::round::{self, Out, Round, STACK_BYTES, Span};
use super::watches::Spot;
use crate::arch::address::RuntimeAddress;
use crate::capture::{self, MICROSECOND, MILLISECOND, Sample};
use crate::os::process::{Schedule, Task};
use crate::probe::planner::{Asker, Pace, Planner};
use crate::probe::{Bank, REGISTERS, Request, Scouting};
use crate::recording::ModuleIndex;

/// The least and the most time between looks at a thread.
const SOONEST: u64 = 400 * MICROSECOND;
const LATEST: u64 = 100 * MILLISECOND;
/// A timer that expires while the kernel handles a hit takes its sample within this long.
const ECHO: u64 = 60 * MICROSECOND;
const MOST_ECHOES: usize = 512;

/// What a thread's process has mapped that is worth probing.
pub struct Sights {
    pub modules: Vec<ModuleIndex>,
    pub outlet: Option<RuntimeAddress>,
}

pub struct Post {
    pub task: Task,
    pub opened: u64,
    /// Declared before the bank, so that they are closed before their ring.
    pub pins: Pins,
    bank: Bank,
    out: Vec<Out>,
    /// Other threads may take the goals of `out` too.
    shared: bool,
    /// Hits of this round that were read before its end.
    hits: Vec<Sample>,
    /// The time and address of the latest hits of breakpoints.
    echoes: VecDeque<(u64, RuntimeAddress)>,
    /// The modules in scope that its process has mapped.
    modules: Vec<ModuleIndex>,
    outlet: Outlet,
    pace: Pace,
    /// The time and the scheduler's account at the start of the round, and at the last look.
    started: (u64, Schedule),
    looked: (u64, Schedule),
    /// The next round is not to wait for a sign that the thread has run. Either the goals have
    /// changed, or the thread is busy, and the scheduler's account of it lags.
    eager: bool,
    pub due: u64,
    /// An estimate of the nanoseconds taken from the thread so far.
    pub cost: f64,
}

impl Post {
    pub fn open(task: Task, sights: Sights, roomy: bool) -> io::Result<Self> {
        let started = (capture::now(), Schedule::read(task).unwrap_or_default());
        Ok(Self {
            task,
            pins: Pins::default(),
            bank: Bank::open(task, roomy)?,
            opened: capture::now(),
            out: Vec::new(),
            shared: false,
            hits: Vec::new(),
            echoes: VecDeque::new(),
            modules: sights.modules,
            outlet: Outlet::at(sights.outlet),
            pace: Pace::default(),
            started,
            looked: started,
            eager: false,
            due: 0,
            cost: 0.0,
        })
    }

    /// Whether to move the probes now: the thread has run, and `share` of its time pays for it.
    pub fn is_ready(&mut self, now: u64, share: f64) -> bool {
        let schedule = Schedule::read(self.task);
        let (then, before) =
            std::mem::replace(&mut self.looked, (now, schedule.unwrap_or_default()));
        // Time spent waiting for a CPU is not the thread's to give. It shows only once it is over.
        let queued = self.looked.1.queued.saturating_sub(before.queued);
        self.pace.earn(now.saturating_sub(then) as f64 - queued as f64, share);
        let is_still = schedule == Some(self.started.1) && !self.eager && self.is_probing();
        let age = now.saturating_sub(self.started.0);
        let unpaid = self.pace.rest_of_round(share, age as f64) as u64;
        let pause = if is_still { age / 3 } else { unpaid };
        self.due = now + pause.clamp(SOONEST, LATEST);
        if self.costs_while_armed() { !is_still || age > LATEST } else { !is_still && unpaid == 0 }
    }

    /// Such probes cannot be left in place until the next round has been paid for.
    fn costs_while_armed(&self) -> bool {
        self.bank.is_scouting() || self.is_probing() && self.pace.is_restless()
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
        let scouted = self.bank.is_scouting();
        let mut paused = self.bank.pause()?;
        let (start, now) = (self.started.0, capture::now());
        let span = Span { start, wall: now.saturating_sub(start).max(1) as f64, ran: paused.ran };
        let (ran, queued) = (
            span.ran.as_nanos() as f64,
            self.looked.1.queued.saturating_sub(self.started.1.queued),
        );
        let turns = self.looked.1.turns.saturating_sub(self.started.1.turns);
        self.pace.observe(span.wall, ran + queued as f64, turns);
        let standing =
            self.pace.standing(ran, scouted, if self.out.is_empty() { 0 } else { turns });
        note_echoes(&paused.hits, &self.out, &mut self.echoes);
        self.hits.append(&mut paused.hits);
        self.outlet.note(now, &self.hits);
        let cost = round.settle(
            std::mem::take(&mut self.out),
            std::mem::take(&mut self.hits),
            span,
            standing,
        );
        self.pace.spend(&cost);
        self.cost += cost.nanos();

        let rests = self.pace.is_restless() && self.pace.wait(share) > 0.0;
        let room = if rests { 0 } else { most.min(REGISTERS.saturating_sub(self.pins.count())) };
        let outlet = self.outlet.request(now).filter(|_| room > 1 && round.planner.is_exhausted());
        let room = room - outlet.iter().count();
        let in_debt = self.pace.is_in_debt(share);
        let asker = Asker { thread: self.task.tid, modules: &self.modules, others, in_debt };
        let (out, lost) = round.take(self.task.pid, &asker, room);
        self.out = out;
        self.modules.retain(|module| !lost.contains(module));
        self.pace.start_round(share, self.out.iter().map(|(probe, _)| probe.speed));
        // A scout's samples could fill the ring, and so lose the hit of a watch.
        let may_scout = ran > 0.0 && self.pins.count() == 0 && round.planner.is_discovering();
        let scouting = self.pace.scout(share).zip(round.warden).filter(|_| may_scout);
        let scouting =
            scouting.map(|(period, warden)| Scouting { period, stack_bytes: STACK_BYTES, warden });
        let requests: Vec<Request> = self.out.iter().map(round::request).chain(outlet).collect();
        let placed = paused.resume(&requests, scouting);
        for (probe, _) in self.out.drain(placed.armed.min(self.out.len())..) {
            round.planner.release(&probe);
        }
        self.shared = false;
        round.work.probes += u64::from(placed.opened);
        (self.started, self.eager) = ((capture::now(), self.looked.1), ran > 0.3 * span.wall);
        let pause = match self.is_probing() {
            true if self.costs_while_armed() => 0,
            false if !rests => LATEST,
            _ => self.pace.rest_of_round(share, 0.0) as u64,
        };
        self.due = now + pause.clamp(SOONEST, LATEST);
        placed.error.map_or(Ok(()), Err)
    }

    /// Has the probes move soon, even if the thread sleeps.
    pub fn aim(&mut self, now: u64, sights: Sights) {
        (self.modules, self.outlet.address) = (sights.modules, sights.outlet);
        (self.due, self.eager) = (now, true);
    }

    /// Keeps a sleeping thread from holding goals that another would reach.
    pub fn share_goals(&mut self, now: u64, planner: &mut Planner) {
        let sleeps = self.is_idle() && now > self.started.0 + LATEST / 4;
        if !self.shared && (sleeps || planner.has_few_goals()) {
            self.release(planner);
        }
    }

    /// Gives the goals back, with nothing learnt of them.
    pub fn release(&mut self, planner: &mut Planner) {
        self.out.iter().for_each(|(probe, _)| planner.release(probe));
        self.shared = true;
    }

    /// The share of recent time for which the thread wanted a CPU.
    pub fn duty(&self) -> f64 {
        self.pace.duty()
    }

    pub fn is_probing(&self) -> bool {
        !self.out.is_empty()
    }

    /// Whether the thread had not run when it was last looked at.
    pub fn is_idle(&self) -> bool {
        self.looked.0 > self.started.0 && self.looked.1 == self.started.1
    }

    /// Takes all moving probes off the thread, and passes on their last hits.
    pub fn clear(&mut self, round: &mut Round) -> io::Result<()> {
        self.move_probes(round, 0, &[], 1.0)
    }

    /// Pins the spots whose `turn` it is, of `all` that are watched, and passes on any hit of a pin.
    pub fn watch(
        &mut self,
        now: u64,
        turn: &[Spot],
        all: &[Spot],
        round: &mut Round,
    ) -> io::Result<()> {
        let [turn, all] = [turn, all].map(|spots| {
            let locate = |spot: &Spot| {
                round.spaces.runtime_address(self.task.pid, spot.module, spot.address)
            };
            Vec::from_iter(spots.iter().filter_map(|spot| Some((*spot, locate(spot)?))))
        });
        self.collect();
        let mut pinned = Ok(());
        if !self.pins.are(&turn) || self.hits.iter().any(|hit| self.pins.caught(hit)) {
            pinned = self.clear(round).and_then(|()| self.pins.set(&turn, &self.bank));
            self.due = now;
        }
        self.pins.note_watching(now, &all);
        pinned
    }

    /// Reads the ring without disturbing the thread.
    fn collect(&mut self) {
        let hits = self.bank.hits();
        note_echoes(&hits, &self.out, &mut self.echoes);
        self.hits.extend(hits);
    }

    /// Whether a timer sample stands for the time that a probe's hit took.
    pub fn is_echo(&mut self, sample: &Sample) -> bool {
        self.collect();
        let mut near = self.echoes.iter().rev().take_while(|(time, _)| time + ECHO > sample.time);
        near.any(|&(time, address)| time <= sample.time && sample.registers.ip() == Some(address))
    }
}

fn note_echoes(hits: &[Sample], out: &[Out], echoes: &mut VecDeque<(u64, RuntimeAddress)>) {
    let hits = hits.iter().filter_map(|hit| Some((hit.time, hit.registers.ip()?)));
    echoes.extend(hits.filter(|(_, ip)| out.iter().any(|(_, address)| address == ip)));
    echoes.drain(..echoes.len().saturating_sub(MOST_ECHOES));
}
