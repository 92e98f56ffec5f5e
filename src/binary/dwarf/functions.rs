//! The name and declaration of the function that a DWARF entry is an instance of.

use std::ops::Range;

use gimli::{AttributeValue, DebuggingInformationEntry, Reader as _, UnitOffset};
use rustc_hash::FxHashMap;

use super::units::UnitKey;
use super::{Reader, UnitRef, Units, paths};
use crate::address::ElfAddress;
use crate::binary::{DebugInfo, demangle};

pub type Entry = DebuggingInformationEntry<Reader>;

/// References from an instance to its declaration are few. Damaged ones may form a loop.
const MAX_REFERENCES: usize = 8;

#[derive(Clone, Default)]
pub struct Function {
    pub name: Option<String>,
    pub declared: Option<(String, u32)>,
}

/// Remembers each function, since many instances share one.
#[derive(Default)]
pub struct Functions {
    known: FxHashMap<(UnitKey, UnitOffset), Function>,
}

impl Functions {
    pub fn of(&mut self, units: &Units, unit: UnitRef, instance: &Entry) -> &Function {
        let origin = instance.attr_value(gimli::DW_AT_abstract_origin);
        let origin = origin.and_then(|origin| units.follow(unit, origin));
        let (unit, offset) = origin.unwrap_or((unit, instance.offset()));
        self.known.entry((units.key(unit), offset)).or_insert_with(|| describe(units, unit, offset))
    }
}

fn describe<'a>(units: &'a Units, unit: UnitRef<'a>, offset: UnitOffset) -> Function {
    let read = |(unit, offset): (UnitRef<'a>, _)| Some((unit, unit.entry(offset).ok()?));
    let entries = std::iter::successors(read((unit, offset)), |(unit, entry)| {
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
        read(
            units
                .follow(*unit, origin.or_else(|| entry.attr_value(gimli::DW_AT_specification))?)?,
        )
    });
    let entries: Vec<_> = entries.take(MAX_REFERENCES).collect();
    // An entry states only what differs from the one it refers to.
    let value =
        |name| entries.iter().find_map(|(unit, entry)| Some((*unit, entry.attr_value(name)?)));
    let text = |name| value(name).and_then(|(unit, value)| string(unit, value));

    let linkage = text(gimli::DW_AT_linkage_name).or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
    let file = value(gimli::DW_AT_decl_file).and_then(|(unit, file)| {
        let (AttributeValue::FileIndex(index), Some(unit)) = (file, units.with_files(unit)) else {
            return None;
        };
        paths::file_path(unit, unit.line_program.as_ref()?.header(), index)
    });
    let line = value(gimli::DW_AT_decl_line).and_then(|(_, line)| line.udata_value());
    Function {
        name: linkage.or_else(|| text(gimli::DW_AT_name)).map(|name| demangle(&name)),
        declared: file.zip(line.and_then(|line| line.try_into().ok()).filter(|&line| line != 0)),
    }
}

fn string(unit: UnitRef, value: AttributeValue<Reader>) -> Option<String> {
    Some(unit.attr_string(value).ok()?.to_string_lossy().ok()?.into_owned())
}

/// The code of a function or an inlined instance, without any that the linker dropped.
pub fn code_of(debug: &DebugInfo, unit: UnitRef, entry: &Entry) -> Vec<Range<ElfAddress>> {
    let Ok(mut ranges) = unit.die_ranges(entry) else { return Vec::new() };
    std::iter::from_fn(|| ranges.next().ok()?)
        .map(|range| ElfAddress(range.begin)..ElfAddress(range.end))
        .filter(|range| debug.binary().is_code(range))
        .collect()
}

/// Visits the entries of a unit that have a wanted tag, in order, up to any damage.
pub fn each_entry(
    unit: UnitRef,
    wanted: impl Fn(gimli::DwTag) -> bool,
    mut visit: impl FnMut(&Entry),
) {
    let mut walk = || -> gimli::Result<()> {
        let mut input = unit.entries_raw(None)?;
        let mut entry = Entry::null();
        while !input.is_empty() {
            let (offset, depth) = (input.next_offset(), input.next_depth());
            let Some(abbreviation) = input.read_abbreviation()? else { continue };
            if wanted(abbreviation.tag()) {
                (entry.tag, entry.offset, entry.depth) = (abbreviation.tag(), offset, depth);
                input.read_attributes(abbreviation.attributes(), &mut entry.attrs)?;
                visit(&entry);
            } else {
                input.skip_attributes(abbreviation.attributes())?;
            }
        }
        Ok(())
    };
    _ = walk();
}
