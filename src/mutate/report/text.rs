//! The survivors with their source lines, for a terminal and for a comment on a pull request.

use std::io::{self, Write};

use super::{File, describe, tally};
use crate::mutate::operators::Change;
use crate::mutate::{Results, Verdict};
use crate::report::escape_markdown as escape;
use crate::text::{clean, keep_start};

/// A comment on GitHub holds 65,536 characters.
const MOST_MARKDOWN_LINES: usize = 150;
const LINE_WIDTH: usize = 160;

pub fn plain(results: &Results, files: &[File], out: &mut dyn Write) -> io::Result<()> {
    for (index, (place, source, changes)) in surviving_lines(files).into_iter().enumerate() {
        if index == 0 {
            writeln!(out, "Survived: the tests pass with each of these changes\n")?;
        }
        writeln!(out, "{}: {}", clean(&place), clean(&source))?;
        changes.iter().try_for_each(|change| writeln!(out, "    {}", clean(change)))?;
    }
    if results.score().survived > 0 {
        writeln!(out)?;
    }
    for unreached in files.iter().filter_map(unreached_lines) {
        writeln!(out, "Not reached: {}", clean(&unreached))?;
    }
    for notice in &results.notices {
        writeln!(out, "Note: {}", clean(&notice.to_string()))?;
    }
    writeln!(out, "{}\nMutation score: {}", tally(results), results.score())
}

pub fn markdown(results: &Results, files: &[File], out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "## sampcov mutate: {}\n", escape(&results.command))?;
    writeln!(out, "**Mutation score: {}**\n\n{}", results.score(), tally(results))?;
    for notice in &results.notices {
        writeln!(out, "\n> {}", escape(&notice.to_string()))?;
    }
    let lines = surviving_lines(files);
    if !lines.is_empty() {
        writeln!(
            out,
            "\n### Survived\n\n| Line | Source | The tests still pass if you |\n|---|---|---|"
        )?;
    }
    for (place, source, changes) in lines.iter().take(MOST_MARKDOWN_LINES) {
        let changes = Vec::from_iter(changes.iter().map(|change| escape(change))).join("<br>");
        writeln!(out, "| {} | <code>{}</code> | {changes} |", escape(place), escape(source))?;
    }
    if let Some(more @ 1..) = lines.len().checked_sub(MOST_MARKDOWN_LINES) {
        writeln!(out, "\nThe HTML and JSON reports have {more} more lines with survivors.")?;
    }
    for (index, unreached) in files.iter().filter_map(unreached_lines).enumerate() {
        if index == 0 {
            writeln!(out, "\n### Not reached\n")?;
        }
        writeln!(out, "- {}", escape(&unreached))?;
    }
    Ok(())
}

/// The place and text of each line with survivors, and what they change.
fn surviving_lines(files: &[File]) -> Vec<(String, String, Vec<String>)> {
    let mut lines = Vec::new();
    for file in files {
        for changes in file.with_verdict(&Verdict::Survived).chunk_by(is_same_line) {
            let number = changes[0].start.line;
            let source = keep_start(file.syntax.listing.line(number).trim(), LINE_WIDTH);
            let changes = changes.iter().map(|change| describe(change)).collect();
            lines.push((format!("{}:{number}", file.path), source, changes));
        }
    }
    lines
}

fn unreached_lines(file: &File) -> Option<String> {
    let changes = file.with_verdict(&Verdict::NotReached);
    let numbers = changes.chunk_by(is_same_line).map(|line| line[0].start.line.to_string());
    let numbers = Vec::from_iter(numbers).join(", ");
    (!changes.is_empty()).then(|| format!("{}:{}", file.path, keep_start(&numbers, LINE_WIDTH)))
}

fn is_same_line(one: &&Change, other: &&Change) -> bool {
    one.start.line == other.start.line
}
