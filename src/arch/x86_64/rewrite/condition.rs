//! A conditional jump or `setcc`, together with the instruction whose flags it reads.

use iced_x86::{ConditionCode, FlowControl, Mnemonic, OpKind};

use super::{Operation, Rewrite};
use crate::arch::address::ElfAddress;

/// The low four bits of a conditional instruction's opcode.
const BELOW: u8 = 0x2;
const ABOVE: u8 = 0x7;
const LESS: u8 = 0xc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
}

/// What a condition examines, as far as the instructions before it tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Operands,
    /// The boolean that a call has just returned.
    CallResult,
    /// The outcome of the condition just before it.
    LastCondition,
    /// A boolean that was worked out earlier.
    KeptBoolean,
    /// A value whose bits have just been flipped.
    Inverted,
}

pub struct Condition<'a> {
    reader: &'a Operation<'a>,
    setter: &'a Operation<'a>,
    pub subject: Subject,
}

/// Leaves out the tests of parity, which only tell whether a float is a number.
pub fn conditions<'a>(code: &'a [Operation<'a>]) -> Vec<Condition<'a>> {
    let (mut found, mut last_setter) = (Vec::new(), None);
    for (index, reader) in code.iter().enumerate() {
        let code_is_parity =
            matches!(reader.instruction.condition_code(), ConditionCode::p | ConditionCode::np);
        let is_reader = reader.instruction.is_jcc_short_or_near() || is_setcc(reader);
        if let (true, Some(setter)) = (is_reader && !code_is_parity, last_setter) {
            let subject = subject(&code[setter], &code[..setter]);
            found.push(Condition { reader, setter: &code[setter], subject });
        }
        if reader.instruction.rflags_modified() != 0 {
            last_setter = Some(index);
        }
    }
    found
}

fn is_setcc(operation: &Operation) -> bool {
    operation.instruction.condition_code() != ConditionCode::None
        && operation.instruction.flow_control() == FlowControl::Next
        && operation.instruction.op_count() == 1
}

fn subject(setter: &Operation, before: &[Operation]) -> Subject {
    if setter.instruction.mnemonic() != Mnemonic::Test {
        return Subject::Operands;
    }
    let is_byte = setter.instruction.op0_register().is_gpr8();
    let mut before = before.iter().rev().skip_while(|it| {
        it.instruction.mnemonic() == Mnemonic::Movzx
            && it.instruction.op1_kind() == OpKind::Register
    });
    match before.next() {
        Some(last) if is_setcc(last) => Subject::LastCondition,
        Some(last) if last.instruction.mnemonic() == Mnemonic::Xor => Subject::Inverted,
        Some(last) if last.is_call() && is_byte => Subject::CallResult,
        _ if is_byte && setter.constant() == Some(1) => Subject::KeptBoolean,
        _ => Subject::Operands,
    }
}

impl Relation {
    pub fn opposite(self) -> Self {
        match self {
            Self::Less => Self::GreaterOrEqual,
            Self::LessOrEqual => Self::Greater,
            Self::Greater => Self::LessOrEqual,
            Self::GreaterOrEqual => Self::Less,
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
        }
    }

    /// `<` for `<=`, and so on. Equality stays as it is.
    pub fn with_other_strictness(self) -> Self {
        match self {
            Self::Less => Self::LessOrEqual,
            Self::LessOrEqual => Self::Less,
            Self::Greater => Self::GreaterOrEqual,
            Self::GreaterOrEqual => Self::Greater,
            equality => equality,
        }
    }

    /// What holds when the operands change places.
    pub fn mirrored(self) -> Self {
        if self.is_equality() { self } else { self.opposite().with_other_strictness() }
    }

    pub fn is_equality(self) -> bool {
        matches!(self, Self::Equal | Self::NotEqual)
    }

    pub fn is_strict(self) -> bool {
        matches!(self, Self::Less | Self::Greater)
    }
}

impl Condition<'_> {
    /// Of the jump or `setcc`.
    pub fn address(&self) -> ElfAddress {
        self.reader.address()
    }

    /// The instruction that compares.
    pub fn comparison(&self) -> &Operation<'_> {
        self.setter
    }

    pub fn is_jump(&self) -> bool {
        !is_setcc(self.reader)
    }

    pub fn is_overflow(&self) -> bool {
        self.code() < BELOW
    }

    /// How the compared operands stand to each other when the condition holds.
    pub fn relation(&self) -> Option<Relation> {
        match self.code() {
            0x2 | 0xc => Some(Relation::Less),
            0x3 | 0xd => Some(Relation::GreaterOrEqual),
            0x4 => Some(Relation::Equal),
            0x5 => Some(Relation::NotEqual),
            0x6 | 0xe => Some(Relation::LessOrEqual),
            0x7 | 0xf => Some(Relation::Greater),
            _ => None,
        }
    }

    /// The second operand, if it is a constant.
    pub fn constant(&self) -> Option<i64> {
        match self.setter.instruction.mnemonic() {
            Mnemonic::Cmp | Mnemonic::Sub => self.setter.constant(),
            Mnemonic::Test => Some(0),
            _ => None,
        }
    }

    pub fn with_constant(&self, value: i64) -> Option<Rewrite> {
        let is_compare = self.setter.instruction.mnemonic() == Mnemonic::Cmp;
        self.setter.with_constant(value).filter(|_| is_compare)
    }

    pub fn negated(&self) -> Rewrite {
        self.with_code(self.code() ^ 1)
    }

    pub fn with_other_strictness(&self) -> Option<Rewrite> {
        self.relation().filter(|relation| !relation.is_equality())?;
        Some(self.with_code(self.code() ^ if self.code() >= LESS { 2 } else { 4 }))
    }

    pub fn forced(&self, holds: bool) -> Option<Rewrite> {
        let reader = self.reader;
        match (reader.bytes, holds) {
            ([rex @ .., 0x0f, _, modrm @ 0xc0..=0xff], _) if !self.is_jump() => {
                Some(reader.replaced_by(&[rex, &[0xb0 | modrm & 7, holds.into()]].concat()))
            }
            _ if !self.is_jump() => None,
            (_, false) => Some(reader.removed()),
            (&[_, distance], true) => Some(reader.replaced_by(&[0xeb, distance])),
            ([0x0f, _, distance @ ..], true) => {
                Some(reader.replaced_by(&[&[super::NOP, 0xe9], distance].concat()))
            }
            _ => None,
        }
    }

    /// For the check of an unsigned sum, "it is below its first term", once that is a difference.
    pub fn checking_a_difference(&self) -> Option<Rewrite> {
        (self.code() == BELOW).then(|| self.with_code(ABOVE))
    }

    fn code_offset(&self) -> usize {
        let bytes = self.reader.bytes;
        if self.reader.instruction.is_jcc_short() {
            return bytes.len() - 2;
        }
        bytes.iter().position(|&byte| byte == 0x0f).map_or(0, |escape| escape + 1)
    }

    /// After a comparison with 0, "negative" is given as "less".
    fn code(&self) -> u8 {
        match self.reader.bytes[self.code_offset()] & 0xf {
            sign @ (0x8 | 0x9) if self.constant() == Some(0) => sign + 4,
            code => code,
        }
    }

    fn with_code(&self, code: u8) -> Rewrite {
        let offset = self.code_offset();
        self.reader.with_byte(offset, self.reader.bytes[offset] & 0xf0 | code)
    }
}
