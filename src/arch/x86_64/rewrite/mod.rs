//! What an instruction does in the terms of a source language, and changes to it that keep its
//! length. Mutants are made of these.

mod condition;

use iced_x86::{
    ConstantOffsets, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};

pub use self::condition::{Condition, Relation, Subject, conditions};
use super::decode::decoder;
use crate::arch::address::ElfAddress;

const NOP: u8 = 0x90;

/// New bytes for one instruction.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rewrite {
    pub address: ElfAddress,
    pub bytes: Vec<u8>,
}

/// One decoded instruction.
pub struct Operation<'a> {
    instruction: Instruction,
    bytes: &'a [u8],
    constants: ConstantOffsets,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    And,
    Or,
    Xor,
}

pub fn operations(bytes: &[u8], start: ElfAddress) -> Vec<Operation<'_>> {
    let (mut decoder, mut all) = (decoder(bytes, start.0), Vec::new());
    while decoder.can_decode() {
        let offset = decoder.position();
        let instruction = decoder.decode();
        let constants = decoder.get_constant_offsets(&instruction);
        all.push(Operation { instruction, bytes: &bytes[offset..decoder.position()], constants });
    }
    all
}

/// Whether a block uses a value that other code left in a register. After a branch, unoptimised
/// code does so only with the accumulator.
pub fn inherits_registers(block: &[Operation]) -> bool {
    let mut factory = InstructionInfoFactory::new();
    let mut known = vec![Register::RSP, Register::RBP, Register::RAX];
    for operation in block {
        let used = factory.info(&operation.instruction).used_registers();
        let general = || used.iter().filter(|it| it.register().is_gpr());
        let mut read = general().filter(|it| it.access() != OpAccess::Write);
        if read.any(|it| !known.contains(&it.register().full_register())) {
            return true;
        }
        known.extend(general().map(|it| it.register().full_register()));
    }
    false
}

impl Arithmetic {
    /// The three bits that select it, in an opcode or in a ModRM byte.
    fn selector(self) -> u8 {
        match self {
            Self::Add => 0,
            Self::Or => 1,
            Self::And => 4,
            Self::Subtract => 5,
            Self::Xor => 6,
        }
    }
}

impl Operation<'_> {
    pub fn address(&self) -> ElfAddress {
        ElfAddress(self.instruction.ip())
    }

    pub fn is_call(&self) -> bool {
        self.instruction.mnemonic() == Mnemonic::Call
    }

    /// Whether it only goes on elsewhere, or takes down the function's frame.
    pub fn is_leaving(&self) -> bool {
        use Mnemonic::{Jmp, Leave, Nop, Pop, Ret};
        matches!(self.instruction.mnemonic(), Jmp | Leave | Nop | Pop | Ret)
    }

    pub fn is_store(&self) -> bool {
        self.instruction.op0_kind() == OpKind::Memory
            && self.instruction.flow_control() == FlowControl::Next
            && matches!(
                InstructionInfoFactory::new().info(&self.instruction).op0_access(),
                OpAccess::Write | OpAccess::ReadWrite
            )
    }

    pub fn is_store_to_stack(&self) -> bool {
        self.is_store() && matches!(self.instruction.memory_base(), Register::RSP | Register::RBP)
    }

    /// The constant that it puts in a variable, an argument or a result.
    pub fn loaded_constant(&self) -> Option<i64> {
        // A call with variable arguments is told in AL how many of them are floating point.
        let is_load = self.instruction.mnemonic() == Mnemonic::Mov
            && self.instruction.op0_register() != Register::AL;
        self.constant().filter(|_| is_load)
    }

    /// Its immediate operand, with the sign extended.
    pub fn constant(&self) -> Option<i64> {
        let size = self.constants.immediate_size();
        if size == 0 || self.instruction.flow_control() != FlowControl::Next {
            return None;
        }
        let mut bytes = [0; 8];
        bytes[8 - size..].copy_from_slice(&self.bytes[self.constants.immediate_offset()..][..size]);
        Some(i64::from_le_bytes(bytes) >> (64 - 8 * size))
    }

    pub fn arithmetic(&self) -> Option<Arithmetic> {
        if self.instruction.op0_register() == Register::RSP || self.is_clearing() {
            return None;
        }
        match self.instruction.mnemonic() {
            Mnemonic::Add | Mnemonic::Addsd | Mnemonic::Addss => Some(Arithmetic::Add),
            Mnemonic::Sub | Mnemonic::Subsd | Mnemonic::Subss => Some(Arithmetic::Subtract),
            Mnemonic::And => Some(Arithmetic::And),
            Mnemonic::Or => Some(Arithmetic::Or),
            Mnemonic::Xor => Some(Arithmetic::Xor),
            _ => None,
        }
    }

    /// Only for an operation that has `arithmetic`.
    pub fn with_arithmetic(&self, new: Arithmetic) -> Option<Rewrite> {
        let is_prefix = |byte: &u8| matches!(byte, 0x40..=0x4f | 0x66 | 0x67 | 0xf2 | 0xf3);
        let opcode = self.bytes.iter().position(|byte| !is_prefix(byte))?;
        let select = |at: usize| self.with_byte(at, self.bytes[at] & !0x38 | new.selector() << 3);
        match (self.bytes[opcode], new) {
            (0x0f, Arithmetic::Add) => Some(self.with_byte(opcode + 1, 0x58)),
            (0x0f, Arithmetic::Subtract) => Some(self.with_byte(opcode + 1, 0x5c)),
            (0x80..=0x83, _) => Some(select(opcode + 1)),
            (code @ ..0x38, _) if code & 7 < 6 => Some(select(opcode)),
            _ => None,
        }
    }

    /// `None` if the value does not fit.
    pub fn with_constant(&self, value: i64) -> Option<Rewrite> {
        self.constant()?;
        let (offset, size) = (self.constants.immediate_offset(), self.constants.immediate_size());
        let spare_bits = 64 - 8 * size;
        let mut bytes = self.bytes.to_vec();
        bytes[offset..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
        (value << spare_bits >> spare_bits == value).then(|| self.replaced_by(&bytes))
    }

    /// If it computes an `int` in the register in which functions return one, makes that 0.
    pub fn with_zero_result(&self) -> Option<Rewrite> {
        const XOR_EAX_EAX: [u8; 2] = [0x31, 0xc0];
        let writes_result = self.instruction.op0_register() == Register::EAX
            && !matches!(self.instruction.mnemonic(), Mnemonic::Cmp | Mnemonic::Test);
        (writes_result && self.bytes.len() >= 2).then(|| self.replaced_by(&XOR_EAX_EAX))
    }

    pub fn removed(&self) -> Rewrite {
        self.replaced_by(&[])
    }

    fn is_clearing(&self) -> bool {
        let instruction = &self.instruction;
        instruction.mnemonic() == Mnemonic::Xor
            && instruction.op0_kind() == OpKind::Register
            && instruction.op0_register() == instruction.op1_register()
    }

    fn with_byte(&self, offset: usize, byte: u8) -> Rewrite {
        let mut bytes = self.bytes.to_vec();
        bytes[offset] = byte;
        self.replaced_by(&bytes)
    }

    fn replaced_by(&self, code: &[u8]) -> Rewrite {
        let mut bytes = code.to_vec();
        bytes.resize(self.bytes.len(), NOP);
        Rewrite { address: self.address(), bytes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::disassemble;

    fn text(rewrite: Option<Rewrite>) -> String {
        let Rewrite { address, bytes } = rewrite.unwrap();
        let first = disassemble(&bytes, address).swap_remove(0).text;
        first.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn arithmetic_is_swapped_in_each_encoding() {
        for (bytes, expected) in [
            (&[0x83, 0xc0, 3][..], "sub eax, 3"),
            (&[0x48, 0x01, 0xd0], "sub rax, rdx"),
            (&[0x05, 0, 1, 0, 0], "sub eax, 0x100"),
            (&[0xf2, 0x0f, 0x58, 0xc1], "subsd xmm0, xmm1"),
        ] {
            let add = &operations(bytes, ElfAddress(0))[0];
            assert_eq!(text(add.with_arithmetic(Arithmetic::Subtract)), expected);
        }
    }

    #[test]
    fn a_constant_changes_only_if_it_fits() {
        let add = &operations(&[0x83, 0xc0, 0xff], ElfAddress(0))[0];
        assert_eq!((add.constant(), add.with_constant(128)), (Some(-1), None));
        assert_eq!(text(add.with_constant(127)), "add eax, 0x7f");
    }

    #[test]
    fn a_condition_is_negated_moved_and_forced() {
        // cmp edi, 10; jl +0x10; setbe sil
        let code = operations(&[0x83, 0xff, 10, 0x7c, 0x10, 0x40, 0x0f, 0x96, 0xc6], ElfAddress(0));
        let [jump, set] = &conditions(&code)[..] else { panic!() };
        assert_eq!((jump.relation(), jump.constant()), (Some(Relation::Less), Some(10)));
        assert_eq!(text(Some(jump.negated())), "jge 0x15");
        assert_eq!(text(jump.with_other_strictness()), "jle 0x15");
        assert_eq!([text(jump.forced(true)), text(jump.forced(false))], ["jmp 0x15", "nop"]);
        assert_eq!(text(set.with_other_strictness()), "setb sil");
        assert_eq!(text(set.forced(true)), "mov sil, 1");
    }
}
