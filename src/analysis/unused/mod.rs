//! The functions of the source that are not covered, in groups that could be removed together.

mod groups;
mod reach;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use self::reach::{Reach, Reachable};
use super::Coverage;
use super::coverage::ModuleCoverage;
use crate::cfg::{FunctionId, Referrer};
use crate::coverage::inference::Status;
use crate::recording::Recording;

/// Why a function is listed. The surest case for its removal comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// No code or data refers to it, except other such functions.
    Unreferenced,
    NotRun,
    NotSeen,
    /// Only code that ran before the recording leads to it.
    StartUp,
}

/// A function, and the unused functions that nothing else leads to.
#[derive(Debug)]
pub struct Group {
    /// It holds for each of them.
    pub reason: Reason,
    /// These are indexes into `Coverage::functions`. The largest come first.
    pub top: usize,
    pub below: Vec<usize>,
    /// The sum of `size` over all of them.
    pub size: u64,
    /// The top is exported, so code that was not recorded may call it.
    pub is_exported: bool,
}

/// What the machine code says of the source's functions, each by its index.
struct References {
    reach: Vec<Reach>,
    is_exported: Vec<bool>,
    calls: Vec<(Option<usize>, usize)>,
}

/// In order of reason, and then the largest first.
pub fn groups(recording: &Recording, coverage: &Coverage) -> Vec<Group> {
    let references = References::new(recording, coverage);
    let reason = |function: usize| match references.reach[function] {
        Reach::Never => Reason::Unreferenced,
        Reach::AtStartUp => Reason::StartUp,
        Reach::AnyTime if coverage.functions[function].status == Status::NotRun => Reason::NotRun,
        Reach::AnyTime => Reason::NotSeen,
    };
    let is_unused = Vec::from_iter(coverage.functions.iter().map(|it| !it.status.is_covered()));
    let within_reason = |&(caller, callee): &(Option<usize>, usize)| {
        (caller.filter(|&caller| reason(caller) == reason(callee)), callee)
    };
    let calls = Vec::from_iter(references.calls.iter().map(within_reason));
    let mut by_top = BTreeMap::new();
    for (function, top) in groups::tops(&is_unused, &calls).into_iter().enumerate() {
        let Some(top) = top else { continue };
        let is_exported = references.is_exported[top];
        let new = || Group { reason: reason(top), top, below: Vec::new(), size: 0, is_exported };
        let group = by_top.entry(top).or_insert_with(new);
        group.size += u64::from(size(coverage, function));
        group.below.extend((function != top).then_some(function));
    }
    let mut groups = Vec::from_iter(by_top.into_values());
    for group in &mut groups {
        group.below.sort_by_key(|&function| Reverse(size(coverage, function)));
    }
    groups.sort_by_key(|group| (group.reason, Reverse(group.size)));
    groups
}

/// In lines, or in blocks where most code has no lines.
pub fn size(coverage: &Coverage, function: usize) -> u32 {
    let totals = &coverage.functions[function].totals;
    if coverage.by_lines { totals.lines.total } else { totals.blocks.total }
}

impl References {
    fn new(recording: &Recording, coverage: &Coverage) -> Self {
        let count = coverage.functions.len();
        let mut references = Self {
            reach: vec![Reach::Never; count],
            is_exported: vec![false; count],
            calls: Vec::new(),
        };
        let saw_start_up = recording.runs.iter().any(|run| run.launched);
        for module in &coverage.modules {
            let is_program = recording[module.index].is_program;
            let reachable = Reachable::new(&module.table, &module.proof, is_program, saw_start_up);
            references.add_blocks(module, &reachable);
            references.add_outside_callers(module, is_program);
        }
        references.calls.sort_unstable();
        references.calls.dedup();
        references
    }

    fn add_blocks(&mut self, module: &ModuleCoverage, reachable: &Reachable) {
        let table = &*module.table;
        for block in table.block_ids() {
            let (host, reach) = (table[block].function, reachable.of(block));
            let compiled = module.function_of(host);
            for function in module.functions_at(block) {
                self.reach[function] = self.reach[function].max(reach);
                // The function that it is inlined into stands for its caller.
                if compiled != Some(function) {
                    self.calls.push((compiled, function));
                }
            }
            let others = reach::targets(table, block).map(|to| table[to].function);
            for callee in others.filter(|&it| it != host).filter_map(|it| module.function_of(it)) {
                self.calls.push((module.function_ending(block).or(compiled), callee));
            }
        }
    }

    fn add_outside_callers(&mut self, module: &ModuleCoverage, is_program: bool) {
        for id in (0..module.table.functions.len() as u32).map(FunctionId) {
            let Some(function) = module.function_of(id) else { continue };
            let referrer = module.table.referrer(id);
            self.is_exported[function] |= referrer == Referrer::Export;
            if referrer != Referrer::None && !(referrer == Referrer::Export && is_program) {
                self.calls.push((None, function));
            }
        }
    }
}
