//! A thread that exists only as a timetable, for tests and for replays of traces.

use std::ops::Range;
use std::time::Duration;

use super::{Armed, Provider, Request};
use crate::arch::Registers;
use crate::arch::address::RuntimeAddress;
use crate::budget::ProbeCosts;
use crate::capture::{Cause, Sample};
use crate::os::process::{Schedule, Task};

/// Gives up to so many CPU times within a range at which the thread passes over an address.
pub type Passes<'a> = Box<dyn Fn(RuntimeAddress, Range<u64>, usize) -> Vec<u64> + 'a>;

/// The thread wakes once in each `cycle`, and runs for `burst` nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Rhythm {
    pub cycle: u64,
    pub burst: u64,
}

impl Rhythm {
    pub const BUSY: Self = Self { cycle: u64::MAX, burst: u64::MAX };

    pub fn cpu_time(self, time: u64) -> u64 {
        time / self.cycle * self.burst + (time % self.cycle).min(self.burst)
    }

    /// When the thread will have run for this long.
    pub fn time_at(self, cpu_time: u64) -> u64 {
        cpu_time / self.burst * self.cycle + cpu_time % self.burst
    }
}

pub struct SimulatedThread<'a> {
    rhythm: Rhythm,
    passes: Passes<'a>,
    costs: ProbeCosts,
    now: u64,
    /// With the passes that each has left.
    armed: Vec<Request>,
    armed_at: u64,
    hits: Vec<Sample>,
    lost: f64,
}

impl<'a> SimulatedThread<'a> {
    pub const TASK: Task = Task { pid: 1, tid: 1 };
    /// Another thread, which has exited.
    pub const GONE: Task = Task { pid: 1, tid: i32::MAX };

    pub fn new(rhythm: Rhythm, costs: ProbeCosts, passes: Passes<'a>) -> Self {
        let (armed, hits) = Default::default();
        Self { rhythm, passes, costs, now: 0, armed, armed_at: 0, hits, lost: 0.0 }
    }

    /// The nanoseconds that probes would have taken from a real thread, apart from any slowing of
    /// the code beside them.
    pub fn lost(&self) -> f64 {
        self.lost
    }

    pub fn armed(&self) -> &[Request] {
        &self.armed
    }

    /// A sample at this address, as of now.
    pub fn sample(&self, address: RuntimeAddress) -> Sample {
        sample(self.now, address, Cause::Running { nanos: 1 })
    }

    pub fn run_until(&mut self, time: u64) {
        let (rhythm, start) = (self.rhythm, std::mem::replace(&mut self.now, time));
        if !self.armed.is_empty() {
            self.lost += (time / rhythm.cycle - start / rhythm.cycle) as f64 * self.costs.switch;
        }
        for request in self.armed.iter_mut().filter(|request| request.passes > 0) {
            let stretch = rhythm.cpu_time(start)..rhythm.cpu_time(time);
            for pass in (self.passes)(request.address, stretch, request.passes as usize) {
                self.hits.push(sample(rhythm.time_at(pass), request.address, Cause::Probe));
                request.passes -= 1;
                self.lost +=
                    self.costs.hit + if request.passes == 0 { self.costs.disarm } else { 0.0 };
            }
        }
        self.hits.sort_by_key(|hit| hit.time);
    }
}

fn sample(time: u64, address: RuntimeAddress, cause: Cause) -> Sample {
    let registers = Registers::at(address, RuntimeAddress(0));
    Sample {
        task: SimulatedThread::TASK,
        time,
        cause,
        registers,
        stack: Vec::new(),
        kernel: Vec::new(),
    }
}

impl Provider for SimulatedThread<'_> {
    fn now(&self) -> u64 {
        self.now
    }

    fn schedule(&self, task: Task) -> Option<Schedule> {
        let turns = self.now / self.rhythm.cycle;
        let ran = self.rhythm.cpu_time(self.now);
        (task != Self::GONE).then_some(Schedule { ran, queued: 0, turns })
    }

    fn arm(&mut self, _: Task, requests: &[Request]) -> Armed {
        if self.now % self.rhythm.cycle < self.rhythm.burst {
            self.lost += self.costs.round + requests.len() as f64 * self.costs.placement;
        }
        (self.armed, self.armed_at) = (requests.to_vec(), self.now);
        Armed { count: requests.len(), placed: requests.len() as u32, error: None }
    }

    fn disarm(&mut self, _: Task) -> Duration {
        self.armed.clear();
        Duration::from_nanos(self.rhythm.cpu_time(self.now) - self.rhythm.cpu_time(self.armed_at))
    }

    fn hits(&mut self, _: Task) -> Vec<Sample> {
        std::mem::take(&mut self.hits)
    }

    fn leave(&mut self, _: Task) {
        (self.armed, self.hits) = Default::default();
    }
}
