//! Takes each sample from its raw bytes to the recording's stacks, its facts and the planner.

mod early_kernel;
mod recorder;
mod stack_limit;
mod threads;

use std::sync::Arc;

use fixedbitset::FixedBitSet;

use self::early_kernel::EarlyKernelSamples;
pub use self::recorder::Recorder;
use crate::arch::address::{ElfAddress, RuntimeAddress};
use crate::binary::DebugInfo;
use crate::capture::{self, Cause, Event, Sample};
use crate::evidence::{self, ClaimReader, Pending, Trust};
use crate::os::clock;
use crate::os::process::{self, Mapping, Stat};
use crate::probe::planner::{FactSource, Focus, Planner};
use crate::probe::scheduler::Observer;
use crate::recording::{KERNEL, Module, ModuleIndex};
use crate::scope::Selection;
use crate::space::Spaces;
use crate::unwind::{Kind, Unwinder, Unwound};
use crate::watch::{self, WatchObserver};

/// How many silent threads are looked up in one go.
const MOST_LOOKUPS: usize = 256;

pub struct Intake {
    spaces: Spaces,
    unwinder: Unwinder,
    /// The stack of the latest sample.
    stack: Unwound,
    claims: ClaimReader,
    pending: Pending,
    trust: Trust,
    planner: Planner,
    recorder: Recorder,
    /// Present while the kernel's names are being read.
    early_kernel: Option<EarlyKernelSamples>,
}

/// What a mapping has done to a process's code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CodeChange {
    None,
    Added,
    /// Addresses that held a module's code now hold something else.
    Replaced,
}

impl Intake {
    pub fn new(recorder: Recorder) -> Self {
        let (spaces, unwinder, stack, claims, pending, trust, planner) = Default::default();
        Self {
            spaces,
            unwinder,
            stack,
            claims,
            pending,
            trust,
            planner,
            recorder,
            early_kernel: None,
        }
    }

    pub fn recorder(&self) -> &Recorder {
        &self.recorder
    }

    pub fn recorder_mut(&mut self) -> &mut Recorder {
        &mut self.recorder
    }

    pub fn spaces(&self) -> &Spaces {
        &self.spaces
    }

    pub fn has_watches(&self) -> bool {
        !self.recorder.run().watches.is_empty()
    }

    /// How many samples and hits have lost their evidence, since their code was in doubt.
    pub fn dropped_evidence(&self) -> u64 {
        self.pending.dropped()
    }

    /// Takes the next event of the capture. A sample that is an `echo` of a probe's hit is
    /// evidence, but stands for no time of the target's own.
    pub fn take(&mut self, event: &Event, is_echo: bool) -> CodeChange {
        // A sample must be recorded while its thread and its program are still known.
        self.record_early_samples(matches!(event, Event::Exited(_) | Event::Executed { .. }));
        self.trust.apply(event);
        self.recorder.apply(event);
        match *event {
            Event::Sample(ref sample) => {
                if sample.kernel.is_empty() {
                    self.prove(sample, None);
                } else {
                    self.take_kernel_sample(sample);
                }
                match self.early_kernel.as_mut().filter(|_| !sample.kernel.is_empty()) {
                    _ if is_echo => {}
                    Some(early) => early.hold(sample, &self.stack),
                    None => self.recorder.add(sample, &self.stack, &mut self.spaces),
                }
            }
            Event::Mapped { pid, ref mapping } => return self.map(event, pid, mapping),
            Event::Executed { pid } => self.pending.code_replaced(pid, &self.trust),
            Event::Exited(task) => self.planner.thread_exited(task.tid),
            Event::Confirmed { .. } => self.pending.confirm(&self.trust),
            _ => {}
        }
        self.spaces.apply(event);
        if matches!(event, Event::Executed { .. }) {
            CodeChange::Replaced
        } else {
            CodeChange::None
        }
    }

    /// Mappings are reported again whenever they are read from `/proc`, so most change nothing.
    fn map(&mut self, event: &Event, pid: i32, Mapping { range, .. }: &Mapping) -> CodeChange {
        let code = |spaces: &Spaces| {
            let ends = [range.start, range.end - 1].map(|address| spaces.resolve(pid, address));
            spaces.has_module_in(pid, range).then_some(ends)
        };
        let before = code(&self.spaces);
        if let Some(new) = self.spaces.apply(event) {
            self.add_module(new);
        }
        let after = code(&self.spaces);
        for (module, _) in after.into_iter().flatten().flatten() {
            self.recorder.module_mut(module).is_program = self.spaces.module(module).is_program;
        }
        match before {
            _ if before == after => CodeChange::None,
            None => CodeChange::Added,
            Some(_) => {
                self.pending.code_replaced(pid, &self.trust);
                CodeChange::Replaced
            }
        }
    }

    fn add_module(&mut self, index: ModuleIndex) {
        let build = self.spaces.module(index);
        let module =
            Module::new(build.binary.id().clone(), build.path.clone(), build.binary.image());
        self.recorder.add_module(Module { modified: build.binary.modified(), ..module });
    }

    /// The module in a mapping that a stopped process has now, ahead of the capture's events.
    pub fn identify(&mut self, pid: i32, mapping: &Mapping) -> Option<ModuleIndex> {
        let module = self.spaces.identify(pid, mapping)?;
        if module.index() == self.recorder.modules().len() {
            self.add_module(module);
        }
        self.recorder.module_mut(module).is_program = self.spaces.module(module).is_program;
        Some(module)
    }

    /// Gives the recording the kernel's module, which also shows that the kernel is sampled.
    pub fn add_kernel(&mut self) -> ModuleIndex {
        let known = self.recorder.modules().iter().position(|module| module.path == KERNEL);
        known.map(|index| ModuleIndex(index as u32)).unwrap_or_else(|| {
            let module = self.spaces.add_kernel();
            self.add_module(module);
            module
        })
    }

    fn take_kernel_sample(&mut self, sample: &Sample) {
        if !self.recorder.has_kernel() && self.early_kernel.is_none() {
            self.add_kernel();
            self.early_kernel = Some(EarlyKernelSamples::start());
        }
        self.hold_claims(sample, None);
        // A thread that is starting or ending has no user stack.
        self.stack.is_whole |= sample.stack.is_empty();
    }

    /// Records the samples that have waited for the kernel's names, if those have come.
    pub fn record_early_samples(&mut self, waits: bool) {
        if let Some(early) = self.early_kernel.take_if(|early| waits || early.is_ready()) {
            let ((names, samples), module) = (early.finish(), self.add_kernel());
            self.recorder.set_kernel(module, names);
            for (sample, stack) in samples {
                self.recorder.add(&sample, &stack, &mut self.spaces);
            }
        }
    }

    /// Unwinds a sample or a hit, holds what it seems to prove, and tells the planner.
    fn hold_claims(&mut self, sample: &Sample, period: Option<u32>) {
        self.unwind(sample);
        let (steps, modules) = (&self.stack.steps, self.recorder.modules());
        let claims = self.claims.read(sample, steps, &self.spaces, modules);
        let sighting = evidence::sighting(sample, steps, &self.spaces);
        let source = FactSource { thread: sample.task.tid, period };
        for claim in self.pending.hold(sighting, claims, &self.trust) {
            if let Some(block) = self.planner.observe(claim.module, claim.fact, source) {
                self.recorder.discovered(claim.module, block, sample.time);
            }
        }
    }

    /// Does that for a thread in its own code, which also shows the planner where it works.
    fn prove(&mut self, sample: &Sample, period: Option<u32>) {
        self.hold_claims(sample, period);
        let steps = &self.stack.steps;
        let frames = steps.iter().filter_map(|step| step.code);
        let nanos = if let Cause::Running { nanos } = sample.cause { nanos } else { 0 };
        if matches!(sample.cause, Cause::Waiting { .. }) {
            // The code that a thread wakes to may run only that once.
            let guessed = steps.iter().filter(|step| step.kind == Kind::Returning && !step.proven);
            for (module, address) in guessed.filter_map(|step| step.code) {
                self.planner.await_return(module, address);
            }
        } else if self.planner.locate_thread(sample.task.tid, nanos, frames) {
            self.recorder.seen_in_scope(sample.task, sample.time);
        }
    }

    fn unwind(&mut self, sample: &Sample) {
        self.stack.is_whole = self.unwinder.unwind(&self.spaces, sample, &mut self.stack.steps);
    }

    /// Finds out what became of the threads that have been silent since `before`, and moves the
    /// facts that are now sure into the recording. Returns whether any was new.
    pub fn release_facts(&mut self, before: u64) -> bool {
        for task in Vec::from_iter(self.pending.silent(before).take(MOST_LOOKUPS)) {
            let now = clock::now();
            match Stat::read(task).filter(|stat| stat.is_killed() || !stat.is_exiting()) {
                Some(stat) if stat.is_killed() => self.pending.settle(task, u64::MAX, false),
                None if !task.has_ended() => {}
                // A fault would have ended the whole process.
                None => self.pending.settle(task, before, process::is_alive(task.pid)),
                Some(stat) if stat.is_asleep() => {
                    // Its stack tells whether it sleeps in a signal handler.
                    if let Some(sample) = capture::blocked_sample(task) {
                        self.unwind(&sample);
                        let sighting = evidence::sighting(&sample, &self.stack.steps, &self.spaces);
                        self.pending.hold(sighting, Vec::new(), &self.trust);
                    }
                    self.pending.settle(task, now, true);
                }
                Some(_) => {}
            }
        }
        let mut is_any_new = false;
        for claim in self.pending.release() {
            let facts = Arc::make_mut(&mut self.recorder.module_mut(claim.module).facts);
            is_any_new |= facts.insert(claim.fact);
        }
        is_any_new
    }

    /// Like `release_facts`, once no more samples will come. A thread that still runs gets a moment
    /// to show that it has gone on.
    pub fn release_last_facts(&mut self, end: u64) {
        self.release_facts(end);
        let silent = Vec::from_iter(self.pending.silent(u64::MAX).take(MOST_LOOKUPS));
        let time = clock::now();
        for task in evidence::threads_that_go_on(silent) {
            self.pending.settle(task, time, true);
        }
        self.release_facts(time);
    }

    /// Whether the planner has taken something for true that was dropped since the last call.
    pub fn take_retraction(&mut self) -> bool {
        self.pending.take_retraction()
    }

    /// Lets go of the binaries that no process has. The unwinder keeps those that the loader does
    /// not `release`, since it would not be given their debug files again.
    pub fn release_unused(&mut self, mut release: impl FnMut(ModuleIndex) -> bool) {
        let released = self.spaces.release_unused().into_iter().filter(|&module| release(module));
        released.for_each(|module| self.unwinder.forget(module));
    }

    /// Lets later stacks use the unwind tables of a separate debug file.
    pub fn add_debug(&mut self, module: ModuleIndex, debug: Arc<DebugInfo>) {
        self.unwinder.add_debug(module, debug);
    }

    /// Points the planner at a module's code in focus, or else in scope. With `afresh`, it also
    /// forgets what is neither in the recording nor pending. Returns whether its goals changed.
    pub fn aim_planner(
        &mut self,
        index: ModuleIndex,
        selection: Option<Selection>,
        focus: Option<Focus>,
        afresh: bool,
    ) -> bool {
        let module = &self.recorder.modules()[index.index()];
        let Some(table) = module.table.as_ref().filter(|table| !table.blocks.is_empty()) else {
            return false;
        };
        let blocks = match (focus, selection) {
            (Some(focus), _) => focus.blocks(index, table),
            (None, Some(selection)) => selection.blocks,
            (None, None) => FixedBitSet::with_capacity(table.blocks.len()),
        };
        let changes = afresh || self.planner.scope(index) != Some(&blocks);
        if changes {
            let facts = module.facts.iter().chain(self.pending.facts(index));
            self.planner.set_module(index, table.clone(), blocks, facts);
        }
        changes
    }

    /// Copies the planner's trials into the recording, for the estimate.
    pub fn store_trials(&mut self) {
        self.planner.store_reach(&mut self.recorder.run_mut().health);
        for index in (0..self.recorder.modules().len() as u32).map(ModuleIndex) {
            if let Some(trials) = self.planner.new_trials(index) {
                self.recorder.module_mut(index).trials = Arc::new(trials);
            }
        }
    }

    pub fn record_watch_hit(&mut self, hit: &watch::Hit) {
        self.recorder.add_watch_hit(hit, &mut self.spaces);
    }
}

impl Observer for Intake {
    fn planner(&mut self) -> &mut Planner {
        &mut self.planner
    }

    fn locate(&self, pid: i32, module: ModuleIndex, address: ElfAddress) -> Option<RuntimeAddress> {
        let is_known = self.spaces.module(module).is_program || self.trust.is_followed(pid);
        self.spaces.runtime_address(pid, module, address).filter(|_| is_known)
    }

    fn hit(&mut self, hit: &Sample, period: Option<u32>) {
        self.prove(hit, period);
    }
}

impl WatchObserver for Intake {
    fn trust(&self) -> &Trust {
        &self.trust
    }

    fn is_program(&self, module: ModuleIndex) -> bool {
        self.spaces.module(module).is_program
    }

    fn is_mapped(&self, pid: i32, module: ModuleIndex, address: ElfAddress) -> bool {
        self.spaces.runtime_address(pid, module, address).is_some()
    }

    fn latest_stack(&self) -> &Unwound {
        &self.stack
    }
}
