//! What the kernel's uprobes accept of x86-64 code, and where they keep a thread's registers.

use std::mem::offset_of;

use iced_x86::{EncodingKind, FlowControl, Mnemonic};
use libc::user_regs_struct as Saved;

use super::decode::decoder;

/// The offsets in the kernel's `pt_regs` of the values that `Registers::from_perf` takes.
pub const UPROBE_REGISTERS: [usize; 18] = [
    offset_of!(Saved, rax),
    offset_of!(Saved, rbx),
    offset_of!(Saved, rcx),
    offset_of!(Saved, rdx),
    offset_of!(Saved, rsi),
    offset_of!(Saved, rdi),
    offset_of!(Saved, rbp),
    offset_of!(Saved, rsp),
    offset_of!(Saved, rip),
    offset_of!(Saved, eflags),
    offset_of!(Saved, r8),
    offset_of!(Saved, r9),
    offset_of!(Saved, r10),
    offset_of!(Saved, r11),
    offset_of!(Saved, r12),
    offset_of!(Saved, r13),
    offset_of!(Saved, r14),
    offset_of!(Saved, r15),
];

/// Whether a uprobe on the first instruction is sure to be accepted, to be stepped over without a
/// trace, and to change only its first byte.
pub fn takes_uprobe(code: &[u8]) -> bool {
    const SEGMENTS_AND_LOCK: [u8; 5] = [0x26, 0x2e, 0x36, 0x3e, 0xf0];
    const OPERAND_SIZE: u8 = 0x66;
    let instruction = decoder(code, 0).decode();
    let is_prefix = |byte: &&u8| {
        SEGMENTS_AND_LOCK.contains(byte) || matches!(byte, 0x40..=0x4f | 0x64..=0x67 | 0xf2 | 0xf3)
    };
    let (prefixes, opcode) = code.split_at(code.iter().take_while(is_prefix).count());
    let is_fit = match instruction.flow_control() {
        // Recent kernels rewrite a long `nop` into a call.
        FlowControl::Next if instruction.mnemonic() == Mnemonic::Nop => {
            !matches!(instruction.len(), 5 | 10)
        }
        FlowControl::Next => {
            !instruction.is_string_instruction()
                && !matches!(instruction.mnemonic(), Mnemonic::Pushfq | Mnemonic::Popfq)
        }
        FlowControl::Interrupt | FlowControl::Exception | FlowControl::XbeginXabortXend => false,
        _ => instruction.mnemonic() != Mnemonic::Syscall && !prefixes.contains(&OPERAND_SIZE),
    };
    is_fit
        && instruction.encoding() == EncodingKind::Legacy
        && !instruction.is_privileged()
        && !prefixes.iter().any(|prefix| SEGMENTS_AND_LOCK.contains(prefix))
        && !matches!(opcode, [0x0f, 0x00..=0x0f | 0x38 | 0x3a, ..] | [0x8e, ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_instructions_take_a_uprobe() {
        let plain: [&[u8]; 4] = [&[0xc3], &[0x74, 2], &[0x48, 0x89, 0xe5], &[0xff, 0xd0]];
        assert!(plain.into_iter().all(takes_uprobe));
        let (hlt, lock_inc, notrack_jmp) = (&[0xf4][..], &[0xf0, 0xff, 0], &[0x3e, 0xff, 0xe0]);
        let (nop5, vmovdqa) = (&[0x0f, 0x1f, 0x44, 0, 0], &[0xc5, 0xf9, 0x6f, 0]);
        for refused in [hlt, lock_inc, notrack_jmp, nop5, vmovdqa, &[0x0f, 0x05], &[0xcc], &[]] {
            assert!(!takes_uprobe(refused), "{refused:x?}");
        }
    }
}
