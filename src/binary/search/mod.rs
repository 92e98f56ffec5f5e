//! Finding debug info that is kept apart from its binary. A file is used only if an id or a
//! checksum proves that it belongs to that very build.

mod debuginfod;
mod file;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use debuginfod::Debuginfod;
pub use file::{DebugFile, path_of};

use super::Binary;
use crate::os::regular;
use crate::text::notice::Notice;

const SYSTEM_DIR: &str = "/usr/lib/debug";

/// Where to look for debug files, besides the usual places.
#[derive(Clone, Debug, Default)]
pub struct DebugSearch {
    dirs: Vec<PathBuf>,
    debuginfod: Option<Arc<Debuginfod>>,
}

impl DebugSearch {
    /// In these directories, and on no server.
    pub fn in_dirs(dirs: Vec<PathBuf>) -> Self {
        Self { dirs, debuginfod: None }
    }

    /// In these directories, and then on the servers in `DEBUGINFOD_URLS`.
    pub fn from_env(dirs: Vec<PathBuf>) -> Self {
        Self { dirs, debuginfod: Debuginfod::from_env().map(Arc::new) }
    }

    /// Gives downloads, for this search and its clones, only a few more seconds.
    pub fn hurry(&self) {
        self.debuginfod.iter().for_each(|client| client.hurry());
    }
}

/// Looks for the files of one binary.
pub struct Finder {
    binary: PathBuf,
    /// The target's root directory. It is not held open, which would keep it from being unmounted.
    root: Option<PathBuf>,
    dirs: Vec<PathBuf>,
    debuginfod: Option<Arc<Debuginfod>>,
    notices: BTreeSet<Notice>,
}

impl Finder {
    pub fn new(binary: &Path, root: Option<&Path>, search: &DebugSearch) -> Self {
        let root = root.map(Path::to_owned);
        let dirs = search.dirs.iter().cloned().chain([SYSTEM_DIR.into()]).collect();
        let debuginfod = search.debuginfod.clone();
        Self { binary: binary.into(), root, dirs, debuginfod, notices: BTreeSet::new() }
    }

    pub fn take_notices(&mut self) -> BTreeSet<Notice> {
        std::mem::take(&mut self.notices)
    }

    /// The file with the binary's line tables; else one with its symbols; else the binary itself.
    pub fn debug_file(&mut self, binary: &Binary) -> DebugFile {
        let own = DebugFile::of_binary(binary);
        if own.has_lines() {
            return own;
        }
        let (id, link) = (own.id(), own.debug_link());
        let mut paths: Vec<_> = id.iter().flat_map(|id| self.by_id(id)).collect();
        paths.extend(link.iter().flat_map(|(name, _)| self.by_name(name)));
        // An unstripped copy needs no link, and neither does a file with the customary name.
        for suffix in [".debug", ""] {
            paths.extend(self.by_name(&self.name_with(suffix)));
        }

        let (mut with_symbols, mut stranger) = (None, None);
        for file in self.open_each(paths) {
            let belongs = match (&id, file.id()) {
                (Some(wanted), Some(found)) => *wanted == found,
                _ => link.is_some_and(|(_, crc)| file.has_lines() && file.crc() == Some(crc)),
            };
            // A build id can be fixed, or outlast a tool that moves the code.
            let belongs = belongs && own.text().zip(file.text()).is_none_or(|(a, b)| a == b);
            match (belongs, file.has_lines()) {
                (true, true) => return self.release(file),
                (true, false) if file.has_section(".symtab") => {
                    _ = with_symbols.get_or_insert(file)
                }
                (false, true) => _ = stranger.get_or_insert(file.path),
                _ => {}
            }
        }
        if let Some(file) = id.and_then(|id| self.download(&id)) {
            return self.release(file);
        }
        self.notices.extend(stranger.map(|path| {
            let (path, binary) = (path.display(), self.binary.display());
            Notice::new(
                format!("{path} was not used: nothing shows it to be from the build of {binary} that ran"),
                "pass --debug-dir with the debug file of that build",
            )
        }));
        with_symbols.map_or(own, |file| self.release(file))
    }

    /// The file in which `dwz` put what `file` shares with others.
    pub fn supplement(&mut self, file: &DebugFile) -> Option<DebugFile> {
        let link = file.supplement_link()?;
        // A relative link starts from where the file really is, not from a build id's symlink.
        let real = file.path.canonicalize().ok();
        let mut paths: Vec<_> =
            real.iter().chain([&file.path]).map(|path| path.with_file_name(&link.path)).collect();
        paths.extend(self.by_id(&link.id));
        let in_tree = link.path.strip_prefix(SYSTEM_DIR).ok();
        paths.extend(
            in_tree.iter().flat_map(|path| self.dirs.iter().map(move |dir| dir.join(path))),
        );
        let name = Path::new(link.path.file_name().unwrap_or_default());
        paths.push(file.path.with_file_name(name));
        paths.extend(self.by_name(name).chain(self.by_name(&Path::new(".dwz").join(name))));

        let found = self.open_each(paths).find(|found| found.id().as_ref() == Some(&link.id));
        let found = found.or_else(|| self.download(&link.id));
        if found.is_none() {
            let (missing, path) = (link.path.display(), file.path.display());
            self.notices.insert(Notice::new(
                format!("{missing}, which holds part of the debug info of {path}, was not found"),
                "install the whole debug package, or pass --debug-dir",
            ));
        }
        found.map(|file| self.release(file))
    }

    /// Files that may be the binary's `.dwp`. Each unit in one has an id to check.
    pub fn packages(&self, file: &DebugFile) -> impl Iterator<Item = DebugFile> {
        let mut paths: Vec<_> = self.by_name(&self.name_with(".dwp")).collect();
        paths.extend([file.path.with_added_extension("dwp"), file.path.with_extension("dwp")]);
        self.open_each(paths).map(|file| self.release(file))
    }

    /// Files that may be the `.dwo` that the compiler wrote as `name` while in `directory`.
    pub fn split_files(&self, directory: &Path, name: &Path) -> impl Iterator<Item = DebugFile> {
        let mut paths = vec![directory.join(name)];
        paths.extend(self.by_name(name));
        paths.extend(self.by_name(Path::new(name.file_name().unwrap_or_default())));
        self.open_each(paths)
    }

    /// For a file that is kept: it must not be held open where that could do harm.
    fn release(&self, file: DebugFile) -> DebugFile {
        let inside = self.root.as_ref().zip(file.real_path.strip_prefix("/").ok());
        let inside = inside.map(|(root, path)| root.join(path));
        file.contents.release_file(inside.into_iter().chain([file.real_path.clone()]).collect());
        file
    }

    fn download(&mut self, id: &str) -> Option<DebugFile> {
        self.debuginfod.as_ref()?.fetch(id).map_err(|notice| self.notices.insert(notice)).ok()?
    }

    fn name_with(&self, suffix: &str) -> PathBuf {
        let mut name = self.binary.file_name().unwrap_or_default().to_owned();
        name.push(suffix);
        name.into()
    }

    fn by_id(&self, id: &str) -> impl Iterator<Item = PathBuf> {
        let (first, rest) = id.split_at(id.len().min(2));
        self.dirs.iter().map(move |dir| dir.join(format!(".build-id/{first}/{rest}.debug")))
    }

    /// Beside the binary, then in each debug directory: at its top, and under the binary's path.
    fn by_name(&self, name: &Path) -> impl Iterator<Item = PathBuf> {
        let home = self.binary.parent().unwrap_or(Path::new(""));
        // The path of a binary in a chroot may be given as it is seen from outside.
        let in_root = self.root.as_ref().and_then(|root| home.strip_prefix(root).ok());
        let mirrored = in_root.unwrap_or_else(|| home.strip_prefix("/").unwrap_or(home));
        let dirs = self.dirs.iter().flat_map(move |dir| [dir.clone(), dir.join(mirrored)]);
        [home.into(), home.join(".debug")].into_iter().chain(dirs).map(move |dir| dir.join(name))
    }

    /// Each ELF file at one of the paths, in the target's file system and then in ours.
    fn open_each(&self, paths: Vec<PathBuf>) -> impl Iterator<Item = DebugFile> + use<'_> {
        paths.into_iter().flat_map(|path| {
            let inside = self.root.as_ref().map(|root| regular::open_in(root, &path));
            let files = inside.into_iter().chain([regular::open(&path)]).flatten();
            files.filter_map(move |(file, _)| DebugFile::open(file, &path))
        })
    }
}
