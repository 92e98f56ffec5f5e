//! How much of the code in scope is proven to have run, by module, file, function and line.

mod breakdown;
mod file;
mod outlook;
mod tally;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use file::{Decision, FileCoverage, LineCoverage};
pub use outlook::Outlook;

use crate::cfg::{FunctionId, Table};
use crate::coverage::inference::{Proof, Status};
use crate::recording::{ModuleIndex, Recording, Totals};
use crate::scope::{Scope, Selection, is_measured_in_lines};

#[derive(Debug, Default)]
pub struct Coverage {
    /// A line that several modules share counts once, so `lines` is the sum over `files`.
    pub totals: Totals,
    /// Those with code in scope, in order of `ModuleIndex`.
    pub modules: Vec<ModuleCoverage>,
    /// In order of path, each path once.
    pub files: Vec<FileCoverage>,
    /// In order of module and `FunctionId`.
    pub functions: Vec<FunctionCoverage>,
    pub outlook: Outlook,
    /// What the scope is and why, in a few sentences.
    pub scope: String,
    /// Lines describe most of the scope, so headlines count them. Otherwise they count blocks.
    pub by_lines: bool,
}

#[derive(Debug)]
pub struct ModuleCoverage {
    pub index: ModuleIndex,
    pub table: Arc<Table>,
    pub selection: Selection,
    /// Of the whole table, in scope or not.
    pub proof: Proof,
    pub totals: Totals,
}

#[derive(Clone, Copy, Debug)]
pub struct FunctionCoverage {
    pub module: ModuleIndex,
    pub id: FunctionId,
    /// The best of its blocks.
    pub status: Status,
    /// An index into `Coverage::files`, and a line: where it starts or, if that file is out of
    /// scope, its first line in scope.
    pub place: Option<(usize, u32)>,
    pub totals: Totals,
}

impl Coverage {
    pub fn new(recording: &Recording, scope: &Scope) -> Self {
        let mut builder = breakdown::Builder::default();
        let applied = scope.apply(&recording.modules);
        let description = scope.describe(&recording.modules, &applied);
        let by_lines = is_measured_in_lines(&recording.modules, &applied);
        for (applied, index) in applied.into_iter().zip(0..) {
            if let Some(selection) = applied.selection {
                builder.add(recording, ModuleIndex(index), selection);
            }
        }
        let mut coverage = builder.finish();
        (coverage.scope, coverage.by_lines) = (description, by_lines);
        coverage.outlook = Outlook::new(&coverage.totals, by_lines, &recording.runs);
        coverage
    }

    pub fn module(&self, index: ModuleIndex) -> Option<&ModuleCoverage> {
        let at = self.modules.binary_search_by_key(&index, |module| module.index).ok()?;
        Some(&self.modules[at])
    }

    pub fn file(&self, path: &str) -> Option<&FileCoverage> {
        let at = self.files.binary_search_by_key(&path, |file| &file.path).ok()?;
        Some(&self.files[at])
    }

    pub fn name(&self, function: &FunctionCoverage) -> &str {
        self.module(function.module).map_or("", |module| &module.table[function.id].name)
    }

    /// The functions placed in the file, in order of line.
    pub fn functions_in(&self, file: &FileCoverage) -> impl Iterator<Item = &FunctionCoverage> {
        file.functions.iter().map(|&index| &self.functions[index])
    }
}
