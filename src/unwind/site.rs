//! All that unwinding needs to know about one address, worked out once.

use std::ops::Range;

use object::Object;

use super::cfi::Tables;
use super::rule::{Base, Rule};
use crate::arch::address::ElfAddress;
use crate::arch::frames::{self, CallSite};
use crate::arch::{Layout, Registers};
use crate::binary::Binary;
use crate::recording::ModuleIndex;

/// Start-up code often has no CFI. It ends within this many bytes of the ELF entry point.
const START_UP_BYTES: u64 = 64;
/// How far before a return address to look for the code that planted it.
const NEARBY_BYTES: u64 = 256;

pub struct Site {
    pub code: Option<(ModuleIndex, ElfAddress)>,
    /// The start of its function, if CFI tells.
    pub function: Option<ElfAddress>,
    pub arrival: Arrival,
    pub rule: Rule,
    /// For a frame that is found through another register than the stack pointer: the least size
    /// of the frame, as its prologue shows.
    pub least_size: Option<u64>,
    /// The function that the call before the address enters, if that never jumps to another.
    pub only_callee: Option<Range<ElfAddress>>,
    /// It is in the code at the ELF entry point.
    pub starts_process: bool,
}

/// Why a function would return to an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    After(CallSite),
    /// The address was put on the stack for a signal handler or a coroutine to return to.
    Planted,
    /// It looks planted, and yet follows a call. That may be a call that never ran, or one that
    /// never returns and so is the last of its function.
    AfterOrPlanted(CallSite),
    /// There is no telling: it is no return address, or its code cannot be read.
    Unknown,
    Impossible,
}

/// Code outside every module.
impl Default for Site {
    fn default() -> Self {
        Self {
            code: None,
            function: None,
            arrival: Arrival::Unknown,
            rule: Rule::guess(Layout::CHAINED),
            least_size: None,
            only_callee: None,
            starts_process: false,
        }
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
        let site = |arrival, rule| Self { code: Some(code), arrival, rule, ..Self::default() };
        let after = code_at(binary, address);
        if frames::is_signal_return(&after) {
            return site(Arrival::Planted, Rule::signal_return());
        }
        let found = tables.rule(binary, address - u64::from(returning));
        let mut arrival = Arrival::Unknown;
        if returning {
            let before = code_before(binary, address);
            let starts_function = match tables.rule(binary, address) {
                Some((function, _)) => function.start == address,
                None => binary.symbols().at(address).is_some_and(|it| it.range.start == address),
            };
            // `makecontext` has a coroutine return to the start of a function, and Boost.Context
            // to a label whose address it has just taken.
            let looks_planted = starts_function || frames::is_planted(address, &before, &after);
            let is_special = |rule: &Rule| rule.signal || rule.is_outermost();
            arrival = match CallSite::ending_at(address, &before) {
                Some(call) if looks_planted => Arrival::AfterOrPlanted(call),
                Some(call) => Arrival::After(call),
                None if found.as_ref().is_some_and(|(_, rule)| is_special(rule)) => {
                    Arrival::Planted
                }
                None if looks_planted => {
                    return site(Arrival::Planted, Rule::guess(Layout::OUTERMOST));
                }
                None => return site(Arrival::Impossible, Rule::guess(Layout::OUTERMOST)),
            };
        }
        let only_callee = match arrival {
            Arrival::After(CallSite::Direct(callee)) => tables.closed_function(binary, callee),
            _ => None,
        };
        let entry = ElfAddress(binary.elf().entry());
        let starts_process = entry.0 != 0 && address - entry < START_UP_BYTES;

        let Some((function, mut rule)) = found else {
            let layout = if starts_process {
                Some(Layout::OUTERMOST)
            } else {
                Layout::from_code(address, returning, |at| code_at(binary, at))
            };
            let rule = Rule::guess(layout.unwrap_or(Layout::CHAINED));
            return Self { only_callee, starts_process, ..site(arrival, rule) };
        };
        // The slot of the return address may already hold a landing pad, which often follows a
        // call that never ran.
        rule.from_cfi &= returning || rule.signal || !rule.restores(frames::EXCEPTION_REGISTER);
        let least_size = (!matches!(rule.base, Base::Register(Registers::STACK_POINTER, _)))
            .then(|| frames::prologue_size(&code_at(binary, function.start)));
        let function = Some(function.start);
        Self { function, least_size, only_callee, starts_process, ..site(arrival, rule) }
    }
}

/// Some code, or less at the end of a segment, which may be too large to keep.
fn code_at(binary: &Binary, start: ElfAddress) -> Vec<u8> {
    let mut sizes = (1..=Layout::CODE_WINDOW).rev();
    sizes.find_map(|size| binary.copy(start..start + size)).unwrap_or_default()
}

fn code_before(binary: &Binary, end: ElfAddress) -> Vec<u8> {
    (1..=NEARBY_BYTES).rev().find_map(|size| binary.copy(end - size..end)).unwrap_or_default()
}
