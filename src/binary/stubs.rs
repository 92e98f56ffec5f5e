//! The stubs of the procedure linkage table, which have no symbols.

use std::ops::Range;

use object::read::elf::SectionHeader;
use object::{
    LittleEndian as LE, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, Relocation,
    RelocationTarget,
};
use rustc_hash::FxHashMap;

use super::Binary;
use crate::arch;
use crate::arch::address::ElfAddress;

pub struct Stub {
    pub range: Range<ElfAddress>,
    /// The symbol that it leads to.
    pub target: String,
}

/// In order of address.
pub fn read(binary: &Binary) -> Vec<Stub> {
    let elf = binary.elf();
    let mut by_slot = FxHashMap::default();
    for name in [".plt", ".plt.sec", ".plt.got", ".iplt"] {
        let Some(section) = elf.section_by_name(name) else { continue };
        let size = arch::stub_size(section.elf_section_header().sh_entsize(LE));
        let mut start = ElfAddress(section.address());
        for code in section.data().unwrap_or_default().chunks(size) {
            let end = start + code.len() as u64;
            by_slot.extend(arch::stub_slot(code, start).map(|slot| (slot, start..end)));
            start = end;
        }
    }
    if by_slot.is_empty() {
        return Vec::new();
    }

    let target = |relocation: Relocation| match relocation.target() {
        RelocationTarget::Symbol(index) => {
            elf.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok()
        }
        // The slot is filled by calling a resolver, which has the name of what it chooses.
        _ => {
            let resolver = binary.symbols().at(ElfAddress(relocation.addend() as u64))?;
            Some(binary.symbols().name(resolver))
        }
    };
    let relocations = elf.dynamic_relocations().into_iter().flatten();
    let mut stubs: Vec<_> = relocations
        .filter_map(|(slot, relocation)| {
            let range = by_slot.remove(&ElfAddress(slot))?;
            Some(Stub { range, target: target(relocation)?.to_owned() })
        })
        .collect();
    stubs.sort_unstable_by_key(|stub| stub.range.start);
    stubs
}
