//! How to get a caller's registers from those of the function that it called.

use gimli::{Encoding, EndianSlice, EvaluationResult, Format, LittleEndian, Register, Value};

use crate::arch::frames::{self, WORD};
use crate::arch::{Layout, Place, Registers};

const IP: Register = Registers::INSTRUCTION_POINTER;
const SP: Register = Registers::STACK_POINTER;
const FP: Register = Registers::FRAME_POINTER;
/// An expression can loop.
const MOST_OPERATIONS: u32 = 200;

/// The copy of a thread's stack in a sample.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
}

impl Stack<'_> {
    pub fn word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.start)?).ok()?;
        Some(u64::from_le_bytes(*self.bytes.get(offset..)?.first_chunk()?))
    }
}

#[derive(Clone)]
pub struct Rule {
    pub base: Base,
    pub saved: Box<[(Register, Saved)]>,
    /// The caller did not call: a signal interrupted it.
    pub signal: bool,
    /// The rule is stated by the compiler or the kernel, and no guess.
    pub from_cfi: bool,
}

/// How to find the frame's base, which DWARF calls the canonical frame address.
#[derive(Clone)]
pub enum Base {
    Register(Register, i64),
    Computed(Expression),
}

/// Where the caller's value of a register is. Offsets are from the frame's base.
#[derive(Clone, PartialEq, Eq)]
pub enum Saved {
    Lost,
    At(i64),
    Is(i64),
    In(Register),
    AtComputed(Expression),
    IsComputed(Expression),
}

/// DWARF byte code.
#[derive(Clone, PartialEq, Eq)]
pub struct Expression(pub Box<[u8]>);

impl Rule {
    /// A rule that no compiler has stated.
    pub fn guess(layout: Layout) -> Self {
        let saved = |place| match place {
            Place::In(register) => Saved::In(register),
            Place::At(offset) => Saved::At(offset),
            Place::Lost => Saved::Lost,
        };
        let others = frames::PRESERVED.into_iter().filter(|_| !layout.keeps_others);
        let known = [(FP, saved(layout.frame_pointer)), (IP, saved(layout.return_address))];
        Self {
            base: Base::Register(layout.base.0, layout.base.1),
            saved: others.map(|register| (register, Saved::Lost)).chain(known).collect(),
            signal: false,
            from_cfi: false,
        }
    }

    pub fn signal_return() -> Self {
        let saved = frames::signal_context().map(|(register, at)| (register, Saved::At(at)));
        Self { base: Base::Register(SP, 0), saved: saved.collect(), signal: true, from_cfi: true }
    }

    pub fn is_outermost(&self) -> bool {
        self.saved.iter().any(|saved| matches!(saved, (IP, Saved::Lost)))
    }

    pub fn restores(&self, register: Register) -> bool {
        self.saved.iter().any(|saved| saved.0 == register)
    }

    pub fn base(&self, registers: &Registers, stack: Stack) -> Option<u64> {
        match &self.base {
            &Base::Register(register, offset) => {
                registers.get(register)?.checked_add_signed(offset)
            }
            Base::Computed(expression) => expression.evaluate(None, registers, stack),
        }
    }

    pub fn caller(&self, base: u64, registers: &Registers, stack: Stack) -> Registers {
        let mut caller = Registers::default();
        for register in frames::PRESERVED {
            caller.set(register, registers.get(register));
        }
        caller.set(SP, Some(base));
        let compute = |expression: &Expression| expression.evaluate(Some(base), registers, stack);
        for (register, saved) in &self.saved {
            let value = match saved {
                Saved::Lost => None,
                Saved::At(offset) => stack.word(base.wrapping_add_signed(*offset)),
                Saved::Is(offset) => base.checked_add_signed(*offset),
                Saved::In(other) => registers.get(*other),
                Saved::AtComputed(expression) => compute(expression).and_then(|at| stack.word(at)),
                Saved::IsComputed(expression) => compute(expression),
            };
            caller.set(*register, value);
        }
        caller
    }
}

impl Expression {
    fn evaluate(&self, base: Option<u64>, registers: &Registers, stack: Stack) -> Option<u64> {
        let encoding = Encoding { address_size: WORD as u8, format: Format::Dwarf32, version: 4 };
        let code = gimli::Expression(EndianSlice::new(&self.0, LittleEndian));
        let mut evaluation = code.evaluation(encoding);
        evaluation.set_max_iterations(MOST_OPERATIONS);
        if let Some(base) = base {
            evaluation.set_initial_value(base);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => return evaluation.value_result()?.to_u64(!0).ok(),
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(registers.get(register)?))
                }
                EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                    let value = stack.word(address)? & u64::MAX >> (64 - 8 * size);
                    evaluation.resume_with_memory(Value::Generic(value))
                }
                _ => return None,
            };
        }
    }
}
