//! Chooses the traps that together show every block and branch outcome that runs. Makes no
//! system call.
//!
//! A trap lies on a block's last instruction, so its hit proves the whole block even if the
//! process crashes next. A block that ends in a jump needs none if each successor can only be
//! entered from it: their hits prove it. An outcome whose target has other ways in is *shared*, and
//! needs a detour or a watched jump.

mod detour;
#[cfg(test)]
mod tests;

use fixedbitset::FixedBitSet;
use serde::{Deserialize, Serialize};

use crate::arch::{self, address::ElfAddress};
use crate::cfg::{BlockId, EdgeId, Entrance, Exit, FunctionId, Table};
use crate::recording::{Armed, TrapFact};
use detour::Padding;

/// The bytes of a module from an address to the end of its segment.
pub type Code<'a> = &'a dyn Fn(ElfAddress) -> &'a [u8];

/// One trap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Site {
    pub address: ElfAddress,
    /// The byte that the trap replaces.
    pub original: u8,
    pub kind: SiteKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SiteKind {
    /// Is lifted at its first hit. `length` is that of the instruction, or 0 if it is not known.
    Once { length: u8 },
    /// Stays on a jump until it has gone to each of the `targets`.
    Jump { code: Box<[u8]>, targets: Box<[ElfAddress]> },
    /// Lies in padding, to which one outcome of a jump is diverted.
    Detour(Detour),
}

/// A change of one byte in a conditional jump's displacement. Passes that do not take the jump
/// cost nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Detour {
    pub jump: ElfAddress,
    /// Where the jump really leads.
    pub target: ElfAddress,
    pub edit: Edit,
}

/// One byte of code, as the file has it and as it is while armed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    pub address: ElfAddress,
    pub original: u8,
    pub planted: u8,
}

/// What the provider of the traps can do.
#[derive(Clone, Copy)]
pub struct Abilities {
    pub detours: bool,
    /// Whether a trap may lie on the instruction at the start of these bytes.
    pub accepts: fn(&[u8]) -> bool,
}

pub struct Plan {
    /// In order of address.
    pub sites: Vec<Site>,
    /// The code that cannot run without a hit.
    pub armed: Armed,
}

impl Site {
    pub fn edit(&self) -> Edit {
        Edit { address: self.address, original: self.original, planted: arch::BREAKPOINT_BYTE }
    }

    /// The change to a detour's jump.
    pub fn diversion(&self) -> Option<Edit> {
        match self.kind {
            SiteKind::Detour(detour) => Some(detour.edit),
            _ => None,
        }
    }

    /// What a hit proves by itself. A watched jump also shows where it went.
    pub fn fact(&self) -> TrapFact {
        match self.kind {
            SiteKind::Detour(Detour { jump, target, .. }) => {
                TrapFact::Branched { from: jump, to: target }
            }
            _ => TrapFact::Trapped(self.address),
        }
    }
}

impl Plan {
    /// Covers the `functions` whole, by their ids, and those that have a `watched` address. The
    /// block of such an address always gets a trap of its own.
    pub fn new<'a>(
        table: &'a Table,
        code: Code<'a>,
        functions: &FixedBitSet,
        watched: &[ElfAddress],
        abilities: Abilities,
    ) -> Self {
        let watched = Vec::from_iter(watched.iter().filter_map(|&at| table.block_at(at)));
        let mut functions = functions.clone();
        functions.extend(watched.iter().map(|&block| table[block].function.index()));
        let mut planner = Planner {
            watched,
            table,
            code,
            abilities,
            ways_in: ways_in(table),
            trappable: FixedBitSet::with_capacity(table.blocks.len()),
            padding: abilities.detours.then(|| Padding::find(table, code)),
            plan: Self { sites: Vec::new(), armed: Armed::nothing(table) },
        };
        for function in functions.ones() {
            planner.add_function(FunctionId(function as u32));
        }
        planner.plan.sites.sort_by_key(|site| site.address);
        planner.plan
    }
}

/// For each block, how many edges and entrances lead to it, up to 255.
fn ways_in(table: &Table) -> Vec<u8> {
    let entrances = table.blocks.iter().map(|block| u8::from(block.entrance != Entrance::None));
    let mut ways: Vec<u8> = entrances.collect();
    for target in table.successors.items().iter().flatten() {
        ways[target.index()] = ways[target.index()].saturating_add(1);
    }
    ways
}

struct Planner<'a> {
    table: &'a Table,
    code: Code<'a>,
    abilities: Abilities,
    watched: Vec<BlockId>,
    ways_in: Vec<u8>,
    trappable: FixedBitSet,
    padding: Option<Padding>,
    plan: Plan,
}

impl Planner<'_> {
    fn add_function(&mut self, id: FunctionId) {
        self.mark_trappable(id);
        let function = &self.table[id];
        for block in function.blocks() {
            if !self.trappable[block.index()] {
                continue;
            }
            let is_noticed = self.table[block].decides() && self.add_outcomes(block);
            let start = self.table[block].start;
            let is_armed = if function.unsure {
                // Such a block may be entered in the middle, so only its start proves all of it.
                self.is_latest_site(start) || self.add_once(start, 0)
            } else if self.watched.contains(&block) {
                self.is_latest_site(self.table[block].last_instruction()) || self.add_end(block)
            } else {
                is_noticed || self.add_end(block)
            };
            self.plan.armed.blocks.set(block.index(), is_armed);
        }
    }

    fn is_latest_site(&self, address: ElfAddress) -> bool {
        self.plan.sites.last().is_some_and(|site| site.address == address)
    }

    /// Marks the blocks that are surely code. Hand-written assembly keeps data among its
    /// instructions, which shows as a block with no line that only a stray address leads to.
    fn mark_trappable(&mut self, id: FunctionId) {
        let (table, function) = (self.table, &self.table[id]);
        let jumps_anywhere = function.blocks().any(|block| table[block].exit == Exit::Indirect);
        let is_root = |block: &BlockId| match table[*block].entrance {
            Entrance::None => false,
            Entrance::Side => {
                let before = block.index().checked_sub(1).map(|index| table.blocks[index].exit);
                jumps_anywhere
                    || !table.statements.get(block.index()).is_empty()
                    || matches!(before, Some(Exit::Call(_)))
            }
            _ => true,
        };
        let mut pending: Vec<BlockId> = function.blocks().filter(is_root).collect();
        pending.push(function.entry());
        while let Some(block) = pending.pop() {
            if table[block].function == id && !self.trappable.put(block.index()) {
                pending.extend(table.successors.get(block.index()).iter().flatten());
            }
        }
    }

    /// Arms the outcomes of a block's jump. Returns whether the block cannot run unnoticed then.
    fn add_outcomes(&mut self, block: BlockId) -> bool {
        let (table, jump) = (self.table, self.table[block].last_instruction());
        let code = (self.code)(jump).get(..usize::from(table[block].last)).unwrap_or_default();
        let conditional = arch::conditional_jump(code, jump);
        let can_watch = (self.abilities.accepts)(code)
            && match &conditional {
                // The two outcomes of a jump to the next instruction cannot be told apart.
                Some(conditional) => conditional.target != table[block].end(),
                None => table[block].exit == Exit::Switch,
            };
        let (mut targets, mut is_complete) = (Vec::new(), true);
        for (position, (edge, next)) in table.edges(block).enumerate() {
            let taken = conditional.as_ref().filter(|_| position == 1);
            let target = taken.map(|taken| taken.target).or(next.map(|next| table[next].start));
            let is_armed = if self.is_only_way_in(block, edge) {
                true
            } else if can_watch && let Some(target) = target {
                let detour =
                    taken.and_then(|taken| self.padding.as_mut()?.divert(jump, taken, self.code));
                match detour {
                    Some(site) => self.plan.sites.push(site),
                    None => targets.push(target),
                }
                true
            } else {
                false
            };
            self.plan.armed.edges.set(edge.index(), is_armed);
            is_complete &= is_armed;
        }
        if targets.is_empty() {
            // A jump table that was misread could lead to a block that is not among its cases.
            return is_complete && conditional.is_some();
        }
        let kind = SiteKind::Jump { code: code.into(), targets: targets.into() };
        self.plan.sites.push(Site { address: jump, original: code[0], kind });
        true
    }

    /// Whether a hit in the edge's target proves the edge.
    fn is_only_way_in(&self, block: BlockId, edge: EdgeId) -> bool {
        let function = self.table[block].function;
        self.table.target(edge).is_some_and(|next| {
            self.ways_in[next.index()] == 1
                && self.table[next].function == function
                && !self.table[function].unsure
                && self.latest_place(next).is_some()
        })
    }

    fn add_end(&mut self, block: BlockId) -> bool {
        let last = (self.table[block].last_instruction(), self.table[block].last);
        self.latest_place(block).is_some_and(|address| {
            self.add_once(address, if address == last.0 { last.1 } else { 0 })
        })
    }

    /// The last of the block's instructions that can have a trap.
    fn latest_place(&self, block: BlockId) -> Option<ElfAddress> {
        let block = &self.table[block];
        if self.accepts(block.last_instruction()) {
            return Some(block.last_instruction());
        }
        let bytes = (self.code)(block.start).get(..block.size as usize)?;
        let starts = arch::scan(bytes, block.start, &(block.start..block.start)).starts;
        starts.ones().rev().map(|offset| block.start + offset as u64).find(|&at| self.accepts(at))
    }

    fn add_once(&mut self, address: ElfAddress, length: u8) -> bool {
        let is_accepted = self.accepts(address);
        if is_accepted {
            let original = (self.code)(address)[0];
            self.plan.sites.push(Site { address, original, kind: SiteKind::Once { length } });
        }
        is_accepted
    }

    /// The program's own traps are left to it.
    fn accepts(&self, address: ElfAddress) -> bool {
        let code = (self.code)(address);
        code.first().is_some_and(|&byte| byte != arch::BREAKPOINT_BYTE)
            && (self.abilities.accepts)(code)
    }
}
