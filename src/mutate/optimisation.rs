//! Tells from machine code which sources were optimised. Debug info with only lines does not say.

use std::collections::{BTreeMap, BTreeSet};

use crate::arch::rewrite::{self, Operation};
use crate::binary::Binary;
use crate::cfg::{BlockId, Exit, FileId, Function, Table};
use crate::scope::Selection;

/// Code is taken for optimised if more than this share of its branches lead to a block that
/// inherits registers. The share is near 0 without optimisation, and above a half with it.
const INHERITING_SHARE: f64 = 0.15;

/// Signs of optimisation in some functions.
#[derive(Clone, Copy, Default)]
struct Signs {
    branch_targets: usize,
    inheriting: usize,
    /// Unoptimised code begins by storing its arguments.
    uses_stack: bool,
    has_arguments: bool,
}

/// Those of `files` whose code in this module is optimised. One that has too little code to tell
/// is taken to be built like the rest of the user's code, which `own_code` gives.
pub fn optimised_files(
    binary: &Binary,
    table: &Table,
    files: &BTreeSet<FileId>,
    own_code: impl Fn() -> Selection,
) -> BTreeSet<FileId> {
    let mut signs = BTreeMap::<FileId, Signs>::new();
    for function in &table.functions {
        let lines = function.blocks().flat_map(|block| table.statements.get(block.index()));
        let held = lines.map(|&line| table[line].file).filter(|file| files.contains(file));
        let mut found = None;
        for file in BTreeSet::from_iter(held) {
            let found = *found.get_or_insert_with(|| Signs::of(binary, table, function));
            signs.entry(file).and_modify(|signs| *signs = signs.and(found)).or_insert(found);
        }
    }
    let is_rest_optimised = std::cell::LazyCell::new(|| {
        let functions = own_code().functions;
        let signs = functions.ones().map(|it| Signs::of(binary, table, &table.functions[it]));
        signs.fold(Signs::default(), Signs::and).show_optimisation() == Some(true)
    });
    signs.retain(|_, signs| signs.show_optimisation().unwrap_or_else(|| *is_rest_optimised));
    signs.into_keys().collect()
}

impl Signs {
    fn of(binary: &Binary, table: &Table, function: &Function) -> Self {
        let code = |block: BlockId| {
            let (start, size) = (table[block].start, table[block].size as usize);
            rewrite::operations(binary.bytes_at(start).get(..size).unwrap_or_default(), start)
        };
        let branches = function.blocks().filter(|&it| matches!(table[it].exit, Exit::Branch(_)));
        let targets = branches.flat_map(|block| table.successors.get(block.index())).flatten();
        let inherits = Vec::from_iter(targets.map(|&it| rewrite::inherits_registers(&code(it))));
        let entry = code(function.entry());
        Self {
            branch_targets: inherits.len(),
            inheriting: inherits.iter().filter(|&&inherits| inherits).count(),
            uses_stack: entry.iter().any(Operation::is_store_to_stack),
            has_arguments: rewrite::inherits_registers(&entry),
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            branch_targets: self.branch_targets + other.branch_targets,
            inheriting: self.inheriting + other.inheriting,
            uses_stack: self.uses_stack || other.uses_stack,
            has_arguments: self.has_arguments || other.has_arguments,
        }
    }

    /// `None` for code without branches, arguments or variables, which looks alike either way.
    fn show_optimisation(self) -> Option<bool> {
        match self.branch_targets {
            0 if self.uses_stack => Some(false),
            0 => self.has_arguments.then_some(true),
            targets => Some(self.inheriting as f64 > INHERITING_SHARE * targets as f64),
        }
    }
}
