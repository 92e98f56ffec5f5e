//! The trap instruction, and what must be known of the code that a trap is planted in.

use std::ops::Range;

use iced_x86::{FlowControl, Instruction, Mnemonic, Register};

use super::decode::decoder;
use crate::arch::address::{ElfAddress, RuntimeAddress};

/// `ret`.
pub const RETURN: u8 = 0xc3;
/// The length of `mov eax, NUMBER`, which selects a system call.
pub(super) const SELECTOR_LENGTH: u8 = 5;
/// How many instructions may lie between that one and the `syscall`.
const SELECTOR_REACH: usize = 6;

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
    /// The instruction that loads the number. The first two arguments are in place by then.
    pub selector: ElfAddress,
    pub call: ElfAddress,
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
        let after = code.get(offset + usize::from(SELECTOR_LENGTH)..)?;
        let call = following_system_call(after, selector + u64::from(SELECTOR_LENGTH))?;
        let from = function_start(selector)?;
        let before = decoder(code.get((from - start) as usize..)?, from.0);
        let reached = before.into_iter().find(|instruction| instruction.ip() >= selector.0)?;
        (reached.ip() == selector.0).then_some(SystemCallSite { selector, call })
    };
    memchr::memmem::find_iter(code, &selector).filter_map(site_at).collect()
}

fn following_system_call(code: &[u8], start: ElfAddress) -> Option<ElfAddress> {
    let keeps_arguments = |instruction: &Instruction| {
        let written = instruction.op0_register().full_register();
        instruction.flow_control() == FlowControl::Next
            && !matches!(written, Register::RAX | Register::RDI | Register::RSI)
    };
    let mut instructions = decoder(code, start.0).into_iter().take(SELECTOR_REACH);
    let end = instructions.find(|instruction| !keeps_arguments(instruction))?;
    (end.mnemonic() == Mnemonic::Syscall).then_some(ElfAddress(end.ip()))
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
        let real = [0xb8, 13, 0, 0, 0, 0x41, 0xba, 8, 0, 0, 0, 0x0f, 0x05];
        assert_eq!(sites(&real), [SystemCallSite { selector: START, call: START + 11 }]);
        let into_r8 = [0x41, 0xb8, 13, 0, 0, 0, 0x0f, 0x05];
        assert_eq!(sites(&into_r8), []);
        let only_returned = [0xb8, 13, 0, 0, 0, 0xc3, 0x0f, 0x05];
        assert_eq!(sites(&only_returned), []);
    }
}
