//! x86-64.

pub mod frames;
mod registers;
mod stub;
mod thread;

pub use registers::Registers;
pub use stub::stub_slot;
pub use thread::*;

pub fn disassemble(
    _: &[u8],
    _: crate::address::ElfAddress,
) -> Vec<(crate::address::ElfAddress, String)> {
    Vec::new()
}
