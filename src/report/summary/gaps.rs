//! The units of `--criteria` that are not covered, as tests to write.

use crate::analysis::coverage::FunctionCoverage;
use crate::report::Report;
use crate::text::figures::counted;
use crate::text::file_name;

/// The most gaps that are listed for one function among several.
const MOST_OF_ONE: usize = 12;

/// A heading and sentences for each function that ran, about `limit` sentences in all, and what
/// was left out.
pub fn gaps(report: &Report, limit: usize) -> (Vec<(String, Vec<String>)>, Option<String>) {
    let coverage = report.coverage;
    let most_of_one = if coverage.functions.len() == 1 { usize::MAX } else { MOST_OF_ONE };
    let (mut functions, mut listed, mut left_out) = (Vec::new(), 0, 0);
    for file in &coverage.files {
        for function in coverage.functions_in(file) {
            let gaps = function.gaps();
            let has_room = listed < limit && function.status.is_covered();
            let shown = gaps.iter().take(if has_room { most_of_one } else { 0 });
            let sentences =
                Vec::from_iter(shown.map(|it| format!("line {}: {}", it.line, it.text)));
            listed += sentences.len();
            left_out += gaps.len() - sentences.len();
            if !sentences.is_empty() {
                functions.push((heading(function, &file.path), sentences));
            }
        }
    }
    let more = counted(left_out as u64, "more gap");
    let footer = format!("and {more}: the JSON report has all, and --function shows those of one");
    let footer = (left_out > 0 && listed > 0).then_some(footer);
    (functions, footer)
}

fn heading(function: &FunctionCoverage, path: &str) -> String {
    let (name, complexity) = (&function.name, function.complexity.unwrap_or(1));
    format!("{name} in {}, cyclomatic complexity {complexity}", file_name(path))
}
