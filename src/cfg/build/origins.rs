//! Ties compiled functions and blocks to the functions of the source.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::lines;
use crate::arch::address::ElfAddress;
use crate::binary::DebugInfo;
use crate::cfg::{BlockId, Inlined, Line, Lists, Origins, SourceFunction, SourceFunctionId, Table};

/// Gives the table its lines and origins, whose DWARF is read side by side.
pub fn attach_with_lines(table: &mut Table, debug: &DebugInfo) {
    let ((), copies) = rayon::join(|| lines::attach(table, debug.rows()), || debug.copies());
    if copies.pieces.is_empty() {
        return;
    }
    let pieces = |is_inlined| copies.pieces.iter().filter(move |it| it.is_inlined == is_inlined);
    let name = |origin: usize| copies.functions[origin].name.as_str();
    let compiled = compiled(table, pieces(false).map(|it| (it.function as usize, &it.code)), name);
    let mut is_compiled = vec![false; copies.functions.len()];
    let mut places =
        Vec::from_iter(copies.functions.iter().map(|it| declared(table, it.place.as_ref()?)));
    let mut by_label = FxHashMap::<&str, Vec<Line>>::default();
    for (function, &place) in copies.functions.iter().zip(&places) {
        by_label.entry(&function.label).or_default().extend(place);
    }
    for (function, &origin) in table.functions.iter().zip(&compiled) {
        let Some(origin) = origin else { continue };
        is_compiled[origin] = true;
        // Line tables alone declare nothing, and gcc gives the parts of a coroutine only its name.
        let source = &copies.functions[origin];
        if let (None, Some(start)) = (&source.place, function.line.map(|line| table[line])) {
            let namesakes = by_label[source.label.as_str()].iter().copied();
            let before = namesakes.filter(|line| line.file == start.file && *line <= start).max();
            places[origin].get_or_insert(before.unwrap_or(start));
        }
    }

    let mut functions = Vec::new();
    let mut ids = Vec::with_capacity(places.len());
    for (index, declaration) in copies.functions.iter().enumerate() {
        ids.push(places[index].map(|declared| {
            let name = (!is_compiled[index]).then(|| declaration.name.clone());
            functions.push(SourceFunction { name, declared, label: declaration.label.clone() });
            SourceFunctionId(functions.len() as u32 - 1)
        }));
    }
    let compiled = compiled.into_iter().map(|origin| ids[origin?]).collect();
    let known =
        pieces(true).filter_map(|it| Some((ids[it.function as usize]?, &it.code, it.starts_copy)));
    table.origins = Origins { functions, compiled, inlined: inlined(table, known) };
}

fn declared(table: &Table, (path, number): &(String, u32)) -> Option<Line> {
    Some(Line { file: table.file_id(path)?, number: *number })
}

/// For each compiled function, the source function among `pieces` that has its entry.
fn compiled<'a>(
    table: &Table,
    pieces: impl Iterator<Item = (usize, &'a Range<ElfAddress>)>,
    name: impl Fn(usize) -> &'a str,
) -> Vec<Option<usize>> {
    let mut origins = vec![None; table.functions.len()];
    for (origin, code) in pieces {
        for block in blocks_in(table, code) {
            let id = table[block].function;
            if table[id].entry() != block || table[block].start < code.start {
                continue;
            }
            // Of identical functions that share their code, the one that its symbol names.
            let known = &mut origins[id.index()];
            if known.is_none() || table[id].name == name(origin) {
                *known = Some(origin);
            }
        }
    }
    origins
}

/// Each piece has its function, its code, and whether it starts another copy.
fn inlined<'a>(
    table: &Table,
    pieces: impl Iterator<Item = (SourceFunctionId, &'a Range<ElfAddress>, bool)>,
) -> Lists<Inlined> {
    // Each block and function, with how far a copy reaches into the block, and that copy's number.
    let mut found: Vec<(BlockId, SourceFunctionId, u32, u32)> = Vec::new();
    let mut counts = FxHashMap::<_, u32>::default();
    let mut copy = 0;
    for (function, code, starts_copy) in pieces {
        let mut blocks = blocks_in(table, code).peekable();
        if let Some(&first) = blocks.peek().filter(|_| starts_copy) {
            let count = counts.entry((table[first].function, function)).or_default();
            copy = *count;
            *count += 1;
        }
        found.extend(blocks.map(|id| {
            let block = &table[id];
            let reach = (code.end.min(block.end()) - block.start) as u32;
            (id, function, reach, if block.decides() { copy } else { 0 })
        }));
    }
    found.sort_unstable();

    let mut rest = &found[..];
    let mut lists = Lists::default();
    for block in table.block_ids() {
        let (own, later) = rest.split_at(rest.iter().take_while(|it| it.0 == block).count());
        let last_copies = own.chunk_by(|a, b| a.1 == b.1).filter_map(|same| same.last());
        lists.push(last_copies.map(|&(_, function, _, copy)| Inlined { function, copy }));
        rest = later;
    }
    lists
}

fn blocks_in(table: &Table, code: &Range<ElfAddress>) -> impl Iterator<Item = BlockId> {
    let first = table.blocks.partition_point(|block| block.end() <= code.start);
    let count = table.blocks[first..].iter().take_while(|block| block.start < code.end).count();
    (first as u32..(first + count) as u32).map(BlockId)
}
