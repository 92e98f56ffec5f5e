//! x86-64.

mod debug_registers;
mod decode;
mod dispatch;
pub mod frames;
mod layout;
mod lookahead;
mod registers;
mod stub;
mod text;
mod thread;

pub use debug_registers::{BREAKPOINT_REACH, DEBUG_REGISTERS, TightLoop};
pub use decode::{Effect, Mark, Scan, Target, Test, is_relative, padding, scan};
pub use dispatch::{JumpTable, Listing, Source};
pub use layout::{Layout, Place};
pub use lookahead::{Lookahead, Transfer};
pub use registers::Registers;
pub use stub::{is_indirect_thunk, stub_size, stub_slot};
pub use text::{Disassembled, disassemble};
pub use thread::*;
