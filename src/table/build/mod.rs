//! Builds a module's `Table` from its machine code, symbols and line rows.
//!
//! A missing edge would make inference wrong, while an extra way into a block only costs recall.
//! So whatever is in doubt becomes a `Side` entrance, or makes its function `unsure`.

mod blocks;
mod dispatch;
mod lines;
mod links;
mod pads;
mod program;
mod returns;

use rayon::prelude::*;

use super::{Block, BlockId, Entrance, Exit, Function, Table};
use crate::address::ElfAddress;
use crate::binary::{DebugInfo, demangle};
use blocks::{Cut, Cutter};
use program::Program;

/// How many parts are cut at one time.
const BATCH: usize = 1024;

pub fn build(debug: &DebugInfo) -> Table {
    let mut table = graph(debug);
    // Parts of the file could not be read, so edges may be missing.
    if !debug.binary().is_intact() {
        return Table::default();
    }
    lines::attach(&mut table, debug.rows());
    table
}

fn graph(debug: &DebugInfo) -> Table {
    let program = Program::read(debug);
    let cutter = Cutter::new(&program);
    let cut =
        |parts: &[usize]| parts.par_iter().map(|&part| cutter.cut(part)).collect::<Vec<Cut>>();
    let parts: Vec<usize> = (0..program.parts.len()).collect();

    // Edges need the ids of later blocks. Cutting each part twice takes far less memory than keeping it.
    let (mut table, mut ranges) = (Table::default(), Vec::with_capacity(parts.len()));
    for cut in parts.chunks(BATCH).flat_map(cut) {
        let first = table.blocks.len() as u32;
        table.blocks.extend(&cut.blocks);
        ranges.push(first..table.blocks.len() as u32);
    }
    table.blocks.shrink_to_fit();
    let mut has_pointer_jump = vec![false; program.units.len()];
    for ((cut, range), part) in parts.chunks(BATCH).flat_map(cut).zip(&ranges).zip(&program.parts) {
        link(&mut table, &cut, range.start);
        has_pointer_jump[part.unit] |= cut.has_pointer_jump;
    }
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
    adopt_orphans(&mut table, &has_pointer_jump);
    table
}

/// Turns the addresses that a part's blocks lead to into block ids. `first` is its first block's.
fn link(table: &mut Table, cut: &Cut, first: u32) {
    let Table { blocks, successors, mentions, .. } = table;
    let starting_at = |blocks: &[Block], address: ElfAddress| {
        let find =
            |blocks: &[Block]| blocks.binary_search_by_key(&address, |block| block.start).ok();
        find(&cut.blocks)
            .map(|near| first + near as u32)
            .or_else(|| Some(find(blocks)? as u32))
            .map(BlockId)
    };
    for targets in cut.successors.iter() {
        successors.push(targets.iter().map(|target| starting_at(blocks, (*target)?)));
    }
    for targets in cut.mentions.iter() {
        mentions.push(targets.iter().filter_map(|&target| starting_at(blocks, target)));
    }
    for &(block, callee) in &cut.callees {
        blocks[(first + block) as usize].exit = Exit::Call(starting_at(blocks, callee));
    }
}

/// Gives an entrance to code that nothing leads to. Such code in a function that also jumps
/// through a pointer suggests that the jump has targets which were not found.
fn adopt_orphans(table: &mut Table, has_pointer_jump: &[bool]) {
    let mut reached = vec![false; table.blocks.len()];
    let mut pending = Vec::new();
    let (entrances, others): (Vec<_>, Vec<_>) =
        table.block_ids().partition(|&block| table[block].entrance != Entrance::None);
    for root in entrances.into_iter().chain(others) {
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
