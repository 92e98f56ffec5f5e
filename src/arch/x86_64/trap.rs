//! The trap instruction, and what must be known of the code that a trap is planted in.

use std::ops::Range;

use iced_x86::{Code, FlowControl, Instruction, Mnemonic, Register};
use serde::{Deserialize, Serialize};

use super::decode::decoder;
use crate::arch::address::{ElfAddress, RuntimeAddress};

/// `ret`.
pub const RETURN: u8 = 0xc3;
/// `nop`.
pub const NO_OPERATION: u8 = 0x90;
/// How many instructions may lie between `mov eax, NUMBER` and its `syscall`.
const SELECTOR_REACH: usize = 8;

/// Where the trap is that left a thread at `ip`.
pub fn trap_before(ip: RuntimeAddress) -> RuntimeAddress {
    ip - 1
}

/// A conditional jump that tests only the flags.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConditionalJump {
    pub target: ElfAddress,
    /// The bytes that hold the distance to the target: a signed number, lowest byte first.
    pub displacement: Range<ElfAddress>,
}

/// The conditional jump at the start of `bytes`, if there is one.
pub fn conditional_jump(bytes: &[u8], address: ElfAddress) -> Option<ConditionalJump> {
    let jump =
        Some(decoder(bytes, address.0).decode()).filter(Instruction::is_jcc_short_or_near)?;
    let end = ElfAddress(jump.next_ip());
    let width = if jump.is_jcc_short() { 1 } else { 4 };
    let target = ElfAddress(jump.near_branch_target());
    Some(ConditionalJump { target, displacement: end - width..end })
}

/// A system call whose number is a constant in the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SystemCallSite {
    /// The last `Move` before the call. After it, the first two arguments are in place.
    pub last_move: (ElfAddress, Move),
    pub call: ElfAddress,
}

/// An instruction that only sets a register, and so is easy to carry out in a thread's place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub(super) length: u8,
    /// Registers are numbered as in machine code.
    pub(super) to: u8,
    pub(super) from: Option<u8>,
    /// Masks the register that is read, or else is the value.
    pub(super) bits: u64,
}

impl Move {
    fn new(instruction: &Instruction) -> Option<Self> {
        let (to, from) = (instruction.op0_register(), instruction.op1_register());
        let (from, bits) = match instruction.code() {
            Code::Mov_r32_imm32 => (None, instruction.immediate32().into()),
            _ if instruction.mnemonic() != Mnemonic::Mov => return None,
            _ if to.is_gpr64() && from.is_gpr64() => (Some(from.number() as u8), u64::MAX),
            _ if to.is_gpr32() && from.is_gpr32() => (Some(from.number() as u8), u32::MAX.into()),
            _ => return None,
        };
        Some(Self { length: instruction.len() as u8, to: to.number() as u8, from, bits })
    }
}

/// Where `code` makes this system call. `function_start` gives an address from which decoding is
/// sure to be in step, since the same bytes may also be the tail of another instruction.
pub fn system_call_sites(
    code: &[u8],
    start: ElfAddress,
    number: i64,
    function_start: impl Fn(ElfAddress) -> Option<ElfAddress>,
) -> Vec<SystemCallSite> {
    let selector = [&[0xb8][..], &(number as u32).to_le_bytes()].concat();
    let site_at = |offset: usize| {
        let selector = start + offset as u64;
        let site = following_system_call(&code[offset..], selector)?;
        let from = function_start(selector)?;
        let before = decoder(code.get((from - start) as usize..)?, from.0);
        let reached = before.into_iter().find(|instruction| instruction.ip() >= selector.0)?;
        (reached.ip() == selector.0).then_some(site)
    };
    memchr::memmem::find_iter(code, &selector).filter_map(site_at).collect()
}

/// `code` starts with the instruction that loads the call's number.
fn following_system_call(code: &[u8], start: ElfAddress) -> Option<SystemCallSite> {
    let mut last_move = None;
    for instruction in decoder(code, start.0).into_iter().take(SELECTOR_REACH) {
        let (address, written) =
            (ElfAddress(instruction.ip()), instruction.op0_register().full_register());
        if instruction.mnemonic() == Mnemonic::Syscall {
            return Some(SystemCallSite { last_move: last_move?, call: address });
        }
        if instruction.flow_control() != FlowControl::Next
            || written == Register::RAX && address != start
        {
            return None;
        }
        if let Some(step) = Move::new(&instruction) {
            last_move = Some((address, step));
        } else if matches!(written, Register::RDI | Register::RSI) {
            last_move = None;
        }
    }
    None
}

/// Whether `code` is a function that returns at once.
pub fn does_nothing(code: &[u8]) -> bool {
    let mut mnemonics = decoder(code, 0).into_iter().map(|instruction| instruction.mnemonic());
    mnemonics.find(|mnemonic| !matches!(mnemonic, Mnemonic::Endbr64 | Mnemonic::Nop))
        == Some(Mnemonic::Ret)
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: ElfAddress = ElfAddress(0x1000);

    #[test]
    fn a_conditional_jump_shows_its_displacement() {
        let short = conditional_jump(&[0x74, 0x10], START).unwrap();
        assert_eq!((short.target, short.displacement), (START + 0x12, START + 1..START + 2));
        let near = conditional_jump(&[0x0f, 0x85, 0xf0, 0xff, 0xff, 0xff], START).unwrap();
        assert_eq!((near.target, near.displacement), (START - 10, START + 2..START + 6));
        let jrcxz = [0xe3, 0x10];
        assert_eq!(conditional_jump(&jrcxz, START), None);
    }

    #[test]
    fn a_system_call_is_not_found_inside_another_instruction() {
        let sites = |code: &[u8]| system_call_sites(code, START, 13, |_| Some(START));
        let with_rdi_from_r8 = [0xb8, 13, 0, 0, 0, 0x4c, 0x89, 0xc7, 0x0f, 0x05];
        let last_move = (START + 5, Move { length: 3, to: 7, from: Some(8), bits: u64::MAX });
        assert_eq!(sites(&with_rdi_from_r8), [SystemCallSite { last_move, call: START + 8 }]);
        let into_r8 = [0x41, 0xb8, 13, 0, 0, 0, 0x0f, 0x05];
        assert_eq!(sites(&into_r8), []);
        let only_returned = [0xb8, 13, 0, 0, 0, 0xc3, 0x0f, 0x05];
        assert_eq!(sites(&only_returned), []);
    }
}
