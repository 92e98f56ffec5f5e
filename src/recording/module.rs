//! What is known of one executable or library.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Goal, Places, Traps, Trial};
use crate::arch::address::ElfAddress;
use crate::binary::ModuleId;
use crate::cfg::Table;
use crate::text::file_name;

/// The path of the module that holds the kernel's functions.
pub const KERNEL: &str = "[kernel]";

#[derive(Clone, Debug)]
pub struct Module {
    pub id: ModuleId,
    /// As the process saw it.
    pub path: String,
    /// The processor that its code is for, such as `x86_64`.
    pub architecture: String,
    /// From the first `PT_LOAD` address to the end of the last.
    pub image: Range<ElfAddress>,
    /// Some process ran it as its main executable.
    pub is_program: bool,
    /// When the file was last written, in seconds since 1970. A newer source may not match it.
    pub modified: u64,
    /// Whether DWARF line tables were found; `None` until they have been looked for.
    pub has_lines: Option<bool>,
    /// Present for modules in scope, once built.
    pub table: Option<Arc<Table>>,
    /// Where functions that the user named were inlined, by demangled name.
    pub inlined: BTreeMap<String, Vec<Range<ElfAddress>>>,
    /// Names and lines for the addresses that are in stacks.
    pub places: Arc<Places>,
    pub facts: Arc<FxHashSet<Fact>>,
    pub traps: Traps,
    /// Probing done for each block or branch outcome.
    pub trials: Arc<FxHashMap<Goal, Trial>>,
}

/// One piece of proof. Each is recorded only once the thread is known to have gone on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Fact {
    /// A sample or probe found a thread at this instruction.
    Passed(ElfAddress),
    /// The call that ends here was on a stack. What follows the call is not proven.
    Called { return_address: ElfAddress },
    /// A thread's registers show that the instruction at `from` led to `to`.
    Jumped { from: ElfAddress, to: ElfAddress },
}

impl Module {
    /// A library for this machine's processor, of which nothing more is known yet.
    pub fn new(id: ModuleId, path: String, image: Range<ElfAddress>) -> Self {
        Self {
            id,
            path,
            architecture: std::env::consts::ARCH.into(),
            image,
            is_program: false,
            modified: 0,
            has_lines: None,
            table: None,
            inlined: BTreeMap::new(),
            places: Arc::default(),
            facts: Arc::default(),
            traps: Traps::default(),
            trials: Arc::default(),
        }
    }

    /// The last part of its path, which `--module` matches.
    pub fn name(&self) -> &str {
        file_name(&self.path)
    }
}
