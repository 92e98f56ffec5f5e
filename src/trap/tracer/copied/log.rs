//! Reads what the copies have noted: their flags, and their log.

use std::io;

use fixedbitset::FixedBitSet;

use super::Copied;
use crate::arch::address::RuntimeAddress;
use crate::arch::{Switch, logger};
use crate::trap::Report;
use crate::trap::memory::{Change, Memory};
use crate::trap::tracer::load::Load;
use crate::trap::tracer::walk::{Calls, Passed};

/// Slots are read in pieces that begin at this many, since a log that is not full has few new ones.
const FIRST_PIECE: u32 = 512;

#[derive(Clone)]
pub struct Log {
    pub code: RuntimeAddress,
    lap: u32,
    /// How many slots of this lap have been read.
    read: u32,
    /// Entries that have been read, and have yet to be checked.
    entries: Vec<u64>,
    /// The flags as last read.
    flags: Vec<u8>,
    /// The copies that log no more.
    switched_off: FixedBitSet,
    calls: Calls,
}

impl Log {
    pub fn new(code: RuntimeAddress) -> Self {
        let (entries, flags, switched_off, calls) = Default::default();
        Self { code, lap: 0, read: 0, entries, flags, switched_off, calls }
    }

    /// What a fork has copied of the log is its parent's business.
    pub fn skip_all(&mut self, memory: &Memory) -> io::Result<()> {
        self.read = logger::SLOTS;
        self.switched_off.clear();
        self.write_cursor(memory)
    }

    /// Takes an entry straight from its thread, after all that is in the log, and empties that if
    /// it is full.
    pub fn take(&mut self, entry: u64, memory: &Memory) -> io::Result<()> {
        self.fetch(memory)?;
        self.entries.push(entry);
        if self.read == logger::SLOTS {
            (self.lap, self.read) = (self.lap.wrapping_add(1), 0);
            memory.write(self.code - logger::TO_SLOTS, &logger::empty_slots(self.lap))?;
        }
        self.write_cursor(memory)
    }

    fn write_cursor(&self, memory: &Memory) -> io::Result<()> {
        let cursor = logger::cursor(self.lap, self.read);
        memory.write(self.code - logger::TO_HEADER, &cursor.to_ne_bytes())
    }

    fn fetch(&mut self, memory: &Memory) -> io::Result<()> {
        let mut piece = FIRST_PIECE;
        while self.read < logger::SLOTS {
            let count = piece.min(logger::SLOTS - self.read) as usize;
            let start = self.code - logger::TO_SLOTS + 8 * u64::from(self.read);
            let (bytes, known) = (memory.read_many(start, 8 * count)?, self.entries.len());
            let slots = bytes.as_chunks().0.iter().map(|&slot| u64::from_ne_bytes(slot));
            self.entries.extend(slots.take_while(|&slot| logger::parse(slot).is_some()));
            self.read += (self.entries.len() - known) as u32;
            if self.entries.len() - known < count {
                break;
            }
            piece *= 8;
        }
        Ok(())
    }
}

impl Load {
    /// Reports all that the copies have noted so far.
    pub fn read_notes(&self, memory: &Memory, pid: i32, reports: &mut Vec<Report>) {
        if let Copied::InUse(log) = &mut *self.copied.borrow_mut() {
            // Both fail only if the process is gone.
            _ = log.fetch(memory);
            _ = self.read_flags(log, memory, pid, reports);
        }
        self.check_entries(memory, pid, reports);
    }

    fn read_flags(
        &self,
        log: &mut Log,
        memory: &Memory,
        pid: i32,
        reports: &mut Vec<Report>,
    ) -> io::Result<()> {
        let facts = &self.planting.tracing.copies.facts;
        let flags = memory.read_many(log.code - logger::to_flag(facts.len() - 1), facts.len())?;
        log.flags.resize(facts.len(), 0);
        if flags != log.flags {
            let mut progress = self.progress.borrow_mut();
            let changes = flags.iter().zip(&log.flags).rev().zip(facts);
            let proved = changes.filter(|((now, before), _)| now != before).map(|(_, &fact)| fact);
            let report = |fact| Report::Proved { pid, tid: 0, module: self.module, fact };
            reports.extend(proved.filter(|&fact| progress.is_news(fact)).map(report));
            log.flags = flags;
        }
        Ok(())
    }

    /// Follows the calls through the entries that have been read.
    pub fn check_entries(&self, memory: &Memory, pid: i32, reports: &mut Vec<Report>) {
        let Copied::InUse(log) = &mut *self.copied.borrow_mut() else { return };
        let (tracing, mut progress) = (&self.planting.tracing, self.progress.borrow_mut());
        let copies = &tracing.copies;
        for (event, address) in log.entries.drain(..).filter_map(logger::parse) {
            // A stray write of the program's may have hit the log.
            let Some(&Some(logged)) = copies.events.get(event) else { continue };
            let (copy, base) =
                (&copies.functions[logged.copy], address.wrapping_add_signed(logged.to_base));
            let followed = progress.followed(copy.function, tracing);
            if !followed.is_over {
                let passed = Passed { function: copy.function, base, hit: logged.hit, weight: 1 };
                log.calls.take(followed, passed, (pid, self.module), reports);
            } else if !log.switched_off.contains(logged.copy) {
                log.switched_off.grow_and_insert(logged.copy);
                _ = switch_off(memory, log.code, copy.switches.iter());
            }
        }
    }
}

pub(super) fn switch_off<'a>(
    memory: &Memory,
    code: RuntimeAddress,
    switches: impl Iterator<Item = &'a Switch>,
) -> io::Result<()> {
    let change = |&(offset, to): &Switch| Change { address: code + u64::from(offset), from: 0, to };
    memory.change(switches.map(change).collect()).map(drop)
}
