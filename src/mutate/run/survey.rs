//! What a run with traps shows: which tests the command starts, and which mutants each reaches.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::Invocation;
use crate::arch::address::ElfAddress;
use crate::binary::ModuleId;
use crate::mutate::Mutant;
use crate::mutate::catalog::{Image, is_test_runner};

/// The first part is the command itself. Each other is a process that a test runner started, with
/// its descendants.
#[derive(Default)]
pub struct Survey {
    parts: Vec<Part>,
    images: Vec<Arc<Image>>,
}

#[derive(Default)]
struct Part {
    /// `None` for the first part, and for a process that cannot be started again.
    invocation: Option<Invocation>,
    is_runner: bool,
    reached: FxHashSet<(ModuleId, ElfAddress)>,
}

impl Survey {
    /// Notes an `exec`, and returns the part that the process belongs to from now on. `is_own` says
    /// that it is the process with which its present part began.
    pub(super) fn executed(&mut self, pid: i32, part: usize, is_own: bool) -> usize {
        if self.parts.is_empty() {
            self.parts.push(Part::default());
        }
        if !is_own && !self.parts[part].is_runner {
            return part;
        }
        let invocation = Invocation::of_process(pid);
        let is_runner = invocation.as_ref().is_some_and(|it| is_test_runner(it.program()));
        if is_own {
            let own = &mut self.parts[part];
            // nextest starts each test through a copy of itself, which no mutant needs to wait for.
            if own.is_runner && own.invocation.is_some() {
                own.invocation = invocation;
            }
            own.is_runner = is_runner;
            return part;
        }
        self.parts.push(Part { invocation, is_runner, ..Part::default() });
        self.parts.len() - 1
    }

    pub(super) fn reach(&mut self, part: usize, image: &Arc<Image>, address: ElfAddress) {
        if !self.images.iter().any(|known| Arc::ptr_eq(known, image)) {
            self.images.push(image.clone());
        }
        self.parts[part].reached.insert((image.binary.id().clone(), address));
    }

    /// Each part that reached any mutant, and how to run it alone if that is known.
    pub fn tests(&self) -> Vec<(Option<Invocation>, FxHashSet<&Mutant>)> {
        let reached = |part: &Part| {
            let mut mutants = FxHashSet::default();
            for image in &self.images {
                let is_hit =
                    |&at: &ElfAddress| part.reached.contains(&(image.binary.id().clone(), at));
                let patches =
                    image.patches.iter().filter(|(_, patch)| patch.entries.iter().any(is_hit));
                mutants.extend(patches.map(|(mutant, _)| mutant));
            }
            mutants
        };
        let parts = self.parts.iter().filter(|part| !part.reached.is_empty());
        parts.map(|part| (part.invocation.clone(), reached(part))).collect()
    }
}
