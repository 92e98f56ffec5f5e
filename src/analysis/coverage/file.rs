//! The coverage of one source file.

use std::ops::Range;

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
    /// In order of line, module and address. In unoptimised code, the decisions of one line are
    /// the operands of its `&&` and `||`. A few may be on a line that does not count.
    pub decisions: Vec<Decision>,
    /// Indexes into `Coverage::functions`, in order of line.
    pub functions: Vec<usize>,
    pub(super) outcomes: Vec<Status>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineCoverage {
    pub number: u32,
    pub status: Status,
}

/// A conditional jump or a switch.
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
}
