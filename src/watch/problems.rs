//! Why a watch may miss a run of its place.

use std::collections::BTreeMap;

use super::place;
use crate::arch::DEBUG_REGISTERS;
use crate::recording::{Module, Watch};
use crate::text::notice::Notice;

/// The most modules that a message names.
const NAMED_MODULES: usize = 6;

#[derive(Default)]
pub(super) struct Gaps {
    /// By watch: why a module that comes close has no address for it.
    pub hints: BTreeMap<usize, String>,
    /// Why the kernel refused some thread its probes.
    pub obstacle: Option<Notice>,
    /// Threads that ended without having been watched, and live ones past the limit.
    pub missed_threads: usize,
    pub surplus_threads: usize,
    pub has_rested: bool,
    pub was_unfollowed: bool,
    pub was_interrupted: bool,
    pub has_doubtful_hit: bool,
}

impl Gaps {
    /// `spots` is the number of addresses of all watches together.
    pub fn problem(
        &self,
        index: usize,
        watch: &Watch,
        spots: usize,
        modules: &[Module],
        no_probes: Option<&Notice>,
    ) -> Option<String> {
        if watch.hit.is_some() {
            return None;
        } else if watch.addresses == 0 {
            return Some(
                self.hints.get(&index).cloned().unwrap_or_else(|| absence(watch, modules)),
            );
        } else if let Some(obstacle) = no_probes.or(self.obstacle.as_ref()) {
            return Some(obstacle.to_string());
        }
        let threads = self.missed_threads + self.surplus_threads;
        let causes = [
            (
                spots > DEBUG_REGISTERS,
                format!(
                    "{spots} watched addresses take turns on {DEBUG_REGISTERS} debug registers"
                ),
            ),
            (
                threads > 0,
                format!("{threads} of the threads ended too soon to be watched or were too many"),
            ),
            (self.has_rested, "--budget allows watching some threads only part of the time".into()),
            (self.was_interrupted, "the watch was off while sampcov was stopped".into()),
            (
                self.was_unfollowed || self.has_doubtful_hit,
                "at times it was not certain which code a process had at that address".into(),
            ),
        ];
        let causes =
            Vec::from_iter(causes.into_iter().filter_map(|(holds, cause)| holds.then_some(cause)));
        (!causes.is_empty()).then(|| format!("{}, so a run may be missed", causes.join(", and ")))
    }
}

fn absence(watch: &Watch, modules: &[Module]) -> String {
    let searched = modules.iter().filter(|module| module.table.is_some());
    let names = Vec::from_iter(searched.map(Module::name).take(NAMED_MODULES)).join(", ");
    place::absence(&watch.place, if names.is_empty() { "the target" } else { &names })
}
