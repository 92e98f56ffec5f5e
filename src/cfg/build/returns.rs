//! Which calls never return. When in doubt a call returns, since that only adds an edge.

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::links::Destination;
use super::program::{Program, jump_target};
use crate::arch::address::ElfAddress;
use crate::arch::{Effect, Target};

/// Rounds of following tail calls to functions that never return.
const ROUNDS: usize = 3;

/// Imports that the C, POSIX and C++ ABI standards define never to return.
pub fn never_returns(import: &str) -> bool {
    const NAMES: &[&str] = &[
        "_Exit",
        "_Unwind_Resume",
        "_ZSt9terminatev",
        "__assert_fail",
        "__assert_perror_fail",
        "__chk_fail",
        "__cxa_bad_cast",
        "__cxa_bad_typeid",
        "__cxa_call_unexpected",
        "__cxa_rethrow",
        "__cxa_throw",
        "__cxa_throw_bad_array_new_length",
        "__longjmp_chk",
        "__stack_chk_fail",
        "_exit",
        "_longjmp",
        "abort",
        "exit",
        "longjmp",
        "pthread_exit",
        "quick_exit",
        "siglongjmp",
    ];
    let in_std = import
        .strip_prefix("_ZSt")
        .map(|name| name.trim_start_matches(|c: char| c.is_ascii_digit()));
    NAMES.contains(&import) || in_std.is_some_and(|name| name.starts_with("__throw_"))
}

/// The entries of the functions that have no way out.
pub struct Returns<'a> {
    program: &'a Program<'a>,
    never: FxHashSet<ElfAddress>,
}

impl<'a> Returns<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let mut returns = Self { program, never: FxHashSet::default() };
        let mut units: Vec<usize> = (0..program.units.len())
            .into_par_iter()
            .filter(|&unit| !has_exit(program, unit))
            .collect();
        for _ in 0..ROUNDS {
            let closed: Vec<usize> =
                units.extract_if(.., |unit| !returns.jumps_out(*unit)).collect();
            returns.never.extend(closed.into_iter().map(|unit| program.entry(unit)));
        }
        returns
    }

    pub fn may_return(&self, target: Target) -> bool {
        match self.program.links.destination(self.program.binary, target) {
            Destination::Local(entry) => !self.never.contains(&entry),
            Destination::Outside { returns, .. } => returns,
        }
    }

    fn jumps_out(&self, unit: usize) -> bool {
        let mut targets = self.program.marks(unit).filter_map(jump_target);
        targets.any(|to| !self.program.holds(unit, to) && self.may_return(Target::Direct(to)))
    }
}

/// Whether the function has a way out other than a direct jump.
fn has_exit(program: &Program, unit: usize) -> bool {
    let exits = |effect| {
        matches!(effect, Effect::Return | Effect::Jump(Target::Slot(_) | Target::Computed))
    };
    program.marks(unit).any(|mark| exits(mark.effect))
        || program.parts_of(unit).any(|part| {
            part.scan.unsure
                || part.falls_off()
                || program.pads.unreadable.contains(&part.range.start)
        })
}
