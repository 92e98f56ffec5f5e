//! The dashboard on hand-made recordings: what it draws, and what keys do.

mod behaviour;
mod criteria;
mod ending;
#[path = "../../tests/live/support/pty.rs"]
#[allow(dead_code)]
mod pty;
mod screens;
mod time;

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use sampcov::cfg::BlockId;
use sampcov::recording::fixture::Fixture;
use sampcov::recording::*;
use sampcov::scope::Scope;
use sampcov::session::Live;
use sampcov::source::Sources;
use tempfile::TempDir;

use super::app::{App, Request};
use super::derived::Jobs;
use super::picture::Picture;

/// The sources of `Fixture::demo`, but for `main.c`, which is missing.
const SOURCES: [(&str, &str); 2] = [
    (
        "http/sum.c",
        "unsigned checksum(const char *text) {\n    unsigned sum = seed();\n    if (text)\n        \
         sum += add_up(text); // every byte\n    return sum;\n}\n",
    ),
    (
        "http/parse.c",
        "#include \"http.h\"\n\n// Returns 0 for a bad request.\nint parse(struct request *it) {\n    \
         trim(it->text);\n    if (it->length > 4 && it->text[0] == 'G')\n        \
         it->sum = checksum(it->text);\n\n    return it->sum != 0;\n}\n",
    ),
];

/// A dashboard without a terminal, whose frames wait for all their jobs.
struct Dashboard {
    app: App,
    picture: Picture,
    size: (u16, u16),
    sources: TempDir,
}

impl Dashboard {
    fn new(size: (u16, u16)) -> Self {
        let sources = TempDir::new().unwrap();
        fs::create_dir(sources.path().join("http")).unwrap();
        SOURCES.iter().for_each(|(path, text)| fs::write(sources.path().join(path), text).unwrap());
        let maps = vec![("/src/demo/http".into(), sources.path().join("http"))];
        let jobs = Jobs::new(crossbeam_channel::unbounded().0, Duration::from_secs(60));
        Self { app: App::new(Sources::new(maps), jobs), picture: Picture::empty(), size, sources }
    }

    fn live(recording: Recording) -> Self {
        let mut dashboard = Self::new((80, 24));
        dashboard.show(recording, Some(Live::default()));
        dashboard
    }

    fn show(&mut self, recording: Recording, live: Option<Live>) {
        self.picture = self.picture.after(Arc::new(recording), live);
        self.picture.update_coverage(&Scope::new(&Choice::default()).unwrap());
        self.app.receive(self.picture.clone());
        self.frame();
    }

    /// Draws after each key, as the real loop does. Returns what the last key asked for.
    fn press(&mut self, keys: &str) -> Option<Request> {
        let code = |key| match key {
            '\n' => KeyCode::Enter,
            '\t' => KeyCode::Tab,
            '\x1b' => KeyCode::Esc,
            key => KeyCode::Char(key),
        };
        let mut request = None;
        for key in keys.chars() {
            request = self.app.press(KeyEvent::from(code(key)));
            self.frame();
        }
        request
    }

    fn frame(&mut self) -> Buffer {
        let mut buffer = Buffer::empty(Rect::new(0, 0, self.size.0, self.size.1));
        self.app.draw(&mut buffer);
        buffer
    }

    fn text(&mut self) -> String {
        let frame = self.frame();
        let rows = frame.content.chunks(usize::from(self.size.0).max(1));
        let rows = rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>());
        rows.map(|row| row.trim_end().to_owned() + "\n").collect()
    }

    /// The first row that has the cursor.
    fn selected(&mut self) -> String {
        let text = self.text();
        text.lines().find(|row| row.contains('▸')).unwrap_or_else(|| panic!("{text}")).to_owned()
    }

    #[track_caller]
    fn shows(&mut self, wanted: &str) {
        let text = self.text();
        assert!(text.contains(wanted), "{wanted:?} is not in\n{text}");
    }

    #[track_caller]
    fn selects(&mut self, wanted: &str) {
        assert!(self.selected().contains(wanted), "{wanted:?} is not selected in\n{}", self.text());
    }
}

/// `Fixture::demo`, with a history, discoveries, watches and losses.
fn eventful() -> Recording {
    let mut recording = Fixture::demo().build();
    let run = &mut recording.runs[0];
    let seconds = Duration::from_secs;
    for (second, observed, high) in [(0, 3, 0), (1, 6, 16), (3, 9, 15), (7, 12, 14)] {
        let estimate = (high > 0).then_some(Estimate {
            value: 13,
            low: observed.max(11),
            high,
            min_runs: 300,
        });
        let lines = Counts { total: 16, observed, inferred: 0, not_run: 0, estimate };
        let totals = Totals { lines, ..Totals::default() };
        run.history.push(Progress { elapsed: seconds(second), totals });
    }
    for (second, block) in [(1, 15), (3, 11), (7, 4)] {
        let (module, block) = (ModuleIndex(0), BlockId(block));
        run.discoveries.push(Discovery { elapsed: seconds(second), module, block });
    }
    let thread = ThreadId(0);
    let hit = WatchHit { elapsed: seconds(4), thread, stack: StackId(0) };
    for (place, hit) in [("parse.c:7", Some(hit)), ("usage", None)] {
        let watched = vec![(thread, seconds(9))];
        run.watches.push(Watch { place: place.into(), addresses: 1, hit, watched, problem: None });
    }
    run.threads[1].state = ThreadState::Waiting;
    let [p50, p90, p99, max] = [1000, 1200, 1250, 4100].map(Duration::from_micros);
    let times = Percentiles { p50, p90, p99, max };
    run.health = Health {
        lost_samples: 12,
        truncated_stacks: 3,
        unplaced: Duration::from_millis(50),
        probes: 6000,
        probe_hits: 40,
        cost: Duration::from_millis(21),
        interval: times,
        delay: times,
        ..Health::default()
    };
    recording
}
