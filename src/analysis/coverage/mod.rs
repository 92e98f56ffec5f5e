//! How much of the code in scope is proven to have run, by module, file, function and line.

mod branches;
mod breakdown;
mod criteria;
pub mod details;
mod file;
mod functions;
mod outlook;
mod owners;
mod tally;
#[cfg(test)]
mod tests;
mod wording;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use file::{Decision, Destination, FileCoverage, LineCoverage, UnprovenTime};
pub use outlook::{Outlook, Prospect};
use owners::Owner;

use crate::cfg::{BlockId, Table};
use crate::coverage::criteria::units::Unit;
use crate::coverage::inference::{Proof, Status};
use crate::recording::{ModuleIndex, Recording, Totals};
use crate::scope::{Scope, Selection, is_measured_in_lines};

#[derive(Debug, Default)]
pub struct Coverage {
    /// A line, branch or function that several modules share counts once.
    pub totals: Totals,
    /// Those with code in scope, in order of `ModuleIndex`.
    pub modules: Vec<ModuleCoverage>,
    /// In order of path, each path once.
    pub files: Vec<FileCoverage>,
    /// Those of the source, each once, in order of module and of their first code.
    pub functions: Vec<FunctionCoverage>,
    pub outlook: Outlook,
    /// What the scope is and why, in a few sentences.
    pub scope: String,
    /// Lines describe most of the scope, so headlines count them. Otherwise they count blocks.
    pub by_lines: bool,
    is_patch: bool,
    /// The criteria that some function in scope was traced for.
    asked: crate::recording::walks::Asked,
}

#[derive(Debug)]
pub struct ModuleCoverage {
    pub index: ModuleIndex,
    pub table: Arc<Table>,
    pub selection: Selection,
    /// Of the whole table, in scope or not.
    pub proof: Proof,
    pub totals: Totals,
    /// Indexes into `Coverage::functions`.
    owners: FxHashMap<Owner, usize>,
}

/// A function of the source, with all its inlined copies, clones, parts and instances.
#[derive(Clone, Debug)]
pub struct FunctionCoverage {
    pub name: String,
    /// These two say where one of its copies starts: a compiled one, if it has any.
    pub module: ModuleIndex,
    pub entry: BlockId,
    /// The best of the blocks that hold any of its code.
    pub status: Status,
    /// An index into `Coverage::files`, and a line: where it starts or, if that file is out of
    /// scope, its first line in scope.
    pub place: Option<(usize, u32)>,
    /// These three are known only with `--criteria`.
    pub complexity: Option<usize>,
    pub units: Vec<Unit>,
    truth_tables: Vec<details::TruthTable>,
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
        coverage.is_patch = scope.choice().patch.is_some();
        coverage.add_criteria(recording);
        coverage.find_unproven_time(recording);
        coverage
    }

    fn find_unproven_time(&mut self, recording: &Recording) {
        let mut found = Vec::new();
        for ModuleCoverage { index, table, proof, .. } in &self.modules {
            let places = &recording[*index].places;
            for address in places.addresses() {
                for (path, line) in places.get(address).filter_map(|location| location.source) {
                    let Some(file) = self.file_index(path) else { continue };
                    if self.files[file].status(line).is_some_and(|status| !status.is_covered()) {
                        let ran =
                            table.block_at(address).is_some_and(|at| proof.block(at).is_covered());
                        found.push((
                            file,
                            line,
                            if ran { UnprovenTime::Moved } else { UnprovenTime::Unconfirmed },
                        ));
                    }
                }
            }
        }
        // Of two causes for one line, the later in this order is kept.
        found.sort_unstable();
        for (file, line, cause) in found {
            self.files[file].unproven_time.insert(line, cause);
        }
    }

    pub fn module(&self, index: ModuleIndex) -> Option<&ModuleCoverage> {
        let at = self.modules.binary_search_by_key(&index, |module| module.index).ok()?;
        Some(&self.modules[at])
    }

    pub fn file(&self, path: &str) -> Option<&FileCoverage> {
        self.file_index(path).map(|index| &self.files[index])
    }

    pub fn file_index(&self, path: &str) -> Option<usize> {
        self.files.binary_search_by_key(&path, |file| &file.path).ok()
    }

    /// The functions placed in the file, in order of line.
    pub fn functions_in(&self, file: &FileCoverage) -> impl Iterator<Item = &FunctionCoverage> {
        file.functions.iter().map(|&index| &self.functions[index])
    }
}

impl ModuleCoverage {
    /// The functions that have code in the block, as indexes into `Coverage::functions`.
    pub fn functions_at(&self, block: BlockId) -> impl Iterator<Item = usize> {
        Owner::all_in(&self.table, block).filter_map(|owner| self.owners.get(&owner).copied())
    }
}
