//! The bytes of a file that may be truncated, overwritten, deleted or unmounted while in use.

mod backing;
mod release;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use object::ReadRef;

pub(super) use self::backing::Failure;
use self::backing::{Backing, HEAD};

pub struct Contents {
    /// Absent for an image that never had a file.
    file: Option<Arc<Backing>>,
    size: u64,
    /// The parts that have been lent out, with their offsets. The first starts at 0.
    kept: boxcar::Vec<(u64, Vec<u8>)>,
    /// Held while a part is added, so that two threads do not both read it.
    keeping: Mutex<()>,
}

impl Contents {
    pub(super) fn of_file(file: File) -> io::Result<Self> {
        Ok(Self::of_backing(Arc::new(Backing::new(file)?)))
    }

    fn of_backing(file: Arc<Backing>) -> Self {
        let head = Self::of_bytes(file.head().to_vec());
        Self { size: file.opened().len(), file: Some(file), ..head }
    }

    pub(super) fn of_bytes(bytes: Vec<u8>) -> Self {
        let size = bytes.len() as u64;
        Self { file: None, size, kept: boxcar::vec![(0, bytes)], keeping: Mutex::default() }
    }

    /// The same file, with none of its parts in memory.
    pub(super) fn unread(&self) -> Option<Self> {
        self.file.clone().map(Self::of_backing)
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn modified(&self) -> u64 {
        self.file.as_ref().map_or(0, |file| file.opened().mtime().max(0) as u64)
    }

    /// Stops holding the file in any way that its owner could notice. `names` may lead to it.
    pub(super) fn release_file(&self, names: Vec<PathBuf>) {
        if let Some(file) = &self.file {
            let is_first_time = file.add_names(names);
            if is_first_time {
                release::release(file);
            }
        }
    }

    pub(super) fn mark_write_protected(&self) {
        self.file.iter().for_each(|file| file.mark_write_protected());
    }

    /// Looks whether the file is still as it was opened. Once false, it stays false.
    pub(super) fn is_intact(&self) -> bool {
        self.file.as_ref().is_none_or(|file| file.is_intact())
    }

    pub(super) fn is_readable(&self) -> bool {
        self.file.as_ref().is_none_or(|file| file.is_readable())
    }

    /// What an earlier read or check has found wrong with the file.
    pub(super) fn failure(&self) -> Option<Failure> {
        self.file.as_ref()?.failure()
    }

    /// Reads bytes without keeping them.
    pub(super) fn copy(&self, offset: u64, size: u64) -> io::Result<Vec<u8>> {
        if let Some(bytes) = self.find_kept(offset, size) {
            return Ok(bytes.to_vec());
        }
        let in_bounds = offset.checked_add(size).is_some_and(|end| end <= self.size);
        let file = self.file.as_ref().filter(|_| in_bounds);
        file.ok_or(io::ErrorKind::UnexpectedEof)?.read(offset, size)
    }

    /// Passes a long range to `visit`, a part at a time.
    pub(super) fn scan(&self, range: Range<u64>, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
        const PART: u64 = 256 << 10;
        for start in range.clone().step_by(PART as usize) {
            visit(&self.copy(start, PART.min(range.end - start))?);
        }
        Ok(())
    }

    fn find_kept(&self, offset: u64, size: u64) -> Option<&[u8]> {
        self.kept.iter().find_map(|(_, (start, bytes))| {
            bytes.get(offset.checked_sub(*start)? as usize..)?.get(..size as usize)
        })
    }
}

impl<'a> ReadRef<'a> for &'a Contents {
    fn len(self) -> Result<u64, ()> {
        Ok(self.size)
    }

    fn read_bytes_at(self, offset: u64, size: u64) -> Result<&'a [u8], ()> {
        if size == 0 {
            return Ok(&[]);
        }
        if let Some(bytes) = self.find_kept(offset, size) {
            return Ok(bytes);
        }
        let _keeping = self.keeping.lock();
        if let Some(bytes) = self.find_kept(offset, size) {
            return Ok(bytes);
        }
        let index = self.kept.push((offset, self.copy(offset, size).map_err(drop)?));
        Ok(&self.kept[index].1)
    }

    /// `object` asks for a string with the rest of its table, which is read once for all of them.
    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        let size = range.end.checked_sub(range.start).ok_or(())?;
        let bytes = self.find_kept(range.start, size).ok_or(()).or_else(|()| {
            // Doubling what is kept bounds the waste when strings are asked for back to front.
            let start = range.start.saturating_sub(size.max(HEAD));
            let bytes = self.read_bytes_at(start, range.end - start)?;
            Ok(&bytes[(range.start - start) as usize..])
        })?;
        bytes.read_bytes_at_until(0..size, delimiter)
    }
}
