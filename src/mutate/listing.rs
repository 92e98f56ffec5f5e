//! Lists the mutants of one module, by laying its machine code beside its sources.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Mutant;
use super::operators::{self, Change, Compiled, Ending, Offer, Placed};
use super::syntax::{Language, Syntax};
use crate::arch::address::ElfAddress;
use crate::arch::rewrite::{self, Condition, Operation, Rewrite};
use crate::binary::{Binary, Locator};
use crate::cfg::{BlockId, Exit, FileId, Function, Line, Table};
use crate::scope::Selection;

/// What a mutant does to one module.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Patch {
    pub rewrites: Vec<Rewrite>,
    /// One address for each copy. The mutant has no effect unless one of them runs.
    pub entries: Vec<ElfAddress>,
}

pub struct Lister<'a> {
    pub binary: &'a Binary,
    pub table: &'a Table,
    pub selection: &'a Selection,
    /// The sources that are to be mutated.
    pub files: FxHashMap<FileId, &'a Syntax>,
    /// Those of them whose code is optimised.
    pub optimised: BTreeSet<FileId>,
    pub locator: Locator,
}

/// The file, line and column of each stretch of a function's code, in order of address.
type Positions = Vec<(Range<ElfAddress>, Option<(FileId, u32, u32)>)>;
/// A file, and the index of a clause in it.
type ClauseId = (FileId, usize);

impl Lister<'_> {
    pub fn list<'f>(
        &self,
        functions: impl Iterator<Item = &'f Function>,
    ) -> FxHashMap<Mutant, Patch> {
        let mut copies = BTreeMap::<ClauseId, Vec<Vec<Offer>>>::new();
        for function in functions {
            for (clause, offers) in self.offers(function) {
                copies.entry(clause).or_default().push(offers);
            }
        }
        let mut patches = FxHashMap::default();
        for (&(file, _), copies) in &copies {
            for (change, _) in &copies[0] {
                if let Some(patch) = self.patch(file, change, copies) {
                    let mutant = Mutant { path: self.table[file].clone(), change: change.clone() };
                    patches.insert(mutant, patch);
                }
            }
        }
        patches
    }

    /// `None` unless the change is in scope and can be made to every copy.
    fn patch(&self, file: FileId, change: &Change, copies: &[Vec<Offer>]) -> Option<Patch> {
        let mut patch = Patch::default();
        for offers in copies {
            let (_, rewrites) = offers.iter().find(|(offered, _)| offered == change)?;
            patch.entries.push(rewrites[0].address);
            patch.rewrites.extend_from_slice(rewrites);
        }
        let is_in_scope = |number| {
            let line = self.table.lines.binary_search(&Line { file, number });
            line.is_ok_and(|line| self.selection.lines[line])
        };
        (change.start.line..=change.end.line).any(is_in_scope).then_some(patch)
    }

    fn offers(&self, function: &Function) -> Vec<(ClauseId, Vec<Offer>)> {
        let blocks = &self.table.blocks;
        let ranges = function.parts.iter();
        let ranges =
            ranges.map(|it| blocks[it.start as usize].start..blocks[it.end as usize - 1].end());
        let positions = self.positions(ranges.clone());
        let code = Vec::from_iter(ranges.flat_map(|range| self.decode(range)));
        let conditions = rewrite::conditions(&code);
        let checks = conditions.iter().filter(|it| self.is_check(it, &positions));
        let checks: FxHashMap<_, _> = checks.map(|check| (check.address(), check)).collect();

        let place = |address| {
            let (file, line, column) = position_of(&positions, address)?;
            let clause = self.files.get(&file)?.clause_at(line, column)?;
            let block = self.table.block_at(address)?;
            let ending = match checks.get(&self.table[block].last_instruction()) {
                Some(check) => Ending::Check(check),
                None if self.is_dead_end(block) => Ending::DeadEnd,
                None => Ending::Ordinary,
            };
            Some(((file, clause), (line, column), ending))
        };
        let mut clauses = BTreeMap::<ClauseId, Compiled>::new();
        for code in &code {
            if let Some((clause, source, ending)) = place(code.address()) {
                clauses.entry(clause).or_default().operations.push(Placed { code, source, ending });
            }
        }
        for code in &conditions {
            let is_own = !code.is_overflow() && !checks.contains_key(&code.address());
            if let Some((clause, source, ending)) =
                place(code.comparison().address()).filter(|_| is_own)
            {
                clauses.entry(clause).or_default().conditions.push(Placed { code, source, ending });
            }
        }
        let offers = |((file, index), compiled): (ClauseId, Compiled)| {
            let clause = self.files[&file].clause(index);
            ((file, index), operators::offers(clause, &compiled, self.optimised.contains(&file)))
        };
        clauses.into_iter().map(offers).collect()
    }

    /// rustc's checks lead to a panic that has the same position as they do.
    fn is_check(&self, condition: &Condition, positions: &Positions) -> bool {
        let table = self.table;
        let position = position_of(positions, condition.address());
        let syntax = position.and_then(|(file, ..)| self.files.get(&file));
        let block = table.block_at(condition.address()).filter(|_| condition.is_jump());
        let (Some(block), Some(Language::Rust)) = (block, syntax.map(|it| it.language)) else {
            return false;
        };
        let past_jump = |&next: &BlockId| match table.successors.get(next.index()) {
            &[Some(target)]
                if table[next].size == u32::from(table[next].last)
                    && table[next].exit == Exit::Next =>
            {
                target
            }
            _ => next,
        };
        table.successors.get(block.index()).iter().flatten().map(past_jump).any(|next| {
            self.is_dead_end(next)
                && position_of(positions, table[next].last_instruction()) == position
        })
    }

    fn is_dead_end(&self, block: BlockId) -> bool {
        matches!(self.table[block].exit, Exit::Call(_))
            && self.table.successors.get(block.index()).is_empty()
    }

    fn positions(&self, ranges: impl Iterator<Item = Range<ElfAddress>>) -> Positions {
        let found = ranges.flat_map(|range| self.locator.columns(range));
        let mut positions = Vec::from_iter(found.map(|(range, path, line, column)| {
            (range, self.table.file_id(&path).map(|file| (file, line, column)))
        }));
        positions.sort_by_key(|(range, _)| range.start);
        positions
    }

    fn decode(&self, range: Range<ElfAddress>) -> Vec<Operation<'_>> {
        let bytes = self.binary.bytes_at(range.start).get(..(range.end - range.start) as usize);
        rewrite::operations(bytes.unwrap_or_default(), range.start)
    }
}

fn position_of(positions: &Positions, address: ElfAddress) -> Option<(FileId, u32, u32)> {
    let started = positions.partition_point(|(range, _)| range.start <= address);
    positions[..started].last().filter(|(range, _)| address < range.end)?.1
}
