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
use crate::scope::{Scope, Selection};
use crate::space::{self, Spaces};
use crate::text::notice::Notice;
use crate::walks::Criteria;

/// A module with more machine code than this takes many seconds to analyse. It gets threads of its
/// own, so that nothing else has to wait for it.
const LARGE_CODE_BYTES: u64 = 48 << 20;

/// What the loader holds of one module.
struct Slot {
    /// `None` until a job needs them, and again after `release`.
    files: Option<Arc<ModuleFiles>>,
    is_large: bool,
    /// There has been a job since the last `release`.
    had_job: bool,
}

enum LinesJob {
    Locate(Arc<ModuleFiles>, Vec<ElfAddress>),
    Forget(ModuleIndex),
}

pub struct Loader {
    /// By `ModuleIndex`.
    slots: Vec<Slot>,
    /// What was noticed of the files that have been released.
    past_notices: BTreeSet<Notice>,
    search: DebugSearch,
    names: Worker<(Arc<ModuleFiles>, Vec<ElfAddress>)>,
    lines: Worker<LinesJob>,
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
        let lines = Worker::start("lines", move |job| match job {
            LinesJob::Locate(files, addresses) => {
                let new = || Locator::new(files.debug().clone());
                files.locate(addresses, locators.entry(files.index).or_insert_with(new));
            }
            LinesJob::Forget(module) => _ = locators.remove(&module),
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
        let (slots, past_notices, asked, locating, analysing) = Default::default();
        Ok(Self {
            slots,
            past_notices,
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
        let code = build.binary.code_segments().map(|(code, _)| code.end - code.start);
        let is_large = code.sum::<u64>() > LARGE_CODE_BYTES;
        self.slots.push(Slot { files: None, is_large, had_job: false });
    }

    /// The module's files, for a new job.
    fn files(&mut self, index: ModuleIndex, spaces: &Spaces) -> Arc<ModuleFiles> {
        let (slot, build) = (&mut self.slots[index.index()], spaces.module(index));
        slot.had_job = true;
        let open = || ModuleFiles {
            index,
            binary: build.binary.clone(),
            root: build.root.clone(),
            search: self.search.clone(),
            debug: OnceLock::new(),
            results: self.sender.clone(),
        };
        slot.files.get_or_insert_with(|| Arc::new(open())).clone()
    }

    /// Lets go of the binary and debug info of a module that no process has. One that has had a
    /// job since the last call is spared, or a brief program that runs often would be read anew
    /// each time. Returns whether it was let go; its debug info is then reported anew on demand.
    pub fn release(&mut self, module: ModuleIndex) -> bool {
        let is_busy = self.locating.contains(&module) || self.analysing.contains(&module);
        let Some(slot) = self.slots.get_mut(module.index()) else { return true };
        let is_spared = std::mem::replace(&mut slot.had_job, is_busy);
        if let Some(files) = slot.files.take_if(|_| !is_spared) {
            self.past_notices.extend(files.debug.get().iter().flat_map(|debug| debug.notices()));
            self.lines.send(LinesJob::Forget(module));
        }
        !is_spared
    }

    /// Asks for the functions and lines of these addresses.
    pub fn locate(&mut self, mut addresses: Vec<(ModuleIndex, ElfAddress)>, spaces: &Spaces) {
        addresses.sort_unstable();
        for group in addresses.chunk_by(|a, b| a.0 == b.0) {
            let files = self.files(group[0].0, spaces);
            let addresses = Vec::from_iter(group.iter().map(|&(_, address)| address));
            if files.debug.get().is_none() || !self.locating.is_empty() {
                self.names.send((files.clone(), addresses.clone()));
            }
            self.lines.send(LinesJob::Locate(files.clone(), addresses));
            self.locating.push(files.index);
        }
    }

    /// Asks for a module's table, unless that has been done.
    pub fn build_table(&mut self, module: ModuleIndex, spaces: &Spaces) {
        if self.asked.insert(module) {
            self.analyse(module, Analysis::BuildTable, spaces);
        }
    }

    pub fn find_place(
        &mut self,
        module: ModuleIndex,
        table: Arc<Table>,
        watch: usize,
        place: String,
        spaces: &Spaces,
    ) {
        self.analyse(module, Analysis::FindPlace { watch, place, table }, spaces);
    }

    /// Asks for the units of `--criteria`, with plans for probes. The module must have its table.
    pub fn list_units(
        &mut self,
        (index, module): (ModuleIndex, &Module),
        criteria: Criteria,
        selection: Selection,
        spaces: &Spaces,
    ) {
        let module = Box::new(module.clone());
        self.analyse(index, Analysis::ListUnits { criteria, module, selection }, spaces);
    }

    fn analyse(&mut self, module: ModuleIndex, analysis: Analysis, spaces: &Spaces) {
        let files = self.files(module, spaces);
        self.analyser(module).send((files, analysis));
        self.analysing.push(module);
    }

    fn analyser(&self, module: ModuleIndex) -> &Worker<(Arc<ModuleFiles>, Analysis)> {
        if self.is_large(module) { &self.large_tables } else { &self.tables }
    }

    fn is_large(&self, module: ModuleIndex) -> bool {
        self.slots[module.index()].is_large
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
            Loaded::Debug(debug) => {
                module.has_lines = module.has_lines.max(Some(debug.has_lines()))
            }
            Loaded::Table(table, inlined) => {
                (module.table, module.inlined) = (Some(table.clone()), inlined.clone());
                remove_first(&mut self.analysing, index);
            }
            Loaded::Place { .. } | Loaded::Units(_) => remove_first(&mut self.analysing, index),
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
        let held = self.slots.iter().filter_map(|slot| slot.files.as_ref()?.debug.get());
        held.flat_map(|debug| debug.notices()).chain(self.past_notices.iter().cloned())
    }
}

fn remove_first(jobs: &mut Vec<ModuleIndex>, module: ModuleIndex) {
    if let Some(at) = jobs.iter().position(|&job| job == module) {
        jobs.remove(at);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capture::Event;
    use crate::os::process;

    #[test]
    fn a_released_binary_is_let_go_and_read_again_when_needed() {
        let (mut spaces, pid) = (Spaces::default(), process::own_pid());
        let mut mappings = process::mappings(pid).into_iter();
        let mapping = mappings.find(|it| it.path.to_string_lossy().contains("/libc.so")).unwrap();
        let start = mapping.range.start;
        let index = spaces.apply(&Event::Mapped { pid, mapping }).unwrap();
        let (binary, place) = (&spaces.module(index).binary, spaces.resolve(pid, start).unwrap());
        let mut module = Module::new(binary.id().clone(), String::new(), binary.image());
        let mut loader = Loader::start(Scope::default(), DebugSearch::default()).unwrap();
        loader.add(spaces.module(index));
        for _ in 0..2 {
            module.places = Arc::default();
            loader.locate(vec![place], &spaces);
            while loader.is_locating() {
                let (_, loaded) = loader.results().recv().unwrap();
                loader.receive(index, &mut module, &loaded);
            }
            assert!(module.places.get(place.1).next().is_some());
            loader.release(index);
            assert!(loader.slots[0].files.is_some(), "it has just had a job");
            loader.release(index);
            let began = std::time::Instant::now();
            while Arc::strong_count(binary) > 1 {
                assert!(began.elapsed().as_secs() < 60, "something still holds the binary");
                std::thread::yield_now();
            }
        }
    }
}
