//! A binary together with its debug info, wherever that is kept.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use super::contents::Failure;
use super::dwarf::{self, Inlined, Rows, Units};
use super::search::{DebugFile, DebugSearch, Finder};
use super::{Binary, Location, ModuleId, Symbols, frames};
use crate::arch::address::ElfAddress;
use crate::text::notice::{Notice, WITH_DEBUG_INFO};

pub struct DebugInfo {
    binary: Arc<Binary>,
    /// The binary itself, unless a separate file was found.
    file: DebugFile,
    /// Present if there are line tables.
    units: Option<Units>,
    /// The separate file's symbols, if it has more than the binary.
    symbols: OnceLock<Option<Symbols>>,
    notices: Mutex<BTreeSet<Notice>>,
}

impl DebugInfo {
    /// `root` is where the target's file system can be seen, if it may differ from ours.
    pub fn find(binary: Arc<Binary>, root: Option<&Path>, search: &DebugSearch) -> Self {
        let mut finder = Finder::new(binary.path(), root, search);
        let file = finder.debug_file(&binary);
        let supplement = file.has_lines().then(|| finder.supplement(&file)).flatten();
        let notices = Mutex::new(finder.take_notices());
        let units = file.has_lines().then(|| Units::new(&file, supplement, finder));
        Self { binary, file, units, symbols: OnceLock::new(), notices }
    }

    pub fn binary(&self) -> &Arc<Binary> {
        &self.binary
    }

    pub fn has_lines(&self) -> bool {
        self.units.is_some()
    }

    /// What could not be found or read. Reading rows and locating addresses can add to it.
    pub fn notices(&self) -> Vec<Notice> {
        let mut notices = self.notices.lock().map(|notices| notices.clone()).unwrap_or_default();
        notices.extend(self.binary.patch_notice());
        notices.extend(self.units.iter().flat_map(Units::notices));
        for (path, contents) in
            [(self.binary.path(), &self.binary.contents), (&self.file.path, &self.file.contents)]
        {
            let (event, remedy) = match contents.failure() {
                None => continue,
                Some(Failure::Changed) => (
                    "changed",
                    "record again, and replace files by renaming, not by writing over them",
                ),
                Some(Failure::Gone) => {
                    ("was deleted or unmounted", "keep it in place until the recording ends")
                }
            };
            let path = path.display();
            let problem = format!("{path} {event} while in use, so results for it are incomplete");
            notices.insert(Notice::new(problem, remedy));
        }
        notices.into_iter().collect()
    }

    /// What to tell a user who wants the lines of this binary, if it has none.
    pub fn missing_lines(&self) -> Option<Notice> {
        let remedy = match self.binary.id() {
            ModuleId::Build(_) => format!(
                "build it {WITH_DEBUG_INFO}, install its debug package, pass --debug-dir, or add \
                 a server that has it to DEBUGINFOD_URLS"
            ),
            ModuleId::Content(_) => format!("build it {WITH_DEBUG_INFO}, and do not strip it"),
        };
        let problem = format!("{} has no debug info, so no lines", self.binary.path().display());
        (!self.has_lines()).then(|| Notice::new(problem, remedy))
    }

    pub fn symbols(&self) -> &Symbols {
        let separate = self.symbols.get_or_init(|| {
            let is_separate = !Arc::ptr_eq(&self.file.contents, &self.binary.contents);
            let symbols = is_separate.then(|| Symbols::read(&self.file.elf(), &self.binary))?;
            (symbols.all().len() > self.binary.symbols().all().len()).then_some(symbols)
        });
        separate.as_ref().unwrap_or_else(|| self.binary.symbols())
    }

    /// Names an address by the best symbols, without reading DWARF.
    pub fn locate(&self, address: ElfAddress) -> Location<String> {
        Location {
            function: self.binary.name(self.symbols(), address),
            declared: None,
            source: None,
        }
    }

    pub fn debug_frame(&self) -> Option<Vec<u8>> {
        frames::debug_frame(&self.file.elf()).or_else(|| self.binary.debug_frame())
    }

    /// Reads every line table, in parallel.
    pub fn rows(&self) -> Rows {
        self.units().map(|units| dwarf::rows(units, self)).unwrap_or_default()
    }

    /// Where the functions whose names are `wanted` were inlined, by name. Reads all of the DWARF.
    pub fn inlined(
        &self,
        wanted: &(dyn Fn(&str) -> bool + Sync),
    ) -> BTreeMap<String, Vec<Inlined>> {
        self.units().map(|units| dwarf::inlined(units, self, wanted)).unwrap_or_default()
    }

    pub(super) fn units(&self) -> Option<&Units> {
        self.units.as_ref()
    }

    /// Notes that the linker made this many functions share their code with others.
    pub(super) fn note_folding(&self, functions: usize) {
        if let Ok(mut notices) = self.notices.lock() {
            notices.insert(Notice::new(
                format!(
                    "the linker folded identical functions of {} into one, so the lines of \
                     {functions} functions are left out: nothing tells which of them ran",
                    self.binary.path().display()
                ),
                "link it with --icf=none",
            ));
        }
    }

    /// Notes that a part of the DWARF could not be read, and what is lost by that.
    pub(super) fn note_damage(&self, loss: &str) {
        // A file that changed has a notice of its own.
        if let (false, Ok(mut notices)) =
            (self.file.contents.failure().is_some(), self.notices.lock())
        {
            notices.insert(Notice::new(
                format!("the debug info in {} is damaged: {loss}", self.file.path.display()),
                "reinstall or rebuild it",
            ));
        }
    }
}
