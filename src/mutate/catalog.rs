//! The binaries that the command runs, each read once, with the mutants in them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustc_hash::FxHashMap;

use super::listing::{Lister, Patch};
use super::optimisation::optimised_files;
use super::syntax::{Language, Syntax, is_test_file, is_test_function};
use super::{Error, Mutant};
use crate::arch::address::ElfAddress;
use crate::binary::{Binary, DebugInfo, DebugSearch, Locator};
use crate::cfg::{self, FileId, Function};
use crate::os::path_text;
use crate::recording::Module;
use crate::scope::{self, Scope, Selection};
use crate::source::{Source, Sources};
use crate::text::figures::counted;
use crate::text::notice::Notice;
use crate::trap::tracer::hooks::{self, Event};

/// Programs that judge each process they start by its exit status alone. A shell or `make` may
/// compare its output, or need it for a later step.
const TEST_RUNNERS: [&str; 2] = ["cargo", "cargo-nextest"];

/// An executable or library.
pub struct Image {
    pub binary: Arc<Binary>,
    pub patches: FxHashMap<Mutant, Patch>,
    /// In a dynamic loader: what it calls when libraries change, and a return instruction.
    pub notifier: Option<(ElfAddress, ElfAddress)>,
}

pub struct Catalog {
    scope: Scope,
    sources: Sources,
    search: DebugSearch,
    /// `None` for a file that is never changed in memory.
    images: FxHashMap<(PathBuf, SystemTime), Option<Arc<Image>>>,
    /// Those that may have code in scope.
    modules: Vec<Module>,
    /// The others, which are named if `--module` matches none.
    unwanted: Vec<Module>,
    /// `None` for a file that is not mutated.
    files: BTreeMap<String, Option<Syntax>>,
    optimised_files: BTreeSet<String>,
    /// Why each source in scope that could not be read is not mutated.
    unread: BTreeSet<Notice>,
    notices: BTreeSet<Notice>,
}

impl Catalog {
    pub fn new(scope: Scope, sources: Sources, search: DebugSearch) -> Self {
        Self {
            scope: scope.with_sources(sources.clone()),
            sources,
            search,
            images: FxHashMap::default(),
            modules: Vec::new(),
            unwanted: Vec::new(),
            files: BTreeMap::new(),
            optimised_files: BTreeSet::new(),
            unread: BTreeSet::new(),
            notices: BTreeSet::new(),
        }
    }

    pub fn image(&mut self, path: &Path) -> Option<Arc<Image>> {
        let key = (path.to_owned(), fs::metadata(path).ok()?.modified().ok()?);
        if !self.images.contains_key(&key) {
            let image = self.read(path).map(Arc::new);
            self.images.insert(key.clone(), image);
        }
        self.images[&key].clone()
    }

    pub fn note_writable(&mut self, path: &Path) {
        self.notices.insert(Notice::new(
            format!("{} is not mutated where the tests map it for writing", path.display()),
            "open it read-only, so that a mutant cannot get into the file",
        ));
    }

    /// Those of all images so far.
    pub fn mutants(&self) -> BTreeSet<Mutant> {
        self.images.values().flatten().flat_map(|image| image.patches.keys().cloned()).collect()
    }

    /// Forgets programs that the tests built and deleted again, as rustdoc does in every run.
    pub fn forget_deleted(&mut self) {
        self.images.retain(|(path, _), _| path.exists());
        for modules in [&mut self.modules, &mut self.unwanted] {
            modules.retain(|module| path_text::decode(&module.path).exists());
        }
    }

    pub fn notices(&self) -> Vec<Notice> {
        let optimised = self.optimised_files.first().map(|example| {
            let files = counted(self.optimised_files.len() as u64, "file");
            Notice::new(
                format!("only calls are dropped in {files} of optimised code, such as {example}"),
                "build the tests with -O0, or in Cargo's dev profile, to get every kind of mutant",
            )
        });
        self.notices.union(&self.unread).cloned().chain(optimised).collect()
    }

    /// The reasons why the score does not speak for all the code in scope.
    pub fn objections(&self) -> Vec<Notice> {
        match self.scope.review(&self.modules).unwrap_or_default() {
            review if review.nothing_to_cover.is_some() => Vec::new(),
            review if review.objections.is_empty() => self.unread.iter().cloned().collect(),
            review => review.objections,
        }
    }

    /// Why there are no mutants. It is no error if a patch only changes code that has none.
    pub fn explain_emptiness(&self) -> Result<(), Error> {
        let choice = self.scope.choice();
        if self.modules.is_empty() && !choice.modules.is_empty() {
            self.scope.check(&self.unwanted)?;
        }
        if self.scope.review(&self.modules).is_some_and(|it| it.nothing_to_cover.is_some()) {
            return Ok(());
        }
        if choice.patch.is_none() || self.files.is_empty() {
            let has_lines = self.modules.iter().any(|module| module.has_lines == Some(true));
            if has_lines || self.modules.is_empty() {
                self.scope.check(&self.modules)?;
            }
        }
        let is_searched =
            !self.files.is_empty() && self.unread.is_empty() && self.optimised_files.is_empty();
        if choice.patch.is_some() && is_searched {
            return Ok(());
        }
        Err(self.notices().into_iter().next().map_or(Error::NoCode, Error::NoMutants))
    }

    pub fn into_files(self) -> BTreeMap<String, Syntax> {
        self.files.into_iter().filter_map(|(path, syntax)| Some((path, syntax?))).collect()
    }

    fn read(&mut self, path: &Path) -> Option<Image> {
        let binary = Arc::new(Binary::at(path)?);
        let name = path_text::encode(path.as_os_str().as_encoded_bytes());
        let mut module = Module::new(binary.id().clone(), name, binary.image());
        module.modified = binary.modified();
        let is_wanted = self.scope.apply(std::slice::from_ref(&module))[0].wanted
            && !(is_test_runner(path) && self.scope.choice().modules.is_empty());
        let notifier =
            hooks::find(&binary, is_wanted).into_iter().find_map(|hook| match hook.event {
                Event::LibrariesChanged { returns_at } => Some((hook.edit.address, returns_at)),
                _ => None,
            });
        let patches = if is_wanted {
            self.list(&binary, module)
        } else {
            self.unwanted.push(module);
            FxHashMap::default()
        };
        (notifier.is_some() || !patches.is_empty()).then_some(Image { binary, patches, notifier })
    }

    fn list(&mut self, binary: &Arc<Binary>, mut module: Module) -> FxHashMap<Mutant, Patch> {
        let debug = Arc::new(DebugInfo::find(binary.clone(), None, &self.search));
        let table = Arc::new(cfg::build(&debug));
        let has_lines = debug.has_lines() && !scope::has_only_toolchain_lines(&table);
        if !has_lines {
            let problem = format!("{} has no debug info for its own code", module.path);
            let remedy = "build it with -g (Cargo: debug = true), and do not strip it";
            self.notices.insert(Notice::new(problem, remedy));
        }
        (module.table, module.has_lines) = (Some(table.clone()), Some(has_lines));
        let selection = select(&self.scope, &module);
        let files: BTreeSet<FileId> =
            selection.lines.ones().map(|it| table.lines[it].file).collect();
        for path in files.iter().map(|&file| &table[file]) {
            if !self.files.contains_key(path) {
                let syntax = self.parse(path, &module);
                self.files.insert(path.clone(), syntax);
            }
        }

        let syntax = |file: FileId| Some((file, self.files[&table[file]].as_ref()?));
        let files = FxHashMap::from_iter(files.into_iter().filter_map(syntax));
        let own_code = || select(&Scope::default(), &module);
        let optimised = optimised_files(binary, &table, &files.keys().copied().collect(), own_code);
        self.optimised_files.extend(optimised.iter().map(|&file| table[file].clone()));
        self.modules.push(module);
        self.notices.extend(debug.notices());

        let locator = Locator::new(debug);
        let lister =
            Lister { binary, table: &table, selection: &selection, files, optimised, locator };
        let is_mutated = |function: &&Function| {
            !is_test_function(&function.name) || self.scope.wants_function(&function.name)
        };
        let functions = Vec::from_iter(selection.functions.ones().map(|it| &table.functions[it]));
        lister.list(functions.iter().copied().filter(is_mutated))
    }

    fn parse(&mut self, path: &str, module: &Module) -> Option<Syntax> {
        let names_functions = !self.scope.choice().functions.is_empty();
        if !names_functions && is_test_file(&self.within_project(path)) {
            return None;
        }
        let language = Language::of(path)?;
        let notice = match self.sources.read(path, module) {
            Source::Found(listing) => return Some(Syntax::new(language, listing)),
            Source::Changed(_) => Notice::new(
                format!("{path} is not mutated, as it has changed since the build"),
                "build the tests again",
            ),
            Source::Missing(error) => {
                Notice::new("a source file is not mutated", error.to_string())
            }
        };
        self.unread.insert(notice);
        None
    }

    /// Leaves out the directories that the path shares with the current one, whose names say
    /// nothing about the file.
    fn within_project(&self, path: &str) -> String {
        let (path, current) =
            (self.sources.resolve(path), std::env::current_dir().unwrap_or_default());
        let shared = path.iter().zip(&current).take_while(|(one, other)| one == other).count();
        PathBuf::from_iter(path.iter().skip(shared)).to_string_lossy().into_owned()
    }
}

pub fn is_test_runner(program: &Path) -> bool {
    program.file_name().is_some_and(|name| TEST_RUNNERS.iter().any(|it| name == *it))
}

fn select(scope: &Scope, module: &Module) -> Selection {
    scope.apply(std::slice::from_ref(module)).swap_remove(0).selection.unwrap_or_default()
}
