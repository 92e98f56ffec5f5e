//! Reads binaries in the background: names first, then lines, and tables for the modules in scope.

mod complete;
mod jobs;

use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, OnceLock};

use crossbeam_channel::{Receiver, Sender};
use rustc_hash::FxHashMap;

pub use self::complete::complete;
pub use self::jobs::Loaded;
use self::jobs::{Analysis, ModuleFiles};
use crate::arch::address::ElfAddress;
use crate::binary::{DebugSearch, Locator};
use crate::cfg::Table;
use crate::os::worker::Worker;
use crate::recording::{Module, ModuleIndex};
use crate::scope::Scope;
use crate::space;
use crate::text::notice::Notice;

/// A module with more machine code than this takes many seconds to analyse. It gets threads of its
/// own, so that nothing else has to wait for it.
const LARGE_CODE_BYTES: u64 = 48 << 20;

pub struct Loader {
    /// By `ModuleIndex`.
    files: Vec<Arc<ModuleFiles>>,
    search: DebugSearch,
    names: Worker<(Arc<ModuleFiles>, Vec<ElfAddress>)>,
    lines: Worker<(Arc<ModuleFiles>, Vec<ElfAddress>)>,
    tables: Worker<(Arc<ModuleFiles>, Analysis)>,
    large_tables: Worker<(Arc<ModuleFiles>, Analysis)>,
    sender: Sender<(ModuleIndex, Loaded)>,
    results: Receiver<(ModuleIndex, Loaded)>,
    /// The modules whose table has been asked for.
    asked: BTreeSet<ModuleIndex>,
    /// The module of each job that has not come back, oldest first.
    locating: Vec<ModuleIndex>,
    analysing: Vec<ModuleIndex>,
}

impl Loader {
    pub fn start(scope: Scope, search: DebugSearch) -> io::Result<Self> {
        type Addresses = (Arc<ModuleFiles>, Vec<ElfAddress>);
        let names = Worker::start("names", |(files, addresses): Addresses| files.name(addresses))?;
        let mut locators = FxHashMap::default();
        let lines = Worker::start("lines", move |(files, addresses): Addresses| {
            let new = || Locator::new(files.debug().clone());
            files.locate(addresses, locators.entry(files.index).or_insert_with(new));
        })?;
        let analyse = move |(files, job): (Arc<ModuleFiles>, Analysis)| files.analyse(job, &scope);
        let tables = Worker::start("tables", analyse.clone())?;
        let large_tables = Worker::start("large tables", move |job| {
            match rayon::ThreadPoolBuilder::new().build() {
                Ok(own_threads) => own_threads.install(|| analyse(job)),
                Err(_) => analyse(job),
            }
        })?;
        let (sender, results) = crossbeam_channel::unbounded();
        let (files, asked, locating, analysing) = Default::default();
        Ok(Self {
            files,
            search,
            names,
            lines,
            tables,
            large_tables,
            sender,
            results,
            asked,
            locating,
            analysing,
        })
    }

    /// Each result must be passed to `receive`.
    pub fn results(&self) -> &Receiver<(ModuleIndex, Loaded)> {
        &self.results
    }

    /// Takes the next module, in order of index.
    pub fn add(&mut self, build: &space::Loaded) {
        self.files.push(Arc::new(ModuleFiles {
            index: ModuleIndex(self.files.len() as u32),
            binary: build.binary.clone(),
            root: build.root.clone(),
            search: self.search.clone(),
            debug: OnceLock::new(),
            results: self.sender.clone(),
        }));
    }

    /// Asks for the functions and lines of these addresses.
    pub fn locate(&mut self, mut addresses: Vec<(ModuleIndex, ElfAddress)>) {
        addresses.sort_unstable();
        for group in addresses.chunk_by(|a, b| a.0 == b.0) {
            let files = &self.files[group[0].0.index()];
            let job = || (files.clone(), group.iter().map(|&(_, address)| address).collect());
            if files.debug.get().is_none() || !self.locating.is_empty() {
                self.names.send(job());
            }
            self.lines.send(job());
            self.locating.push(files.index);
        }
    }

    /// Asks for a module's table, unless that has been done.
    pub fn build_table(&mut self, module: ModuleIndex) {
        if self.asked.insert(module) {
            self.analyse(module, Analysis::BuildTable);
        }
    }

    pub fn find_place(
        &mut self,
        module: ModuleIndex,
        table: Arc<Table>,
        watch: usize,
        place: String,
    ) {
        self.analyse(module, Analysis::FindPlace { watch, place, table });
    }

    fn analyse(&mut self, module: ModuleIndex, analysis: Analysis) {
        self.analyser(module).send((self.files[module.index()].clone(), analysis));
        self.analysing.push(module);
    }

    fn analyser(&self, module: ModuleIndex) -> &Worker<(Arc<ModuleFiles>, Analysis)> {
        if self.is_large(module) { &self.large_tables } else { &self.tables }
    }

    fn is_large(&self, module: ModuleIndex) -> bool {
        let code = self.files[module.index()].binary.code_segments();
        code.map(|(code, _)| code.end - code.start).sum::<u64>() > LARGE_CODE_BYTES
    }

    /// Notes that a job is over, and puts what it found into its module.
    pub fn receive(&mut self, index: ModuleIndex, module: &mut Module, loaded: &Loaded) {
        match loaded {
            Loaded::Names(chains) => {
                let places = Arc::make_mut(&mut module.places);
                for (address, chain) in chains {
                    if places.get(*address).next().is_none() {
                        places.insert(*address, chain);
                    }
                }
            }
            Loaded::Lines(chains) => {
                let places = Arc::make_mut(&mut module.places);
                chains.iter().for_each(|(address, chain)| places.insert(*address, chain));
                remove_first(&mut self.locating, index);
            }
            Loaded::Debug(debug) => module.has_lines = Some(debug.has_lines()),
            Loaded::Table(table, inlined) => {
                (module.table, module.inlined) = (Some(table.clone()), inlined.clone());
                remove_first(&mut self.analysing, index);
            }
            Loaded::Place { .. } => remove_first(&mut self.analysing, index),
        }
    }

    /// The recording has ended, and someone now waits for the remaining jobs.
    pub fn hurry(&self) {
        self.search.hurry();
    }

    pub fn is_locating(&self) -> bool {
        !self.locating.is_empty() && self.lines.is_alive()
    }

    /// The modules that have jobs on their whole code under way or waiting.
    pub fn analysing(&self) -> impl Iterator<Item = ModuleIndex> {
        self.analysing.iter().copied().filter(|&module| self.analyser(module).is_alive())
    }

    pub fn is_analysing(&self) -> bool {
        self.analysing().next().is_some()
    }

    /// Whether all that is left to do is the analysis of large modules.
    pub fn has_only_long_jobs(&self) -> bool {
        !self.is_locating() && self.analysing().all(|module| self.is_large(module))
    }

    /// What the threads are busy with, unless it is only looking up a few more addresses.
    pub fn activities(&self, modules: &[Module]) -> Vec<String> {
        let mut activities = Vec::new();
        if let Some((module, rest)) = self.analysing.split_first() {
            let more = if rest.is_empty() {
                String::new()
            } else {
                format!(" ({} more to do)", rest.len())
            };
            activities
                .push(format!("mapping the code of {}{more}", modules[module.index()].name()));
        }
        if let Some(module) = self.locating.first().map(|module| &modules[module.index()])
            && (module.has_lines.is_none() || self.locating.len() > 4)
        {
            activities.push(format!("reading the debug info of {}", module.name()));
        }
        activities
    }

    pub fn notices(&self) -> impl Iterator<Item = Notice> {
        self.files.iter().filter_map(|files| files.debug.get()).flat_map(|debug| debug.notices())
    }
}

fn remove_first(jobs: &mut Vec<ModuleIndex>, module: ModuleIndex) {
    if let Some(at) = jobs.iter().position(|&job| job == module) {
        jobs.remove(at);
    }
}
