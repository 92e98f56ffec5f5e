//! Where functions were inlined. Many have no other code, and so no symbol.

use std::collections::BTreeMap;
use std::ops::Range;

use gimli::UnitHeader;
use rayon::prelude::*;

use super::entries::{self, Entry};
use super::functions::Functions;
use super::{Reader, UnitRef, Units, split};
use crate::arch::address::ElfAddress;
use crate::binary::DebugInfo;

/// One copy of a function inside another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inlined {
    /// Where the copy begins to run.
    pub entry: ElfAddress,
    pub ranges: Vec<Range<ElfAddress>>,
}

type Wanted<'a> = &'a (dyn Fn(&str) -> bool + Sync);

pub fn inlined(units: &Units, debug: &DebugInfo, wanted: Wanted) -> BTreeMap<String, Vec<Inlined>> {
    let headers = units.index().units.par_iter().with_max_len(1);
    let found =
        headers.filter_map(|(header, _)| in_unit(units, header, |unit| scan(debug, unit, wanted)));
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (name, copy) in found.flatten_iter().collect::<Vec<_>>() {
        by_name.entry(name).or_default().push(copy);
    }
    for copies in by_name.values_mut() {
        copies.sort_by_key(|copy| copy.entry);
        copies.dedup();
    }
    by_name
}

/// Runs `scan` on a unit or, if it is a skeleton, on the split unit that has its entries.
pub(super) fn in_unit<T>(
    units: &Units,
    header: &UnitHeader<Reader>,
    scan: impl FnOnce(UnitRef) -> T,
) -> Option<T> {
    let unit = units.dwarf.unit(header.clone()).ok()?;
    let unit = unit.unit_ref(&units.dwarf);
    let Some(id) = unit.dwo_id else { return Some(scan(unit)) };
    let name = unit.dwo_name().ok()?.and_then(|name| unit.attr_string(name).ok());
    let dwarf =
        units.splits.as_ref()?.load(unit.dwarf, id, unit.comp_dir.as_ref(), name.as_ref())?;
    let mut split = split::first_unit(&dwarf)?;
    split.copy_relocated_attributes(&unit);
    Some(scan(split.unit_ref(&dwarf)))
}

fn scan(debug: &DebugInfo, unit: UnitRef, wanted: Wanted) -> Vec<(String, Inlined)> {
    let (mut functions, mut found) = (Functions::default(), Vec::new());
    let is_copy = |tag| tag == gimli::DW_TAG_inlined_subroutine;
    let walk = entries::each(unit, is_copy, |entry, _| {
        if let Some(name) = functions.name(debug, unit, entry).filter(|name| wanted(name)) {
            found.extend(read_copy(debug, unit, entry).map(|copy| (name.to_owned(), copy)));
        }
    });
    if walk.is_err() {
        debug.note_damage("some inlined functions cannot be found");
    }
    found
}

fn read_copy(debug: &DebugInfo, unit: UnitRef, entry: &Entry) -> Option<Inlined> {
    let ranges = entries::code_of(debug, unit, entry);
    let first = ranges.first()?.start;
    let stated =
        entry.attr_value(gimli::DW_AT_entry_pc).and_then(|value| match value.udata_value() {
            Some(offset) => Some(first + offset),
            None => unit.attr_address(value).ok()?.map(ElfAddress),
        });
    // gcc may state an entry outside the ranges, in code that is the caller's.
    let stated = stated.filter(|entry| ranges.iter().any(|range| range.contains(entry)));
    Some(Inlined { entry: stated.unwrap_or(first), ranges })
}
