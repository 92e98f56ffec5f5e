//! The stubs through which one module calls another.

use iced_x86::{Decoder, DecoderOptions};

use crate::arch::address::ElfAddress;

/// The address of the pointer that a stub jumps through.
pub fn stub_slot(code: &[u8], start: ElfAddress) -> Option<ElfAddress> {
    let mut instructions = Decoder::with_ip(64, code, start.0, DecoderOptions::NONE).into_iter();
    let jump = instructions.find(|instruction| instruction.is_jmp_near_indirect())?;
    jump.is_ip_rel_memory_operand().then(|| ElfAddress(jump.ip_rel_memory_address()))
}

/// The size of each stub in a section whose header states this size, which linkers often leave 0.
pub fn stub_size(stated: u64) -> usize {
    if stated == 8 { 8 } else { 16 }
}

/// Whether the symbol is a retpoline: a jump through a pointer, disguised as a direct one.
pub fn is_indirect_thunk(symbol: &str) -> bool {
    symbol.starts_with("__x86_indirect_thunk") || symbol.starts_with("__llvm_retpoline")
}
