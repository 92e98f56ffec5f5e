//! Shares, counts and times, as numbers and as bars.

use std::time::Duration;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use sampcov::recording::{Counts, Totals};
use sampcov::text::figures::percent;

use super::faint;
use crate::tui::theme;

/// A share of time, coloured by its heat. None at all is left blank.
pub fn heat(share: f64) -> Line<'static> {
    if share > 0.0 {
        Line::styled(short_percent(share), theme::heat(share))
    } else {
        Line::default()
    }
}

/// A bar for a share of time, to half a column. The share `full` fills the width.
pub fn heat_bar(share: f64, full: f64, width: usize) -> Line<'static> {
    let halves =
        ((share / full.max(f64::MIN_POSITIVE)).min(1.0) * width as f64 * 2.0).round() as usize;
    Line::styled("━".repeat(halves / 2) + &"╸".repeat(halves % 2), theme::heat(share))
}

/// The surer the evidence, the taller its part of a bar.
const PARTS: [(&str, Style, &str); 5] = [
    ("▆", theme::OBSERVED, "observed"),
    ("▄", theme::INFERRED, "inferred"),
    ("▂", theme::ESTIMATED, "estimated"),
    ("·", theme::FAINT, "not seen"),
    ("×", theme::FAINT, "not run"),
];

/// A bar that is empty only if nothing is covered, and full only if all is.
pub fn coverage_bar(counts: Counts, width: usize) -> Line<'static> {
    if counts.total == 0 || width < 2 {
        return Line::default();
    }
    let columns = |count: u32| match count {
        0 => 0,
        _ if count >= counts.total => width,
        _ => ((f64::from(count) / f64::from(counts.total) * width as f64).round() as usize)
            .clamp(1, width - 1),
    };
    let likely = counts.estimate.map_or(0, |estimate| estimate.value).max(counts.covered());
    let possible = counts.total - counts.not_run;
    let ends = [0, counts.observed, counts.covered(), likely.min(possible), possible, counts.total]
        .map(columns);
    let parts = PARTS.iter().zip(ends.windows(2));
    parts
        .map(|((glyph, style, _), ends)| {
            Span::styled(glyph.repeat(ends[1].saturating_sub(ends[0])), *style)
        })
        .collect()
}

/// Where traps prove code not to have run, there is no estimate to explain.
pub fn coverage_legend(totals: Totals) -> Line<'static> {
    let needless = if totals.blocks.not_run > 0 { "estimated" } else { "not run" };
    let parts = PARTS.iter().filter(|part| part.2 != needless).enumerate().flat_map(
        |(index, &(glyph, style, name))| {
            [
                Span::styled(glyph, style),
                faint(format!(" {name}{}", if index < 3 { "  " } else { "" })),
            ]
        },
    );
    parts.collect()
}

/// A part of a count, in at most five columns.
pub fn fraction(part: u32, total: u32) -> String {
    if total == 0 { "-".into() } else { short_percent(f64::from(part) / f64::from(total)) }
}

fn short_percent(share: f64) -> String {
    if share >= 1.0 { "100%".into() } else { percent(share) }
}

/// As a stopwatch shows it.
pub fn clock(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        seconds => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
    }
}
