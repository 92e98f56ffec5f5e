//! What is known of one executable or library.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::Places;
use crate::arch::address::ElfAddress;
use crate::binary::ModuleId;
use crate::cfg::Table;
use crate::cfg::packing::shared_in_order;
use crate::text::file_name;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Module {
    pub id: ModuleId,
    /// As the process saw it.
    pub path: String,
    /// From the first `PT_LOAD` address to the end of the last.
    pub image: Range<ElfAddress>,
    /// Some process ran it as its main executable.
    pub is_program: bool,
    /// When the file was last written, in seconds since 1970. A newer source may not match it.
    pub modified: u64,
    /// Whether DWARF line tables were found; `None` until they have been looked for.
    pub has_lines: Option<bool>,
    /// Present for modules in scope, once built. The file format stores it apart.
    #[serde(skip)]
    pub table: Option<Arc<Table>>,
    /// Where functions that the user named were inlined, by demangled name.
    pub inlined: BTreeMap<String, Vec<Range<ElfAddress>>>,
    /// Names and lines for the addresses that are in stacks.
    pub places: Arc<Places>,
    #[serde(serialize_with = "shared_in_order")]
    pub facts: Arc<FxHashSet<Fact>>,
    /// Probing done for each block or branch outcome, under the key that the planner gives it.
    #[serde(serialize_with = "shared_in_order")]
    pub trials: Arc<FxHashMap<u32, Trial>>,
}

/// One piece of proof. Each is recorded only once the thread is known to have gone on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Fact {
    /// A sample or probe found a thread at this instruction.
    Passed(ElfAddress),
    /// The call that ends here was on a stack. What follows the call is not proven.
    Called { return_address: ElfAddress },
    /// A thread's registers show that the instruction at `from` led to `to`.
    Jumped { from: ElfAddress, to: ElfAddress },
}

/// The outcome of probing for one goal. Of two trials of a goal, a merge keeps the greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Trial {
    /// More than one only for a jump, which is probed until each of its outcomes has been seen.
    pub hits: u16,
    /// The target's CPU time spent waiting for it, in microseconds.
    pub waited: u32,
    /// About how many microseconds passed between runs of the code that leads to it.
    pub period: u32,
    /// The traits from which the planner judged it.
    pub kind: u16,
}

impl Module {
    /// The last part of its path, which `--module` matches.
    pub fn name(&self) -> &str {
        file_name(&self.path)
    }
}
