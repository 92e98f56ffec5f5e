//! Puts the copies of a module's traced functions into a process, and takes them out of use again.
//!
//! They go in at the first hit in the module. Until then each of those functions has a trap on its
//! first instruction, so no thread is inside one. The memory is never unmapped, and works without
//! a tracer, as a thread may still be in it when it is let go.

mod log;
mod visit;

use std::io;

pub use self::log::Log;
use super::load::Load;
use super::sigtrap::Caller;
use crate::arch::address::{ElfAddress, RuntimeAddress};
use crate::arch::{self, BREAKPOINT_BYTE, Forwarding, PAGE_SIZE, logger};
use crate::os::process;
use crate::trap::memory::Memory;

/// The copies lie a multiple of this away from their module: near enough for its distances of 32
/// bits, and far from where its heap or other libraries will go.
const STEP: u64 = 64 << 20;
const STEPS_AWAY: std::ops::RangeInclusive<u64> = 16..=28;
/// A library that hooks a function overwrites no more than this much of it.
const HOOK_BYTES: usize = 16;

/// How a module's traced functions are followed in one address space.
#[derive(Clone, Default)]
pub enum Copied {
    #[default]
    NotYet,
    /// The process or the kernel does not allow copies, so the traps stay.
    Refused,
    InUse(Log),
}

/// How far the installation has come. It stands in the log's header, as a fork can copy any stage.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Unloaded,
    Mapped,
    Forwarded,
}

impl Load {
    /// Where the copies' code starts, if they are in use.
    pub fn copies_start(&self) -> Option<RuntimeAddress> {
        if let Copied::InUse(log) = &*self.copied.borrow() { Some(log.code) } else { None }
    }

    pub fn install_copies(&self, caller: Option<Caller>) {
        let installed = caller.filter(allows_copies).and_then(|caller| {
            let is_as_in_file = |function: &Forwarding, bytes: &[u8]| {
                let mut pairs = bytes.iter().zip(&function.original);
                bytes[0] == BREAKPOINT_BYTE
                    && pairs.all(|(now, old)| now == old || *now == BREAKPOINT_BYTE)
            };
            let intact = self.functions_where(caller.memory, is_as_in_file).ok()?;
            if intact.len() < self.planting.tracing.copies.functions.len() {
                return None;
            }
            let code = self.places().find(|&code| self.map(&caller, code))?;
            self.mark(caller.memory, code, Stage::Mapped).ok()?;
            // This fails only if the process is gone.
            _ = self.forward(caller.memory, code);
            Some(Copied::InUse(Log::new(code)))
        });
        self.copied.replace(installed.unwrap_or(Copied::Refused));
    }

    /// For a process that has yet to run: finds the copies that it has inherited.
    pub fn adopt_copies(&self, memory: &Memory) {
        if self.planting.tracing.copies.functions.is_empty() {
            return;
        }
        let stage_at = |code| {
            let header = memory.read(code - logger::TO_HEADER + 8).ok()?;
            let stages = [Stage::Mapped, Stage::Forwarded];
            stages.into_iter().find(|&stage| self.header(stage) == header).map(|it| (code, it))
        };
        let adopted = match (self.places().find_map(stage_at), self.copied.take()) {
            (Some((code, stage)), former) => {
                if stage == Stage::Mapped {
                    _ = self.forward(memory, code);
                }
                let mut log = if let Copied::InUse(log) = former { log } else { Log::new(code) };
                _ = log.skip_all(memory);
                Copied::InUse(log)
            }
            (None, Copied::Refused) => Copied::Refused,
            (None, _) => Copied::NotYet,
        };
        self.copied.replace(adopted);
    }

    /// Keeps a later load at the same address from being taken for this one.
    pub fn disown_copies(&self, memory: &Memory) {
        self.copies_start().inspect(|&code| _ = self.mark(memory, code, Stage::Unloaded));
    }

    /// Puts the functions back. The process's threads must have been asked to pause.
    pub fn restore_functions(&self, memory: &Memory) -> io::Result<()> {
        let Some(code) = self.copies_start() else { return Ok(()) };
        let functions = self.planting.tracing.copies.functions.iter();
        let switches = functions.flat_map(|function| &function.switches);
        memory.write(code + u64::from(logger::trap_when_full()), &[arch::NO_OPERATION])?;
        log::switch_off(memory, code, switches)?;

        let is_forwarded = |function: &Forwarding, bytes: &[u8]| {
            // A fork can copy any stage of what follows.
            let known = self.forwarded(function, code).into_iter().zip(&function.original);
            let mut unhooked = bytes.iter().zip(known).skip(HOOK_BYTES.min(bytes.len() / 2));
            unhooked.all(|(now, (new, &old))| [new, old, BREAKPOINT_BYTE].contains(now))
        };
        let functions = self.functions_where(memory, is_forwarded)?;
        // A trap on each jump keeps threads out while its other bytes change.
        let close = |function: &Forwarding, bytes: &mut [u8]| {
            function.jump_starts().for_each(|at| bytes[at] = BREAKPOINT_BYTE);
        };
        self.rewrite(memory, &functions, close)?;
        self.rewrite(memory, &functions, |function, bytes| {
            bytes.copy_from_slice(&function.original);
            close(function, bytes);
        })?;
        self.rewrite(memory, &functions, |function, bytes| {
            bytes.copy_from_slice(&function.original)
        })
    }

    /// Each byte that `restore_functions` must write, for a process whose threads are all stopped.
    pub fn bytes_to_restore(&self) -> Vec<(RuntimeAddress, u8)> {
        let Some(code) = self.copies_start() else { return Vec::new() };
        let originals = self.forwardings().flat_map(|function| {
            let start = self.runtime_address(function.start);
            function.original.iter().zip(0..).map(move |(&byte, at)| (start + at, byte))
        });
        originals
            .chain([(code + u64::from(logger::trap_when_full()), arch::NO_OPERATION)])
            .collect()
    }

    fn forwardings(&self) -> impl Iterator<Item = &Forwarding> {
        self.planting.tracing.copies.functions.iter().map(|function| &function.forwarding)
    }

    fn places(&self) -> impl Iterator<Item = RuntimeAddress> {
        let start = self.mapping.range.start;
        let below = STEPS_AWAY.filter_map(move |steps| start.0.checked_sub((steps + 1) * STEP));
        let below = below.map(|address| RuntimeAddress(address + STEP));
        below.chain(STEPS_AWAY.rev().map(move |steps| start + steps * STEP))
    }

    /// Maps the log and the code, unless something else is there.
    fn map(&self, caller: &Caller, code: RuntimeAddress) -> bool {
        let copies = &self.planting.tracing.copies;
        let distance = self.runtime_address(ElfAddress(0)).0.wrapping_sub(code.0) as i64;
        let Some(linked) = copies.code.linked(distance) else { return false };
        let data = logger::to_flag(copies.facts.len()).next_multiple_of(PAGE_SIZE);
        let (start, size) = ((code - data).0, copies.code.size());
        let call =
            |number, arguments: &[u64]| caller.tracee.call(caller.system_call, number, arguments);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
        let [writable, executable] =
            [libc::PROT_WRITE, libc::PROT_EXEC].map(|right| (libc::PROT_READ | right) as u64);
        call(libc::SYS_mmap, &[start, data + size, writable, flags as u64, u64::MAX, 0])
            == Ok(start)
            && caller.memory.write(code, &linked).is_ok()
            && call(libc::SYS_mprotect, &[code.0, size, executable]) == Ok(0)
    }

    fn forward(&self, memory: &Memory, code: RuntimeAddress) -> io::Result<()> {
        let functions = Vec::from_iter(self.forwardings());
        // The trap on the first byte goes last.
        for from in [1, 0] {
            self.rewrite(memory, &functions, |function, bytes| {
                bytes[from..].copy_from_slice(&self.forwarded(function, code)[from..]);
            })?;
        }
        self.mark(memory, code, Stage::Forwarded)
    }

    fn forwarded(&self, function: &Forwarding, code: RuntimeAddress) -> Vec<u8> {
        function.bytes(|address| {
            let offset = self.planting.tracing.copies.code.offset_of(address).unwrap_or(0);
            (code + u64::from(offset)).0.wrapping_sub(self.runtime_address(address).0) as i64
        })
    }

    fn mark(&self, memory: &Memory, code: RuntimeAddress, stage: Stage) -> io::Result<()> {
        memory.write(code - logger::TO_HEADER + 8, &self.header(stage))
    }

    fn header(&self, stage: Stage) -> [u8; 24] {
        let words = [u64::from_ne_bytes(*b"sampcov\0"), self.mapping.range.start.0, stage as u64];
        std::array::from_fn(|at| words[at / 8].to_ne_bytes()[at % 8])
    }

    /// The functions whose bytes in memory pass a test.
    fn functions_where(
        &self,
        memory: &Memory,
        test: impl Fn(&Forwarding, &[u8]) -> bool,
    ) -> io::Result<Vec<&Forwarding>> {
        let mut found = Vec::new();
        for run in Vec::from_iter(self.forwardings()).chunk_by(|a, b| is_near(a, b)) {
            let mut bytes = self.read_run(memory, run)?;
            found.extend(run.iter().filter(|it| test(it, part_of(&mut bytes, run[0], it))));
        }
        Ok(found)
    }

    fn rewrite(
        &self,
        memory: &Memory,
        functions: &[&Forwarding],
        change: impl Fn(&Forwarding, &mut [u8]),
    ) -> io::Result<()> {
        for run in functions.chunk_by(|a, b| is_near(a, b)) {
            let mut bytes = self.read_run(memory, run)?;
            run.iter().for_each(|function| change(function, part_of(&mut bytes, run[0], function)));
            memory.write(self.runtime_address(run[0].start), &bytes)?;
        }
        Ok(())
    }

    fn read_run(&self, memory: &Memory, run: &[&Forwarding]) -> io::Result<Vec<u8>> {
        let (start, end) = (run[0].start, run[run.len() - 1].end());
        memory.read_many(self.runtime_address(start), (end - start) as usize)
    }
}

fn is_near(before: &Forwarding, after: &Forwarding) -> bool {
    after.start - before.end() < PAGE_SIZE
}

fn part_of<'a>(bytes: &'a mut [u8], first: &Forwarding, function: &Forwarding) -> &'a mut [u8] {
    &mut bytes[(function.start - first.start) as usize..][..function.original.len()]
}

/// A shadow stack would not hold the return addresses that a copy pushes, and a filter that the
/// process has set up may kill it for mapping memory.
fn allows_copies(caller: &Caller) -> bool {
    let filters = |pid| process::status_field(pid, "Seccomp_filters");
    let tid = caller.tracee.0;
    !arch::has_shadow_stack(|name| process::status_field(tid, name))
        && filters(tid) == filters(process::own_pid())
}
