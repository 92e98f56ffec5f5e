//! The summary for a terminal.

use std::io::{self, Write};

use textwrap::WordSplitter;
use unicode_width::UnicodeWidthStr;

use super::Report;
use super::summary::{self, Grid, Room};
use crate::analysis::findings::findings;
use crate::analysis::profile::{Activity, Spike};
use crate::text::{clean, shorten};

/// Sentences are wrapped to this many columns.
const WIDTH: usize = 80;

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let recording = report.recording;
    writeln!(out, "{}: {}", summary::title(recording), summary::subtitle(recording))?;
    for caveat in report.caveats() {
        writeln!(out)?;
        paragraph("", &caveat, out)?;
    }
    table(&summary::functions(report, 15), out)?;
    spike(report, out)?;
    table(&summary::lines(report, 10), out)?;
    table(&summary::threads(report, 5), out)?;
    coverage(report, out)?;
    gaps(report, out)?;
    table(&summary::tests(report, 10), out)?;
    table(&summary::tests_by_line(report, 40), out)?;
    watches(report, out)?;
    writeln!(out, "\nHealth")?;
    paragraph("  ", &summary::health(recording), out)?;
    for finding in findings(recording) {
        paragraph("  ! ", &finding.problem, out)?;
        paragraph("    fix: ", &finding.remedy, out)?;
    }
    Ok(())
}

fn spike(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let activity = Activity::new(report.recording, report.profile, Activity::MOST_BINS);
    let Some(activity) = activity else { return Ok(()) };
    let Some(Spike { bins, function }) = activity.spike.clone() else { return Ok(()) };
    let name = shorten(&report.profile.functions()[function as usize].name, WIDTH / 2);
    let period = activity.period_of(bins);
    let advice = "`sampcov report` with --from and --to shows it alone";
    writeln!(out)?;
    paragraph("  ", &format!("The largest spike is from {period}, led by {name}. {advice}."), out)
}

fn coverage(report: &Report, out: &mut impl Write) -> io::Result<()> {
    if let Some(why) = summary::no_coverage(report) {
        writeln!(out, "\nCoverage")?;
        return paragraph("  ", &why, out);
    }
    table(&summary::coverage(report), out)?;
    writeln!(out)?;
    paragraph("  ", &report.coverage.scope, out)?;
    paragraph("  ", &report.coverage.outlook.to_string(), out)?;
    paragraph("  ", summary::LEGEND, out)?;
    table(&summary::modules(report, 10), out)?;
    table(&summary::files(report, Room { rows: 20, path_width: 32, ranges: 3 }), out)
}

fn gaps(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let (functions, footer) = summary::gaps(report, 40);
    for (index, (heading, sentences)) in functions.iter().enumerate() {
        if index == 0 {
            writeln!(out, "\nTests to write")?;
        }
        writeln!(out, "  {}", clean(heading))?;
        sentences.iter().try_for_each(|sentence| writeln!(out, "    {}", clean(sentence)))?;
    }
    footer.iter().try_for_each(|footer| paragraph("  ", footer, out))
}

fn watches(report: &Report, out: &mut impl Write) -> io::Result<()> {
    for (index, (run, watch)) in summary::watches(report).enumerate() {
        if index == 0 {
            writeln!(out, "\nWatches")?;
        }
        let (sentence, details) = summary::describe(report, run, watch);
        writeln!(out, "  {}", clean(&sentence))?;
        details.iter().try_for_each(|detail| writeln!(out, "    {}", clean(detail)))?;
    }
    Ok(())
}

/// Writes nothing for a table without rows.
fn table(grid: &Grid, out: &mut impl Write) -> io::Result<()> {
    if grid.rows.is_empty() {
        return Ok(());
    }
    let headings = grid.columns.iter().map(|(heading, _)| heading.to_string()).collect();
    let rows = || [&headings].into_iter().chain(&grid.rows);
    let width = |column: usize| rows().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: Vec<_> = (0..grid.columns.len()).map(width).collect();
    writeln!(out, "\n{}", grid.title)?;
    for row in rows() {
        let mut line = String::new();
        for ((cell, width), &(_, figures)) in row.iter().zip(&widths).zip(&grid.columns) {
            let padding = " ".repeat(width - cell.width());
            line.extend(if figures { ["  ", &padding, cell] } else { ["  ", cell, &padding] });
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    grid.footer.iter().try_for_each(|footer| writeln!(out, "  {footer}"))
}

/// Wraps at spaces, and lines up what follows the first line with the end of `lead`.
pub fn paragraph(lead: &str, text: &str, out: &mut impl Write) -> io::Result<()> {
    let indent = " ".repeat(lead.len());
    let options = textwrap::Options::new(WIDTH).initial_indent(lead).subsequent_indent(&indent);
    // Paths and options stay whole, so that they can be copied.
    let options = options.break_words(false).word_splitter(WordSplitter::NoHyphenation);
    writeln!(out, "{}", textwrap::fill(&clean(text), options))
}
