//! Call stacks, stored as a tree so that stacks with the same callers share them.

use std::sync::Arc;

use super::IndexSet;
use crate::arch::address::ElfAddress;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct ModuleIndex(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameId(pub u32);

/// A frame together with all its callers. It is greater than the ids of those callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackId(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Frame {
    /// An address inside the instruction that ran: for a caller, the return address less one.
    Code { module: ModuleIndex, address: ElfAddress },
    /// Code without a module, such as JIT code, or a remark in square brackets.
    Named(Arc<str>),
}

/// The names of the frames that stand for callers that are missing, and for code without a name.
pub const STACK_CUT: &str = "[stack cut]";
pub const UNKNOWN_CODE: &str = "[unknown]";

/// Only ever grows, so ids stay valid from one snapshot of a recording to the next.
#[derive(Clone, Debug, Default)]
pub struct Stacks {
    frames: IndexSet<Frame>,
    nodes: IndexSet<(Option<StackId>, FrameId)>,
}

impl ModuleIndex {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Stacks {
    /// The reverse of `frames` and `nodes`.
    pub(super) fn from_lists(
        frames: impl Iterator<Item = Frame>,
        nodes: impl Iterator<Item = (Option<StackId>, FrameId)>,
    ) -> Self {
        Self { frames: frames.collect(), nodes: nodes.collect() }
    }

    pub fn add_frame(&mut self, frame: Frame) -> FrameId {
        FrameId(self.frames.insert_full(frame).0 as u32)
    }

    /// The stack in which `frame` was called by `caller`.
    pub fn add(&mut self, caller: Option<StackId>, frame: FrameId) -> StackId {
        StackId(self.nodes.insert_full((caller, frame)).0 as u32)
    }

    pub fn find(&self, caller: Option<StackId>, frame: FrameId) -> Option<StackId> {
        self.nodes.get_index_of(&(caller, frame)).map(|index| StackId(index as u32))
    }

    pub fn frame(&self, frame: FrameId) -> &Frame {
        &self.frames[frame.0 as usize]
    }

    /// In order of `FrameId`.
    pub fn frames(&self) -> impl ExactSizeIterator<Item = &Frame> {
        self.frames.iter()
    }

    /// Each stack's caller and innermost frame, in order of `StackId`.
    pub fn nodes(
        &self,
    ) -> impl ExactSizeIterator<Item = (Option<StackId>, FrameId)> + DoubleEndedIterator {
        self.nodes.iter().copied()
    }

    /// The frames of a stack, innermost first.
    pub fn walk(&self, stack: StackId) -> impl Iterator<Item = FrameId> {
        let node = |stack: StackId| self.nodes[stack.0 as usize];
        std::iter::successors(Some(node(stack)), move |(caller, _)| caller.map(node))
            .map(|(_, frame)| frame)
    }
}
