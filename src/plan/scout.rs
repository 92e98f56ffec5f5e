//! Chooses words of a thread's stack to watch for writes.
//!
//! A thread that is mostly idle gives few timer samples, and a probe on rare code waits long for its
//! hit. But all code writes to the stack, each call path at its own depths. So a watch on one word
//! samples whatever runs there next, and the kernel ends it after a set number of hits. Words that
//! only rare paths reach show the most new code, and are chosen again.

use super::planner::knob;
use crate::address::RuntimeAddress;

const WORD: u64 = 8;
const MOST_WORDS: usize = 512;

pub struct Scout {
    words: Vec<Word>,
    /// The word being watched, and for how many rounds it has been.
    current: Option<(RuntimeAddress, u32)>,
    /// Recent new blocks and hits, on all words.
    recent: (f32, f32),
    random: fastrand::Rng,
}

struct Word {
    address: RuntimeAddress,
    /// Its recent new blocks, and what it has cost, in hits.
    found: f32,
    spent: f32,
}

impl Default for Scout {
    fn default() -> Self {
        Self { words: Vec::new(), current: None, recent: (20.0, 100.0), random: fastrand::Rng::with_seed(0) }
    }
}

impl Scout {
    /// New code was found with this stack pointer. The word below it is written by each call from there.
    pub fn suggest(&mut self, sp: RuntimeAddress) {
        let address = RuntimeAddress(sp.0 & !(WORD - 1)) - WORD * self.random.u64(1..=knob("DEPTH", 1.0) as u64);
        if self.words.iter().all(|word| word.address != address) {
            if self.words.len() == MOST_WORDS {
                self.words.swap_remove(self.random.usize(..MOST_WORDS));
            }
            self.words.push(Word { address, found: 0.0, spent: 0.0 });
        }
    }

    /// Ends a round in which the watched word was hit so often, and showed so many new blocks.
    pub fn settle(&mut self, hits: u32, found: u32) {
        let Some((address, rounds)) = &mut self.current else { return };
        *rounds += 1;
        let fade = (-(hits as f32) / 2000.0).exp();
        self.recent = (self.recent.0 * fade + found as f32, self.recent.1 * fade + hits as f32);
        if let Some(word) = self.words.iter_mut().find(|word| word.address == *address) {
            let fade = (-(hits as f32) / knob("FADE", 100.0)).exp();
            (word.found, word.spent) = (word.found * fade + found as f32, word.spent * fade + hits as f32 + knob("RENT", 1.0));
        }
        if hits > 0 || *rounds >= knob("AGE", 8.0) as u32 {
            self.current = None;
        }
    }

    /// The word to watch in the next round, if any is worth a register.
    pub fn next(&mut self) -> Option<RuntimeAddress> {
        let usual = self.recent.0 / self.recent.1;
        if self.current.is_none() && !self.words.is_empty() {
            let worth = |word: &&Word| (word.found + usual * knob("PRIOR", 20.0)) / (word.spent + knob("PRIOR", 20.0));
            let draws = (0..knob("DRAWS", 8.0) as usize).map(|_| &self.words[self.random.usize(..self.words.len())]);
            self.current = draws.max_by(|a, b| worth(a).total_cmp(&worth(b))).map(|word| (word.address, 0));
        }
        self.current.map(|(address, _)| address)
    }
}
