//! The engine's part in handing the recording on: snapshots, checkpoints, periods and the end.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::engine::{Engine, nanos};
use super::round::Work;
use super::saver::{Reason, Saver};
use super::{Error, Finished, Live};
use crate::capture::{self, SECOND, Status};
use crate::os::process::Task;
use crate::recording::{Output, Recording};

/// The time between checkpoints. A crash loses that much, and the time to write one.
const CHECKPOINT: u64 = 7 * SECOND;

pub struct Keeping {
    saver: Saver,
    saved: u64,
    /// Coverage may have changed since it was last counted, and the recording since it was saved.
    uncounted: bool,
    unsaved: bool,
    /// A finished period that waits for the names of its last addresses.
    closing: Option<Recording>,
    /// The capture's counts, and the number of samples, when the present period began.
    before: (Status, u64),
    work_before: Work,
    meter: Meter,
}

/// Rates, from running counts that are read once a second.
#[derive(Default)]
struct Meter {
    time: u64,
    samples: u64,
    probes: u64,
    costs: FxHashMap<Task, f64>,
    samples_per_second: f64,
    probes_per_second: f64,
    cost: f64,
}

impl Keeping {
    pub fn start(output: Output) -> io::Result<Self> {
        let now = capture::now();
        Ok(Self {
            saver: Saver::start(output)?,
            saved: now,
            uncounted: false,
            unsaved: false,
            closing: None,
            before: Default::default(),
            work_before: Work::default(),
            meter: Meter { time: now, ..Meter::default() },
        })
    }
}

impl Engine {
    /// Does whatever saving and counting is due.
    pub(super) fn keep(&mut self, now: u64) {
        let changed = std::mem::take(&mut self.changed);
        (self.keeping.uncounted, self.keeping.unsaved) =
            (self.keeping.uncounted | changed, self.keeping.unsaved | changed);
        let run = self.intake.recorder.run();
        run.health.notices.extend(self.keeping.saver.receive(false));
        self.history.receive(run);
        // An idle watch has news too: how long it has been watched.
        self.keeping.unsaved |=
            self.keeping.saver.error.is_some() || !self.watches.all().is_empty();
        if now >= self.keeping.meter.time + SECOND || self.keeping.meter.samples == 0 && changed {
            self.measure(now);
        }
        if self.history.is_due()
            && !self.library.is_studying()
            && std::mem::take(&mut self.keeping.uncounted)
        {
            self.update(now);
            self.history.count(&self.intake.recorder.recording);
        }
        if !self.checked {
            return;
        }
        let period_over = self
            .settings
            .rotate
            .is_some_and(|period| now - self.intake.recorder.start >= nanos(period));
        if self.keeping.closing.is_some() {
            if !self.library.is_locating()
                || period_over
                || now > self.intake.recorder.start + SECOND
            {
                self.close_period();
            }
        } else if period_over {
            self.name_addresses();
            self.update(now);
            self.keeping.before = (self.capture.status(), self.intake.recorder.samples);
            self.keeping.closing = Some(self.intake.recorder.rotate(now));
            self.keeping.work_before = self.work;
        } else if now >= self.keeping.saved + CHECKPOINT
            && self.keeping.unsaved
            && !self.keeping.saver.is_busy()
        {
            self.save(Reason::Checkpoint);
        }
    }

    pub(super) fn save(&mut self, reason: Reason) {
        self.close_period();
        let recording = self.snapshot();
        self.keeping.saver.save(recording, reason);
        (self.keeping.saved, self.keeping.unsaved) = (capture::now(), false);
    }

    fn close_period(&mut self) {
        let Some(mut period) = self.keeping.closing.take() else { return };
        for (old, new) in period.modules.iter_mut().zip(&self.intake.recorder.recording.modules) {
            (old.places, old.has_lines) = (new.places.clone(), new.has_lines);
        }
        self.keeping.saver.save(Arc::new(period), Reason::PeriodOver);
        self.keeping.saved = self.intake.recorder.start;
    }

    pub(super) fn snapshot(&mut self) -> Arc<Recording> {
        self.update(capture::now());
        Arc::new(self.intake.recorder.recording.clone())
    }

    pub(super) fn live(&self, ended: bool) -> Live {
        let Meter { samples_per_second, probes_per_second, cost, .. } = self.keeping.meter;
        Live {
            recent: self.intake.recorder.recent(capture::now()),
            loading: self.library.loading(&self.intake.recorder.recording.modules),
            focus: self.focus,
            samples_per_second,
            probes_per_second,
            cost,
            saved: self.keeping.saver.asked.clone(),
            ended,
        }
    }

    /// Waits for the background work, and writes the recording for the last time.
    pub(super) fn finish(&mut self) -> Finished {
        self.name_addresses();
        self.library.hurry();
        while self.library.is_locating() || self.library.is_studying() {
            if let Ok((module, done)) = self.library.done.recv_timeout(Duration::from_millis(100)) {
                self.take_result(module, done);
            }
        }
        let mismatch = if self.checked && !self.launched { None } else { self.check().err() };
        self.close_period();
        let recording = self.snapshot();
        self.keeping.saver.save(recording.clone(), Reason::Checkpoint);
        self.keeping.saver.receive(true);
        let saver = &mut self.keeping.saver;
        Finished {
            recording,
            files: std::mem::take(&mut saver.files),
            save_error: saver.error.take().map(Error::from).or(mismatch),
        }
    }

    /// Brings into the recording what the other parts of the engine have counted.
    fn update(&mut self, now: u64) {
        self.store_trials();
        self.explain_watches();
        let (status, (before, samples_before)) = (self.capture.status(), &self.keeping.before);
        let recorder = &mut self.intake.recorder;
        recorder.update(now);
        let timer_cost = Duration::from_nanos(
            ((recorder.samples - samples_before) as f64 * self.rate.sample_nanos) as u64,
        );
        let health = &mut recorder.run().health;
        health.lost_samples = status.lost_samples.saturating_sub(before.lost_samples);
        health.unplaced = status.unplaced.saturating_sub(before.unplaced);
        let (work, before) = (self.work, self.keeping.work_before);
        (health.probes, health.probe_hits) = (work.probes - before.probes, work.hits - before.hits);
        (health.probed, health.cost) = (work.ran, timer_cost + work.cost - before.cost);
        let others = self.spaces.notices().into_iter().chain(self.library.notices());
        health.notices.extend(
            status
                .notices
                .into_iter()
                .chain(others)
                .chain(self.prober.obstacles.notices.iter().cloned()),
        );
    }

    fn measure(&mut self, now: u64) {
        let (meter, samples) = (&mut self.keeping.meter, self.intake.recorder.samples);
        let seconds = (now - meter.time).max(1) as f64 / 1e9;
        let probes = self.work.probes;
        meter.samples_per_second = (samples - meter.samples) as f64 / seconds;
        meter.probes_per_second = (probes - meter.probes) as f64 / seconds;
        let costs: FxHashMap<Task, f64> =
            self.prober.posts.iter().map(|post| (post.task, post.cost)).collect();
        let spent = costs
            .iter()
            .map(|(task, cost)| cost - meter.costs.get(task).unwrap_or(&0.0))
            .fold(0.0, f64::max);
        let timer =
            (meter.samples_per_second * self.rate.sample_nanos / 1e9).min(self.rate.timer_share());
        meter.cost = timer + spent / 1e9 / seconds;
        (meter.time, meter.samples, meter.probes, meter.costs) = (now, samples, probes, costs);
    }
}
