//! Which function of the source each piece of a table's code came from.

use super::{BlockId, FunctionId, Line, Lists, SourceFunctionId};

/// It is empty for a module without DWARF, and in a recording of format 1.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Origins {
    pub functions: Vec<SourceFunction>,
    /// For each compiled function, what it is a copy, clone, part or instance of.
    pub compiled: Vec<Option<SourceFunctionId>>,
    /// For each block, the inlined functions that have an instruction in it, each once.
    pub inlined: Lists<Inlined>,
}

/// A function as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFunction {
    /// Only for a function that has no compiled copy to take its name from.
    pub name: Option<String>,
    /// It need not be one of the table's `lines`.
    pub declared: Line,
    /// Tells it from other functions of that line, in every module.
    pub label: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inlined {
    pub function: SourceFunctionId,
    /// Tells the function's copies inside one compiled function apart. It is kept only for blocks
    /// that end in a decision, and is otherwise 0.
    pub copy: u32,
}

impl Origins {
    pub fn of_compiled(&self, function: FunctionId) -> Option<SourceFunctionId> {
        self.compiled.get(function.index()).copied().flatten()
    }

    pub fn inlined_in(&self, block: BlockId) -> &[Inlined] {
        if self.compiled.is_empty() { &[] } else { self.inlined.get(block.index()) }
    }
}
