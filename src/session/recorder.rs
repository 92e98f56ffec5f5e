//! Adds unwound samples to the recording, within bounds on its size.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use hdrhistogram::Histogram;
use rustc_hash::FxHashSet;

use super::threads::Threads;
use crate::arch::address::ElfAddress;
use crate::capture::{self, Cause, Event, Sample};
use crate::os::process::Task;
use crate::recording::{
    Frame, FrameId, Health, ModuleIndex, Percentiles, Recording, Run, SampleKey, Samples, StackId,
    Stacks, ThreadId, Weight,
};
use crate::space::Spaces;
use crate::text::notice::Notice;
use crate::unwind::{Kind, Step};

/// Past this many nodes, a new stack keeps only its known callers and its innermost frame.
const MOST_STACKS: usize = 200_000;
/// Past this many pairs of stack and thread, threads of one name share their samples.
const MOST_KEYS: usize = 400_000;
const RECENT_NANOS: u64 = 5_000_000_000;
const CUT: &str = "[stack cut]";
const MERGED: &str = "[rare callers]";

pub struct Recorder {
    /// It has exactly one run.
    pub recording: Recording,
    pub threads: Threads,
    /// When the run began, by the clock of samples.
    pub start: u64,
    end: u64,
    /// Samples of running threads, and the time that they stand for, in all periods.
    pub samples: u64,
    pub sampled: Duration,
    /// Addresses that have come up in stacks, and those of them that are still to be named.
    addresses: FxHashSet<(ModuleIndex, ElfAddress)>,
    unnamed: Vec<(ModuleIndex, ElfAddress)>,
    recent: VecDeque<(u64, SampleKey, u64)>,
    /// In microseconds.
    intervals: Histogram<u64>,
    delays: Histogram<u64>,
    frames: Vec<FrameId>,
}

impl Recorder {
    pub fn new(recording: Recording, start: u64) -> Self {
        let histogram = || Histogram::new(2).expect("two significant figures are in range");
        Self {
            recording,
            threads: Threads::default(),
            start,
            end: u64::MAX,
            samples: 0,
            sampled: Duration::ZERO,
            addresses: FxHashSet::default(),
            unnamed: Vec::new(),
            recent: VecDeque::new(),
            intervals: histogram(),
            delays: histogram(),
            frames: Vec::new(),
        }
    }

    pub fn run(&mut self) -> &mut Run {
        &mut self.recording.runs[0]
    }

    pub fn elapsed(&self, time: u64) -> Duration {
        Duration::from_nanos(time.saturating_sub(self.start))
    }

    /// The run's duration and its recent samples stay as they are at this time.
    pub fn stop(&mut self, time: u64) {
        self.end = time;
    }

    pub fn apply(&mut self, event: &Event) {
        let run = &mut self.recording.runs[0];
        self.threads.apply(event, &mut run.threads);
        // A launched command gets its name as it starts.
        if let Event::Named { task, name } = event
            && run.launched
            && *task == Task::main(run.pid)
        {
            run.name.clone_from(name);
        }
    }

    pub fn thread(&mut self, task: Task) -> ThreadId {
        self.threads.entry(task, &mut self.recording.runs[0].threads)
    }

    /// `whole` says that the steps reach the thread's entry.
    pub fn add(&mut self, sample: &Sample, steps: &[Step], whole: bool, spaces: &mut Spaces) {
        let (Cause::Running { nanos: nanos @ 1.. } | Cause::Waiting { nanos: nanos @ 1.. }) =
            sample.cause
        else {
            return;
        };
        let waiting = matches!(sample.cause, Cause::Waiting { .. });
        if !waiting {
            self.samples += 1;
            self.sampled += Duration::from_nanos(nanos);
            self.threads.sampled(sample.task, sample.time);
            // Only a value beyond any real time could fail.
            _ = self.intervals.record(nanos / 1000);
            _ = self.delays.record(capture::now().saturating_sub(sample.time) / 1000);
        }
        let stack = self.stack(sample, steps, whole, spaces);
        let run = &mut self.recording.runs[0];
        let mut key =
            SampleKey { stack, thread: self.threads.entry(sample.task, &mut run.threads), waiting };
        if run.samples.len() >= MOST_KEYS && !run.samples.contains_key(&key) {
            key.thread = self
                .threads
                .shared_entry(run.threads[key.thread.0 as usize].name.clone(), &mut run.threads);
        }
        *run.samples.entry(key).or_default() += Weight { samples: 1, nanos };
        run.health.truncated_stacks += u64::from(!whole);
        while self.recent.pop_front_if(|(time, ..)| *time + RECENT_NANOS < sample.time).is_some() {}
        self.recent.push_back((sample.time, key, nanos));
    }

    pub fn stack(
        &mut self,
        sample: &Sample,
        steps: &[Step],
        whole: bool,
        spaces: &mut Spaces,
    ) -> StackId {
        let stacks = &mut self.recording.stacks;
        self.frames.clear();
        self.frames.extend(
            (!whole || steps.is_empty()).then(|| stacks.add_frame(Frame::Named(CUT.into()))),
        );
        for step in steps.iter().rev() {
            let back = u64::from(step.kind == Kind::Returning);
            let known = stacks.frames().len();
            self.frames.push(stacks.add_frame(match step.code {
                Some((module, address)) => Frame::Code { module, address: address - back },
                None => Frame::Named(spaces.name_outside(sample.task.pid, step.address - back)),
            }));
            let new = step
                .code
                .filter(|_| stacks.frames().len() > known)
                .map(|(module, address)| (module, address - back));
            self.unnamed.extend(new.filter(|&new| self.addresses.insert(new)));
        }
        let (stack, shortened) = intern(stacks, &self.frames, MOST_STACKS);
        if shortened {
            let problem = format!(
                "there are too many distinct stacks, so some show {MERGED} for part of their callers"
            );
            self.run()
                .health
                .notices
                .insert(Notice::new(problem, "record for less time, or use --rotate"));
        }
        stack
    }

    pub fn take_unnamed(&mut self) -> Vec<(ModuleIndex, ElfAddress)> {
        std::mem::take(&mut self.unnamed)
    }

    pub fn recent(&self, now: u64) -> Samples {
        let mut samples = Samples::default();
        for &(_, key, nanos) in
            self.recent.iter().filter(|&&(time, ..)| time + RECENT_NANOS >= now.min(self.end))
        {
            *samples.entry(key).or_default() += Weight { samples: 1, nanos };
        }
        samples
    }

    /// Brings up to date all that is derived from the time.
    pub fn update(&mut self, now: u64) {
        let duration = self.elapsed(now.min(self.end));
        let run = &mut self.recording.runs[0];
        run.duration = duration;
        (run.health.interval, run.health.delay) =
            (percentiles(&self.intervals), percentiles(&self.delays));
        self.threads.update_states(now, &mut run.threads);
    }

    /// Starts a new run that keeps all coverage, and returns the recording so far.
    pub fn rotate(&mut self, now: u64) -> Recording {
        let old = self.recording.clone();
        let Recording { runs, stacks, .. } = &mut self.recording;
        *stacks = Stacks::default();
        let run = &mut runs[0];
        (run.id, run.started, run.launched) = (fastrand::u128(..), SystemTime::now(), false);
        (run.samples, run.history, run.discoveries) = Default::default();
        run.health =
            Health { notices: std::mem::take(&mut run.health.notices), ..Health::default() };
        run.watches.iter_mut().for_each(|watch| watch.watched.clear());
        for hit in run.watches.iter_mut().filter_map(|watch| watch.hit.as_mut()) {
            let mut frames: Vec<FrameId> = old
                .stacks
                .walk(hit.stack)
                .map(|id| stacks.add_frame(old.stacks.frame(id).clone()))
                .collect();
            frames.reverse();
            (hit.stack, hit.elapsed) = (intern(stacks, &frames, MOST_STACKS).0, Duration::ZERO);
        }
        self.start = now;
        self.recent.clear();
        self.intervals.clear();
        self.delays.clear();
        old
    }
}

/// `frames` are outermost first, and not empty. Also returns whether some had to be left out.
fn intern(stacks: &mut Stacks, frames: &[FrameId], limit: usize) -> (StackId, bool) {
    let (&leaf, callers) = frames.split_last().expect("a stack has a frame");
    let nodes = stacks.nodes().len();
    if nodes < limit {
        let caller = callers.iter().fold(None, |caller, &frame| Some(stacks.add(caller, frame)));
        return (stacks.add(caller, leaf), false);
    }
    let mut known = vec![None];
    known.extend(
        frames
            .iter()
            .scan(None, |caller, &frame| Some(*caller.insert(stacks.find(*caller, frame)?)))
            .map(Some),
    );
    if let Some(&Some(stack)) = known.get(frames.len()) {
        return (stack, false);
    }
    // Once the reserve is used up too, only new innermost frames add nodes, and code is finite.
    let merged = stacks.add_frame(Frame::Named(MERGED.into()));
    let fits = |&caller: &Option<StackId>| {
        nodes < limit + limit / 2
            || stacks.find(caller, merged).and_then(|gap| stacks.find(Some(gap), leaf)).is_some()
    };
    let caller = known.into_iter().rfind(fits).flatten();
    let gap = stacks.add(caller, merged);
    (stacks.add(Some(gap), leaf), true)
}

fn percentiles(micros: &Histogram<u64>) -> Percentiles {
    let [p50, p90, p99, max] =
        [0.5, 0.9, 0.99, 1.0].map(|share| Duration::from_micros(micros.value_at_quantile(share)));
    Percentiles { p50, p90, p99, max }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_new_stacks_level_off_and_keep_their_innermost_frame() {
        let (mut stacks, mut random) = (Stacks::default(), fastrand::Rng::with_seed(1));
        let frames: Vec<FrameId> =
            (0..20).map(|n| stacks.add_frame(Frame::Named(n.to_string().into()))).collect();
        for _ in 0..5000 {
            let stack: Vec<FrameId> = (0..10).map(|_| frames[random.usize(..20)]).collect();
            let (id, shortened) = intern(&mut stacks, &stack, 1000);
            assert_eq!(stacks.walk(id).next(), stack.last().copied());
            assert_eq!(stacks.walk(id).eq(stack.iter().rev().copied()), !shortened);
        }
        assert!((1500..1530).contains(&stacks.nodes().len()), "{}", stacks.nodes().len());
    }
}
