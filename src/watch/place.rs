//! Finds the addresses of a place that the user wants watched: `FILE:LINE`, or a function.

use std::path::Path;

use crate::arch::DEBUG_REGISTERS;
use crate::arch::address::ElfAddress;
use crate::binary::DebugInfo;
use crate::cfg::{BlockId, Table};
use crate::recording::Choice;
use crate::scope::Scope;
use crate::text::notice::WITH_DEBUG_INFO;

/// What one module has of a place.
#[derive(Debug, Default)]
pub struct Found {
    pub addresses: Vec<ElfAddress>,
    /// Why there are none, if this module comes close.
    pub hint: Option<String>,
}

pub fn find(place: &str, debug: &DebugInfo, table: &Table) -> Found {
    let mut found = match as_line(place) {
        Some((file, number)) => find_line(file, number, debug),
        None => Found { addresses: find_function(place, debug, table), hint: None },
    };
    found.addresses.sort_unstable();
    found.addresses.retain(|&address| table.block_at(address).is_some());
    found.addresses.dedup_by_key(|address| table.block_at(*address));
    if found.addresses.len() > DEBUG_REGISTERS {
        // A block that another of the place dominates can run first only in a call that is under way.
        let blocks: Vec<BlockId> =
            found.addresses.iter().filter_map(|&address| table.block_at(address)).collect();
        found.addresses.retain(|&address| {
            let chain = std::iter::successors(table.block_at(address), |&block| {
                table.facts(block).dominator
            });
            !chain.skip(1).any(|dominator| blocks.binary_search(&dominator).is_ok())
        });
    }
    found
}

/// Why no module has any of the place.
pub fn absence(place: &str, modules: &str) -> String {
    match as_line(place) {
        Some((file, _)) => format!(
            "{file} is not a source of {modules}; check the path, build {WITH_DEBUG_INFO}, \
             or name its module with --module"
        ),
        None => format!(
            "there is no such function in {modules}; give a function or FILE:LINE, or name its module with --module"
        ),
    }
}

fn as_line(place: &str) -> Option<(&str, u32)> {
    let (file, number) = place.rsplit_once(':')?;
    Some((file.trim_start_matches("./"), number.parse().ok()?))
}

fn find_line(file: &str, number: u32, debug: &DebugInfo) -> Found {
    let rows = debug.rows();
    let named: Vec<bool> = rows
        .files
        .iter()
        .map(|path| Path::new(path).ends_with(file) || Path::new(file).ends_with(path))
        .collect();
    let statements =
        rows.rows.iter().filter(|row| row.statement && row.line != 0 && named[row.file as usize]);
    let nearest = statements
        .clone()
        .map(|row| row.line)
        .min_by_key(|&line| (line.abs_diff(number), line < number));
    Found {
        addresses: statements.filter(|row| row.line == number).map(|row| row.address).collect(),
        hint: nearest
            .map(|line| format!("that line has no code; the nearest that has is {file}:{line}")),
    }
}

fn find_function(name: &str, debug: &DebugInfo, table: &Table) -> Vec<ElfAddress> {
    // A name such as `operator[]` is no valid glob, and can still match as it stands.
    let glob = Scope::new(&Choice { functions: vec![name.to_owned()], ..Choice::default() }).ok();
    let wanted =
        |other: &str| other == name || glob.as_ref().is_some_and(|glob| glob.wants_function(other));
    let entries = table
        .functions
        .iter()
        .filter(|function| wanted(&function.name))
        .map(|function| table[function.entry()].start);
    entries.chain(debug.inlined(&wanted).into_values().flatten().map(|copy| copy.entry)).collect()
}
