//! A table's blocks, edges, functions and lines, as columns of small numbers that compress well.

use std::ops::Range;

use fixedbitset::FixedBitSet;
use serde::{Deserialize, Serialize};

use super::columns::{ListColumns, Step, UNEVEN};
use super::{Importance, Malformed, Section, mirror, require};
use crate::arch;
use crate::arch::address::ElfAddress;
use crate::cfg::{self, Block, BlockId, Exit, FileId, Function, FunctionId, Line, LineId, Table};

#[derive(Default, Serialize, Deserialize)]
pub struct Graph {
    /// From the end of the block before.
    gaps: Vec<u64>,
    sizes: Vec<u32>,
    lasts: Vec<u8>,
    entrances: Vec<Entrance>,
    exits: Vec<ExitKind>,
    /// One for each `ExitKind::KnownCall`.
    callees: Vec<u32>,
    /// These two are relative to their block.
    successors: ListColumns,
    mentions: ListColumns,
    /// A block's statements and then its line are each relative to the line before.
    statements: ListColumns,
    block_lines: Vec<Step>,
    names: Vec<String>,
    /// Each part's start, relative to the end of the part before, and its length.
    parts: Vec<Vec<(Step, u32)>>,
    function_lines: Vec<Step>,
    unsure: Vec<bool>,
    /// For each file, the distance from each of its lines to the next.
    lines: Vec<Vec<u32>>,
    files: Vec<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum ExitKind {
    Next,
    Branch(Test),
    Switch,
    KnownCall,
    Call,
    Kernel,
    Return,
    Indirect,
}

mirror!(Entrance = cfg::Entrance { None, Called, Pointer, LandingPad, Side });
mirror!(Test = arch::Test { Zero, NonZero, Equal, Unequal, Order });

impl Section for Graph {
    type Owner = Table;
    const NAME: &str = "graph";
    const IMPORTANCE: Importance = Importance::Essential;

    fn save(table: &Table) -> Self {
        Self::new(table)
    }

    fn load(self, table: &mut Table) -> Result<(), Malformed> {
        *table = self.into_table()?;
        Ok(())
    }
}

impl Graph {
    fn new(table: &Table) -> Self {
        let mut columns = Self { files: table.files.clone(), ..Self::default() };
        let (mut end, mut line) = (ElfAddress(0), 0);
        for (index, block) in table.blocks.iter().enumerate() {
            columns.gaps.push(block.start - std::mem::replace(&mut end, block.end()));
            columns.sizes.push(block.size);
            columns.lasts.push(block.last);
            columns.entrances.push(block.entrance.into());
            columns.exits.push(match block.exit {
                Exit::Next => ExitKind::Next,
                Exit::Branch(test) => ExitKind::Branch(test.into()),
                Exit::Switch => ExitKind::Switch,
                Exit::Call(Some(callee)) => {
                    columns.callees.push(callee.0);
                    ExitKind::KnownCall
                }
                Exit::Call(None) => ExitKind::Call,
                Exit::Kernel => ExitKind::Kernel,
                Exit::Return => ExitKind::Return,
                Exit::Indirect => ExitKind::Indirect,
            });
            let near = |to: Option<BlockId>| Step::to(to.map(|to| to.0), &mut (index as u32));
            columns.successors.push(table.successors.get(index).iter().map(|&to| near(to)));
            columns.mentions.push(table.mentions.get(index).iter().map(|&to| near(Some(to))));
            let statements = table.statements.get(index).iter();
            columns.statements.push(statements.map(|id| Step::to(Some(id.0), &mut line)));
            columns.block_lines.push(Step::to(block.line.map(|id| id.0), &mut line));
        }
        let (mut block, mut line) = (0, 0);
        for function in &table.functions {
            let part = |part: &Range<u32>| {
                let start = Step::to(Some(part.start), &mut block);
                block = part.end;
                (start, part.len() as u32)
            };
            columns.names.push(function.name.clone());
            columns.parts.push(function.parts.iter().map(part).collect());
            columns.function_lines.push(Step::to(function.line.map(|id| id.0), &mut line));
            columns.unsure.push(function.unsure);
        }
        columns.lines.resize(table.files.len(), Vec::new());
        for lines in table.lines.chunk_by(|a, b| a.file == b.file) {
            let mut before = 0;
            let gap = |line: &Line| line.number - std::mem::replace(&mut before, line.number);
            columns.lines[lines[0].file.index()] = lines.iter().map(gap).collect();
        }
        columns
    }

    fn into_table(mut self) -> Result<Table, Malformed> {
        let count = self.gaps.len();
        let successor = |step: Step, at: &mut u32| Ok(step.optional(at, count)?.map(BlockId));
        let mention = |step: Step, at: &mut u32| step.follow(at, count).map(BlockId);
        let mut table = Table {
            successors: self.successors.near_blocks(count, successor)?,
            mentions: self.mentions.near_blocks(count, mention)?,
            lines: self.lines()?,
            files: std::mem::take(&mut self.files),
            ..Table::default()
        };
        self.add_blocks(&mut table)?;
        self.add_functions(&mut table)?;
        Ok(table)
    }

    fn lines(&self) -> Result<Vec<Line>, Malformed> {
        require(self.lines.len() == self.files.len(), UNEVEN)?;
        require(self.files.is_sorted_by(|a, b| a < b), "source files are out of order")?;
        let mut lines = Vec::new();
        for (gaps, file) in self.lines.iter().zip(0..) {
            let mut number = 0u32;
            for &gap in gaps {
                let next = number.checked_add(gap).filter(|&next| next > number);
                number = next.ok_or(Malformed::Invalid("lines are out of order"))?;
                lines.push(Line { file: FileId(file), number });
            }
        }
        Ok(lines)
    }

    /// Leaves their functions to `add_functions`.
    fn add_blocks(&self, table: &mut Table) -> Result<(), Malformed> {
        let (count, lines) = (self.gaps.len(), table.lines.len());
        let Self { sizes, lasts, entrances, exits, block_lines, .. } = self;
        let lengths = [sizes.len(), lasts.len(), entrances.len(), exits.len(), block_lines.len()];
        require(lengths == [count; 5], UNEVEN)?;
        let mut callees = self.callees.iter().filter(|&&callee| (callee as usize) < count);
        let (mut end, mut line) = (0u64, 0);
        table.blocks.reserve_exact(count);
        for (index, statements) in self.statements.lists(count)?.enumerate() {
            let statement = |step: &Step| step.follow(&mut line, lines).map(LineId);
            table.statements.try_push(statements.iter().map(statement))?;
            let (start, size) = (end.saturating_add(self.gaps[index]), sizes[index]);
            end = start.saturating_add(size.into());
            let fits = end < u64::MAX && size >= u32::from(lasts[index]).max(1);
            require(fits, "a block has an impossible size")?;
            let (exit, ways) = match exits[index] {
                ExitKind::Next => (Exit::Next, 1..=1),
                ExitKind::Branch(test) => (Exit::Branch(test.into()), 2..=2),
                ExitKind::Switch => (Exit::Switch, 0..=usize::MAX),
                ExitKind::KnownCall => {
                    let callee = callees.next().ok_or(Malformed::Invalid("a callee is missing"))?;
                    (Exit::Call(Some(BlockId(*callee))), 0..=1)
                }
                ExitKind::Call => (Exit::Call(None), 0..=1),
                ExitKind::Kernel => (Exit::Kernel, 0..=1),
                ExitKind::Return => (Exit::Return, 0..=0),
                ExitKind::Indirect => (Exit::Indirect, 0..=usize::MAX),
            };
            let successors = table.successors.get(index).len();
            require(ways.contains(&successors), "a block's edges do not fit its exit")?;
            table.blocks.push(Block {
                start: ElfAddress(start),
                size,
                last: lasts[index],
                entrance: entrances[index].into(),
                exit,
                function: FunctionId(0),
                line: block_lines[index].optional(&mut line, lines)?.map(LineId),
            });
        }
        Ok(())
    }

    fn add_functions(self, table: &mut Table) -> Result<(), Malformed> {
        const NOT_ONE: &str = "a block is not in exactly one function";
        let lengths = [self.parts.len(), self.function_lines.len(), self.unsure.len()];
        require(lengths == [self.names.len(); 3], UNEVEN)?;
        let count = table.blocks.len();
        let mut owned = FixedBitSet::with_capacity(count);
        let (mut block, mut line) = (0, 0);
        for (index, name) in self.names.into_iter().enumerate() {
            let part = |&(start, length): &(Step, u32)| {
                let start = start.follow(&mut block, count)?;
                block = start.saturating_add(length);
                require(length > 0 && block as usize <= count, "a function is out of range")?;
                for member in start as usize..block as usize {
                    require(!owned.put(member), NOT_ONE)?;
                    table.blocks[member].function = FunctionId(index as u32);
                }
                Ok(start..block)
            };
            let parts: Vec<_> = self.parts[index].iter().map(part).collect::<Result<_, _>>()?;
            require(!parts.is_empty(), "a function has no block")?;
            let line = self.function_lines[index].optional(&mut line, table.lines.len())?;
            let (line, unsure) = (line.map(LineId), self.unsure[index]);
            table.functions.push(Function { name, parts, line, unsure });
        }
        require(owned.is_full(), NOT_ONE)
    }
}
