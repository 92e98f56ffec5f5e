//! A flame graph in SVG, with the root at the top. It fills any width, and zooms by script.

pub mod differential;

use std::hash::BuildHasher;
use std::io::{self, Write};
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::{Report, markup, summary};
use crate::analysis::profile::{Call, Spot, UNPLACED};
use crate::text::figures::{counted, percent};
use crate::text::shorten;

pub const STYLE: &str = include_str!("flame.css");
pub const SCRIPT: &str = include_str!("flame.js");

const ROW: u32 = 19;
const HEADER: u32 = 52;
const ROOT_COLOUR: &str = "#d4d7dd";
/// Browsers get slow beyond this many frames, so the narrowest ones are left out.
const FRAME_LIMIT: usize = 10_000;

/// A box of the graph. `left` and `width` are shares of the whole width.
struct Frame<'a> {
    name: &'a str,
    depth: u32,
    left: f64,
    width: f64,
    /// What follows the name in the tooltip.
    figures: String,
    colour: String,
}

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let omissions = report.profile.omissions(report.recording).join(" ");
    let subtitle =
        if omissions.is_empty() { summary::subtitle(report.recording) } else { omissions };
    write_document(&summary::title(report.recording), &subtitle, &layout(report), out)
}

fn write_document(
    title: &str,
    subtitle: &str,
    frames: &[Frame],
    out: &mut impl Write,
) -> io::Result<()> {
    let [title, subtitle] = [title, subtitle].map(markup);
    let hint = "Click or arrows and Enter to zoom, Esc to reset, / to search";
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    write!(out, r#"<svg xmlns="http://www.w3.org/2000/svg" width="100%" "#)?;
    writeln!(out, r#"height="{}">"#, HEADER + height(frames))?;
    writeln!(out, "<title>{title}</title>\n<style>{STYLE}</style>")?;
    writeln!(out, r##"<rect width="100%" height="100%" fill="#fff"/>"##)?;
    writeln!(out, r#"<text class="flame-title" x="8" y="20">{title}: {subtitle}</text>"#)?;
    writeln!(out, r#"<text class="flame-status" x="8" y="40">{hint}</text>"#)?;
    graph(frames, out)?;
    writeln!(out, "<script><![CDATA[\n{SCRIPT}\n{}]]></script>\n</svg>", include_str!("alone.js"))
}

/// For a page that draws the graph itself: each frame's function, depth, left edge, width and samples.
pub fn outline(report: &Report) -> Vec<(Option<u32>, u32, f32, f32, u64)> {
    let placed = place(report).into_iter().map(|(call, left)| {
        let width = report.profile.share(call.total);
        (call.function, call.depth, left as f32, width as f32, call.total.samples)
    });
    placed.collect()
}

fn layout<'a>(report: &Report<'a>) -> Vec<Frame<'a>> {
    let frame = |(call, left): (&Call, f64)| {
        let width = report.profile.share(call.total);
        let function = call.function.map(|index| &report.profile.functions()[index as usize]);
        Frame {
            name: report.profile.name(call),
            depth: call.depth,
            left,
            width,
            figures: format!("{}, {}", percent(width), counted(call.total.samples, "sample")),
            colour: function.map_or(ROOT_COLOUR.into(), |function| colour(report, function)),
        }
    };
    place(report).into_iter().map(frame).collect()
}

/// The calls that are drawn, each with its left edge, parents before their children.
fn place<'a>(report: &Report<'a>) -> Vec<(&'a Call, f64)> {
    let tree = report.profile.call_tree();
    let calls = tree.calls();
    let width = |call: &Call| report.profile.share(call.total);
    let too_narrow = narrowest_drawn(calls.iter().map(width).collect());
    let mut frames = Vec::new();
    let mut pending = vec![(0, 0.0)];
    while let Some((index, mut left)) = pending.pop() {
        let call = &calls[index];
        if width(call) <= too_narrow {
            continue;
        }
        frames.push((call, left));
        let first = pending.len();
        for child in tree.children(index) {
            pending.push((child, left));
            left += report.profile.share(calls[child].total);
        }
        pending[first..].reverse();
    }
    frames
}

/// Only frames that are wider than this are drawn.
fn narrowest_drawn(mut widths: Vec<f64>) -> f64 {
    match widths.len().checked_sub(FRAME_LIMIT + 1) {
        Some(excess) => *widths.select_nth_unstable_by(excess, f64::total_cmp).1,
        None => 0.0,
    }
}

fn height(frames: &[Frame]) -> u32 {
    ROW * frames.iter().map(|frame| frame.depth + 1).max().unwrap_or(2)
}

fn graph(frames: &[Frame], out: &mut impl Write) -> io::Result<()> {
    write!(out, r#"<svg class="flame" y="{HEADER}" width="100%" height="{}" "#, height(frames))?;
    writeln!(out, r#"tabindex="0" role="application" aria-label="Flame graph">"#)?;
    if frames.is_empty() {
        writeln!(out, r#"<text class="flame-empty" x="8" y="24">There are no samples.</text>"#)?;
    }
    for Frame { name, depth, left, width, figures, colour } in frames {
        let (x, y, width) = (100.0 * left, depth * ROW, 100.0 * width);
        // An inner `svg` clips its label, so no text need be measured.
        write!(out, r#"<svg x="{x:.5}%" y="{y}" width="{width:.5}%" height="{}""#, ROW - 1)?;
        write!(out, "><title>{}</title>", markup(&format!("{name} ({figures})")))?;
        write!(out, r#"<rect width="100%" height="100%" fill="{colour}"/>"#)?;
        writeln!(out, r#"<text x="4" y="13">{}</text></svg>"#, markup(&shorten(name, 60)))?;
    }
    writeln!(out, "</svg>")
}

/// Warm for the modules and files in scope, cool for the others, grey for what is no code. The name
/// picks the shade, so a function looks the same everywhere.
pub fn colour(report: &Report, function: &Spot) -> String {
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
