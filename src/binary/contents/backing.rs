//! Where the bytes of a file come from: its descriptor, a copy in memory, or its names.
//!
//! A mapping would raise SIGBUS or change under its reader. So bytes are copied, and a copy counts
//! only if the file is unchanged afterwards: a read gives the file as it was opened, or fails.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::os::regular;

/// The start of a file, which holds its headers and build id.
pub const HEAD: u64 = 4096;
/// Each process that maps a file brings names for it, which end with that process.
const MOST_NAMES: usize = 16;

pub struct Backing {
    opened: Metadata,
    head: Vec<u8>,
    access: Mutex<Access>,
    /// Paths that led to the file at some time.
    names: Mutex<Vec<PathBuf>>,
    /// Whether it has been read since `take_was_read`.
    was_read: AtomicBool,
    /// It is mapped as a program, which the kernel lets nobody write to while it runs.
    is_write_protected: AtomicBool,
    failure: OnceLock<Failure>,
}

#[derive(Clone)]
pub enum Access {
    Open(Arc<File>),
    Copied(Arc<Vec<u8>>),
    /// The file is opened anew for each read.
    ByName,
}

/// Why a file can no longer be trusted or read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Changed,
    /// It was deleted or unmounted, and there is no copy.
    Gone,
}

impl Backing {
    pub fn new(file: File) -> io::Result<Self> {
        let opened = file.metadata()?;
        Ok(Self {
            head: read(&file, 0, opened.len().min(HEAD))?,
            opened,
            access: Mutex::new(Access::Open(Arc::new(file))),
            names: Mutex::default(),
            was_read: AtomicBool::new(true),
            is_write_protected: AtomicBool::new(false),
            failure: OnceLock::new(),
        })
    }

    /// The file's metadata when it was opened.
    pub fn opened(&self) -> &Metadata {
        &self.opened
    }

    pub fn head(&self) -> &[u8] {
        &self.head
    }

    pub fn failure(&self) -> Option<Failure> {
        self.failure.get().copied()
    }

    pub fn access(&self) -> Access {
        lock(&self.access).clone()
    }

    /// Returns whether these are its first names.
    pub fn add_names(&self, new: Vec<PathBuf>) -> bool {
        let mut names = lock(&self.names);
        let are_first = names.is_empty();
        // The first names stay, since later ones may be those of a copy of the same build.
        let lasting = names.len().min(MOST_NAMES / 2);
        let mut later = names.split_off(lasting);
        later.retain(|name| !new.contains(name));
        let new: Vec<_> = new.into_iter().filter(|name| !names.contains(name)).collect();
        names.extend(new.into_iter().chain(later));
        names.truncate(MOST_NAMES);
        are_first
    }

    pub fn mark_write_protected(&self) {
        self.is_write_protected.store(true, Relaxed);
    }

    pub fn take_was_read(&self) -> bool {
        self.was_read.swap(false, Relaxed)
    }

    /// Drops the descriptor or the copy.
    pub fn close(&self) {
        *lock(&self.access) = Access::ByName;
    }

    /// Replaces the descriptor with a copy of the whole file.
    pub fn copy_and_close(&self) {
        let copy = self.read(0, self.opened.len());
        *lock(&self.access) = copy.map_or(Access::ByName, |copy| Access::Copied(Arc::new(copy)));
    }

    /// The range must lie within the file's size.
    pub fn read(&self, offset: u64, size: u64) -> io::Result<Vec<u8>> {
        self.was_read.store(true, Relaxed);
        let file = match self.access() {
            Access::Copied(copy) => return Ok(copy[offset as usize..][..size as usize].to_vec()),
            Access::Open(file) => file,
            Access::ByName => Arc::new(self.reopen().ok_or_else(|| self.fail(Failure::Gone))?),
        };
        match read(&file, offset, size) {
            Ok(bytes) if self.failure().is_none() && self.is_unchanged(&file) => Ok(bytes),
            _ => Err(self.fail(Failure::Changed)),
        }
    }

    /// Looks whether the file is still as it was opened. Once false, it stays false.
    pub fn is_intact(&self) -> bool {
        let is_unchanged = match self.access() {
            Access::Open(file) => self.is_unchanged(&file),
            Access::Copied(_) if self.is_write_protected.load(Relaxed) => true,
            // A file without a name can no longer be written to.
            _ => self.reopen().is_none_or(|file| self.is_unchanged(&file)),
        };
        if !is_unchanged {
            self.fail(Failure::Changed);
        }
        self.failure().is_none()
    }

    /// Whether a read would succeed now.
    pub fn is_readable(&self) -> bool {
        match self.access() {
            Access::Copied(_) => true,
            Access::Open(_) => self.is_intact(),
            Access::ByName => self.is_named() && self.is_intact(),
        }
    }

    /// Whether a name still leads to the file, be it only a running process's link to it.
    pub fn is_named(&self) -> bool {
        self.current_name().is_some()
    }

    fn current_name(&self) -> Option<PathBuf> {
        let names = lock(&self.names);
        names.iter().find(|name| fs::metadata(name).is_ok_and(|now| self.is_same(&now))).cloned()
    }

    fn reopen(&self) -> Option<File> {
        let (file, now) = regular::open(&self.current_name()?).ok()?;
        self.is_same(&now).then_some(file)
    }

    /// A new file may get the inode number of a deleted one, but not its time of birth.
    fn is_same(&self, now: &Metadata) -> bool {
        let identity = |file: &Metadata| (file.dev(), file.ino(), file.created().ok());
        identity(now) == identity(&self.opened)
    }

    fn is_unchanged(&self, file: &File) -> bool {
        let Ok(now) = file.metadata() else { return false };
        let content = |file: &Metadata| (file.len(), file.mtime(), file.mtime_nsec());
        // Deleting or renaming the file moves this time, but so does a copy that keeps the date.
        let status_time = |file: &Metadata| (file.ctime(), file.ctime_nsec());
        content(&now) == content(&self.opened)
            && (status_time(&now) == status_time(&self.opened)
                || read(file, 0, self.head.len() as u64).is_ok_and(|head| head == self.head))
    }

    fn fail(&self, failure: Failure) -> io::Error {
        io::Error::other(match self.failure.get_or_init(|| failure) {
            Failure::Changed => "it changed while in use",
            Failure::Gone => "it was deleted or unmounted while in use",
        })
    }
}

/// Nothing that is locked here can be left half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn read(file: &File, offset: u64, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; size as usize];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}
