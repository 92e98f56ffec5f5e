//! The immutable description of one module's code: blocks, edges, functions and lines.

mod build;
mod flow;
mod ids;
mod lists;
mod origins;

use std::ops::Range;
use std::sync::OnceLock;

pub use build::build;
pub use flow::{Facts, Flow};
pub use ids::{BlockId, EdgeId, FileId, FunctionId, LineId, SourceFunctionId};
pub use lists::Lists;
pub use origins::{Inlined, Origins, SourceFunction};

use crate::arch::Test;
use crate::arch::address::ElfAddress;

#[derive(Debug, Default)]
pub struct Table {
    /// In order of address, without overlap. Padding belongs to no block.
    pub blocks: Vec<Block>,
    /// Where each block may go next; `None` is outside the module. An item's index is its `EdgeId`.
    pub successors: Lists<Option<BlockId>>,
    /// For each block, code that it may lead to without an edge: functions whose address it takes,
    /// and its landing pad. These guide probes and prove nothing.
    pub mentions: Lists<BlockId>,
    /// For each block, the lines that have an `is_stmt` row in it, each once, in order of address.
    pub statements: Lists<LineId>,
    pub functions: Vec<Function>,
    /// Sorted, each once. A line that is in no block's `statements` counts toward no total.
    pub lines: Vec<Line>,
    /// Source paths, sorted, each once.
    pub files: Vec<String>,
    pub origins: Origins,
    /// By `FunctionId`. It is empty in a recording of format 1.
    pub referrers: Vec<Referrer>,
    pub flows: FlowCache,
    /// Its bytes in a recording file, kept since a long run saves it again and again.
    pub packed: OnceLock<Box<[u8]>>,
}

/// A run of instructions that is entered at its start and left at its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub start: ElfAddress,
    pub size: u32,
    /// The length of the last instruction.
    pub last: u8,
    pub entrance: Entrance,
    pub exit: Exit,
    pub function: FunctionId,
    /// The line of the last instruction, to which the block's branch belongs.
    pub line: Option<LineId>,
}

/// How control can come into a block, besides the edges of its own function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entrance {
    None,
    /// A function's entry, reached by direct calls as far as is known.
    Called,
    /// A function's entry whose address is taken or exported.
    Pointer,
    LandingPad,
    /// Any other way in: a computed goto, a jump from another function, or one that is unknown.
    Side,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Falls or jumps to its one successor. A successor in another function is a tail call.
    Next,
    /// A conditional jump. Its successors are the block after it, then the jump's target.
    Branch(Test),
    /// A jump table. Each successor is one case.
    Switch,
    /// The one successor is the return site; there is none if the callee never returns. The callee
    /// is known only if nothing can replace it at run time.
    Call(Option<BlockId>),
    /// A system call or trap. The one successor, if any, is the block after it.
    Kernel,
    Return,
    /// A jump through a pointer, to a function or to a block with a `Side` entrance.
    Indirect,
}

/// What may lead to a function, besides its module's own code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Referrer {
    None,
    /// Only the dynamic symbol table.
    Export,
    /// A pointer in data, as in a table of handlers or of virtual functions.
    Data,
    /// The kernel, which starts the program here.
    EntryPoint,
    /// The loader, which calls it when the module is loaded.
    Constructor,
}

/// A function as it was compiled, with its cold parts and whatever was inlined into it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// Demangled.
    pub name: String,
    /// Runs of `Table::blocks`, none empty. The first block of the first run is the entry.
    pub parts: Vec<Range<u32>>,
    pub line: Option<LineId>,
    /// Its graph may lack edges, so its blocks may be entered anywhere, even in the middle.
    pub unsure: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Line {
    pub file: FileId,
    /// From 1.
    pub number: u32,
}

/// Each function's `Flow`, worked out when first needed.
#[derive(Debug, Default)]
pub struct FlowCache(OnceLock<Box<[OnceLock<Box<Flow>>]>>);

impl Block {
    pub fn end(&self) -> ElfAddress {
        self.start + u64::from(self.size)
    }

    pub fn last_instruction(&self) -> ElfAddress {
        self.end() - u64::from(self.last)
    }

    /// Whether each edge out of the block counts as a branch outcome.
    pub fn decides(&self) -> bool {
        matches!(self.exit, Exit::Branch(_) | Exit::Switch)
    }
}

impl Function {
    pub fn entry(&self) -> BlockId {
        BlockId(self.parts[0].start)
    }

    pub fn blocks(&self) -> impl Iterator<Item = BlockId> + Clone + '_ {
        self.parts.iter().cloned().flatten().map(BlockId)
    }

    /// The block's position in `blocks()`.
    pub fn position(&self, block: BlockId) -> Option<usize> {
        let mut before = 0;
        for part in &self.parts {
            if part.contains(&block.0) {
                return Some(before + (block.0 - part.start) as usize);
            }
            before += part.len();
        }
        None
    }
}

impl Table {
    pub fn block_ids(&self) -> impl Iterator<Item = BlockId> + use<> {
        (0..self.blocks.len() as u32).map(BlockId)
    }

    pub fn file_id(&self, path: &str) -> Option<FileId> {
        let index = self.files.binary_search_by(|file| file.as_str().cmp(path)).ok()?;
        Some(FileId(index as u32))
    }

    /// The block that holds the address.
    pub fn block_at(&self, address: ElfAddress) -> Option<BlockId> {
        let index = self.blocks.partition_point(|block| block.start <= address).checked_sub(1)?;
        (address < self.blocks[index].end()).then_some(BlockId(index as u32))
    }

    /// The edges out of a block, each with its target.
    pub fn edges(&self, block: BlockId) -> impl Iterator<Item = (EdgeId, Option<BlockId>)> + '_ {
        let ids = self.successors.range(block.index()).map(|edge| EdgeId(edge as u32));
        ids.zip(self.successors.get(block.index()).iter().copied())
    }

    /// Where it was not recorded, any function whose address is known is taken to be in data.
    pub fn referrer(&self, function: FunctionId) -> Referrer {
        match self.referrers.get(function.index()) {
            Some(&referrer) => referrer,
            None if self[self[function].entry()].entrance == Entrance::Pointer => Referrer::Data,
            None => Referrer::None,
        }
    }

    pub fn target(&self, edge: EdgeId) -> Option<BlockId> {
        self.successors.items()[edge.index()]
    }

    pub fn flow(&self, function: FunctionId) -> &Flow {
        let flows =
            self.flows.0.get_or_init(|| self.functions.iter().map(|_| OnceLock::new()).collect());
        flows[function.index()].get_or_init(|| Box::new(Flow::new(self, function)))
    }
}
