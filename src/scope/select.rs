//! Applies a scope to one module's table.

use fixedbitset::FixedBitSet;

use super::Scope;
use super::origin::{self, Origin};
use super::patch::Placement;
use crate::cfg::{BlockId, Line, LineId, Table};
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

impl Selection {
    /// How many of its blocks have no line.
    pub fn lineless(&self, table: &Table) -> usize {
        self.blocks.ones().filter(|&block| is_lineless(table, block)).count()
    }
}

pub(super) fn is_lineless(table: &Table, block: usize) -> bool {
    table.blocks[block].line.is_none() && table.statements.get(block).is_empty()
}

/// What a selection takes from a module, where the user's options leave that open.
#[derive(Clone, Copy)]
pub struct Reach {
    /// The furthest sources that count.
    pub origin: Origin,
    /// Whether code that has no source file counts.
    pub lineless: bool,
}

/// What the selections of all modules have in common.
pub struct Context<'a> {
    pub placement: Option<&'a Placement>,
    /// For each `--include`, the furthest sources that it can match.
    pub include_reach: Vec<Origin>,
}

impl Scope {
    pub(super) fn select(
        &self,
        module: &Module,
        table: &Table,
        reach: Reach,
        context: &Context,
    ) -> Selection {
        let (files, lines) = match context.placement {
            Some(placement) => self.patched_lines(placement, table),
            None => {
                let files = self.wanted_files(table, reach.origin, context);
                let lines = bits(table.lines.iter().map(|line| files[line.file.index()]));
                (files, lines)
            }
        };
        let wants = |line: &LineId| lines[line.index()];
        let wants_lineless = self.wants_lineless(reach);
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

    fn wanted_files(&self, table: &Table, furthest: Origin, context: &Context) -> FixedBitSet {
        bits(table.files.iter().zip(origin::of_sources(table)).map(|(path, origin)| {
            let included = if self.include.is_empty() {
                origin <= furthest
            } else {
                let mut patterns = self.include.iter().zip(&context.include_reach);
                patterns.any(|(pattern, &reach)| origin <= reach && pattern.matches(path))
            };
            included && !self.exclude.matches(path)
        }))
    }

    /// A relative pattern that matches some of the user's own sources is meant for those alone:
    /// `src` is not the `src` of every package. Nor does a name that any project has mean a toolchain.
    pub(super) fn include_reach(&self, modules: &[Module]) -> Vec<Origin> {
        let matches_own = |pattern: &super::Patterns| {
            let tables = modules.iter().filter_map(|module| module.table.as_deref());
            let mut files = tables.flat_map(|it| it.files.iter().zip(origin::of_sources(it)));
            files.any(|(path, origin)| origin == Origin::Own && pattern.matches(path))
        };
        let reach = |(text, pattern): (&String, _)| {
            let name = text.trim_matches(['*', '/', '.']);
            if text.starts_with('/') || name.is_empty() {
                Origin::Toolchain
            } else if matches_own(pattern) {
                Origin::Own
            } else if matches!(name, "src" | "include" | "lib") {
                Origin::Package
            } else {
                Origin::Toolchain
            }
        };
        self.choice.include.iter().zip(&self.include).map(reach).collect()
    }

    /// Whether `--include` and `--exclude` leave the file.
    pub(super) fn names_file(&self, path: &str) -> bool {
        let included = self.include.is_empty() || self.include.iter().any(|it| it.matches(path));
        included && !self.exclude.matches(path)
    }

    fn wants_lineless(&self, reach: Reach) -> bool {
        let by_default = reach.lineless || !self.functions.is_empty();
        (by_default || !self.include.is_empty())
            && self.choice.patch.is_none()
            && self.names_file("")
    }

    /// The files that the patch touches, and the lines that it adds or changes.
    fn patched_lines(&self, placement: &Placement, table: &Table) -> (FixedBitSet, FixedBitSet) {
        let mut files = FixedBitSet::with_capacity(table.files.len());
        let mut lines = FixedBitSet::with_capacity(table.lines.len());
        for (path, numbers) in self.choice.patch.iter().flatten() {
            let placed = placement.files.get(path).filter(|it| self.names_file(&it.build_path));
            let Some(file) = placed.and_then(|it| table.file_id(&it.build_path)) else {
                continue;
            };
            files.insert(file.index());
            let find = |&number| table.lines.binary_search(&Line { file, number }).ok();
            lines.extend(numbers.iter().filter_map(find));
        }
        (files, lines)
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

fn bits(values: impl ExactSizeIterator<Item = bool>) -> FixedBitSet {
    let mut bits = FixedBitSet::with_capacity(values.len());
    values.enumerate().for_each(|(index, value)| bits.set(index, value));
    bits
}
