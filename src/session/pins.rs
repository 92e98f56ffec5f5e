//! The probes that stay in place on one thread, for watches.

use std::io;

use super::watches::Spot;
use crate::arch::address::RuntimeAddress;
use crate::capture::{MAX_STACK_BYTES, Sample};
use crate::probe::{Bank, Breakpoint, Request};

/// A spot, and where the thread's process has it.
pub type Pin = (Spot, RuntimeAddress);

#[derive(Default)]
pub struct Pins {
    probes: Vec<(Pin, Breakpoint)>,
    /// Each watch of which all addresses are pinned, and since when.
    pub watching: Vec<(usize, u64)>,
}

impl Pins {
    pub fn count(&self) -> usize {
        self.probes.len()
    }

    pub fn are(&self, pins: &[Pin]) -> bool {
        self.count() == pins.len() && pins.iter().all(|pin| self.has(pin))
    }

    pub fn caught(&self, hit: &Sample) -> bool {
        self.probes.iter().any(|&((_, address), _)| hit.registers.ip() == Some(address))
    }

    /// Pins exactly these. The moving probes must have made room.
    pub fn set(&mut self, pins: &[Pin], bank: &Bank) -> io::Result<()> {
        self.probes.retain(|(pin, _)| pins.contains(pin));
        for &pin @ (_, address) in pins {
            if !self.has(&pin) {
                let request = Request { address, passes: 1, stack_bytes: MAX_STACK_BYTES };
                self.probes.push((pin, bank.pin(request)?));
            }
        }
        Ok(())
    }

    /// `all` are the pins of every watch, in order of watch.
    pub fn note_watching(&mut self, now: u64, all: &[Pin]) {
        let watches = all.chunk_by(|a, b| a.0.watch == b.0.watch);
        let whole = watches.filter(|pins| pins.iter().all(|pin| self.has(pin)));
        let since = |watch| self.watching.iter().copied().find(|&(known, _)| known == watch);
        let whole = whole.map(|pins| pins[0].0.watch);
        self.watching = whole.map(|watch| since(watch).unwrap_or((watch, now))).collect();
    }

    fn has(&self, pin: &Pin) -> bool {
        self.probes.iter().any(|(own, _)| own == pin)
    }
}
