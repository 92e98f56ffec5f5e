//! Traps through the kernel's uprobes, in a process that sampcov did not start.
//!
//! The kernel plants and handles them, and removes them when their link is closed, so nothing that
//! happens to sampcov can crash the target. One thread makes links, which is slow. Another reads the
//! hits and lifts each trap at once, since a hot one slows its thread a thousandfold.

mod bpf;
mod hits;
mod linker;
mod permanent;
mod program;
mod state;
mod support;

use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread;

use crossbeam_channel::Receiver;

use self::program::Program;
use self::state::Shared;
pub use self::support::check;
use super::{Abilities, Report, Site};
use crate::arch::{self, address::ElfAddress};
use crate::binary::Binary;
use crate::os::process::Mapping;
use crate::os::watchdog;
use crate::recording::ModuleIndex;
use crate::text::notice::Notice;

/// A detour would outlast a sampcov that is killed.
pub const ABILITIES: Abilities = Abilities { detours: false, accepts: arch::takes_uprobe };

/// Dropping it has every uprobe removed.
pub struct Uprobes {
    shared: Arc<Shared>,
    ring: std::os::fd::OwnedFd,
}

impl Uprobes {
    pub fn start() -> Result<(Self, Receiver<Vec<Report>>), Notice> {
        check()?;
        watchdog::check()?;
        watchdog::guard_links();
        Self::try_start().map_err(support::refusal)
    }

    fn try_start() -> std::io::Result<(Self, Receiver<Vec<Report>>)> {
        let ring = program::ring()?;
        let (sender, reports) = crossbeam_channel::unbounded();
        let uprobes = Self {
            shared: Arc::new(Shared::new(sender)),
            ring: ring.as_fd().try_clone_to_owned()?,
        };
        let (for_hits, for_links) = (uprobes.shared.clone(), uprobes.shared.clone());
        thread::Builder::new().name("trap-links".into()).spawn(move || linker::run(&for_links))?;
        thread::Builder::new()
            .name("trap-hits".into())
            .spawn(move || hits::run(&for_hits, ring))?;
        Ok((uprobes, reports))
    }

    /// Says what a module gets in every process, which may be nothing.
    pub fn plant(&self, module: ModuleIndex, binary: &Binary, sites: Vec<Site>) {
        let offsets =
            sites.iter().map(|site| binary.offset_of(site.address).unwrap_or_default()).collect();
        let program = (!sites.is_empty()).then(|| Program::load(sites.len(), self.ring.as_fd()));
        self.shared.update(|state| state.plant(module, program, sites, offsets));
    }

    /// `start` is the address of the mapping's first byte.
    pub fn mapped(&self, pid: i32, module: ModuleIndex, mapping: &Mapping, start: ElfAddress) {
        self.shared.update(|state| state.mapped(pid, module, mapping, start));
    }

    pub fn forked(&self, parent: i32, child: i32) {
        self.shared.update(|state| state.forked(parent, child));
    }

    pub fn executed(&self, pid: i32) {
        self.shared.update(|state| state.forget(pid));
    }

    pub fn exited(&self, pid: i32) {
        self.shared.update(|state| {
            if state.forget(pid) {
                state.reports.push(Report::TooBrief);
            }
        });
    }

    /// Has every uprobe removed. The last reports follow.
    pub fn release(&self) {
        self.shared.update(|state| state.is_releasing = true);
    }
}

impl Drop for Uprobes {
    fn drop(&mut self) {
        self.release();
    }
}
