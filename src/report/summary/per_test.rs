//! The tables of `--per-test`.

use std::cmp::Reverse;

use super::Grid;
use crate::report::Report;
use crate::text::figures::grouped;
use crate::text::{clean, file_name, shorten_path};

const NAME_WIDTH: usize = 100;
/// The most tests that are named for one stretch of lines.
const MOST_NAMED: usize = 3;

/// The tests that cover any line in scope, those with the most first.
pub fn tests(report: &Report, limit: usize) -> Grid {
    let mut tests = Vec::from_iter(report.tests.tests.iter().filter(|it| !it.lines.is_empty()));
    tests.sort_by_key(|test| Reverse(test.lines.len()));
    let rows = tests.into_iter().map(|test| {
        let alone = test.lines.iter().filter(|line| report.tests.by_line[line].len() == 1);
        vec![
            grouped(test.lines.len() as u64),
            grouped(alone.count() as u64),
            test.status.map_or("-".into(), |status| status.to_string()),
            shorten_path(test.label(), NAME_WIDTH),
        ]
    });
    Grid::new("Tests", &[">lines", ">only it", ">status", "command"], rows, limit)
}

/// Which tests cover each stretch of lines. Empty unless the scope is a patch or named functions.
pub fn tests_by_line(report: &Report, limit: usize) -> Grid {
    let Report { recording, coverage, tests, .. } = report;
    let is_narrow = recording.scope.patch.is_some() || !recording.scope.functions.is_empty();
    let files = if is_narrow && !tests.tests.is_empty() { &coverage.files[..] } else { &[] };
    let mut rows = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let covering = |number| tests.by_line.get(&(index, number));
        for stretch in file.lines.chunk_by(|a, b| covering(a.number) == covering(b.number)) {
            let (first, last) = (stretch[0].number, stretch[stretch.len() - 1].number);
            let end = if last > first { format!("-{last}") } else { String::new() };
            let names = covering(first).map_or("none".into(), |it| tests.describe(it, MOST_NAMED));
            let place = format!("{}:{first}{end}", clean(file_name(&file.path)));
            rows.push(vec![place, clean(&names).into()]);
        }
    }
    Grid::new("Tests by line", &["lines", "covered by"], rows.into_iter(), limit)
}
