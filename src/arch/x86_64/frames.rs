//! What the calling convention and the code itself say about a stack frame.

use gimli::{Register, X86_64 as R};
use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind};

use crate::arch::address::ElfAddress;

/// The size of a return address, and of a saved register.
pub const WORD: u64 = 8;

/// The stack pointer is a multiple of this at each call.
pub const STACK_ALIGNMENT: u64 = 16;

/// The registers that a call leaves as they were.
pub const PRESERVED: [Register; 6] = [R::RBX, R::RBP, R::R12, R::R13, R::R14, R::R15];

/// The register in which an exception reaches its landing pad. Only a function that delivers
/// exceptions saves it, and such a function overwrites its own return address.
pub const EXCEPTION_REGISTER: Register = R::RAX;

/// The registers in the `ucontext_t` that the stack pointer points at when a handler returns.
pub fn signal_context() -> impl Iterator<Item = (Register, i64)> {
    let high = (8..16).map(Register);
    let low = [R::RDI, R::RSI, R::RBP, R::RBX, R::RDX, R::RAX, R::RCX, R::RSP, R::RA];
    let first = std::mem::offset_of!(libc::ucontext_t, uc_mcontext) as i64;
    high.chain(low).zip((first..).step_by(WORD as usize))
}

/// Whether the code is `mov rax, 15; syscall`, which signal handlers return to.
pub fn is_signal_return(code: &[u8]) -> bool {
    code.starts_with(&[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05])
}

/// A call instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallSite {
    Direct(ElfAddress),
    Indirect,
}

impl CallSite {
    /// The call that ends at `end`, given the bytes before that.
    pub fn ending_at(end: ElfAddress, before: &[u8]) -> Option<Self> {
        [5, 2, 3, 4, 6, 7].into_iter().find_map(|length| {
            let code = &before[before.len().checked_sub(length)?..];
            let start = end - length as u64;
            let call = Decoder::with_ip(64, code, start.0, DecoderOptions::NONE).decode();
            match call.code() {
                _ if call.next_ip() != end.0 => None,
                Code::Call_rel32_64 => Some(Self::Direct(ElfAddress(call.near_branch_target()))),
                Code::Call_rm64 => Some(Self::Indirect),
                _ => None,
            }
        })
    }
}

/// Whether the code around an address shows that it is put on stacks by hand.
pub fn is_planted(address: ElfAddress, before: &[u8], after: &[u8]) -> bool {
    // Every goroutine returns to the middle of `nop; call; nop`.
    let ends_goroutine = matches!((before, after), ([.., 0x90], [0xe8, _, _, _, _, 0x90, ..]));
    // A `lea` relative to the instruction pointer takes the address.
    let start = address - before.len() as u64;
    let is_taken = before.array_windows().zip(7..).any(|(instruction, end)| {
        let &[0x48 | 0x4c, 0x8d, operands, a, b, c, d] = instruction else { return false };
        operands & 0xc7 == 5 && start + end + i32::from_le_bytes([a, b, c, d]) as u64 == address
    });
    ends_goroutine || is_taken
}

/// The stack that a function's prologue takes, with the return address. The frame is larger if
/// the function goes on to align its stack or to call `alloca`.
pub fn prologue_size(function: &[u8]) -> u64 {
    let straight = instructions(function).take_while(|i| i.flow_control() == FlowControl::Next);
    let growth = straight.map(|instruction| {
        let adjusts = instruction.op0_register() == iced_x86::Register::RSP
            && matches!(instruction.op1_kind(), OpKind::Immediate8to64 | OpKind::Immediate32to64);
        match instruction.mnemonic() {
            Mnemonic::Sub if adjusts => instruction.immediate(1) as i64,
            Mnemonic::Add if adjusts => -(instruction.immediate(1) as i64),
            _ => -i64::from(instruction.stack_pointer_increment()),
        }
    });
    WORD + growth.sum::<i64>().max(0) as u64
}

fn instructions(code: &[u8]) -> impl Iterator<Item = Instruction> {
    Decoder::new(64, code, DecoderOptions::NONE).into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call_at_end(code: &[u8]) -> Option<CallSite> {
        CallSite::ending_at(ElfAddress(code.len() as u64), code)
    }

    #[test]
    fn finds_each_form_of_call_and_nothing_else() {
        assert_eq!(call_at_end(&[0xe8, 0x10, 0, 0, 0]), Some(CallSite::Direct(ElfAddress(0x15))));
        let indirect: [&[u8]; 4] = [
            &[0x41, 0xff, 0xd4],                   // call r12
            &[0xff, 0x50, 0x08],                   // call [rax+8]
            &[0xff, 0x15, 1, 2, 0, 0],             // call [rip+0x201]
            &[0x41, 0xff, 0x94, 0x24, 0, 1, 0, 0], // call [r12+0x100]
        ];
        for code in indirect {
            assert_eq!(call_at_end(code), Some(CallSite::Indirect));
        }
        let others: [&[u8]; 4] = [&[0xff, 0xe0], &[0x0f, 0x05], &[0xe8, 0, 0, 0, 0, 0x90], &[]];
        for code in others {
            assert_eq!(call_at_end(code), None);
        }
    }

    #[test]
    fn measures_a_prologue() {
        // push rbp; mov rbp, rsp; push rbx; sub rsp, 0x28; call rax; push rax
        let code = [0x55, 0x48, 0x89, 0xe5, 0x53, 0x48, 0x83, 0xec, 0x28, 0xff, 0xd0, 0x50];
        assert_eq!(prologue_size(&code), 24 + 0x28);
    }

    #[test]
    fn a_label_whose_address_is_taken_is_planted() {
        // lea rcx, [rip+2]; call rax; (the label) ret
        let code = [0x48, 0x8d, 0x0d, 2, 0, 0, 0, 0xff, 0xd0, 0xc3];
        let planted = |at| is_planted(ElfAddress(0x1000 + at as u64), &code[..at], &code[at..]);
        assert_eq!([7, 9, 10].map(planted), [false, true, false]);
    }
}
