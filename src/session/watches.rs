//! The places that are being watched, and how they share a thread's debug registers.

use std::sync::Arc;

use super::place::{self, Found};
use crate::arch::address::ElfAddress;
use crate::capture::Sample;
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
    /// Hits that may yet turn out to lie in other code.
    suspects: Vec<(usize, Arc<Sample>)>,
    turn: usize,
    /// Threads that ended without having been watched, and live ones that are not watched.
    pub missed: usize,
    pub bare: usize,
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

    /// Keeps a hit if it is on a watched place.
    pub fn suspect(&mut self, code: (ModuleIndex, ElfAddress), hit: Sample) {
        let (hit, spots) =
            (Arc::new(hit), self.spots.iter().filter(|spot| (spot.module, spot.address) == code));
        self.suspects.extend(spots.map(|spot| (spot.watch, hit.clone())));
    }

    /// Forgets the kept hits of a process.
    pub fn doubt(&mut self, pid: i32) {
        self.suspects.retain(|(_, hit)| hit.task.pid != pid);
    }

    /// Ends the watches that have a sure hit, and returns those hits, oldest first.
    pub fn confirm(&mut self, is_sure: impl Fn(&Sample) -> bool) -> Vec<(usize, Arc<Sample>)> {
        let mut hits: Vec<_> = self.suspects.extract_if(.., |(_, hit)| is_sure(hit)).collect();
        hits.sort_by_key(|(_, hit)| hit.time);
        self.spots.retain(|spot| hits.iter().all(|&(watch, _)| watch != spot.watch));
        hits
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
            } else if obstacle.is_none() && self.missed + self.bare > 0 {
                let count = self.missed + self.bare;
                Some(format!(
                    "{count} of the threads ended too soon to be watched or were too many, so a run may be missed"
                ))
            } else {
                obstacle.map(str::to_owned)
            };
        }
    }
}
