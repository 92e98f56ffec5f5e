//! Which lines in scope each test covers, and which tests cover each line.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;

use super::Coverage;
use super::coverage::ModuleCoverage;
use crate::coverage::inference::Proof;
use crate::recording::{Recording, Test, Traps};

/// An index into `Coverage::files`, and a line's number.
pub type FileLine = (usize, u32);

#[derive(Debug, Default)]
pub struct TestCoverage {
    /// In order of name. Empty without `--per-test`.
    pub tests: Vec<TestLines>,
    /// Indexes into `tests`.
    pub by_line: BTreeMap<FileLine, Vec<u32>>,
}

#[derive(Debug)]
pub struct TestLines {
    pub name: Arc<str>,
    pub status: Option<u8>,
    /// In order, each once.
    pub lines: Vec<FileLine>,
}

impl TestCoverage {
    pub fn new(recording: &Recording, coverage: &Coverage) -> Self {
        let count = |name: &Arc<str>| {
            let parts = recording.modules.iter().filter_map(|module| module.traps.tests.get(name));
            let mut lines = Vec::new();
            for module in &coverage.modules {
                if let Some(test) = recording[module.index].traps.tests.get(name) {
                    add_lines(coverage, module, test, &mut lines);
                }
            }
            lines.sort_unstable();
            lines.dedup();
            TestLines { name: name.clone(), status: parts.filter_map(|it| it.status).max(), lines }
        };
        let tests: Vec<_> = recording.test_names().into_par_iter().map(count).collect();
        let mut by_line = BTreeMap::<_, Vec<_>>::new();
        for (test, index) in tests.iter().zip(0..) {
            test.lines.iter().for_each(|&line| by_line.entry(line).or_default().push(index));
        }
        Self { tests, by_line }
    }

    /// Names the first few of these tests, and counts the rest.
    pub fn describe(&self, tests: &[u32], most_named: usize) -> String {
        let (named, others) = tests.split_at(tests.len().min(most_named));
        let mut parts = Vec::from_iter(named.iter().map(|&it| self.tests[it as usize].label()));
        let more = format!("and {} more", others.len());
        parts.extend((!others.is_empty()).then_some(&*more));
        parts.join("; ")
    }
}

impl TestLines {
    /// Its name without the program's directory.
    pub fn label(&self) -> &str {
        let program = self.name.split(' ').next().unwrap_or_default();
        &self.name[program.rfind('/').map_or(0, |slash| slash + 1)..]
    }
}

fn add_lines(coverage: &Coverage, module: &ModuleCoverage, test: &Test, lines: &mut Vec<FileLine>) {
    let ModuleCoverage { table, selection, .. } = module;
    let mut proof = Proof::new(table, &[]);
    proof.add_traps(table, &Traps { facts: test.facts.clone(), ..Traps::default() });
    let blocks = proof.covered().iter().filter(|block| selection.blocks[block.index()]);
    let statements = blocks.flat_map(|block| table.statements.get(block.index()));
    lines.extend(statements.filter(|id| selection.lines[id.index()]).filter_map(|&id| {
        let file = coverage.file_index(&table[table[id].file])?;
        Some((file, table[id].number))
    }));
}
