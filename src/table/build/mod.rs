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

use super::{BlockId, Entrance, Exit, Function, Lists, Table};
use crate::address::ElfAddress;
use crate::binary::{DebugInfo, demangle};
use blocks::{Cut, Cutter};
use program::Program;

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
    let cuts: Vec<Cut> =
        (0..program.parts.len()).into_par_iter().map(|part| cutter.cut(part)).collect();
    let unsure = cutter.into_unsure();

    let mut table = Table::default();
    let mut ranges = Vec::with_capacity(cuts.len());
    table.blocks.reserve_exact(cuts.iter().map(|cut| cut.blocks.len()).sum());
    for cut in &cuts {
        let first = table.blocks.len() as u32;
        table.blocks.extend(&cut.blocks);
        ranges.push(first..table.blocks.len() as u32);
    }
    let function = |(unit, unsure): (&Vec<usize>, bool)| Function {
        name: program.parts[unit[0]]
            .symbol
            .map_or_else(|| debug.locate(program.parts[unit[0]].range.start).function, demangle),
        parts: unit.iter().map(|&part| ranges[part].clone()).collect(),
        line: None,
        unsure,
    };
    table.functions = program.units.par_iter().zip(unsure).map(function).collect();
    let computed: Vec<bool> = (program.units.iter())
        .map(|unit| unit.iter().any(|&part| cuts[part].has_pointer_jump))
        .collect();
    drop(program);
    link(&mut table, cuts, &ranges);
    adopt_orphans(&mut table, &computed);
    table
}

/// Turns the addresses that blocks lead to into block ids.
fn link(table: &mut Table, cuts: Vec<Cut>, ranges: &[std::ops::Range<u32>]) {
    let (mut successors, mut mentions) = (Lists::default(), Lists::default());
    let mut callees = Vec::new();
    for (cut, range) in cuts.into_iter().zip(ranges) {
        let starting_at = |address: ElfAddress| {
            let near = cut.blocks.binary_search_by_key(&address, |block| block.start).ok();
            near.map(|index| BlockId(range.start + index as u32))
                .or_else(|| table.block_at(address).filter(|&block| table[block].start == address))
        };
        for targets in cut.successors.iter() {
            successors.push(targets.iter().map(|target| starting_at((*target)?)));
        }
        for targets in cut.mentions.iter() {
            mentions.push(targets.iter().filter_map(|&target| starting_at(target)));
        }
        callees.extend(
            cut.callees.iter().map(|&(block, callee)| (range.start + block, starting_at(callee))),
        );
    }
    for (block, callee) in callees {
        table.blocks[block as usize].exit = Exit::Call(callee);
    }
    (table.successors, table.mentions) = (successors, mentions);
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
