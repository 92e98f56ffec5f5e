//! Each build, opened once however many processes map it.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::elf::ELFMAG;
use rustc_hash::FxHashMap;

use super::files::{self, Mapped, View};
use super::memory::{self, Image};
use super::settled::settled_since;
use crate::arch;
use crate::binary::{Binary, ModuleId, Role};
use crate::os::clock;
use crate::os::process::Mapping;
use crate::os::{path_text, regular};
use crate::recording::ModuleIndex;
use crate::text::notice::Notice;

/// A target can run any number of unreadable files, and the first few make the point.
const MOST_NOTICES: usize = 20;
/// What the kernel calls shared memory that never had a file, as JIT compilers use it.
const FILELESS: [&str; 5] = ["/memfd:", "/dev/zero", "/SYSV", "/anon_hugepage", "anon_inode:"];

/// A build that some process has mapped.
pub struct Loaded {
    pub binary: Arc<Binary>,
    /// As the first process to map it saw it, written by `path_text`.
    pub path: String,
    /// That process's file system, if it is not sampcov's. It may go with the process.
    pub root: Option<PathBuf>,
    /// Some process ran it as its main executable.
    pub is_program: bool,
}

/// The build in a mapped file.
#[derive(Clone, Copy)]
pub struct Found {
    pub module: ModuleIndex,
    /// Before this time, by the clock of samples, the mapping may have held other code.
    pub since: u64,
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

    /// Frees what has been read of a binary, unless someone else is still using it.
    pub fn release(&mut self, module: ModuleIndex) {
        if let Some(binary) = Arc::get_mut(&mut self.modules[module.index()].binary)
            && let Some(unread) = binary.unread()
        {
            *binary = unread;
        }
    }

    pub fn kernel(&mut self) -> ModuleIndex {
        self.add(super::kernel::image(), None)
    }

    pub fn vdso(&mut self, mapping: &Mapping) -> Option<Found> {
        // A 32-bit process has another vDSO.
        if mapping.range.start.0 <= u32::MAX.into() {
            return None;
        }
        if self.vdso.is_none() {
            let binary = Binary::from_bytes(memory::vdso()?, &mapping.path).ok()?;
            self.vdso = Some(self.add(binary, None));
        }
        Some(Found { module: self.vdso?, since: 0 })
    }

    /// The build in a mapped file. The kernel maps the program `first` after an `exec`.
    pub fn load(&mut self, view: &View, mapping: &Mapping, first: bool) -> Option<Found> {
        let Some(mapped) = view.open(mapping) else {
            return Some(Found { module: self.recover(view, mapping)?, since: 0 });
        };
        let (metadata, names) = (mapped.metadata.clone(), mapped.names.clone());
        let settled = settled_since(&metadata);
        let stamp = (metadata.dev(), metadata.ino(), metadata.ctime(), metadata.ctime_nsec());
        // Until the file has settled, it could change again and keep its stamp.
        let is_stamp_final = settled <= clock::now();
        let known = self.by_file.get(&stamp).copied();
        let module = known.unwrap_or_else(|| self.open(mapped, &files::plain_path(mapping), view));
        if is_stamp_final {
            self.by_file.insert(stamp, module);
        }
        let (module, runs) = (module?, view.runs(&metadata));
        let loaded = &mut self.modules[module.index()];
        loaded.binary.release_file(names);
        if runs.unwrap_or(first) {
            loaded.binary.mark_executed();
            // When a program is started through `ld.so`, the kernel takes that for the program.
            loaded.is_program |= loaded.binary.role() != Role::Loader;
        }
        // Nobody can write to the file of a running program.
        Some(Found { module, since: if runs == Some(true) { 0 } else { settled } })
    }

    fn open(&mut self, mapped: Mapped, path: &Path, view: &View) -> Option<ModuleIndex> {
        let mut magic = [0; ELFMAG.len()];
        mapped.file.read_exact_at(&mut magic, 0).ok().filter(|()| magic == ELFMAG)?;
        match Binary::open(mapped.file, path) {
            Ok(binary) => Some(self.add_file(binary, view)),
            Err(error) => {
                let problem = format!("some code is shown as [unknown]: {error}");
                let remedy = format!("none; only intact {} ELF files can be analysed", arch::NAME);
                self.notify(problem, &remedy);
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
        let names = view.names(mapping);
        let same_build = |name: &PathBuf| -> Option<(Binary, Metadata)> {
            let (file, metadata) = regular::open(name).ok()?;
            let copy = Binary::open(file, &path).ok()?;
            (copy.id() == image.id() && copy.has_same_code(&image)).then_some((copy, metadata))
        };
        if let Some((copy, metadata)) = names.iter().find_map(same_build) {
            let module = self.add_file(copy, view);
            let loaded = &mut self.modules[module.index()];
            loaded.binary.release_file(names);
            loaded.is_program |= view.runs(&metadata) == Some(true);
            return Some(module);
        }
        let unseen = self.next_index();
        let module = self.add_file(image, view);
        if module == unseen {
            let lack = "it was read from memory: its time and stacks are right, but it has no \
                        names, lines or coverage";
            self.notify_unreadable(&path, lack);
        }
        Some(module)
    }

    /// A build id is only a claim: `patchelf`, a patch or a fixed `--build-id` leaves it as it was.
    /// A file whose code is not that of the first with its id goes by its content instead.
    fn add_file(&mut self, mut binary: Binary, view: &View) -> ModuleIndex {
        let namesake = self.by_id.get(binary.id()).map(|&module| &self.get(module).binary);
        if namesake.is_some_and(|namesake| !namesake.has_same_code(&binary)) {
            binary.identify_by_content();
        }
        self.add(binary, view.root.as_ref().map(|root| root.path.clone()))
    }

    fn add(&mut self, binary: Binary, root: Option<PathBuf>) -> ModuleIndex {
        let next = self.next_index();
        *self.by_id.entry(binary.id().clone()).or_insert_with(|| {
            self.modules.push(Loaded {
                path: path_text::encode(binary.path().as_os_str().as_bytes()),
                is_program: binary.role() == Role::Program,
                binary: Arc::new(binary),
                root,
            });
            next
        })
    }

    fn notify_unreadable(&mut self, path: &Path, lack: &str) {
        let problem = format!("{} is deleted, replaced or unreadable, so {lack}", path.display());
        let remedy = if nix::unistd::geteuid().is_root() {
            "keep the file in place until a moment after the process that uses it has ended"
        } else {
            "run sampcov as root, or keep the file in place while it is in use"
        };
        self.notify(problem, remedy);
    }

    fn notify(&mut self, problem: String, remedy: &str) {
        if self.notices.len() < MOST_NOTICES {
            self.notices.insert(Notice::new(problem, remedy));
        }
    }
}
