//! Whether the code that a process has loaded can be unwound and traced to source.

use std::sync::Arc;

use super::{Finding, Verdict};
use crate::binary::{DebugInfo, DebugSearch};
use crate::capture::Event;
use crate::os::process;
use crate::scope::is_system_module;
use crate::space::{Loaded, Spaces};
use crate::text::notice::Notice;

/// The program and the user's own libraries, which are what coverage counts by default.
pub fn examine(pid: i32, search: &DebugSearch) -> Vec<Finding> {
    let mut spaces = Spaces::default();
    let mappings = process::mappings(pid).into_iter();
    let indexes: Vec<_> =
        mappings.filter_map(|mapping| spaces.apply(&Event::Mapped { pid, mapping })).collect();
    let modules = indexes.into_iter().map(|index| spaces.module(index));
    let unreadable = spaces.notices().into_iter().map(Verdict::Limited);
    modules
        .filter(|module| module.is_program || !is_system_module(&module.path))
        .flat_map(|module| examine_module(module, search))
        .chain(unreadable.map(|verdict| Finding { topic: "code", verdict }))
        .collect()
}

fn examine_module(module: &Loaded, search: &DebugSearch) -> Vec<Finding> {
    let debug = DebugInfo::find(Arc::clone(&module.binary), module.root.as_deref(), search);
    let has_lines = || Verdict::Works(format!("{} has lines", module.path));
    let lines = debug.missing_lines().map_or_else(has_lines, Verdict::Limited);
    let verdicts = [lines].into_iter().chain(debug.notices().into_iter().map(Verdict::Limited));
    let mut findings: Vec<_> =
        verdicts.map(|verdict| Finding { topic: "debug info", verdict }).collect();
    let main = debug.symbols().find("main");
    let ranges = module.binary.function_ranges();
    // The C runtime brings tables for its own few functions.
    let is_described =
        main.map_or(!ranges.is_empty(), |main| ranges.iter().any(|range| range.contains(&main)));
    if !is_described && debug.debug_frame().is_none() {
        let verdict = Verdict::Limited(Notice::new(
            format!("{} lacks unwind tables, so stacks rely on frame pointers", module.path),
            "build it with -fasynchronous-unwind-tables (rustc: -C force-unwind-tables)",
        ));
        findings.push(Finding { topic: "stacks", verdict });
    }
    findings
}
