//! Machine code as people read it.

use std::ops::Range;

use iced_x86::{Formatter, Instruction, IntelFormatter, OpKind};

use super::decode::decoder;
use crate::arch::address::ElfAddress;

pub struct Disassembled {
    pub range: Range<ElfAddress>,
    /// In Intel syntax.
    pub text: String,
    /// Where a direct call or jump goes.
    pub target: Option<ElfAddress>,
    pub is_call: bool,
}

pub fn disassemble(bytes: &[u8], start: ElfAddress) -> Vec<Disassembled> {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    options.set_first_operand_char_index(7);
    let line = |instruction: Instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        let is_direct = instruction.op0_kind() == OpKind::NearBranch64;
        Disassembled {
            range: ElfAddress(instruction.ip())..ElfAddress(instruction.next_ip()),
            text,
            target: is_direct.then(|| ElfAddress(instruction.near_branch_target())),
            is_call: instruction.is_call_near(),
        }
    };
    decoder(bytes, start.0).into_iter().map(line).collect()
}
