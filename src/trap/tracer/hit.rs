//! What the tracer does for a thread that has hit a trap, or was stopped among traps.

use super::hooks::{Event, Hook};
use super::load::Load;
use super::process::Process;
use super::sigtrap::{self, Action};
use super::tracee::Tracee;
use crate::arch::address::RuntimeAddress;
use crate::arch::{self, StoppedRegisters};
use crate::recording::TrapFact;
use crate::trap::progress::Verdict;
use crate::trap::{Report, SiteKind};

/// A stopped thread. Changes to `registers` are written back by whoever made this.
pub struct Visit<'a> {
    pub process: &'a mut Process,
    pub tracee: Tracee,
    pub registers: StoppedRegisters,
    pub reports: &'a mut Vec<Report>,
}

/// What must be done before a thread goes on from a trap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sequel {
    Nothing,
    Scan,
    /// It has emptied a log, whose entries can be checked while it runs on.
    CheckLog,
    /// Its process is about to trace itself.
    LeakCheck,
    /// It is about to hand its own process, or the one with this thread, to another tracer.
    HandOver(Option<Tracee>),
}

impl Visit<'_> {
    /// Deals with the trap that the thread has just run, if it is one of sampcov's.
    ///
    /// A trap's signal merges with a SIGTRAP that was sent at the same time. Without `may_be_trap`,
    /// only a position in the middle of an instruction shows that a trap was hit.
    pub fn take_trap(&mut self, may_be_trap: bool) -> Option<Sequel> {
        if let Some(sequel) = self.take_trap_of_copies(may_be_trap) {
            return Some(sequel);
        }
        let address = arch::trap_before(self.registers.ip());
        let index = self.process.load_at(address)?;
        let load = &self.process.loads[index];
        let site = load.site_at(address).filter(|&site| may_be_trap || is_long(load, site));
        let hook = load.hook_at(address);
        if site.is_none() && hook.is_none() {
            return None;
        }
        self.registers.set_ip(address);
        if let Some(site) = site
            && !self.take_staying_trap(index, site)
        {
            self.take_site(index, site);
        }
        Some(hook.map_or(Sequel::Nothing, |hook| self.take_hook(index, hook)))
    }

    /// For a thread that stands anywhere, and may never get to the trap that lies ahead of it.
    pub fn note_position(&mut self) {
        if self.note_position_in_copies() {
            return;
        }
        let ip = self.registers.ip();
        let Some(index) = self.process.load_at(ip) else { return };
        let load = &self.process.loads[index];
        if let Some(site) = load.site_at(ip)
            && matches!(load.planting.sites[site].kind, SiteKind::Detour(_))
        {
            self.take_site(index, site);
            return self.note_position();
        }
        let position = match load.site_at(arch::trap_before(ip)) {
            Some(site) if is_long(load, site) => arch::trap_before(ip),
            // It may have run that trap, or have come here from elsewhere.
            Some(_) => return,
            None => ip,
        };
        if load.has_sites() {
            self.prove(index, TrapFact::Interrupted(load.elf_address(position)));
        }
    }

    fn take_site(&mut self, index: usize, site: usize) {
        let load = &self.process.loads[index];
        let (planting, progress) = (load.planting.clone(), load.progress.clone());
        let was_finished = progress.borrow().is_finished(site);
        let (address, mut fact) = (planting.sites[site].address, planting.sites[site].fact());
        let mut stays = false;
        match &planting.sites[site].kind {
            SiteKind::Once { .. } => {}
            SiteKind::Detour(detour) => self.registers.set_ip(load.runtime_address(detour.target)),
            SiteKind::Jump { code, targets } if !was_finished => {
                let verdict = match self.jump_target(code) {
                    Some(target) => {
                        let to = load.elf_address(target);
                        fact = TrapFact::Branched { from: address, to };
                        self.registers.set_ip(target);
                        progress.borrow_mut().jumped(site, targets, to)
                    }
                    // A jump that faults is left to do so.
                    None => progress.borrow().give_up(site, targets),
                };
                stays = verdict == Verdict::Stays;
                if let Verdict::GivenUp { missing, hits } = verdict {
                    self.reports.push(Report::GaveUp {
                        module: load.module,
                        jump: address,
                        missing,
                        hits,
                    });
                }
            }
            SiteKind::Jump { .. } => {}
        }
        self.prove(index, fact);
        let Process { memory: Some(memory), loads, .. } = &mut *self.process else { return };
        // Either fails only if the process is gone.
        if !stays {
            _ = loads[index].lift(memory, site);
        }
        if was_finished {
            _ = loads[index].sweep(memory);
        }
    }

    fn jump_target(&self, code: &[u8]) -> Option<RuntimeAddress> {
        let load = |slot| self.process.memory.as_ref()?.word(slot);
        arch::jump_target(code, &self.registers.general(), load)
    }

    fn take_hook(&mut self, index: usize, hook: Hook) -> Sequel {
        hook.step.inspect(|&step| self.registers.run(step));
        let [first, second, _] = self.registers.arguments();
        match hook.event {
            Event::LibrariesChanged { returns_at } => {
                self.registers.set_ip(self.process.loads[index].runtime_address(returns_at));
                Sequel::Scan
            }
            Event::LibraryMapped => Sequel::Scan,
            Event::SetAction { .. } => {
                if first as i32 == libc::SIGTRAP {
                    // The call may ask for the old action.
                    self.process.repair_action(self.tracee);
                    let memory = self.process.memory.as_ref();
                    let action =
                        memory.and_then(|memory| Action::read(memory, RuntimeAddress(second)));
                    let was_ignored = self.process.action.is_ignore();
                    self.process.action = action.unwrap_or(self.process.action);
                    if was_ignored || self.process.action.is_ignore() {
                        self.process.in_sigaction.insert(self.tracee, was_ignored);
                    }
                }
                Sequel::Nothing
            }
            Event::Ptrace => match first as u32 {
                libc::PTRACE_TRACEME => Sequel::HandOver(None),
                libc::PTRACE_ATTACH | libc::PTRACE_SEIZE => {
                    Sequel::HandOver(Some(Tracee(second as i32)))
                }
                _ => Sequel::Nothing,
            },
            Event::Execute => {
                self.process.read_notes(self.reports);
                self.process.has_announced_exec = true;
                Sequel::Nothing
            }
            Event::LeakCheck => Sequel::LeakCheck,
        }
    }

    /// For a thread of `Process::in_sigaction` that has stopped at a system call.
    pub fn follow_sigaction(&mut self) {
        let [signal, _, old_action] = self.registers.arguments();
        if let Some((libc::SYS_rt_sigaction, result)) = self.registers.system_call()
            && result != -i64::from(libc::ENOSYS)
            && signal as i32 == libc::SIGTRAP
            && self.process.in_sigaction.remove(&self.tracee) == Some(true)
            && let (0, Some(memory)) = (result, &self.process.memory)
        {
            sigtrap::show_as_ignored(memory, RuntimeAddress(old_action));
        }
    }

    pub(super) fn prove(&mut self, index: usize, fact: TrapFact) {
        let load = &self.process.loads[index];
        if load.progress.borrow_mut().is_news(fact) {
            let (pid, tid) = (self.process.pid, self.tracee.0);
            self.reports.push(Report::Proved { pid, tid, module: load.module, fact });
        }
    }
}

/// Whether the address after the site's trap is surely not the start of an instruction.
fn is_long(load: &Load, site: usize) -> bool {
    !matches!(load.planting.sites[site].kind, SiteKind::Once { length: 0 | 1 })
}
