//! The keys of the current view, and what its signs mean.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use sampcov::coverage::inference::Status;

use super::views::Tab;
use super::widgets::{Scroll, faint, panel};
use super::{keys, theme};

pub fn draw(tab: Tab, scroll: &mut Scroll, area: Rect, buffer: &mut Buffer) {
    let area = panel(buffer, area, &format!("Help: {tab:?}"), faint("Esc closes").into());
    let row = |sign: Span<'static>, text: &'static str| {
        Line::from(vec![Span::styled(format!("{:<12}", sign.content), sign.style), text.into()])
    };
    let keys = keys::bindings(tab).map(|it| row(Span::styled(it.label, theme::TITLE), it.help));
    let signs = [
        Line::default(),
        row(theme::status(Status::Observed), "Observed: sampled, on a stack, or caught by a probe"),
        row(theme::status(Status::Inferred), "Inferred: it must have run, given what was observed"),
        row(theme::status(Status::NotSeen), "Not seen, which is no proof that it never ran"),
        row(
            theme::status(Status::NotRun),
            "Not run: a trap of --exact lay on it, and was never hit",
        ),
        row(
            Span::styled("est.", theme::ESTIMATED),
            "Covered, plus what likely ran unseen; a 95% interval",
        ),
        row(faint("[●○]"), "A branch's outcomes; select its line to read which are missing"),
        row(faint("self"), "Time in the code itself"),
        row(faint("total"), "Time in the code and all that it calls"),
        row(faint("±"), "Sampling error in points, shown where it matters"),
    ];
    scroll.draw(buffer, area, keys.chain(signs).collect());
}
