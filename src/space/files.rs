//! Finds the very file that a process mapped, whatever has its name now.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::sys::statfs::{BTRFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, fstatfs};

use crate::os::process::Mapping;
use crate::os::regular;

/// With `xino`, overlayfs puts the number of the layer above these bits of an inode number.
const LAYER_INODE: u64 = (1 << 48) - 1;

/// The root of another mount namespace or of a chroot. Held open, it outlives the process.
pub struct Root {
    directory: OwnedFd,
    identity: RootIdentity,
}

/// The mount namespace, and the device and inode of the root directory.
type RootIdentity = (u64, u64, u64);

impl Root {
    /// Sets `root` to that of the task in this `/proc` directory. Fails if the task is gone.
    pub fn update(root: &mut Option<Arc<Self>>, task: &Path) -> io::Result<()> {
        let identity = Self::identify(task)?;
        if identity == Self::identify(Path::new("/proc/self"))? {
            *root = None;
        } else if root.as_ref().is_none_or(|known| known.identity != identity) {
            let directory = regular::handle(&task.join("root"))?;
            *root = Some(Arc::new(Self { directory, identity }));
        }
        Ok(())
    }

    fn identify(task: &Path) -> io::Result<RootIdentity> {
        let root = fs::metadata(task.join("root"))?;
        Ok((fs::metadata(task.join("ns/mnt"))?.ino(), root.dev(), root.ino()))
    }

    /// Valid for as long as `self` is kept.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.directory.as_raw_fd()).into()
    }
}

/// The ways to a process's files.
pub struct View {
    /// The `/proc` directory of a thread that has not exited.
    pub live: Option<PathBuf>,
    pub root: Option<Arc<Root>>,
}

impl View {
    /// Files that may be the mapped one: by the kernel's own links first, then by name.
    pub fn candidates(&self, mapping: &Mapping) -> impl Iterator<Item = (File, Metadata)> {
        let path = plain_path(mapping);
        let link = format!("map_files/{:x}-{:x}", mapping.range.start.0, mapping.range.end.0);
        let links = self.live.iter().flat_map(move |task| [task.join(&link), task.join("exe")]);
        let inside = self.root.as_ref().zip(path.strip_prefix("/").ok());
        let inside = inside.map(|(root, path)| root.path().join(path));
        links.chain(inside).chain([path]).filter_map(|path| regular::open(&path).ok())
    }

    /// Whether this is the process's main executable, unless it is too late to tell.
    pub fn runs(&self, file: &Metadata) -> Option<bool> {
        let program = fs::metadata(self.live.as_ref()?.join("exe")).ok()?;
        Some((program.dev(), program.ino()) == (file.dev(), file.ino()))
    }
}

/// The mapping's path without the kernel's remark on a file that is gone.
pub fn plain_path(mapping: &Mapping) -> PathBuf {
    let deleted = mapping.path.to_str().and_then(|path| path.strip_suffix(" (deleted)"));
    deleted.map_or_else(|| mapping.path.clone(), PathBuf::from)
}

pub fn is_mapped(file: &File, metadata: &Metadata, mapping: &Mapping) -> bool {
    if (metadata.dev(), metadata.ino()) == (mapping.device, mapping.inode) {
        return true;
    }
    // On these, `stat` reports a device of its own making, and a mapping the one beneath.
    let stacked = [OVERLAYFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC];
    metadata.ino() & LAYER_INODE == mapping.inode & LAYER_INODE
        && fstatfs(file).is_ok_and(|system| stacked.contains(&system.filesystem_type()))
}
