//! What was seen while probes waited for unproven code.

use crate::cfg::BlockId;

/// What a probe waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Goal {
    Block(BlockId),
    /// The outcomes of a covered block's jump that lead to covered blocks.
    Jump(BlockId),
}

/// The outcome of probing for one goal. Of two trials of a goal, a merge keeps the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Trial {
    /// More than one only for a jump, which is probed until each of its outcomes has been seen.
    pub hits: u16,
    /// The target's CPU time spent waiting for it, in microseconds.
    pub waited: u32,
    /// About how many microseconds passed between runs of the code that leads to it.
    pub period: u32,
    /// As they were when it was first probed.
    pub features: Features,
}

/// The traits of unproven code that tell how likely it is to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Features {
    pub origin: Origin,
    pub condition: BranchCondition,
    pub shape: Shape,
    /// How late in the search the goal was first probed, or 0: the likeliest goals go first, and
    /// samples find others meanwhile. It is less than `STAGES`.
    pub stage: u8,
}

impl Features {
    pub const STAGES: usize = 16;
}

/// How proven code leads to a goal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// It follows a call that ran.
    #[default]
    Return,
    Case,
    /// A branch ran, and neither of its outcomes is proven.
    Either,
    /// The other outcome of a branch: by falling through, or by the jump.
    Fall,
    Taken,
    /// Code that ran took its address.
    Mentioned,
    Pad,
    /// A function that may be called through a pointer.
    Pointer,
    /// A side entrance of a function that ran.
    Label,
    /// Only code out of scope leads to it, from code that ran or from a function's entry.
    Near,
    Far,
    /// A branch outcome whose target is covered, so that only the jump itself can prove it.
    Outcome,
    /// Code that ran named it, and then left the module: most likely to call it through the PLT.
    Callee,
}

/// The condition that holds on the way to a goal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum BranchCondition {
    #[default]
    None,
    Zero,
    NonZero,
    Equal,
    Unequal,
    Order,
}

/// What a goal's code does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    #[default]
    Plain,
    /// It ends in a trap or in a call that never returns.
    Doomed,
    /// The compiler moved it out of the way.
    Cold,
    /// It runs straight into covered code.
    Rejoins,
    CallsUnseen,
    CallsCovered,
}
