//! Sorts each module's verdicts into functions and source files.

use std::collections::BTreeMap;

use super::tally::{Judge, Tallies, Tally, Verdict};
use super::{Coverage, Decision, FileCoverage, FunctionCoverage, LineCoverage, ModuleCoverage};
use crate::cfg::{BlockId, FileId, FunctionId, Line};
use crate::coverage::estimate::Odds;
use crate::coverage::inference::Proof;
use crate::recording::{ModuleIndex, Recording};
use crate::scope::Selection;

#[derive(Default)]
pub struct Builder {
    coverage: Coverage,
    files: BTreeMap<String, File>,
    sum: Tallies,
    /// Some module has an estimate; some module is known to run and has none.
    estimated: bool,
    unestimated: bool,
}

/// A source file while modules are being added to it.
#[derive(Default)]
struct File {
    coverage: FileCoverage,
    /// Lines are tallied at the end, as several modules may have the same one.
    sum: Tallies,
    lines: Vec<(u32, Verdict)>,
    /// Each function's line and index.
    functions: Vec<(u32, usize)>,
    unestimated: bool,
}

impl Builder {
    pub fn add(&mut self, recording: &Recording, index: ModuleIndex, selection: Selection) {
        let module = &recording[index];
        let Some(table) = module.table.clone() else { return };
        // In order, the search for each fact's block stays in the cache.
        let mut facts = Vec::from_iter(module.facts.iter().copied());
        facts.sort_unstable();
        let proof = Proof::new(&table, &facts);
        let odds = Odds::new(module, &table, &proof, &selection.blocks, &recording.runs);
        let judge =
            Judge { table: &table, selection: &selection, proof: &proof, odds: odds.as_ref() };
        let take = |path| self.files.remove(path).unwrap_or_default();
        let mut files: Vec<File> = table.files.iter().map(take).collect();
        let before: Vec<_> = files.iter().map(File::size).collect();

        let mut sum = Tallies::default();
        let mut lines = vec![Tally::default(); table.functions.len()];
        judge.each_line(|line, blocks| {
            let verdict = judge.any_of(blocks.iter().copied());
            sum.lines += verdict;
            files[table[line].file.index()].lines.push((table[line].number, verdict));
            for run in blocks.chunk_by(|&a, &b| table[a].function == table[b].function) {
                let own = if run == blocks { verdict } else { judge.any_of(run.iter().copied()) };
                lines[table[run[0]].function.index()] += own;
            }
        });
        for id in judge.functions() {
            sum += self.add_function(judge, index, id, lines[id.index()], &mut files);
        }

        for (id, (mut file, size)) in files.into_iter().zip(before).enumerate() {
            if file.size() != size {
                file.coverage.modules.push((index, FileId(id as u32)));
                file.unestimated |= odds.is_none();
            }
            if !file.coverage.modules.is_empty() {
                self.files.insert(table.files[id].clone(), file);
            }
        }
        let totals = sum.totals(odds.is_some());
        self.sum += sum;
        self.estimated |= odds.is_some();
        self.unestimated |= odds.is_none() && totals.blocks.covered() > 0;
        self.coverage.modules.push(ModuleCoverage { index, table, selection, proof, totals });
    }

    /// Returns the function's tallies, but for its lines, which it may share with others.
    fn add_function(
        &mut self,
        judge: Judge,
        module: ModuleIndex,
        id: FunctionId,
        lines: Tally,
        files: &mut [File],
    ) -> Tallies {
        let function = &judge.table[id];
        let start = function.line.map(|line| judge.table[line]);
        let start = start.filter(|line| judge.selection.files[line.file.index()]);
        let start = start.or_else(|| judge.blocks(id).find_map(|block| home(judge, block)));
        let mut sum = Tallies::default();
        for block in judge.blocks(id) {
            let verdict = judge.any_of([block]);
            sum.blocks += verdict;
            judge.outcomes(block).for_each(|outcome| sum.branches += outcome);
            if let Some(line) = home(judge, block).or(start) {
                files[line.file.index()].add_block(judge, module, block, line.number, verdict);
            }
        }
        let verdict = judge.any_of(function.blocks());
        sum.functions += verdict;
        if let Some(line) = start {
            let file = &mut files[line.file.index()];
            file.sum.functions += verdict;
            file.functions.push((line.number, self.coverage.functions.len()));
        }
        let totals = Tallies { lines, ..sum }.totals(judge.odds.is_some());
        let status = verdict.status;
        self.coverage.functions.push(FunctionCoverage { module, id, status, place: None, totals });
        sum
    }

    pub fn finish(mut self) -> Coverage {
        self.sum.lines = Tally::default();
        for (index, (path, mut file)) in self.files.into_iter().enumerate() {
            file.lines.sort_by_key(|&(number, _)| number);
            for same in file.lines.chunk_by(|a, b| a.0 == b.0) {
                let best = same.iter().max_by_key(|(_, verdict)| verdict.status);
                let &(number, verdict) = best.unwrap_or(&same[0]);
                file.sum.lines += verdict;
                file.coverage.lines.push(LineCoverage { number, status: verdict.status });
            }
            self.sum.lines += file.sum.lines;
            file.functions.sort_unstable();
            for (line, function) in file.functions {
                self.coverage.functions[function].place = Some((index, line));
                file.coverage.functions.push(function);
            }
            file.coverage.decisions.sort_by_key(|at| (at.line, at.module, at.block));
            let totals = file.sum.totals(!file.unestimated);
            self.coverage.files.push(FileCoverage { path, totals, ..file.coverage });
        }
        Coverage { totals: self.sum.totals(self.estimated && !self.unestimated), ..self.coverage }
    }
}

impl File {
    /// Changes with whatever is added.
    fn size(&self) -> (usize, usize, u32) {
        (self.lines.len(), self.functions.len(), self.sum.totals(false).blocks.total)
    }

    fn add_block(
        &mut self,
        judge: Judge,
        module: ModuleIndex,
        block: BlockId,
        line: u32,
        verdict: Verdict,
    ) {
        self.sum.blocks += verdict;
        let FileCoverage { outcomes, decisions, .. } = &mut self.coverage;
        let start = outcomes.len() as u32;
        for outcome in judge.outcomes(block) {
            self.sum.branches += outcome;
            outcomes.push(outcome.status);
        }
        let outcomes = start..outcomes.len() as u32;
        if !outcomes.is_empty() {
            decisions.push(Decision { line, module, block, status: verdict.status, outcomes });
        }
    }
}

/// The line under which a block and its decision are shown: its own if that counts, else its last
/// statement that does, as when it ends in code inlined from a system header.
fn home(judge: Judge, block: BlockId) -> Option<Line> {
    let Judge { table, selection, .. } = judge;
    let own = table[block].line.filter(|&line| selection.files[table[line].file.index()]);
    let counted = own.filter(|line| selection.lines[line.index()]);
    counted.or_else(|| judge.statements(block).last()).or(own).map(|line| table[line])
}
