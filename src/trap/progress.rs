//! Which of a module's traps have done their work. Processes share this, so that code is found
//! once however many of them run it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::walks::Tracing;
use super::{Site, SiteKind};
use crate::arch::address::ElfAddress;
use crate::coverage::criteria::Checker;
use crate::recording::TrapFact;

/// The most hits for which a jump that keeps missing an outcome is watched. Busy jumps share them.
pub const MOST_HITS: u32 = 1 << 13;
/// A module with more watched jumps than this gets a smaller share, down to a quarter, as a large
/// program has hundreds of busy ones.
const FEW_JUMPS: usize = 256;

/// How many jumps of all modules are busy and still watched, or were given up.
#[derive(Clone, Default)]
pub struct BusyJumps(Arc<AtomicU32>);

#[derive(Default)]
pub struct Progress {
    /// No jump is watched for fewer hits. One that has had so many is *busy*.
    least_hits: u32,
    shared_hits: u32,
    busy: BusyJumps,
    /// Sites that need no trap any more, by index, in the order in which they got so.
    finished: Vec<u32>,
    is_finished: FixedBitSet,
    reported: FxHashSet<TrapFact>,
    jumps: FxHashMap<u32, Watched>,
    functions: Vec<Option<Box<Followed>>>,
}

/// A function whose calls are traced for `--criteria`.
pub struct Followed {
    pub checker: Checker,
    /// Hits since the last one that showed something new, each by its `Passed::weight`.
    pub idle_hits: u32,
    pub is_over: bool,
}

struct Watched {
    hits: u32,
    missing: Vec<ElfAddress>,
}

/// What becomes of a watched jump after a hit.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Stays,
    Complete,
    GivenUp { missing: Vec<ElfAddress>, hits: u32 },
}

impl Progress {
    pub fn new(sites: &[Site], least_hits: u32, busy: BusyJumps) -> Self {
        let jumps = sites.iter().filter(|site| matches!(site.kind, SiteKind::Jump { .. })).count();
        let shared_hits = MOST_HITS / jumps.div_ceil(FEW_JUMPS).clamp(1, 4) as u32;
        Self { least_hits, shared_hits, busy, ..Self::default() }
    }

    /// For an index into `Tracing::functions`.
    #[inline]
    pub fn followed(&mut self, function: usize, tracing: &Tracing) -> &mut Followed {
        if self.functions.is_empty() {
            self.functions.resize_with(tracing.functions.len(), || None);
        }
        self.functions[function].get_or_insert_with(|| {
            let listed = &tracing.functions[function];
            let checker = Checker::new(listed.graph.clone(), tracing.asked, listed.sees_calls);
            Box::new(Followed { checker, idle_hits: 0, is_over: false })
        })
    }

    pub fn finished(&self) -> &[u32] {
        &self.finished
    }

    pub fn is_finished(&self, site: usize) -> bool {
        self.is_finished.contains(site)
    }

    pub fn finish(&mut self, site: usize) {
        if !self.is_finished(site) {
            self.is_finished.grow_and_insert(site);
            self.finished.push(site as u32);
        }
    }

    /// Whether the fact has yet to be reported. From now on it has been.
    pub fn is_news(&mut self, fact: TrapFact) -> bool {
        self.reported.insert(fact)
    }

    /// Ends the watch on a jump whose target cannot be known.
    pub fn give_up(&self, site: usize, targets: &[ElfAddress]) -> Verdict {
        let jump = self.jumps.get(&(site as u32));
        let missing = jump.map_or(targets, |jump| &jump.missing).to_vec();
        Verdict::GivenUp { missing, hits: jump.map_or(0, |jump| jump.hits) }
    }

    /// Notes that the jump at a site, which is watched for `targets`, went to `to`.
    pub fn jumped(&mut self, site: usize, targets: &[ElfAddress], to: ElfAddress) -> Verdict {
        let fresh = || Watched { hits: 0, missing: targets.to_vec() };
        let jump = self.jumps.entry(site as u32).or_insert_with(fresh);
        jump.missing.retain(|&target| target != to);
        jump.hits += 1;
        let BusyJumps(busy) = &self.busy;
        busy.fetch_add(u32::from(jump.hits == self.least_hits), Relaxed);
        let is_busy = jump.hits >= self.least_hits;
        if jump.missing.is_empty() {
            busy.fetch_sub(u32::from(is_busy), Relaxed);
            Verdict::Complete
        } else if is_busy && jump.hits >= self.shared_hits / busy.load(Relaxed) {
            Verdict::GivenUp { missing: jump.missing.clone(), hits: jump.hits }
        } else {
            Verdict::Stays
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEAST_HITS: u32 = 16;
    const TARGETS: [ElfAddress; 2] = [ElfAddress(1), ElfAddress(2)];

    #[test]
    fn a_jump_stays_until_it_has_gone_everywhere() {
        let mut progress = Progress::new(&[], LEAST_HITS, BusyJumps::default());
        let verdicts = [0, 0, 1].map(|to| progress.jumped(7, &TARGETS, TARGETS[to]));
        assert_eq!(verdicts, [Verdict::Stays, Verdict::Stays, Verdict::Complete]);
    }

    #[test]
    fn each_jump_that_is_given_up_leaves_the_next_fewer_hits() {
        let mut progress = Progress::new(&[], LEAST_HITS, BusyJumps::default());
        let mut hits_of = |site| {
            let mut verdicts =
                std::iter::repeat_with(|| progress.jumped(site, &TARGETS, TARGETS[0]));
            1 + verdicts.position(|verdict| verdict != Verdict::Stays).unwrap() as u32
        };
        let hits: Vec<u32> = (0..2000).map(&mut hits_of).collect();
        assert_eq!([hits[0], hits[1], hits[1999]], [MOST_HITS, MOST_HITS / 2, LEAST_HITS]);
    }
}
