//! x86-64.

mod booleans;
mod debug_registers;
mod decode;
mod dispatch;
mod emulate;
pub mod frames;
mod layout;
mod lookahead;
mod registers;
pub mod rewrite;
mod stopped;
mod stub;
mod text;
mod thread;
mod trap;
mod unoptimised;
mod uprobe;

pub use booleans::{Booleans, Moves};
pub use debug_registers::{CACHE_LINE, DEBUG_REGISTERS, TightLoop};
pub use decode::{Effect, Mark, Scan, Target, Test, is_relative, padding, scan};
pub use dispatch::{JumpTable, Listing, Source};
pub use emulate::{Emulated, emulate, has_shadow_stack, instruction_length};
pub use layout::{Layout, Place};
pub use lookahead::{Lookahead, Transfer, jump_target};
pub use registers::Registers;
pub use stopped::StoppedRegisters;
pub use stub::{is_indirect_thunk, stub_size, stub_slot};
pub use text::{Disassembled, disassemble};
pub use thread::*;
pub use trap::*;
pub use unoptimised::{Access, BlockCode, FrameBase, Slot, StackFrame};
pub use uprobe::{UPROBE_REGISTERS, takes_uprobe};
