//! What the loader's threads do with a module's files.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use crossbeam_channel::Sender;

use crate::arch::address::ElfAddress;
use crate::binary::{Binary, DebugInfo, DebugSearch, Location, Locator};
use crate::cfg::{self, Table};
use crate::coverage::criteria::listing::Means;
use crate::recording::{Module, ModuleIndex};
use crate::scope::{Scope, Selection};
use crate::walks::{Criteria, Listings};
use crate::watch::place::{self, Found};

pub type Inlined = BTreeMap<String, Vec<Range<ElfAddress>>>;
/// Addresses, each with its function and the functions that this was inlined into.
pub type Chains = Vec<(ElfAddress, Vec<Location<String>>)>;

/// Something that has been read of a module.
pub enum Loaded {
    /// From the symbol table alone, to show until the lines have been read.
    Names(Chains),
    Lines(Chains),
    Debug(Arc<DebugInfo>),
    Table(Arc<Table>, Inlined),
    Place {
        watch: usize,
        found: Found,
    },
    Units(Listings),
}

/// Work on a module's whole code.
pub(super) enum Analysis {
    BuildTable,
    FindPlace { watch: usize, place: String, table: Arc<Table> },
    ListUnits { criteria: Criteria, module: Box<Module>, selection: Selection },
}

pub(super) struct ModuleFiles {
    pub index: ModuleIndex,
    pub binary: Arc<Binary>,
    pub root: Option<PathBuf>,
    pub search: DebugSearch,
    pub debug: OnceLock<Arc<DebugInfo>>,
    pub results: Sender<(ModuleIndex, Loaded)>,
}

impl ModuleFiles {
    pub fn name(&self, addresses: Vec<ElfAddress>) {
        let chains = addresses.into_iter().map(|at| (at, vec![self.binary.locate(at)]));
        self.report(Loaded::Names(chains.collect()));
    }

    pub fn locate(&self, addresses: Vec<ElfAddress>, locator: &mut Locator) {
        self.report(Loaded::Lines(
            addresses.into_iter().map(|at| (at, locator.locate(at))).collect(),
        ));
    }

    pub fn analyse(&self, analysis: Analysis, scope: &Scope) {
        let debug = self.debug();
        match analysis {
            Analysis::BuildTable => {
                let table = Arc::new(cfg::build(debug));
                self.report(Loaded::Table(table.clone(), inlined(debug, scope)));
                // Packing it now makes saving quick.
                table.packed();
                crate::os::memory::release_freed();
            }
            Analysis::FindPlace { watch, place, table } => {
                self.report(Loaded::Place { watch, found: place::find(&place, debug, &table) });
            }
            Analysis::ListUnits { criteria, module, selection } => {
                self.report(Loaded::Units(criteria.list(
                    &module,
                    debug,
                    &selection,
                    Means::Probes,
                )));
            }
        }
    }

    pub fn debug(&self) -> &Arc<DebugInfo> {
        self.debug.get_or_init(|| {
            let debug = DebugInfo::find(self.binary.clone(), self.root.as_deref(), &self.search);
            let debug = Arc::new(debug);
            self.report(Loaded::Debug(debug.clone()));
            debug
        })
    }

    fn report(&self, loaded: Loaded) {
        // A result that cannot be sent is one that the session no longer wants.
        _ = self.results.send((self.index, loaded));
    }
}

/// Where the functions that `--function` names were inlined.
pub(super) fn inlined(debug: &DebugInfo, scope: &Scope) -> Inlined {
    if scope.choice().functions.is_empty() {
        return Inlined::new();
    }
    let copies = debug.inlined(&|name| scope.wants_function(name)).into_iter();
    copies
        .map(|(name, copies)| (name, copies.into_iter().flat_map(|copy| copy.ranges).collect()))
        .collect()
}
