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

pub struct Applied {
    /// The module needs a table.
    pub wanted: bool,
    /// Its code in scope, unless it has none or has no table yet.
    pub selection: Option<Selection>,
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

    /// Whether it is a few functions or a patch.
    pub fn is_narrow(&self) -> bool {
        !self.functions.is_empty() || self.choice.patch.is_some()
    }

    /// Whether the module is in scope whatever else is loaded. `apply` adds the fallback.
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

    /// What the scope makes of each module. That can change when a table arrives.
    pub fn apply(&self, modules: &[Module]) -> Vec<Applied> {
        let mut all: Vec<_> = modules.iter().map(|module| self.apply_alone(module)).collect();
        for index in self.fallback(modules, &all) {
            let selection = self.select_any(&modules[index], Sources::All);
            all[index] = Applied { wanted: true, selection };
        }
        all
    }

    /// Says why, if the scope matches no code in these modules.
    pub fn check(&self, modules: &[Module]) -> Result<(), Error> {
        if self.choice == Choice::default() || has_code(&self.apply(modules)) {
            return Ok(());
        }
        Err(error::explain(self, modules))
    }

    fn apply_alone(&self, module: &Module) -> Applied {
        let wanted = self.wants_module(module);
        // A module that the user named counts even if all its sources are a package's.
        let whole = || (!self.modules.is_empty()).then(|| self.select_any(module, Sources::All))?;
        let selection = wanted.then(|| self.select_any(module, Sources::Own).or_else(whole));
        Applied { wanted, selection: selection.flatten() }
    }

    fn select_any(&self, module: &Module, sources: Sources) -> Option<Selection> {
        let selection = self.select(module, module.table.as_deref()?, sources);
        (!selection.blocks.is_clear()).then_some(selection)
    }

    /// The main executables, once it is clear that the default choice of modules leaves nothing.
    fn fallback(&self, modules: &[Module], alone: &[Applied]) -> Vec<usize> {
        let pending = |module: &Module| module.table.is_none() && self.wants_module(module);
        if !self.modules.is_empty() || has_code(alone) || modules.iter().any(pending) {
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

fn has_code(modules: &[Applied]) -> bool {
    modules.iter().any(|module| module.selection.is_some())
}
