//! Which code counts toward coverage and gets probes. Hotspots always cover the whole process.

mod defaults;
mod error;
pub mod patch;
mod patterns;
mod select;
#[cfg(test)]
mod tests;

pub use defaults::is_system_module;
pub use error::Error;
pub use select::Selection;

use crate::recording::{Choice, Module};
use defaults::Role;
use patterns::Patterns;
use select::Sources;

#[derive(Clone, Debug, Default)]
pub struct Scope {
    choice: Choice,
    modules: Patterns,
    include: Patterns,
    exclude: Patterns,
    functions: Patterns,
}

impl Scope {
    pub fn new(choice: &Choice) -> Result<Self, Error> {
        Ok(Self {
            choice: choice.clone(),
            modules: Patterns::paths("--module", &choice.modules)?,
            include: Patterns::paths("--include", &choice.include)?,
            exclude: Patterns::paths("--exclude", &choice.exclude)?,
            functions: Patterns::functions(&choice.functions)?,
        })
    }

    pub fn choice(&self) -> &Choice {
        &self.choice
    }

    /// Whether the module is in scope whatever else is loaded. `wanted` adds the fallback.
    fn wants_module(&self, module: &Module) -> bool {
        if self.modules.is_empty() {
            return !defaults::is_system_module(&module.path);
        }
        // A pattern with a slash is meant for the path.
        let by_path = self.choice.modules.iter().any(|pattern| pattern.contains('/'));
        self.modules.matches(module.name()) || by_path && self.modules.matches(&module.path)
    }

    /// Whether `--function` names it. False for every name if that option was not given.
    pub fn wants_function(&self, name: &str) -> bool {
        self.functions.matches_function(name)
    }

    /// For each module, whether it needs a table. The answer can change when a table arrives.
    pub fn wanted(&self, modules: &[Module]) -> Vec<bool> {
        let fallback = self.fallback(modules, &self.select_wanted(modules));
        (modules.iter().enumerate())
            .map(|(index, module)| self.wants_module(module) || fallback.contains(&index))
            .collect()
    }

    /// The code in scope of each module, or `None` if it has none or has no table yet.
    pub fn select_all(&self, modules: &[Module]) -> Vec<Option<Selection>> {
        let mut selections = self.select_wanted(modules);
        for index in self.fallback(modules, &selections) {
            selections[index] = self.select_any(&modules[index], Sources::All);
        }
        selections
    }

    /// Says why, if the scope matches no code in these modules.
    pub fn check(&self, modules: &[Module]) -> Result<(), Error> {
        if self.choice == Choice::default() || self.select_all(modules).iter().any(Option::is_some)
        {
            return Ok(());
        }
        Err(error::explain(self, modules))
    }

    fn select_wanted(&self, modules: &[Module]) -> Vec<Option<Selection>> {
        let select = |module| {
            let own = self.select_any(module, Sources::Own);
            // A module that the user named counts even if all its sources are a package's.
            own.or_else(|| {
                (!self.modules.is_empty()).then(|| self.select_any(module, Sources::All))?
            })
        };
        modules.iter().map(|module| self.wants_module(module).then(|| select(module))?).collect()
    }

    fn select_any(&self, module: &Module, sources: Sources) -> Option<Selection> {
        let selection = self.select(module, module.table.as_deref()?, sources);
        (!selection.blocks.is_clear()).then_some(selection)
    }

    /// The main executables, once it is clear that the default choice of modules leaves nothing.
    fn fallback(&self, modules: &[Module], selections: &[Option<Selection>]) -> Vec<usize> {
        let pending = |module: &Module| module.table.is_none() && self.wants_module(module);
        if !self.modules.is_empty()
            || selections.iter().any(Option::is_some)
            || modules.iter().any(pending)
        {
            return Vec::new();
        }
        let programs = || (0..modules.len()).filter(|&index| modules[index].is_program);
        let role = |index: usize| defaults::role(&modules[index]);
        let Some(first) = programs().rev().max_by_key(|&index| role(index)) else {
            return Vec::new();
        };
        // The rest of a toolchain would keep the program that it builds waiting for its table.
        let is_main = |&index: &usize| match role(first) {
            Role::Wrapper | Role::BuildTool => modules[index].name() == modules[first].name(),
            best => role(index) == best,
        };
        programs().filter(is_main).collect()
    }
}
