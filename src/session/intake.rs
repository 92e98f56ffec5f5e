//! Takes each sample from its raw bytes to the recording, the held facts and the planner.

use super::evidence::Evidence;
use super::recorder::Recorder;
use crate::capture::{self, Cause, Sample};
use crate::cfg::BlockId;
use crate::os::process::{self, Stat, Task};
use crate::probe::planner::{self, Planner};
use crate::recording::{Discovery, ModuleIndex, WatchHit};
use crate::space::Spaces;
use crate::unwind::{Kind, Step, Unwinder};

const MOST_DISCOVERIES: usize = 32;
/// How many silent threads are looked up in one go.
const MOST_LOOKUPS: usize = 256;

pub struct Intake {
    pub unwinder: Unwinder,
    pub evidence: Evidence,
    pub recorder: Recorder,
    /// The frames of the latest sample, and whether they reach the thread's entry.
    steps: Vec<Step>,
    whole: bool,
}

impl Intake {
    pub fn new(recorder: Recorder) -> Self {
        Self {
            unwinder: Unwinder::default(),
            evidence: Evidence::default(),
            recorder,
            steps: Vec::new(),
            whole: false,
        }
    }

    /// A sample from the capture, which comes in order with the news of mappings.
    pub fn sample(
        &mut self,
        sample: &Sample,
        is_time: bool,
        spaces: &mut Spaces,
        planner: &mut Planner,
    ) {
        self.evidence.advance(sample.time);
        self.prove(sample, None, spaces, planner);
        if is_time {
            self.recorder.add(sample, &self.steps, self.whole, spaces);
        }
    }

    /// Draws the facts from a sample or a hit. `period` is the planner's, for a hit.
    pub fn prove(
        &mut self,
        sample: &Sample,
        period: Option<u32>,
        spaces: &Spaces,
        planner: &mut Planner,
    ) {
        self.whole = self.unwinder.unwind(spaces, sample, &mut self.steps);
        let facts =
            self.evidence.facts(sample, &self.steps, spaces, &self.recorder.recording.modules);
        let witness = planner::Witness { thread: sample.task.tid, period };
        for &(module, fact) in &facts {
            if let Some(block) = planner.observe(module, fact, witness) {
                self.discovered(module, block, sample.time);
            }
        }
        self.evidence.hold(sample, &self.steps, spaces, facts);
        let mut modules = self.steps.iter().filter_map(|step| step.code).map(|(module, _)| module);
        if matches!(sample.cause, Cause::Waiting { .. }) {
            // The code that a thread wakes to may run only that once.
            let guessed = self.steps.iter().filter(|it| it.kind == Kind::Returning && !it.proven);
            for (module, address) in guessed.filter_map(|step| step.code) {
                planner.await_return(module, address);
            }
        } else if modules.any(|module| planner.proof(module).is_some()) {
            self.recorder.threads.seen_in_scope(sample.task, sample.time);
        }
    }

    pub fn watch_hit(&mut self, watch: usize, hit: &Sample, spaces: &mut Spaces) {
        if self.recorder.run().watches[watch].hit.is_none() {
            let whole = self.unwinder.unwind(spaces, hit, &mut self.steps);
            let stack = self.recorder.stack(hit, &self.steps, whole, spaces);
            let elapsed = self.recorder.elapsed(hit.time);
            let thread = self.recorder.thread(hit.task);
            self.recorder.run().watches[watch].hit = Some(WatchHit { elapsed, thread, stack });
        }
    }

    /// Finds out what became of the threads that have given no sign since `before`.
    pub fn ask_after_threads(&mut self, before: u64, spaces: &Spaces) {
        let silent: Vec<Task> = self.evidence.silent(before).take(MOST_LOOKUPS).collect();
        for task in silent {
            let now = capture::now();
            match Stat::read(task).filter(|stat| stat.is_killed() || !stat.is_exiting()) {
                Some(stat) if stat.is_killed() => self.evidence.settle(task, u64::MAX, false),
                // A fault would have ended the whole process.
                None => self.evidence.settle(task, before, process::is_alive(task.pid)),
                Some(stat) if stat.is_asleep() => {
                    // Its stack tells whether it sleeps in a signal handler.
                    if let Some(sample) = capture::blocked_sample(task) {
                        self.unwinder.unwind(spaces, &sample, &mut self.steps);
                        self.evidence.hold(&sample, &self.steps, spaces, Vec::new());
                    }
                    self.evidence.settle(task, now, true);
                }
                Some(_) => {}
            }
        }
    }

    fn discovered(&mut self, module: ModuleIndex, block: BlockId, time: u64) {
        let elapsed = self.recorder.elapsed(time);
        let Some(table) = self.recorder.recording[module].table.clone() else { return };
        let latest = &mut self.recorder.run().discoveries;
        latest.retain(|known| {
            known.module != module || table[known.block].function != table[block].function
        });
        latest.drain(..latest.len().saturating_sub(MOST_DISCOVERIES - 1));
        latest.push(Discovery { elapsed, module, block });
    }
}
