//! The goals that proven code leads to, and where to put a probe for each.

use fixedbitset::FixedBitSet;

use super::features::{Features, Origin};
use crate::arch::address::ElfAddress;
use crate::cfg::{BlockId, EdgeId, Entrance, Exit, Table};
use crate::coverage::inference::Proof;
pub use crate::recording::Goal;

/// How many post-dominators a probe may skip ahead.
const SLIDE_LIMIT: usize = 12;

/// An edge, and the block that it leaves.
pub type Way = (BlockId, EdgeId);

impl Goal {
    pub fn block(self) -> BlockId {
        let (Self::Block(block) | Self::Jump(block)) = self;
        block
    }

    /// Whether there is still something to prove.
    pub fn is_open(self, table: &Table, proof: &Proof) -> bool {
        match self {
            Self::Block(block) => !proof.block(block).is_covered(),
            Self::Jump(block) => hides_outcome(table, proof, block),
        }
    }

    /// A hit further on proves the blocks before it too, and a hit on a jump shows where it goes.
    /// Since a call on the way may never return, not every attempt should `slide`.
    pub fn address(self, table: &Table, proof: &Proof, slide: bool) -> ElfAddress {
        let mut block = self.block();
        if table[table[block].function].unsure && !matches!(self, Self::Jump(_)) {
            return table[block].start;
        }
        for _ in 0..if slide && matches!(self, Self::Block(_)) { SLIDE_LIMIT } else { 0 } {
            let proves_it = |&later: &BlockId| table.facts(later).dominator == Some(block);
            match table.facts(block).post_dominator.filter(proves_it) {
                Some(later) if !proof.block(later).is_covered() => block = later,
                _ => break,
            }
        }
        table[block].last_instruction()
    }
}

/// Whether the block's jump has an unproven outcome that no block can prove.
fn hides_outcome(table: &Table, proof: &Proof, block: BlockId) -> bool {
    let is_hidden =
        |target: Option<BlockId>| target.is_none_or(|target| proof.block(target).is_covered());
    table.edges(block).any(|(edge, target)| !proof.edge(edge).is_covered() && is_hidden(target))
}

/// The goals that a covered block leads to. `first` says that no other block of its function has
/// been asked about.
pub fn goals_after(
    table: &Table,
    proof: &Proof,
    block: BlockId,
    first: bool,
    mut goal: impl FnMut(Goal, Features, Option<Way>),
) {
    let is_open = |block: &BlockId| !proof.block(*block).is_covered();
    for (edge, target) in table.edges(block).filter(|&(edge, _)| !proof.edge(edge).is_covered()) {
        let features = Features::of_edge(table, proof, block, edge);
        if let Some(target) = target.filter(is_open) {
            goal(Goal::Block(target), features, Some((block, edge)));
        }
        // The target may later be reached another way, which leaves this outcome hidden.
        if table[block].decides() {
            goal(Goal::Jump(block), Features::plain(Origin::Outcome), None);
        }
    }
    for mentioned in table.mentions.get(block.index()).iter().copied().filter(is_open) {
        goal(Goal::Block(mentioned), Features::of_mention(table, block, mentioned), None);
    }
    let function = &table[table[block].function];
    let is_label = |&block: &BlockId| table[block].entrance == Entrance::Side || function.unsure;
    for label in function.blocks().take_while(|_| first).filter(is_label).filter(is_open) {
        goal(Goal::Block(label), Features::plain(Origin::Label), None);
    }
}

/// The functions that have a block in scope.
pub fn functions(table: &Table, scope: &FixedBitSet) -> FixedBitSet {
    let mut functions = FixedBitSet::with_capacity(table.functions.len());
    functions.extend(scope.ones().map(|block| table.blocks[block].function.index()));
    functions
}

/// The entries of `functions` that may run although no covered block in scope leads to them.
pub fn entries(
    table: &Table,
    scope: &FixedBitSet,
    functions: &FixedBitSet,
) -> Vec<(BlockId, Features)> {
    let mut called_from_outside = FixedBitSet::with_capacity(table.functions.len());
    for block in scope.zeroes().map(|block| BlockId(block as u32)) {
        let callee = if let Exit::Call(callee) = table[block].exit { callee } else { None };
        for target in table.successors.get(block.index()).iter().chain([&callee]).flatten() {
            let function = table[*target].function;
            if function != table[block].function {
                called_from_outside.insert(function.index());
            }
        }
    }
    let entries = functions.ones().filter_map(|index| {
        let function = &table.functions[index];
        let origin = match table[function.entry()].entrance {
            Entrance::Pointer => Origin::Pointer,
            _ if called_from_outside[index] => Origin::Far,
            _ => return None,
        };
        Some((function.entry(), Features::plain(origin)))
    });
    entries.collect()
}
