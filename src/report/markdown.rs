//! A summary in GitHub's Markdown, short enough for a comment on a pull request.

use std::io::{self, Write};

use super::Report;
use super::summary::{self, Grid, Room};
use crate::analysis::findings::findings;
use crate::text::clean;

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let recording = report.recording;
    writeln!(out, "## sampcov: {}\n", escape(&summary::title(recording)))?;
    writeln!(out, "{}", summary::subtitle(recording))?;
    for caveat in report.caveats() {
        writeln!(out, "\n> {caveat}")?;
    }
    table(&summary::coverage(report), out)?;
    match summary::no_coverage(report) {
        Some(why) => writeln!(out, "\n{}", escape(&why))?,
        None => {
            writeln!(out, "\n{}", escape(&report.coverage.scope))?;
            writeln!(out, "\n{} {}", report.coverage.outlook, summary::LEGEND)?;
        }
    }
    table(&summary::modules(report, 20), out)?;
    table(&summary::files(report, Room { rows: 100, path_width: 100, ranges: 20 }), out)?;
    let (functions, footer) = summary::gaps(report, 100);
    for (index, (heading, sentences)) in functions.iter().enumerate() {
        if index == 0 {
            writeln!(out, "\n### Tests to write\n")?;
        }
        writeln!(out, "- {}", escape(heading))?;
        sentences.iter().try_for_each(|sentence| writeln!(out, "  - {}", with_code(sentence)))?;
    }
    footer.iter().try_for_each(|footer| writeln!(out, "\n{footer}"))?;
    table(&summary::tests(report, 50), out)?;
    table(&summary::tests_by_line(report, 100), out)?;
    for (index, (run, watch)) in summary::watches(report).enumerate() {
        if index == 0 {
            writeln!(out, "\n### Watches\n")?;
        }
        let (sentence, details) = summary::describe(report, run, watch);
        writeln!(out, "- {}", escape(&sentence))?;
        details.iter().try_for_each(|detail| writeln!(out, "  - {}", escape(detail)))?;
    }
    table(&summary::functions(report, 10), out)?;
    writeln!(out, "\n### Health\n\n{}\n", summary::health(recording))?;
    for finding in findings(recording) {
        writeln!(out, "- {}. Fix: {}", escape(&finding.problem), escape(&finding.remedy))?;
    }
    Ok(())
}

/// Writes nothing for a table without rows.
fn table(grid: &Grid, out: &mut impl Write) -> io::Result<()> {
    if grid.rows.is_empty() {
        return Ok(());
    }
    let row = |cells: Vec<&str>| format!("| {} |", cells.join(" | "));
    let (headings, figures): (Vec<_>, Vec<_>) = grid.columns.iter().copied().unzip();
    let rules = figures.iter().map(|&figures| if figures { "--:" } else { "---" }).collect();
    writeln!(out, "\n### {}\n\n{}\n{}", escape(&grid.title), row(headings), row(rules))?;
    for cells in &grid.rows {
        let cells: Vec<_> = cells.iter().map(|cell| escape(cell)).collect();
        writeln!(out, "{}", row(cells.iter().map(String::as_str).collect()))?;
    }
    grid.footer.iter().try_for_each(|footer| writeln!(out, "\n{footer}"))
}

/// As `escape`, but what stands between backticks stays code, in which nothing has a meaning.
fn with_code(text: &str) -> String {
    let parts = Vec::from_iter(text.split('`'));
    let inner = parts.get(1..parts.len() - 1).unwrap_or_default();
    if parts.len().is_multiple_of(2) || inner.contains(&"") {
        return escape(text);
    }
    let part =
        |(at, part): (usize, &&str)| if at % 2 == 1 { clean(part).into() } else { escape(part) };
    Vec::from_iter(parts.iter().enumerate().map(part)).join("`")
}

/// Leaves nothing that starts a tag, link, image, emphasis, formula, mention or new cell.
pub fn escape(text: &str) -> String {
    let text = clean(text);
    let mut escaped = String::new();
    for (at, c) in text.char_indices() {
        let in_word = || {
            text[..at].ends_with(char::is_alphanumeric)
                && text[at + 1..].starts_with(char::is_alphanumeric)
        };
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            // A word joiner, since GitHub looks for mentions after it has undone escapes.
            '@' => escaped += "@&#8288;",
            '_' if in_word() => escaped.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn source_text_is_code_only_between_backticks_that_pair_up() {
        assert_eq!(with_code("`a < *b` was <never> true"), "`a < *b` was &lt;never&gt; true");
        assert_eq!(with_code("`c == '`'` *x*"), "\\`c == '\\`'\\` \\*x\\*");
        assert_eq!(with_code("``<b>``"), "\\`\\`&lt;b&gt;\\`\\`");
    }
}
