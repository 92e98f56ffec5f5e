//! Gives blocks and functions their source lines.

use rustc_hash::FxHashMap;

use crate::binary::{Row, Rows};
use crate::cfg::{FileId, Line, LineId, Lists, Table};

pub fn attach(table: &mut Table, Rows { mut files, rows }: Rows) {
    // Lines are numbered as they are met, then renumbered in sorted order.
    let mut met: FxHashMap<(u32, u32), LineId> = FxHashMap::default();
    let mut id = |row: &Row| {
        let next = LineId(met.len() as u32);
        *met.entry((row.file, row.line)).or_insert(next)
    };
    let mut statements = Lists::default();
    // For each line, the last block that had a statement of it.
    let mut last_block = Vec::new();
    let mut at = 0;
    for (index, block) in table.blocks.iter_mut().enumerate() {
        at += rows[at..].iter().take_while(|row| row.address < block.start).count();
        let inside =
            &rows[at..at + rows[at..].iter().take_while(|row| row.address < block.end()).count()];
        let marked = inside.iter().filter(|row| row.statement && row.line != 0).map(&mut id);
        statements.push(marked.filter(|line| {
            last_block.resize(last_block.len().max(line.index() + 1), None);
            last_block[line.index()].replace(index) != Some(index)
        }));

        // The row in force at the block's start may lie before it.
        let starts_with_row = inside.first().is_some_and(|row| row.address == block.start);
        let before = rows[..at].last().filter(|_| !starts_with_row);
        let in_force = before.into_iter().chain(inside).filter(|row| row.line != 0);
        block.line =
            in_force.clone().rfind(|row| row.address <= block.last_instruction()).map(&mut id);
        let function = &mut table.functions[block.function.index()];
        if function.entry().index() == index {
            function.line = in_force.take(1).last().map(&mut id);
        }
    }
    drop(rows);

    let mut used: Vec<u32> = met.keys().map(|&(file, _)| file).collect();
    used.sort_unstable();
    used.dedup();
    used.sort_unstable_by_key(|&file| &files[file as usize]);
    let file_ids: FxHashMap<u32, FileId> =
        used.iter().zip(0..).map(|(&file, id)| (file, FileId(id))).collect();
    table.files = used.iter().map(|&file| std::mem::take(&mut files[file as usize])).collect();

    let mut sorted: Vec<(Line, LineId)> = met
        .into_iter()
        .map(|((file, number), id)| (Line { file: file_ids[&file], number }, id))
        .collect();
    sorted.sort_unstable();
    let mut renumbered = vec![LineId(0); sorted.len()];
    for (&(_, old), new) in sorted.iter().zip(0..) {
        renumbered[old.index()] = LineId(new);
    }
    table.lines = sorted.into_iter().map(|(line, _)| line).collect();
    let renumber = |line: &LineId| renumbered[line.index()];
    table.statements = statements.iter().map(|lines| lines.iter().map(renumber)).collect();
    let own = table.blocks.iter_mut().map(|block| &mut block.line);
    for line in own.chain(table.functions.iter_mut().map(|function| &mut function.line)) {
        *line = line.as_ref().map(renumber);
    }
}
