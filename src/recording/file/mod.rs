//! The recording file. `docs/recording.md` has its layout.

#[cfg(test)]
mod tests;
mod validate;

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use super::{Choice, Error, Module, Recording, Run, Stacks};
use crate::cfg::Table;
use crate::cfg::packing::{self, Malformed, require};

const MAGIC: [u8; 8] = *b"SAMPCOV\0";
pub const VERSION: u32 = 1;

/// The most bytes that a file may have, and that its parts together may unpack to.
pub const SIZE_LIMIT: u64 = 2 << 30;

#[derive(Serialize, Deserialize)]
struct Evidence<'a> {
    runs: Cow<'a, [Run]>,
    scope: Cow<'a, Choice>,
    modules: Cow<'a, [Module]>,
    stacks: Cow<'a, Stacks>,
}

/// Opens recordings, and unpacks a table that several of them hold only once.
#[derive(Default)]
pub(super) struct Reader {
    tables: Mutex<Vec<Arc<Table>>>,
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Reader::default().open(path)
    }

    /// The file's bytes, or `None` if they would be too many to open again.
    pub(super) fn encode(&self) -> Option<Vec<u8>> {
        let evidence = packing::pack(&Evidence {
            runs: Cow::Borrowed(&self.runs),
            scope: Cow::Borrowed(&self.scope),
            modules: Cow::Borrowed(&self.modules),
            stacks: Cow::Borrowed(&self.stacks),
        });
        let tables = self.modules.iter().map(|module| module.table.as_deref());
        let mut parts = vec![&evidence[..]];
        parts.extend(tables.map(|table| table.map_or(&[][..], Table::packed)));
        let unpacked: u64 = parts.iter().copied().filter_map(packing::unpacked_size).sum();
        (unpacked <= SIZE_LIMIT).then(|| join(&parts))
    }
}

impl Reader {
    pub fn open(&self, path: &Path) -> Result<Recording, Error> {
        let unreadable = |source| Error::Read { path: path.into(), source };
        let mut file = File::open(path).map_err(unreadable)?;
        let mut bytes = Vec::new();
        (&mut file).take(MAGIC.len() as u64 + 4).read_to_end(&mut bytes).map_err(unreadable)?;
        match bytes.strip_prefix(&MAGIC).and_then(|mut rest| take_u32(&mut rest)) {
            Some(VERSION) => {}
            Some(version @ 1..) => return Err(Error::Newer { path: path.into(), version }),
            _ => return Err(Error::NotARecording { path: path.into() }),
        }
        let size = file.metadata().map_err(unreadable)?.len();
        if size > SIZE_LIMIT {
            return Err(Error::TooLarge { path: path.into() });
        }
        bytes.reserve(size as usize);
        file.take(SIZE_LIMIT).read_to_end(&mut bytes).map_err(unreadable)?;
        self.decode(&bytes).map_err(|malformed| match malformed {
            Malformed::Invalid(problem) => Error::Damaged { path: path.into(), problem },
            Malformed::TooLarge => Error::TooLarge { path: path.into() },
        })
    }

    fn decode(&self, bytes: &[u8]) -> Result<Recording, Malformed> {
        let parts = split(bytes)?;
        let (evidence, tables) = parts.split_first().ok_or(Malformed::Invalid("it is empty"))?;
        let mut room = SIZE_LIMIT;
        let Evidence { runs, scope, modules, stacks } = packing::unpack(evidence, &mut room)?;
        let mut modules = modules.into_owned();
        require(modules.len() == tables.len(), "its tables and modules differ in number")?;
        for (module, packed) in modules.iter_mut().zip(tables) {
            module.table =
                (!packed.is_empty()).then(|| self.table(packed, &mut room)).transpose()?;
        }
        let (runs, scope, stacks) = (runs.into_owned(), scope.into_owned(), stacks.into_owned());
        let recording = Recording { runs, scope, modules, stacks };
        validate::recording(&recording)?;
        Ok(recording)
    }

    fn table(&self, packed: &[u8], room: &mut u64) -> Result<Arc<Table>, Malformed> {
        let mut tables = self.tables.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(table) = tables.iter().find(|table| table.packed() == packed) {
            return Ok(table.clone());
        }
        let table = Arc::new(Table::unpack(packed, room)?);
        tables.push(table.clone());
        Ok(table)
    }
}

fn join(parts: &[&[u8]]) -> Vec<u8> {
    let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
    for part in parts {
        bytes.extend((part.len() as u32).to_le_bytes());
        bytes.extend_from_slice(part);
    }
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

fn split(bytes: &[u8]) -> Result<Vec<&[u8]>, Malformed> {
    const CUT: Malformed = Malformed::Invalid("it is cut short");
    let (checked, checksum) = bytes.split_last_chunk().ok_or(CUT)?;
    let mut rest = checked.get(MAGIC.len() + 4..).ok_or(CUT)?;
    let mut parts = Vec::new();
    while !rest.is_empty() {
        require(parts.len() <= validate::MOST_MODULES, "it has too many parts")?;
        let size = take_u32(&mut rest).ok_or(CUT)?;
        parts.push(rest.split_off(..size as usize).ok_or(CUT)?);
    }
    require(crc32fast::hash(checked) == u32::from_le_bytes(*checksum), "its checksum is wrong")?;
    Ok(parts)
}

fn take_u32(bytes: &mut &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?))
}
