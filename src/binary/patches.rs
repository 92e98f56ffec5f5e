//! Where a binary's code in some process is not that of its file.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Binary;
use crate::arch::address::ElfAddress;
use crate::text::notice::Notice;

#[derive(Default)]
pub(super) struct Patches(Mutex<State>);

#[derive(Default)]
struct State {
    /// Where each patch starts.
    starts: BTreeSet<ElfAddress>,
    /// The bytes that the jumps of `--exact` change, in order. They are no patches.
    detours: Vec<ElfAddress>,
    /// A graph has been built that allows for the patches known until then.
    is_fixed: bool,
    /// A patch came after that, so the graph may no longer describe the code.
    has_late_patch: bool,
}

impl Patches {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_late_patch(&self) -> bool {
        self.state().has_late_patch
    }
}

impl Binary {
    pub fn note_patch(&self, start: ElfAddress) {
        let mut state = self.patches.state();
        state.has_late_patch |= state.starts.insert(start) && state.is_fixed;
    }

    pub fn note_detours(&self, mut changed: Vec<ElfAddress>) {
        changed.sort_unstable();
        self.patches.state().detours = changed;
    }

    pub fn has_detour_at(&self, address: ElfAddress) -> bool {
        self.patches.state().detours.binary_search(&address).is_ok()
    }

    /// The patches that a graph must allow for. After any further one, the binary is not intact.
    pub fn patches_for_graph(&self) -> BTreeSet<ElfAddress> {
        let mut state = self.patches.state();
        state.is_fixed = true;
        state.starts.clone()
    }

    pub(super) fn patch_notice(&self) -> Option<Notice> {
        let state = self.patches.state();
        let function = self.locate(*state.starts.first()?).function;
        let loss = if state.has_late_patch {
            "nothing in it counts as covered from then on"
        } else {
            "only samples and probes can prove code in the patched functions"
        };
        Some(Notice::new(
            format!("{} is patched in memory, as in {function}, so {loss}", self.path.display()),
            "turn off what hooks or mocks its functions, or attach once the patches are in place",
        ))
    }
}
