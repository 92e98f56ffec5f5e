//! The hardware's breakpoints.
#![allow(unsafe_code)]

use crate::arch::address::RuntimeAddress;

/// How many breakpoints a thread can have. Other tools may hold some of them.
pub const DEBUG_REGISTERS: usize = 4;
/// Some processors slow down all code in the cache line of an armed breakpoint.
pub const CACHE_LINE: u64 = 64;

std::arch::global_asm!(
    ".pushsection .text",
    ".p2align 8",
    ".globl sampcov_tight_loop, sampcov_beside_tight_loop, sampcov_in_page_of_tight_loop",
    ".hidden sampcov_tight_loop, sampcov_beside_tight_loop, sampcov_in_page_of_tight_loop",
    "sampcov_tight_loop:",
    "2: add rax, 1",
    "dec rdi",
    "jnz 2b",
    "test rdi, rdi",
    "jz 3f",
    "sampcov_beside_tight_loop: ud2",
    "3: ret",
    ".p2align 7",
    "sampcov_in_page_of_tight_loop: ud2",
    ".p2align 6",
    ".popsection",
);

unsafe extern "C" {
    /// Changes only registers that a callee may change, and touches no memory.
    safe fn sampcov_tight_loop(rounds: std::num::NonZeroU64);
    fn sampcov_beside_tight_loop();
    fn sampcov_in_page_of_tight_loop();
}

/// Code to time breakpoints on.
pub struct TightLoop;

impl TightLoop {
    pub fn run(rounds: std::num::NonZeroU64) {
        sampcov_tight_loop(rounds);
    }

    /// An instruction that runs in each round.
    pub fn start() -> RuntimeAddress {
        RuntimeAddress(sampcov_tight_loop as *const () as u64)
    }

    /// An instruction in the loop's cache line that never runs.
    pub fn beside() -> RuntimeAddress {
        RuntimeAddress(sampcov_beside_tight_loop as *const () as u64)
    }

    /// One that shares only its page.
    pub fn in_page() -> RuntimeAddress {
        RuntimeAddress(sampcov_in_page_of_tight_loop as *const () as u64)
    }
}
