//! Follows calls through the traps that stay. The tracer does each trapped instruction in the
//! thread's place, so no trap is ever lifted while another thread could pass it.

use rustc_hash::FxHashMap;

use super::hit::Visit;
use crate::arch::address::{ElfAddress, RuntimeAddress};
use crate::arch::{self, Emulated};
use crate::coverage::criteria::listing::{Choice, Listed, Mark};
use crate::coverage::criteria::{Hit, Walk};
use crate::os::process;
use crate::recording::TrapFact;
use crate::trap::Report;
use crate::trap::progress::Followed;
use crate::walks::MOST_IDLE_HITS;

/// The calls under way in one process, by function and the base of the frame. That tells apart
/// the calls of threads, fibers and recursion alike.
#[derive(Clone, Default)]
pub struct Calls {
    walks: FxHashMap<(usize, u64), Walk>,
    has_shadow_stack: Option<bool>,
}

impl Visit<'_> {
    /// Returns false if the site is to be dealt with as any other.
    pub(super) fn take_staying_trap(&mut self, index: usize, site: usize) -> bool {
        let load = &self.process.loads[index];
        let (planting, progress, module) =
            (load.planting.clone(), load.progress.clone(), load.module);
        let (tracing, address) = (&planting.tracing, planting.sites[site].address);
        let Some(trap) = tracing.traps.get(&address) else { return false };
        let (function, listed) = (trap.function, &tracing.functions[trap.function]);
        let mut progress = progress.borrow_mut();
        let followed = progress.followed(function, listed, tracing.asked);
        let before = self.registers.general();
        let done = if followed.is_over { None } else { self.emulate(index, &trap.code) };
        let Some(done) = done else {
            if !std::mem::replace(&mut followed.is_over, true) {
                self.reports.push(Report::CutShort { module, function, is_busy: false });
            }
            drop(progress);
            if let (true, Some(memory)) = (trap.is_extra, &self.process.memory) {
                // This fails only if the process is gone.
                _ = self.process.loads[index].lift(memory, site);
            }
            return trap.is_extra;
        };

        let load = &mut self.process.loads[index];
        let (to, mark) = (load.elf_address(done.ip), &listed.marks[&address]);
        let choice = Choice::of(&done, to);
        if let Some((hit, base)) = meaning(mark, listed, choice, &before) {
            let walk = load.calls.walks.entry((function, base)).or_default();
            let news = followed.checker.take(walk, hit);
            if matches!(hit, Hit::Left(_)) {
                load.calls.walks.remove(&(function, base));
            }
            if count(followed, !news.is_empty()) {
                self.reports.push(Report::CutShort { module, function, is_busy: true });
            }
            let pid = self.process.pid;
            let report = |finding| Report::Walked { pid, module, function, finding };
            self.reports.extend(news.into_iter().map(report));
        }
        drop(progress);
        self.prove(index, fact(mark, choice, address, trap.is_extra));
        true
    }

    fn emulate(&mut self, index: usize, code: &[u8]) -> Option<Emulated> {
        let tid = self.tracee.0;
        let check = || arch::has_shadow_stack(|name| process::status_field(tid, name));
        if *self.process.loads[index].calls.has_shadow_stack.get_or_insert_with(check) {
            return None;
        }
        let memory = self.process.memory.as_ref()?;
        let load = |slot: RuntimeAddress| memory.word(slot);
        let done = arch::emulate(code, &self.registers.general(), load)?;
        if let Some((address, bytes)) = &done.store {
            memory.write(*address, bytes).ok()?;
        }
        self.registers.set_ip(done.ip);
        self.registers.set_sp(done.sp);
        Some(done)
    }
}

/// The hit, and the base of its call's frame.
fn meaning(
    mark: &Mark,
    listed: &Listed,
    choice: Choice,
    registers: &arch::Registers,
) -> Option<(Hit, u64)> {
    let hit = match mark {
        &Mark::OutsideFrame { hit, pushed } => {
            return Some((hit, listed.frame.base_from_stack(registers, pushed)?));
        }
        Mark::InFrame(hit) => *hit,
        Mark::Test(choices) => Hit::Took(choices.iter().find(|(it, _)| *it == choice)?.1),
    };
    Some((hit, listed.frame.base(registers)?))
}

/// What the hit proves for lines and branches.
fn fact(mark: &Mark, choice: Choice, address: ElfAddress, is_extra: bool) -> TrapFact {
    match (mark, choice) {
        (Mark::Test(_), Choice::JumpedTo(to)) => TrapFact::Branched { from: address, to },
        _ if is_extra => TrapFact::Interrupted(address),
        _ => TrapFact::Trapped(address),
    }
}

/// Counts a hit, and ends the tracing if it is due. Returns whether the function was too busy.
fn count(followed: &mut Followed, has_news: bool) -> bool {
    followed.idle_hits = if has_news { 0 } else { followed.idle_hits + 1 };
    let is_busy = followed.idle_hits >= MOST_IDLE_HITS;
    // A check takes about as long as a few dozen hits.
    let is_complete = followed.idle_hits == 64 && followed.checker.is_complete();
    followed.is_over = is_busy || is_complete;
    is_busy
}
