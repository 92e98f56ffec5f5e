//! Finds the very file that a process mapped, whatever has its name now.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::sys::statfs::{BTRFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, fstatfs};

use crate::os::process::Mapping;
use crate::os::regular;

/// With `xino`, overlayfs puts the number of the layer above these bits of an inode number.
const LAYER_INODE: u64 = (1 << 48) - 1;
/// How many of a process's descriptors are searched for a file that has no name.
const MOST_DESCRIPTORS: usize = 256;

/// The root of another mount namespace or of a chroot. It is only named, and never held open,
/// since that would keep it from being unmounted.
pub struct Root {
    pub path: PathBuf,
    identity: RootIdentity,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct RootIdentity {
    namespace: u64,
    directory: (u64, u64),
}

impl Root {
    /// Sets `root` to that of the task in this `/proc` directory. Fails if the task is gone.
    pub fn update(root: &mut Option<Arc<Self>>, task: &Path) -> io::Result<()> {
        let (identity, own) = (Self::identify(task)?, Self::identify(Path::new("/proc/self"))?);
        let leads_there = |path: &Path| device_and_inode(path).ok() == Some(identity.directory);
        // The name that a parent gave is kept, since a parent mostly outlives its children.
        let is_known = |known: &Arc<Self>| known.identity == identity && leads_there(&known.path);
        if identity == own {
            *root = None;
        } else if !root.as_ref().is_some_and(is_known) {
            let link = task.join("root");
            // A plain chroot has a path of its own, which outlasts the process.
            let plain = fs::read_link(&link).ok();
            let plain =
                plain.filter(|path| identity.namespace == own.namespace && leads_there(path));
            *root = Some(Arc::new(Self { path: plain.unwrap_or(link), identity }));
        }
        Ok(())
    }

    fn identify(task: &Path) -> io::Result<RootIdentity> {
        Ok(RootIdentity {
            namespace: fs::metadata(task.join("ns/mnt"))?.ino(),
            directory: device_and_inode(&task.join("root"))?,
        })
    }
}

fn device_and_inode(path: &Path) -> io::Result<(u64, u64)> {
    fs::metadata(path).map(|file| (file.dev(), file.ino()))
}

/// The ways to a process's files.
pub struct View {
    /// The `/proc` directory of a thread that has not exited.
    pub live: Option<PathBuf>,
    pub root: Option<Arc<Root>>,
}

/// A file that a process has mapped.
pub struct Mapped {
    pub file: File,
    pub metadata: Metadata,
    /// Paths that may lead to it again.
    pub names: Vec<PathBuf>,
}

impl View {
    /// Paths that may lead to the mapped file: its names first, then the kernel's own links.
    pub fn names(&self, mapping: &Mapping) -> Vec<PathBuf> {
        let path = plain_path(mapping);
        let link = format!("map_files/{:x}-{:x}", mapping.range.start.0, mapping.range.end.0);
        let links = self.live.iter().flat_map(|task| [task.join(&link), task.join("exe")]);
        let inside = self.root.as_ref().zip(path.strip_prefix("/").ok());
        let inside = inside.map(|(root, path)| root.path.join(path));
        inside.into_iter().chain([path.clone()]).chain(links).collect()
    }

    /// Opens the file that has the mapping's device and inode.
    pub fn open(&self, mapping: &Mapping) -> Option<Mapped> {
        let open = |name: &PathBuf| {
            regular::open(name).ok().filter(|(file, metadata)| is_mapped(file, metadata, mapping))
        };
        let mut names = self.names(mapping);
        let (file, metadata) = names.iter().rev().find_map(open).or_else(|| {
            names.push(self.descriptor(mapping)?);
            open(names.last()?)
        })?;
        Some(Mapped { file, metadata, names })
    }

    /// The process's own descriptor for the file. An ordinary user has no other way to a memfd.
    fn descriptor(&self, mapping: &Mapping) -> Option<PathBuf> {
        let descriptors = fs::read_dir(self.live.as_ref()?.join("fd")).ok()?;
        let mut links = descriptors.flatten().take(MOST_DESCRIPTORS).map(|entry| entry.path());
        links.find(|link| {
            fs::read_link(link).is_ok_and(|target| target == mapping.path)
                && device_and_inode(link).ok() == Some((mapping.device, mapping.inode))
        })
    }

    /// Whether this is the file that the process executed, unless it is too late to tell.
    pub fn runs(&self, file: &Metadata) -> Option<bool> {
        let program = device_and_inode(&self.live.as_ref()?.join("exe")).ok()?;
        Some(program == (file.dev(), file.ino()))
    }
}

/// The file that a live thread's process has mapped.
pub fn open_mapped(tid: i32, mapping: &Mapping) -> Option<File> {
    let (task, mut root) = (PathBuf::from(format!("/proc/{tid}")), None);
    Root::update(&mut root, &task).ok()?;
    View { live: Some(task), root }.open(mapping).map(|mapped| mapped.file)
}

/// The mapping's path without the kernel's remark on a file that is gone.
pub fn plain_path(mapping: &Mapping) -> PathBuf {
    let path = mapping.path.as_os_str().as_bytes();
    OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into()
}

fn is_mapped(file: &File, metadata: &Metadata, mapping: &Mapping) -> bool {
    if (metadata.dev(), metadata.ino()) == (mapping.device, mapping.inode) {
        return true;
    }
    // On these, `stat` reports a device of its own making, and a mapping the one beneath.
    let stacked = [OVERLAYFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC];
    metadata.ino() & LAYER_INODE == mapping.inode & LAYER_INODE
        && fstatfs(file).is_ok_and(|system| stacked.contains(&system.filesystem_type()))
}
