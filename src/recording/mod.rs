//! The evidence about a program. Coverage of blocks and the estimate are derived, never stored.

mod criteria;
mod error;
mod file;
#[doc(hidden)]
pub mod fixture;
mod health;
mod merge;
mod module;
mod output;
mod per_test;
mod places;
mod quiet;
mod retention;
mod run;
mod stacks;
mod timeline;
mod traps;
mod trial;
pub mod walks;

use std::collections::BTreeMap;

use rustc_hash::FxBuildHasher;

pub use criteria::{Counts, Criterion, Estimate, PerCriterion, Shown, Totals};
pub use error::Error;
pub use health::{Health, Percentiles};
pub use merge::Merged;
pub use module::{Fact, KERNEL, Module};
pub use output::Output;
pub use per_test::{Test, Tests};
pub use places::Places;
pub use retention::Keep;
pub use run::{
    Backend, Clock, Discovery, Progress, Run, SampleKey, Samples, Thread, ThreadId, ThreadState,
    Watch, WatchHit, Weight,
};
pub use stacks::{Frame, FrameId, ModuleIndex, STACK_CUT, StackId, Stacks, UNKNOWN_CODE};
pub use timeline::{Slice, Timeline};
pub use traps::{Armed, TrapFact, Traps};
pub use trial::{BranchCondition, Features, Goal, Origin, Shape, Trial};

type IndexSet<T> = indexmap::IndexSet<T, FxBuildHasher>;

#[derive(Clone, Debug, Default)]
pub struct Recording {
    /// One for each attach, launch or period of a rotation; more than one only after a merge.
    pub runs: Vec<Run>,
    pub scope: Choice,
    /// By `ModuleIndex`. Each build appears once, whatever processes mapped it.
    pub modules: Vec<Module>,
    pub stacks: Stacks,
}

/// The scope as the user gave it. An empty list means the default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Choice {
    pub modules: Vec<String>,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub functions: Vec<String>,
    /// For each file of a patch, by its path in the patch, the lines that the patch adds or changes.
    pub patch: Option<Vec<(String, Vec<u32>)>>,
    /// For the same files, the number of each line that the patch shows and a checksum of its text.
    pub fingerprints: BTreeMap<String, Vec<(u32, u32)>>,
}

impl std::ops::Index<ModuleIndex> for Recording {
    type Output = Module;
    fn index(&self, index: ModuleIndex) -> &Module {
        &self.modules[index.index()]
    }
}
