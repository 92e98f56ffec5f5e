//! A flame graph in SVG, with the root at the top. It fills any width, and zooms by script.

use std::hash::BuildHasher;
use std::io::{self, Write};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::{Report, markup, summary};
use crate::analysis::profile::{Call, UNPLACED};
use crate::text::figures::{counted, percent};
use crate::text::shorten;

pub const STYLE: &str = include_str!("flame.css");
pub const SCRIPT: &str = include_str!("flame.js");

const ROW: u32 = 19;
const HEADER: u32 = 52;
/// Browsers get slow beyond this many frames, so the narrowest ones are left out.
const FRAME_LIMIT: usize = 10_000;

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let frames = layout(report);
    let [title, subtitle] =
        [summary::title, summary::subtitle].map(|of| markup(&of(report.recording)));
    let hint = "Click or arrows and Enter to zoom, Esc to reset, / to search";
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    write!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="100%" "#)?;
    writeln!(out, r#"height="{}">"#, HEADER + height(&frames))?;
    writeln!(out, "<title>{title}</title>\n<style>{STYLE}</style>")?;
    writeln!(out, r##"<rect width="100%" height="100%" fill="#fff"/>"##)?;
    writeln!(out, r#"<text class="flame-title" x="8" y="20">{title}: {subtitle}</text>"#)?;
    writeln!(out, r#"<text class="flame-status" x="8" y="40">{hint}</text>"#)?;
    graph(report, &frames, HEADER, out)?;
    writeln!(out, "<script><![CDATA[\n{SCRIPT}\n{}]]></script>\n</svg>", include_str!("alone.js"))
}

/// The graph alone, for a page that has `STYLE` and `SCRIPT`.
pub fn write_inline(report: &Report, out: &mut impl Write) -> io::Result<()> {
    graph(report, &layout(report), 0, out)
}

/// Each call that is drawn with the share of time to its left, parents before their children.
fn layout<'a>(report: &Report<'a>) -> Vec<(&'a Call, f64)> {
    let tree = report.profile.call_tree();
    let calls = tree.calls();
    let mut widths: Vec<_> = calls.iter().map(|call| call.total.nanos).collect();
    let too_narrow = match widths.len().checked_sub(FRAME_LIMIT + 1) {
        Some(excess) => *widths.select_nth_unstable(excess).1,
        None => 0,
    };
    let mut frames = Vec::new();
    let mut pending = vec![(0, 0.0)];
    while let Some((index, mut left)) = pending.pop() {
        if calls[index].total.nanos <= too_narrow {
            continue;
        }
        frames.push((&calls[index], left));
        let first = pending.len();
        for child in tree.children(index) {
            pending.push((child, left));
            left += report.profile.share(calls[child].total);
        }
        pending[first..].reverse();
    }
    frames
}

fn height(frames: &[(&Call, f64)]) -> u32 {
    ROW * frames.iter().map(|(call, _)| call.depth + 1).max().unwrap_or(2)
}

fn graph(
    report: &Report,
    frames: &[(&Call, f64)],
    top: u32,
    out: &mut impl Write,
) -> io::Result<()> {
    write!(out, r#"<svg class="flame" y="{top}" width="100%" height="{}" "#, height(frames))?;
    writeln!(out, r#"tabindex="0" role="application" aria-label="Flame graph">"#)?;
    if frames.is_empty() {
        writeln!(out, r#"<text class="flame-empty" x="8" y="24">There are no samples.</text>"#)?;
    }
    for &(call, left) in frames {
        let (name, share) = (report.profile.name(call), report.profile.share(call.total));
        let (x, y, width) = (100.0 * left, call.depth * ROW, 100.0 * share);
        // An inner `svg` clips its label, so no text need be measured.
        write!(out, r#"<svg x="{x:.5}%" y="{y}" width="{width:.5}%" height="{}""#, ROW - 1)?;
        if let Some(function) = call.function {
            write!(out, r#" data-function="{function}""#)?;
        }
        let (share, samples) = (percent(share), counted(call.total.samples, "sample"));
        write!(out, "><title>{}</title>", markup(&format!("{name} ({share}, {samples})")))?;
        write!(out, r#"<rect width="100%" height="100%" fill="{}"/>"#, colour(report, call))?;
        writeln!(out, r#"<text x="4" y="13">{}</text></svg>"#, markup(&shorten(name, 60)))?;
    }
    writeln!(out, "</svg>")
}

/// Warm for the modules and files in scope, cool for the others, grey for what is no code. The name
/// picks the shade, so a function looks the same everywhere.
fn colour(report: &Report, call: &Call) -> String {
    let Some(function) = call.function.map(|index| &report.profile.functions()[index as usize])
    else {
        return "#d4d7dd".into();
    };
    let shade = (FxBuildHasher.hash_one(&function.name) % 32) as u8;
    let coverage = report.coverage;
    let is_counted = |(file, _): &(Arc<str>, u32)| coverage.file(file).is_some();
    let in_files = coverage.files.is_empty() || function.source.as_ref().is_some_and(is_counted);
    let (red, green, blue) = match function.module {
        Some(module) if in_files && coverage.module(module).is_some() => {
            (250, 150 + 2 * shade, 95 + shade)
        }
        None if &*function.name == UNPLACED => (212, 215, 221),
        _ => (150 + shade, 190 + shade, 232),
    };
    format!("#{red:02x}{green:02x}{blue:02x}")
}
