//! A probe on the C library's `write`, for a thread in which discoveries have dried up.
//!
//! Rare code is too much to wait for block by block, but it often ends by writing a log line or a
//! reply. The stack of that one call then proves the whole way to it.

use crate::arch::address::{ElfAddress, RuntimeAddress};
use crate::capture::{MAX_STACK_BYTES, MILLISECOND, SECOND, Sample};
use crate::probe::Request;
use crate::recording::{Module, ModuleIndex};
use crate::space::Spaces;

const C_LIBRARIES: [&str; 3] = ["libc.so", "libc-", "ld-musl"];
/// After each hit the probe rests twice as long, since a thread that writes often writes the same.
const FIRST_REST: u64 = 100 * MILLISECOND;
const LONGEST_REST: u64 = 60 * SECOND;

/// Where each C library has `write`.
pub fn find(modules: &[Module], spaces: &Spaces) -> Vec<(ModuleIndex, ElfAddress)> {
    let is_libc = |module: &Module| C_LIBRARIES.iter().any(|name| module.name().starts_with(name));
    let libraries = modules.iter().zip((0..).map(ModuleIndex)).filter(|(it, _)| is_libc(it));
    let write = |index| Some((index, spaces.module(index).binary.symbols().find("write")?));
    libraries.filter_map(|(_, index)| write(index)).collect()
}

pub struct Outlet {
    pub address: Option<RuntimeAddress>,
    rest: u64,
    rests_until: u64,
}

impl Outlet {
    pub fn at(address: Option<RuntimeAddress>) -> Self {
        Self { address, rest: 0, rests_until: 0 }
    }

    pub fn request(&self, now: u64) -> Option<Request> {
        let address = self.address.filter(|_| now >= self.rests_until)?;
        Some(Request { address, passes: 1, stack_bytes: MAX_STACK_BYTES })
    }

    pub fn note(&mut self, now: u64, hits: &[Sample]) {
        if hits.iter().any(|hit| hit.registers.ip() == self.address) {
            self.rest = (2 * self.rest).clamp(FIRST_REST, LONGEST_REST);
            self.rests_until = now + self.rest;
        }
    }
}
