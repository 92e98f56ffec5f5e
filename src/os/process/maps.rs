//! The executable memory of a process. Paths are bytes, which rules out `procfs`'s parser.

use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::{live_thread, thread};
use crate::arch::address::{FileOffset, RuntimeAddress};

/// A stretch of memory. It is executable, unless it comes from `Mapping::all`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub range: Range<RuntimeAddress>,
    pub offset: FileOffset,
    /// As the process sees it. `[vdso]` for the vDSO, and empty for anonymous memory.
    pub path: PathBuf,
    pub device: u64,
    pub inode: u64,
}

impl Mapping {
    /// All the memory of a process, executable or not, in order of address.
    pub fn all(pid: i32) -> Vec<Self> {
        read(pid, false)
    }

    /// The inode, and where the file's first byte would lie. The parts of a split mapping share it.
    pub fn origin(&self) -> (u64, RuntimeAddress) {
        (self.inode, self.range.start - self.offset.0)
    }
}

/// The executable memory, in order of address. Empty once the process is gone.
pub fn mappings(pid: i32) -> Vec<Mapping> {
    read(pid, true)
}

/// Such a mapping may be shared with the file, which a write to the memory would then change.
/// `tid` is a live thread of the process.
pub fn is_open_for_writing(tid: i32, Mapping { range, .. }: &Mapping) -> bool {
    let link = format!("/proc/{tid}/map_files/{:x}-{:x}", range.start.0, range.end.0);
    fs::symlink_metadata(link).is_ok_and(|link| link.mode() & libc::S_IWUSR != 0)
}

fn read(pid: i32, only_code: bool) -> Vec<Mapping> {
    let maps = live_thread(pid).and_then(|task| fs::read(thread::path(task, "maps")).ok());
    let maps = maps.unwrap_or_default();
    maps.split(|&byte| byte == b'\n').filter_map(|line| parse(line, only_code)).collect()
}

fn parse(line: &[u8], only_code: bool) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let range = text()?;
    if !text()?.contains('x') && only_code {
        return None;
    }
    let (start, end) = range.split_once('-')?;
    let offset = FileOffset(hex(text()?)?);
    let (major, minor) = text()?.split_once(':')?;
    Some(Mapping {
        range: RuntimeAddress(hex(start)?)..RuntimeAddress(hex(end)?),
        offset,
        device: nix::sys::stat::makedev(hex(major)?, hex(minor)?),
        inode: text()?.parse().ok()?,
        path: mapping_path(fields.next().unwrap_or_default().trim_ascii_start()),
    })
}

/// `Mapping::path` for the kernel's name of a mapping, such as `//anon` or `[heap]`.
pub fn mapping_path(name: &[u8]) -> PathBuf {
    let is_file = name.starts_with(b"/") && !name.starts_with(b"//");
    if is_file || name == b"[vdso]" { OsStr::from_bytes(name).into() } else { PathBuf::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_keep_their_spaces_and_bytes() {
        let mapping =
            parse(b"1000-3000 r-xp 00002000 fe:01 77       /a b/caf\xe9.so", true).unwrap();
        assert_eq!(mapping.path.as_os_str().as_bytes(), b"/a b/caf\xe9.so");
        assert_eq!(mapping.range, RuntimeAddress(0x1000)..RuntimeAddress(0x3000));
        assert_eq!((mapping.offset.0, mapping.device, mapping.inode), (0x2000, 0xfe01, 77));
    }

    #[test]
    fn only_code_counts_and_anonymous_code_has_no_path() {
        assert_eq!(parse(b"1000-3000 rw-p 00000000 fe:01 77 /a", true), None);
        for line in ["1000-3000 rwxp 00000000 00:00 0 ", "1000-3000 rwxp 00000000 00:00 0 [heap]"] {
            assert_eq!(parse(line.as_bytes(), true).unwrap().path, PathBuf::new());
        }
    }
}
