//! What traps have shown of one module: the code that ran, and the code that they lay on.

use std::sync::Arc;
use std::time::SystemTime;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::Tests;
use super::walks::{self, Walks};
use crate::arch::address::ElfAddress;
use crate::cfg::{BlockId, EdgeId, Exit, Table};

#[derive(Clone, Debug, Default)]
pub struct Traps {
    pub facts: Arc<FxHashSet<TrapFact>>,
    /// `None` unless every process that had the module had its traps too. It goes with the table.
    pub armed: Option<Arc<Armed>>,
    /// What `--criteria` has found.
    pub walks: Arc<Walks>,
    /// With `--per-test`, the same facts by test.
    pub tests: Tests,
}

/// Proves only what came before it, since the process may crash at its next instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TrapFact {
    /// A thread hit the trap that stands for the block at this address.
    Trapped(ElfAddress),
    /// The jump at `from` led to `to`.
    Branched { from: ElfAddress, to: ElfAddress },
    /// A thread got a signal or ended here, so its block may have run in part.
    Interrupted(ElfAddress),
}

/// The code that could not have run without leaving a fact, from `since` to the recording's end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Armed {
    pub since: SystemTime,
    /// By `BlockId`.
    pub blocks: FixedBitSet,
    /// By `EdgeId`. Only branch outcomes are armed.
    pub edges: FixedBitSet,
}

impl TrapFact {
    pub fn address(self) -> ElfAddress {
        let (Self::Trapped(at) | Self::Branched { from: at, .. } | Self::Interrupted(at)) = self;
        at
    }

    /// Whether it proves all of `block`, which holds its address.
    pub fn is_of_whole_block(self, table: &Table, block: BlockId) -> bool {
        !matches!(self, Self::Interrupted(_))
            && (self.address() == table[block].start || !table[table[block].function].unsure)
    }
}

impl Armed {
    pub fn nothing(table: &Table) -> Self {
        Self {
            since: SystemTime::UNIX_EPOCH,
            blocks: FixedBitSet::with_capacity(table.blocks.len()),
            edges: FixedBitSet::with_capacity(table.successors.items().len()),
        }
    }
}

impl Traps {
    pub(super) fn has_evidence(&self) -> bool {
        self.armed.is_some() || !self.facts.is_empty()
    }

    /// Pools the traps of two recordings. Code stays armed only if it was in both.
    pub(super) fn merge(&mut self, other: Self, have_one_table: bool) {
        Arc::make_mut(&mut self.facts).extend(other.facts.iter());
        walks::merge(Arc::make_mut(&mut self.walks), &other.walks);
        for (name, test) in other.tests {
            self.tests.entry(name).or_default().merge(test);
        }
        let both = self.armed.take().zip(other.armed).filter(|_| have_one_table);
        self.armed = both.map(|(one, other)| {
            Arc::new(Armed {
                since: one.since.max(other.since),
                blocks: &one.blocks & &other.blocks,
                edges: &one.edges & &other.edges,
            })
        });
    }
}

impl Table {
    /// The edge by which the block's jump goes to `to`.
    pub fn outcome(&self, block: BlockId, to: ElfAddress) -> Option<EdgeId> {
        let mut edges = self.edges(block);
        let found = match self[block].exit {
            // The target may be a stub that stands for the edge's block.
            Exit::Branch(_) => edges.nth(usize::from(to != self[block].end())),
            _ => edges.find(|(_, next)| next.is_some_and(|next| self[next].start == to)),
        };
        found.map(|(edge, _)| edge)
    }
}
