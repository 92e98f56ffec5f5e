//! Every row of every line table. addr2line keeps one row for an address, which coverage cannot use.

use std::ops::Range;

use gimli::{UnitHeader, UnitType};
use indexmap::IndexSet;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Dwarf, Reader, Units, paths};
use crate::arch::address::ElfAddress;
use crate::binary::{Binary, DebugInfo};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Rows {
    /// Normalised, each once.
    pub files: Vec<String>,
    /// By address. Rows of one address are in program order, after the row that ends a sequence there.
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    pub address: ElfAddress,
    /// An index into `Rows::files`, unless `line` is 0.
    pub file: u32,
    /// 0 for code without a line, and at the end of a sequence.
    pub line: u32,
    pub statement: bool,
}

/// The line table of one unit.
#[derive(Default)]
struct Program {
    files: Vec<String>,
    sequences: Vec<Sequence>,
}

struct Sequence {
    code: Range<ElfAddress>,
    rows: Box<[Packed]>,
}

/// A row in half the space, for the time that all of them exist twice.
#[derive(Clone, Copy)]
struct Packed {
    /// From the start of the sequence.
    offset: u32,
    /// An index into `Program::files`, doubled, plus 1 for a statement.
    file_and_statement: u32,
    line: u32,
}

pub fn rows(units: &Units, debug: &DebugInfo) -> Rows {
    let index = units.index();
    let read = |(header, _): &(_, _)| read_program(&units.dwarf, header, debug.binary()).ok();
    let programs: Vec<_> = index.units.par_iter().with_max_len(1).map(read).collect();
    let damaged = programs.iter().filter(|program| program.is_none()).count();
    if damaged > 0 {
        debug.note_damage(&format!(
            "{damaged} of {} compilation units have no lines",
            programs.len()
        ));
    }
    if index.is_cut {
        debug.note_damage(&format!(
            "only its first {} compilation units can be found",
            programs.len()
        ));
    }
    let (rows, folded) = merge(programs.into_iter().flatten());
    if folded > 0 {
        debug.note_folding(folded);
    }
    rows
}

fn read_program(
    dwarf: &Dwarf,
    header: &UnitHeader<Reader>,
    binary: &Binary,
) -> gimli::Result<Program> {
    let mut program = Program::default();
    if matches!(header.type_(), UnitType::Type { .. } | UnitType::SplitType { .. }) {
        return Ok(program);
    }
    let mut unit = dwarf.unit(header.clone())?;
    // A partial unit only borrows the table of a real one, for its list of files.
    let is_partial = unit.entry(header.root_offset())?.tag() == gimli::DW_TAG_partial_unit;
    let Some(source) = unit.line_program.take().filter(|_| !is_partial) else { return Ok(program) };

    let mut files = FxHashMap::default();
    let mut source = source.rows();
    let (mut start, mut rows) = (None, Vec::<Packed>::new());
    while let Some((header, row)) = source.next_row()? {
        let address = ElfAddress(row.address());
        let code = *start.get_or_insert(address)..address;
        let offset = (code.end - code.start).min(u32::MAX.into()) as u32;
        if row.end_sequence() {
            if offset < u32::MAX && binary.is_code(&code) {
                // The end is exclusive: a row there would claim the code that follows.
                let inside = rows.partition_point(|row| row.offset < offset);
                program.sequences.push(Sequence { code, rows: rows[..inside].into() });
            }
            start = None;
            rows.clear();
            continue;
        }
        let file = *files.entry(row.file_index()).or_insert_with(|| {
            program.files.push(paths::file_path(unit.unit_ref(dwarf), header, row.file_index())?);
            Some(program.files.len() as u32 - 1)
        });
        let line = row.line().and_then(|line| u32::try_from(line.get()).ok());
        let (file, line) = file.zip(line).unwrap_or_default();
        let statement = row.is_stmt() && line != 0;
        // Many rows change only the column.
        let repeats = |last: &Packed| (last.file_and_statement >> 1, last.line) == (file, line);
        if statement || !rows.last().is_some_and(repeats) {
            rows.push(Packed {
                offset,
                file_and_statement: file << 1 | u32::from(statement),
                line,
            });
        }
    }
    Ok(program)
}

/// Also returns how many functions lost their rows because the linker folded them into one.
fn merge(programs: impl Iterator<Item = Program>) -> (Rows, usize) {
    let mut files = IndexSet::<_, FxBuildHasher>::default();
    let (mut numberings, mut sequences) = (Vec::new(), Vec::new());
    for (index, program) in programs.enumerate() {
        let numbers = program.files.into_iter().map(|file| files.insert_full(file).0 as u32);
        numberings.push(numbers.collect::<Vec<_>>());
        sequences.extend(program.sequences.into_iter().map(|sequence| (sequence, index)));
    }
    sequences.sort_by_key(|(sequence, _)| sequence.code.start);

    let count = sequences.iter().map(|(sequence, _)| sequence.rows.len() + 1).sum();
    let mut rows = Vec::with_capacity(count);
    let mut sequences = sequences.into_iter().peekable();
    let mut folded = 0;
    while let Some((first, program)) = sequences.next() {
        let (run, mut end) = (rows.len(), first.code.end);
        rows.extend(first.unpack(&numberings[program]));
        // Sequences overlap where the linker kept one copy of code that several units or functions had.
        let alone = rows.len();
        // Copies of one source function start on one line. Folded functions do not.
        let start = |row: Row| (row.file, row.line);
        let own_start = rows.get(run).copied().map(start);
        let mut strangers = 0;
        while let Some((next, program)) = sequences.next_if(|(next, _)| next.code.start < end) {
            end = end.max(next.code.end);
            if !next.unpack(&numberings[program]).eq(rows[run..alone].iter().copied()) {
                rows.extend(next.unpack(&numberings[program]));
                let next_start = next.unpack(&numberings[program]).next().map(start);
                strangers += usize::from(next.code == first.code && next_start != own_start);
            }
        }
        if strangers > 0 {
            folded += 1 + strangers;
            rows.truncate(run);
        } else if rows.len() > alone {
            rows[run..].sort_by_key(|row| row.address);
        }
        rows.push(Row { address: end, file: 0, line: 0, statement: false });
    }
    (Rows { files: files.into_iter().collect(), rows }, folded)
}

impl Sequence {
    fn unpack(&self, files: &[u32]) -> impl Iterator<Item = Row> {
        self.rows.iter().map(move |row| Row {
            address: self.code.start + u64::from(row.offset),
            file: if row.line == 0 { 0 } else { files[row.file_and_statement as usize >> 1] },
            line: row.line,
            statement: row.file_and_statement & 1 == 1,
        })
    }
}
