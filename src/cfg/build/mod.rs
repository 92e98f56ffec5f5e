//! Builds a module's `Table` from its machine code, symbols and line rows.
//!
//! A missing edge would make inference wrong, while an extra way into a block only costs recall.
//! So whatever is in doubt becomes a `Side` entrance, or makes its function `unsure`.

mod blocks;
mod dispatch;
mod lines;
mod linker;
mod links;
mod origins;
mod pads;
mod program;
mod returns;
#[cfg(test)]
mod tests;

use rayon::prelude::*;

use super::{Entrance, Exit, Function, Table};
use crate::binary::{DebugInfo, demangle};
use blocks::{Cut, Cutter};
use linker::Linker;
use program::Program;

/// How many parts are cut at one time.
const BATCH: usize = 1024;

pub fn build(debug: &DebugInfo) -> Table {
    let mut table = graph(debug);
    // Parts of the file could not be read, so edges may be missing.
    if !debug.binary().is_intact() {
        return Table::default();
    }
    origins::attach_with_lines(&mut table, debug);
    table
}

fn graph(debug: &DebugInfo) -> Table {
    let program = Program::read(debug);
    let cutter = Cutter::new(&program);
    let mut linker = Linker::default();
    let mut has_pointer_jump = vec![false; program.units.len()];
    let mut ranges = Vec::with_capacity(program.parts.len());
    for parts in program.parts.chunks(BATCH) {
        let cuts: Vec<Cut> = parts.par_iter().map(|part| cutter.cut(part)).collect();
        for (cut, part) in cuts.into_iter().zip(parts) {
            has_pointer_jump[part.unit] |= cut.has_pointer_jump;
            ranges.push(linker.add(cut));
        }
    }
    let mut table = linker.finish();
    let function = |(unit, unsure): (&Vec<usize>, bool)| {
        let first = &program.parts[unit[0]];
        Function {
            name: first.symbol.map_or_else(|| debug.locate(first.range.start).function, demangle),
            parts: unit.iter().map(|&part| ranges[part].clone()).collect(),
            line: None,
            unsure,
        }
    };
    table.functions = program.units.par_iter().zip(cutter.into_unsure()).map(function).collect();
    table.referrers =
        (0..program.units.len()).map(|unit| program.links.referrer(program.entry(unit))).collect();
    adopt_orphans(&mut table, &has_pointer_jump);
    table
}

/// Gives an entrance to code that nothing leads to. Such code in a function that also jumps
/// through a pointer suggests that the jump has targets which were not found.
fn adopt_orphans(table: &mut Table, has_pointer_jump: &[bool]) {
    let mut reached = vec![false; table.blocks.len()];
    let mut pending = Vec::new();
    let entrances = table.block_ids().filter(|&block| table[block].entrance != Entrance::None);
    for root in Vec::from_iter(entrances).into_iter().chain(table.block_ids()) {
        if table[root].entrance == Entrance::None && !reached[root.index()] {
            table.blocks[root.index()].entrance = Entrance::Side;
            let function = table[root].function.index();
            let after_call = root.index().checked_sub(1).map(|before| table.blocks[before].exit);
            table.functions[function].unsure |=
                has_pointer_jump[function] && !matches!(after_call, Some(Exit::Call(_)));
        }
        pending.push(root);
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut reached[block.index()], true) {
                pending.extend(table.successors.get(block.index()).iter().flatten());
            }
        }
    }
}
