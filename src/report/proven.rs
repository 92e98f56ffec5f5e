//! Coverage in the terms of LCOV and Cobertura, whose readers expect what an exact tracer would give.

use rustc_hash::FxHashSet;

use crate::analysis::Coverage;
use crate::analysis::coverage::{FileCoverage, LineCoverage};
use crate::text::clean;

pub struct Function {
    /// No other function of the file has it.
    pub name: String,
    /// A line that counts; if the function is covered, a covered one.
    pub line: LineCoverage,
    pub covered: bool,
}

/// The files that have lines.
pub fn files(coverage: &Coverage) -> impl Iterator<Item = &FileCoverage> {
    coverage.files.iter().filter(|file| !file.lines.is_empty())
}

/// The file's functions, in order of line. `spell` makes a name fit for the format.
pub fn functions(
    coverage: &Coverage,
    file: &FileCoverage,
    spell: fn(&str) -> String,
) -> Vec<Function> {
    let covered: Vec<_> = file.lines.iter().copied().filter(|at| at.status.is_covered()).collect();
    let mut names = FxHashSet::default();
    let mut functions = Vec::new();
    for function in coverage.functions_in(file) {
        let start = function.place.map_or(0, |(_, line)| line);
        let lines = if function.status.is_covered() { &covered } else { &file.lines };
        let first = lines.get(lines.partition_point(|line| line.number < start));
        let Some(&line) = first.or(lines.last()) else { continue };
        // Instances of a generic, and copies that an optimiser made, share one name.
        let mut name = spell(clean(&function.name).trim());
        while name.is_empty() || !names.insert(name.clone()) {
            name += &format!(" #{}", functions.len() + 1);
        }
        functions.push(Function { name, line, covered: function.status.is_covered() });
    }
    functions.sort_by_key(|function| function.line.number);
    functions
}

/// For each decision of the line, whether each outcome is covered. There are none if the line is
/// covered and no outcome is, or the reverse: readers reject that, or take the line for missed.
pub fn decisions(file: &FileCoverage, line: LineCoverage) -> Vec<Vec<bool>> {
    let covered = |decision| file.outcomes(decision).iter().map(|way| way.is_covered()).collect();
    let decisions: Vec<Vec<bool>> = file.decisions_at(line.number).iter().map(covered).collect();
    let agree = decisions.iter().flatten().any(|&taken| taken) == line.status.is_covered();
    if agree { decisions } else { Vec::new() }
}
