//! The instructions of one function, read from its module's file.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use rustc_hash::FxHashSet;
use sampcov::address::ElfAddress;
use sampcov::arch;
use sampcov::binary::Binary;
use sampcov::recording::{Module, ModuleIndex, Recording};
use sampcov::table::BlockId;

/// How many bytes are shown from an address that is in no known function.
const STRAY: u64 = 256;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Assembly needs {0}, which cannot be read on this machine.")]
    Missing(String),
    #[error("Assembly needs the build that was recorded, and {0} is another by now.")]
    Replaced(String),
}

pub struct Code {
    pub name: String,
    pub rows: Vec<Row>,
}

/// An instruction or, without `text`, the heading of a block.
pub struct Row {
    pub range: Range<ElfAddress>,
    pub block: Option<BlockId>,
    pub text: Option<String>,
    /// The function that it calls, or the other function that it jumps to.
    pub callee: Option<String>,
}

/// Finds the very build that was recorded: at its path or, while the target lives, as it sees it.
pub fn open(recording: &Recording, index: ModuleIndex, live: bool) -> Result<Binary, Error> {
    let Module { id, path, .. } = &recording[index];
    let pid = recording.runs.last().filter(|_| live).map(|run| run.pid);
    let through_target =
        pid.map(|pid| [format!("/proc/{pid}/root{path}"), format!("/proc/{pid}/exe")]);
    let read = |path: &String| {
        // To open a device or a pipe may block or have effects.
        let path = Some(Path::new(path)).filter(|path| path.is_file())?;
        Binary::open(File::open(path).ok()?, path).ok()
    };
    let candidates = [path].into_iter().chain(through_target.iter().flatten());
    candidates.filter_map(read).find(|binary| binary.id() == id).ok_or_else(|| match read(path) {
        Some(_) => Error::Replaced(path.clone()),
        None => Error::Missing(path.clone()),
    })
}

impl Code {
    /// Of the function that holds the address, cut into blocks if the module has a table.
    pub fn new(binary: &Binary, module: &Module, address: ElfAddress) -> Self {
        let mut rows = Vec::new();
        if let Some(table) = &module.table
            && let Some(block) = table.block_at(address)
        {
            let function = &table[table[block].function];
            for block in function.blocks() {
                let range = table[block].start..table[block].end();
                rows.push(Row {
                    range: range.clone(),
                    block: Some(block),
                    text: None,
                    callee: None,
                });
                rows.extend(instructions(binary, range, Some(block)));
            }
            return Self::with_callees(function.name.clone(), rows, binary);
        }
        let symbol = binary.symbols().at(address).map(|symbol| &symbol.range);
        let mut known = symbol.into_iter().chain(binary.function_ranges());
        let range = known.find(|range| range.contains(&address)).cloned();
        rows.extend(instructions(binary, range.unwrap_or(address..address + STRAY), None));
        Self::with_callees(binary.locate(address).function, rows, binary)
    }

    fn with_callees(name: String, mut rows: Vec<Row>, binary: &Binary) -> Self {
        let own: FxHashSet<_> = rows.iter().map(|row| row.range.start).collect();
        let callee = |text: &String| {
            let (verb, digits) = text.split_once(" 0x")?;
            let target = ElfAddress(u64::from_str_radix(digits, 16).ok()?);
            let leaves =
                verb.starts_with("call") || verb.starts_with('j') && !own.contains(&target);
            leaves.then(|| binary.locate(target).function)
        };
        rows.iter_mut().for_each(|row| row.callee = row.text.as_ref().and_then(callee));
        Self { name, rows }
    }

    /// The row of the instruction that holds the address.
    pub fn row_at(&self, address: ElfAddress) -> Option<usize> {
        self.rows.iter().position(|row| row.text.is_some() && row.range.contains(&address))
    }
}

fn instructions(binary: &Binary, range: Range<ElfAddress>, block: Option<BlockId>) -> Vec<Row> {
    let bytes = binary.copy(range.clone()).unwrap_or_default();
    let decoded = arch::disassemble(&bytes, range.start);
    let ends: Vec<_> = decoded.iter().skip(1).map(|&(start, _)| start).chain([range.end]).collect();
    let rows = decoded.into_iter().zip(ends);
    rows.map(|((start, text), end)| Row {
        range: start..end,
        block,
        text: Some(text),
        callee: None,
    })
    .collect()
}
