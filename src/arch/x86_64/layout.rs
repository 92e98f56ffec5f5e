//! The layout of a frame that no unwind table describes: by convention, or as read from the
//! instructions between an address and the function's return.

use gimli::{Register, X86_64 as R};
use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register as Operand};
use rustc_hash::FxHashSet;

use super::decode::decoder;
use super::frames::WORD;
use crate::arch::address::ElfAddress;

/// How many instructions are read for one address, on all paths together.
const MOST_INSTRUCTIONS: usize = 2000;
const SLOT: i64 = WORD as i64;

/// Where the caller's registers are. The base is the caller's stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub base: (Register, i64),
    pub return_address: Place,
    pub frame_pointer: Place,
    /// Whether the other preserved registers still have the caller's values.
    pub keeps_others: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    In(Register),
    /// On the stack, at this offset from the base.
    At(i64),
    Lost,
}

impl Layout {
    /// Where a call leaves its return address, from the base.
    pub const RETURN_ADDRESS_OFFSET: i64 = -SLOT;

    /// A function that has not touched the stack since it was called.
    pub const LEAF: Self = Self {
        base: (R::RSP, SLOT),
        return_address: Place::At(Self::RETURN_ADDRESS_OFFSET),
        frame_pointer: Place::In(R::RBP),
        keeps_others: true,
    };

    /// The frame pointer points at the caller's, which lies under the return address.
    pub const CHAINED: Self = Self {
        base: (R::RBP, 2 * SLOT),
        frame_pointer: Place::At(-2 * SLOT),
        keeps_others: false,
        ..Self::LEAF
    };

    /// A frame that has no caller.
    pub const OUTERMOST: Self =
        Self { base: (R::RSP, 0), return_address: Place::Lost, ..Self::LEAF };

    /// Follows the code from `start` to a return, and sees what that undoes. `code` gives some of
    /// the bytes at an address. The result is a guess: code may do what this does not follow.
    pub fn from_code(
        start: ElfAddress,
        is_after_call: bool,
        code: impl Fn(ElfAddress) -> Vec<u8>,
    ) -> Option<Self> {
        let mut pending = vec![(start.0, Path::new(is_after_call))];
        let mut visited = FxHashSet::default();
        let mut last_resort = None;
        while let Some((start, mut path)) = pending.pop() {
            for instruction in decoder(&code(ElfAddress(start)), start) {
                let address = instruction.ip();
                if instruction.is_invalid() {
                    // The bytes that were given may end inside an instruction.
                    pending.extend((address != start).then_some((address, path)));
                    break;
                }
                if visited.len() >= MOST_INSTRUCTIONS || !visited.insert(address) {
                    break;
                }
                let is_straight = pending.is_empty() && !path.has_branched;
                match path.step(&instruction) {
                    Next::Instruction => {}
                    Next::Either(target) => pending.push((target, path)),
                    Next::Jump(target) => {
                        pending.push((target, path));
                        break;
                    }
                    Next::Caller if path.layout().is_some() => return path.layout(),
                    // With no branch before it, this is a tail call and no switch.
                    Next::Computed if is_straight => {
                        last_resort = path.layout();
                        break;
                    }
                    // Start-up code ends so, in case the thread does not exit.
                    Next::Halt if is_straight && is_after_call => return Some(Self::OUTERMOST),
                    Next::Caller | Next::Computed | Next::Halt | Next::Nowhere => break,
                }
                if instruction.next_ip() - start >= Self::CODE_WINDOW / 2 {
                    pending.push((instruction.next_ip(), path));
                    break;
                }
            }
        }
        last_resort
    }

    /// How many bytes `from_code` wants at a time, where there are that many.
    pub const CODE_WINDOW: u64 = 256;
}

/// The value of the stack or frame pointer, in terms of the registers at the start.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Value {
    Sum(Register, i64),
    LoadedFrom(Register, i64),
    Unknown,
}

impl Value {
    fn plus(self, bytes: i64) -> Self {
        match self {
            Self::Sum(register, offset) => Self::Sum(register, offset.wrapping_add(bytes)),
            _ => Self::Unknown,
        }
    }
}

enum Next {
    Instruction,
    /// The next instruction or this address.
    Either(u64),
    Jump(u64),
    Caller,
    Computed,
    Halt,
    Nowhere,
}

/// The state on one way through the code.
#[derive(Clone, Copy)]
struct Path {
    stack_pointer: Value,
    frame_pointer: Value,
    /// Where this path has saved the frame pointer, and its value then.
    saved: Option<(Value, Value)>,
    /// The stack pointer's highest offset at a call.
    highest_call: Option<i64>,
    has_branched: bool,
}

impl Path {
    fn new(is_after_call: bool) -> Self {
        Self {
            stack_pointer: Value::Sum(R::RSP, 0),
            frame_pointer: Value::Sum(R::RBP, 0),
            saved: None,
            highest_call: is_after_call.then_some(0),
            has_branched: false,
        }
    }

    fn step(&mut self, instruction: &Instruction) -> Next {
        match instruction.flow_control() {
            FlowControl::Return => Next::Caller,
            FlowControl::IndirectBranch if instruction.is_ip_rel_memory_operand() => Next::Caller,
            FlowControl::IndirectBranch => Next::Computed,
            FlowControl::UnconditionalBranch => Next::Jump(instruction.near_branch_target()),
            FlowControl::ConditionalBranch => {
                self.has_branched = true;
                Next::Either(instruction.near_branch_target())
            }
            _ if instruction.mnemonic() == Mnemonic::Hlt => Next::Halt,
            FlowControl::Exception | FlowControl::Interrupt => Next::Nowhere,
            _ if instruction.mnemonic() == Mnemonic::Call => {
                if let Value::Sum(R::RSP, offset) = self.stack_pointer {
                    self.highest_call = self.highest_call.max(Some(offset));
                }
                Next::Instruction
            }
            _ => {
                self.execute(instruction);
                Next::Instruction
            }
        }
    }

    fn execute(&mut self, instruction: &Instruction) {
        let (target, source) = (instruction.op0_register(), instruction.op1_register());
        let has_index = instruction.memory_index() != Operand::None;
        let base = if has_index { Value::Unknown } else { self.get(instruction.memory_base()) };
        let address = base.plus(instruction.memory_displacement64() as i64);
        let constant = instruction.try_immediate(1).ok().map(|constant| constant as i64);
        let growth = i64::from(instruction.stack_pointer_increment());
        let result = match (instruction.mnemonic(), constant) {
            (Mnemonic::Leave, _) => {
                self.stack_pointer = self.frame_pointer.plus(SLOT);
                self.frame_pointer = self.load(self.frame_pointer);
                return;
            }
            (Mnemonic::Push, _) => {
                self.stack_pointer = self.stack_pointer.plus(growth);
                return self.store(target, self.stack_pointer);
            }
            (Mnemonic::Mov, _) if instruction.op0_kind() == OpKind::Memory => {
                return self.store(source, address);
            }
            (Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt, _) => return,
            (Mnemonic::Pop, _) => self.load(self.stack_pointer),
            (Mnemonic::Mov, _) if instruction.op1_kind() == OpKind::Memory => self.load(address),
            (Mnemonic::Mov, None) => self.get(source),
            (Mnemonic::Lea, _) => address,
            (Mnemonic::Add, Some(constant)) => self.get(target).plus(constant),
            (Mnemonic::Sub, Some(constant)) => self.get(target).plus(constant.wrapping_neg()),
            _ => Value::Unknown,
        };
        self.stack_pointer = self.stack_pointer.plus(growth);
        match target {
            Operand::RSP => self.stack_pointer = result,
            Operand::RBP => self.frame_pointer = result,
            Operand::EBP | Operand::BP | Operand::BPL => self.frame_pointer = Value::Unknown,
            _ => {}
        }
    }

    fn get(&self, register: Operand) -> Value {
        match register {
            Operand::RSP => self.stack_pointer,
            Operand::RBP => self.frame_pointer,
            _ => Value::Unknown,
        }
    }

    fn store(&mut self, register: Operand, address: Value) {
        if register == Operand::RBP && self.frame_pointer == Value::Sum(R::RBP, 0) {
            self.saved.get_or_insert((address, self.frame_pointer));
        }
    }

    fn load(&self, address: Value) -> Value {
        match (self.saved, address) {
            (Some((slot, value)), Value::Sum(..)) if slot == address => value,
            (_, Value::Sum(register, offset)) => Value::LoadedFrom(register, offset),
            _ => Value::Unknown,
        }
    }

    /// The frame, if the path returns here.
    fn layout(&self) -> Option<Layout> {
        let Value::Sum(register, offset) = self.stack_pointer else { return None };
        // A function calls with its stack pointer below where it returns. Otherwise that call never
        // returns, and the path has run on into the next function.
        if register == R::RSP && (offset < 0 || self.highest_call >= Some(offset)) {
            return None;
        }
        let base = offset.wrapping_add(SLOT);
        let frame_pointer = match self.frame_pointer {
            Value::Sum(R::RBP, 0) => Place::In(R::RBP),
            Value::LoadedFrom(from, slot) if from == register => Place::At(slot.wrapping_sub(base)),
            _ => Place::Lost,
        };
        Some(Layout { base: (register, base), frame_pointer, keeps_others: false, ..Layout::LEAF })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The base and the frame pointer's place at an offset into the code.
    fn frame(code: &[u8], offset: u64, is_after_call: bool) -> Option<((Register, i64), Place)> {
        let bytes = |at: ElfAddress| code.get(at.0 as usize..).unwrap_or_default().to_vec();
        let layout = Layout::from_code(ElfAddress(offset), is_after_call, bytes)?;
        Some((layout.base, layout.frame_pointer))
    }

    #[test]
    fn a_frame_without_a_frame_pointer_at_each_instruction() {
        #[rustfmt::skip]
        let code = [
            0x55,                   //  0: push rbp
            0x48, 0x83, 0xec, 0x20, //  1: sub rsp, 32
            0x31, 0xed,             //  5: xor ebp, ebp
            0xff, 0xd0,             //  7: call rax
            0x74, 0x02,             //  9: je 13
            0xeb, 0xfa,             // 11: jmp 7
            0x48, 0x83, 0xc4, 0x20, // 13: add rsp, 32
            0x5d,                   // 17: pop rbp
            0xc3,                   // 18: ret
        ];
        let (kept, pushed) = (Place::In(R::RBP), Place::At(-16));
        let expected = [(0, 8, kept), (1, 16, pushed), (5, 48, pushed), (11, 48, pushed)];
        for (offset, size, place) in expected.into_iter().chain([(17, 16, pushed), (18, 8, kept)]) {
            assert_eq!(frame(&code, offset, false), Some(((R::RSP, size), place)), "at {offset}");
        }
        assert_eq!(frame(&code, 9, true), Some(((R::RSP, 48), pushed)));
    }

    #[test]
    fn a_frame_of_varying_size_is_found_through_the_frame_pointer() {
        // push rbp; mov rbp, rsp; sub rsp, rax; leave; ret
        let code = [0x55, 0x48, 0x89, 0xe5, 0x48, 0x29, 0xc4, 0xc9, 0xc3];
        assert_eq!(frame(&code, 0, false), Some(((R::RSP, 8), Place::In(R::RBP))));
        assert_eq!(frame(&code, 4, false), Some(((R::RBP, 16), Place::At(-16))));
    }

    #[test]
    fn the_function_after_a_call_that_never_returns_is_not_followed() {
        // call rax; (another function) push rbx; pop rbx; ret
        let code = [0xff, 0xd0, 0x53, 0x5b, 0xc3];
        assert_eq!([frame(&code, 0, false), frame(&code, 2, true)], [None, None]);
    }
}
