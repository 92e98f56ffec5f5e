//! Signs of life on stderr: one line that changes on a terminal, and ever rarer lines in a log.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crossbeam_channel::RecvTimeoutError;
use humantime::format_duration;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sampcov::recording::{Counts, Run};
use sampcov::session::{Command, Link, Snapshot};
use sampcov::text::clean;

use super::console;

const SECOND: Duration = Duration::from_secs(1);
/// Work that takes less needs no sign of life.
const BLINK: Duration = Duration::from_millis(300);
/// A shorter recording leaves its notices to the summary.
const LONG: Duration = Duration::from_secs(10);
const RAREST_LOG: Duration = Duration::from_secs(600);

/// Follows a live recording until it ends, and passes on its news.
pub fn follow(link: &Link, with_line: bool) {
    let line = if with_line {
        styled(ProgressBar::no_length(), "{wide_msg}")
    } else {
        ProgressBar::hidden()
    };
    let start = Instant::now();
    let (mut next_look, mut next_log) = (SECOND, 2 * SECOND);
    let mut told = BTreeSet::new();
    loop {
        let snapshot = match link.snapshots.recv_timeout(next_look.saturating_sub(start.elapsed()))
        {
            Ok(snapshot) if !snapshot.live.ended => snapshot,
            Err(RecvTimeoutError::Timeout) => {
                next_look = Duration::MAX;
                _ = link.commands.send(Command::Snapshot);
                continue;
            }
            _ => return,
        };
        let elapsed = start.elapsed();
        let Some(run) = snapshot.recording.runs.last() else { continue };
        for news in news(run, elapsed).filter(|news| told.insert(news.clone())) {
            line.suspend(|| console::say(news));
        }
        if !line.is_hidden() {
            line.set_message(clean(&state(&snapshot, run, elapsed)).into_owned());
        } else if with_line && elapsed >= next_log {
            console::say(state(&snapshot, run, elapsed));
            next_log += next_log.min(RAREST_LOG);
        }
        // A snapshot costs some time, so none is taken that nobody would see.
        let is_awaited = !line.is_hidden() || run.watches.iter().any(|watch| watch.hit.is_none());
        let due = if is_awaited { SECOND * (elapsed.as_secs() as u32 + 1) } else { elapsed + LONG };
        next_look = if with_line && line.is_hidden() { due.min(next_log) } else { due };
    }
}

/// Does some work, and says so on a terminal if it takes a while.
pub fn during<T>(what: &'static str, work: impl FnOnce() -> T) -> T {
    let (working, done) = crossbeam_channel::bounded::<()>(0);
    std::thread::scope(|scope| {
        // Without this thread, the work is only done in silence.
        _ = std::thread::Builder::new().spawn_scoped(scope, move || {
            let spinner = styled(ProgressBar::no_length(), "{spinner} {msg}").with_message(what);
            while done.recv_timeout(BLINK) == Err(RecvTimeoutError::Timeout) {
                spinner.tick();
            }
        });
        let _working = working;
        work()
    })
}

/// It is drawn only on a terminal, and vanishes when dropped.
pub fn bar(what: &'static str, steps: usize) -> ProgressBar {
    styled(ProgressBar::new(steps as u64), "{msg} {bar:30} {pos}/{len}").with_message(what)
}

fn styled(bar: ProgressBar, template: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates here are valid");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

fn news(run: &Run, elapsed: Duration) -> impl Iterator<Item = String> {
    let hits = run.watches.iter().filter_map(|watch| {
        let hit = watch.hit?;
        let (thread, seconds) = (&run.threads[hit.thread.0 as usize], hit.elapsed.as_secs_f64());
        Some(format!(
            "{} ran after {seconds:.1} s, on thread {} ({})",
            watch.place, thread.tid, thread.name
        ))
    });
    hits.chain(run.health.notices.iter().filter(move |_| elapsed >= LONG).map(ToString::to_string))
}

fn state(snapshot: &Snapshot, run: &Run, elapsed: Duration) -> String {
    let samples: u64 = run.samples.values().map(|weight| weight.samples).sum();
    let time = format_duration(Duration::from_secs(elapsed.as_secs()));
    let mut parts = vec![time.to_string(), format!("{samples} samples")];
    let totals = run.history.last().map(|progress| progress.totals).unwrap_or_default();
    let seen = |(counts, unit): (Counts, &str)| {
        format!("{} of {} {unit} seen", counts.covered(), counts.total)
    };
    let units = [(totals.lines, "lines"), (totals.blocks, "blocks")];
    parts.extend(units.into_iter().find(|(counts, _)| counts.total > 0).map(seen));
    let lost = run.health.lost_samples;
    parts.extend((lost > 0).then(|| format!("{lost} samples lost")));
    parts.extend(snapshot.live.loading.first().cloned());
    parts.join(", ")
}
