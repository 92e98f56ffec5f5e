//! The thread that asks for snapshots and analyses them, as often as their cost allows.

use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, select};
use sampcov::scope::Scope;
use sampcov::session::{Command, Link, Snapshot};

use super::derived::Meter;
use super::picture::Picture;
use super::{Event, Input};

/// The share of a core that refreshing may take once the start is over. Coverage, which in a large
/// program costs far more than the rest, has as much again and a pace of its own.
const SETTLED_SHARE: f64 = 0.006;
const SHORTEST_PAUSE: Duration = Duration::from_millis(25);
const USUAL_PAUSE: Duration = Duration::from_millis(500);
const IDLE_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct Feed {
    commands: Option<Sender<Command>>,
    /// Asks for a picture at once. The thread ends when this is dropped.
    hurry: Sender<()>,
}

impl Feed {
    pub fn start(input: Input, scope: Scope, events: Sender<Event>, meter: Meter) -> Self {
        let (hurry, hurried) = crossbeam_channel::bounded(1);
        let commands = match &input {
            Input::Live(link) => Some(link.commands.clone()),
            Input::Saved { .. } => None,
        };
        thread::spawn(move || match input {
            Input::Saved { recording, .. } => {
                events.send(Event::Picture(Picture::new(recording, &scope).into())).ok()
            }
            Input::Live(link) => follow(&link, &scope, &events, &hurried, &meter)
                .or_else(|| events.send(Event::Over).ok()),
        });
        Self { commands, hurry }
    }

    /// Passes a command on, and soon shows what came of it. A finished recording takes none.
    pub fn send(&self, command: Command) {
        let stops = command == Command::Stop;
        if self.commands.as_ref().is_some_and(|commands| commands.send(command).is_ok()) && !stops {
            _ = self.hurry.try_send(());
        }
    }
}

/// Returns `Some` if the target has exited, and so the last picture should stay.
fn follow(
    link: &Link,
    scope: &Scope,
    events: &Sender<Event>,
    hurried: &Receiver<()>,
    meter: &Meter,
) -> Option<()> {
    let started = Instant::now();
    let mut picture = Picture::empty();
    // Coverage changes fastest once a table is built, or once the user has moved the probes.
    let (mut stirred, mut coverage_due) = (started, started);
    let mut pause = Duration::ZERO;
    loop {
        let ask = || {
            // If the recording has just ended, its last snapshot is still to be had.
            _ = link.commands.send(Command::Snapshot);
            link.snapshots.recv()
        };
        let snapshot = select! {
            recv(link.snapshots) -> snapshot => snapshot,
            recv(hurried) -> hurry => {
                hurry.ok()?;
                (stirred, coverage_due) = (Instant::now(), Instant::now());
                ask()
            }
            default(pause) => ask(),
        };
        let Snapshot { recording, live } = snapshot.ok()?;
        let (ended, loading) = (live.ended, !live.loading.is_empty());
        if ended && !recording.runs.last()?.target_exited {
            return None;
        }
        let version = picture.profile_version;
        meter.time(|| picture = picture.after(recording, Some(live)));
        if picture.has_new_tables() {
            (stirred, coverage_due) = (Instant::now(), Instant::now());
        }
        if ended || Instant::now() >= coverage_due {
            let own = Meter::default();
            own.time(|| picture.update_coverage(scope));
            coverage_due = Instant::now() + affordable_pause(stirred.elapsed(), own.take());
        }
        events.send(Event::Picture(picture.clone().into())).ok()?;
        if ended {
            return Some(());
        }
        let idle = picture.profile_version == version && !loading;
        pause = pause_after(started.elapsed(), meter.take(), idle);
    }
}

/// Refreshes are frequent at first, when all is new, and then as frequent as their cost allows.
fn pause_after(elapsed: Duration, cost: Duration, idle: bool) -> Duration {
    let least = (elapsed / 5).clamp(SHORTEST_PAUSE, if idle { IDLE_PAUSE } else { USUAL_PAUSE });
    affordable_pause(elapsed, cost).max(least)
}

fn affordable_pause(elapsed: Duration, cost: Duration) -> Duration {
    let share = SETTLED_SHARE + 0.25 * (-elapsed.as_secs_f64() / 3.0).exp();
    cost.div_f64(share).min(LONGEST_PAUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refreshes_start_quick_and_settle_within_their_share() {
        let millis = |elapsed, cost, idle| {
            let [elapsed, cost] = [elapsed, cost].map(Duration::from_millis);
            pause_after(elapsed, cost, idle).as_millis()
        };
        assert_eq!(millis(50, 2, false), 25);
        assert_eq!([millis(60_000, 2, false), millis(60_000, 1, true)], [500, 1000]);
        assert!((4990..=5000).contains(&millis(60_000, 30, false)));
    }
}
