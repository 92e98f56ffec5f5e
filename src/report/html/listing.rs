//! One source file with its annotations, packed small: SQLite has 260,000 lines.

use std::fmt::Write;

use serde::Serialize;

use super::Shown;
use super::details::{self, Details};
use super::functions::Functions;
use crate::analysis::coverage::FileCoverage;
use crate::coverage::inference::Status;
use crate::report::Report;
use crate::source::{Listing, Token};
use crate::text::clean;

/// The most tests that are named for one line.
const MOST_TESTS: usize = 5;

#[derive(Default, Serialize)]
pub struct Annotated {
    warning: Option<String>,
    /// The lines, joined by newlines.
    text: Option<String>,
    /// For each line, a letter and a length in UTF-16 units for each token; joined by commas.
    tokens: String,
    /// The numbers of the lines that count, and a letter for the status of each.
    lines: Vec<u32>,
    statuses: String,
    /// The line of each decision, a letter for each of its outcomes, and the missing ones in words.
    decisions: Vec<(u32, String, Option<String>)>,
    /// The lines that have time and yet are not seen, each with the reason.
    unproven_time: Vec<(u32, &'static str)>,
    /// With `--per-test`, a line and the tests that cover it, in words.
    tests: Vec<(u32, String)>,
    /// A line, with its own and its total share of time.
    heat: Vec<(u32, f32, f32)>,
    /// With `--criteria`, what was found in each function.
    details: Vec<Details>,
}

pub fn annotate(report: &Report, file: &Shown, functions: &Functions) -> Annotated {
    let source = report.paths.sources.read(file.path, &report.recording[file.module]);
    let mut annotated = Annotated { warning: source.warning(), ..Annotated::default() };
    if let Some(listing) = source.listing() {
        annotated.add_text(listing);
    }
    if let Some(index) = report.coverage.file_index(file.path) {
        annotated.add_coverage(&report.coverage.files[index]);
        let own = report.coverage.files[index].functions.iter();
        annotated.details.extend(own.filter_map(|&function| {
            details::describe(&report.coverage.functions[function], functions.counted[function])
        }));
        let lines = report.tests.by_line.range((index, 0)..(index + 1, 0));
        let describe = |tests| clean(&report.tests.describe(tests, MOST_TESTS)).into_owned();
        annotated.tests.extend(lines.map(|(&(_, line), tests)| (line, describe(tests))));
    }
    annotated.heat.extend(file.heat.iter().filter_map(|hotspot| {
        let [own, total] = [hotspot.own, hotspot.total].map(|time| report.profile.share(time));
        Some((hotspot.spot.source.as_ref()?.1, own as f32, total as f32))
    }));
    annotated
}

impl Annotated {
    fn add_text(&mut self, listing: &Listing) {
        let text = self.text.insert(String::new());
        for number in 1..=listing.line_count() {
            if number > 1 {
                text.push('\n');
                self.tokens.push(',');
            }
            for (token, piece) in listing.tokens(number) {
                // Cleaning keeps the length, but would turn tabs into single spaces.
                let parts = piece.split('\t').map(clean).collect::<Vec<_>>();
                text.push_str(&parts.join("\t"));
                let _ = write!(self.tokens, "{}{}", class(token), piece.encode_utf16().count());
            }
        }
    }

    fn add_coverage(&mut self, file: &FileCoverage) {
        (self.lines, self.statuses) =
            file.lines.iter().map(|line| (line.number, letter(line.status))).unzip();
        self.decisions.extend(file.decisions.iter().map(|decision| {
            let letters = file.outcomes(decision).iter().copied().map(letter).collect();
            (decision.line, letters, file.missing_outcomes_of(decision))
        }));
        let causes = file.unproven_time.iter();
        self.unproven_time.extend(causes.map(|(&line, cause)| (line, cause.explanation())));
    }
}

pub fn letter(status: Status) -> char {
    match status {
        Status::Observed => 'o',
        Status::Inferred => 'i',
        Status::NotSeen => 'n',
        Status::NotRun => 'x',
    }
}

fn class(token: Token) -> char {
    match token {
        Token::Plain => 'p',
        Token::Keyword => 'k',
        Token::Type => 't',
        Token::Number => 'n',
        Token::String => 's',
        Token::Comment => 'c',
        Token::Macro => 'm',
    }
}
