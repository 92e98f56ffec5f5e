//! x86-64.

pub mod frames;
mod registers;
mod stub;

pub use registers::Registers;
pub use stub::stub_slot;
