//! One traced process: which modules it has loaded, and the traps in them.

use std::cell::RefCell;
use std::ffi::c_int;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::catalog::{Catalog, Lookup};
use super::load::Load;
use super::sigtrap::{Action, Caller};
use super::tracee::Tracee;
use super::walk::Calls;
use crate::arch::address::RuntimeAddress;
use crate::os::process::{self, Mapping};
use crate::recording::ModuleIndex;
use crate::trap::memory::Memory;
use crate::trap::progress::Progress;
use crate::trap::{Gap, Report};

/// Each hit stops a thread for about 10 µs, and a large program has a thousand jumps to give up.
const LEAST_JUMP_HITS: u32 = 16;

/// What a group of processes has found so far in each module.
pub type Findings = Rc<RefCell<FxHashMap<ModuleIndex, Rc<RefCell<Progress>>>>>;

#[derive(Default)]
pub struct Process {
    pub pid: i32,
    /// Those that are traced and have not begun to exit.
    pub threads: FxHashSet<Tracee>,
    pub memory: Option<Memory>,
    pub loads: Vec<Load>,
    pub action: Action,
    /// Threads that read or set SIGTRAP's action while it is or gets ignored, and whether it was
    /// before. They are followed to the end of that call.
    pub in_sigaction: FxHashMap<Tracee, bool>,
    /// Its code has been put back, and each thread is detached as soon as it pauses.
    pub is_leaving: bool,
    /// It has passed the hook on `exec`.
    pub has_announced_exec: bool,
    /// Mappings that are known to get no traps.
    left_alone: Vec<Mapping>,
    findings: Findings,
    /// It runs in its parent's memory, as after `vfork`.
    shares_memory: bool,
}

impl Process {
    /// A process whose memory holds no trap.
    pub fn new(pid: i32, findings: Findings) -> Self {
        Self { pid, threads: FxHashSet::from_iter([Tracee(pid)]), findings, ..Self::default() }
    }

    pub fn fork(&self, child: Tracee, shares_memory: bool) -> Self {
        let own = |load: &Load| Load { copied: Rc::new((*load.copied).clone()), ..load.clone() };
        Self {
            loads: if shares_memory {
                self.loads.clone()
            } else {
                self.loads.iter().map(own).collect()
            },
            shares_memory,
            action: self.action,
            is_leaving: self.is_leaving,
            left_alone: self.left_alone.clone(),
            ..Self::new(child.0, self.findings.clone())
        }
    }

    /// Opens the memory of a forked process at its first stop. Returns whether that worked.
    pub fn open_inherited(&mut self, tracee: Tracee) -> bool {
        let is_open = self.open_memory(tracee);
        if let Some(memory) = self.memory.as_ref().filter(|_| !self.shares_memory) {
            self.loads.iter().for_each(|load| load.adopt_copies(memory));
        }
        is_open
    }

    fn open_memory(&mut self, tracee: Tracee) -> bool {
        self.memory = Memory::open(tracee.0).ok();
        let (None, Some(at)) = (&self.memory, self.system_call()) else {
            return self.memory.is_some();
        };
        // A process that forbids core dumps hides its memory even from its tracer.
        let set_dumpable = |value| {
            _ = tracee.call(at, libc::SYS_prctl, &[libc::PR_SET_DUMPABLE as u64, value, 0, 0]);
        };
        set_dumpable(1);
        self.memory = Memory::open(tracee.0).ok();
        if self.memory.is_none() {
            self.loads.iter().for_each(|load| load.restore_through_ptrace(tracee));
        }
        set_dumpable(0);
        self.memory.is_some()
    }

    pub fn load_at(&self, address: RuntimeAddress) -> Option<usize> {
        self.loads.iter().position(|load| load.mapping.range.contains(&address))
    }

    /// Plants traps in what has been mapped since the last scan, and forgets what is gone. Returns
    /// false while a question about a file is open.
    pub fn scan(
        &mut self,
        tracee: Tracee,
        catalog: &mut Catalog,
        reports: &mut Vec<Report>,
    ) -> bool {
        let mappings = self.forget_unmapped(tracee, reports);
        let (had_sites, known, mut is_complete) = (self.has_sites(), self.loads.len(), true);
        for mapping in mappings {
            let is_known = self.left_alone.contains(&mapping)
                || self.loads.iter().any(|load| is_same_code(&load.mapping, &mapping));
            if is_known || mapping.inode == 0 || self.is_leaving {
                continue;
            }
            match catalog.look_up(self.pid, tracee.0, &mapping, reports) {
                Lookup::Unanswered => is_complete = false,
                Lookup::LeftAlone => self.left_alone.push(mapping),
                Lookup::Planted(identity, planting) => {
                    let (module, start) = (identity.module, identity.start);
                    let fresh = || {
                        Rc::new(RefCell::new(Progress::new(
                            &planting.sites,
                            LEAST_JUMP_HITS,
                            catalog.busy_jumps.clone(),
                        )))
                    };
                    let progress =
                        self.findings.borrow_mut().entry(module).or_insert_with(fresh).clone();
                    self.add(
                        Load {
                            module,
                            mapping,
                            start,
                            planting,
                            progress,
                            swept: 0,
                            calls: Calls::default(),
                            copied: Rc::default(),
                        },
                        reports,
                    );
                }
            }
        }
        let gained_sites = self.has_sites() && !had_sites;
        if let Some(memory) = &self.memory {
            let follows_actions = self.has_sites() || self.action.is_ignore();
            for load in &self.loads[if gained_sites { 0 } else { known }..] {
                if !load.plant_hooks(memory, follows_actions).unwrap_or(false) {
                    reports.push(Report::Gap { module: None, cause: Gap::Unwritable });
                }
            }
        }
        if gained_sites {
            let mut action = self.action;
            self.caller(tracee).and_then(|caller| action.catch_up(&caller));
            self.action = action;
        }
        is_complete
    }

    fn forget_unmapped(&mut self, tracee: Tracee, reports: &mut Vec<Report>) -> Vec<Mapping> {
        let mappings = process::mappings(tracee.0);
        // The list is empty for a process that is being killed, or has hidden its memory.
        if !mappings.is_empty() {
            let is_mapped =
                |load: &Load| mappings.iter().any(|now| is_same_code(&load.mapping, now));
            for load in self.loads.extract_if(.., |load| !is_mapped(load)) {
                if let Some(memory) = &self.memory {
                    load.read_notes(memory, self.pid, reports);
                    load.disown_copies(memory);
                }
            }
            self.left_alone.retain(|mapping| mappings.contains(mapping));
        }
        mappings
    }

    fn add(&mut self, mut load: Load, reports: &mut Vec<Report>) {
        let Some(memory) = &self.memory else { return };
        load.adopt_copies(memory);
        if load.plant_sites(memory).unwrap_or(false) {
            return self.loads.push(load);
        }
        _ = load.restore_code(memory).and_then(|()| load.restore_padding(memory));
        reports.push(Report::Gap { module: Some(load.module), cause: Gap::Unwritable });
        self.left_alone.push(load.mapping);
    }

    /// Lifts the traps that other processes have made needless, so that no child inherits them.
    pub fn sweep(&mut self) {
        if let Some(memory) = &self.memory {
            self.loads.iter_mut().for_each(|load| _ = load.sweep(memory));
        }
    }

    /// Reports all that the copies of traced functions have noted so far.
    pub fn read_notes(&self, reports: &mut Vec<Report>) {
        if let Some(memory) = &self.memory {
            self.loads.iter().for_each(|load| load.read_notes(memory, self.pid, reports));
        }
    }

    /// For a process whose memory is gone, with whatever was noted there since it was last read.
    pub fn report_unread_notes(&self, reports: &mut Vec<Report>) {
        let with_copies = self.loads.iter().filter(|load| load.copies_start().is_some());
        let gap = |load: &Load| Report::Gap { module: Some(load.module), cause: Gap::Unread };
        reports.extend(with_copies.filter(|_| !self.shares_memory && !self.is_leaving).map(gap));
    }

    /// Asks each thread to pause so that it can be detached, and puts the code back.
    pub fn leave(&mut self, reports: &mut Vec<Report>) {
        self.is_leaving = true;
        self.threads.iter().for_each(|thread| thread.interrupt());
        if let Some(memory) = &self.memory {
            // This fails only where the code is no longer mapped.
            self.loads.iter().for_each(|load| _ = load.restore_code(memory));
        }
        self.read_notes(reports);
    }

    /// Once no thread is traced any more, none can be on its way to a trap in padding.
    pub fn finish_leaving(&self) {
        if let (true, Some(memory)) = (self.is_leaving, &self.memory) {
            self.loads.iter().for_each(|load| _ = load.restore_padding(memory));
        }
    }

    pub fn report_gaps(&self, cause: Gap, reports: &mut Vec<Report>) {
        let armed = self.loads.iter().filter(|load| load.has_sites());
        reports.extend(armed.map(|load| Report::Gap { module: Some(load.module), cause }));
    }

    pub fn repair_action(&self, tracee: Tracee) {
        self.caller(tracee).and_then(|caller| self.action.repair(&caller));
    }

    pub fn resume(&self, tracee: Tracee, signal: c_int) {
        if self.in_sigaction.contains_key(&tracee) {
            tracee.resume_until_call(signal);
        } else {
            tracee.resume(signal);
        }
    }

    /// Whether `ignore_again` is safe, and may have something to do.
    pub fn may_ignore_again(&self) -> bool {
        self.action.is_ignore() && self.threads.len() == 1 && self.in_sigaction.is_empty()
    }

    /// As `Action::ignore_again`, if that is safe.
    pub fn ignore_again(&self, tracee: Tracee) -> Option<bool> {
        self.action.ignore_again(&self.caller(tracee).filter(|_| self.may_ignore_again())?)
    }

    pub fn caller(&self, tracee: Tracee) -> Option<Caller<'_>> {
        Some(Caller { tracee, memory: self.memory.as_ref()?, system_call: self.system_call()? })
    }

    fn system_call(&self) -> Option<RuntimeAddress> {
        self.loads.iter().find_map(Load::system_call)
    }

    fn has_sites(&self) -> bool {
        self.loads.iter().any(Load::has_sites)
    }
}

/// Whether `now` is a part of what was `loaded`. Some programs move their code to anonymous huge
/// pages at the same address, traps and all.
fn is_same_code(loaded: &Mapping, now: &Mapping) -> bool {
    let is_anonymous = now.inode == 0 || now.path.to_string_lossy().starts_with("/anon_hugepage");
    let overlaps = loaded.range.start < now.range.end && now.range.start < loaded.range.end;
    overlaps && (loaded.origin() == now.origin() || is_anonymous)
}
