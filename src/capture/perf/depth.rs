//! How much of the stack to ask for. A sample takes that much of its ring, however little it uses,
//! and the kernel may copy that much from beyond the end of the stack.

use super::rings::{HEADROOM, short_of_memory};
use crate::capture::MAX_STACK_BYTES;
use crate::text::notice::Notice;

const STEP: u64 = 8 << 10;
/// At the start and after a cut stack, this many samples show how deep stacks really go.
const TRIAL_SAMPLES: u32 = 50;

pub(super) struct Depth {
    ring_bytes: u64,
    deepest: u64,
    trial_left: u32,
}

impl Depth {
    pub fn new(ring_bytes: u64) -> Self {
        Self { ring_bytes, deepest: 0, trial_left: TRIAL_SAMPLES }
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

    /// What stacks have needed, with room to spare if the rings can take that at this rate.
    pub fn wanted(&self, period: u64) -> u32 {
        if self.trial_left > 0 {
            return self.limit();
        }
        let affordable = self.ring_bytes * period / HEADROOM / STEP * STEP;
        let generous = (self.deepest * 2).next_power_of_two().max(2 * STEP);
        let needed = (self.deepest * 5 / 4).next_multiple_of(STEP);
        generous.min(affordable).max(needed).max(STEP).min(self.limit().into()) as u32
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
    fn the_copy_shrinks_to_what_stacks_need_and_grows_after_a_cut() {
        let mut depth = Depth::new(2 << 20);
        assert_eq!(depth.wanted(1_000_000), MAX_STACK_BYTES);
        (0..TRIAL_SAMPLES).for_each(|_| depth.observe(3000, MAX_STACK_BYTES));
        assert_eq!([1_000_000, 200_000].map(|period| depth.wanted(period)), [16 << 10, 8 << 10]);
        depth.observe(8 << 10, 8 << 10);
        assert_eq!(depth.wanted(200_000), MAX_STACK_BYTES);
        (0..TRIAL_SAMPLES).for_each(|_| depth.observe(18_000, MAX_STACK_BYTES));
        assert_eq!(
            [1_000_000, 200_000].map(|period| depth.wanted(period)),
            [MAX_STACK_BYTES, 24 << 10]
        );
    }
}
