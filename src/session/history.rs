//! Coverage over time. It is counted in the background, as often as its cost allows.

use std::io;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use crate::analysis::coverage::Coverage;
use crate::os::memory;
use crate::os::worker::Worker;
use crate::recording::{Progress, Recording, Run};
use crate::scope::Scope;

const MOST_POINTS: usize = 240;
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct History {
    counter: Worker<Recording>,
    /// Each with its run's id, and the time that it took to count.
    counted: Receiver<(u128, Progress, Duration)>,
    /// `None` while a count is under way.
    due: Option<Instant>,
    /// Coverage may have changed since it was last counted.
    has_news: bool,
}

impl History {
    pub fn start(scope: Scope) -> io::Result<Self> {
        let (results, counted) = crossbeam_channel::unbounded();
        let counter = Worker::start("history", move |recording: Recording| {
            let (start, run) = (Instant::now(), &recording.runs[0]);
            let progress = Progress {
                elapsed: run.duration,
                totals: Coverage::new(&recording, &scope).totals,
            };
            memory::release_freed();
            _ = results.send((run.id, progress, start.elapsed()));
        })?;
        Ok(Self { counter, counted, due: Some(Instant::now()), has_news: false })
    }

    pub fn note_change(&mut self) {
        self.has_news = true;
    }

    pub fn is_due(&self) -> bool {
        self.has_news && self.due.is_some_and(|due| due <= Instant::now())
    }

    pub fn count(&mut self, recording: &Recording) {
        // Counting needs neither samples nor stacks.
        let run = &recording.runs[0];
        let run = Run {
            samples: Default::default(),
            timeline: Default::default(),
            threads: Vec::new(),
            name: String::new(),
            health: run.health.clone(),
            history: Vec::new(),
            discoveries: Vec::new(),
            watches: Vec::new(),
            ..*run
        };
        self.counter.send(Recording {
            runs: vec![run],
            modules: recording.modules.clone(),
            ..Recording::default()
        });
        (self.due, self.has_news) = (None, false);
    }

    pub fn receive(&mut self, run: &mut Run) {
        let Ok((id, progress, cost)) = self.counted.try_recv() else { return };
        // Counting takes a tenth of the time at first, and less and less of it later.
        let pause_per_cost = (10 + 20 * progress.elapsed.as_secs()).min(500) as u32;
        self.due = Some(
            Instant::now()
                + (progress.elapsed / 8)
                    .clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
                    .max(cost * pause_per_cost),
        );
        if id == run.id {
            add(&mut run.history, progress);
        }
    }
}

/// Keeps the history short by dropping the point that is nearest in time to its neighbours.
fn add(history: &mut Vec<Progress>, progress: Progress) {
    history.push(progress);
    if history.len() > MOST_POINTS {
        let span = |&at: &usize| history[at + 1].elapsed - history[at - 1].elapsed;
        (1..MOST_POINTS).min_by_key(span).map(|at| history.remove(at));
    }
}
