//! A piece of code that the user wants all probes on.

use fixedbitset::FixedBitSet;

use crate::cfg::{BlockId, FileId, FunctionId, Table};
use crate::recording::ModuleIndex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Focus {
    File(ModuleIndex, FileId),
    Function(ModuleIndex, FunctionId),
}

impl Focus {
    /// The blocks of a module that are in focus.
    pub fn blocks(self, module: ModuleIndex, table: &Table) -> FixedBitSet {
        let is_inside = |&block: &BlockId| match self {
            Self::Function(owner, function) => owner == module && table[block].function == function,
            Self::File(owner, file) => {
                let mut lines = table[block].line.iter().chain(table.statements.get(block.index()));
                owner == module && lines.any(|&line| table[line].file == file)
            }
        };
        let mut blocks = FixedBitSet::with_capacity(table.blocks.len());
        blocks.extend(table.block_ids().filter(is_inside).map(BlockId::index));
        blocks
    }
}
