//! What the criteria need of unoptimised code: the column of each instruction, and the variables
//! in each function's frame.

use gimli::{AttributeValue, Operation, Reader as _};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::entries::{self, Entry, Lineage};
use super::{UnitRef, Units, inlined, paths};
use crate::arch::FrameBase;
use crate::arch::address::ElfAddress;
use crate::binary::DebugInfo;

/// Damaged types may refer to each other in a loop.
const MOST_TYPE_ALIASES: usize = 32;

/// One compilation unit that was not optimised.
#[derive(Default)]
pub struct UnoptimisedUnit {
    pub files: Vec<String>,
    /// In order of address. Each holds until the next.
    pub positions: Vec<(ElfAddress, Position)>,
    pub functions: Vec<FrameLayout>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// An index into `UnoptimisedUnit::files`, unless `line` is 0.
    pub file: u32,
    pub line: u32,
    /// From 1, or 0 if it is not known.
    pub column: u32,
}

pub struct FrameLayout {
    pub entry: ElfAddress,
    pub base: Option<FrameBase>,
    pub variables: Vec<Variable>,
}

pub struct Variable {
    pub name: String,
    /// From `FrameLayout::base`.
    pub offset: i64,
    /// In bytes, for a number, pointer or enumeration.
    pub scalar_size: Option<u64>,
}

impl DebugInfo {
    /// Reads all of the DWARF, in parallel. A damaged unit is left out.
    pub fn unoptimised_units(&self) -> Vec<UnoptimisedUnit> {
        let Some(units) = self.units() else { return Vec::new() };
        let read = |(header, _): &(_, _)| {
            let functions = inlined::in_unit(units, header, |unit| layouts(self, units, unit))??;
            let unit = units.dwarf.unit(header.clone()).ok()?;
            let mut found = UnoptimisedUnit { functions, ..UnoptimisedUnit::default() };
            found.read_positions(self, unit.unit_ref(&units.dwarf))?;
            Some(found)
        };
        units.index().units.par_iter().with_max_len(1).filter_map(read).collect()
    }
}

impl UnoptimisedUnit {
    pub fn position(&self, address: ElfAddress) -> Position {
        let started = self.positions.partition_point(|&(start, _)| start <= address);
        self.positions[..started].last().map(|&(_, position)| position).unwrap_or_default()
    }

    fn read_positions(&mut self, debug: &DebugInfo, unit: UnitRef) -> Option<()> {
        let (mut rows, mut files) = (unit.line_program.clone()?.rows(), FxHashMap::default());
        let mut sequence: Vec<(ElfAddress, Position)> = Vec::new();
        while let Some((header, row)) = rows.next_row().ok()? {
            let address = ElfAddress(row.address());
            if row.end_sequence() {
                let start = sequence.first().map_or(address, |&(start, _)| start);
                sequence.retain(|&(at, _)| at < address);
                if debug.binary().is_code(&(start..address)) {
                    self.positions.append(&mut sequence);
                }
                sequence.clear();
                continue;
            }
            let file = *files.entry(row.file_index()).or_insert_with(|| {
                let path = paths::file_path(unit, header, row.file_index())?;
                let known = self.files.iter().position(|other| *other == path);
                Some(known.unwrap_or_else(|| {
                    self.files.push(path);
                    self.files.len() - 1
                }) as u32)
            });
            let column = match row.column() {
                gimli::ColumnType::Column(column) => column.get() as u32,
                gimli::ColumnType::LeftEdge => 0,
            };
            let position = |(file, line): (u32, std::num::NonZeroU64)| Position {
                file,
                line: line.get() as u32,
                column,
            };
            sequence.push((address, file.zip(row.line()).map(position).unwrap_or_default()));
        }
        self.positions.sort_by_key(|&(address, _)| address);
        Some(())
    }
}

/// `None` if the unit is optimised. gcc states its options. Other compilers show it by where they
/// keep variables: only unoptimised code has most of them in the frame.
fn layouts(debug: &DebugInfo, units: &Units, unit: UnitRef) -> Option<Vec<FrameLayout>> {
    use gimli::{DW_TAG_formal_parameter, DW_TAG_subprogram, DW_TAG_variable};
    let producer =
        Lineage::read(units, (unit, unit.header.root_offset())).text(gimli::DW_AT_producer)?;
    let states_options = producer.starts_with("GNU C") && producer.contains(" -g");
    if producer.split(' ').rfind(|word| word.starts_with("-O")).is_some_and(|it| it != "-O0") {
        return None;
    }
    let mut functions: Vec<FrameLayout> = Vec::new();
    // The functions around the entry, each with its depth and, if it has code, its index.
    let mut open: Vec<(isize, Option<usize>)> = Vec::new();
    let (mut in_frame, mut elsewhere, mut lists_calls) = (0, 0, false);
    let wanted = |tag| [DW_TAG_subprogram, DW_TAG_variable, DW_TAG_formal_parameter].contains(&tag);
    let visit = |entry: &Entry, least_depth| {
        open.truncate(open.partition_point(|&(depth, _)| depth < least_depth));
        if entry.tag() == DW_TAG_subprogram {
            let code = entries::code_of(debug, unit, entry);
            open.push((entry.depth(), code.first().map(|_| functions.len())));
            lists_calls |= entry.attr_value(gimli::DW_AT_call_all_calls).is_some()
                || entry.attr_value(gimli::DW_AT_GNU_all_call_sites).is_some();
            let base = match only_operation(unit, entry, gimli::DW_AT_frame_base) {
                Some(Operation::CallFrameCFA) => Some(FrameBase::CanonicalAddress),
                Some(Operation::Register { register }) => Some(FrameBase::Register(register)),
                _ => None,
            };
            let layout = |entry| FrameLayout { entry, base, variables: Vec::new() };
            functions.extend(code.first().map(|code| layout(code.start)));
        } else if let Some(&(_, Some(function))) = open.last() {
            match only_operation(unit, entry, gimli::DW_AT_location) {
                Some(Operation::FrameOffset { offset }) => {
                    let lineage = Lineage::read(units, (unit, entry.offset()));
                    let name = lineage.text(gimli::DW_AT_name).unwrap_or_default();
                    let scalar_size = scalar_size(units, lineage);
                    functions[function].variables.push(Variable { name, offset, scalar_size });
                    in_frame += 1;
                }
                Some(Operation::Address { .. } | Operation::AddressIndex { .. }) => {}
                _ => elsewhere += 1,
            }
        }
    };
    entries::each(unit, wanted, visit).ok()?;
    (states_options || !lists_calls && in_frame > elsewhere).then_some(functions)
}

fn only_operation(
    unit: UnitRef,
    entry: &Entry,
    name: gimli::DwAt,
) -> Option<Operation<super::Reader>> {
    let mut bytes = entry.attr_value(name)?.exprloc_value()?.0;
    Operation::parse(&mut bytes, unit.encoding()).ok().filter(|_| bytes.is_empty())
}

fn scalar_size<'a>(units: &'a Units, mut entry: Lineage<'a>) -> Option<u64> {
    for _ in 0..MOST_TYPE_ALIASES {
        let (unit, reference): (_, AttributeValue<_>) = entry.value(gimli::DW_AT_type)?;
        entry = Lineage::read(units, units.follow(unit, reference)?);
        match entry.declaration()?.1.tag() {
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type => {}
            gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type => {
                return Some(unit.encoding().address_size.into());
            }
            gimli::DW_TAG_base_type | gimli::DW_TAG_enumeration_type => {
                return entry.value(gimli::DW_AT_byte_size)?.1.udata_value();
            }
            _ => return None,
        }
    }
    None
}
