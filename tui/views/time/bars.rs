//! CPU time as bars over a timeline, with the selected stretch marked.

use std::ops::Range;
use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use sampcov::analysis::profile::Activity;

use super::stretch::Scale;
use crate::tui::theme;
use crate::tui::widgets::faint;
use crate::tui::widgets::figures::clock;

/// By how many eighths of a cell are filled.
const LEVELS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
/// The seconds between labels of the time axis: the least of these that leaves room for them.
const TICKS: [u64; 12] = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 6 * 3600];
const COLUMNS_PER_LABEL: usize = 10;

pub struct Bars<'a> {
    pub activity: &'a Activity,
    pub scale: Scale,
    pub selected: Range<usize>,
}

impl Bars<'_> {
    /// One function in one row, in which `top` nanoseconds make the tallest bar. That leaves a gap
    /// to the row above.
    pub fn function(&self, function: u32, top: u64) -> Line<'static> {
        self.row(self.heights(Some(function), top, 7))
    }

    /// All CPU time, with the labels of its axis to the left of `area`. The last two rows take the
    /// marks and the times.
    pub fn draw_total(&self, area: Rect, buffer: &mut Buffer) {
        let Activity { bins, step, .. } = self.activity;
        let peak = bins.iter().map(|bin| bin.cpu).max().unwrap_or(0).max(1);
        let rows = area.height.saturating_sub(2);
        let heights = self.heights(None, peak, usize::from(rows) * 8);
        for (row, below) in area.rows().zip((0..usize::from(rows)).rev()) {
            let eighths = heights.iter().map(|height| height.saturating_sub(below * 8).min(8));
            self.row(eighths).render(row, buffer);
            let label = match below {
                0 => "0%".into(),
                _ if row.y > area.y => String::new(),
                _ => format!("{:.0}%", Duration::from_nanos(peak).div_duration_f64(*step) * 100.0),
            };
            let left = Rect { x: 0, width: area.x, ..row };
            Line::from(faint(label + "│")).right_aligned().render(left, buffer);
        }
        let below = |by| Rect { y: area.y + rows + by, height: 1, ..area };
        self.marks().render(below(0), buffer);
        self.draw_times(below(1), buffer);
    }

    /// In eighths. A column shows its busiest bin, since a mean would flatten a short spike.
    fn heights(&self, function: Option<u32>, top: u64, tallest: usize) -> Vec<usize> {
        let series = self.activity.series(function);
        let height = |span: Range<usize>| match series[span].iter().max() {
            None | Some(0) => 0,
            Some(&nanos) => {
                ((nanos as f64 / top as f64 * tallest as f64).round() as usize).clamp(1, tallest)
            }
        };
        self.scale.spans().map(height).collect()
    }

    fn row(&self, eighths: impl IntoIterator<Item = usize>) -> Line<'static> {
        let cells = eighths.into_iter().zip(self.scale.touched(&self.selected));
        cells.map(|(eighths, selected)| Span::styled(LEVELS[eighths], style(selected))).collect()
    }

    fn marks(&self) -> Line<'static> {
        let spike = self.activity.spike.as_ref().map_or(0..0, |spike| spike.bins.clone());
        let columns = self.scale.touched(&self.selected).zip(self.scale.touched(&spike));
        let mark = |(selected, in_spike)| match (selected, in_spike) {
            (true, true) => Span::styled("▲", style(true)),
            (false, true) => Span::styled("△", theme::WARNING),
            (true, false) => Span::styled("━", style(true)),
            (false, false) => faint("─"),
        };
        columns.map(mark).collect()
    }

    fn draw_times(&self, row: Rect, buffer: &mut Buffer) {
        let length = self.activity.step.as_secs_f64() * self.scale.bins as f64;
        let least = (length * COLUMNS_PER_LABEL as f64 / self.scale.columns as f64).ceil() as u64;
        let tick = TICKS.into_iter().find(|&it| it >= least);
        let tick = tick.unwrap_or_else(|| least.next_multiple_of(24 * 3600));
        for second in (0..).map(|index| index * tick) {
            let label = clock(Duration::from_secs(second));
            let column = (second as f64 / length * self.scale.columns as f64) as usize;
            if column + label.len() > self.scale.columns {
                break;
            }
            buffer.set_string(row.x + column as u16, row.y, label, theme::FAINT);
        }
    }
}

fn style(selected: bool) -> Style {
    if selected { theme::TITLE } else { theme::FAINT }
}
