//! The samples of each bin of the timeline, from which the page sums the profile of any stretch.
//! The recording's timeline bounds their number, however long the run was.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::analysis::profile::{Activity, Filter, Focus, Period, RunThread, UNPLACED};
use crate::arch::address::ElfAddress;
use crate::recording::{Frame, FrameId, ModuleIndex, StackId, Weight};
use crate::report::Report;

#[derive(Default, Serialize)]
pub struct Samples {
    /// Three numbers for each stack in a bin: its index less the one before, its samples, and its
    /// microseconds.
    bins: Vec<Vec<u64>>,
    /// Two numbers for each stack: how far back its caller is, or 0 if it has none, and its frame.
    stacks: Vec<usize>,
    /// The inline chain of each frame, innermost first.
    frames: Vec<Vec<Site>>,
    spots: Vec<Spot>,
    paths: Vec<String>,
    /// The recording has kept the time of only some of its samples.
    is_thinned: bool,
}

/// A function, as `Profile::functions` numbers it, and its line and its block as indexes into `spots`.
type Site = (u32, Option<usize>, Option<usize>);
/// A line or a block: a function, an index into `paths`, a line, and a block's address.
type Spot = (u32, usize, Option<u32>, Option<String>);
/// A name, a module, and where the function is declared.
type Identity = (String, Option<ModuleIndex>, Option<(String, u32)>);

#[derive(PartialEq, Eq, Hash)]
enum SpotKey {
    Line(usize, u32),
    Block(ModuleIndex, ElfAddress),
}

struct Builder<'a, 'r> {
    report: &'r Report<'a>,
    samples: Samples,
    functions: FxHashMap<Identity, u32>,
    frames: FxHashMap<FrameId, usize>,
    spots: FxHashMap<SpotKey, usize>,
    paths: IndexSet<String>,
}

pub fn pack(report: &Report, activity: &Activity) -> Samples {
    let periods = (0..activity.bins.len()).map(|bin| activity.period_of(bin..bin + 1));
    let threads = FxHashSet::from_iter(report.profile.threads().iter().map(|thread| thread.id));
    let bins = Vec::from_iter(periods.map(|period| weigh(report, &threads, period)));
    let mut builder = Builder::new(report);
    let indexes = builder.add_stacks(bins.iter().flat_map(|(stacks, _)| stacks.keys().copied()));
    let unplaced_stack = builder.add_unplaced();

    let mut samples = Samples { paths: builder.paths.into_iter().collect(), ..builder.samples };
    let kept = bins.iter().flat_map(|(stacks, _)| stacks.values()).map(|weight| weight.samples);
    samples.is_thinned = kept.sum::<u64>() < report.profile.total().samples;
    for (stacks, unplaced) in bins {
        let entries = stacks.into_iter().map(|(stack, weight)| (indexes[stack.0 as usize], weight));
        let unplaced = unplaced_stack.zip(Some(unplaced).filter(|weight| weight.nanos > 0));
        let (mut numbers, mut last) = (Vec::new(), 0);
        for (index, weight) in entries.chain(unplaced) {
            numbers.extend([(index - last) as u64, weight.samples, weight.nanos.div_ceil(1000)]);
            last = index;
        }
        samples.bins.push(numbers);
    }
    samples
}

/// The stacks of these threads in the period, and its time that no sample stands for.
fn weigh(
    report: &Report,
    threads: &FxHashSet<RunThread>,
    period: Period,
) -> (BTreeMap<StackId, Weight>, Weight) {
    // `threads` lacks the idle ones already, so they need not be looked for again in each bin.
    let focus = Focus { period: Some(period), show_idle: true, ..report.profile.filter().focus };
    let filter = Filter { focus, ..Filter::default() };
    let mut stacks = BTreeMap::<StackId, Weight>::new();
    filter.visit(report.recording, |run, key, weight| {
        if threads.contains(&RunThread { run, thread: key.thread }) {
            *stacks.entry(key.stack).or_default() += weight;
        }
    });
    (stacks, Weight { samples: 0, nanos: filter.unplaced(report.recording).as_nanos() as u64 })
}

impl<'a, 'r> Builder<'a, 'r> {
    fn new(report: &'r Report<'a>) -> Self {
        let functions = report.profile.functions().iter();
        let identities = functions.map(|it| (it.name.to_string(), it.module, report.source(it)));
        Self {
            report,
            samples: Samples::default(),
            functions: identities.zip(0..).collect(),
            frames: FxHashMap::default(),
            spots: FxHashMap::default(),
            paths: IndexSet::new(),
        }
    }

    /// Adds these stacks and their callers, in order. Returns their indexes, by `StackId`.
    fn add_stacks(&mut self, sampled: impl Iterator<Item = StackId>) -> Vec<usize> {
        let stacks = &self.report.recording.stacks;
        let mut is_used = vec![false; stacks.nodes().len()];
        sampled.for_each(|stack| is_used[stack.0 as usize] = true);
        for (id, (caller, _)) in stacks.nodes().enumerate().rev() {
            if let Some(caller) = caller {
                is_used[caller.0 as usize] |= is_used[id];
            }
        }
        let mut indexes = vec![0; is_used.len()];
        for (id, (caller, frame)) in stacks.nodes().enumerate().filter(|&(id, _)| is_used[id]) {
            indexes[id] = self.samples.stacks.len() / 2;
            let distance = caller.map_or(0, |caller| indexes[id] - indexes[caller.0 as usize]);
            let next = self.frames.len();
            let index = *self.frames.entry(frame).or_insert(next);
            if index == next {
                let chain = self.chain(stacks.frame(frame));
                self.samples.frames.push(chain);
            }
            self.samples.stacks.extend([distance, index]);
        }
        indexes
    }

    /// Adds a last stack for time that no sample stands for, if the profile has any.
    fn add_unplaced(&mut self) -> Option<usize> {
        let &function = self.functions.get(&(UNPLACED.into(), None, None))?;
        let Samples { stacks, frames, .. } = &mut self.samples;
        stacks.extend([0, frames.len()]);
        frames.push(vec![(function, None, None)]);
        Some(stacks.len() / 2 - 1)
    }

    fn chain(&mut self, frame: &Frame) -> Vec<Site> {
        let recording = self.report.recording;
        let code = match *frame {
            Frame::Code { module, address } => Some((module, address)),
            Frame::Named(_) => None,
        };
        let block = code.and_then(|(module, address)| {
            let table = recording[module].table.as_deref()?;
            Some((module, table[table.block_at(address)?].start))
        });
        let mut chain = Vec::new();
        for location in self.report.locate(frame) {
            let identity = (location.function, code.map(|(module, _)| module), location.declared);
            // Only in a damaged file has the timeline a stack that the profile lacks.
            let Some(&function) = self.functions.get(&identity) else { continue };
            let source = location.source.map(|(file, line)| (self.paths.insert_full(file).0, line));
            let line = source.map(|(path, line)| {
                self.spot(SpotKey::Line(path, line), (function, path, Some(line), None))
            });
            let block = block.map(|(module, start)| {
                let (path, line) = source.unzip();
                let path = path
                    .unwrap_or_else(|| self.paths.insert_full(recording[module].path.clone()).0);
                let spot = (function, path, line, Some(start.to_string()));
                self.spot(SpotKey::Block(module, start), spot)
            });
            chain.push((function, line, block));
        }
        chain
    }

    /// The first site in a line or block names it.
    fn spot(&mut self, key: SpotKey, spot: Spot) -> usize {
        let spots = &mut self.samples.spots;
        *self.spots.entry(key).or_insert_with(|| {
            spots.push(spot);
            spots.len() - 1
        })
    }
}
