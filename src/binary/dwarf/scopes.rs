//! Finds better names for functions that DWARF gives no linkage name: gcc's static C++ functions
//! and lambdas, and all functions where only line tables were asked for.

use gimli::UnitOffset;
use rustc_hash::FxHashMap;

use super::entries;
use super::units::UnitKey;
use super::{UnitRef, Units};
use crate::arch::address::ElfAddress;
use crate::binary::DebugInfo;

const SCOPES: [gimli::DwTag; 6] = [
    gimli::DW_TAG_subprogram,
    gimli::DW_TAG_namespace,
    gimli::DW_TAG_class_type,
    gimli::DW_TAG_structure_type,
    gimli::DW_TAG_union_type,
    gimli::DW_TAG_enumeration_type,
];

/// What takes a pass over one unit to learn.
#[derive(Default)]
pub struct Scopes {
    /// Each function, type or namespace that is inside another, with that other. In order.
    parents: Vec<(UnitOffset, UnitOffset)>,
    /// For a function that was inlined, where its own copy is, which has a symbol.
    copies: FxHashMap<(UnitKey, UnitOffset), ElfAddress>,
}

impl Scopes {
    pub fn read(debug: &DebugInfo, units: &Units, unit: UnitRef) -> Self {
        let mut scopes = Self::default();
        let mut open: Vec<(isize, UnitOffset)> = Vec::new();
        // Damage leaves the scopes before it, and addr2line reports it.
        _ = entries::each(
            unit,
            |tag| SCOPES.contains(&tag),
            |entry, least_depth| {
                open.truncate(open.partition_point(|&(depth, _)| depth < least_depth));
                scopes.parents.extend(open.last().map(|&(_, parent)| (entry.offset(), parent)));
                open.push((entry.depth(), entry.offset()));
                if let Some((origin, offset)) = entries::origin(units, unit, entry)
                    && let Some(code) = entries::code_of(debug, unit, entry).first()
                {
                    scopes.copies.insert((units.key(origin), offset), code.start);
                }
            },
        );
        scopes
    }

    pub fn copy_of(&self, function: (UnitKey, UnitOffset)) -> Option<ElfAddress> {
        self.copies.get(&function).copied()
    }

    /// The entries around one, innermost first.
    pub fn around(&self, entry: UnitOffset) -> impl Iterator<Item = UnitOffset> {
        let parent = |entry: &UnitOffset| {
            let index = self.parents.binary_search_by_key(entry, |&(child, _)| child).ok()?;
            Some(self.parents[index].1)
        };
        std::iter::successors(parent(&entry), parent)
    }
}
