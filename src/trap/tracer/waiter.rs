//! Waits for the next stop. While hits come in quick succession, it polls instead of sleeping,
//! because waking an idle CPU takes longer than all the rest of a hit.

use std::time::{Duration, Instant};

use super::tracee::{self, Stop, Tracee};

const POLLING: Duration = Duration::from_micros(40);
/// Polling is in vain while the tracee waits for the tracer's own CPU. Each time that it is, twice
/// as many waits go without, up to this many.
const LONGEST_REST: u32 = 256;

#[derive(Default)]
pub struct Waiter {
    /// How many more waits go without polling, and how many did after the last failure.
    resting: u32,
    rest: u32,
}

impl Waiter {
    pub fn wait(&mut self) -> nix::Result<(Tracee, Stop)> {
        if self.resting > 0 {
            self.resting -= 1;
            return tracee::wait();
        }
        let start = Instant::now();
        while start.elapsed() < POLLING {
            if let Some(stop) = tracee::poll()? {
                self.rest /= 2;
                return Ok(stop);
            }
        }
        self.resting = self.rest;
        self.rest = (self.rest * 2).clamp(1, LONGEST_REST);
        tracee::wait()
    }
}
