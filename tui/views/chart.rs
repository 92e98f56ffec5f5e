//! Coverage over time, under the band of the estimate.

use std::mem::replace;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use ratatui::widgets::canvas::{self, Canvas};
use sampcov::recording::{Counts, Estimate, Totals};

use crate::tui::picture::Picture;
use crate::tui::theme;
use crate::tui::widgets::figures::clock;
use crate::tui::widgets::{faint, panel, remark};

/// The columns taken by the labels of the vertical axis.
const AXIS: u16 = 6;

pub fn draw(picture: &Picture, area: Rect, buffer: &mut Buffer) {
    let by_lines = picture.coverage.by_lines;
    let title = if by_lines { "Lines over time" } else { "Blocks over time" };
    let legend = vec![Span::styled("⡇⡇", theme::ESTIMATED), faint(" estimate")];
    let area = panel(buffer, area, title, legend.into());
    let Some(run) = picture.run().filter(|run| !run.history.is_empty() && area.height > 1) else {
        return remark(buffer, area, "No history yet.");
    };
    let (width, height) = (area.width.saturating_sub(AXIS + 1), area.height - 1);
    let counts = |totals: Totals| if by_lines { totals.lines } else { totals.blocks };
    // A character has two columns of dots.
    let mut columns: Vec<Counts> = (1..=width * 2)
        .map(|column| {
            let time = run.duration.mul_f64(f64::from(column) / f64::from(width * 2));
            let before = &run.history[..run.history.partition_point(|at| at.elapsed <= time)];
            before.last().map(|at| counts(at.totals)).unwrap_or_default()
        })
        .collect();
    // A short run may have ended before its coverage was counted again.
    if let Some(last) = columns.last_mut().filter(|last| last.covered() == 0) {
        *last = counts(picture.coverage.totals);
    }

    // Early estimates are wild, so the latest one sets the scale.
    let last = columns.last().copied().unwrap_or_default();
    let highest = share(last.estimate.map_or(last.covered(), |estimate| estimate.high), last);
    let tops = [1, 2, 5, 10, 20, 30, 40, 50, 60, 80];
    let top = tops.into_iter().find(|&top| f64::from(top) >= highest * 105.0).unwrap_or(100);
    let height_of = |count, of| (share(count, of) * 100.0).min(top.into());
    let paint = |canvas: &mut canvas::Context| {
        let stroke = |x: usize, y1, y2, style: Style| {
            canvas::Line::new(x as f64, y1, x as f64, y2, style.fg.unwrap_or_default())
        };
        for (x, &counts) in columns.iter().enumerate().step_by(2) {
            if let Some(Estimate { low, high, .. }) = counts.estimate {
                let [low, high] = [low, high].map(|count| height_of(count, counts));
                canvas.draw(&stroke(x, low, high, theme::ESTIMATED));
            }
        }
        let mut before = 0.0;
        for (x, &counts) in columns.iter().enumerate() {
            let covered = height_of(counts.covered(), counts);
            canvas.draw(&stroke(x, replace(&mut before, covered), covered, theme::OBSERVED));
        }
    };
    Canvas::default()
        .x_bounds([0.0, columns.len() as f64 - 1.0])
        .y_bounds([0.0, top.into()])
        .paint(paint)
        .render(Rect::new(area.x + AXIS, area.y, width, height), buffer);

    for row in 0..height {
        let label = match row {
            0 => format!("{top:>4}%│"),
            _ if row + 1 == height => "   0%│".into(),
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
