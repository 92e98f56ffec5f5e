//! Which code counts toward coverage and gets probes. Hotspots always cover the whole process.

mod describe;
mod error;
mod origin;
pub mod patch;
mod patterns;
mod select;
mod system;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, PoisonError};

pub use describe::is_measured_in_lines;
pub use error::Error;
pub use origin::has_only_toolchain_lines;
pub use select::Selection;
pub use system::{Systems, is_installed_library, is_system_module};

use crate::binary::ModuleId;
use crate::cfg::{Block, Table};
use crate::recording::{Choice, Module};
use crate::source::Sources;
use origin::Origin;
use patch::{Placement, Review};
pub use patterns::Patterns;
use select::{Context, Reach};
use system::Role;

#[derive(Clone, Debug, Default)]
pub struct Scope {
    choice: Choice,
    modules: Patterns,
    /// One for each pattern of `Choice::include`.
    include: Vec<Patterns>,
    exclude: Patterns,
    functions: Patterns,
    sources: Sources,
    /// Placing a patch reads source files, so it is done again only when the modules change.
    placed: Arc<Mutex<(Vec<ModuleId>, Arc<Placement>)>>,
}

#[derive(Default)]
pub struct Applied {
    /// The module needs a table.
    pub wanted: bool,
    /// Its code in scope, unless it has none or has no table yet.
    pub selection: Option<Selection>,
}

impl Scope {
    pub fn new(choice: &Choice) -> Result<Self, Error> {
        let include = choice.include.chunks(1).map(|one| Patterns::paths("--include", one));
        Ok(Self {
            choice: choice.clone(),
            modules: Patterns::paths("--module", &choice.modules)?,
            include: include.collect::<Result<_, _>>()?,
            exclude: Patterns::paths("--exclude", &choice.exclude)?,
            functions: Patterns::functions(&choice.functions)?,
            ..Self::default()
        })
    }

    /// Says where the sources are on this machine, with which a patch is compared.
    pub fn with_sources(self, sources: Sources) -> Self {
        Self { sources, placed: Arc::default(), ..self }
    }

    pub fn choice(&self) -> &Choice {
        &self.choice
    }

    /// Whether it is a few functions or a patch.
    pub fn is_narrow(&self) -> bool {
        !self.functions.is_empty() || self.choice.patch.is_some()
    }

    /// Whether `--function` names it. False for every name if that option was not given.
    pub fn wants_function(&self, name: &str) -> bool {
        self.functions.matches_function(name)
    }

    /// What the scope makes of each module. That can change when a table arrives.
    pub fn apply(&self, modules: &[Module]) -> Vec<Applied> {
        let wanted = self.wanted(modules);
        let placement = self.placement(modules, &wanted);
        let include_reach = self.include_reach(modules);
        let context = Context { placement: placement.as_deref(), include_reach };
        let select = |module: &Module, origin| {
            let table = module.table.as_deref()?;
            let reach = Reach { origin, lineless: self.counts_lineless(module, table, origin) };
            Some(self.select(module, table, reach, &context)).filter(|it| !it.blocks.is_clear())
        };
        let apply = |(module, &wanted): (&Module, &bool)| {
            if !wanted {
                return Applied::default();
            }
            // A module that the user named counts even if all its sources are a package's.
            let whole = || select(module, Origin::Toolchain).filter(|_| !self.modules.is_empty());
            Applied { wanted, selection: select(module, Origin::Own).or_else(whole) }
        };
        let mut all: Vec<_> = modules.iter().zip(&wanted).map(apply).collect();

        // So does the main program, as after `cargo install`.
        let programs = || (0..modules.len()).filter(|&at| wanted[at] && modules[at].is_program);
        let is_empty = |at: usize| modules[at].table.is_some() && all[at].selection.is_none();
        if self.modules.is_empty() && programs().all(is_empty) {
            for at in programs().filter(|&at| self.is_narrow() || !has_own_main(&modules[at])) {
                let select = |origin| select(&modules[at], origin);
                all[at].selection = select(Origin::Package).or_else(|| select(Origin::Toolchain));
            }
        }
        all
    }

    /// Says why, if the scope matches no code in these modules though it should.
    pub fn check(&self, modules: &[Module]) -> Result<(), Error> {
        if self.choice == Choice::default()
            || self.apply(modules).iter().any(|module| module.selection.is_some())
            || self.review(modules).is_some_and(|review| review.nothing_to_cover.is_some())
        {
            return Ok(());
        }
        Err(error::explain(self, modules))
    }

    /// How the patch and the build agree. `None` without a patch.
    pub fn review(&self, modules: &[Module]) -> Option<Review> {
        let wanted = self.wanted(modules);
        let placement = self.placement(modules, &wanted)?;
        Some(Review::new(self, &placement, &with_tables(modules, &wanted)))
    }

    /// For each module, whether it may have code in scope.
    fn wanted(&self, modules: &[Module]) -> Vec<bool> {
        if !self.modules.is_empty() {
            // A pattern with a slash is meant for the path.
            let by_path = self.choice.modules.iter().any(|pattern| pattern.contains('/'));
            let is_named = |module: &Module| {
                self.modules.matches(module.name()) || by_path && self.modules.matches(&module.path)
            };
            return modules.iter().map(is_named).collect();
        }
        let systems = Systems::of(modules);
        let programs = modules.iter().filter(|module| module.is_program);
        let likeliest = programs.rev().max_by_key(|program| systems.role(program));
        let is_main = |program: &Module| {
            likeliest.is_some_and(|first| match systems.role(first) {
                // The rest of a toolchain would keep the program that it builds waiting for its table.
                Role::Wrapper | Role::BuildTool => program.name() == first.name(),
                best => systems.role(program) == best,
            })
        };
        let is_wanted =
            |module: &Module| !systems.owns(module) || module.is_program && is_main(module);
        modules.iter().map(is_wanted).collect()
    }

    /// Code without lines is taken for a library that was linked in, where the module's own code
    /// has lines. Otherwise it is the module's own, whatever few lines came with the toolchain.
    fn counts_lineless(&self, module: &Module, table: &Table, furthest: Origin) -> bool {
        if self.modules.is_empty() && is_installed_library(module) && !self.is_narrow() {
            return false;
        }
        if furthest == Origin::Toolchain || table.lines.is_empty() {
            return true;
        }
        let origins: Vec<Origin> = origin::of_sources(table).collect();
        if origin::files_with_main(table).any(|file| origins[file.index()] != Origin::Toolchain) {
            return false;
        }
        let is_described = |block: &&Block| {
            block.line.is_some_and(|line| origins[table[line].file.index()] != Origin::Toolchain)
        };
        let described = table.blocks.iter().filter(is_described).count();
        let lineless = (0..table.blocks.len()).filter(|&at| select::is_lineless(table, at)).count();
        lineless > described && (module.is_program || described == 0)
    }

    fn placement(&self, modules: &[Module], wanted: &[bool]) -> Option<Arc<Placement>> {
        self.choice.patch.as_ref()?;
        let modules = with_tables(modules, wanted);
        let ids: Vec<ModuleId> = modules.iter().map(|module| module.id.clone()).collect();
        let mut placed = self.placed.lock().unwrap_or_else(PoisonError::into_inner);
        if placed.0 != ids {
            *placed = (ids, Arc::new(Placement::find(&self.choice, &modules, &self.sources)));
        }
        Some(placed.1.clone())
    }
}

fn with_tables<'a>(modules: &'a [Module], wanted: &[bool]) -> Vec<&'a Module> {
    let wanted = modules.iter().zip(wanted).filter(|(_, wanted)| **wanted);
    wanted.map(|(module, _)| module).filter(|module| module.table.is_some()).collect()
}

/// Whether the program starts in a source of the user's.
fn has_own_main(program: &Module) -> bool {
    program.table.as_deref().is_some_and(|table| {
        let origins: Vec<Origin> = origin::of_sources(table).collect();
        origin::files_with_main(table).any(|file| origins[file.index()] == Origin::Own)
    })
}

/// The first few names, for a message.
fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 6;
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| item.as_ref().into()).collect();
    match items.count() {
        0 if shown.is_empty() => "the target".into(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
