//! Owns the live recording: adds unwound samples and hits to it, within bounds on its size.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use hdrhistogram::Histogram;
use rustc_hash::FxHashSet;

use super::stack_limit::{MERGED, intern};
use super::threads::Threads;
use crate::arch::address::ElfAddress;
use crate::arch::address::RuntimeAddress;
use crate::binary::Location;
use crate::capture::{Cause, Event, Sample};
use crate::cfg::BlockId;
use crate::os::clock;
use crate::os::process::Task;
use crate::recording::{
    Discovery, Frame, FrameId, Health, Module, ModuleIndex, Percentiles, Recording, Run, STACK_CUT,
    SampleKey, Samples, StackId, Stacks, ThreadId, WatchHit, Weight,
};
use crate::space::{KernelNames, Spaces};
use crate::text::notice::Notice;
use crate::unwind::{Kind, Unwound};
use crate::watch;

/// Past this many nodes, a new stack keeps only its known callers and its innermost frame.
const MOST_STACKS: usize = 200_000;
/// Past this many pairs of stack and thread, threads of one name share their samples.
const MOST_KEYS: usize = 400_000;
const RECENT_NANOS: u64 = 5_000_000_000;
const MOST_DISCOVERIES: usize = 32;

pub struct Recorder {
    /// It has exactly one run.
    recording: Recording,
    threads: Threads,
    /// When the run began, by the clock of samples.
    start: u64,
    end: u64,
    /// Samples of running threads, in all periods.
    samples: u64,
    /// Addresses that have come up in stacks, and those of them that are still to be named.
    addresses: FxHashSet<(ModuleIndex, ElfAddress)>,
    unnamed: Vec<(ModuleIndex, ElfAddress)>,
    recent: VecDeque<(u64, SampleKey, u64)>,
    /// Up to when unplaced time is on the timeline, and how much of it.
    unplaced: (Duration, Duration),
    /// In microseconds.
    intervals: Histogram<u64>,
    delays: Histogram<u64>,
    frames: Vec<FrameId>,
    kernel: Option<(ModuleIndex, KernelNames)>,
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

            addresses: FxHashSet::default(),
            unnamed: Vec::new(),
            recent: VecDeque::new(),
            unplaced: Default::default(),
            intervals: histogram(),
            delays: histogram(),
            frames: Vec::new(),
            kernel: None,
        }
    }

    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    pub fn run(&self) -> &Run {
        &self.recording.runs[0]
    }

    pub fn run_mut(&mut self) -> &mut Run {
        &mut self.recording.runs[0]
    }

    pub fn modules(&self) -> &[Module] {
        &self.recording.modules
    }

    pub fn modules_mut(&mut self) -> &mut [Module] {
        &mut self.recording.modules
    }

    pub fn module_mut(&mut self, module: ModuleIndex) -> &mut Module {
        &mut self.recording.modules[module.index()]
    }

    pub fn run_and_modules(&mut self) -> (&mut Run, &[Module]) {
        (&mut self.recording.runs[0], &self.recording.modules)
    }

    pub(super) fn add_module(&mut self, module: Module) {
        self.recording.modules.push(module);
    }

    pub(super) fn has_kernel(&self) -> bool {
        self.kernel.is_some()
    }

    pub(super) fn set_kernel(&mut self, module: ModuleIndex, names: KernelNames) {
        self.run_mut().health.notices.extend(names.notice());
        self.kernel = Some((module, names));
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// Each live thread with when it was last seen in code that is in scope, latest first.
    pub fn ranked_threads(&self) -> Vec<(Task, u64)> {
        self.threads.ranked()
    }

    pub(super) fn seen_in_scope(&mut self, task: Task, time: u64) {
        self.threads.seen_in_scope(task, time);
    }

    fn elapsed(&self, time: u64) -> Duration {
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

    fn thread(&mut self, task: Task) -> ThreadId {
        self.threads.entry(task, &mut self.recording.runs[0].threads)
    }

    pub(super) fn add(&mut self, sample: &Sample, unwound: &Unwound, spaces: &mut Spaces) {
        let (Cause::Running { nanos: nanos @ 1.. } | Cause::Waiting { nanos: nanos @ 1.. }) =
            sample.cause
        else {
            return;
        };
        let waiting = matches!(sample.cause, Cause::Waiting { .. });
        if !waiting {
            self.samples += 1;

            self.threads.sampled(sample.task, sample.time);
            // Only a value beyond any real time could fail.
            _ = self.intervals.record(nanos / 1000);
            _ = self.delays.record(clock::now().saturating_sub(sample.time) / 1000);
        }
        let stack = self.stack(sample.task.pid, unwound, &sample.kernel, spaces);
        let run = &mut self.recording.runs[0];
        let mut key =
            SampleKey { stack, thread: self.threads.entry(sample.task, &mut run.threads), waiting };
        if run.samples.len() >= MOST_KEYS && !run.samples.contains_key(&key) {
            key.thread = self
                .threads
                .shared_entry(run.threads[key.thread.0 as usize].name.clone(), &mut run.threads);
        }
        *run.samples.entry(key).or_default() += Weight { samples: 1, nanos };
        let elapsed = Duration::from_nanos(sample.time.min(self.end).saturating_sub(self.start));
        run.timeline.add(elapsed, key, Weight { samples: 1, nanos });
        run.health.truncated_stacks += u64::from(!unwound.is_whole);
        while self.recent.pop_front_if(|(time, ..)| *time + RECENT_NANOS < sample.time).is_some() {}
        self.recent.push_back((sample.time, key, nanos));
    }

    /// Puts on the timeline what the run's `total` of unplaced time has grown by.
    pub fn note_unplaced(&mut self, now: u64, total: Duration) {
        let ((since, known), until) = (self.unplaced, self.elapsed(now.min(self.end)));
        if until > since {
            self.run_mut().timeline.add_unplaced(since, until, total.saturating_sub(known));
            self.unplaced = (until, total.max(known));
        }
    }

    /// Keeps the earliest hit of each watch.
    pub(super) fn add_watch_hit(&mut self, hit: &watch::Hit, spaces: &mut Spaces) {
        let elapsed = self.elapsed(hit.time.min(self.end));
        if self.run().watches[hit.watch].hit.is_none_or(|known| elapsed < known.elapsed) {
            let stack = self.stack(hit.task.pid, &hit.stack, &[], spaces);
            // The thread may have ended before its hit was confirmed.
            let known = self.run().threads.iter().rposition(|thread| thread.tid == hit.task.tid);
            let thread = known.map_or_else(|| self.thread(hit.task), |at| ThreadId(at as u32));
            self.run_mut().watches[hit.watch].hit = Some(WatchHit { elapsed, thread, stack });
        }
    }

    /// A thread has been watched for this long without a gap.
    pub fn note_watched(&mut self, watch: usize, task: Task, time: Duration) {
        let thread = self.thread(task);
        let watched = &mut self.run_mut().watches[watch].watched;
        match watched.binary_search_by_key(&thread, |&(thread, _)| thread) {
            Ok(at) => watched[at].1 = watched[at].1.max(time),
            Err(at) => watched.insert(at, (thread, time)),
        }
    }

    /// Puts a newly proven block on the list of the latest, which has one for each function.
    pub(super) fn discovered(&mut self, module: ModuleIndex, block: BlockId, time: u64) {
        let elapsed = self.elapsed(time);
        let Some(table) = &self.recording.modules[module.index()].table else { return };
        let latest = &mut self.recording.runs[0].discoveries;
        latest.retain(|known| {
            known.module != module || table[known.block].function != table[block].function
        });
        if latest.len() == MOST_DISCOVERIES {
            latest.remove(0);
        }
        latest.push(Discovery { elapsed, module, block });
    }

    fn stack(
        &mut self,
        pid: i32,
        Unwound { steps, is_whole }: &Unwound,
        kernel_frames: &[RuntimeAddress],
        spaces: &mut Spaces,
    ) -> StackId {
        let stacks = &mut self.recording.stacks;
        self.frames.clear();
        self.frames.extend(
            (!is_whole || steps.is_empty() && kernel_frames.is_empty())
                .then(|| stacks.add_frame(Frame::Named(STACK_CUT.into()))),
        );
        for step in steps.iter().rev() {
            let back = u64::from(step.kind == Kind::Returning);
            let known = stacks.frames().len();
            self.frames.push(stacks.add_frame(match step.code {
                Some((module, address)) => Frame::Code { module, address: address - back },
                None => Frame::Named(spaces.name_outside(pid, step.address - back)),
            }));
            let new = step
                .code
                .filter(|_| stacks.frames().len() > known)
                .map(|(module, address)| (module, address - back));
            self.unnamed.extend(new.filter(|&new| self.addresses.insert(new)));
        }
        if let Some((module, names)) = &self.kernel {
            let places = &mut self.recording.modules[module.index()].places;
            for (depth, &address) in kernel_frames.iter().enumerate().rev() {
                // All but the innermost are return addresses, which may lie just past their function.
                let (function, address) = names.function(address - u64::from(depth > 0));
                if self.addresses.insert((*module, address)) {
                    let location = Location { function, declared: None, source: None };
                    Arc::make_mut(places).insert(address, &[location]);
                }
                self.frames.push(stacks.add_frame(Frame::Code { module: *module, address }));
            }
        }
        let (stack, shortened) = intern(stacks, &self.frames, MOST_STACKS);
        if shortened {
            let problem = format!(
                "there are too many distinct stacks, so some show {MERGED} for part of their callers"
            );
            self.run_mut()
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
        self.threads.rotate(&mut run.threads);
        for hit in run.watches.iter_mut().filter_map(|watch| watch.hit.as_mut()) {
            let thread = &old.runs[0].threads[hit.thread.0 as usize];
            let known = run.threads.iter().position(|it| it.tid == thread.tid);
            hit.thread = ThreadId(known.unwrap_or(run.threads.len()) as u32);
            run.threads.extend(known.is_none().then(|| thread.clone()));
            let mut frames: Vec<FrameId> = old
                .stacks
                .walk(hit.stack)
                .map(|id| stacks.add_frame(old.stacks.frame(id).clone()))
                .collect();
            frames.reverse();
            (hit.stack, hit.elapsed) = (intern(stacks, &frames, MOST_STACKS).0, Duration::ZERO);
        }
        (run.timeline, self.unplaced) = Default::default();
        self.start = now;
        self.recent.clear();
        self.intervals.clear();
        self.delays.clear();
        old
    }
}

fn percentiles(micros: &Histogram<u64>) -> Percentiles {
    let [p50, p90, p99, max] =
        [0.5, 0.9, 0.99, 1.0].map(|share| Duration::from_micros(micros.value_at_quantile(share)));
    Percentiles { p50, p90, p99, max }
}
