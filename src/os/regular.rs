//! Opens the files that a target names. A name may lead to a pipe, which would block, or to a
//! device, which could act on being opened.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{self, OFlag, OpenHow, ResolveFlag};
use nix::sys::stat::Mode;

const ONLY_PATH: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);

/// Anything but a regular file gives `ErrorKind::InvalidInput`.
pub fn open(path: &Path) -> io::Result<(File, Metadata)> {
    reopen(handle(path)?)
}

/// Like `open`, as if `root` were the root directory.
pub fn open_in(root: &Path, path: &Path) -> io::Result<(File, Metadata)> {
    let root = &handle(root)?;
    let how = OpenHow::new().flags(ONLY_PATH).resolve(ResolveFlag::RESOLVE_IN_ROOT);
    reopen(match fcntl::openat2(root, path, how) {
        // Old kernels and seccomp filters lack the call. Only absolute symlinks need it.
        Err(Errno::ENOSYS | Errno::EPERM) => {
            fcntl::openat(root, path.strip_prefix("/").unwrap_or(path), ONLY_PATH, Mode::empty())
        }
        opened => opened,
    }?)
}

/// Holds on to a file or directory without opening it.
pub fn handle(path: &Path) -> io::Result<OwnedFd> {
    Ok(fcntl::open(path, ONLY_PATH, Mode::empty())?)
}

/// The path of an open file, without symbolic links.
pub fn real_path(file: &File) -> io::Result<PathBuf> {
    std::fs::read_link(link_to(file))
}

fn link_to(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn reopen(handle: OwnedFd) -> io::Result<(File, Metadata)> {
    let handle = File::from(handle);
    let metadata = handle.metadata()?;
    if !metadata.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    Ok((File::open(link_to(&handle))?, metadata))
}
