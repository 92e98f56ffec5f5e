//! Traps that stay, for `--criteria`: chooses them, and keeps what the tracer finds with them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Site, SiteKind};
use crate::arch::{self, address::ElfAddress};
use crate::binary::{Binary, DebugInfo, DebugSearch};
use crate::cfg::FunctionId;
use crate::coverage::criteria::listing::{self, LeftOut, Listed};
use crate::coverage::criteria::{MOST_PATHS, Shape};
use crate::recording::walks::{Asked, Finding, Walked, Walks};
use crate::recording::{Module, ModuleIndex};
use crate::scope::Selection;
use crate::source::{Source, Sources};
use crate::space::Loaded;
use crate::text::figures::{counted, grouped};
use crate::text::notice::Notice;

/// A function is traced until it has had this many hits in a row that show nothing new.
pub const MOST_IDLE_HITS: u32 = 100_000;
/// The most functions that a notice names.
const MOST_NAMED: usize = 10;

/// What `--criteria` asks for, and where to find what that needs.
#[derive(Clone, Debug, Default)]
pub struct Criteria {
    pub asked: Asked,
    pub sources: Sources,
    pub debug: DebugSearch,
}

/// What the tracer needs to follow the calls in one module.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tracing {
    pub asked: Asked,
    pub functions: Vec<Listed>,
    pub traps: BTreeMap<ElfAddress, StayingTrap>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StayingTrap {
    /// An index into `Tracing::functions`.
    pub function: usize,
    pub code: Box<[u8]>,
    /// Lines and branches need no trap here.
    pub is_extra: bool,
}

/// Why a function's units are missing or incomplete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Shortfall {
    LeftOut(LeftOut),
    NoSource,
    TooManyPaths,
    Busy,
    NotEmulated,
}

#[derive(Default)]
pub struct WalkLedger {
    criteria: Criteria,
    /// Each module's functions, in the order that the tracer has them in.
    modules: BTreeMap<ModuleIndex, Vec<Function>>,
    changed: BTreeSet<ModuleIndex>,
    /// The names of the functions with each.
    shortfalls: BTreeMap<Shortfall, BTreeSet<String>>,
}

struct Function {
    name: String,
    key: (ElfAddress, Arc<crate::recording::walks::graph::Graph>),
    walked: Walked,
}

impl WalkLedger {
    pub fn new(criteria: Criteria) -> Self {
        Self { criteria, ..Self::default() }
    }

    pub fn is_wanted(&self) -> bool {
        self.criteria.asked.is_any()
    }

    /// Lists the units of the functions in scope, and adds to `sites` the traps that they need.
    pub fn plan(
        &mut self,
        (index, module): (ModuleIndex, &Module),
        loaded: &Loaded,
        selection: &Selection,
        sites: &mut Vec<Site>,
    ) -> Tracing {
        let Criteria { asked, sources, debug } = &self.criteria;
        let mut tracing = Tracing { asked: *asked, ..Tracing::default() };
        let Some(table) = module.table.as_deref().filter(|_| asked.is_any()) else {
            return tracing;
        };
        let debug = DebugInfo::find(loaded.binary.clone(), loaded.root.as_deref(), debug);
        let read_source = |path: &str| match sources.read(path, module) {
            Source::Found(listing) => Some(listing),
            Source::Changed(_) | Source::Missing(_) => None,
        };
        let ids = Vec::from_iter(selection.functions.ones().map(|id| FunctionId(id as u32)));
        for (&id, listed) in
            ids.iter().zip(listing::list(table, &debug, &ids, *asked, &read_source))
        {
            let name = &table[id].name;
            let mut note = |it| _ = self.shortfalls.entry(it).or_default().insert(name.clone());
            match listed {
                Err(cause) => note(Shortfall::LeftOut(cause)),
                Ok(listed) => {
                    if !listed.has_source {
                        note(Shortfall::NoSource);
                    }
                    if asked.paths && Shape::new(&listed.graph).has_too_many_paths(&listed.graph) {
                        note(Shortfall::TooManyPaths);
                    }
                    let walked = Walked { asked: *asked, ..Walked::default() };
                    let key = (listed.entry, listed.graph.clone());
                    self.modules.entry(index).or_default().push(Function {
                        name: name.clone(),
                        key,
                        walked,
                    });
                    tracing.functions.push(listed);
                }
            }
        }
        self.changed.insert(index);
        tracing.add_traps(&loaded.binary, sites);
        tracing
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

impl Tracing {
    fn add_traps(&mut self, binary: &Binary, sites: &mut Vec<Site>) {
        let planned = sites.len();
        for (function, listed) in self.functions.iter().enumerate() {
            for &address in listed.marks.keys() {
                let bytes = binary.bytes_at(address);
                let code: Box<[u8]> = bytes[..arch::instruction_length(bytes)].into();
                let is_extra =
                    sites[..planned].binary_search_by_key(&address, |it| it.address).is_err();
                if is_extra {
                    let kind = SiteKind::Once { length: code.len() as u8 };
                    sites.push(Site { address, original: code[0], kind });
                }
                self.traps.insert(address, StayingTrap { function, code, is_extra });
            }
        }
        sites.sort_by_key(|site| site.address);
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
            Self::Busy => (
                format!("units may have been met unseen: tracing ended after {} hits with nothing new", grouped(MOST_IDLE_HITS)),
                "run the long tests apart from the others, and merge the recordings",
            ),
            Self::NotEmulated => (
                "units may have been met unseen: tracing ended at a faulting call or on a shadow stack".into(),
                "leave out the test that crashes, and do not turn on glibc's SHSTK tunable",
            ),
        }
    }
}
