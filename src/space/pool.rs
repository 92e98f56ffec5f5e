//! Each build, opened once however many processes map it.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::elf::ELFMAG;
use rustc_hash::FxHashMap;

use super::files::{self, Root, View};
use super::memory::{self, Image};
use crate::binary::{Binary, ModuleId};
use crate::os::process::Mapping;
use crate::recording::ModuleIndex;
use crate::text::notice::Notice;

/// A target can run any number of unreadable files, and the first few make the point.
const MOST_NOTICES: usize = 20;
/// What the kernel calls shared memory that never had a file, as JIT compilers use it.
const FILELESS: [&str; 5] = ["/memfd:", "/dev/zero", "/SYSV", "/anon_hugepage", "anon_inode:"];

/// A build that some process has mapped.
pub struct Loaded {
    pub binary: Arc<Binary>,
    /// As the first process to map it saw it.
    pub path: String,
    /// That process's file system, if it is not sampcov's. Valid while the `Spaces` is kept.
    pub root: Option<PathBuf>,
    /// Some process ran it as its main executable.
    pub is_program: bool,
    _open_root: Option<Arc<Root>>,
}

/// Device, inode and time of change, which together tell one content of a file from any other.
type Stamp = (u64, u64, i64, i64);

#[derive(Default)]
pub struct Pool {
    modules: Vec<Loaded>,
    by_id: FxHashMap<ModuleId, ModuleIndex>,
    by_file: FxHashMap<Stamp, Option<ModuleIndex>>,
    /// By inode and first page, so that each worker of a service does not have its copy read.
    by_image: FxHashMap<(u64, Vec<u8>), ModuleIndex>,
    vdso: Option<ModuleIndex>,
    pub notices: BTreeSet<Notice>,
}

impl Pool {
    pub fn get(&self, module: ModuleIndex) -> &Loaded {
        &self.modules[module.index()]
    }

    pub fn next_index(&self) -> ModuleIndex {
        ModuleIndex(self.modules.len() as u32)
    }

    pub fn vdso(&mut self, mapping: &Mapping) -> Option<ModuleIndex> {
        // A 32-bit process has another vDSO.
        if mapping.range.start.0 <= u32::MAX.into() {
            return None;
        }
        if self.vdso.is_none() {
            let binary = Binary::from_bytes(memory::vdso()?, &mapping.path).ok()?;
            self.vdso = Some(self.add(binary, &mapping.path, None));
        }
        self.vdso
    }

    /// The build in a mapped file. The kernel maps the program `first` after an `exec`.
    pub fn load(&mut self, view: &View, mapping: &Mapping, first: bool) -> Option<ModuleIndex> {
        let mut candidates = view.candidates(mapping);
        let Some((file, metadata)) =
            candidates.find(|(file, metadata)| files::is_mapped(file, metadata, mapping))
        else {
            return self.recover(view, mapping);
        };
        let stamp = (metadata.dev(), metadata.ino(), metadata.ctime(), metadata.ctime_nsec());
        let module = self.by_file.get(&stamp).copied().unwrap_or_else(|| {
            let module = self.open(file, &files::plain_path(mapping), view);
            self.by_file.insert(stamp, module);
            module
        })?;
        self.modules[module.index()].is_program |= view.runs(&metadata).unwrap_or(first);
        Some(module)
    }

    fn open(&mut self, file: File, path: &Path, view: &View) -> Option<ModuleIndex> {
        let mut magic = [0; ELFMAG.len()];
        file.read_exact_at(&mut magic, 0).ok().filter(|()| magic == ELFMAG)?;
        match Binary::open(file, path) {
            Ok(binary) => Some(self.add(binary, path, view.root.clone())),
            Err(error) => {
                let problem = format!("some code is shown as [unknown]: {error}");
                self.notify(problem, "none; only intact x86-64 ELF files can be analysed");
                None
            }
        }
    }

    /// For a file that cannot be opened.
    fn recover(&mut self, view: &View, mapping: &Mapping) -> Option<ModuleIndex> {
        let image = view.live.as_ref().and_then(|task| Image::find(task, mapping));
        let module = image.and_then(|image| {
            let key = (mapping.inode, image.head.clone());
            let known = self.by_image.get(&key).copied();
            let module = known.or_else(|| self.read_image(&image, view, mapping))?;
            self.by_image.insert(key, module);
            Some(module)
        });
        let path = files::plain_path(mapping);
        if module.is_none() && !FILELESS.iter().any(|name| path.to_string_lossy().starts_with(name))
        {
            self.notify_unreadable(&path, "its code is shown as [unknown]");
        }
        module
    }

    /// Prefers a file of the same build, such as one that was installed again.
    fn read_image(&mut self, image: &Image, view: &View, mapping: &Mapping) -> Option<ModuleIndex> {
        let path = files::plain_path(mapping);
        let image = Binary::from_bytes(image.read()?, &path).ok()?;
        for (file, metadata) in view.candidates(mapping) {
            if let Some(copy) = Binary::open(file, &path).ok().filter(|c| c.id() == image.id()) {
                let module = self.add(copy, &path, view.root.clone());
                self.modules[module.index()].is_program |= view.runs(&metadata) == Some(true);
                return Some(module);
            }
        }
        if !self.by_id.contains_key(image.id()) {
            let lack = "it was read from memory: its time and stacks are right, but it has no \
                        names, lines or coverage";
            self.notify_unreadable(&path, lack);
        }
        Some(self.add(image, &path, view.root.clone()))
    }

    fn add(&mut self, binary: Binary, path: &Path, root: Option<Arc<Root>>) -> ModuleIndex {
        let next = self.next_index();
        *self.by_id.entry(binary.id().clone()).or_insert_with(|| {
            self.modules.push(Loaded {
                binary: Arc::new(binary),
                path: path.to_string_lossy().into_owned(),
                root: root.as_deref().map(Root::path),
                is_program: false,
                _open_root: root,
            });
            next
        })
    }

    fn notify_unreadable(&mut self, path: &Path, lack: &str) {
        let problem = format!("{} is deleted, replaced or unreadable, so {lack}", path.display());
        self.notify(problem, "run sampcov as root, or keep the file in place while it is in use");
    }

    fn notify(&mut self, problem: String, remedy: &str) {
        if self.notices.len() < MOST_NOTICES {
            self.notices.insert(Notice::new(problem, remedy));
        }
    }
}
