//! The stubs through which one module calls another.

use iced_x86::{Decoder, DecoderOptions};

use crate::arch::address::ElfAddress;

/// The address of the pointer that a stub jumps through.
pub fn stub_slot(code: &[u8], start: ElfAddress) -> Option<ElfAddress> {
    let mut instructions = Decoder::with_ip(64, code, start.0, DecoderOptions::NONE).into_iter();
    let jump = instructions.find(|instruction| instruction.is_jmp_near_indirect())?;
    jump.is_ip_rel_memory_operand().then(|| ElfAddress(jump.ip_rel_memory_address()))
}
