//! An LCOV tracefile that `genhtml` 1.16 and 2.x both take. A count is 1 for covered, else 0.

use std::io::{self, Write};

use super::Report;
use super::proven::{self, Function};
use crate::analysis::coverage::FileCoverage;
use crate::os::path_text;
use crate::recording::Criterion;
use crate::text::clean;

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    for file in proven::files(report.coverage) {
        // Readers open the file by this path, so it has its own bytes, UTF-8 or not.
        let path = path_text::decode(&clean(&report.paths.show(&file.path)));
        out.write_all(&[b"TN:\nSF:", path.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
        functions(report, file, out)?;
        branches(file, out)?;
        mcdc(report, file, out)?;
        for line in &file.lines {
            writeln!(out, "DA:{},{}", line.number, u8::from(line.status.is_covered()))?;
        }
        let lines = file.totals.lines;
        writeln!(out, "LF:{}\nLH:{}\nend_of_record", lines.total, lines.covered())?;
    }
    Ok(())
}

fn functions(report: &Report, file: &FileCoverage, out: &mut impl Write) -> io::Result<()> {
    // genhtml 1.16 cuts a name at a comma. 2.x does not let a lambda end the function before it.
    let spell = |name: &str| name.replace(',', ";").replace("{lambda(", "{lambda (");
    let functions = proven::functions(report.coverage, file, spell);
    let markers = inlined_markers(file, &functions);
    for function in functions.iter().chain(&markers) {
        writeln!(out, "FN:{},{}", function.line.number, function.name)?;
    }
    for function in functions.iter().chain(&markers) {
        writeln!(out, "FNDA:{},{}", u8::from(function.covered), function.name)?;
    }
    let covered = functions.iter().filter(|function| function.covered).count();
    writeln!(out, "FNF:{}\nFNH:{covered}", functions.len())
}

/// genhtml 2.x takes a function to reach up to the next one, and rejects a covered line in one that
/// is not covered. Such lines ran inlined elsewhere, so a marker begins a function for them. Its
/// name starts with a comma, which makes 1.16 pass over it.
fn inlined_markers(file: &FileCoverage, functions: &[Function]) -> Vec<Function> {
    let starts: Vec<_> = functions.chunk_by(|a, b| a.line == b.line).collect();
    let ends = starts.iter().skip(1).map(|next| next[0].line.number).chain([u32::MAX]);
    let unseen = starts.iter().zip(ends).filter(|(same, _)| !same.iter().any(|one| one.covered));
    let markers = unseen.filter_map(|(same, end)| {
        let first = file.lines.partition_point(|line| line.number < same[0].line.number);
        let mut inside = file.lines[first..].iter().take_while(|line| line.number < end);
        let &line = inside.find(|line| line.status.is_covered())?;
        Some(Function {
            name: format!(",inlined code at line {}", line.number),
            line,
            covered: true,
        })
    });
    markers.collect()
}

fn branches(file: &FileCoverage, out: &mut impl Write) -> io::Result<()> {
    for &line in &file.lines {
        for (decision, outcomes) in proven::decisions(file, line).into_iter().enumerate() {
            let otherwise = if line.status.is_covered() { '0' } else { '-' };
            for (outcome, covered) in outcomes.into_iter().enumerate() {
                let count = if covered { '1' } else { otherwise };
                writeln!(out, "BRDA:{},{decision},{outcome},{count}", line.number)?;
            }
        }
    }
    let branches = file.totals.branches;
    writeln!(out, "BRF:{}\nBRH:{}", branches.total, branches.covered())
}

/// `genhtml` 2.2 wants a true and a false record for each condition. The pair of evaluations that
/// covers a condition has both values, so the two are alike. A line's conditions are one group.
fn mcdc(report: &Report, file: &FileCoverage, out: &mut impl Write) -> io::Result<()> {
    let units = report.coverage.functions_in(file).flat_map(|function| &function.units);
    let mut placed =
        Vec::from_iter(units.filter(|it| it.criterion == Criterion::Mcdc).filter_map(|unit| {
            // Readers want a `DA` record for the line, which one that continues a statement may lack.
            let started = file.lines.partition_point(|line| line.number <= unit.line);
            Some((file.lines[..started].last()?.number, unit))
        }));
    placed.sort_by_key(|&(line, _)| line);
    for group in placed.chunk_by(|a, b| a.0 == b.0) {
        for (index, (line, unit)) in group.iter().enumerate() {
            let name = clean(unit.text.split('`').nth(1).unwrap_or("condition"));
            for sense in ['t', 'f'] {
                let (size, count) = (group.len(), u8::from(unit.is_covered));
                writeln!(out, "MCDC:{line},{size},{sense},{count},{index},{name}")?;
            }
        }
    }
    Ok(())
}
