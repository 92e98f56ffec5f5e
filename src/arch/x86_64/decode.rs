//! Reads machine code for the instructions that shape its graph.

use std::ops::Range;

use fixedbitset::FixedBitSet;
use iced_x86::{
    ConditionCode, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind,
};
use object::RelocationFlags;

use crate::arch::address::ElfAddress;

/// A run of code, decoded from its start.
#[derive(Debug, Default)]
pub struct Scan {
    /// In order of address.
    pub marks: Vec<Mark>,
    /// The offsets at which instructions start.
    pub starts: FixedBitSet,
    /// How many bytes were decoded before the end, or before something that is no instruction.
    pub size: usize,
    /// Control may move in ways that `marks` does not show.
    pub unsure: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub address: ElfAddress,
    pub length: u8,
    pub effect: Effect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Jump(Target),
    Branch(ElfAddress, Test),
    Call(Target),
    Return,
    /// Enters the kernel, and may come back.
    Kernel,
    /// Always faults.
    Halt,
    /// Takes the address of code or data.
    Refers(ElfAddress),
    /// Reads a pointer-sized value from a fixed address.
    Loads(ElfAddress),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Direct(ElfAddress),
    /// Whatever the pointer at this address holds.
    Slot(ElfAddress),
    Computed,
}

/// What makes a conditional jump go to its target. It guides probes and proves nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    /// A value is zero or null.
    Zero,
    NonZero,
    Equal,
    Unequal,
    Order,
}

impl Mark {
    pub fn end(&self) -> ElfAddress {
        self.address + u64::from(self.length)
    }

    pub fn ends_block(&self) -> bool {
        !matches!(self.effect, Effect::Refers(_) | Effect::Loads(_))
    }
}

pub(super) fn decoder(bytes: &[u8], start: u64) -> Decoder<'_> {
    Decoder::with_ip(64, bytes, start, DecoderOptions::NONE)
}

/// `absolute` holds the addresses that a constant may stand for: none in relocatable code.
pub fn scan(bytes: &[u8], start: ElfAddress, absolute: &Range<ElfAddress>) -> Scan {
    let mut scan = Scan { starts: FixedBitSet::with_capacity(bytes.len()), ..Scan::default() };
    let mut decoder = decoder(bytes, start.0);
    let mut instruction = Instruction::default();
    let mut compared_with_zero = false;
    while decoder.can_decode() {
        decoder.decode_out(&mut instruction);
        // A transaction can abort at any instruction.
        scan.unsure |= instruction.is_invalid() || instruction.mnemonic() == Mnemonic::Xbegin;
        if instruction.is_invalid() {
            break;
        }
        scan.starts.insert(scan.size);
        scan.size += instruction.len();
        match instruction.mnemonic() {
            Mnemonic::Test => compared_with_zero = true,
            Mnemonic::Cmp => {
                compared_with_zero = instruction.try_immediate(1).is_ok_and(|value| value == 0)
            }
            _ => {}
        }
        if let Some(effect) = effect(&instruction, compared_with_zero, absolute) {
            let (address, length) = (ElfAddress(instruction.ip()), instruction.len() as u8);
            scan.marks.push(Mark { address, length, effect });
        }
    }
    scan.marks.shrink_to_fit();
    scan
}

fn effect(
    instruction: &Instruction,
    with_zero: bool,
    absolute: &Range<ElfAddress>,
) -> Option<Effect> {
    let fixed = || {
        instruction
            .is_ip_rel_memory_operand()
            .then(|| ElfAddress(instruction.ip_rel_memory_address()))
    };
    let direct = || ElfAddress(instruction.near_branch_target());
    let indirect = || fixed().map_or(Target::Computed, Target::Slot);
    Some(match instruction.flow_control() {
        FlowControl::UnconditionalBranch => Effect::Jump(Target::Direct(direct())),
        FlowControl::IndirectBranch => Effect::Jump(indirect()),
        FlowControl::ConditionalBranch => Effect::Branch(direct(), test(instruction, with_zero)),
        FlowControl::Call if instruction.is_call_near() => Effect::Call(Target::Direct(direct())),
        FlowControl::IndirectCall => Effect::Call(indirect()),
        FlowControl::Call | FlowControl::Interrupt => Effect::Kernel,
        FlowControl::Return => Effect::Return,
        FlowControl::Exception => Effect::Halt,
        FlowControl::Next | FlowControl::XbeginXabortXend => match instruction.mnemonic() {
            Mnemonic::Hlt => Effect::Halt,
            Mnemonic::Lea => Effect::Refers(fixed()?),
            Mnemonic::Mov if instruction.op0_kind() == OpKind::Register && fixed().is_some() => {
                Effect::Loads(fixed().filter(|_| instruction.op0_register().is_gpr64())?)
            }
            Mnemonic::Mov | Mnemonic::Push if !absolute.is_empty() => {
                let constant = instruction.try_immediate(instruction.op_count() - 1).ok()?;
                Effect::Refers(Some(ElfAddress(constant)).filter(|value| absolute.contains(value))?)
            }
            _ => return None,
        },
    })
}

fn test(instruction: &Instruction, with_zero: bool) -> Test {
    match (instruction.condition_code(), with_zero) {
        (ConditionCode::e, true) => Test::Zero,
        (ConditionCode::ne, true) => Test::NonZero,
        (ConditionCode::e, false) => Test::Equal,
        (ConditionCode::ne, false) => Test::Unequal,
        _ => Test::Order,
    }
}

/// How many of the first bytes are filler of the kind that aligns the code after it.
pub fn padding(bytes: &[u8]) -> usize {
    let fills = |instruction: &Instruction| {
        matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
    };
    decoder(bytes, 0).into_iter().take_while(fills).map(|instruction| instruction.len()).sum()
}

/// Whether a relocation only adds the module's load address.
pub fn is_relative(relocation: RelocationFlags) -> bool {
    relocation == RelocationFlags::Elf { r_type: object::elf::R_X86_64_RELATIVE }
}
