//! What the tracer does for a thread that is stopped in a copied function, or in what is left of
//! its original.

use super::Copied;
use crate::arch::address::{ElfAddress, RuntimeAddress};
use crate::arch::{self, logger};
use crate::recording::TrapFact;
use crate::trap::tracer::hit::{Sequel, Visit};
use crate::trap::tracer::load::Load;

impl Visit<'_> {
    /// Like `take_trap`, for the traps of a full log and of a copied function's original.
    pub fn take_trap_of_copies(&mut self, may_be_trap: bool) -> Option<Sequel> {
        let (ip, address) = (self.registers.ip(), arch::trap_before(self.registers.ip()));
        if self.take_entry() {
            return Some(Sequel::CheckLog);
        }
        let load = &self.process.loads[self.process.load_at(address)?];
        let trap = load.elf_address(address);
        let function = &load.planting.tracing.copies.function_at(trap)?.forwarding;
        let is_first = matches!(*load.copied.borrow(), Copied::NotYet) && trap == function.start;
        if is_first && may_be_trap && !self.process.is_leaving {
            load.install_copies(self.process.caller(self.tracee));
        }
        let copy = load.copy_of(function.way_in(trap).unwrap_or(trap))?;
        (may_be_trap || load.copy_of(load.elf_address(ip)).is_none()).then(|| {
            self.registers.set_ip(copy);
            Sequel::Nothing
        })
    }

    /// Takes the entry of a thread that has found the log full, or is about to look for a slot.
    /// Returns false if the thread is elsewhere.
    pub fn take_entry(&mut self) -> bool {
        let ip = self.registers.ip();
        for load in &self.process.loads {
            let Copied::InUse(log) = &mut *load.copied.borrow_mut() else { continue };
            let after_trap = log.code + u64::from(logger::trap_when_full()) + 1;
            if ip == after_trap || ip == log.code + u64::from(logger::search()) {
                let entry = self.registers.log_entry();
                // This fails only if the process is being killed.
                self.process.memory.as_ref().inspect(|memory| _ = log.take(entry, memory));
                self.registers.set_ip(log.code + u64::from(logger::epilogue()));
                return true;
            }
        }
        false
    }

    /// Like `note_position`. Returns false if the thread is in neither a copy nor its original.
    pub fn note_position_in_copies(&mut self) -> bool {
        let ip = self.registers.ip();
        if let Some((index, (address, _))) = self.original_of(ip) {
            self.prove(index, TrapFact::Interrupted(address));
            return true;
        }
        let Some(load) = self.process.load_at(ip).map(|it| &self.process.loads[it]) else {
            return false;
        };
        let address = load.elf_address(ip);
        let function = load.planting.tracing.copies.function_at(address);
        function.is_some() && load.copies_start().is_some()
    }

    /// Takes a thread off a forwarding jump, which is about to be overwritten or may be by the time
    /// that a signal handler returns. It must have no trap pending.
    pub fn finish_forwarding(&mut self) {
        let ip = self.registers.ip();
        let copy = self.process.load_at(ip).and_then(|index| {
            let load = &self.process.loads[index];
            let address = load.elf_address(ip);
            load.copy_of(
                load.planting.tracing.copies.function_at(address)?.forwarding.way_in(address)?,
            )
        });
        copy.inspect(|&copy| self.registers.set_ip(copy));
    }

    /// Has a signal handler or a core dump find the thread in the original. Returns false if it is
    /// at a place in a copy that has no equivalent there.
    pub fn show_original(&mut self) -> bool {
        let ip = self.registers.ip();
        let Some((index, (address, is_equivalent))) = self.original_of(ip) else {
            let is_in_logger = |code: RuntimeAddress| (code..code + logger::size()).contains(&ip);
            return !self.process.loads.iter().filter_map(Load::copies_start).any(is_in_logger);
        };
        let load = &self.process.loads[index];
        let function = load.planting.tracing.copies.function_at(address);
        let can_move = is_equivalent && function.is_some_and(|it| it.forwarding.leads_on(address));
        if can_move {
            self.registers.set_ip(load.runtime_address(address));
        }
        can_move
    }

    fn original_of(&self, ip: RuntimeAddress) -> Option<(usize, (ElfAddress, bool))> {
        self.process.loads.iter().enumerate().find_map(|(index, load)| {
            let offset = ip.0.checked_sub(load.copies_start()?.0)?;
            Some((index, load.planting.tracing.copies.code.original_of(offset)?))
        })
    }
}

impl Load {
    fn copy_of(&self, address: ElfAddress) -> Option<RuntimeAddress> {
        let offset = self.planting.tracing.copies.code.offset_of(address)?;
        Some(self.copies_start()? + u64::from(offset))
    }
}
