//! What the threads of the uprobes share: each module's traps, and the processes that have it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::Sender;
use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::program::Program;
use crate::arch::address::{ElfAddress, FileOffset, RuntimeAddress};
use crate::os::process::Mapping;
use crate::os::watchdog::Link;
use crate::recording::ModuleIndex;
use crate::trap::memory::Memory;
use crate::trap::progress::{BusyJumps, Progress};
use crate::trap::{Gap, Report, Site};

/// The sites in one link. The watchdog can close a link only once it is whole, which takes 4 µs a
/// site, while closing takes 90 ms however small it is.
pub const LINK_SITES: usize = 1 << 15;
/// Most forks call `exec` or end sooner than this, and linking them would only hold up the next.
const FORK_DELAY: Duration = Duration::from_millis(20);
const REMEMBERED_TARGETS: usize = 4096;
/// A hit on a jump costs its thread about a microsecond.
const LEAST_JUMP_HITS: u32 = 128;

pub struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    sender: Sender<Vec<Report>>,
}

#[derive(Default)]
pub struct State {
    pub modules: FxHashMap<ModuleIndex, Planted>,
    /// By the number in their cookies, which is never used again.
    pub targets: BTreeMap<u32, Target>,
    /// The process and module of the latest targets, since a hit can be read after its process's end.
    pub cookies: BTreeMap<u32, (i32, ModuleIndex)>,
    /// Links for the linking thread to close.
    pub discarded: Vec<Link>,
    pub reports: Vec<Report>,
    pub is_releasing: bool,
    /// Every link is closed.
    pub is_released: bool,
    without_traps: FxHashSet<ModuleIndex>,
    next_target: u32,
    busy_jumps: BusyJumps,
}

pub struct Planted {
    pub program: Arc<Program>,
    pub sites: Vec<Site>,
    pub offsets: Vec<FileOffset>,
    pub progress: Progress,
    /// `Program::lost` as last seen.
    pub lost: u64,
}

/// One file in one process.
pub struct Target {
    pub pid: i32,
    pub module: ModuleIndex,
    pub mapping: Mapping,
    start: ElfAddress,
    pub file: Option<Arc<File>>,
    pub memory: Option<Memory>,
    /// It stays mapped, so that a trap can be lifted by writing the file's byte back.
    pub is_permanent: bool,
    /// Each of these is by its first site's index, divided by `LINK_SITES`.
    pub links: BTreeMap<usize, Link>,
    pub outdated: BTreeSet<usize>,
    /// The sites in `links`.
    pub linked: FixedBitSet,
    /// When to make its first links, or `None` once they are all made.
    pub due: Option<Instant>,
}

impl Shared {
    pub fn new(sender: Sender<Vec<Report>>) -> Self {
        Self { state: Mutex::default(), changed: Condvar::new(), sender }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a change that the linking thread may have to act on.
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.lock());
        self.notify();
        result
    }

    pub fn notify(&self) {
        self.changed.notify_one();
    }

    pub fn wait(&self, state: MutexGuard<'_, State>, limit: Duration) {
        drop(self.changed.wait_timeout(state, limit));
    }

    pub fn send_reports(&self, state: &mut State) {
        if !state.reports.is_empty() {
            // This fails only if the session no longer wants them.
            _ = self.sender.send(std::mem::take(&mut state.reports));
        }
    }
}

impl State {
    pub fn plant(
        &mut self,
        module: ModuleIndex,
        program: Option<io::Result<Program>>,
        sites: Vec<Site>,
        offsets: Vec<FileOffset>,
    ) {
        match program {
            Some(Ok(program)) => {
                let (program, progress) = (
                    Arc::new(program),
                    Progress::new(&sites, LEAST_JUMP_HITS, self.busy_jumps.clone()),
                );
                self.modules.insert(module, Planted { program, sites, offsets, progress, lost: 0 });
                return self.announce(module);
            }
            Some(Err(error)) => self.refused(module, &error),
            None => {}
        }
        self.without_traps.insert(module);
        self.targets.retain(|_, target| target.module != module);
    }

    pub fn refused(&mut self, module: ModuleIndex, error: &io::Error) {
        let cause = Gap::Refused(error.raw_os_error().unwrap_or(libc::EIO));
        self.reports.push(Report::Gap { module: Some(module), cause });
    }

    /// A link holds for every mapping of its file in the process, also for later ones.
    pub fn mapped(&mut self, pid: i32, module: ModuleIndex, mapping: &Mapping, start: ElfAddress) {
        let is_same = |target: &Target| {
            (target.pid, target.module, target.mapping.inode) == (pid, module, mapping.inode)
        };
        if !self.without_traps.contains(&module) && !self.targets.values().any(is_same) {
            self.add(Target::new(pid, module, mapping.clone(), start, Instant::now()));
        }
    }

    pub fn forked(&mut self, parent: i32, child: i32) {
        self.forget(child);
        let due = Instant::now() + FORK_DELAY;
        let inherited = self.targets.values().filter(|target| target.pid == parent);
        let copies =
            inherited.map(|it| Target::new(child, it.module, it.mapping.clone(), it.start, due));
        Vec::from_iter(copies).into_iter().for_each(|target| self.add(target));
    }

    /// Returns whether the process had code that was still to be armed.
    pub fn forget(&mut self, pid: i32) -> bool {
        let mut was_unarmed = false;
        for (_, target) in
            Vec::from_iter(self.targets.extract_if(.., |_, target| target.pid == pid))
        {
            self.discarded.extend(target.links.into_values());
            if target.due.is_some() && self.modules.contains_key(&target.module) {
                was_unarmed = true;
                self.announce(target.module);
            }
        }
        was_unarmed
    }

    /// The watchdog has closed the links, so every target starts over under a new number.
    pub fn start_over(&mut self) {
        for old in std::mem::take(&mut self.targets).into_values() {
            self.discarded.extend(old.links.into_values());
            self.add(Target::new(old.pid, old.module, old.mapping, old.start, Instant::now()));
        }
    }

    /// Reports that the module is armed from now on, or that it is not.
    pub fn announce(&mut self, module: ModuleIndex) {
        let is_pending = |target: &Target| target.module == module && target.due.is_some();
        if self.modules.contains_key(&module) {
            let since = (!self.targets.values().any(is_pending)).then(SystemTime::now);
            self.reports.push(Report::Armed { module, since });
        }
    }

    fn add(&mut self, target: Target) {
        let module = target.module;
        self.cookies.insert(self.next_target, (target.pid, module));
        self.targets.insert(self.next_target, target);
        if self.cookies.len() > self.targets.len() + 2 * REMEMBERED_TARGETS {
            let oldest = self.next_target.saturating_sub(REMEMBERED_TARGETS as u32);
            self.cookies.retain(|number, _| *number >= oldest || self.targets.contains_key(number));
        }
        self.next_target = (self.next_target + 1) % (1 << 31);
        self.announce(module);
    }
}

impl Target {
    fn new(
        pid: i32,
        module: ModuleIndex,
        mapping: Mapping,
        start: ElfAddress,
        due: Instant,
    ) -> Self {
        let (links, outdated, linked) = Default::default();
        Self {
            pid,
            module,
            mapping,
            start,
            file: None,
            memory: None,
            is_permanent: false,
            links,
            outdated,
            linked,
            due: Some(due),
        }
    }

    pub fn address(&self, site: &Site) -> RuntimeAddress {
        self.mapping.range.start + (site.address - self.start)
    }

    pub fn has_trap(&self, site: &Site) -> Option<bool> {
        let [byte] = self.memory.as_ref()?.read(self.address(site)).ok()?;
        Some(byte == crate::arch::BREAKPOINT_BYTE)
    }

    /// Writes the file's byte back, if that is safe. It writes no other byte, as the kernel may be
    /// removing traps meanwhile, and one that was put back after that would kill the process.
    pub fn lift(&self, site: &Site) {
        if let (true, Some(memory)) = (self.is_permanent, &self.memory)
            && self.has_trap(site) == Some(true)
        {
            // If this fails, further hits have the link renewed.
            _ = memory.write(self.address(site), &[site.original]);
        }
    }
}
