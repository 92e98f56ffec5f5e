//! The instructions of one function, read from its module's file.

use std::ops::Range;
use std::path::Path;

use rustc_hash::FxHashSet;
use sampcov::arch;
use sampcov::arch::address::ElfAddress;
use sampcov::binary::Binary;
use sampcov::cfg::BlockId;
use sampcov::recording::{Module, ModuleIndex, Recording};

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
    let read = |path: &String| Binary::at(Path::new(path));
    let candidates = [path].into_iter().chain(through_target.iter().flatten());
    candidates.filter_map(read).find(|binary| binary.id() == id).ok_or_else(|| match read(path) {
        Some(_) => Error::Replaced(path.clone()),
        None => Error::Missing(path.clone()),
    })
}

impl Code {
    /// Of the function that holds the address, cut into blocks if the module has a table.
    pub fn new(binary: &Binary, module: &Module, address: ElfAddress) -> Self {
        let (name, parts) = match function_in_table(module, address) {
            Some(function) => function,
            None => (binary.locate(address).function, vec![(extent(binary, address), None)]),
        };
        let is_own = |target| parts.iter().any(|(range, _)| range.contains(&target));
        let starts: FxHashSet<_> = parts.iter().map(|(range, _)| range.start).collect();
        let mut rows = Vec::new();
        for (range, block) in parts.iter().cloned() {
            let bytes = binary.copy(range.clone()).unwrap_or_default();
            let instructions = arch::disassemble(&bytes, range.start);
            rows.extend(block.is_some().then_some(Row { range, block, text: None, callee: None }));
            rows.extend(instructions.into_iter().map(|it| {
                let leaves = |&to: &_| it.is_call || !(starts.contains(&to) || is_own(to));
                let callee = it.target.filter(leaves).map(|to| binary.locate(to).function);
                Row { range: it.range, block, text: Some(it.text), callee }
            }));
        }
        Self { name, rows }
    }

    /// The row of the instruction that holds the address.
    pub fn row_at(&self, address: ElfAddress) -> Option<usize> {
        self.rows.iter().position(|row| row.text.is_some() && row.range.contains(&address))
    }
}

/// A stretch of a function, and the block that it is.
type Part = (Range<ElfAddress>, Option<BlockId>);

fn function_in_table(module: &Module, address: ElfAddress) -> Option<(String, Vec<Part>)> {
    let table = module.table.as_ref()?;
    let function = &table[table[table.block_at(address)?].function];
    let parts = function.blocks().map(|id| (table[id].start..table[id].end(), Some(id)));
    Some((function.name.clone(), parts.collect()))
}

/// The function that holds the address, by symbols or by call frame information.
fn extent(binary: &Binary, address: ElfAddress) -> Range<ElfAddress> {
    let symbol = binary.symbols().at(address).map(|symbol| &symbol.range);
    let mut known = symbol.into_iter().chain(binary.function_ranges());
    known.find(|range| range.contains(&address)).cloned().unwrap_or(address..address + STRAY)
}
