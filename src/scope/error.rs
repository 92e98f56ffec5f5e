//! Why a scope is of no use.

use super::origin;
use super::{Scope, Systems, list};
use crate::recording::Module;
use crate::text::notice::{Notice, WITH_DEBUG_INFO};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{option}: {source}")]
    Glob { option: &'static str, source: globset::Error },
    #[error("--module {patterns} matches no loaded module; the modules are {loaded}")]
    NoModule { patterns: String, loaded: String },
    #[error(
        "the code of {modules} is not in the recording and could not be read from disk; put the \
         same build back at its path, or record again with this scope"
    )]
    NoTable { modules: String },
    #[error(
        "{modules} has no line tables of its own, so {option} can match nothing; build \
         {WITH_DEBUG_INFO}, or name the directory of its debug file with --debug-dir"
    )]
    NoLines { option: &'static str, modules: String },
    #[error(
        "--include and --exclude leave no source file of {modules}; its sources include {sources}"
    )]
    NoFile { modules: String, sources: String },
    #[error(
        "--function {patterns} matches no function of {modules}; try a wider glob such as \
         '*name*', or name another module with --module"
    )]
    NoFunction { patterns: String, modules: String },
    #[error("{0}")]
    PatchDisagrees(Notice),
    #[error(
        "the patch touches no code in {modules}: the lines that it adds or changes compile to no \
         instruction; check that the binary was built with the patch applied"
    )]
    PatchWithoutCode { modules: String },
    #[error("the scope options together leave no code of {modules}; drop or widen one of them")]
    Nothing { modules: String },
}

/// Finds the first option that leaves nothing.
pub fn explain(scope: &Scope, all: &[Module]) -> Error {
    let choice = &scope.choice;
    let wanted = all.iter().zip(scope.apply(all)).filter(|(_, applied)| applied.wanted);
    let wanted: Vec<&Module> = wanted.map(|(module, _)| module).collect();
    if wanted.is_empty() && !choice.modules.is_empty() {
        let mut loaded: Vec<&Module> = all.iter().collect();
        let systems = Systems::of(all);
        loaded.sort_by_key(|module| systems.owns(module));
        let loaded = list(loaded.into_iter().map(Module::name));
        return Error::NoModule { patterns: list(&choice.modules), loaded };
    }
    let modules = list(wanted.iter().map(|module| module.name()));
    let tables = || wanted.iter().filter_map(|module| Some((*module, module.table.as_deref()?)));
    let files = || tables().flat_map(|(_, table)| &table.files);
    let names_files = !choice.include.is_empty() || !choice.exclude.is_empty();
    if tables().next().is_none() && !wanted.is_empty() {
        Error::NoTable { modules }
    } else if !choice.functions.is_empty()
        && tables().all(|(module, table)| scope.named_blocks(module, table).is_clear())
    {
        Error::NoFunction { patterns: list(&choice.functions), modules }
    } else if tables().all(|(_, table)| origin::has_only_toolchain_lines(table))
        && (choice.patch.is_some() || !choice.include.is_empty())
    {
        let option = if choice.patch.is_some() { "--patch" } else { "--include" };
        Error::NoLines { option, modules }
    } else if let Some(objection) =
        scope.review(all).and_then(|mut it| it.objections.drain(..).next())
    {
        Error::PatchDisagrees(objection)
    } else if names_files && !files().any(|path| scope.names_file(path)) {
        let sources = tables().flat_map(|(_, table)| origin::of_sources(table).zip(&table.files));
        let mut sources: Vec<_> = sources.collect();
        sources.sort_unstable();
        Error::NoFile { modules, sources: list(sources.into_iter().map(|(_, path)| path)) }
    } else if choice.patch.is_some() && choice.functions.is_empty() {
        Error::PatchWithoutCode { modules }
    } else {
        Error::Nothing { modules }
    }
}
