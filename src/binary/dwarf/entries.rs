//! Walking the entries of a unit, and the references between them.

use std::ops::Range;

use gimli::{AttributeValue, DebuggingInformationEntry, DwAt, DwTag, Reader as _, UnitOffset};

use super::{Reader, UnitRef, Units};
use crate::arch::address::ElfAddress;
use crate::binary::DebugInfo;

pub type Entry = DebuggingInformationEntry<Reader>;
pub type Place<'a> = (UnitRef<'a>, UnitOffset);

/// An entry, followed by those that it completes. Each states only what differs from the next.
pub struct Lineage<'a>(Vec<(UnitRef<'a>, Entry)>);

impl<'a> Lineage<'a> {
    pub fn read(units: &'a Units, place: Place<'a>) -> Self {
        // Damaged references may form a loop.
        const MOST: usize = 8;
        let read = |(unit, offset): Place<'a>| Some((unit, unit.entry(offset).ok()?));
        let entries = std::iter::successors(read(place), |(unit, entry)| {
            let declaration = || units.follow(*unit, entry.attr_value(gimli::DW_AT_specification)?);
            read(origin(units, *unit, entry).or_else(declaration)?)
        });
        Self(entries.take(MOST).collect())
    }

    pub fn value(&self, name: DwAt) -> Option<(UnitRef<'a>, AttributeValue<Reader>)> {
        self.0.iter().find_map(|(unit, entry)| Some((*unit, entry.attr_value(name)?)))
    }

    pub fn text(&self, name: DwAt) -> Option<String> {
        let (unit, value) = self.value(name)?;
        Some(unit.attr_string(value).ok()?.to_string_lossy().ok()?.into_owned())
    }

    /// The entry that lies inside the right namespace and class.
    pub fn declaration(&self) -> Option<&(UnitRef<'a>, Entry)> {
        self.0.last()
    }
}

/// The function that an inlined or compiled copy is a copy of.
pub fn origin<'a>(units: &'a Units, unit: UnitRef<'a>, entry: &Entry) -> Option<Place<'a>> {
    units.follow(unit, entry.attr_value(gimli::DW_AT_abstract_origin)?)
}

/// The code of a function or an inlined copy, without any that the linker dropped.
pub fn code_of(debug: &DebugInfo, unit: UnitRef, entry: &Entry) -> Vec<Range<ElfAddress>> {
    let Ok(mut ranges) = unit.die_ranges(entry) else { return Vec::new() };
    std::iter::from_fn(|| ranges.next().ok()?)
        .map(|range| ElfAddress(range.begin)..ElfAddress(range.end))
        .filter(|range| debug.binary().is_code(range))
        .collect()
}

/// Visits the entries that have a wanted tag, in order. Each comes with the least depth of any
/// entry since the one before it, which says how many of the earlier ones have ended.
pub fn each(
    unit: UnitRef,
    wanted: impl Fn(DwTag) -> bool,
    mut visit: impl FnMut(&Entry, isize),
) -> gimli::Result<()> {
    let mut input = unit.entries_raw(None)?;
    let (mut entry, mut least_depth) = (Entry::null(), 0);
    while !input.is_empty() {
        let (offset, depth) = (input.next_offset(), input.next_depth());
        least_depth = depth.min(least_depth);
        let Some(abbreviation) = input.read_abbreviation()? else { continue };
        if wanted(abbreviation.tag()) {
            (entry.tag, entry.offset, entry.depth) = (abbreviation.tag(), offset, depth);
            input.read_attributes(abbreviation.attributes(), &mut entry.attrs)?;
            visit(&entry, std::mem::replace(&mut least_depth, isize::MAX));
        } else {
            input.skip_attributes(abbreviation.attributes())?;
        }
    }
    Ok(())
}
