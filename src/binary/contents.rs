//! The bytes of a file that may be truncated or overwritten while it is in use.
//!
//! A mapping would raise SIGBUS or change under its reader. So bytes are copied, and a copy counts
//! only if the file is unchanged afterwards: a read gives the file as it was opened, or fails.

use std::fs::{File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use object::ReadRef;

/// The start of a file, which holds its headers and build id.
const HEAD: u64 = 4096;

pub struct Contents {
    file: Option<(File, Metadata)>,
    size: u64,
    /// The parts that have been lent out, with their offsets. The first starts at 0.
    kept: boxcar::Vec<(u64, Vec<u8>)>,
    /// Held while a part is added, so that two threads do not both read it.
    keeping: Mutex<()>,
    changed: AtomicBool,
}

impl Contents {
    pub(super) fn of_file(file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let head = read(&file, 0, metadata.len().min(HEAD))?;
        Ok(Self { size: metadata.len(), file: Some((file, metadata)), ..Self::of_bytes(head) })
    }

    pub(super) fn of_bytes(bytes: Vec<u8>) -> Self {
        Self {
            file: None,
            size: bytes.len() as u64,
            kept: boxcar::vec![(0, bytes)],
            keeping: Mutex::default(),
            changed: AtomicBool::new(false),
        }
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn modified(&self) -> u64 {
        self.file.as_ref().map_or(0, |(_, opened)| opened.mtime().max(0) as u64)
    }

    /// Looks whether the file is still as it was opened. Once false, it stays false.
    pub(super) fn is_intact(&self) -> bool {
        if let Some((file, opened)) = &self.file
            && !self.is_unchanged(file, opened).unwrap_or(false)
        {
            self.changed.store(true, Relaxed);
        }
        !self.was_found_changed()
    }

    pub(super) fn was_found_changed(&self) -> bool {
        self.changed.load(Relaxed)
    }

    /// Reads bytes without keeping them.
    pub(super) fn copy(&self, offset: u64, size: u64) -> io::Result<Vec<u8>> {
        if let Some(bytes) = self.find_kept(offset, size) {
            return Ok(bytes.to_vec());
        }
        let in_bounds = offset.checked_add(size).is_some_and(|end| end <= self.size);
        let Some((file, _)) = self.file.as_ref().filter(|_| in_bounds) else {
            return Err(io::ErrorKind::UnexpectedEof.into());
        };
        let bytes = read(file, offset, size);
        if bytes.is_err() {
            self.changed.store(true, Relaxed);
        }
        if self.is_intact() { bytes } else { Err(io::Error::other("it changed while in use")) }
    }

    /// Passes a long range to `visit`, a part at a time.
    pub(super) fn scan(&self, range: Range<u64>, mut visit: impl FnMut(&[u8])) -> io::Result<()> {
        const PART: u64 = 256 << 10;
        for start in range.clone().step_by(PART as usize) {
            visit(&self.copy(start, PART.min(range.end - start))?);
        }
        Ok(())
    }

    fn is_unchanged(&self, file: &File, opened: &Metadata) -> io::Result<bool> {
        let now = file.metadata()?;
        if now.len() != opened.len() || now.modified()? != opened.modified()? {
            return Ok(false);
        }
        // Deleting or renaming the file moves this time, but so does a copy that keeps the date.
        let moved = (now.ctime(), now.ctime_nsec()) != (opened.ctime(), opened.ctime_nsec());
        Ok(!moved || read(file, 0, self.size.min(HEAD))? == self.kept[0].1)
    }

    fn find_kept(&self, offset: u64, size: u64) -> Option<&[u8]> {
        self.kept.iter().find_map(|(_, (start, bytes))| {
            bytes.get(offset.checked_sub(*start)? as usize..)?.get(..size as usize)
        })
    }
}

fn read(file: &File, offset: u64, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; size as usize];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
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
