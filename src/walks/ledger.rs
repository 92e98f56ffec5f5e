//! Keeps each function's graph and findings for the recording, and what is missing from them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::arch::address::ElfAddress;
use crate::binary::{DebugInfo, DebugSearch};
use crate::cfg::{FunctionId, Table};
use crate::coverage::criteria::listing::{self, LeftOut, Listed, Means};
use crate::coverage::criteria::{MOST_PATHS, Shape};
use crate::recording::walks::graph::Graph;
use crate::recording::walks::{Asked, Finding, Walked, Walks};
use crate::recording::{Module, ModuleIndex};
use crate::scope::Selection;
use crate::source::{Source, Sources};
use crate::text::figures::{counted, grouped};
use crate::text::notice::Notice;

/// The most functions that a notice names.
const MOST_NAMED: usize = 10;

/// What `--criteria` asks for, and where to find what that needs.
#[derive(Clone, Debug, Default)]
pub struct Criteria {
    pub asked: Asked,
    pub sources: Sources,
    pub debug: DebugSearch,
}

/// Each function in scope of one module.
pub type Listings = Vec<(FunctionId, Result<Listed, LeftOut>)>;

/// Why a function's units are missing or incomplete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Shortfall {
    LeftOut(LeftOut),
    NoSource,
    TooManyPaths,
    TooLarge,
    Busy,
    NotEmulated,
}

#[derive(Default)]
pub struct WalkLedger {
    criteria: Criteria,
    /// Each module's functions, in the order that `admit` gave.
    modules: BTreeMap<ModuleIndex, Vec<Function>>,
    changed: BTreeSet<ModuleIndex>,
    /// The names of the functions with each.
    shortfalls: BTreeMap<Shortfall, BTreeSet<String>>,
}

struct Function {
    name: String,
    key: (ElfAddress, Arc<Graph>),
    walked: Walked,
}

impl Criteria {
    /// Lists the units of the selected functions. This reads their sources.
    pub fn list(
        &self,
        module: &Module,
        debug: &DebugInfo,
        selection: &Selection,
        means: Means,
    ) -> Listings {
        let Some(table) = &module.table else { return Listings::new() };
        let read_source = |path: &str| match self.sources.read(path, module) {
            Source::Found(listing) => Some(listing),
            Source::Changed(_) | Source::Missing(_) => None,
        };
        let ids = Vec::from_iter(selection.functions.ones().map(|id| FunctionId(id as u32)));
        let results = listing::list(table, debug, &ids, (self.asked, means), &read_source);
        ids.into_iter().zip(results).collect()
    }
}

impl WalkLedger {
    pub fn new(criteria: Criteria) -> Self {
        Self { criteria, ..Self::default() }
    }

    pub fn is_wanted(&self) -> bool {
        self.criteria.asked.is_any()
    }

    pub fn criteria(&self) -> &Criteria {
        &self.criteria
    }

    /// Takes a module's functions, and returns those that have units. Their indexes name them from now on.
    pub fn admit(
        &mut self,
        module: ModuleIndex,
        table: &Table,
        listings: Listings,
        means: Means,
    ) -> Vec<Listed> {
        let (asked, mut admitted) = (self.criteria.asked, Vec::new());
        for (id, listed) in listings {
            let name = table[id].name.clone();
            let mut note = |it| _ = self.shortfalls.entry(it).or_default().insert(name.clone());
            let Ok(listed) = listed.inspect_err(|&cause| note(Shortfall::LeftOut(cause))) else {
                continue;
            };
            if !listed.has_source {
                note(Shortfall::NoSource);
            }
            if asked.paths && Shape::new(&listed.graph).has_too_many_paths(&listed.graph) {
                note(Shortfall::TooManyPaths);
            }
            let is_sampled = means == Means::Probes;
            if is_sampled && listed.probeable.is_none() {
                note(Shortfall::TooLarge);
            }
            let goals = listed.probeable.iter().flat_map(|it| &it.plans).flat_map(|it| &it.goals);
            let reachable =
                is_sampled.then(|| Arc::new(goals.map(|it| it.finding.clone()).collect()));
            let walked = Walked { asked, is_partial: is_sampled, reachable, ..Walked::default() };
            let key = (listed.entry, listed.graph.clone());
            self.modules.entry(module).or_default().push(Function { name, key, walked });
            admitted.push(listed);
        }
        self.changed.insert(module);
        admitted
    }

    pub fn add(
        &mut self,
        module: ModuleIndex,
        function: usize,
        finding: Finding,
        test: Option<&Arc<str>>,
    ) {
        let Some(Function { walked, .. }) = self.function(module, function) else { return };
        if let Some(test) = test {
            walked.by_test.entry(test.clone()).or_default().insert(finding.clone());
        }
        walked.findings.insert(finding);
    }

    /// Notes that a function is no longer traced, though some of its units are not covered.
    pub fn cut_short(&mut self, module: ModuleIndex, function: usize, is_busy: bool) {
        let Some(function) = self.function(module, function) else { return };
        function.walked.is_partial = true;
        let (name, cause) =
            (function.name.clone(), if is_busy { Shortfall::Busy } else { Shortfall::NotEmulated });
        self.shortfalls.entry(cause).or_default().insert(name);
    }

    fn function(&mut self, module: ModuleIndex, function: usize) -> Option<&mut Function> {
        self.changed.insert(module);
        self.modules.get_mut(&module)?.get_mut(function)
    }

    pub fn has_news(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn store(&mut self, modules: &mut [Module]) {
        for index in std::mem::take(&mut self.changed) {
            let functions = self.modules.get(&index).into_iter().flatten();
            let walks: Walks = functions.map(|it| (it.key.clone(), it.walked.clone())).collect();
            modules[index.index()].traps.walks = Arc::new(walks);
        }
    }

    pub fn notices(&self) -> impl Iterator<Item = Notice> {
        self.shortfalls.iter().map(|(shortfall, names)| {
            let (problem, remedy) = shortfall.explanation();
            let named = Vec::from_iter(names.iter().take(MOST_NAMED).cloned()).join(", ");
            let more = if names.len() > MOST_NAMED { " and others" } else { "" };
            let functions = counted(names.len() as u64, "function");
            Notice::new(format!("--criteria: in {functions} ({named}{more}), {problem}"), remedy)
        })
    }
}

impl Shortfall {
    fn explanation(self) -> (String, &'static str) {
        match self {
            Self::LeftOut(LeftOut::Optimised) => (
                "nothing is counted, as the code is optimised or its debug info has no variables".into(),
                "build with -O0 -g (Cargo: the dev profile, with debug = true)",
            ),
            Self::LeftOut(LeftOut::Unusual) => (
                "nothing is counted, as a computed goto or an unusual frame hides the walk".into(),
                "use `switch` in place of a computed goto, and keep frame pointers",
            ),
            Self::NoSource => (
                "decisions are told apart by line alone, as the source is missing or newer than the build".into(),
                "rebuild, or say where the sources are with --source-map FROM=TO",
            ),
            Self::TooManyPaths => (
                format!("acyclic paths are not counted, as there are over {}", grouped(MOST_PATHS as u64)),
                "go by basis_paths there, or split the function",
            ),
            Self::TooLarge => (
                "nothing is proven, as probes cannot follow so large a function".into(),
                "use `sampcov run --exact`",
            ),
            Self::Busy => (
                "units may have been met unseen: tracing ended after a long run with nothing new".into(),
                "run the long tests apart from the others, and merge the recordings",
            ),
            Self::NotEmulated => (
                "units may have been met unseen: tracing ended at a faulting call or on a shadow stack".into(),
                "leave out the test that crashes, and do not turn on glibc's SHSTK tunable",
            ),
        }
    }
}
