//! One mapping of a module in one process, and the changes that arm and restore it.
//!
//! Nothing records which traps a process holds, since a `fork` can copy them at any moment. A trap
//! is known by its address, and lifting one twice does no harm.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use super::copied::Copied;
use super::hooks::{Event, Hook};
use super::protocol::Planting;
use super::tracee::Tracee;
use super::walk::Calls;
use crate::arch::address::{ElfAddress, RuntimeAddress};
use crate::os::process::Mapping;
use crate::recording::ModuleIndex;
use crate::trap::memory::{Change, Memory};
use crate::trap::progress::Progress;
use crate::trap::{Edit, Site};

#[derive(Clone)]
pub struct Load {
    pub module: ModuleIndex,
    pub mapping: Mapping,
    /// The address of the mapping's first byte.
    pub start: ElfAddress,
    pub planting: Rc<Planting>,
    pub progress: Rc<RefCell<Progress>>,
    /// So many of `Progress::finished` are known to have no trap in this process.
    pub swept: usize,
    pub calls: Calls,
    /// Processes that share their memory share this.
    pub copied: Rc<RefCell<Copied>>,
}

impl Load {
    pub fn has_sites(&self) -> bool {
        !self.planting.sites.is_empty()
    }

    pub fn elf_address(&self, address: RuntimeAddress) -> ElfAddress {
        self.start + (address - self.mapping.range.start)
    }

    pub fn runtime_address(&self, address: ElfAddress) -> RuntimeAddress {
        self.mapping.range.start + (address - self.start)
    }

    pub fn site_at(&self, address: RuntimeAddress) -> Option<usize> {
        let address = Some(self.elf_address(address)).filter(|&it| !self.is_forwarded(it))?;
        self.planting.sites.binary_search_by_key(&address, |site| site.address).ok()
    }

    /// Whether the address lies in a function whose copy is in use, and which so has no sites.
    fn is_forwarded(&self, address: ElfAddress) -> bool {
        self.copies_start().is_some() && self.planting.tracing.copies.function_at(address).is_some()
    }

    /// Whether the site keeps threads out of a function until its copy is in place.
    fn is_guard(&self, site: usize) -> bool {
        let address = self.planting.sites[site].address;
        let function = self.planting.tracing.copies.function_at(address);
        function.is_some_and(|it| it.forwarding.start == address)
            && matches!(*self.copied.borrow(), Copied::NotYet)
    }

    pub fn hook_at(&self, address: RuntimeAddress) -> Option<Hook> {
        let address = self.elf_address(address);
        self.planting.hooks.iter().find(|hook| hook.edit.address == address).copied()
    }

    /// A `syscall` instruction that the tracer may borrow.
    pub fn system_call(&self) -> Option<RuntimeAddress> {
        let mut calls = self.planting.hooks.iter().filter_map(|hook| match hook.event {
            Event::SetAction { call } => Some(self.runtime_address(call)),
            _ => None,
        });
        calls.find(|call| self.mapping.range.contains(call))
    }

    /// Plants the traps that are still needed. Returns whether the memory held the file's code.
    pub fn plant_sites(&mut self, memory: &Memory) -> io::Result<bool> {
        let progress = self.progress.borrow();
        self.swept = progress.finished().len();
        let sites = self.planting.sites.iter().enumerate();
        let is_needed = |index| !progress.is_finished(index) || self.is_guard(index);
        let needed = sites.filter(|&(index, _)| is_needed(index)).map(|(_, site)| site);
        // A detour's trap must be there before its jump leads to it.
        Ok(self.plant(memory, needed.clone().map(Site::edit))?
            && self.plant(memory, needed.filter_map(Site::diversion))?)
    }

    /// Only a process that has traps of coverage or ignores SIGTRAP has its signal actions and its
    /// `exec` followed, since each `posix_spawn` would cost a build tool a hundred hits.
    pub fn plant_hooks(&self, memory: &Memory, follows_actions: bool) -> io::Result<bool> {
        let hooks = self.planting.hooks.iter();
        let wanted = hooks.filter(|hook| {
            follows_actions || !matches!(hook.event, Event::SetAction { .. } | Event::Execute)
        });
        self.plant(memory, wanted.map(|hook| hook.edit))
    }

    /// Lifts the trap of a site that a thread has just hit.
    pub fn lift(&mut self, memory: &Memory, site: usize) -> io::Result<()> {
        let mut progress = self.progress.borrow_mut();
        progress.finish(site);
        if progress.finished().get(self.swept) == Some(&(site as u32)) {
            self.swept += 1;
        }
        match self.edit_to_lift(site) {
            Some(edit) => memory.write(self.runtime_address(edit.address), &[edit.original]),
            None => Ok(()),
        }
    }

    /// Lifts all the traps that other processes have made needless.
    pub fn sweep(&mut self, memory: &Memory) -> io::Result<()> {
        let progress = self.progress.borrow();
        let needless = &progress.finished()[self.swept..];
        self.swept = progress.finished().len();
        let needless = needless.iter().map(|&site| site as usize).filter(|&it| !self.is_guard(it));
        self.restore(memory, needless.filter_map(|site| self.edit_to_lift(site)))
    }

    /// Leaves only the traps in padding, to which a thread may be on its way.
    pub fn restore_code(&self, memory: &Memory) -> io::Result<()> {
        self.restore(memory, self.edits_to_code()).and(self.restore_functions(memory))
    }

    /// The slow way, for a stopped process whose memory cannot be opened.
    pub fn restore_through_ptrace(&self, tracee: Tracee) {
        let originals = self.changes(self.edits_to_code()).map(|it| (it.address, it.from));
        for (address, byte) in originals.chain(self.bytes_to_restore()) {
            _ = tracee.poke(address, byte);
        }
    }

    fn edits_to_code(&self) -> impl Iterator<Item = Edit> {
        let sites = (0..self.planting.sites.len()).filter_map(|site| self.edit_to_lift(site));
        sites.chain(self.planting.hooks.iter().map(|hook| hook.edit))
    }

    pub fn restore_padding(&self, memory: &Memory) -> io::Result<()> {
        let detours = self.planting.sites.iter().filter(|site| site.diversion().is_some());
        self.restore(memory, detours.map(Site::edit))
    }

    /// `None` if a hook lies there too.
    fn edit_to_lift(&self, site: usize) -> Option<Edit> {
        let site = &self.planting.sites[site];
        let is_hooked = self.planting.hooks.iter().any(|hook| hook.edit.address == site.address);
        site.diversion().or((!is_hooked).then(|| site.edit()))
    }

    fn plant(&self, memory: &Memory, edits: impl Iterator<Item = Edit>) -> io::Result<bool> {
        memory.change(self.changes(edits).collect())
    }

    fn restore(&self, memory: &Memory, edits: impl Iterator<Item = Edit>) -> io::Result<()> {
        let undone = |change: Change| Change { from: change.to, to: change.from, ..change };
        memory.change(self.changes(edits).map(undone).collect()).map(drop)
    }

    /// Leaves out the edits that lie in the module's other mappings, or in forwarded functions.
    fn changes(&self, edits: impl Iterator<Item = Edit>) -> impl Iterator<Item = Change> {
        let change = |edit: Edit| Change {
            address: self.runtime_address(edit.address),
            from: edit.original,
            to: edit.planted,
        };
        let edits = edits.filter(|edit| !self.is_forwarded(edit.address));
        edits.map(change).filter(|change| self.mapping.range.contains(&change.address))
    }
}
