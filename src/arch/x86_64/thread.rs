//! What the ABI fixes about a thread: how it calls the kernel, and where its stack ends.

use crate::arch::address::RuntimeAddress;

pub const NAME: &str = "x86-64";
pub const ELF_MACHINE: u16 = libc::EM_X86_64;
pub const ELF_ARCHITECTURE: object::Architecture = object::Architecture::X86_64;
pub const PAGE_SIZE: u64 = 4096;
pub const HUGE_PAGE_SIZE: u64 = 2 << 20;
/// `int3`, which debuggers and the kernel write over the start of an instruction.
pub const BREAKPOINT_BYTE: u8 = 0xcc;
/// The length of `endbr64`, which a hook leaves in place at the start of a function.
pub const ENTRY_MARKER_SIZE: u64 = 4;
pub const SYSCALL_INSTRUCTION: [u8; 2] = [0x0f, 0x05];
/// Where `PTRACE_POKEUSER` finds the result of a system call.
pub const SYSCALL_RESULT_OFFSET: usize = std::mem::offset_of!(libc::user_regs_struct, rax);

/// The number and result of the system call that a stopped thread is leaving.
pub fn system_call(registers: &libc::user_regs_struct) -> Option<(i64, i64)> {
    let number = registers.orig_rax as i64;
    (number >= 0).then_some((number, registers.rax as i64))
}

/// Whether a stopped thread runs 64-bit code.
pub fn is_native(registers: &libc::user_regs_struct) -> bool {
    const USER32_CS: u64 = 0x23;
    registers.cs != USER32_CS
}

/// Cuts a copy of the memory at `sp` where the stack ends and other memory starts.
///
/// glibc puts a thread's control block just above its stack. The block is aligned to 64 bytes,
/// points to itself twice, and holds the stack canary, whose lowest byte is zero.
pub fn used_stack(sp: RuntimeAddress, memory: &[u8]) -> &[u8] {
    let is_control_block = |&at: &usize| {
        let word = |index: usize| {
            memory.get(at + index * 8..)?.first_chunk().copied().map(u64::from_le_bytes)
        };
        let itself = Some((sp + at as u64).0);
        word(0) == itself
            && word(2) == itself
            && word(5).is_some_and(|canary| canary & 0xff == 0 && canary >> 48 != 0)
    };
    let aligned = (sp.0.wrapping_neg() % 64) as usize;
    let end = (aligned..memory.len()).step_by(64).find(is_control_block);
    &memory[..end.unwrap_or(memory.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_ends_at_the_control_block_and_not_at_an_empty_list() {
        let mut words = [0u64; 32];
        words[1..4].fill(0x1040);
        words[17..23].copy_from_slice(&[0x10c0, 0x5000, 0x10c0, 1, 0, 0x9e37_79b9_7f4a_7c00]);
        let memory: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        assert_eq!(used_stack(RuntimeAddress(0x1038), &memory).len(), 17 * 8);
        assert_eq!(used_stack(RuntimeAddress(0x2038), &memory).len(), memory.len());
    }
}
