//! Which threads run the same code, and how much of the target's work no probe could see.
//!
//! A miss on one thread says nothing of a thread that has another job. So each function keeps the
//! set of threads that were seen in it, and a thread is *like* another if it has been seen in the
//! functions where that one spends its time.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::tuning::{
    LEAST_OVERLAP, LEAST_SIGHTINGS, OVERLAP_MEMORY, QUIET_DUTY, ROUND_FADE, UNEXPLORED_YIELD,
};

const SLOTS: usize = 128;
/// All threads that have had no probes share this slot.
const UNPROBED: usize = SLOTS - 1;

/// A set of threads, with a bit for each slot. Once the slots are used up, threads share them.
pub type ThreadSet = u128;

/// One thread, and how it stands to the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peers {
    pub own: ThreadSet,
    /// The threads whose code it runs too, itself included.
    alike: ThreadSet,
    /// All threads that work in scope, itself included.
    pub working: ThreadSet,
}

impl Peers {
    /// The threads that might run code which was seen on these, or on none so far.
    pub fn runners(&self, seen_on: ThreadSet) -> ThreadSet {
        if seen_on & self.working == 0 { self.working } else { seen_on & self.working }
    }

    /// The share of those threads that a probe on this one speaks for.
    pub fn share_of(&self, runners: ThreadSet) -> f32 {
        (runners & self.alike).count_ones() as f32 / runners.count_ones() as f32
    }
}

#[derive(Clone, Copy, Default)]
struct Work {
    nanos: u64,
    discoveries: u64,
}

#[derive(Default)]
struct Thread {
    /// `None` until it is given probes.
    slot: Option<usize>,
    has_run_with_probes: bool,
    /// What it did before that.
    unprobed: Work,
    /// Its rounds of probes and its discoveries, both fading with each round.
    recent_rounds: f32,
    recent_discoveries: f32,
    /// It slept for nearly all of its latest round.
    is_quiet: bool,
}

pub struct Threads {
    live: FxHashMap<i32, Thread>,
    slots_given: usize,
    /// The live threads that have run with probes.
    have_run: ThreadSet,
    /// `overlap[a][b]` is the share of a's recent sightings in functions that b was seen in too.
    overlap: Vec<[f32; SLOTS]>,
    sightings: [u32; SLOTS],
    all: Work,
    unprobed: Work,
}

impl Default for Threads {
    fn default() -> Self {
        Self {
            live: FxHashMap::default(),
            slots_given: 0,
            have_run: 0,
            overlap: vec![[0.0; SLOTS]; SLOTS],
            sightings: [0; SLOTS],
            all: Work::default(),
            unprobed: Work::default(),
        }
    }
}

impl Threads {
    /// The set that holds only this thread.
    pub fn set_of(&self, tid: i32) -> ThreadSet {
        1 << self.slot(tid)
    }

    fn slot(&self, tid: i32) -> usize {
        self.live.get(&tid).and_then(|thread| thread.slot).unwrap_or(UNPROBED)
    }

    /// For a thread that gets probes. Quiet threads give too few samples to show their jobs, so
    /// a quiet one speaks for none of the others until it is shown to be like them.
    pub fn peers(&mut self, tid: i32) -> Peers {
        let thread = self.live.entry(tid).or_default();
        let slot = *thread.slot.get_or_insert_with(|| {
            self.slots_given += 1;
            (self.slots_given - 1) % UNPROBED
        });
        let own = 1 << slot;
        let mut peers = Peers { own, alike: own, working: own };
        if thread.is_quiet {
            peers.working |= self.have_run;
        }
        for other in (0..SLOTS).filter(|&other| self.sightings[other] >= LEAST_SIGHTINGS) {
            peers.working |= 1 << other;
            if self.overlap[other][slot] >= LEAST_OVERLAP {
                peers.alike |= 1 << other;
            }
        }
        peers
    }

    /// The thread has run during a round of probes.
    pub fn note_probed(&mut self, tid: i32, duty: f32) {
        let Some(thread) = self.live.get_mut(&tid) else { return };
        thread.has_run_with_probes = true;
        thread.is_quiet = duty < QUIET_DUTY;
        self.have_run |= thread.slot.map_or(0, |slot| 1 << slot);
        thread.recent_rounds = thread.recent_rounds * ROUND_FADE + 1.0;
        thread.recent_discoveries *= ROUND_FADE;
        let earlier = std::mem::take(&mut thread.unprobed);
        self.unprobed.nanos -= earlier.nanos;
        self.unprobed.discoveries -= earlier.discoveries;
    }

    /// The thread was seen in a function that `seen_on` have been seen in.
    pub fn add_sighting(&mut self, tid: i32, seen_on: ThreadSet) {
        let slot = self.slot(tid);
        self.sightings[slot] = (self.sightings[slot] + 1).min(OVERLAP_MEMORY);
        let step = 1.0 / self.sightings[slot] as f32;
        for (other, overlap) in self.overlap[slot].iter_mut().enumerate() {
            let is_shared = seen_on & (1 << other) != 0;
            *overlap += step * (f32::from(is_shared) - *overlap);
        }
    }

    /// The thread has spent this much CPU time in scope, and shown this many new blocks.
    pub fn add_work(&mut self, tid: i32, nanos: u64, discoveries: u64) {
        let add = |work: &mut Work| {
            work.nanos += nanos;
            work.discoveries += discoveries;
        };
        add(&mut self.all);
        let thread = self.live.entry(tid).or_default();
        thread.recent_discoveries += discoveries as f32;
        if !thread.has_run_with_probes {
            add(&mut thread.unprobed);
            add(&mut self.unprobed);
        }
    }

    pub fn forget(&mut self, tid: i32) {
        self.have_run &= !self.set_of(tid);
        self.live.remove(&tid);
    }

    /// Whether some thread still shows new code in most of its rounds. One that seldom runs can
    /// afford few of them, and so stays unexplored long after the others.
    pub fn has_unexplored_thread(&self) -> bool {
        // The extra rounds keep a single lucky hit from counting.
        self.live
            .values()
            .any(|it| it.recent_discoveries > UNEXPLORED_YIELD * (it.recent_rounds + 4.0))
    }

    /// The CPU time of all threads in scope.
    pub fn time_in_scope(&self) -> Duration {
        Duration::from_nanos(self.all.nanos)
    }

    /// The share of that time, or of the discoveries if that is more, on threads without probes.
    pub fn unprobed_share(&self) -> f32 {
        let of_time = self.unprobed.nanos as f32 / self.all.nanos.max(1) as f32;
        of_time.max(self.unprobed.discoveries as f32 / self.all.discoveries.max(1) as f32)
    }
}
