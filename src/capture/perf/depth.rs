//! How much of the stack to ask for. A sample takes that much of its ring, however little it uses.

use super::rings::{HEADROOM, short_of_memory};
use crate::capture::MAX_STACK_BYTES;
use crate::text::notice::Notice;

const STEP: u64 = 8 << 10;
/// After a cut stack, this many samples show how deep stacks really go.
const TRIAL_SAMPLES: u32 = 50;

pub(super) struct Depth {
    ring_bytes: u64,
    deepest: u64,
    trial_left: u32,
}

impl Depth {
    pub fn new(ring_bytes: u64) -> Self {
        Self { ring_bytes, deepest: 0, trial_left: 0 }
    }

    /// The most that the rings can take at all.
    fn limit(&self) -> u32 {
        (self.ring_bytes / 4).min(MAX_STACK_BYTES.into()) as u32
    }

    /// Says so if the rings are too small for whole stacks.
    pub fn check(&self) -> Result<(), Notice> {
        match self.limit() {
            MAX_STACK_BYTES => Ok(()),
            bytes => Err(short_of_memory(&format!("stacks are cut at {} KiB", bytes >> 10))),
        }
    }

    /// The limit if the rings have room for it at this rate, and else what stacks have needed.
    pub fn wanted(&self, period: u64) -> u32 {
        if self.trial_left > 0 {
            return self.limit();
        }
        let affordable = self.ring_bytes * period / HEADROOM / STEP * STEP;
        let needed = (self.deepest * 5 / 4).next_multiple_of(STEP);
        affordable.max(needed).max(STEP).min(self.limit().into()) as u32
    }

    pub fn observe(&mut self, used: usize, asked: u32) {
        self.deepest = self.deepest.max(used as u64);
        if asked == self.limit() {
            self.trial_left = self.trial_left.saturating_sub(1);
        } else if used == asked as usize {
            self.trial_left = TRIAL_SAMPLES;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stacks_are_whole_at_the_default_rate_and_fitted_at_a_high_one() {
        let mut depth = Depth::new(2 << 20);
        assert_eq!(depth.wanted(1_001_001), MAX_STACK_BYTES);
        assert_eq!(depth.wanted(200_040), 8 << 10);
        depth.observe(8 << 10, 8 << 10);
        assert_eq!(depth.wanted(200_040), MAX_STACK_BYTES);
        (0..TRIAL_SAMPLES).for_each(|_| depth.observe(18_000, MAX_STACK_BYTES));
        assert_eq!(depth.wanted(200_040), 24 << 10);
    }
}
