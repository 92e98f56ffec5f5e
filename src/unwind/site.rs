//! All that unwinding needs to know about one address, worked out once.

use object::Object;

use super::cfi::Tables;
use super::rule::{Base, Rule};
use crate::arch::Registers;
use crate::arch::address::ElfAddress;
use crate::arch::frames::{self, CallSite};
use crate::binary::Binary;
use crate::recording::ModuleIndex;

/// Start-up code often has no CFI. It ends within this many bytes of the ELF entry point.
const START_UP_BYTES: u64 = 64;

pub struct Site {
    pub code: Option<(ModuleIndex, ElfAddress)>,
    pub arrival: Arrival,
    pub rule: Rule,
    /// For a frame that is found through another register than the stack pointer.
    pub prologue: Option<Prologue>,
}

/// Why a function would return to an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    After(CallSite),
    /// The address was put on the stack for a signal handler or a coroutine to return to.
    Planted,
    /// There is no telling: it is no return address, or its code cannot be read.
    Unknown,
    Impossible,
}

#[derive(Clone, Copy)]
pub struct Prologue {
    pub function: ElfAddress,
    /// The least size of the frame.
    pub size: u64,
}

/// Code outside every module.
impl Default for Site {
    fn default() -> Self {
        Self { code: None, arrival: Arrival::Unknown, rule: Rule::frame_pointer(), prologue: None }
    }
}

impl Site {
    pub fn new(
        binary: &Binary,
        tables: &mut Tables,
        code: (ModuleIndex, ElfAddress),
        returning: bool,
    ) -> Self {
        let address = code.1;
        let bytes = &code_at(binary, address);
        let site = |arrival, rule| Self { code: Some(code), arrival, rule, prologue: None };
        if frames::is_signal_return(bytes) {
            return site(Arrival::Planted, Rule::signal_return());
        }
        let found = tables.rule(binary, address - u64::from(returning));
        let arrival = if !returning {
            Arrival::Unknown
        } else if let Some(call) = call_before(binary, address) {
            Arrival::After(call)
        } else if found.as_ref().is_some_and(|(_, rule)| rule.signal || rule.is_outermost()) {
            Arrival::Planted
        } else if tables.rule(binary, address).is_some_and(|(function, _)| function == address) {
            // `makecontext` and its like have a coroutine return to the start of a function.
            return site(Arrival::Planted, Rule::outermost());
        } else {
            Arrival::Impossible
        };

        let Some((function, mut rule)) = found else {
            let entry = ElfAddress(binary.elf().entry());
            let rule = match frames::frameless_size(bytes) {
                _ if entry.0 != 0 && address - entry < START_UP_BYTES => Rule::outermost(),
                Some(size) if !returning => Rule::frameless(size),
                _ => Rule::frame_pointer(),
            };
            return site(arrival, rule);
        };
        // The slot of the return address may already hold a landing pad, which often follows a
        // call that never ran.
        rule.from_cfi &= returning || rule.signal || !rule.restores(frames::EXCEPTION_REGISTER);
        let prologue =
            (!matches!(rule.base, Base::Register(Registers::STACK_POINTER, _))).then(|| Prologue {
                function,
                size: frames::prologue_size(&code_at(binary, function)),
            });
        Self { prologue, ..site(arrival, rule) }
    }
}

/// Enough code for a prologue, or less at the end of a segment, which may be too large to keep.
fn code_at(binary: &Binary, start: ElfAddress) -> Vec<u8> {
    (1..=96).rev().find_map(|size| binary.copy(start..start + size)).unwrap_or_default()
}

fn call_before(binary: &Binary, end: ElfAddress) -> Option<CallSite> {
    let before = (1..=CallSite::LONGEST).rev().find_map(|size| binary.copy(end - size..end))?;
    CallSite::ending_at(end, &before)
}
