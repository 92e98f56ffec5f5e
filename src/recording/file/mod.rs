//! The recording file: a header, the body of one format version, and a checksum.
//! `docs/recording.md` has its layout.

mod packing;
mod tables;
#[cfg(test)]
mod tests;
mod v1;
mod v2;
mod validate;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::{Error, Recording};
use packing::{CUT_SHORT, Malformed, require, take_u32};
use tables::Tables;

const MAGIC: [u8; 8] = *b"SAMPCOV\0";
const HEADER_SIZE: usize = MAGIC.len() + size_of::<u32>();
pub const VERSION: u32 = 2;

/// The most bytes that a file may have, and that its parts together may unpack to.
pub const SIZE_LIMIT: u64 = 2 << 30;

/// Opens recordings, and unpacks a table that several of them hold only once.
#[derive(Default)]
pub(super) struct Reader {
    tables: Tables,
}

impl Recording {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Reader::default().open(path)
    }

    /// The file's bytes, or `None` if they would be too many to open again.
    pub(super) fn encode(&self) -> Option<Vec<u8>> {
        let mut bytes = header();
        let unpacked = v2::write(self, &mut bytes);
        (unpacked <= SIZE_LIMIT).then(|| with_checksum(bytes))
    }
}

impl Reader {
    pub fn open(&self, path: &Path) -> Result<Recording, Error> {
        let unreadable = |source| Error::Read { path: path.into(), source };
        let mut file = File::open(path).map_err(unreadable)?;
        let mut bytes = Vec::new();
        (&mut file).take(HEADER_SIZE as u64).read_to_end(&mut bytes).map_err(unreadable)?;
        match version(&bytes) {
            Some(1..=VERSION) => {}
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
            Malformed::Unknown(section) => Error::NewerSection { path: path.into(), section },
        })
    }

    fn decode(&self, bytes: &[u8]) -> Result<Recording, Malformed> {
        let (checked, checksum) = bytes.split_last_chunk().ok_or(CUT_SHORT)?;
        let body = checked.get(HEADER_SIZE..).ok_or(CUT_SHORT)?;
        let is_whole = crc32fast::hash(checked) == u32::from_le_bytes(*checksum);
        require(is_whole, "it is cut short, or its checksum is wrong")?;
        let recording = match version(bytes) {
            Some(1) => v1::read(body, &self.tables)?,
            _ => v2::read(body, &self.tables)?,
        };
        validate::recording(&recording)?;
        Ok(recording)
    }
}

fn header() -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_le_bytes()].concat()
}

fn version(bytes: &[u8]) -> Option<u32> {
    take_u32(&mut bytes.strip_prefix(&MAGIC)?)
}

fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}
