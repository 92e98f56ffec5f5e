//! What `--criteria` found on one line or in one function, arranged for any view to draw.

#[cfg(test)]
mod tests;
mod truth;

use std::collections::BTreeMap;

pub(super) use truth::truth_tables;
pub use truth::{Cell, Column, Row, TruthTable};

use super::{Coverage, FileCoverage, FunctionCoverage};
use crate::coverage::criteria::units::Unit;
use crate::recording::Criterion;

#[derive(Debug, Default)]
pub struct Details<'a> {
    /// McCabe's cyclomatic complexity. A line has it only if a function starts there.
    pub complexity: Option<usize>,
    /// In order of line.
    pub truth_tables: Vec<&'a TruthTable>,
    /// Outcomes, MC/DC, loop counts, paths and def-use pairs, in the order of `Criterion::ALL`.
    pub sections: Vec<Section<'a>>,
}

/// The units of one criterion.
#[derive(Debug)]
pub struct Section<'a> {
    pub criterion: Criterion,
    /// These two also count the units that have no sentence of their own.
    pub covered: usize,
    pub total: usize,
    /// Those with a sentence, in order of line. Never empty.
    pub units: Vec<&'a Unit>,
}

impl Coverage {
    /// A def-use pair is on both of its lines, a truth table on the lines of all its conditions,
    /// and a function's paths on its first line.
    pub fn details_at(&self, file: &FileCoverage, line: u32) -> Details<'_> {
        let functions = || self.functions_in(file);
        let units = functions().flat_map(|function| &function.units);
        let tables = functions().flat_map(FunctionCoverage::truth_tables_in_scope);
        let starting = functions().filter(|it| it.place.is_some_and(|(_, start)| start == line));
        Details::new(
            starting.filter_map(|function| function.complexity).max(),
            tables.filter(|table| table.lines().contains(&line)),
            units.filter(|unit| unit.line == line || unit.other_line == Some(line)),
        )
    }
}

impl FunctionCoverage {
    pub fn details(&self) -> Details<'_> {
        Details::new(self.complexity, self.truth_tables_in_scope(), self.units.iter())
    }

    /// A patch leaves out the units of other lines, and their tables go with them.
    fn truth_tables_in_scope(&self) -> impl Iterator<Item = &TruthTable> {
        self.truth_tables.iter().filter(|table| {
            let lines = table.lines();
            self.units.iter().any(|it| it.criterion == Criterion::Mcdc && lines.contains(&it.line))
        })
    }
}

impl<'a> Details<'a> {
    fn new(
        complexity: Option<usize>,
        tables: impl Iterator<Item = &'a TruthTable>,
        units: impl Iterator<Item = &'a Unit>,
    ) -> Self {
        let mut truth_tables = Vec::from_iter(tables);
        truth_tables.sort_by_key(|table| table.line);
        let mut by_criterion = BTreeMap::<Criterion, Vec<&Unit>>::new();
        // The ways through a decision are the rows of its table.
        for unit in units.filter(|unit| unit.criterion != Criterion::Compound) {
            by_criterion.entry(unit.criterion).or_default().push(unit);
        }
        let sections = by_criterion.into_iter().filter_map(|(criterion, mut units)| {
            let (covered, total) = (units.iter().filter(|it| it.is_covered).count(), units.len());
            units.retain(|unit| !unit.text.is_empty());
            units.sort_by_key(|unit| (unit.line, unit.other_line));
            (!units.is_empty()).then_some(Section { criterion, covered, total, units })
        });
        Self { complexity, truth_tables, sections: sections.collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.complexity.is_none() && self.truth_tables.is_empty() && self.sections.is_empty()
    }
}
