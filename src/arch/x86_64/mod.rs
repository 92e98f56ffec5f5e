//! x86-64.

pub mod frames;
mod registers;
mod stub;
mod thread;

pub use registers::Registers;
pub use stub::stub_slot;
pub use thread::*;

mod decode;
mod dispatch;
mod lookahead;
pub use decode::{Effect, Mark, Scan, Target, disassemble, is_relative, padding, scan};
pub use dispatch::{JumpTable, Listing, Source};
pub use lookahead::{Lookahead, Transfer};
