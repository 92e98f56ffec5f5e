//! The truth tables, loop counts, paths and def-use pairs of one function, for the source view.

use serde::Serialize;

use crate::analysis::coverage::FunctionCoverage;
use crate::analysis::coverage::details::{Cell, Section, TruthTable};
use crate::text::clean;

/// The most paths of one criterion that are listed for a function, which may have a thousand.
const MOST_PATHS: usize = 30;

#[derive(Serialize)]
pub struct Details {
    /// An index into the page's list of functions.
    function: usize,
    tables: Vec<Table>,
    sections: Vec<Listed>,
}

#[derive(Serialize)]
struct Table {
    lines: Vec<u32>,
    name: String,
    /// Each with whether it was shown to matter.
    conditions: Vec<(String, bool)>,
    /// Whether it was seen, and its cells, of which the outcome is the last.
    rows: Vec<(bool, Vec<String>)>,
    note: Option<String>,
}

#[derive(Serialize)]
struct Listed {
    criterion: &'static str,
    covered: usize,
    total: usize,
    /// A line, another line unless it is about the whole function, whether it is covered, and words.
    units: Vec<(u32, Option<u32>, bool, String)>,
    left_out: usize,
}

/// `None` if `--criteria` found nothing in the function.
pub fn describe(function: &FunctionCoverage, id: usize) -> Option<Details> {
    let details = function.details();
    (!details.is_empty()).then(|| Details {
        function: id,
        tables: details.truth_tables.into_iter().map(table).collect(),
        sections: details.sections.into_iter().map(list).collect(),
    })
}

fn table(table: &TruthTable) -> Table {
    let rows = table.rows.iter().map(|row| {
        (row.is_seen, row.cells.iter().chain([&row.outcome]).map(Cell::to_string).collect())
    });
    Table {
        lines: table.lines().into_iter().collect(),
        name: clean(&table.name).into(),
        conditions: table
            .conditions
            .iter()
            .map(|it| (clean(&it.name).into(), it.matters))
            .collect(),
        rows: rows.collect(),
        note: table.note(),
    }
}

fn list(Section { criterion, covered, total, mut units }: Section) -> Listed {
    let count = units.len();
    if count > MOST_PATHS && units.iter().all(|unit| unit.other_line.is_none()) {
        // The gaps are kept first, as they are the tests to write.
        units.sort_by_key(|unit| unit.is_covered);
        units.truncate(MOST_PATHS);
    }
    let left_out = count - units.len();
    let units =
        units.iter().map(|it| (it.line, it.other_line, it.is_covered, clean(&it.text).into()));
    Listed { criterion: criterion.name(), covered, total, units: units.collect(), left_out }
}
