//! The address space of each traced process: which build's code lies at which address.

mod files;
mod jit;
mod kernel;
mod memory;
mod moved;
mod patched;
mod pool;
mod settled;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rangemap::RangeMap;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::files::open_mapped;
use self::files::{Root, View};
use self::jit::JitNames;
pub use self::kernel::KernelNames;
pub use self::pool::Loaded;
use self::pool::{Found, Pool};
use crate::arch::ENTRY_MARKER_SIZE;
use crate::arch::address::{ElfAddress, FileOffset, RuntimeAddress};
use crate::binary::Binary;
use crate::capture::Event;
use crate::os::process::{Mapping, Task};
use crate::recording::{ModuleIndex, UNKNOWN_CODE};
use crate::text::notice::Notice;

/// How many exited processes are remembered, since a probe's hit can arrive after the exit.
const REMEMBERED_EXITS: usize = 64;

/// Follows the events of a capture.
#[derive(Default)]
pub struct Spaces {
    processes: FxHashMap<i32, Process>,
    exited: VecDeque<i32>,
    pool: Pool,
    /// The first module for which `resolve_at` had to refuse an address.
    doubted: OnceLock<ModuleIndex>,
}

#[derive(Default)]
struct Process {
    threads: FxHashSet<i32>,
    /// Executable memory. Shared with the parent until either maps something.
    regions: Arc<RangeMap<RuntimeAddress, Region>>,
    /// For each module, the origin of its latest mapping. The kernel does not report unmapping.
    latest: Arc<FxHashMap<ModuleIndex, RuntimeAddress>>,
    /// Its file system as last seen, if that is not sampcov's own.
    root: Option<Arc<Root>>,
    /// It has replaced its program and mapped no file since.
    just_executed: bool,
    /// Each of its mappings has been reported as it was made, before it could be written to.
    is_seen_from_start: bool,
    /// The `moved::candidates` that are still to be looked at. Listed when first needed.
    beside_files: Option<Vec<RuntimeAddress>>,
    jit: JitNames,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Region {
    /// `origin` is where the file's first byte would be, so it holds for any part of the region.
    Module {
        module: ModuleIndex,
        origin: RuntimeAddress,
        /// See `Found::since`.
        since: u64,
    },
    Outside,
}

impl Spaces {
    /// Returns the index of a build that was not seen before. Indexes count up from 0.
    pub fn apply(&mut self, event: &Event) -> Option<ModuleIndex> {
        match *event {
            Event::Sample(_)
            | Event::Confirmed { .. }
            | Event::Unfollowed { .. }
            | Event::Followed { .. } => {}
            Event::Mapped { pid, ref mapping } => return self.map(pid, mapping),
            Event::Forked { parent, child } if parent.pid != child.pid => {
                self.fork(parent.pid, child);
            }
            Event::Forked { child: task, .. } | Event::Named { task, .. } => {
                self.processes.entry(task.pid).or_default().threads.insert(task.tid);
            }
            Event::Executed { pid } => {
                let root = self.processes.remove(&pid).and_then(|old| old.root);
                let threads = FxHashSet::from_iter([pid]);
                let process = Process {
                    threads,
                    root,
                    just_executed: true,
                    is_seen_from_start: true,
                    ..Process::default()
                };
                self.processes.insert(pid, process);
            }
            Event::Exited(task) => self.exit(task),
        }
        None
    }

    /// The build in a mapping that a stopped process has now.
    /// The process's addresses are left to `apply`, whose events may lag behind.
    pub fn identify(&mut self, pid: i32, mapping: &Mapping) -> Option<ModuleIndex> {
        let threads =
            crate::os::process::live_thread(pid).into_iter().map(|task| task.tid).collect();
        let view = Process { threads, ..Process::default() }.view(pid);
        Some(self.pool.load(&view, mapping, false)?.module)
    }

    /// Adds the module that stands for the kernel, unless it is there.
    pub fn add_kernel(&mut self) -> ModuleIndex {
        self.pool.kernel()
    }

    pub fn module(&self, module: ModuleIndex) -> &Loaded {
        self.pool.get(module)
    }

    /// The code that is at an address now. For the address in a sample, use `resolve_at`.
    pub fn resolve(&self, pid: i32, address: RuntimeAddress) -> Option<(ModuleIndex, ElfAddress)> {
        self.resolve_at(pid, address, u64::MAX)
    }

    /// The code that was at an address at the time of a sample, unless that is in doubt.
    pub fn resolve_at(
        &self,
        pid: i32,
        address: RuntimeAddress,
        time: u64,
    ) -> Option<(ModuleIndex, ElfAddress)> {
        let Region::Module { module, origin, since } = self.region(pid, address)? else {
            return None;
        };
        if time < since {
            self.doubted.get_or_init(|| module);
            return None;
        }
        Some((module, self.module(module).binary.address_of(FileOffset(address - origin))?))
    }

    /// Frees what has been read of each binary that no running process has mapped and that nobody
    /// else holds. It is read again if it is needed. Returns all modules that are not mapped, so
    /// that their other holders can let go too.
    pub fn release_unused(&mut self) -> Vec<ModuleIndex> {
        let running = self.processes.values().filter(|process| !process.threads.is_empty());
        let used: FxHashSet<_> = running.flat_map(|process| process.latest.keys()).collect();
        let all = (0..self.pool.next_index().0).map(ModuleIndex);
        let unused: Vec<_> = all.filter(|module| !used.contains(module)).collect();
        unused.iter().for_each(|&module| self.pool.release(module));
        unused
    }

    /// Whether any of these addresses holds a module's code.
    pub fn has_module_in(&self, pid: i32, range: &Range<RuntimeAddress>) -> bool {
        let mut regions = self
            .processes
            .get(&pid)
            .into_iter()
            .flat_map(|process| process.regions.overlapping(range));
        regions.any(|(_, region)| *region != Region::Outside)
    }

    /// Whether code can run at this address, be it a module's or not.
    pub fn is_executable(&self, pid: i32, address: RuntimeAddress) -> bool {
        self.region(pid, address).is_some()
    }

    /// Where a process has this instruction. Of two loads of one build, the later is taken.
    pub fn runtime_address(
        &self,
        pid: i32,
        module: ModuleIndex,
        address: ElfAddress,
    ) -> Option<RuntimeAddress> {
        let FileOffset(offset) = self.module(module).binary.offset_of(address)?;
        let process = self.processes.get(&pid)?;
        let loads = process.regions.iter().filter_map(|(range, region)| match *region {
            Region::Module { module: mapped, origin, .. }
                if mapped == module && range.contains(&(origin + offset)) =>
            {
                Some(origin)
            }
            _ => None,
        });
        loads
            .max_by_key(|origin| process.latest.get(&module) == Some(origin))
            .map(|origin| origin + offset)
    }

    /// A name for code outside every module: the one that a JIT compiler gave it, if any.
    pub fn name_outside(&mut self, pid: i32, address: RuntimeAddress) -> Arc<str> {
        let jit = self.processes.get_mut(&pid).map(|process| &mut process.jit);
        let name = jit.and_then(|jit| jit.name(pid, address, &mut self.pool.notices));
        name.unwrap_or_else(|| UNKNOWN_CODE.into())
    }

    pub fn notices(&self) -> Vec<Notice> {
        let doubt = self.doubted.get().map(|&module| {
            let path = &self.module(module).path;
            Notice::new(
                format!(
                    "some samples are shown as [unknown] and prove nothing: files such as {path} \
                     were written or replaced within moments of them, so they may be of another build"
                ),
                "give each build a path of its own, and write it at least 20 ms before it runs",
            )
        });
        self.pool.notices.iter().cloned().chain(doubt).collect()
    }

    fn region(&self, pid: i32, address: RuntimeAddress) -> Option<Region> {
        self.processes.get(&pid)?.regions.get(&address).copied()
    }

    fn map(&mut self, pid: i32, mapping: &Mapping) -> Option<ModuleIndex> {
        if mapping.range.is_empty() {
            return None;
        }
        let process = self.processes.entry(pid).or_default();
        let unseen = self.pool.next_index();
        let found = if mapping.path == Path::new("[vdso]") {
            self.pool.vdso(mapping)
        } else if mapping.inode != 0 {
            let view = process.view(pid);
            self.pool.load(&view, mapping, std::mem::take(&mut process.just_executed))
        } else {
            None
        };
        match found {
            Some(found) => {
                // Making code writable is reported as one more mapping of it.
                let may_be_patched =
                    !process.is_seen_from_start || process.latest.contains_key(&found.module);
                process.insert(
                    mapping.range.clone(),
                    found,
                    mapping.range.start - mapping.offset.0,
                );
                if may_be_patched {
                    process.exclude_patches(pid, mapping, &self.pool.get(found.module).binary);
                }
            }
            None => {
                Arc::make_mut(&mut process.regions).insert(mapping.range.clone(), Region::Outside);
                process.find_moved_code(pid, &mapping.range, &mut self.pool);
            }
        }
        (self.pool.next_index() != unseen).then_some(unseen)
    }

    fn fork(&mut self, parent: i32, child: Task) {
        let mut process = Process::default();
        process.threads.insert(child.tid);
        if let Some(parent) = self.processes.get(&parent) {
            process.regions = parent.regions.clone();
            process.latest = parent.latest.clone();
            process.root = parent.root.clone();
        }
        self.processes.insert(child.pid, process);
    }

    fn exit(&mut self, task: Task) {
        let Some(process) = self.processes.get_mut(&task.pid) else { return };
        process.threads.remove(&task.tid);
        if !process.threads.is_empty() {
            return;
        }
        self.exited.push_back(task.pid);
        if self.exited.len() > REMEMBERED_EXITS
            && let Some(oldest) = self.exited.pop_front()
            // The pid may belong to a new process by now.
            && self.processes.get(&oldest).is_some_and(|process| process.threads.is_empty())
        {
            self.processes.remove(&oldest);
        }
    }
}

impl Process {
    fn insert(&mut self, range: Range<RuntimeAddress>, found: Found, origin: RuntimeAddress) {
        let Found { module, since } = found;
        Arc::make_mut(&mut self.latest).insert(module, origin);
        Arc::make_mut(&mut self.regions).insert(range, Region::Module { module, origin, since });
    }

    /// Takes patched bytes out of their module, and tells the binary for the sake of its graph.
    fn exclude_patches(&mut self, pid: i32, mapping: &Mapping, binary: &Binary) {
        for patch in patched::find(pid, mapping, binary) {
            let offset = mapping.offset + (patch.start - mapping.range.start);
            binary.address_of(offset).into_iter().for_each(|start| binary.note_patch(start));
            let range = patch.start - ENTRY_MARKER_SIZE..patch.end;
            Arc::make_mut(&mut self.regions).insert(range, Region::Outside);
        }
    }

    /// Looks whether memory without an ELF file holds a module's code. A JIT compiler maps such
    /// memory all the time, so this is done only where a module was, or may have been unseen.
    fn find_moved_code(&mut self, pid: i32, range: &Range<RuntimeAddress>, pool: &mut Pool) {
        let beside_files = self.beside_files.get_or_insert_with(|| moved::candidates(pid));
        let was_module = |(&module, &origin): (&ModuleIndex, &RuntimeAddress)| {
            pool.get(module).binary.code_segments().any(|(code, offset)| {
                let start = origin + offset.0;
                start < range.end && range.start < start + (code.end - code.start)
            })
        };
        let is_candidate = beside_files.extract_if(.., |start| range.contains(start)).count() > 0;
        if !is_candidate && !self.latest.iter().any(was_module) {
            return;
        }
        let (view, layout) = (self.view(pid), Mapping::all(pid));
        if let Some(code) = moved::find(&view, &layout, range)
            && let Some(found) = pool.load(&view, code.neighbour, false)
        {
            self.insert(code.range, found, code.origin);
        }
    }

    /// Looks through any thread that is alive, since the main one may have exited.
    fn view(&mut self, pid: i32) -> View {
        let tasks = std::iter::once(&pid).chain(&self.threads);
        let mut directories = tasks.map(|tid| PathBuf::from(format!("/proc/{tid}")));
        let live = directories.find(|directory| Root::update(&mut self.root, directory).is_ok());
        View { live, root: self.root.clone() }
    }
}
