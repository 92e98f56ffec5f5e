//! Which of a recording's samples a profile is of.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::period::{self, Period};
use super::{Profile, RunThread};
use crate::recording::{Clock, Recording, SampleKey, Samples, Weight};
use crate::text::figures::{counted, seconds};

/// A thread only idles if it runs for less than the first share of its time, and waits in one
/// place for at least the second. One that waits in several places is working on something.
const IDLE_RUNNING: f64 = 0.01;
const IDLE_IN_ONE_PLACE: f64 = 0.9;

/// The default is all samples but those of threads that only idle.
#[derive(Clone, Copy, Debug, Default)]
pub struct Filter<'a> {
    /// Samples of the last run, such as the latest ones, to use in place of the recording's.
    pub samples: Option<&'a Samples>,
    pub thread: Option<RunThread>,
    pub focus: Focus,
}

/// The part of a filter that the command line can give.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Focus {
    pub period: Option<Period>,
    /// All time but `period` is meant.
    pub outside: bool,
    /// The kernel's id of a thread, in whatever runs it appears.
    pub tid: Option<i32>,
    pub show_idle: bool,
}

impl Focus {
    pub const ALL: Self = Self { period: None, outside: false, tid: None, show_idle: true };

    pub(super) fn holds(self, time: Duration) -> bool {
        self.period.is_none_or(|period| period.holds(time) != self.outside)
    }
}

impl Filter<'_> {
    /// Calls `visit` with the run and the weight of each sample key that passes, maybe repeatedly.
    pub fn visit(self, recording: &Recording, mut visit: impl FnMut(usize, SampleKey, Weight)) {
        let passes = self.thread_test(recording);
        let mut offer = |run, key: SampleKey, weight| {
            if passes(RunThread { run, thread: key.thread }) {
                visit(run, key, weight);
            }
        };
        if let Some(samples) = self.samples {
            let last = recording.runs.len().saturating_sub(1);
            samples.iter().for_each(|(&key, &weight)| offer(last, key, weight));
        } else if self.focus.period.is_some() {
            for (run, _, slice) in period::slices(recording).filter(|it| self.focus.holds(it.1)) {
                slice.samples.iter().for_each(|&(key, weight)| offer(run, key, weight));
            }
        } else {
            for (index, run) in recording.runs.iter().enumerate() {
                run.samples.iter().for_each(|(&key, &weight)| offer(index, key, weight));
            }
        }
    }

    /// Unplaced time belongs to no thread, and to none of the latest samples.
    pub fn unplaced(self, recording: &Recording) -> Duration {
        if self.samples.is_some() || self.chooses_thread() {
            return Duration::ZERO;
        }
        if self.focus.period.is_none() {
            let times = recording.runs.iter().map(|run| run.health.unplaced);
            return times.fold(Duration::ZERO, Duration::saturating_add);
        }
        let slices = period::slices(recording).filter(|it| self.focus.holds(it.1));
        slices.map(|(_, _, slice)| slice.unplaced).sum()
    }

    pub(super) fn chooses_thread(self) -> bool {
        self.thread.is_some() || self.focus.tid.is_some()
    }

    pub(super) fn thread_test(self, recording: &Recording) -> impl Fn(RunThread) -> bool {
        let hidden = self.hidden_threads(recording);
        move |id| {
            let tid = || recording.runs[id.run].threads[id.thread.0 as usize].tid;
            self.thread.is_none_or(|wanted| wanted == id)
                && self.focus.tid.is_none_or(|wanted| wanted == tid())
                && !hidden.contains(&id)
        }
    }

    /// Those that only idle throughout their run. If all threads do, their waits are all that
    /// there is to see, and none is hidden.
    pub(super) fn hidden_threads(self, recording: &Recording) -> FxHashSet<RunThread> {
        let is_by_wall = recording.runs.iter().any(|run| run.clock == Clock::Wall);
        if !is_by_wall || self.focus.show_idle || self.chooses_thread() {
            return FxHashSet::default();
        }
        let mut threads = FxHashMap::<RunThread, Times>::default();
        for (index, run) in recording.runs.iter().enumerate() {
            for (key, weight) in &run.samples {
                let times =
                    threads.entry(RunThread { run: index, thread: key.thread }).or_default();
                times.all += weight.nanos;
                if key.waiting {
                    times.longest_wait = times.longest_wait.max(weight.nanos);
                } else {
                    times.running += weight.nanos;
                }
            }
        }
        if threads.values().all(Times::is_idle) {
            return FxHashSet::default();
        }
        threads.into_iter().filter(|(_, times)| times.is_idle()).map(|(id, _)| id).collect()
    }
}

/// Of one thread, in nanoseconds.
#[derive(Default)]
struct Times {
    all: u64,
    running: u64,
    /// In one stack.
    longest_wait: u64,
}

impl Times {
    fn is_idle(&self) -> bool {
        let share = |part: u64| part as f64 / self.all.max(1) as f64;
        share(self.running) < IDLE_RUNNING && share(self.longest_wait) >= IDLE_IN_ONE_PLACE
    }
}

impl Profile {
    /// Sentences on what the profile leaves out, to be shown above it.
    pub fn omissions(&self, recording: &Recording) -> Vec<String> {
        let Focus { period, outside, tid, .. } = self.focus;
        let mut sentences = Vec::new();
        let but = if outside { "all but " } else { "" };
        let parts = [tid.map(|tid| format!("thread {tid}")), period.map(|it| format!("{but}{it}"))];
        let parts = Vec::from_iter(parts.into_iter().flatten());
        if !parts.is_empty() {
            sentences.push(format!(
                "Hotspots are of {} only: {} for {}. Coverage and health are of the whole recording.",
                parts.join(", "),
                counted(self.total.samples, "sample"),
                seconds(Duration::from_nanos(self.total.nanos)),
            ));
        }
        if self.is_thinned(recording) {
            sentences.push(
                "There are too many distinct stacks to keep the time of each sample, so small \
                 shares of a period are rougher. A shorter recording, or --rotate, keeps more."
                    .into(),
            );
        }
        if self.hidden_threads > 0 {
            sentences.push(format!(
                "Left out for only idling: {}. `sampcov report --show-idle` counts all threads.",
                counted(self.hidden_threads as u64, "thread"),
            ));
        }
        sentences
    }

    /// Whether it is of a period, and the timeline has dropped rare stacks to stay small.
    pub fn is_thinned(&self, recording: &Recording) -> bool {
        self.focus.period.is_some() && has_lost_times(recording)
    }
}

fn has_lost_times(recording: &Recording) -> bool {
    let taken = recording.runs.iter().flat_map(|run| run.samples.values());
    let kept = period::slices(recording).flat_map(|(_, _, slice)| &slice.samples);
    kept.map(|(_, weight)| weight.samples).sum::<u64>() < taken.map(|weight| weight.samples).sum()
}
