//! Counts the units of `--criteria` that are in scope, once over all copies of a function.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::owners::Owner;
use super::{Coverage, FileCoverage, FunctionCoverage};
use crate::coverage::criteria::Shape;
use crate::coverage::criteria::units::{self, Unit};
use crate::recording::walks::Walked;
use crate::recording::walks::graph::Graph;
use crate::recording::{Criterion, Recording, Totals};

/// The findings of each graph of each function, by its index in `Coverage::functions`.
type Pooled<'a> = BTreeMap<(usize, &'a Graph), Walked>;

impl FunctionCoverage {
    /// The units that are not covered and have a sentence: by criterion, and then by line.
    pub fn gaps(&self) -> Vec<&Unit> {
        let is_gap = |unit: &&Unit| !unit.is_covered && !unit.text.is_empty();
        let mut gaps = Vec::from_iter(self.units.iter().filter(is_gap));
        gaps.sort_by_key(|unit| (unit.criterion, unit.line));
        gaps
    }
}

impl Coverage {
    /// Whether the criterion's units were looked for in some function in scope.
    pub fn has_measured(&self, criterion: Criterion) -> bool {
        use Criterion::*;
        match criterion {
            Lines | Blocks | Branches | Functions => self.totals.blocks.total > 0,
            Decisions | Conditions | Mcdc | Compound => self.asked.conditions,
            Loops => self.asked.loops,
            BasisPaths | AcyclicPaths | Lcsaj => self.asked.paths,
            DuPairs | PUses | CUses | Defs | AllCSomeP | AllPSomeC => self.asked.dataflow,
        }
    }

    pub(super) fn add_criteria(&mut self, recording: &Recording) {
        let mut all = Pooled::new();
        for index in 0..self.modules.len() {
            let own = self.pool(recording, index);
            if self.modules.len() > 1 {
                let totals = self.list_units(&own).into_iter().map(|(.., totals)| totals);
                totals.for_each(|totals| add(&mut self.modules[index].totals, &totals));
            }
            for (key, walked) in own {
                all.entry(key).and_modify(|known| known.absorb(&walked)).or_insert(walked);
            }
        }
        self.asked = all.values().fold(self.asked, |asked, walked| asked.union(walked.asked));
        let listed = self.list_units(&all);
        for ((&(index, graph), walked), (file, units, totals)) in all.iter().zip(listed) {
            let Some(file) = file else { continue };
            let function = &mut self.functions[index];
            let complexity = Shape::new(graph).complexity();
            function.complexity = function.complexity.max(Some(complexity));
            function.units.extend(units);
            function.truth_tables.extend(super::details::truth_tables(graph, walked));
            for sum in [&mut function.totals, &mut self.files[file].totals, &mut self.totals] {
                add(sum, &totals);
            }
            if let [only] = &mut self.modules[..] {
                add(&mut only.totals, &totals);
            }
        }
    }

    fn pool<'a>(&self, recording: &'a Recording, index: usize) -> Pooled<'a> {
        let (module, mut pooled) = (&self.modules[index], Pooled::new());
        let traps = &recording[module.index].traps;
        for ((entry, graph), walked) in traps.walks.iter() {
            let Some(id) = module.table.block_at(*entry).map(|it| module.table[it].function) else {
                continue;
            };
            let function = module.owners.get(&Owner::of_compiled(&module.table, id));
            if let Some(&function) = function.filter(|_| module.selection.functions[id.index()]) {
                let is_partial = walked.is_partial || traps.armed.is_none();
                let walked = Walked { is_partial, ..walked.clone() };
                pooled
                    .entry((function, graph))
                    .and_modify(|it| it.absorb(&walked))
                    .or_insert(walked);
            }
        }
        pooled
    }

    /// For each graph: its file if that is in scope, its units in scope, and their totals.
    fn list_units(&self, pooled: &Pooled) -> Vec<(Option<usize>, Vec<Unit>, Totals)> {
        let list = |(&(_, graph), walked): (&(usize, &Graph), &Walked)| {
            let file = self.file_index(&graph.file);
            let mut units = units::list_walked(graph, walked);
            units.retain(|unit| {
                file.is_some_and(|file| is_in_scope(unit, &self.files[file], self.is_patch))
            });
            let totals = tally(&units, walked.is_partial);
            (file, units, totals)
        };
        pooled.par_iter().map(list).collect()
    }
}

/// A patch has the units of its own lines, and the paths of each function that it touches.
fn is_in_scope(unit: &Unit, file: &FileCoverage, is_patch: bool) -> bool {
    let counts = |line| file.status(line).is_some();
    !is_patch || unit.other_line.is_none_or(|other| counts(other) || counts(unit.line))
}

fn tally(units: &[Unit], is_partial: bool) -> Totals {
    let mut totals = Totals::default();
    for unit in units {
        // The other units need a later hit to be confirmed, which a crash can take away.
        let is_certain = matches!(
            unit.criterion,
            Criterion::Decisions | Criterion::Conditions | Criterion::Mcdc | Criterion::Compound
        );
        let counts = &mut totals[unit.criterion];
        counts.total += 1;
        counts.observed += u32::from(unit.is_covered);
        counts.not_run += u32::from(!unit.is_covered && is_certain && !is_partial);
    }
    totals
}

/// Leaves the other criteria their estimates, which a sum would lose.
fn add(sum: &mut Totals, totals: &Totals) {
    for (criterion, counts) in totals.iter().filter(|(_, counts)| counts.total > 0) {
        sum[criterion] = sum[criterion] + counts;
    }
}
