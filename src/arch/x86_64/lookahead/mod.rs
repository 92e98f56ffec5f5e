//! Works out where a thread goes next, for as long as its registers decide it.
//!
//! Writable memory may change under the thread at any time, so every load gives an unknown value.
//! The exceptions are the registers and the return address that a function saved on its stack.

mod jump;
#[cfg(test)]
mod tests;

use iced_x86::{
    ConditionCode, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register, RflagsBits,
};

pub use self::jump::jump_target;
use super::Registers;
use super::decode::decoder;
use super::dispatch::is_conditional_move;
use crate::arch::address::RuntimeAddress;

/// Far fewer instructions than fit between two samples of a thread.
const INSTRUCTION_LIMIT: usize = 120;

const CARRY: u64 = 1;
const ZERO: u64 = 1 << 6;
const SIGN: u64 = 1 << 7;
const OVERFLOW: u64 = 1 << 11;

/// In the order of iced's register numbers.
const DWARF_NUMBERS: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];

/// A jump, call or return whose target is not fixed by the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub from: RuntimeAddress,
    pub to: RuntimeAddress,
}

pub struct Lookahead {
    info: InstructionInfoFactory,
}

struct Machine<'a> {
    registers: Registers,
    /// Carry, zero, sign and overflow, at their places in the flags register.
    flags: Option<u64>,
    stack_start: u64,
    stack: &'a [u8],
    /// Stores made so far to known addresses, as (address, size, value).
    stores: Vec<(u64, u64, Option<u64>)>,
}

impl Default for Lookahead {
    fn default() -> Self {
        Self { info: InstructionInfoFactory::new() }
    }
}

impl Lookahead {
    /// `stack` is the memory from the stack pointer upward, and `code` gives the bytes from an
    /// address on, or none where the code is of no interest.
    pub fn follow<'a>(
        &mut self,
        registers: &Registers,
        stack: &[u8],
        code: impl Fn(RuntimeAddress) -> &'a [u8],
    ) -> Vec<Transfer> {
        let mut transfers = Vec::new();
        let (Some(mut ip), Some(sp)) = (registers.ip(), registers.sp()) else { return transfers };
        let mut machine = Machine {
            registers: *registers,
            flags: registers.flags(),
            stack_start: sp.0,
            stack,
            stores: Vec::new(),
        };
        let mut decoder = decoder(code(ip), ip.0);
        for _ in 0..INSTRUCTION_LIMIT {
            let instruction = decoder.decode();
            let Some(next) = machine.step(&instruction, &mut self.info) else { break };
            let is_fixed = instruction.flow_control() == FlowControl::Next
                || instruction.is_call_near()
                || instruction.is_jmp_short_or_near();
            let from = std::mem::replace(&mut ip, RuntimeAddress(next));
            if !is_fixed {
                transfers.push(Transfer { from, to: ip });
            }
            if next != instruction.next_ip() {
                decoder = self::decoder(code(ip), next);
            }
        }
        transfers
    }
}

impl Machine<'_> {
    /// Runs one instruction, and gives the address of the next if that is known.
    fn step(
        &mut self,
        instruction: &Instruction,
        info: &mut InstructionInfoFactory,
    ) -> Option<u64> {
        let direct = Some(instruction.near_branch_target());
        match instruction.flow_control() {
            FlowControl::Next if !instruction.is_privileged() => {
                if self.compute(instruction).is_none() {
                    self.forget(instruction, info);
                }
                Some(instruction.next_ip())
            }
            FlowControl::ConditionalBranch if instruction.is_jcc_short_or_near() => {
                if self.holds(instruction.condition_code())? {
                    direct
                } else {
                    Some(instruction.next_ip())
                }
            }
            FlowControl::UnconditionalBranch => direct,
            FlowControl::IndirectBranch => self.read(instruction, 0),
            FlowControl::Call if instruction.is_call_near() => {
                self.push(Some(instruction.next_ip())).and(direct)
            }
            FlowControl::IndirectCall => {
                let target = self.read(instruction, 0);
                self.push(Some(instruction.next_ip())).and(target)
            }
            FlowControl::Return
                if instruction.mnemonic() == Mnemonic::Ret && instruction.op_count() == 0 =>
            {
                self.pop()?
            }
            _ => None,
        }
    }

    /// Runs an instruction that is modelled exactly. If it is not, changes nothing.
    fn compute(&mut self, instruction: &Instruction) -> Option<()> {
        use Mnemonic::*;
        let mnemonic = instruction.mnemonic();
        if mnemonic == Push && instruction.stack_pointer_increment() == -8 {
            return self.push(self.read(instruction, 0));
        }
        let target = Some(instruction.op0_register())
            .filter(|register| register.is_gpr() && !is_high_byte(*register))?;
        let bits = target.size() as u32 * 8;
        let source = || self.read(instruction, 1);
        let is_self = instruction.op_count() == 2 && instruction.op1_register() == target;
        let value = match mnemonic {
            Pop if bits == 64 && target != Register::RSP => self.pop()?,
            Mov | Movzx => Some(source()?),
            Movsx | Movsxd => {
                Some(sign_extend(source()?, instruction.op1_register().size() as u32 * 8))
            }
            Lea => Some(self.address(instruction)?),
            Sete | Setne | Seta | Setae | Setb | Setbe | Setg | Setge | Setl | Setle => {
                Some(self.holds(instruction.condition_code())?.into())
            }
            _ if is_conditional_move(instruction) => {
                Some(self.read(instruction, self.holds(instruction.condition_code())?.into())?)
            }
            Shl | Shr | Sar => {
                let (value, count) =
                    (self.get(target)?, source()? as u32 & if bits == 64 { 63 } else { 31 });
                self.flags = None;
                Some(match mnemonic {
                    Shl => value << count,
                    Shr => value >> count,
                    _ => (sign_extend(value, bits) as i64 >> count) as u64,
                })
            }
            Add | Sub | Cmp | And | Test | Or | Xor => {
                let cancels = is_self && matches!(mnemonic, Xor | Sub);
                let (left, right) =
                    if cancels { (0, 0) } else { (self.get(target)?, truncate(source()?, bits)) };
                let (value, flags) = arithmetic(mnemonic, left, right, bits);
                self.flags = Some(flags);
                if matches!(mnemonic, Cmp | Test) {
                    return Some(());
                }
                Some(value)
            }
            _ => return None,
        };
        // A write to 8 or 16 bits keeps the rest of the register; one to 32 bits clears it.
        let kept = if bits < 32 {
            self.get(target.full_register()).map(|old| old >> bits << bits)
        } else {
            Some(0)
        };
        self.set(target, value.zip(kept).map(|(value, kept)| kept | truncate(value, bits)));
        Some(())
    }

    /// Makes unknown all that an instruction may write.
    fn forget(&mut self, instruction: &Instruction, info: &mut InstructionInfoFactory) {
        let writes = |access| {
            !matches!(
                access,
                OpAccess::Read | OpAccess::CondRead | OpAccess::None | OpAccess::NoMemAccess
            )
        };
        let info = info.info(instruction);
        for memory in info.used_memory().iter().filter(|memory| writes(memory.access())) {
            let address = memory.virtual_address(0, |register, _, _| self.address_part(register));
            // A repeated store has no fixed size.
            let size = Some(memory.memory_size().size() as u64).filter(|&size| size > 0);
            self.stores.extend(address.map(|address| (address, size.unwrap_or(u64::MAX), None)));
        }
        for used in info
            .used_registers()
            .iter()
            .filter(|used| used.register().is_gpr() && writes(used.access()))
        {
            self.set(used.register(), None);
        }
        if instruction.rflags_modified() != RflagsBits::NONE {
            self.flags = None;
        }
    }

    fn holds(&self, condition: ConditionCode) -> Option<bool> {
        let [carry, zero, sign, overflow] =
            [CARRY, ZERO, SIGN, OVERFLOW].map(|bit| self.flags.map(|flags| flags & bit != 0));
        let (carry, zero, sign, overflow) = (carry?, zero?, sign?, overflow?);
        Some(match condition {
            ConditionCode::o => overflow,
            ConditionCode::no => !overflow,
            ConditionCode::b => carry,
            ConditionCode::ae => !carry,
            ConditionCode::e => zero,
            ConditionCode::ne => !zero,
            ConditionCode::be => carry || zero,
            ConditionCode::a => !carry && !zero,
            ConditionCode::s => sign,
            ConditionCode::ns => !sign,
            ConditionCode::l => sign != overflow,
            ConditionCode::ge => sign == overflow,
            ConditionCode::le => zero || sign != overflow,
            ConditionCode::g => !zero && sign == overflow,
            // Parity is known only as it was sampled.
            ConditionCode::p | ConditionCode::np if self.flags == self.registers.flags() => {
                (self.flags? & 1 << 2 != 0) == (condition == ConditionCode::p)
            }
            _ => return None,
        })
    }

    fn read(&self, instruction: &Instruction, operand: u32) -> Option<u64> {
        match instruction.op_kind(operand) {
            OpKind::Register => self.get(instruction.op_register(operand)),
            _ => instruction.try_immediate(operand).ok(),
        }
    }

    fn address(&self, instruction: &Instruction) -> Option<u64> {
        instruction.virtual_address(1, 0, |register, _, _| self.address_part(register))
    }

    fn address_part(&self, register: Register) -> Option<u64> {
        match register {
            Register::DS | Register::SS | Register::ES | Register::CS => Some(0),
            _ => self.get(register),
        }
    }

    fn get(&self, register: Register) -> Option<u64> {
        let value = self.registers.get(dwarf(register).filter(|_| !is_high_byte(register))?)?;
        Some(truncate(value, register.size() as u32 * 8))
    }

    /// Sets the whole of the register that `register` is part of.
    fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(register) = dwarf(register) {
            self.registers.set(register, value);
        }
    }

    fn push(&mut self, value: Option<u64>) -> Option<()> {
        let top = self.get(Register::RSP)?.wrapping_sub(8);
        self.set(Register::RSP, Some(top));
        self.stores.push((top, 8, value));
        Some(())
    }

    /// The outer `None` is for an unknown stack pointer.
    fn pop(&mut self) -> Option<Option<u64>> {
        let top = self.get(Register::RSP)?;
        self.set(Register::RSP, Some(top.wrapping_add(8)));
        let overlaps = |&&(address, size, _): &&(u64, u64, Option<u64>)| {
            address < top.saturating_add(8) && top < address.saturating_add(size)
        };
        Some(match self.stores.iter().rfind(overlaps) {
            Some(&(address, _, value)) => value.filter(|_| address == top),
            None => {
                let bytes = self.stack.get(top.wrapping_sub(self.stack_start) as usize..);
                bytes.and_then(|bytes| bytes.first_chunk()).map(|&word| u64::from_le_bytes(word))
            }
        })
    }
}

/// The result and flags of a two-operand instruction, whose operands are cut to `bits`.
fn arithmetic(mnemonic: Mnemonic, left: u64, right: u64, bits: u32) -> (u64, u64) {
    let sign = |value: u64| value >> (bits - 1) & 1 == 1;
    let (value, carry, overflow) = match mnemonic {
        Mnemonic::Add => {
            let sum = truncate(left.wrapping_add(right), bits);
            (sum, sum < left, sign((left ^ sum) & (right ^ sum)))
        }
        Mnemonic::Sub | Mnemonic::Cmp => {
            let difference = truncate(left.wrapping_sub(right), bits);
            (difference, left < right, sign((left ^ right) & (left ^ difference)))
        }
        Mnemonic::Or => (left | right, false, false),
        Mnemonic::Xor => (left ^ right, false, false),
        _ => (left & right, false, false),
    };
    let flags = [(carry, CARRY), (value == 0, ZERO), (sign(value), SIGN), (overflow, OVERFLOW)];
    (value, flags.iter().filter(|(set, _)| *set).map(|(_, bit)| bit).sum())
}

fn truncate(value: u64, bits: u32) -> u64 {
    value & u64::MAX >> (64 - bits)
}

fn sign_extend(value: u64, bits: u32) -> u64 {
    ((value << (64 - bits)) as i64 >> (64 - bits)) as u64
}

fn is_high_byte(register: Register) -> bool {
    matches!(register, Register::AH | Register::BH | Register::CH | Register::DH)
}

fn dwarf(register: Register) -> Option<gimli::Register> {
    register.is_gpr().then(|| gimli::Register(DWARF_NUMBERS[register.full_register().number()]))
}
