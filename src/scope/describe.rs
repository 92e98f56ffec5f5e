//! Says in words what the scope is, and why.

use super::origin::{self, Origin};
use super::{Applied, Scope, Selection, Systems, list};
use crate::recording::Module;
use crate::text::figures::{counted, percent};

impl Scope {
    /// A few sentences for a summary. `applied` is what `apply` made of `modules`.
    pub fn describe(&self, modules: &[Module], applied: &[Applied]) -> String {
        let review = self.review(modules).unwrap_or_default();
        let mut text = match review.nothing_to_cover {
            Some(why) => format!("Scope: nothing, as {why}."),
            None => self.describe_modules(modules, applied),
        };
        for objection in review.objections {
            text += &format!(" But {objection}.");
        }
        text
    }

    fn describe_modules(&self, modules: &[Module], applied: &[Applied]) -> String {
        let all = || modules.iter().zip(applied);
        let counting: Vec<(&Module, &Selection)> =
            all().filter_map(|(module, it)| Some((module, it.selection.as_ref()?))).collect();
        if counting.is_empty() {
            return "Scope: no code has been analysed.".into();
        }
        let names = list(counting.iter().map(|(module, _)| module.name()));
        let options = self.options();
        let mut text = if !options.is_empty() {
            format!("Scope: {names}, as chosen by {}.", options.join(" "))
        } else if counting.iter().all(|(module, _)| module.is_program) {
            let programs = if counting.len() == 1 { "program" } else { "programs" };
            format!("Scope: {names}, the main {programs}.")
        } else {
            format!("Scope: {names}, as the main program and libraries that are not the system's.")
        };
        if options.is_empty() {
            let systems = Systems::of(modules);
            let (system, other): (Vec<_>, Vec<_>) = all()
                .filter(|(module, it)| it.selection.is_none() && !module.path.starts_with('['))
                .map(|(module, _)| module)
                .filter(|module| module.table.is_some() || systems.owns(module))
                .partition(|module| systems.owns(module));
            text += &left_out(&system, &other, foreign_sources(&counting));
        }
        text + &without_lines(modules, applied)
    }

    fn options(&self) -> Vec<String> {
        let choice = &self.choice;
        let lists = [
            ("--module", &choice.modules),
            ("--include", &choice.include),
            ("--exclude", &choice.exclude),
            ("--function", &choice.functions),
        ];
        let given = lists.into_iter().flat_map(|(option, patterns)| {
            patterns.iter().map(move |pattern| format!("{option} '{pattern}'"))
        });
        given.chain(choice.patch.as_ref().map(|_| "--patch".into())).collect()
    }
}

/// How many source files of toolchains and packages do not count.
fn foreign_sources(counting: &[(&Module, &Selection)]) -> usize {
    let mut paths = std::collections::BTreeSet::new();
    for (module, selection) in counting {
        let Some(table) = &module.table else { continue };
        for (index, origin) in origin::of_sources(table).enumerate() {
            if origin != Origin::Own && !selection.files[index] {
                paths.insert(&table.files[index]);
            }
        }
    }
    paths.len()
}

fn left_out(system: &[&Module], other: &[&Module], sources: usize) -> String {
    let mut parts = Vec::new();
    if !system.is_empty() {
        parts.push(format!("{} (--module)", counted(system.len() as u64, "system module")));
    }
    if !other.is_empty() {
        let names = list(other.iter().map(|module| module.name()));
        parts.push(format!("{names}, with no lines of your own (--module)"));
    }
    if sources > 0 {
        let files = counted(sources as u64, "source file");
        parts.push(format!("{files} of toolchains and packages (--include)"));
    }
    if parts.is_empty() { String::new() } else { format!(" Left out: {}.", parts.join("; ")) }
}

/// Whether lines describe most of the code in scope. If not, a headline counts blocks.
pub fn is_measured_in_lines(modules: &[Module], applied: &[Applied]) -> bool {
    lineless_share(modules, applied) <= 0.5
}

/// The share of the blocks in scope that have no line.
fn lineless_share(modules: &[Module], applied: &[Applied]) -> f64 {
    let (mut lineless, mut blocks) = (0, 0);
    for (module, applied) in modules.iter().zip(applied) {
        let (Some(table), Some(selection)) = (&module.table, &applied.selection) else { continue };
        lineless += selection.lineless(table);
        blocks += selection.blocks.count_ones(..);
    }
    if blocks == 0 { 1.0 } else { lineless as f64 / blocks as f64 }
}

fn without_lines(modules: &[Module], applied: &[Applied]) -> String {
    if is_measured_in_lines(modules, applied) {
        return String::new();
    }
    let part = match lineless_share(modules, applied) {
        1.0 => "It".into(),
        share => format!("{} of it", percent(share)),
    };
    format!(" {part} has no source lines, so blocks are the measure.")
}
