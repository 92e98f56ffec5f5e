//! Checks all that later stages take for granted, so that no file can make them panic or hang.

use std::time::{Duration, UNIX_EPOCH};

use rustc_hash::FxHashSet;

use super::packing::{Malformed, require};
use crate::binary::ModuleId;
use crate::recording::{Counts, Frame, Module, Recording, Run, StackId, ThreadId};

pub const MOST_MODULES: usize = 1 << 20;
const MOST_FRAMES: u32 = 1 << 16;

/// No count or time in nanoseconds may add up to more, so sums and doubles of them fit a `u64`.
const LARGEST_SUM: u128 = 1 << 62;

/// The start of the year 9000, in seconds since 1970.
const LATEST_START: u64 = 221_845_392_000;

pub fn recording(recording: &Recording) -> Result<(), Malformed> {
    let Recording { runs, modules, .. } = recording;
    require(!runs.is_empty(), "it holds no run")?;
    let builds: FxHashSet<&ModuleId> = modules.iter().map(|module| &module.id).collect();
    require(builds.len() == modules.len(), "a build appears twice")?;
    modules.iter().try_for_each(module)?;
    stacks(recording)?;
    runs.iter().try_for_each(|each| run(recording, each))?;
    let sum = runs.iter().map(magnitude).fold(0, u128::saturating_add);
    require(sum <= LARGEST_SUM, "its counts or times are impossibly large")
}

fn module(module: &Module) -> Result<(), Malformed> {
    let (ModuleId::Build(id) | ModuleId::Content(id)) = &module.id;
    require(id.bytes().all(|digit| digit.is_ascii_hexdigit()), "a build id is not in hex")?;
    require(module.image.start <= module.image.end, "a module ends before it starts")?;
    require(module.places.is_whole(), "a source location names a missing text")
}

fn stacks(recording: &Recording) -> Result<(), Malformed> {
    let mut frames = recording.stacks.frames();
    let count = frames.len();
    let has_module = |frame: &Frame| match frame {
        Frame::Code { module, .. } => module.index() < recording.modules.len(),
        Frame::Named(_) => true,
    };
    require(frames.all(has_module), "a frame is in a missing module")?;
    let mut depths: Vec<u32> = Vec::with_capacity(recording.stacks.nodes().len());
    for (caller, frame) in recording.stacks.nodes() {
        let depth = caller.map_or(Some(0), |caller| depths.get(caller.0 as usize).copied());
        let depth = depth.ok_or(Malformed::Invalid("a stack comes before its caller"))?;
        require(depth < MOST_FRAMES, "a stack is impossibly deep")?;
        require((frame.0 as usize) < count, "a stack has a missing frame")?;
        depths.push(depth + 1);
    }
    Ok(())
}

fn run(recording: &Recording, run: &Run) -> Result<(), Malformed> {
    let has_thread = |thread: ThreadId| (thread.0 as usize) < run.threads.len();
    let has_stack = |stack: StackId| (stack.0 as usize) < recording.stacks.nodes().len();
    let samples = run.samples.keys().all(|key| has_thread(key.thread) && has_stack(key.stack));
    require(samples, "a sample has a missing thread or stack")?;
    let slices = run.timeline.slices().all(|(_, slice)| {
        slice.samples.is_sorted_by(|a, b| a.0 < b.0)
            && slice.samples.iter().all(|(key, _)| run.samples.contains_key(key))
    });
    require(slices, "its timeline has samples that its run lacks, or is out of order")?;
    let watches = run.watches.iter().all(|watch| {
        watch.watched.iter().all(|&(thread, _)| has_thread(thread))
            && watch.hit.is_none_or(|hit| has_thread(hit.thread) && has_stack(hit.stack))
    });
    require(watches, "a watch has a missing thread or stack")?;
    let discoveries = run.discoveries.iter().all(|found| {
        let table = recording.modules.get(found.module.index()).and_then(|it| it.table.as_ref());
        table.is_some_and(|table| found.block.index() < table.blocks.len())
    });
    require(discoveries, "a discovery is in a missing block")?;
    let mut history = run.history.iter().map(|progress| progress.totals);
    require(
        history.all(|totals| totals.iter().all(|(_, counts)| adds_up(counts))),
        "its history has counts that do not add up",
    )?;
    require(run.history.is_sorted_by_key(|at| at.elapsed), "its history is out of order")?;
    require(run.frequency > 0, "a run has no frequency")?;
    require(run.started < UNIX_EPOCH + Duration::from_secs(LATEST_START), "a run has no real date")
}

fn adds_up(counts: Counts) -> bool {
    u64::from(counts.observed) + u64::from(counts.inferred) <= counts.total.into()
        && counts.estimate.is_none_or(|estimate| estimate.low <= estimate.high)
}

/// At least any sum that can be made of the run's counts or times.
fn magnitude(run: &Run) -> u128 {
    let health = &run.health;
    let hits = run.watches.iter().filter_map(|watch| Some(watch.hit?.elapsed));
    let watched = run.watches.iter().flat_map(|watch| &watch.watched).map(|&(_, time)| time);
    let latest = (run.history.iter().map(|progress| progress.elapsed))
        .chain(run.discoveries.iter().map(|found| found.elapsed))
        .chain(hits)
        .chain(watched)
        .fold(run.duration, Duration::max);
    let times = [latest, health.unplaced, health.probed, health.cost];
    let counts = [
        health.lost_samples,
        health.dropped_evidence,
        health.truncated_stacks,
        health.probes,
        health.probe_hits,
    ];
    let slices = || run.timeline.slices().map(|(_, slice)| slice);
    let counts = counts
        .into_iter()
        .chain(slices().map(|slice| slice.unplaced.as_nanos().try_into().unwrap_or(u64::MAX)));
    let timed = slices().flat_map(|slice| &slice.samples).map(|(_, weight)| weight);
    let weights = run.samples.values().chain(timed).map(|weight| weight.samples.max(weight.nanos));
    weights.chain(counts).map(u128::from).chain(times.iter().map(Duration::as_nanos)).sum()
}
