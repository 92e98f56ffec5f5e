//! Turns a sample's registers and stack bytes into the frames that led to it.

mod cfi;
mod rule;
mod site;
#[cfg(test)]
mod tests;
mod walk;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::cfi::Tables;
use self::site::Site;
use crate::arch::address::{ElfAddress, RuntimeAddress};
use crate::binary::DebugInfo;
use crate::capture::Sample;
use crate::recording::ModuleIndex;
use crate::space::Spaces;

/// The cache starts over at this size, which is some 10 MB.
const MOST_SITES: usize = 50_000;

/// One frame of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub address: RuntimeAddress,
    pub code: Option<(ModuleIndex, ElfAddress)>,
    pub kind: Kind,
    /// This frame and all inside it came through CFI, a call put it there if it is `Returning`,
    /// and the CFI led to nothing impossible further out.
    pub proven: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The address is the next instruction of the thread.
    Sampled,
    /// The address is a return address. The call lies before it.
    Returning,
    /// The address is where the thread resumes, with no call before it, as after a signal.
    /// The instruction there has not run, and may be the one that faulted.
    Interrupted,
}

/// The frames of a sample, innermost first.
#[derive(Clone, Debug, Default)]
pub struct Unwound {
    pub steps: Vec<Step>,
    /// They reach the entry of the thread.
    pub is_whole: bool,
}

#[derive(Default)]
pub struct Unwinder {
    tables: FxHashMap<ModuleIndex, Tables>,
    /// By module, address, and whether that is a return address.
    sites: FxHashMap<(ModuleIndex, ElfAddress, bool), Site>,
    outside: Site,
}

impl Unwinder {
    /// Lets later stacks use the `.debug_frame` of a separate debug file.
    pub fn add_debug(&mut self, module: ModuleIndex, debug: Arc<DebugInfo>) {
        self.tables.insert(module, Tables::with_debug(debug));
        self.sites.retain(|key, site| key.0 != module || site.rule.from_cfi);
    }

    /// Lets go of all that is held for a module. It is read again if it is needed.
    pub fn forget(&mut self, module: ModuleIndex) {
        if self.tables.remove(&module).is_some() {
            self.sites.retain(|key, _| key.0 != module);
        }
    }

    /// Replaces `steps` with the sample's frames, innermost first, and returns whether they reach
    /// the thread's entry.
    pub fn unwind(&mut self, spaces: &Spaces, sample: &Sample, steps: &mut Vec<Step>) -> bool {
        if self.sites.len() > MOST_SITES {
            self.sites.clear();
        }
        let mut code =
            ProcessCode { unwinder: self, spaces, pid: sample.task.pid, time: sample.time };
        walk::walk(&mut code, sample.registers, &sample.stack, steps)
    }
}

struct ProcessCode<'a> {
    unwinder: &'a mut Unwinder,
    spaces: &'a Spaces,
    pid: i32,
    time: u64,
}

impl walk::Code for ProcessCode<'_> {
    fn site(&mut self, address: RuntimeAddress, returning: bool) -> Option<&Site> {
        let Self { unwinder: Unwinder { tables, sites, outside }, spaces, pid, time } = self;
        // A call can be the last instruction of a segment.
        let back = u64::from(returning);
        let Some((module, inside)) = spaces.resolve_at(*pid, address - back, *time) else {
            return spaces.is_executable(*pid, address).then_some(outside);
        };
        let address = inside + back;
        Some(sites.entry((module, address, returning)).or_insert_with(|| {
            let binary = &spaces.module(module).binary;
            Site::new(binary, tables.entry(module).or_default(), (module, address), returning)
        }))
    }
}
