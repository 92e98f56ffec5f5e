//! Coverage over time, under the band of the estimate.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::symbols::bar;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use sampcov::recording::{Counts, Totals};

use crate::tui::picture::Picture;
use crate::tui::theme;
use crate::tui::widgets::figures::clock;
use crate::tui::widgets::{faint, panel, remark};

/// The columns taken by the labels of the vertical axis.
const AXIS: u16 = 6;
const EIGHTHS: [&str; 8] = [
    bar::ONE_EIGHTH,
    bar::ONE_QUARTER,
    bar::THREE_EIGHTHS,
    bar::HALF,
    bar::FIVE_EIGHTHS,
    bar::THREE_QUARTERS,
    bar::SEVEN_EIGHTHS,
    bar::FULL,
];

pub fn draw(picture: &Picture, area: Rect, buffer: &mut Buffer) {
    let by_lines = picture.coverage.totals.lines.total > 0;
    let title = if by_lines { "Lines over time" } else { "Blocks over time" };
    let legend = vec![Span::styled("░", theme::ESTIMATED), faint(" estimate")];
    let area = panel(buffer, area, title, legend.into());
    let Some(run) = picture.run().filter(|run| !run.history.is_empty() && area.height > 1) else {
        return remark(buffer, area, "No history yet.");
    };
    let (width, height) = (area.width.saturating_sub(AXIS + 1), area.height - 1);
    let counts = |totals: Totals| if by_lines { totals.lines } else { totals.blocks };
    let columns: Vec<Counts> = (1..=width)
        .map(|column| {
            let time = run.duration.mul_f64(f64::from(column) / f64::from(width));
            let before = &run.history[..run.history.partition_point(|at| at.elapsed <= time)];
            before.last().map(|at| counts(at.totals)).unwrap_or_default()
        })
        .collect();

    // Early estimates are wild, so the latest one sets the scale.
    let last = columns.last().copied().unwrap_or_default();
    let highest = share(last.estimate.map_or(last.covered(), |estimate| estimate.high), last);
    let tops = [1, 2, 5, 10, 20, 30, 40, 50, 60, 80].into_iter();
    let top = tops.into_iter().find(|&top| f64::from(top) >= highest * 105.0).unwrap_or(100);
    let rows = |count, of| share(count, of) * 100.0 / f64::from(top) * f64::from(height);
    for (counts, x) in columns.into_iter().zip(area.x + AXIS..) {
        let covered = (rows(counts.covered(), counts) * 8.0).round() as usize;
        let band = counts.estimate.map(|it| rows(it.low, counts).floor()..rows(it.high, counts));
        for row in 0..height {
            let cell = &mut buffer[(x, area.y + height - 1 - row)];
            match covered.saturating_sub(usize::from(row) * 8).min(8) {
                0 if band.as_ref().is_some_and(|band| band.contains(&f64::from(row))) => {
                    cell.set_symbol("░").set_style(theme::ESTIMATED)
                }
                0 => cell,
                eighths => cell.set_symbol(EIGHTHS[eighths - 1]).set_style(theme::OBSERVED),
            };
        }
    }

    for row in 0..height {
        let label = match row {
            0 => format!("{top:>4}%┤"),
            _ if row + 1 == height => "   0%┤".into(),
            _ => "     │".into(),
        };
        buffer.set_string(area.x, area.y + row, label, theme::FAINT);
    }
    let below = Rect::new(area.x + AXIS, area.y + height, width, 1);
    faint("0:00").render(below, buffer);
    Line::from(faint(clock(run.duration))).right_aligned().render(below, buffer);
}

fn share(count: u32, of: Counts) -> f64 {
    f64::from(count) / f64::from(of.total.max(1))
}
