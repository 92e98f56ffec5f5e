//! Code to time interrupts on. Like a real program, and unlike a tight loop, it runs slower after
//! one, as the kernel has pushed it out of the caches. Under an emulator that is most of the cost.
#![allow(unsafe_code)]

std::arch::global_asm!(
    ".pushsection .text",
    ".globl sampcov_wide_code",
    ".hidden sampcov_wide_code",
    "sampcov_wide_code:",
    ".rept 1024",
    "call 2f",
    "jmp 3f",
    "2: ret",
    ".p2align 4",
    "3:",
    ".endr",
    "ret",
    ".popsection",
);

unsafe extern "C" {
    /// Changes no register, and touches only the stack below its caller's.
    safe fn sampcov_wide_code();
}

/// Makes many calls, each from a place of its own.
pub fn run_wide_code() {
    sampcov_wide_code();
}
