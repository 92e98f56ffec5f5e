//! x86-64.

mod registers;
mod stub;

pub use registers::Registers;
pub use stub::stub_slot;
