//! Many recordings as one. The result is the same, byte for byte, in whatever order they come.

mod pool;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use indexmap::IndexMap;
use rayon::prelude::*;

use super::file::Reader;
use super::{
    Choice, Error, Frame, FrameId, Module, ModuleIndex, Recording, Run, SampleKey, StackId, Stacks,
};
use crate::arch::address::ElfAddress;
use crate::binary::ModuleId;

/// Holds modules and stacks in order of arrival, until `finish` sorts them.
#[derive(Default)]
struct Merger {
    /// The distinct scopes of the inputs, up to the first two.
    scopes: Vec<Choice>,
    modules: IndexMap<ModuleId, Module>,
    stacks: Stacks,
    runs: BTreeMap<u128, Pending>,
}

pub struct Merged {
    pub recording: Recording,
    /// The inputs have different scopes, so the result has the default one.
    pub scope_changed: bool,
}

struct Pending {
    run: Run,
    /// The address of each discovery, since its module may yet get another table.
    discovered: Vec<ElfAddress>,
}

impl Recording {
    pub fn merge(recordings: impl IntoIterator<Item = Self>) -> Self {
        let mut merger = Merger::default();
        recordings.into_iter().for_each(|recording| merger.add(recording));
        merger.finish()
    }

    /// Opens and merges files, a few at a time, and calls `done` after each.
    pub fn merge_files(paths: &[PathBuf], done: impl Fn() + Sync) -> Result<Merged, Error> {
        let (reader, merger) = (Reader::default(), Mutex::new(Merger::default()));
        paths.par_iter().try_for_each(|path| {
            let recording = reader.open(path)?;
            merger.lock().unwrap_or_else(PoisonError::into_inner).add(recording);
            done();
            Ok(())
        })?;
        let merger = merger.into_inner().unwrap_or_else(PoisonError::into_inner);
        Ok(Merged { scope_changed: merger.scopes.len() > 1, recording: merger.finish() })
    }
}

impl Merger {
    fn add(&mut self, recording: Recording) {
        let Recording { runs, scope, modules, stacks } = recording;
        if self.scopes.len() < 2 && !self.scopes.contains(&scope) {
            self.scopes.push(scope);
        }

        let tables: Vec<_> = modules.iter().map(|module| module.table.clone()).collect();
        let modules: Vec<_> = modules.into_iter().map(|module| self.add_module(module)).collect();
        let frames = stacks.frames().map(|frame| self.stacks.add_frame(moved(frame, &modules)));
        let frames: Vec<FrameId> = frames.collect();
        let mut ids: Vec<StackId> = Vec::with_capacity(stacks.nodes().len());
        for (caller, frame) in stacks.nodes() {
            let caller = caller.map(|caller| ids[caller.0 as usize]);
            ids.push(self.stacks.add(caller, frames[frame.0 as usize]));
        }
        for mut run in runs {
            if self.runs.get(&run.id).is_some_and(|known| length(&known.run) >= length(&run)) {
                continue;
            }
            let mut discovered = Vec::new();
            run.discoveries.retain(|found| {
                let table = tables[found.module.index()].as_ref();
                table.map(|table| discovered.push(table[found.block].start)).is_some()
            });
            renumber(&mut run, &modules, &ids);
            self.runs.insert(run.id, Pending { run, discovered });
        }
    }

    fn add_module(&mut self, module: Module) -> ModuleIndex {
        let entry = self.modules.entry(module.id.clone());
        let index = ModuleIndex(entry.index() as u32);
        match entry {
            indexmap::map::Entry::Occupied(known) => pool::add(known.into_mut(), module),
            indexmap::map::Entry::Vacant(place) => _ = place.insert(module),
        }
        index
    }

    fn finish(self) -> Recording {
        let mut modules: Vec<(Module, usize)> = self.modules.into_values().zip(0..).collect();
        modules.sort_by(|(a, _), (b, _)| {
            (!a.is_program, &a.path, &a.id).cmp(&(!b.is_program, &b.path, &b.id))
        });
        let mut indexes = vec![ModuleIndex(0); modules.len()];
        for ((module, arrival), index) in modules.iter_mut().zip(0..) {
            indexes[*arrival] = ModuleIndex(index);
            module.places = Arc::new(module.places.in_order());
        }
        let modules: Vec<Module> = modules.into_iter().map(|(module, _)| module).collect();

        let used = self.runs.values().flat_map(|Pending { run, .. }| {
            let hits = run.watches.iter().filter_map(|watch| Some(watch.hit?.stack));
            run.samples.keys().map(|key| key.stack).chain(hits)
        });
        let (stacks, ids) = sorted(&self.stacks, used, &indexes);
        let finish = |(_, Pending { mut run, discovered }): (_, Pending)| {
            renumber(&mut run, &indexes, &ids);
            let mut addresses = discovered.into_iter();
            run.discoveries.retain_mut(|found| {
                let table = modules[found.module.index()].table.as_ref();
                let block = addresses.next().and_then(|address| table?.block_at(address));
                block.map(|block| found.block = block).is_some()
            });
            run
        };
        let mut runs: Vec<Run> = self.runs.into_par_iter().map(finish).collect();
        runs.sort_by_key(|run| (run.started, run.id));
        let scope = <[Choice; 1]>::try_from(self.scopes).map_or(Choice::default(), |[only]| only);
        Recording { runs, scope, modules, stacks }
    }
}

/// Of two checkpoints of a run, the later is greater.
fn length(run: &Run) -> (Duration, u64, bool) {
    (run.duration, run.samples.values().map(|weight| weight.samples).sum(), run.target_exited)
}

fn moved(frame: &Frame, modules: &[ModuleIndex]) -> Frame {
    match *frame {
        Frame::Code { module, address } => Frame::Code { module: modules[module.index()], address },
        Frame::Named(_) => frame.clone(),
    }
}

fn renumber(run: &mut Run, modules: &[ModuleIndex], stacks: &[StackId]) {
    let stack = |stack: StackId| stacks[stack.0 as usize];
    let samples = std::mem::take(&mut run.samples).into_iter();
    run.samples.extend(
        samples.map(|(key, weight)| (SampleKey { stack: stack(key.stack), ..key }, weight)),
    );
    run.timeline.renumber(stack);
    for hit in run.watches.iter_mut().filter_map(|watch| watch.hit.as_mut()) {
        hit.stack = stack(hit.stack);
    }
    run.discoveries.iter_mut().for_each(|found| found.module = modules[found.module.index()]);
}

/// The stacks in use, by depth, caller and frame; and the new id of each old one.
fn sorted(
    old: &Stacks,
    used: impl Iterator<Item = StackId>,
    modules: &[ModuleIndex],
) -> (Stacks, Vec<StackId>) {
    let nodes: Vec<_> = old.nodes().collect();
    let mut depths = vec![None; nodes.len()];
    used.for_each(|stack| depths[stack.0 as usize] = Some(0));
    let mut frame_used = vec![false; old.frames().len()];
    for (index, &(caller, frame)) in nodes.iter().enumerate().rev() {
        if depths[index].is_some() {
            frame_used[frame.0 as usize] = true;
            caller.inspect(|caller| depths[caller.0 as usize] = Some(0));
        }
    }
    let mut levels: Vec<Vec<u32>> = Vec::new();
    for (index, &(caller, _)) in nodes.iter().enumerate() {
        let depth =
            caller.and_then(|caller| depths[caller.0 as usize]).map_or(0, |above| above + 1);
        if let Some(own) = &mut depths[index] {
            *own = depth;
            levels.resize_with(levels.len().max(depth + 1), Vec::new);
            levels[depth].push(index as u32);
        }
    }

    let mut new = Stacks::default();
    let frames = old.frames().enumerate().filter(|&(index, _)| frame_used[index]);
    let mut frames: Vec<_> = frames.map(|(index, frame)| (moved(frame, modules), index)).collect();
    frames.sort_unstable();
    let mut frame_ids = vec![FrameId(0); frame_used.len()];
    frames.into_iter().for_each(|(frame, index)| frame_ids[index] = new.add_frame(frame));
    let mut ids = vec![StackId(0); nodes.len()];
    for level in levels {
        let node = |index: u32| {
            let (caller, frame) = nodes[index as usize];
            (caller.map(|caller| ids[caller.0 as usize]), frame_ids[frame.0 as usize], index)
        };
        let mut level: Vec<_> = level.into_iter().map(node).collect();
        level.sort_unstable();
        for (caller, frame, index) in level {
            ids[index as usize] = new.add(caller, frame);
        }
    }
    (new, ids)
}
