//! The rules by which blocks, lines, branches and functions count.

use std::ops::AddAssign;

use crate::cfg::{BlockId, FunctionId, Line, LineId, Table};
use crate::coverage::estimate::{RunChances, Unseen};
use crate::coverage::inference::{Proof, Status};
use crate::recording::{Counts, Criterion, ModuleIndex, PerCriterion, Totals};
use crate::scope::Selection;

/// What is known of one block, line, branch or function.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Verdict {
    pub status: Status,
    unseen: Unseen,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    counts: Counts,
    unseen: Unseen,
}

pub type Tallies = PerCriterion<Tally>;

#[derive(Clone, Copy)]
pub struct Judge<'a, 'p> {
    pub module: ModuleIndex,
    pub table: &'a Table,
    pub selection: &'p Selection,
    pub proof: &'p Proof,
    pub chances: Option<&'p RunChances>,
}

impl<'a> Judge<'a, '_> {
    pub fn has_file(&self, line: Line) -> bool {
        self.selection.files[line.file.index()]
    }

    /// A line's path and number, which mean the same in every module.
    pub fn place(&self, line: Line) -> (&'a str, u32) {
        (&self.table[line.file], line.number)
    }

    /// The line under which a block and its decision are shown: its own if that counts, else its
    /// last statement that does, as when it ends in code inlined from a system header.
    pub fn home(&self, block: BlockId) -> Option<LineId> {
        let own = self.table[block].line.filter(|&line| self.has_file(self.table[line]));
        let counted = own.filter(|line| self.selection.lines[line.index()]);
        counted.or_else(|| self.statements(block).last()).or(own)
    }

    /// Where a compiled function starts or, if that file is out of scope, its first line in scope.
    pub fn start(&self, function: FunctionId) -> Option<Line> {
        let own = self.table[function].line.filter(|&line| self.has_file(self.table[line]));
        let first = || self.blocks(function).find_map(|block| self.home(block));
        own.or_else(first).map(|line| self.table[line])
    }

    pub fn functions(&self) -> impl Iterator<Item = FunctionId> {
        self.selection.functions.ones().map(|index| FunctionId(index as u32))
    }

    pub fn blocks(&self, function: FunctionId) -> impl Iterator<Item = BlockId> {
        self.table[function].blocks().filter(|block| self.selection.blocks[block.index()])
    }

    /// The block's lines that count.
    pub fn statements(&self, block: BlockId) -> impl Iterator<Item = LineId> {
        let statements = self.table.statements.get(block.index()).iter().copied();
        statements.filter(|line| self.selection.lines[line.index()])
    }

    /// For an item that ran if any of these blocks did.
    pub fn any_of(&self, blocks: impl IntoIterator<Item = BlockId> + Clone) -> Verdict {
        let status = blocks.clone().into_iter().map(|block| self.proof.block(block)).max();
        self.verdict(status.unwrap_or_default(), |chances| chances.any_of(blocks))
    }

    /// Nothing, unless the block ends in a decision.
    pub fn outcomes(&self, block: BlockId) -> impl Iterator<Item = Verdict> {
        let edges = self.table[block].decides().then(|| self.table.edges(block));
        let verdict = |(edge, _)| self.verdict(self.proof.edge(edge), |chances| chances.edge(edge));
        edges.into_iter().flatten().map(verdict)
    }

    /// Visits the lines that count in order, each with its blocks.
    pub fn each_line(&self, mut visit: impl FnMut(LineId, &[BlockId])) {
        // A counting sort. `next[line]` runs from the start of the line's blocks to their end.
        let in_scope = || self.functions().flat_map(|function| self.blocks(function));
        let mut next = vec![0u32; self.table.lines.len()];
        in_scope()
            .flat_map(|block| self.statements(block))
            .for_each(|line| next[line.index()] += 1);
        let mut total = 0;
        next.iter_mut().for_each(|slot| total += std::mem::replace(slot, total));
        let mut blocks = vec![BlockId(0); total as usize];
        for block in in_scope() {
            for line in self.statements(block) {
                blocks[next[line.index()] as usize] = block;
                next[line.index()] += 1;
            }
        }
        let mut start = 0;
        for line in self.selection.lines.ones() {
            let end = next[line] as usize;
            visit(LineId(line as u32), &blocks[start..end]);
            start = end;
        }
    }

    fn verdict(&self, status: Status, chance: impl FnOnce(&RunChances) -> Unseen) -> Verdict {
        let unseen = match status {
            Status::NotSeen => self.chances.map(chance),
            _ => self.chances.map(RunChances::proven),
        };
        Verdict { status, unseen: unseen.unwrap_or_default() }
    }
}

/// The verdict on no code at all, which any other improves on.
impl Default for Verdict {
    fn default() -> Self {
        Self { status: Status::NotRun, unseen: Unseen::default() }
    }
}

impl Verdict {
    /// For an item that ran if either of two copies did.
    pub fn keep_best(&mut self, other: Self) {
        if other > *self {
            *self = other;
        }
    }
}

impl AddAssign<Verdict> for Tally {
    fn add_assign(&mut self, verdict: Verdict) {
        self.counts.total += 1;
        self.unseen += verdict.unseen;
        match verdict.status {
            Status::Observed => self.counts.observed += 1,
            Status::Inferred => self.counts.inferred += 1,
            Status::NotSeen => {}
            Status::NotRun => self.counts.not_run += 1,
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.counts = self.counts + other.counts;
        self.unseen += other.unseen;
    }
}

impl AddAssign for Tallies {
    fn add_assign(&mut self, other: Self) {
        Criterion::ALL.iter().for_each(|&criterion| self[criterion] += other[criterion]);
    }
}

impl Tallies {
    pub fn totals(&self, estimated: bool) -> Totals {
        Totals::from_fn(|criterion| {
            let Tally { counts, unseen } = self[criterion];
            let estimate =
                estimated.then(|| unseen.estimate(counts.covered(), counts.total - counts.not_run));
            Counts { estimate, ..counts }
        })
    }
}
