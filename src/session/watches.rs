//! The places that are being watched, and how they share a thread's debug registers.

use super::place::{self, Found};
use crate::address::ElfAddress;
use crate::probe::REGISTERS;
use crate::recording::{Module, ModuleIndex, Watch};

/// One address of a watched place. `watch` is an index into `Run::watches`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spot {
    pub watch: usize,
    pub module: ModuleIndex,
    pub address: ElfAddress,
}

#[derive(Default)]
pub struct Watches {
    /// Those of the places that have not been hit, in order of watch.
    spots: Vec<Spot>,
    /// For each watch, why it might have no address.
    hints: Vec<Option<String>>,
    turn: usize,
}

impl Watches {
    pub fn add(&mut self, place: String, watches: &mut Vec<Watch>) -> usize {
        watches.push(Watch { place, addresses: 0, hit: None, watched: Vec::new(), problem: None });
        self.hints.push(None);
        watches.len() - 1
    }

    pub fn found(
        &mut self,
        watch: usize,
        module: ModuleIndex,
        found: &Found,
        watches: &mut [Watch],
    ) {
        watches[watch].addresses += found.addresses.len() as u32;
        if watches[watch].hit.is_none() {
            self.spots.extend(found.addresses.iter().map(|&address| Spot {
                watch,
                module,
                address,
            }));
            self.spots.sort_by_key(|spot| spot.watch);
        }
        self.hints[watch] = self.hints[watch].take().or_else(|| found.hint.clone());
    }

    pub fn remove(&mut self, watch: usize) {
        self.spots.retain(|spot| spot.watch != watch);
    }

    pub fn all(&self) -> &[Spot] {
        &self.spots
    }

    /// The spots to watch now. If there are more than registers, each call gives the next few.
    pub fn next_turn(&mut self) -> Vec<Spot> {
        if self.spots.len() <= REGISTERS {
            return self.spots.clone();
        }
        self.turn = (self.turn + REGISTERS) % self.spots.len();
        self.spots.iter().cycle().skip(self.turn).take(REGISTERS).copied().collect()
    }

    /// Says of each place what keeps it from being watched. Call it when no lookup is under way.
    pub fn explain(&self, watches: &mut [Watch], modules: &[Module], obstacle: Option<&str>) {
        let searched: Vec<&str> = modules
            .iter()
            .filter(|module| module.table.is_some())
            .map(Module::name)
            .take(6)
            .collect();
        let searched =
            if searched.is_empty() { "the target".to_owned() } else { searched.join(", ") };
        for (watch, hint) in watches.iter_mut().zip(&self.hints) {
            watch.problem = if watch.hit.is_some() {
                None
            } else if watch.addresses == 0 {
                Some(hint.clone().unwrap_or_else(|| place::absence(&watch.place, &searched)))
            } else if obstacle.is_none() && self.spots.len() > REGISTERS {
                let count = self.spots.len();
                Some(format!(
                    "{count} watched addresses take turns on {REGISTERS} debug registers, so a run may be missed"
                ))
            } else {
                obstacle.map(str::to_owned)
            };
        }
    }
}
