//! The results of mutation testing, for people and for other tools.

mod html;
mod json;
mod text;

use std::io::{self, Write};
use std::path::Path;

use super::operators::{Change, Operator};
use super::syntax::Syntax;
use super::{Mutant, Results, Verdict};
use crate::report::Paths;
use crate::text::figures::{counted, seconds};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Markdown,
    Html,
    /// The `mutation-testing-report-schema`.
    Json,
}

/// A source file that has mutants.
struct File<'a> {
    path: String,
    syntax: &'a Syntax,
    mutants: &'a [(Mutant, Verdict)],
}

impl Format {
    pub fn of_path(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "txt" => Some(Self::Text),
            "md" => Some(Self::Markdown),
            "html" | "htm" => Some(Self::Html),
            "json" => Some(Self::Json),
            _ => None,
        }
    }
}

pub fn write(
    format: Format,
    results: &Results,
    paths: &Paths,
    out: &mut dyn Write,
) -> io::Result<()> {
    let files = results.mutants.chunk_by(|(one, _), (next, _)| one.path == next.path);
    let files = Vec::from_iter(files.map(|mutants| {
        let path = &mutants[0].0.path;
        File { path: paths.show(path), syntax: &results.files[path], mutants }
    }));
    match format {
        Format::Text => text::plain(results, &files, out),
        Format::Markdown => text::markdown(results, &files, out),
        Format::Html => html::write(results, &files, out),
        Format::Json => json::write(results, &files, paths, out),
    }
}

impl File<'_> {
    fn with_verdict(&self, wanted: &Verdict) -> Vec<&Change> {
        let mutants = self.mutants.iter().filter(|(_, verdict)| verdict == wanted);
        mutants.map(|(mutant, _)| &mutant.change).collect()
    }
}

/// The counts, in a sentence.
fn tally(results: &Results) -> String {
    let score = results.score();
    format!("{} in {}: {}", counted(score.total(), "mutant"), seconds(results.time), score.counts())
}

fn describe(change: &Change) -> String {
    let Change { original, replacement, start, .. } = change;
    match change.operator {
        _ if replacement.is_empty() => format!("drop `{original}`"),
        // A lone token may be on its line more than once.
        Operator::SwapArithmetic | Operator::ChangeConstant if !original.contains(['=', ' ']) => {
            format!("replace `{original}` in column {} with `{replacement}`", start.column)
        }
        _ => format!("replace `{original}` with `{replacement}`"),
    }
}
