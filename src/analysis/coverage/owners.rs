//! Which source function a module's blocks and lines belong to.

use super::ModuleCoverage;
use crate::cfg::{BlockId, FunctionId, Line, LineId, SourceFunctionId, Table};

/// A function of the source, as one module knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    Declared(SourceFunctionId),
    /// A compiled function of which the debug info says nothing, so it stands for itself.
    Undeclared(FunctionId),
}

impl ModuleCoverage {
    /// What a compiled function is a copy of, as an index into `Coverage::functions`.
    pub fn function_of(&self, compiled: FunctionId) -> Option<usize> {
        self.owners.get(&Owner::of_compiled(&self.table, compiled)).copied()
    }

    /// Likewise the function whose text holds the block's last instruction, such as its call.
    pub fn function_ending(&self, block: BlockId) -> Option<usize> {
        self.owners.get(&Owner::of_line(&self.table, block, self.table[block].line?)).copied()
    }
}

impl Owner {
    pub fn of_compiled(table: &Table, function: FunctionId) -> Self {
        table.origins.of_compiled(function).map_or(Self::Undeclared(function), Self::Declared)
    }

    /// All that have code in the block: the compiled function, and those inlined into it.
    pub fn all_in(table: &Table, block: BlockId) -> impl Iterator<Item = Self> {
        let compiled = Self::of_compiled(table, table[block].function);
        let inlined = table.origins.inlined_in(block).iter().map(|it| Self::Declared(it.function));
        [compiled].into_iter().chain(inlined.filter(move |&owner| owner != compiled))
    }

    /// The function whose text holds a line that has code in the block.
    pub fn of_line(table: &Table, block: BlockId, line: LineId) -> Self {
        let declared = Self::all_in(table, block).map(|it| (it.declared_before(table, line), it));
        let nearest = declared.filter(|(number, _)| number.is_some()).max();
        nearest.map_or(Self::of_compiled(table, table[block].function), |(_, owner)| owner)
    }

    /// The functions whose text holds a line, each with its blocks among those of the line, in
    /// order. There are several only if one line declares them all, as through a macro.
    pub fn share_line(
        table: &Table,
        line: LineId,
        blocks: &[BlockId],
        shares: &mut Vec<(Self, BlockId)>,
    ) {
        shares.clear();
        let all = || {
            blocks.iter().flat_map(|&block| Self::all_in(table, block).map(move |it| (it, block)))
        };
        let declared = |&(owner, _): &(Self, BlockId)| owner.declared_before(table, line);
        let nearest = all().filter_map(|share| declared(&share)).max();
        if nearest.is_some() {
            shares.extend(all().filter(|share| declared(share) == nearest));
        } else {
            shares.extend(
                blocks
                    .iter()
                    .map(|&block| (Self::of_compiled(table, table[block].function), block)),
            );
        }
        shares.sort_unstable();
    }

    pub fn declared(self, table: &Table) -> Option<Line> {
        match self {
            Self::Declared(id) => Some(table.origins.functions[id.index()].declared),
            Self::Undeclared(_) => None,
        }
    }

    /// Which of its copies in the compiled function a deciding block is in, unless it is that function.
    pub fn inlined_copy(self, table: &Table, block: BlockId) -> Option<u32> {
        let mut inlined = table.origins.inlined_in(block).iter();
        inlined.find(|it| Self::Declared(it.function) == self).map(|it| it.copy)
    }

    /// The line of its declaration, if that is in the same file as `line` and no later.
    fn declared_before(self, table: &Table, line: LineId) -> Option<u32> {
        let Line { file, number } = table[line];
        let declared = self.declared(table).filter(|it| it.file == file && it.number <= number);
        declared.map(|declared| declared.number)
    }
}
