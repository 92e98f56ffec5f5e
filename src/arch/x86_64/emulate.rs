//! Does an instruction's work in a stopped thread's place, so that a trap can stay on it.

use iced_x86::{Code, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::decode::decoder;
use super::{Registers, jump_target};
use crate::arch::address::RuntimeAddress;

/// What one instruction does.
#[derive(Debug, PartialEq, Eq)]
pub struct Emulated {
    pub ip: RuntimeAddress,
    pub sp: RuntimeAddress,
    pub store: Option<(RuntimeAddress, Vec<u8>)>,
}

/// Whether `emulate` can do an instruction that is no jump, call or return.
pub(super) fn is_plain(instruction: &Instruction) -> bool {
    match instruction.mnemonic() {
        Mnemonic::Endbr64 => true,
        Mnemonic::Push => instruction.op0_register().is_gpr64(),
        // No code reads the flags that making room for a frame sets.
        Mnemonic::Sub => {
            instruction.op0_register() == Register::RSP && instruction.try_immediate(1).is_ok()
        }
        Mnemonic::Mov => {
            instruction.op0_kind() == OpKind::Memory
                && matches!(instruction.memory_base(), Register::RSP | Register::RBP)
                && (dwarf_number(instruction.op1_register()).is_some()
                    || instruction.try_immediate(1).is_ok())
        }
        _ => false,
    }
}

/// The length of the instruction at the start of `code`.
pub fn instruction_length(code: &[u8]) -> usize {
    decoder(code, 0).decode().len()
}

/// `code` is the instruction at the registers' instruction pointer, and `load` reads a word of
/// memory. `None` for one that would fault, or is of another kind.
pub fn emulate(
    code: &[u8],
    registers: &Registers,
    load: impl Fn(RuntimeAddress) -> Option<u64>,
) -> Option<Emulated> {
    let instruction = decoder(code, registers.ip()?.0).decode();
    let (next, sp) = (RuntimeAddress(instruction.next_ip()), registers.sp()?);
    let value = |register: Register| match register {
        Register::CS | Register::DS | Register::ES | Register::SS => Some(0),
        _ => registers.get(dwarf_number(register)?),
    };
    let address =
        || instruction.virtual_address(0, 0, |part, _, _| value(part)).map(RuntimeAddress);
    let go = |ip, sp| Some(Emulated { ip, sp, store: None });
    let push = |ip, word: u64| {
        Some(Emulated { ip, sp: sp - 8, store: Some((sp - 8, word.to_le_bytes().into())) })
    };
    match instruction.code() {
        Code::Retnq => go(RuntimeAddress(load(sp)?), sp + 8),
        Code::Call_rel32_64 => push(RuntimeAddress(instruction.near_branch_target()), next.0),
        Code::Call_rm64 if instruction.op0_kind() == OpKind::Register => {
            push(RuntimeAddress(value(instruction.op0_register())?), next.0)
        }
        Code::Call_rm64 => push(RuntimeAddress(load(address()?)?), next.0),
        _ if instruction.flow_control() != FlowControl::Next => {
            go(jump_target(code, registers, &load)?, sp)
        }
        _ if !is_plain(&instruction) => None,
        _ => match instruction.mnemonic() {
            Mnemonic::Push => push(next, value(instruction.op0_register())?),
            Mnemonic::Sub => go(next, sp - instruction.immediate(1)),
            Mnemonic::Mov => {
                let word = instruction.try_immediate(1).ok();
                let bytes = word.or_else(|| value(instruction.op1_register()))?.to_le_bytes();
                let stored = bytes.get(..instruction.memory_size().size())?;
                Some(Emulated { ip: next, sp, store: Some((address()?, stored.into())) })
            }
            _ => go(next, sp),
        },
    }
}

/// Whether the `x86_Thread_features` of a process rule out emulated calls and returns.
pub fn has_shadow_stack(status_field: impl FnOnce(&str) -> Option<String>) -> bool {
    status_field("x86_Thread_features").is_some_and(|features| features.contains("shstk"))
}

/// For a general register, or its lower part.
fn dwarf_number(register: Register) -> Option<gimli::Register> {
    const BY_ENCODING: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    let is_low = register.is_gpr() && !(Register::AH..=Register::BH).contains(&register);
    is_low.then(|| gimli::Register(BY_ENCODING[register.full_register().number()]))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `rax` is 0x1234, `rbp` 0x900 and `rsp` 0x800. Each word holds its own address plus one.
    fn run(code: &[u8]) -> Option<Emulated> {
        let registers = Registers::from_perf(&[0x1234, 0, 0, 0, 0, 0, 0x900, 0x800, 0x1000, 0]);
        emulate(code, &registers, |slot| Some(slot.0 + 1))
    }

    fn expect(ip: u64, sp: u64, store: Option<(u64, &[u8])>) -> Option<Emulated> {
        let store = store.map(|(address, bytes)| (RuntimeAddress(address), bytes.into()));
        Some(Emulated { ip: RuntimeAddress(ip), sp: RuntimeAddress(sp), store })
    }

    #[test]
    fn calls_returns_and_prologues_move_the_stack() {
        let pushed = |ip, word: u64| expect(ip, 0x7f8, Some((0x7f8, &word.to_le_bytes())));
        assert_eq!(run(&[0xc3]), expect(0x801, 0x808, None));
        assert_eq!(run(&[0xe8, 0x10, 0, 0, 0]), pushed(0x1015, 0x1005));
        assert_eq!(run(&[0xff, 0xd0]), pushed(0x1234, 0x1002));
        assert_eq!(run(&[0xff, 0x15, 0x10, 0, 0, 0]), pushed(0x1017, 0x1006));
        assert_eq!(run(&[0x55]), pushed(0x1001, 0x900));
        assert_eq!(run(&[0x48, 0x83, 0xec, 0x18]), expect(0x1004, 0x7e8, None));
    }

    #[test]
    fn a_store_to_the_frame_has_the_width_of_its_operand() {
        assert_eq!(run(&[0x88, 0x45, 0xff]), expect(0x1003, 0x800, Some((0x8ff, &[0x34]))));
        let from_ah = [0x88, 0x65, 0xff];
        assert_eq!(run(&from_ah), None);
    }
}
