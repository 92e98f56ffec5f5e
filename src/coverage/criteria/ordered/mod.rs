//! Walks from a few probes, whose hits come in order. Makes no system call.
//!
//! A `Route` says where in a function's graph a probe can lie. `plans` chooses the probes that can
//! prove each finding, and `Follower` says what their hits do prove. Only the follower has to be
//! right for a unit to be truly covered: a poor plan just finds nothing.

mod cuts;
mod follower;
mod plans;

use std::ops::Range;

pub use follower::{Follower, Sighting};
pub use plans::{Goal, Plan, plan};

use super::listing::Choice;
use crate::arch::address::ElfAddress;
use crate::arch::{self, Registers, StackFrame};

/// A function's graph, with its edges cut into blocks.
#[derive(Debug)]
pub struct Route {
    pub frame: StackFrame,
    pub spots: Vec<Spot>,
    pub points: Vec<Point>,
    /// By edge, its points in order. Each has at least one.
    pub edges: Vec<Range<usize>>,
    /// Jumps, each with a target and the edge that it then takes.
    pub jumps: Vec<(ElfAddress, ElfAddress, usize)>,
}

/// The instruction at the end of a block that a probe can lie on. Every call that goes through one
/// of its points passes it, and no other does.
#[derive(Debug)]
pub struct Spot {
    pub address: ElfAddress,
    pub points: Vec<usize>,
    /// In the prologue or epilogue, the bytes on the stack below the return address.
    pub pushed: Option<u64>,
    /// For a test: the instruction, and the edge of each of its choices.
    pub code: Box<[u8]>,
    pub choices: Vec<(Choice, usize)>,
    /// A hit always tells which edge the test takes.
    pub decides: bool,
}

/// One block on one edge. A block after a join lies on each edge that leads through it.
#[derive(Debug, Default)]
pub struct Point {
    pub edge: usize,
    /// The edge's steps since the point before.
    pub steps: Range<usize>,
    pub spot: Option<usize>,
    /// A call can come here from outside: at the entry, a handler, or after `setjmp`.
    pub is_source: bool,
    pub previous: Vec<usize>,
    pub next: Vec<usize>,
}

impl Route {
    /// What the registers of a hit say.
    pub fn sighting(&self, spot: usize, registers: &Registers) -> Option<Sighting> {
        let Spot { address, pushed, code, choices, .. } = &self.spots[spot];
        let base = match *pushed {
            Some(pushed) => self.frame.base_from_stack(registers, pushed)?,
            None => self.frame.base(registers)?,
        };
        let bias = registers.ip()?.0.wrapping_sub(address.0);
        let done = (!choices.is_empty()).then(|| arch::emulate(code, registers, |_| None));
        let choice =
            done.flatten().map(|it| Choice::of(&it, ElfAddress(it.ip.0.wrapping_sub(bias))));
        let edge = choices.iter().find(|it| Some(it.0) == choice).map(|it| it.1);
        Some(Sighting { spot, base, edge })
    }

    fn is_probed(&self, point: usize, probes: &[usize]) -> bool {
        self.points[point].spot.is_some_and(|spot| probes.contains(&spot))
    }
}
