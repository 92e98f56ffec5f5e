//! Applies a scope to one module's table.

use fixedbitset::FixedBitSet;

use super::{Scope, defaults};
use crate::cfg::{BlockId, FileId, Line, LineId, Table};
use crate::recording::Module;

/// The parts of a table that are in scope, by their ids.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    pub blocks: FixedBitSet,
    /// Only lines that count: those with a statement in a block that is in scope.
    pub lines: FixedBitSet,
    /// Those with a block in scope.
    pub functions: FixedBitSet,
    pub files: FixedBitSet,
}

/// The source files that count when the user names none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sources {
    Own,
    All,
}

impl Scope {
    pub(super) fn select(&self, module: &Module, table: &Table, from: Sources) -> Selection {
        let mut files = bits(table.files.iter().map(|path| self.wants_file(path, from)));
        let lines = match &self.choice.patch {
            Some(patch) => patched_lines(patch, table, &mut files),
            None => bits(table.lines.iter().map(|line| files[line.file.index()])),
        };
        let wants = |line: &LineId| lines[line.index()];
        let wants_lineless = self.wants_lineless(table, from);
        let mut selection = Selection {
            blocks: FixedBitSet::with_capacity(table.blocks.len()),
            lines: FixedBitSet::with_capacity(table.lines.len()),
            functions: FixedBitSet::with_capacity(table.functions.len()),
            files,
        };
        for index in self.named_blocks(module, table).ones() {
            let (block, statements) = (&table.blocks[index], table.statements.get(index));
            let wanted = if block.line.is_some() || !statements.is_empty() {
                block.line.iter().chain(statements).any(wants)
            } else {
                // Code that the compiler gave no line belongs to its function's file.
                let line = table[block.function].line.filter(|_| self.choice.patch.is_none());
                line.as_ref().map_or(wants_lineless, wants)
            };
            if wanted {
                selection.blocks.insert(index);
                selection.functions.insert(block.function.index());
                statements.iter().for_each(|line| selection.lines.insert(line.index()));
            }
        }
        selection.lines.intersect_with(&lines);
        selection
    }

    pub(super) fn wants_file(&self, path: &str, from: Sources) -> bool {
        let included = if self.include.is_empty() {
            // A patch's `src/lib.rs` is never meant for a package's.
            from == Sources::All && self.choice.patch.is_none() || !defaults::is_system_source(path)
        } else {
            self.include.matches(path)
        };
        included && !self.exclude.matches(path)
    }

    /// Whether code that has no source file counts.
    fn wants_lineless(&self, table: &Table, from: Sources) -> bool {
        let included = if self.include.is_empty() {
            from == Sources::All || table.lines.is_empty() || !self.functions.is_empty()
        } else {
            self.include.matches("")
        };
        included && self.choice.patch.is_none() && !self.exclude.matches("")
    }

    /// The blocks that `--function` leaves.
    pub(super) fn named_blocks(&self, module: &Module, table: &Table) -> FixedBitSet {
        let mut blocks = FixedBitSet::with_capacity(table.blocks.len());
        if self.functions.is_empty() {
            blocks.insert_range(..);
            return blocks;
        }
        let named = table.functions.iter().filter(|function| self.wants_function(&function.name));
        blocks.extend(named.flat_map(|function| function.blocks().map(BlockId::index)));
        let inlined = module.inlined.iter().filter(|(name, _)| self.wants_function(name));
        for range in inlined.flat_map(|(_, ranges)| ranges).filter(|range| !range.is_empty()) {
            let first = table.blocks.partition_point(|block| block.end() <= range.start);
            let end = table.blocks.partition_point(|block| block.start < range.end);
            blocks.insert_range(first..end);
        }
        blocks
    }
}

/// The lines that a patch adds or changes. Narrows `files` to those that it touches.
fn patched_lines(
    patch: &[(String, Vec<u32>)],
    table: &Table,
    files: &mut FixedBitSet,
) -> FixedBitSet {
    let mut lines = FixedBitSet::with_capacity(table.lines.len());
    let mut touched = FixedBitSet::with_capacity(table.files.len());
    for (path, numbers) in patch {
        for file in files_named(table, path).into_iter().filter(|file| files[file.index()]) {
            touched.insert(file.index());
            let find = |&number| table.lines.binary_search(&Line { file, number }).ok();
            lines.extend(numbers.iter().filter_map(find));
        }
    }
    *files = touched;
    lines
}

/// The sources that a path from a patch stands for: those where one path ends with the other.
/// Of several, the one nearest the root, since `src/util.c` also ends `vendor/z/src/util.c`.
pub(super) fn files_named(table: &Table, path: &str) -> Vec<FileId> {
    let ends = |long: &str, short: &str| {
        long.strip_suffix(short).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
    };
    let matching = (table.files.iter().zip(0..))
        .filter(|(file, _)| ends(file, path) || ends(path, file.trim_start_matches("./")))
        .map(|(file, id)| {
            let extra = file.matches('/').count().abs_diff(path.matches('/').count());
            ((defaults::is_system_source(file), extra), FileId(id))
        });
    let matching: Vec<_> = matching.collect();
    let best = matching.iter().map(|&(rank, _)| rank).min();
    matching.into_iter().filter(|&(rank, _)| Some(rank) == best).map(|(_, id)| id).collect()
}

fn bits(values: impl ExactSizeIterator<Item = bool>) -> FixedBitSet {
    let mut bits = FixedBitSet::with_capacity(values.len());
    values.enumerate().for_each(|(index, value)| bits.set(index, value));
    bits
}
