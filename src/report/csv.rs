//! The hotspots by function, for a spreadsheet.

use std::io::{self, Write};

use super::Report;
use crate::analysis::profile::Grouping;
use crate::text::clean;

const COLUMNS: [&str; 10] = [
    "function",
    "module",
    "file",
    "line",
    "self",
    "total",
    "self_samples",
    "total_samples",
    "self_seconds",
    "total_seconds",
];

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    // The csv crate hides the kind of an I/O error, which tells a closed pipe from a full disk.
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(COLUMNS)?;
    for hotspot in report.profile.hotspots(Grouping::Function) {
        let (file, line) = report.source(&hotspot.spot).unzip();
        let weights = [hotspot.own, hotspot.total];
        table.serialize((
            cell(&hotspot.spot.name),
            report.module_path(&hotspot.spot).map(cell),
            file.as_deref().map(cell),
            line,
            weights.map(|weight| format!("{:.6}", report.profile.share(weight))),
            weights.map(|weight| weight.samples),
            weights.map(|weight| format!("{:.6}", weight.nanos as f64 / 1e9)),
        ))?;
    }
    table.flush()?;
    out.write_all(table.get_ref())
}

/// An apostrophe keeps a spreadsheet from taking the text for a formula.
fn cell(text: &str) -> String {
    let text = clean(text);
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{text}") } else { text.into_owned() }
}
