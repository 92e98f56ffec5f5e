//! The coverage of one source file.

use std::collections::BTreeMap;
use std::ops::Range;

use super::branches::Jump;
use crate::cfg::{BlockId, FileId};
use crate::coverage::inference::Status;
use crate::recording::{ModuleIndex, Totals};

#[derive(Clone, Debug, Default)]
pub struct FileCoverage {
    pub path: String,
    /// Each module that has code from the file, with its id there. Never empty.
    pub modules: Vec<(ModuleIndex, FileId)>,
    pub totals: Totals,
    /// The lines that count, in order.
    pub lines: Vec<LineCoverage>,
    /// In order of line, each once over all its copies. In unoptimised code, the decisions of one
    /// line are the operands of its `&&` and `||`. A few may be on a line that does not count.
    pub decisions: Vec<Decision>,
    /// Indexes into `Coverage::functions`, in order of line.
    pub functions: Vec<usize>,
    /// The lines that were sampled and yet are not seen.
    pub unproven_time: BTreeMap<u32, UnprovenTime>,
    pub(super) outcomes: Vec<Status>,
    pub(super) destinations: Vec<Destination>,
}

/// Where a branch outcome leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Destination {
    /// The next line of the same function to run. It may be the decision's own.
    Line(u32),
    /// Out of the function, or to code that has no line.
    Elsewhere,
}

/// Why time on a line does not prove it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UnprovenTime {
    /// The sampled block is not proven: the thread was not seen to go on, its stack was guessed, or
    /// the block may have been entered in the middle.
    Unconfirmed,
    /// Some of the line's instructions ran in a block that has none of its statements.
    Moved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineCoverage {
    pub number: u32,
    pub status: Status,
}

/// A conditional jump or a switch. `module` and `block` are those of its first copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub line: u32,
    pub module: ModuleIndex,
    pub block: BlockId,
    /// Of the block that ends in it. It can be covered while no outcome is.
    pub status: Status,
    pub(super) outcomes: Range<u32>,
}

impl FileCoverage {
    /// `None` for a line that does not count.
    pub fn status(&self, line: u32) -> Option<Status> {
        let at = self.lines.binary_search_by_key(&line, |line| line.number).ok()?;
        Some(self.lines[at].status)
    }

    pub fn decisions_at(&self, line: u32) -> &[Decision] {
        let rest = &self.decisions[self.decisions.partition_point(|other| other.line < line)..];
        &rest[..rest.partition_point(|other| other.line == line)]
    }

    /// For a conditional jump, falling through and then jumping; for a switch, each case.
    pub fn outcomes(&self, decision: &Decision) -> &[Status] {
        &self.outcomes[decision.outcomes.start as usize..decision.outcomes.end as usize]
    }

    /// In the order of `outcomes`.
    pub fn destinations(&self, decision: &Decision) -> &[Destination] {
        &self.destinations[decision.outcomes.start as usize..decision.outcomes.end as usize]
    }

    pub(super) fn add_decision(&mut self, jump: &Jump) {
        let start = self.outcomes.len() as u32;
        for &(destination, verdict) in &jump.outcomes {
            self.outcomes.push(verdict.status);
            self.destinations.push(destination);
        }
        let &Jump { line, copy: (module, _), block, status, .. } = jump;
        let outcomes = start..self.outcomes.len() as u32;
        self.decisions.push(Decision { line, module, block, status, outcomes });
    }
}
