//! Binaries and their debug info: what is read from them, and in each form that they ship in.

mod bad_files;
mod copies;
mod debuginfod;
mod deployed;
pub mod forms;
mod lines;
mod names;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use sampcov::arch::address::ElfAddress;
use sampcov::binary::{Binary, DebugInfo, DebugSearch, Locator};

use crate::support::{Outcome, Program, Sandbox};

pub fn open(path: &Path) -> Arc<Binary> {
    Arc::new(Binary::open(File::open(path).unwrap(), path).unwrap())
}

/// The debug info of a binary, looked for in the usual places.
pub fn debug_info(path: &Path) -> Arc<DebugInfo> {
    Arc::new(DebugInfo::find(open(path), None, &DebugSearch::default()))
}

/// Runs a shell script in the sandbox.
#[track_caller]
pub fn shell(sandbox: &Sandbox, script: &str) -> String {
    Outcome::of(sandbox.command("sh").args(["-ec", script])).success().stdout
}

/// The address and line of each statement in the program's own source file.
fn statements(debug: &DebugInfo, program: &Program) -> Vec<(ElfAddress, u32)> {
    let rows = debug.rows();
    let is_own = |file: u32| Path::new(&rows.files[file as usize]) == program.source;
    let own = rows.rows.iter().filter(|row| row.statement && is_own(row.file));
    own.map(|row| (row.address, row.line)).collect()
}

/// All that the debug info says about the program's own code, without addresses.
fn describe(debug: &Arc<DebugInfo>, program: &Program) -> BTreeSet<String> {
    let mut locator = Locator::new(debug.clone());
    let statements = statements(debug, program).into_iter();
    let lines = statements.map(|(address, line)| format!("{line}: {:?}", locator.locate(address)));
    let inlined = debug.inlined(&|name| name.contains("burn") || name.contains("knows"));
    lines
        .chain(inlined.iter().map(|(name, all)| format!("{name} in {} places", all.len())))
        .collect()
}
