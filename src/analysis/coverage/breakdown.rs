//! Sorts each module's verdicts into source files and functions.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::branches::{Jump, Position, merge_copies};
use super::functions::{Counted, Functions};
use super::owners::Owner;
use super::tally::{Judge, Tallies, Verdict};
use super::{Coverage, FileCoverage, LineCoverage, ModuleCoverage};
use crate::cfg::{BlockId, FileId, Line, LineId};
use crate::coverage::estimate::RunChances;
use crate::coverage::inference::Proof;
use crate::recording::{ModuleIndex, Recording};
use crate::scope::Selection;

#[derive(Default)]
pub struct Builder<'a> {
    modules: Vec<ModuleCoverage>,
    files: BTreeMap<&'a str, File>,
    functions: Functions<'a>,
    /// Until `finish`, only what no two modules can share: blocks, and branches that have no line.
    sum: Tallies,
    /// Some module has an estimate; some module is known to run and has none.
    estimated: bool,
    unestimated: bool,
}

/// A source file while modules are being added to it. Its lists have each module's part.
#[derive(Default)]
struct File {
    modules: Vec<(ModuleIndex, FileId)>,
    sum: Tallies,
    lines: Vec<(u32, Verdict)>,
    /// By line and function number, the verdict on that function's code for the line.
    function_lines: Vec<((u32, usize), Verdict)>,
    jumps: Vec<Jump>,
    unestimated: bool,
}

/// Goes through the code of one module.
struct ModulePass<'a, 'p> {
    judge: Judge<'a, 'p>,
    functions: &'p mut Functions<'a>,
    /// The module's part of each of its files, by `FileId`.
    files: Vec<File>,
    /// For each line that counts, the declaration of the function whose text holds it.
    declarations: FxHashMap<LineId, Option<Line>>,
    sum: Tallies,
}

impl<'a> Builder<'a> {
    pub fn add(&mut self, recording: &'a Recording, index: ModuleIndex, selection: Selection) {
        let module = &recording[index];
        let Some(table) = &module.table else { return };
        // In order, the search for each fact's block stays in the cache.
        let mut facts = Vec::from_iter(module.facts.iter().copied());
        facts.sort_unstable();
        let mut proof = Proof::new(table, &facts);
        proof.add_traps(table, &module.traps);
        let chances = RunChances::new(module, table, &proof, &selection.blocks, &recording.runs);
        let judge = Judge {
            module: index,
            table,
            selection: &selection,
            proof: &proof,
            chances: chances.as_ref(),
        };

        self.functions.add_blocks(judge);
        let mut pass = ModulePass {
            judge,
            functions: &mut self.functions,
            files: table.files.iter().map(|_| File::default()).collect(),
            declarations: FxHashMap::default(),
            sum: Tallies::default(),
        };
        pass.add_lines();
        pass.add_blocks();
        let ModulePass { files, mut sum, .. } = pass;
        self.sum.blocks += sum.blocks;
        self.sum.branches += sum.branches;

        for ((mut part, path), id) in files.into_iter().zip(&table.files).zip(0..) {
            if part.lines.is_empty() && part.sum.totals(false).blocks.total == 0 {
                continue;
            }
            part.jumps = merge_copies(part.jumps);
            for jump in &mut part.jumps {
                jump.outcomes.iter().for_each(|&(_, verdict)| sum.branches += verdict);
                // From here on, the whole module is one copy.
                jump.copy = (index, None);
            }
            let file = self.files.entry(path).or_default();
            file.modules.push((index, FileId(id)));
            file.unestimated |= chances.is_none();
            file.append(part);
        }
        let owners;
        (sum.functions, owners) = self.functions.end_module(chances.is_some());
        let totals = sum.totals(chances.is_some());
        self.estimated |= chances.is_some();
        self.unestimated |= chances.is_none() && totals.blocks.covered() > 0;
        let table = table.clone();
        self.modules.push(ModuleCoverage { index, table, selection, proof, totals, owners });
    }

    pub fn finish(mut self) -> Coverage {
        let mut coverage = Coverage { modules: self.modules, ..Coverage::default() };
        // For each file: its tallies, and whether it has an estimate.
        let mut sums = Vec::new();
        for (path, mut file) in self.files {
            coverage.files.push(file.count_once(path, &mut self.functions));
            self.sum.lines += file.sum.lines;
            self.sum.branches += file.sum.branches;
            sums.push((file.sum, !file.unestimated));
        }

        let mut indexes = Vec::new();
        for counted in self.functions.finish() {
            let index = coverage.functions.len();
            indexes.push(counted.is_some().then_some(index));
            let Some(Counted { coverage: mut function, place, verdict }) = counted else {
                continue;
            };
            function.place =
                place.and_then(|(path, line)| Some((coverage.file_index(path)?, line)));
            if let Some((file, _)) = function.place {
                coverage.files[file].functions.push(index);
                sums[file].0.functions += verdict;
            }
            self.sum.functions += verdict;
            coverage.functions.push(function);
        }
        for module in &mut coverage.modules {
            module
                .owners
                .retain(|_, number| indexes[*number].map(|index| *number = index).is_some());
        }
        for (file, (sum, is_estimated)) in coverage.files.iter_mut().zip(sums) {
            file.functions.sort_by_key(|&index| coverage.functions[index].place);
            file.totals = sum.totals(is_estimated);
        }
        Coverage { totals: self.sum.totals(self.estimated && !self.unestimated), ..coverage }
    }
}

impl ModulePass<'_, '_> {
    fn add_lines(&mut self) {
        let (judge, mut shares) = (self.judge, Vec::new());
        judge.each_line(|id, blocks| {
            let (line, verdict) = (judge.table[id], judge.any_of(blocks.iter().copied()));
            let file = &mut self.files[line.file.index()];
            self.sum.lines += verdict;
            file.lines.push((line.number, verdict));
            Owner::share_line(judge.table, id, blocks, &mut shares);
            for share in shares.chunk_by(|a, b| a.0 == b.0) {
                let (owner, block) = share[0];
                let function = self.functions.index(judge, owner, block);
                self.functions.note_line(function, judge.place(line));
                let verdict = judge.any_of(share.iter().map(|&(_, block)| block));
                file.function_lines.push(((line.number, function), verdict));
                self.declarations.insert(id, owner.declared(judge.table));
            }
        });
    }

    fn add_blocks(&mut self) {
        let judge = self.judge;
        for function in judge.functions() {
            let start = judge.start(function);
            for block in judge.blocks(function) {
                let verdict = judge.any_of([block]);
                self.sum.blocks += verdict;
                let home = judge.home(block);
                let line = home.map(|line| judge.table[line]).or(start);
                if let Some(line) = line {
                    self.files[line.file.index()].sum.blocks += verdict;
                }
                if judge.outcomes(block).next().is_some() {
                    let owner = home.map_or(Owner::of_compiled(judge.table, function), |home| {
                        Owner::of_line(judge.table, block, home)
                    });
                    self.add_decision(block, owner, line);
                }
            }
        }
    }

    fn add_decision(&mut self, block: BlockId, owner: Owner, line: Option<Line>) {
        let function = self.functions.index(self.judge, owner, block);
        if let Some(line) = line {
            let position = Position { line, owner, declarations: &self.declarations };
            let jump = Jump::new(self.judge, block, position, function);
            self.files[line.file.index()].jumps.push(jump);
        } else {
            for verdict in self.judge.outcomes(block) {
                self.sum.branches += verdict;
                self.functions.tallies(function).branches += verdict;
            }
        }
    }
}

impl File {
    fn append(&mut self, part: Self) {
        self.sum += part.sum;
        self.lines.extend(part.lines);
        self.function_lines.extend(part.function_lines);
        self.jumps.extend(part.jumps);
    }

    /// Tallies each line and decision once, for the file and for its function.
    fn count_once(&mut self, path: &str, functions: &mut Functions) -> FileCoverage {
        let modules = std::mem::take(&mut self.modules);
        let mut coverage = FileCoverage { path: path.into(), modules, ..FileCoverage::default() };
        for (number, verdict) in best_of_each(&mut self.lines) {
            self.sum.lines += verdict;
            coverage.lines.push(LineCoverage { number, status: verdict.status });
        }
        for ((_, function), verdict) in best_of_each(&mut self.function_lines) {
            functions.tallies(function).lines += verdict;
        }
        for jump in merge_copies(std::mem::take(&mut self.jumps)) {
            for &(_, verdict) in &jump.outcomes {
                self.sum.branches += verdict;
                functions.tallies(jump.function).branches += verdict;
            }
            coverage.add_decision(&jump);
        }
        coverage
    }
}

/// Each key once, in order, with the best of its verdicts.
fn best_of_each<Key: Ord + Copy>(
    verdicts: &mut [(Key, Verdict)],
) -> impl Iterator<Item = (Key, Verdict)> {
    verdicts.sort_by_key(|&(key, _)| key);
    verdicts.chunk_by(|a, b| a.0 == b.0).map(|same| {
        let (key, mut best) = same[0];
        same.iter().for_each(|&(_, verdict)| best.keep_best(verdict));
        (key, best)
    })
}
