//! Reads unoptimised code for what it tells of the source: the frame, its slots, and each test.

use iced_x86::{
    ConditionCode, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};
use serde::{Deserialize, Serialize};

use super::decode::{Target, decoder};
use super::{Registers, emulate};
use crate::arch::address::ElfAddress;

/// The instructions of one block.
pub struct BlockCode(pub(super) Vec<Instruction>);

/// A place in a frame, in bytes from the frame's base.
pub type Slot = i64;

/// A call's frame. Its base is the frame pointer, or else the stack pointer after the prologue.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StackFrame {
    has_pointer: bool,
    /// From the base up to the return address.
    depth: u64,
}

/// What DWARF measures the offsets of a function's variables from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameBase {
    CanonicalAddress,
    Register(gimli::Register),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    AddressTaken,
}

impl StackFrame {
    /// `None` if the base moves during a call.
    pub fn of<'a>(
        entry: &BlockCode,
        mut others: impl Iterator<Item = &'a BlockCode>,
    ) -> Option<Self> {
        let mut prologue = entry.0.iter().filter(|it| it.mnemonic() != Mnemonic::Endbr64);
        let is = |instruction: Option<&Instruction>, mnemonic| {
            instruction
                .is_some_and(|it| it.mnemonic() == mnemonic && it.op0_register() == Register::RBP)
        };
        if is(prologue.next(), Mnemonic::Push) && is(prologue.next(), Mnemonic::Mov) {
            return Some(Self { has_pointer: true, depth: 8 });
        }
        let grows = |block: &BlockCode| block.0.iter().any(|it| growth(it) > 0);
        let depth = entry.0.iter().map(growth).sum();
        (!others.any(grows)).then_some(Self { has_pointer: false, depth })
    }

    /// The base, for a thread that is past the prologue and before the epilogue.
    pub fn base(self, registers: &Registers) -> Option<u64> {
        registers.get(self.dwarf_register())
    }

    /// The base, for a thread whose stack pointer is `pushed` bytes below the return address.
    pub fn base_from_stack(self, registers: &Registers, pushed: u64) -> Option<u64> {
        Some(registers.sp()?.0.wrapping_add_signed(self.stack_to_base(pushed)))
    }

    /// The distance from the stack pointer of such a thread to the base.
    pub fn stack_to_base(self, pushed: u64) -> i64 {
        pushed.wrapping_sub(self.depth) as i64
    }

    pub fn has_pointer(self) -> bool {
        self.has_pointer
    }

    pub fn slot(self, base: FrameBase, offset: i64) -> Option<Slot> {
        match base {
            FrameBase::CanonicalAddress => offset.checked_add(self.depth as i64 + 8),
            FrameBase::Register(register) => (register == self.dwarf_register()).then_some(offset),
        }
    }

    fn dwarf_register(self) -> gimli::Register {
        if self.has_pointer { Registers::FRAME_POINTER } else { Registers::STACK_POINTER }
    }

    fn register(self) -> Register {
        if self.has_pointer { Register::RBP } else { Register::RSP }
    }

    /// The slot that the instruction's memory operand names.
    pub(super) fn operand(self, instruction: &Instruction) -> Option<Slot> {
        let is_slot = instruction.op_kinds().any(|kind| kind == OpKind::Memory)
            && instruction.memory_base() == self.register()
            && instruction.memory_index() == Register::None;
        is_slot.then(|| instruction.memory_displacement64() as i64)
    }
}

/// How many bytes the instruction adds to the frame.
fn growth(instruction: &Instruction) -> u64 {
    match instruction.mnemonic() {
        Mnemonic::Push => 8,
        Mnemonic::Sub if instruction.op0_register() == Register::RSP => {
            instruction.try_immediate(1).map_or(1, |bytes| u64::from(bytes as u32))
        }
        _ => 0,
    }
}

pub(super) fn is_write(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

pub(super) fn is_jump_or_filler(instruction: &Instruction) -> bool {
    instruction.is_jmp_short_or_near()
        || matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Endbr64)
}

impl BlockCode {
    pub fn decode(bytes: &[u8], start: ElfAddress) -> Self {
        Self(decoder(bytes, start.0).into_iter().collect())
    }

    pub fn addresses(&self) -> impl DoubleEndedIterator<Item = ElfAddress> {
        self.0.iter().map(|instruction| ElfAddress(instruction.ip()))
    }

    /// The first instruction before the last that a trap can stay on, and how many bytes have been
    /// pushed by then.
    pub fn first_emulated(&self) -> Option<(ElfAddress, u64)> {
        let index = self.0.split_last()?.1.iter().position(emulate::is_plain)?;
        Some((ElfAddress(self.0[index].ip()), self.0[..index].iter().map(growth).sum()))
    }

    /// Each use of a slot in order, with the instruction's address and the number of bytes.
    pub fn accesses(&self, frame: StackFrame) -> Vec<(ElfAddress, Slot, u64, Access)> {
        let (mut factory, mut found) = (InstructionInfoFactory::new(), Vec::new());
        for instruction in &self.0 {
            let address = ElfAddress(instruction.ip());
            let copies_base = instruction.mnemonic() == Mnemonic::Mov
                && instruction.op1_register() == frame.register();
            found.extend(copies_base.then_some((address, 0, 1, Access::AddressTaken)));
            let Some(slot) = frame.operand(instruction) else { continue };
            let operand = instruction.op_kinds().position(|kind| kind == OpKind::Memory);
            let access = factory.info(instruction).op_access(operand.unwrap_or(0) as u32);
            let size = instruction.memory_size().size().max(1) as u64;
            let kinds: &[Access] = match access {
                OpAccess::NoMemAccess => &[Access::AddressTaken],
                OpAccess::Write => &[Access::Write],
                _ if is_write(access) => &[Access::Read, Access::Write],
                _ => &[Access::Read],
            };
            found.extend(kinds.iter().map(|&kind| (address, slot, size, kind)));
        }
        found
    }

    /// What the call at the end of the block leads to.
    pub fn callee(&self) -> Option<Target> {
        let (call, before) = self.0.split_last()?;
        let slot = |it: &Instruction| {
            it.is_ip_rel_memory_operand()
                .then(|| Target::Slot(ElfAddress(it.memory_displacement64())))
        };
        match call.op0_kind() {
            OpKind::NearBranch64 => Some(Target::Direct(ElfAddress(call.near_branch_target()))),
            OpKind::Register => {
                slot(before.iter().rfind(|it| it.op0_register() == call.op0_register())?)
            }
            _ => slot(call),
        }
    }

    /// The slot in which the block last stores a byte from a register, if only a jump follows.
    pub fn stored_byte(&self, frame: StackFrame) -> Option<(ElfAddress, Slot)> {
        let store = self.0.iter().rfind(|it| !is_jump_or_filler(it))?;
        let slot = frame.operand(store)?;
        let is_store = store.mnemonic() == Mnemonic::Mov && store.op1_register().is_gpr8();
        (is_store && emulate::is_plain(store)).then_some((ElfAddress(store.ip()), slot))
    }

    /// The slot whose byte the jump at the end tests.
    pub fn tested_byte(&self, frame: StackFrame) -> Option<Slot> {
        let test = self.0.iter().rev().nth(1)?;
        let is_byte_test = test.mnemonic() == Mnemonic::Test && test.memory_size().size() == 1;
        frame.operand(test).filter(|_| is_byte_test)
    }

    /// The instruction that sets the flags for the jump at the end, or else the last one.
    pub fn comparison(&self) -> Option<ElfAddress> {
        let last = self.0.last()?;
        let is_conditional = last.flow_control() == FlowControl::ConditionalBranch;
        let setter = self.0.iter().rfind(|it| is_conditional && it.rflags_modified() != 0);
        Some(ElfAddress(setter.unwrap_or(last).ip()))
    }

    pub fn only_jumps(&self) -> bool {
        self.0.iter().all(is_jump_or_filler)
    }

    pub fn halts(&self) -> bool {
        self.0.last().is_some_and(|last| last.flow_control() == FlowControl::Exception)
    }

    /// Whether this block's jump and that of the block after it are one comparison of floats,
    /// which takes a second jump for NaN.
    pub fn shares_comparison_with(&self, next: &Self) -> bool {
        let tests_parity = |block: &Self| {
            let condition = block.0.last().map(Instruction::condition_code);
            matches!(condition, Some(ConditionCode::p | ConditionCode::np))
        };
        tests_parity(self) && self.0.len() > 1 || tests_parity(next) && next.0.len() == 1
    }
}
