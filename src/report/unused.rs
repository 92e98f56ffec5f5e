//! The list of unused code, for a terminal and for JSON.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::text::paragraph;
use super::{Report, summary};
use crate::analysis::findings;
use crate::analysis::unused::{self, Group, Reason};
use crate::text::figures::{counted, grouped};
use crate::text::{clean, shorten};

const NAME_WIDTH: usize = 100;
const ARMED_LATE: &str = "after an attach, a fork or a library from dlopen gets its traps only after \
                          a moment, so what it runs first, such as a constructor, may be listed as \
                          not run";

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let Report { recording, coverage, .. } = report;
    writeln!(out, "Unused code of {}", summary::title(recording))?;
    if let Some(why) = summary::no_coverage(report) {
        return paragraph("", &why, out);
    }
    let groups = unused::groups(recording, coverage);
    if groups.is_empty() {
        return writeln!(out, "Every function in scope ran.");
    }
    for notice in findings::reported(recording) {
        paragraph("! ", &notice.to_string(), out)?;
    }
    if coverage.totals.blocks.not_run > 0 && recording.runs.iter().any(|run| !run.launched) {
        paragraph("! ", ARMED_LATE, out)?;
    }
    let unit = if coverage.by_lines { "line" } else { "block" };
    let layout = format!(
        "Each entry is a function, with those indented under it that nothing else leads to. The \
         first figure is the {unit}s of them all, and the second its own."
    );
    paragraph("", &layout, out)?;
    for section in groups.chunk_by(|a, b| a.reason == b.reason) {
        let (title, meaning) = explain(report, section[0].reason);
        let functions: usize = section.iter().map(|group| 1 + group.below.len()).sum();
        let size: u64 = section.iter().map(|group| group.size).sum();
        let (functions, size) = (counted(functions as u64, "function"), counted(size, unit));
        writeln!(out, "\n{title}: {functions}, {size}")?;
        paragraph("  ", &meaning, out)?;
        writeln!(out)?;
        section.iter().try_for_each(|group| write_group(report, group, out))?;
    }
    Ok(())
}

fn explain(report: &Report, reason: Reason) -> (&'static str, String) {
    let (title, meaning) = match reason {
        Reason::Unreferenced => (
            "Nothing refers to it",
            "No code or data of this build leads here, except other code in this section. \
             Another build, or a plug-in if it is exported, may use it.",
        ),
        Reason::NotRun => {
            let proof = report.coverage.not_run_meaning(report.recording).unwrap_or_default();
            return ("Did not run", format!("{proof} Other input may reach it."));
        }
        Reason::NotSeen if report.coverage.totals.blocks.not_run > 0 => {
            ("Not seen", "It may have run, as not all of its code had a trap throughout.")
        }
        Reason::NotSeen => {
            ("Not seen", "It may have run. With --exact, a recording proves whether it did.")
        }
        Reason::StartUp => (
            "Only start-up leads here",
            "It may have run before the recording began. `sampcov run --exact` records that too.",
        ),
    };
    (title, meaning.into())
}

fn write_group(report: &Report, group: &Group, out: &mut impl Write) -> io::Result<()> {
    let row = |total: &str, indent: &str, index: usize| {
        let (function, size) =
            (&report.coverage.functions[index], unused::size(report.coverage, index));
        let name = shorten(&function.name, NAME_WIDTH);
        let place = match place(report, index) {
            Some((file, line)) => format!("{file}:{line}"),
            None => report.recording[function.module].name().into(),
        };
        format!("{total:>8} {:>6}  {indent}{name}  {}", grouped(size), clean(&place))
    };
    let is_notable = group.is_exported && group.reason == Reason::Unreferenced;
    let note = if is_notable { "  (exported)" } else { "" };
    writeln!(out, "{}{note}", row(&grouped(group.size), "", group.top))?;
    group.below.iter().try_for_each(|&function| writeln!(out, "{}", row("", "  ", function)))
}

fn place(report: &Report, function: usize) -> Option<(String, u32)> {
    let (file, line) = report.coverage.functions[function].place?;
    Some((report.paths.show(&report.coverage.files[file].path), line))
}

/// `function` and `below` are indexes into the document's `functions`.
pub fn json(report: &Report) -> Vec<Value> {
    let describe = |Group { reason, top, below, size, is_exported }| {
        let name = &report.coverage.functions[top].name;
        json!({
            "name": name,
            "reason": reason,
            "size": size,
            "exported": is_exported,
            "function": top,
            "below": below,
        })
    };
    unused::groups(report.recording, report.coverage).into_iter().map(describe).collect()
}
