//! Why a scope is of no use.

use super::select::{Sources, files_named};
use super::{Scope, defaults};
use crate::recording::Module;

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
        "{modules} has no line tables, so {option} can match nothing; build with -g, or name \
         the directory of its debug file with --debug-dir"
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
    #[error(
        "the patch touches no code in {modules}: none of its files ({files}) is a source of that \
         build; if they belong to another module, name it with --module"
    )]
    PatchElsewhere { modules: String, files: String },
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
        loaded.sort_by_key(|module| defaults::is_system_module(&module.path));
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
    } else if files().next().is_none() && (choice.patch.is_some() || !choice.include.is_empty()) {
        let option = if choice.patch.is_some() { "--patch" } else { "--include" };
        Error::NoLines { option, modules }
    } else if names_files && !files().any(|path| scope.wants_file(path, Sources::All)) {
        let mut sources: Vec<&String> = files().collect();
        sources.sort_by_key(|path| defaults::is_system_source(path));
        Error::NoFile { modules, sources: list(sources) }
    } else if let Some(patch) = choice.patch.as_ref().filter(|_| choice.functions.is_empty()) {
        let is_source = |path| {
            tables().any(|(_, table)| {
                files_named(table, path)
                    .iter()
                    .any(|&id| scope.wants_file(&table[id], Sources::All))
            })
        };
        if patch.is_empty() || patch.iter().any(|(path, _)| is_source(path)) {
            return Error::PatchWithoutCode { modules };
        }
        Error::PatchElsewhere { modules, files: list(patch.iter().map(|(path, _)| path)) }
    } else {
        Error::Nothing { modules }
    }
}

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
