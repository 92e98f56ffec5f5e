//! Reads binaries in the background: names first, then lines, and tables for the modules in scope.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use crossbeam_channel::{Receiver, Sender};
use rustc_hash::FxHashMap;

use super::place::{self, Found};
use super::worker::Worker;
use crate::arch::address::ElfAddress;
use crate::binary::{Binary, DebugInfo, DebugSearch, Location, Locator};
use crate::cfg::{self, Table};
use crate::recording::{Module, ModuleIndex};
use crate::scope::Scope;
use crate::space::Loaded;
use crate::text::notice::Notice;

pub type Inlined = BTreeMap<String, Vec<Range<ElfAddress>>>;
type Chains = Vec<(ElfAddress, Vec<Location<String>>)>;

/// One module's files.
struct Shelf {
    index: ModuleIndex,
    binary: Arc<Binary>,
    root: Option<PathBuf>,
    search: DebugSearch,
    debug: OnceLock<Arc<DebugInfo>>,
}

pub enum Done {
    /// From the symbol table alone, to show until the lines have been read.
    Names(Chains),
    Lines(Chains),
    Debug(Arc<DebugInfo>),
    Table(Arc<Table>, Inlined),
    Place {
        watch: usize,
        found: Found,
    },
}

enum Study {
    Table,
    Place { watch: usize, text: String, table: Arc<Table> },
}

pub struct Library {
    shelves: Vec<Arc<Shelf>>,
    search: DebugSearch,
    names: Worker<(Arc<Shelf>, Vec<ElfAddress>)>,
    lines: Worker<(Arc<Shelf>, Vec<ElfAddress>)>,
    studies: Worker<(Arc<Shelf>, Study)>,
    pub done: Receiver<(ModuleIndex, Done)>,
    /// The modules whose table has been asked for.
    asked: BTreeSet<ModuleIndex>,
    /// The module of each job that has not come back.
    locating: Vec<ModuleIndex>,
    studying: Vec<ModuleIndex>,
}

impl Shelf {
    fn debug(&self, done: &Sender<(ModuleIndex, Done)>) -> &Arc<DebugInfo> {
        self.debug.get_or_init(|| {
            let debug =
                Arc::new(DebugInfo::find(self.binary.clone(), self.root.as_deref(), &self.search));
            _ = done.send((self.index, Done::Debug(debug.clone())));
            debug
        })
    }
}

impl Library {
    pub fn start(scope: Scope, search: DebugSearch) -> io::Result<Self> {
        // A result that cannot be sent is one that the session no longer wants.
        let (results, done) = crossbeam_channel::unbounded();
        let out = results.clone();
        let names =
            Worker::start("names", move |(shelf, addresses): (Arc<Shelf>, Vec<ElfAddress>)| {
                let chains = addresses
                    .into_iter()
                    .map(|address| (address, vec![shelf.binary.locate(address)]));
                _ = out.send((shelf.index, Done::Names(chains.collect())));
            })?;
        let (out, mut locators) = (results.clone(), FxHashMap::default());
        let lines =
            Worker::start("lines", move |(shelf, addresses): (Arc<Shelf>, Vec<ElfAddress>)| {
                let locator = locators
                    .entry(shelf.index)
                    .or_insert_with(|| Locator::new(shelf.debug(&out).clone()));
                let chains =
                    addresses.into_iter().map(|address| (address, locator.locate(address)));
                _ = out.send((shelf.index, Done::Lines(chains.collect())));
            })?;
        let studies = Worker::start("tables", move |(shelf, study): (Arc<Shelf>, Study)| {
            let debug = shelf.debug(&results);
            match study {
                Study::Table => {
                    let table = Arc::new(cfg::build(debug));
                    _ = results
                        .send((shelf.index, Done::Table(table.clone(), inlined(debug, &scope))));
                    // Packing it now makes saving quick.
                    table.packed();
                }
                Study::Place { watch, text, table } => {
                    _ = results.send((
                        shelf.index,
                        Done::Place { watch, found: place::find(&text, debug, &table) },
                    ));
                }
            }
        })?;
        let (asked, locating, studying) = Default::default();
        Ok(Self {
            shelves: Vec::new(),
            search,
            names,
            lines,
            studies,
            done,
            asked,
            locating,
            studying,
        })
    }

    pub fn add(&mut self, index: ModuleIndex, loaded: &Loaded) -> Module {
        let (binary, root, search) =
            (loaded.binary.clone(), loaded.root.clone(), self.search.clone());
        let module = Module {
            id: binary.id().clone(),
            path: loaded.path.clone(),
            image: binary.image(),
            is_program: loaded.is_program,
            modified: binary.modified(),
            has_lines: None,
            table: None,
            inlined: Inlined::new(),
            places: Arc::default(),
            facts: Arc::default(),
            trials: Arc::default(),
            architecture: std::env::consts::ARCH.into(),
        };
        self.shelves.push(Arc::new(Shelf { index, binary, root, search, debug: OnceLock::new() }));
        module
    }

    pub fn locate(&mut self, mut addresses: Vec<(ModuleIndex, ElfAddress)>) {
        addresses.sort_unstable();
        for group in addresses.chunk_by(|a, b| a.0 == b.0) {
            let shelf = &self.shelves[group[0].0.index()];
            let job = || (shelf.clone(), group.iter().map(|&(_, address)| address).collect());
            if shelf.debug.get().is_none() || !self.locating.is_empty() {
                self.names.send(job());
            }
            self.locating.extend(self.lines.send(job()).then_some(shelf.index));
        }
    }

    pub fn build(&mut self, module: ModuleIndex) {
        if self.asked.insert(module) {
            self.study(module, Study::Table);
        }
    }

    pub fn find_place(
        &mut self,
        module: ModuleIndex,
        table: Arc<Table>,
        watch: usize,
        text: String,
    ) {
        self.study(module, Study::Place { watch, text, table });
    }

    fn study(&mut self, module: ModuleIndex, study: Study) {
        self.studying.extend(
            self.studies.send((self.shelves[module.index()].clone(), study)).then_some(module),
        );
    }

    /// Notes that a job is over, and puts what it found into its module.
    pub fn receive(&mut self, module: &mut Module, done: &Done) {
        match done {
            Done::Names(chains) | Done::Lines(chains) => {
                let (is_final, places) =
                    (matches!(done, Done::Lines(_)), Arc::make_mut(&mut module.places));
                for (address, chain) in chains {
                    if is_final || places.get(*address).next().is_none() {
                        places.insert(*address, chain);
                    }
                }
                self.locating.drain(..usize::from(is_final));
            }
            Done::Debug(debug) => module.has_lines = Some(debug.has_lines()),
            Done::Table(table, inlined) => {
                (module.table, module.inlined) = (Some(table.clone()), inlined.clone())
            }
            Done::Place { .. } => {}
        }
        self.studying.drain(..usize::from(matches!(done, Done::Table(..) | Done::Place { .. })));
    }

    /// The recording has ended, and someone now waits for the remaining jobs.
    pub fn hurry(&self) {
        self.search.hurry();
    }

    pub fn is_locating(&self) -> bool {
        !self.locating.is_empty() && self.lines.is_alive()
    }

    pub fn is_studying(&self) -> bool {
        !self.studying.is_empty() && self.studies.is_alive()
    }

    /// The first job of each worker, unless it is only looking up a few more addresses.
    pub fn loading(&self, modules: &[Module]) -> Vec<String> {
        let tables = self.studying.first().map(|module| {
            let more = Some(self.studying.len() - 1)
                .filter(|&more| more > 0)
                .map(|more| format!(" ({more} more to do)"));
            format!(
                "mapping the code of {}{}",
                modules[module.index()].name(),
                more.unwrap_or_default()
            )
        });
        let lines = self.locating.first().map(|module| &modules[module.index()]);
        let lines = lines.filter(|module| module.has_lines.is_none() || self.locating.len() > 4);
        tables
            .into_iter()
            .chain(lines.map(|module| format!("reading the debug info of {}", module.name())))
            .collect()
    }

    pub fn notices(&self) -> impl Iterator<Item = Notice> {
        self.shelves.iter().filter_map(|shelf| shelf.debug.get()).flat_map(|debug| debug.notices())
    }
}

/// Where the functions that `--function` names were inlined.
pub fn inlined(debug: &DebugInfo, scope: &Scope) -> Inlined {
    if scope.choice().functions.is_empty() {
        return Inlined::new();
    }
    let copies = debug.inlined(&|name| scope.wants_function(name)).into_iter();
    copies
        .map(|(name, copies)| (name, copies.into_iter().flat_map(|copy| copy.ranges).collect()))
        .collect()
}
