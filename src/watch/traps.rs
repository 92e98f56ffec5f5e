//! Watches under `--exact`. A trap misses no run of its block, while a probe may. But it gives no
//! stack, so the probes stay, and the earlier of the two hits is kept.

use super::{Hit, Spot, Watches};
use crate::arch::address::{ElfAddress, RuntimeAddress};
use crate::cfg::Table;
use crate::os::process::Task;
use crate::recording::{Module, ModuleIndex, TrapFact};
use crate::unwind::{Kind, Step, Unwound};

impl<P> Watches<P> {
    /// The watched addresses of a module, each of whose blocks needs a trap of its own.
    pub fn addresses(&self, module: ModuleIndex) -> Vec<ElfAddress> {
        self.spots.iter().filter(|spot| spot.module == module).map(|spot| spot.address).collect()
    }

    /// Ends the watches whose place a trap shows to have run by `time`, and returns their hits.
    pub fn trapped(
        &mut self,
        (task, time): (Task, u64),
        (module, table): (ModuleIndex, &Table),
        fact: TrapFact,
    ) -> Vec<Hit> {
        let has_run = |spot: &&Spot| spot.module == module && proves(table, fact, spot.address);
        let hit = |spot: &Spot| {
            let code = Some((module, spot.address));
            // A frame in a module is known by `code` alone.
            let step = Step { address: RuntimeAddress(0), code, kind: Kind::Sampled, proven: true };
            let stack = Unwound { steps: vec![step], is_whole: false };
            Hit { watch: spot.watch, task, time, stack, is_in_program: true, armed_at: 0 }
        };
        let hits = Vec::from_iter(self.spots.iter().filter(has_run).map(hit));
        self.end(&hits);
        hits
    }

    /// Whether the place cannot run without a trap's hit.
    pub(super) fn is_trapped(&self, watch: usize, modules: &[Module]) -> bool {
        let is_armed = |spot: &Spot| {
            let module = modules.get(spot.module.index())?;
            let (table, armed) = (module.table.as_deref()?, module.traps.armed.as_deref()?);
            let block = table.block_at(spot.address)?;
            Some(armed.blocks[block.index()] && !table[table[block].function].unsure)
        };
        let mut spots = self.spots.iter().filter(|spot| spot.watch == watch);
        watch < self.with_traps && spots.all(|spot| is_armed(spot) == Some(true))
    }
}

/// Only a fact in the same block counts: the blocks that lead there may have run before the watch.
fn proves(table: &Table, fact: TrapFact, watched: ElfAddress) -> bool {
    let Some(block) = table.block_at(fact.address()) else { return false };
    let has_passed = match fact {
        TrapFact::Interrupted(at) => watched < at && !table[table[block].function].unsure,
        _ => fact.is_of_whole_block(table, block),
    };
    has_passed && table.block_at(watched) == Some(block)
}
