//! How good the recording is, what it costs the target, and how to mend what is amiss.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::{Line, Span};
use sampcov::analysis::findings::caveats;
use sampcov::recording::{Backend, Clock, Percentiles, Run};
use sampcov::text::figures::{grouped, percent, seconds};
use sampcov::text::shorten_path;

use super::{Context, Effect, View};
use crate::tui::derived::Derived;
use crate::tui::keys::Action;
use crate::tui::picture::Picture;
use crate::tui::theme;
use crate::tui::widgets::{Scroll, faint, lines, panel, wrapped};

#[derive(Default)]
pub struct Health {
    caveats: Derived<(), Vec<String>>,
    scroll: Scroll,
}

impl View for Health {
    fn draw(&mut self, &Context { picture, jobs, .. }: &Context, area: Rect, buffer: &mut Buffer) {
        let Some(run) = picture.run() else { return };
        let [figures, times, rest] = Layout::vertical([Length(6), Length(3), Fill(1)])
            .spacing(u16::from(area.height > 24))
            .areas(area);
        let [left, right] = Layout::horizontal([Fill(1); 2]).spacing(1).areas(figures);
        let left = panel(buffer, left, "Sampling", Line::default());
        lines(buffer, left, sampling(picture, run));
        let right = panel(buffer, right, "Probes and cost", Line::default());
        lines(buffer, right, probing(picture, run));
        let times = panel(buffer, times, "Timing", Line::default());
        lines(
            buffer,
            times,
            [
                percentiles("Sampling interval", run.health.interval),
                percentiles("Processing delay", run.health.delay),
            ],
        );

        let recording = picture.recording.clone();
        let caveats =
            self.caveats.get(jobs, (), picture.vitals.duration.as_nanos() as u64, move || {
                caveats(&recording)
            });
        let mut text = Vec::new();
        for notice in picture.findings.iter() {
            text.extend(wrapped(
                Span::styled("! ", theme::WARNING),
                &notice.problem,
                theme::STRONG,
                rest.width,
            ));
            text.extend(wrapped(
                Span::styled("  → ", theme::ACCENT),
                &notice.remedy,
                theme::PLAIN,
                rest.width,
            ));
        }
        for caveat in caveats.iter().flat_map(|caveats| caveats.iter()) {
            text.extend(wrapped(
                Span::styled("i ", theme::ACCENT),
                caveat,
                theme::PLAIN,
                rest.width,
            ));
        }
        if text.is_empty() {
            text.push(Line::styled("✓ Nothing is amiss.", theme::OBSERVED));
        }
        text.push(Line::default());
        let scope = &picture.coverage.scope;
        text.extend(wrapped(Span::styled("i ", theme::ACCENT), scope, theme::PLAIN, rest.width));
        text.extend(modules(picture, rest.width));
        let rest = panel(buffer, rest, "Problems, remedies and modules", Line::default());
        self.scroll.draw(buffer, rest, text);
    }

    fn act(&mut self, _: &Context, action: Action) -> Option<Effect> {
        if let Action::Move(motion) = action {
            self.scroll.go(motion);
        }
        None
    }
}

fn figure(name: &str, value: String, amiss: bool) -> Line<'static> {
    let style = if amiss { theme::WARNING } else { theme::PLAIN };
    vec![faint(format!("{name:<14}")), Span::styled(value, style)].into()
}

fn sampling(picture: &Picture, run: &Run) -> [Line<'static>; 5] {
    let vitals = &picture.vitals;
    let backend = if run.backend == Backend::Perf { "perf" } else { "ptrace" };
    let clock = if run.clock == Clock::Cpu { "CPU" } else { "wall" };
    let rate = picture
        .sampling()
        .map_or(per_second(vitals.samples, picture), |live| live.samples_per_second);
    let of_samples = |part: u64| {
        format!(
            "{} ({})",
            grouped(part),
            percent(part as f64 / vitals.samples.max(part).max(1) as f64)
        )
    };
    [
        figure("Back end", format!("{backend}, {clock} clock"), false),
        figure("Real rate", format!("{} a second", grouped(rate.round() as u64)), false),
        figure("Samples", grouped(vitals.samples), false),
        figure("Lost samples", grouped(vitals.lost_samples), vitals.lost_samples > 0),
        figure(
            "Cut stacks",
            of_samples(vitals.truncated_stacks),
            vitals.truncated_stacks * 100 > vitals.samples,
        ),
    ]
}

fn probing(picture: &Picture, run: &Run) -> [Line<'static>; 5] {
    let vitals = &picture.vitals;
    let rate = picture
        .sampling()
        .map_or(per_second(vitals.probes, picture), |live| live.probes_per_second);
    let now = picture.sampling().map(|live| format!(", now {}", percent(live.cost)));
    let is_exact = sampcov::analysis::findings::is_exact(&picture.recording);
    let remark = if is_exact { " without traps".into() } else { now.unwrap_or_default() };
    [
        figure(
            "Probes",
            format!("{} a second", grouped(rate.round() as u64)),
            run.backend == Backend::Ptrace,
        ),
        figure("Probe hits", grouped(vitals.probe_hits), false),
        figure("Est. cost", percent(vitals.cost_share()) + &remark, false),
        figure(
            "Target's CPU",
            format!("{} ({:.2} cores)", seconds(vitals.cpu), vitals.load()),
            false,
        ),
        figure("Not sampled", seconds(vitals.unplaced), false),
    ]
}

fn per_second(count: u64, picture: &Picture) -> f64 {
    count as f64 / picture.vitals.duration.as_secs_f64().max(1e-3)
}

fn percentiles(name: &str, Percentiles { p50, p90, p99, max }: Percentiles) -> Line<'static> {
    let points = [("p50", p50), ("p90", p90), ("p99", p99), ("max", max)];
    let spans = points
        .map(|(point, time)| [faint(point), format!(" {:<10}", format!("{time:.1?}")).into()]);
    [faint(format!("{name:<19}"))].into_iter().chain(spans.into_iter().flatten()).collect()
}

fn modules(picture: &Picture, width: u16) -> impl Iterator<Item = Line<'static>> {
    picture.recording.modules.iter().zip(0..).map(move |(module, index)| {
        let in_scope = picture.coverage.module(sampcov::recording::ModuleIndex(index)).is_some();
        let lines = match module.has_lines {
            Some(true) => Span::raw("debug info     "),
            Some(false) => Span::styled(
                "no debug info  ",
                if in_scope { theme::WARNING } else { theme::FAINT },
            ),
            None => faint("not read       "),
        };
        let scope = Span::styled(if in_scope { "in scope  " } else { "          " }, theme::ACCENT);
        vec![scope, lines, shorten_path(&module.path, usize::from(width) - 28).into()].into()
    })
}
