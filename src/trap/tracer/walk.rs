//! Follows calls through the traps that stay. The tracer does each trapped instruction in the
//! thread's place, so no trap is ever lifted while another thread could pass it.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::hit::Visit;
use crate::arch::address::{ElfAddress, RuntimeAddress};
use crate::arch::{self, Emulated};
use crate::coverage::criteria::listing::{Choice, Listed, Mark};
use crate::coverage::criteria::{Call, Hit};
use crate::os::process;
use crate::recording::{ModuleIndex, TrapFact};
use crate::trap::Report;
use crate::trap::progress::Followed;

/// A function is traced until its hits since the last that showed something new weigh this much.
const MOST_IDLE: u32 = 1_000_000;
/// Whether all its units are covered is checked at this weight, as that takes a while.
const IDLE_BEFORE_CHECK: u32 = 4000;
/// An entry of a log weighs 1.
const TRAP_WEIGHT: u32 = 10;
/// Calls that have ended are kept for later ones at the same place, up to this many.
const MOST_KEPT_CALLS: usize = 1 << 14;

/// The calls under way in one process, by function and the base of the frame. That tells apart
/// the calls of threads, fibers and recursion alike.
#[derive(Clone, Default)]
pub struct Calls {
    calls: IndexMap<(usize, u64), Call, FxBuildHasher>,
    /// The index of the call with the latest hit, which mostly has the next one too.
    latest: usize,
    has_shadow_stack: Option<bool>,
}

/// A hit in one call.
#[derive(Clone, Copy)]
pub struct Passed {
    /// An index into `Tracing::functions`.
    pub function: usize,
    pub base: u64,
    pub hit: Hit,
    pub weight: u32,
}

impl Calls {
    /// Reports what is new, and ends the function's tracing if that is due.
    #[inline]
    pub fn take(
        &mut self,
        followed: &mut Followed,
        Passed { function, base, hit, weight }: Passed,
        (pid, module): (i32, ModuleIndex),
        reports: &mut Vec<Report>,
    ) {
        if self.calls.get_index(self.latest).is_none_or(|(key, _)| *key != (function, base)) {
            let entry = self.calls.entry((function, base));
            self.latest = entry.index();
            entry.or_default();
        }
        let news = followed.checker.take(&mut self.calls[self.latest], hit);
        if self.calls.len() > MOST_KEPT_CALLS && matches!(hit, Hit::Left(_)) {
            self.calls.swap_remove_index(self.latest);
        }
        if !news.is_empty() {
            followed.idle_hits = 0;
            let report = |finding| Report::Walked { pid, module, function, finding };
            return reports.extend(news.into_iter().map(report));
        }
        let idle = followed.idle_hits..followed.idle_hits + weight;
        followed.idle_hits = idle.end;
        if idle.contains(&MOST_IDLE) {
            followed.is_over = true;
            reports.push(Report::CutShort { module, function, is_busy: true });
        } else if idle.contains(&IDLE_BEFORE_CHECK) {
            followed.is_over = followed.checker.is_complete();
        }
    }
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
        let followed = progress.followed(function, tracing);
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

        let (pid, load) = (self.process.pid, &mut self.process.loads[index]);
        let (to, mark) = (load.elf_address(done.ip), &listed.marks[&address]);
        let choice = Choice::of(&done, to);
        if let Some((hit, base)) = meaning(mark, listed, choice, &before) {
            let passed = Passed { function, base, hit, weight: TRAP_WEIGHT };
            load.calls.take(followed, passed, (pid, module), self.reports);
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
        Mark::Test(choices) => Hit::Took(Mark::edge_of(choices, choice)?),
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
