//! What each test of `run --per-test` ran, and a recording narrowed to some of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Frame, Recording, Run, SampleKey, TrapFact};
use crate::text::figures::counted;
use crate::text::notice::Notice;

/// The tests that ran code of one module, by command line.
pub type Tests = BTreeMap<Arc<str>, Test>;

/// All processes that had one command line, with their forks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Test {
    /// The highest exit status, where signal N counts as 128 + N. `None` if none was seen to end.
    pub status: Option<u8>,
    /// Each as the id of its run, and its pid.
    pub processes: BTreeSet<(u128, i32)>,
    pub facts: Arc<FxHashSet<TrapFact>>,
}

impl Test {
    pub(super) fn merge(&mut self, other: Self) {
        self.status = self.status.max(other.status);
        self.processes.extend(other.processes);
        Arc::make_mut(&mut self.facts).extend(other.facts.iter());
    }
}

impl Recording {
    pub fn test_names(&self) -> BTreeSet<&Arc<str>> {
        self.modules.iter().flat_map(|module| module.traps.tests.keys()).collect()
    }

    /// Leaves only what these tests did. Sampled evidence goes, as it belongs to no test.
    pub fn keep_tests(&mut self, is_wanted: impl Fn(&str) -> bool) {
        let all = self.test_names().len();
        let mut processes = BTreeSet::new();
        for module in &mut self.modules {
            let tests = &mut module.traps.tests;
            tests.retain(|name, _| is_wanted(name));
            processes.extend(tests.values().flat_map(|test| &test.processes));
            let facts = tests.values().flat_map(|test| test.facts.iter().copied());
            module.traps.facts = Arc::new(facts.collect());
            let walks = Arc::make_mut(&mut module.traps.walks);
            walks.values_mut().for_each(|walked| walked.keep_tests(&is_wanted));
            (module.facts, module.trials) = Default::default();
        }
        let notice = Notice::new(
            format!(
                "coverage and hotspots are of {} out of {all}; the rest is of the whole run",
                counted(self.test_names().len() as u64, "test")
            ),
            "leave out --test to see all",
        );
        for run in &mut self.runs {
            keep_processes(run, &processes);
            run.health.notices.insert(notice.clone());
        }
        self.forget_unsampled_places();
    }

    /// A line counts as having time if any place lies on it.
    fn forget_unsampled_places(&mut self) {
        let stacks = self.runs.iter().flat_map(|run| {
            let hits = run.watches.iter().filter_map(|watch| Some(watch.hit?.stack));
            run.samples.keys().map(|key| key.stack).chain(hits)
        });
        let frames = stacks.flat_map(|stack| self.stacks.walk(stack));
        let used = FxHashSet::from_iter(frames.filter_map(|id| match *self.stacks.frame(id) {
            Frame::Code { module, address } => Some((module.index(), address)),
            Frame::Named(_) => None,
        }));
        for (index, module) in self.modules.iter_mut().enumerate() {
            Arc::make_mut(&mut module.places).retain(|address| used.contains(&(index, address)));
        }
    }
}

fn keep_processes(run: &mut Run, processes: &BTreeSet<(u128, i32)>) {
    let sampled = |run: &Run| run.samples.values().map(|weight| weight.nanos as f64).sum::<f64>();
    let before = sampled(run);
    let pid = |key: &SampleKey| run.threads[key.thread.0 as usize].pid;
    let is_wanted = |key: &SampleKey| processes.contains(&(run.id, pid(key)));
    run.samples.retain(|key, _| is_wanted(key));
    run.timeline.retain(is_wanted);
    // Whose the unsampled time is, is not known, so the tests get their part of it.
    run.health.unplaced = run.health.unplaced.mul_f64(sampled(run) / before.max(1.0));
    run.history.clear();
    run.discoveries.clear();
}
