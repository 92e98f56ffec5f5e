//! The list of runs, and the samples and health of each.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{Importance, Malformed, Section, in_order, mirror};
use crate::recording::{
    self as live, Percentiles, Recording, SampleKey, StackId, ThreadId, Weight,
};
use crate::text::notice::Notice;

#[derive(Serialize, Deserialize)]
pub struct Runs(pub Vec<Run>);

#[derive(Serialize, Deserialize)]
pub struct Run {
    id: u128,
    started: SystemTime,
    duration: Duration,
    pid: i32,
    name: String,
    launched: bool,
    target_exited: bool,
    backend: Backend,
    clock: Clock,
    frequency: u32,
    threads: Vec<Thread>,
}

#[derive(Serialize, Deserialize)]
struct Thread {
    pid: i32,
    tid: i32,
    name: String,
    state: ThreadState,
}

mirror!(Backend = live::Backend { Perf, Ptrace });
mirror!(Clock = live::Clock { Cpu, Wall });
mirror!(ThreadState = live::ThreadState { Running, Waiting, Exited });

#[derive(Serialize, Deserialize)]
pub struct Samples(Vec<Sample>);

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Sample {
    stack: u32,
    thread: u32,
    waiting: bool,
    samples: u64,
    nanos: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Health {
    lost_samples: u64,
    truncated_stacks: u64,
    unplaced: Duration,
    probes: u64,
    probe_hits: u64,
    probed: Duration,
    cost: Duration,
    /// These two hold the 50th, 90th and 99th percentiles, and the greatest.
    interval: [Duration; 4],
    delay: [Duration; 4],
    /// Each problem and its remedy.
    notices: Vec<(String, String)>,
}

impl Section for Runs {
    type Owner = Recording;
    const NAME: &str = "runs";
    const IMPORTANCE: Importance = Importance::Essential;

    fn save(recording: &Recording) -> Self {
        let thread =
            |live::Thread { pid, tid, name, state }| Thread { pid, tid, name, state: state.into() };
        let run = |run: &live::Run| Run {
            id: run.id,
            started: run.started,
            duration: run.duration,
            pid: run.pid,
            name: run.name.clone(),
            launched: run.launched,
            target_exited: run.target_exited,
            backend: run.backend.into(),
            clock: run.clock.into(),
            frequency: run.frequency,
            threads: run.threads.iter().cloned().map(thread).collect(),
        };
        Self(recording.runs.iter().map(run).collect())
    }

    fn load(self, recording: &mut Recording) -> Result<(), Malformed> {
        let thread =
            |Thread { pid, tid, name, state }| live::Thread { pid, tid, name, state: state.into() };
        let run = |run: Run| live::Run {
            id: run.id,
            started: run.started,
            duration: run.duration,
            pid: run.pid,
            name: run.name,
            launched: run.launched,
            target_exited: run.target_exited,
            backend: run.backend.into(),
            clock: run.clock.into(),
            frequency: run.frequency,
            threads: run.threads.into_iter().map(thread).collect(),
            ..live::Run::default()
        };
        recording.runs = self.0.into_iter().map(run).collect();
        Ok(())
    }
}

impl Section for Samples {
    type Owner = live::Run;
    const NAME: &str = "samples";
    const IMPORTANCE: Importance = Importance::Essential;

    fn save(run: &live::Run) -> Self {
        Self(in_order(run.samples.iter().map(|(key, &Weight { samples, nanos })| Sample {
            stack: key.stack.0,
            thread: key.thread.0,
            waiting: key.waiting,
            samples,
            nanos,
        })))
    }

    fn load(self, run: &mut live::Run) -> Result<(), Malformed> {
        let entry = |Sample { stack, thread, waiting, samples, nanos }| {
            let key = SampleKey { stack: StackId(stack), thread: ThreadId(thread), waiting };
            (key, Weight { samples, nanos })
        };
        run.samples = self.0.into_iter().map(entry).collect();
        Ok(())
    }
}

impl Section for Health {
    type Owner = live::Run;
    const NAME: &str = "health";
    const IMPORTANCE: Importance = Importance::Essential;

    fn save(live::Run { health, .. }: &live::Run) -> Self {
        let times = |Percentiles { p50, p90, p99, max }| [p50, p90, p99, max];
        let notices = health.notices.iter().cloned();
        Self {
            lost_samples: health.lost_samples,
            truncated_stacks: health.truncated_stacks,
            unplaced: health.unplaced,
            probes: health.probes,
            probe_hits: health.probe_hits,
            probed: health.probed,
            cost: health.cost,
            interval: times(health.interval),
            delay: times(health.delay),
            notices: notices.map(|notice| (notice.problem, notice.remedy)).collect(),
        }
    }

    fn load(self, live::Run { health, .. }: &mut live::Run) -> Result<(), Malformed> {
        let percentiles = |[p50, p90, p99, max]: [Duration; 4]| Percentiles { p50, p90, p99, max };
        health.lost_samples = self.lost_samples;
        health.truncated_stacks = self.truncated_stacks;
        health.unplaced = self.unplaced;
        health.probes = self.probes;
        health.probe_hits = self.probe_hits;
        health.probed = self.probed;
        health.cost = self.cost;
        health.interval = percentiles(self.interval);
        health.delay = percentiles(self.delay);
        let notices = self.notices.into_iter();
        health.notices = notices.map(|(problem, remedy)| Notice::new(problem, remedy)).collect();
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
pub struct DroppedEvidence(u64);

impl Section for DroppedEvidence {
    type Owner = live::Run;
    const NAME: &str = "dropped evidence";
    const IMPORTANCE: Importance = Importance::Notable;

    fn save(run: &live::Run) -> Self {
        Self(run.health.dropped_evidence)
    }

    fn load(self, run: &mut live::Run) -> Result<(), Malformed> {
        run.health.dropped_evidence = self.0;
        Ok(())
    }
}
