//! Slows the timer once the profile has *settled*: when it has so many samples that more would
//! hardly change any share. A new workload brings the full rate back.

/// After this many samples of one workload, the rate is divided by this.
const DIVISORS: [(u32, u32); 2] = [(10_000, 3), (13_000, 5)];
/// The profile is compared in this many bins, which code falls into by a hash of its address.
const BINS: usize = 32;
/// Code within this many bytes falls into one bin.
const CODE_BYTES: u64 = 256;
/// This many recent samples are compared with all before them.
const WINDOW: u32 = 200;
/// The workload has changed if this share of the recent samples lies elsewhere. Chance alone
/// gives up to 0.16, give or take 0.02.
const CHANGED: f64 = 0.33;

#[derive(Default)]
pub struct Settling {
    earlier: [u32; BINS],
    earlier_count: u32,
    recent: [u32; BINS],
    recent_count: u32,
}

impl Settling {
    /// Takes a sample in the code at this address. Returns whether it ends a settled workload.
    pub fn observe(&mut self, address: u64) -> bool {
        let hash = (address / CODE_BYTES).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.recent[(hash >> (64 - BINS.ilog2())) as usize] += 1;
        self.recent_count += 1;
        if self.recent_count < WINDOW {
            return false;
        }
        let has_changed = self.divisor() > 1 && self.distance() > CHANGED;
        if has_changed || self.earlier_count > u32::MAX / 2 {
            (self.earlier, self.earlier_count) = Default::default();
        }
        for (earlier, recent) in self.earlier.iter_mut().zip(std::mem::take(&mut self.recent)) {
            *earlier += recent;
        }
        self.earlier_count += std::mem::take(&mut self.recent_count);
        has_changed
    }

    /// What to divide the timer's rate by.
    pub fn divisor(&self) -> u32 {
        let reached = DIVISORS.iter().rfind(|&&(samples, _)| self.earlier_count >= samples);
        reached.map_or(1, |&(_, divisor)| divisor)
    }

    /// The total variation distance between the recent and the earlier samples.
    fn distance(&self) -> f64 {
        let gap = |(&earlier, &recent): (&u32, &u32)| {
            f64::from(recent) / f64::from(WINDOW)
                - f64::from(earlier) / f64::from(self.earlier_count)
        };
        self.earlier.iter().zip(&self.recent).map(gap).filter(|&gap| gap > 0.0).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_falls_on_a_steady_workload_and_comes_back_with_a_new_one() {
        let (mut settling, mut random) = (Settling::default(), fastrand::Rng::with_seed(1));
        let mut run = |samples: u32, code: std::ops::Range<u64>| {
            let changes = (0..samples).filter(|_| settling.observe(random.u64(code.clone())));
            (changes.count(), settling.divisor())
        };
        assert_eq!(run(9_800, 0..1 << 20), (0, 1));
        assert_eq!(run(200, 0..1 << 20), (0, 3));
        assert_eq!(run(500_000, 0..1 << 20), (0, 5));
        assert_eq!(run(400, 5000..6000), (1, 1));
    }

    #[test]
    fn a_workload_that_changes_before_it_has_settled_still_counts_toward_settling() {
        let mut settling = Settling::default();
        let mut addresses = (0..DIVISORS[0].0).map(|at| u64::from(at / WINDOW) * CODE_BYTES);
        assert!(!addresses.any(|address| settling.observe(address)));
        assert_eq!(settling.divisor(), DIVISORS[0].1);
    }

    #[test]
    fn counting_starts_again_long_before_it_overflows() {
        for (count, divisor) in [(u32::MAX / 2, DIVISORS[1].1), (u32::MAX / 2 + 1, 1)] {
            let mut settling = Settling { earlier_count: count, ..Settling::default() };
            settling.earlier[0] = count;
            assert!(!(0..WINDOW).any(|_| settling.observe(0)));
            assert_eq!(settling.divisor(), divisor);
        }
    }
}
