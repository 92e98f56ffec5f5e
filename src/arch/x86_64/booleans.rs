//! Follows constant bytes through unoptimised code. LLVM often stores the result of `&&` or `||`
//! and tests it again, and that second jump decides nothing.

use iced_x86::{
    Code, ConditionCode, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register,
};

use super::unoptimised::{BlockCode, Slot, StackFrame, is_jump_or_filler, is_write};

#[derive(Clone, Default)]
pub struct Booleans {
    /// The lowest byte of each general register.
    registers: [Option<u8>; 16],
    slots: Vec<(Slot, u8)>,
    zero_flag: Option<bool>,
}

/// What a block did, as far as booleans go.
pub struct Moves {
    /// It did nothing but move and test known bytes, and jump.
    pub is_all_known: bool,
    /// It put a constant in a whole register, which may be a value of the source.
    pub loads_number: bool,
    pub stored: Vec<Slot>,
    /// Whether its conditional jump is taken, if that is known.
    pub is_taken: Option<bool>,
}

impl Booleans {
    pub fn get(&self, slot: Slot) -> Option<u8> {
        self.slots.iter().find(|(other, _)| *other == slot).map(|&(_, value)| value)
    }

    pub fn set(&mut self, slot: Slot, value: u8) {
        self.slots.retain(|(other, _)| *other != slot);
        self.slots.push((slot, value));
    }

    /// What is read from a variable is never known, as a test of one is a decision of the source.
    pub fn run(
        &mut self,
        block: &BlockCode,
        frame: StackFrame,
        is_variable: &dyn Fn(Slot) -> bool,
    ) -> Moves {
        let mut moves =
            Moves { is_all_known: true, loads_number: false, stored: Vec::new(), is_taken: None };
        let mut factory = None;
        for instruction in block.0.iter().filter(|it| !is_jump_or_filler(it)) {
            if instruction.is_jcc_short_or_near() {
                moves.is_taken = match instruction.condition_code() {
                    ConditionCode::e => self.zero_flag,
                    ConditionCode::ne => self.zero_flag.map(|zero| !zero),
                    _ => None,
                };
                continue;
            }
            let slot = frame.operand(instruction);
            let readable = slot.filter(|&slot| !is_variable(slot));
            match (self.result(instruction, readable), register(instruction.op0_register()), slot) {
                (Some(value), ..) if instruction.mnemonic() == Mnemonic::Test => {
                    self.zero_flag = Some(value == 0);
                }
                (Some(value), Some(index), _) => {
                    self.registers[index] = Some(value);
                    moves.loads_number |= instruction.code() == Code::Mov_r32_imm32;
                    self.zero_flag = self.zero_flag.filter(|_| instruction.rflags_modified() == 0);
                }
                (Some(value), None, Some(slot)) if instruction.mnemonic() == Mnemonic::Mov => {
                    self.set(slot, value);
                    moves.stored.push(slot);
                }
                _ => {
                    let factory = factory.get_or_insert_with(InstructionInfoFactory::new);
                    self.forget(instruction, slot, factory);
                    moves.is_all_known = false;
                }
            }
        }
        moves
    }

    /// The byte that the instruction computes.
    fn result(&self, instruction: &Instruction, readable: Option<Slot>) -> Option<u8> {
        let is_byte = |operand| match instruction.op_kind(operand) {
            OpKind::Register => instruction.op_register(operand).is_gpr8(),
            _ => instruction.memory_size().size() == 1,
        };
        let read = |operand| match instruction.op_kind(operand) {
            OpKind::Register => self.registers[register(instruction.op_register(operand))?],
            OpKind::Memory => self.get(readable?),
            _ => instruction.try_immediate(operand).ok().map(|value| value as u8),
        };
        let is_with_itself = instruction.op0_register() == instruction.op1_register();
        match instruction.mnemonic() {
            Mnemonic::Xor if is_with_itself => Some(0),
            Mnemonic::Mov if is_byte(0) || instruction.code() == Code::Mov_r32_imm32 => read(1),
            Mnemonic::Xor if is_byte(0) => Some(read(0)? ^ read(1)?),
            Mnemonic::And | Mnemonic::Test if is_byte(0) => Some(read(0)? & read(1)?),
            _ => None,
        }
    }

    fn forget(
        &mut self,
        instruction: &Instruction,
        slot: Option<Slot>,
        factory: &mut InstructionInfoFactory,
    ) {
        if instruction.flow_control() != iced_x86::FlowControl::Next {
            return *self = Self::default();
        }
        self.zero_flag = self.zero_flag.filter(|_| instruction.rflags_modified() == 0);
        if self.slots.is_empty() && self.registers.iter().all(Option::is_none) {
            return;
        }
        let info = factory.info(instruction);
        for used in info.used_registers().iter().filter(|used| is_write(used.access())) {
            register(used.register()).inspect(|&index| self.registers[index] = None);
        }
        if info.used_memory().iter().any(|used| is_write(used.access())) {
            let size = instruction.memory_size().size() as i64;
            self.slots.retain(|(known, _)| slot.is_some_and(|at| !(at..at + size).contains(known)));
        }
    }
}

/// The number of a general register, unless this is its second byte.
fn register(register: Register) -> Option<usize> {
    let is_low = register.is_gpr() && !(Register::AH..=Register::BH).contains(&register);
    is_low.then(|| register.full_register().number())
}
