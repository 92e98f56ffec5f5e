//! What surrounds every view: the header, the tabs, the status line and the key hints.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use sampcov::recording::Criterion;
use sampcov::session::Focus;
use sampcov::text::figures::{counted, grouped};
use sampcov::text::{clean, file_name, keep_start, shorten};

use super::keys::{self, Action};
use super::lens::{Lens, Narrowing};
use super::picture::Picture;
use super::theme;
use super::views::Tab;
use super::widgets::figures::clock;
use super::widgets::{Search, faint, lines, remark};

const LEAST: (u16, u16) = (80, 24);
/// From this many columns on, there is room for two spaces between tabs.
const WIDE: u16 = 90;
/// From this many rows on, one is left empty below the tabs.
const ROOMY: u16 = 30;

pub struct Chrome<'a> {
    pub latest: &'a Picture,
    pub frozen: bool,
    pub tab: Tab,
    pub narrowing: Narrowing,
    /// `None` if the view uses none, or until it is ready.
    pub lens: Option<&'a Lens>,
    pub tests: &'a [String],
    pub search: &'a Search,
    pub typing: bool,
    pub message: Option<&'a Span<'a>>,
    pub can_go_back: bool,
}

/// The area for the view. If the window is too small, says so instead.
pub fn body(buffer: &mut Buffer) -> Option<Rect> {
    let area @ Rect { width, height, .. } = buffer.area;
    if width < LEAST.0 || height < LEAST.1 {
        let (columns, rows) = LEAST;
        let text = format!(
            "The dashboard needs {columns}×{rows}, and this window is {width}×{height}. Enlarge it, or press q to quit."
        );
        remark(buffer, area, &text);
        return None;
    }
    let top = if height >= ROOMY { 3 } else { 2 };
    Some(Rect::new(0, top, width, height - top - 2))
}

impl Chrome<'_> {
    pub fn draw(&self, buffer: &mut Buffer) {
        let Rect { width, height, .. } = buffer.area;
        let row = |y| Rect::new(0, y, width, 1);
        let figures = self.figures();
        lines(
            buffer,
            row(0),
            [self.target(usize::from(width).saturating_sub(figures.width() + 2))],
        );
        figures.right_aligned().render(row(0), buffer);
        self.tabs(width).render(row(1), buffer);
        lines(buffer, row(height - 2), [self.status(usize::from(width) - 2)]);
        lines(buffer, row(height - 1), [self.hints(usize::from(width) - 1)]);
    }

    fn target(&self, room: usize) -> Line<'static> {
        let state = match &self.latest.live {
            Some(live) if live.ended => Span::styled("■ target exited", theme::WARNING),
            Some(_) if self.frozen => Span::styled("‖ frozen", theme::WARNING),
            Some(_) => Span::styled("● recording", theme::OBSERVED),
            None => Span::styled("■ saved", theme::ACCENT),
        };
        let which = match &self.latest.recording.runs[..] {
            [run] if run.pid == 0 => "  ".into(),
            [run] => format!(" pid {}  ", run.pid),
            runs => format!(" {}  ", counted(runs.len() as u64, "run")),
        };
        let name = self.latest.run().map_or("", |run| &run.name);
        let name = keep_start(name, room.saturating_sub(9 + which.len() + state.width()));
        vec![
            Span::styled("sampcov  ", theme::TITLE),
            Span::styled(name, theme::STRONG),
            faint(which),
            state,
        ]
        .into()
    }

    fn figures(&self) -> Line<'static> {
        let vitals = &self.latest.vitals;
        let lost = if vitals.lost_samples > 0 { theme::WARNING } else { theme::FAINT };
        Line::from(vec![
            Span::styled(clock(vitals.duration), theme::STRONG),
            format!("  {}  ", counted(vitals.samples, "sample")).into(),
            Span::styled(format!("{} lost ", grouped(vitals.lost_samples)), lost),
        ])
    }

    fn tabs(&self, width: u16) -> Line<'static> {
        let (mut spans, problems) = (Vec::new(), self.latest.findings.len());
        let gap = if width >= WIDE { " " } else { "" };
        for (tab, number) in Tab::ALL.into_iter().zip(1..) {
            let [number, name] = [format!("{gap}{number} "), format!("{tab:?}{gap}")];
            spans.extend(gap.is_empty().then(|| " ".into()));
            spans.extend(match tab == self.tab {
                true => [number, name].map(|text| Span::styled(text, theme::CURRENT_TAB)),
                false => [faint(number), name.into()],
            });
            if tab == Tab::Health && problems > 0 {
                let lead = if gap.is_empty() { " " } else { "" };
                spans.push(Span::styled(format!("{lead}!{problems}{gap}"), theme::WARNING));
            }
        }
        spans.into()
    }

    /// A message or the search, and then all that makes the view differ from the plain truth.
    fn status(&self, width: usize) -> Line<'static> {
        let mut parts = Vec::new();
        if self.typing || !self.search.is_empty() {
            let text = format!("/{}{}", clean(&self.search.0), if self.typing { "▏" } else { "" });
            parts.push(Span::styled(text, if self.typing { theme::STRONG } else { theme::MATCH }));
        }
        parts.extend(self.message.map(|it| Span::styled(keep_start(&it.content, width), it.style)));
        let setting = |text: String| Span::styled(format!("◆ {}", clean(&text)), theme::TITLE);
        parts.extend(self.omissions().into_iter().map(setting));
        if let Some(live) = self.latest.sampling() {
            parts.extend(self.frozen.then(|| setting("frozen; recording goes on".into())));
            parts.extend(
                live.focus
                    .and_then(|focus| self.name(focus))
                    .map(|name| setting(format!("probes on {name}"))),
            );
            if let [first, rest @ ..] = &live.loading[..] {
                let turn = ["◴", "◷", "◶", "◵"]
                    [self.latest.vitals.duration.as_millis() as usize / 500 % 4];
                let more = if rest.is_empty() {
                    String::new()
                } else {
                    format!(" and {} more", rest.len())
                };
                parts.push(Span::styled(format!("{turn} {}{more}…", clean(first)), theme::ACCENT));
            }
        }
        parts.into_iter().flat_map(|part| [part, "   ".into()]).collect()
    }

    /// How the samples of this view are narrowed.
    fn omissions(&self) -> Vec<String> {
        let Narrowing { thread, recent, focus } = self.narrowing;
        let mut parts = Vec::new();
        if self.tab.uses_lens() || self.tab == Tab::Time {
            let thinned = if self.lens.is_some_and(|it| it.thinned) { ", thinned" } else { "" };
            parts.extend(focus.period.map(|period| format!("only samples of {period}{thinned}")));
            let thread = thread.and_then(|id| {
                self.latest.recording.runs.get(id.run)?.threads.get(id.thread.0 as usize)
            });
            parts.extend(thread.map(|it| format!("only thread {} ({})", it.name, it.tid)));
            parts.extend(focus.tid.map(|tid| format!("only thread {tid}")));
            parts.extend((recent && self.tab.uses_lens()).then(|| "last 5 s".into()));
        }
        if let Some(hidden @ 1..) = self.lens.map(|lens| lens.profile.hidden_threads() as u64) {
            parts.push(format!("{} hidden (I shows)", counted(hidden, "idle thread")));
        }
        if !self.tests.is_empty() {
            parts.push(format!("only tests {}", self.tests.join(", ")));
        }
        parts
    }

    fn name(&self, focus: Focus) -> Option<String> {
        let table = |module| self.latest.recording[module].table.as_ref();
        Some(match focus {
            Focus::File(module, file) => file_name(&table(module)?[file]).to_owned(),
            Focus::Function(module, function) => shorten(&table(module)?[function].name, 30),
        })
    }

    /// As many as fit, but always those for help and for quitting.
    fn hints(&self, width: usize) -> Line<'static> {
        let hint = |key: &'static str, text: &str| {
            [Span::styled(key, theme::TITLE), faint(format!(" {text}  "))]
        };
        if self.typing {
            return [hint("Enter", "keep the search"), hint("Esc", "drop it")]
                .into_iter()
                .flatten()
                .collect();
        }
        let sampling = self.latest.sampling().is_some();
        let has_criteria =
            self.latest.coverage.totals.iter().any(|(it, _)| it > Criterion::Functions);
        let mut useful: Vec<_> = keys::bindings(self.tab)
            .filter(|binding| !binding.hint.is_empty())
            .filter(|binding| sampling || !binding.action().needs_sampling())
            .filter(|binding| has_criteria || binding.action() != Action::Criteria)
            .filter(|binding| self.can_go_back || binding.action() != Action::Back)
            .collect();
        useful.sort_by_key(|binding| binding.action() != Action::Back);
        let mut hints: Vec<_> = (useful.iter())
            .map(|binding| hint(binding.label.split(' ').next().unwrap_or_default(), binding.hint))
            .collect();
        while hints.len() > 2 && hints.iter().flatten().map(Span::width).sum::<usize>() > width + 2
        {
            hints.remove(hints.len() - 3);
        }
        hints.into_iter().flatten().collect()
    }
}
