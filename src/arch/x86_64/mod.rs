//! x86-64.

pub mod frames;
mod registers;
mod stub;
mod thread;

pub use registers::Registers;
pub use stub::stub_slot;
pub use thread::*;
