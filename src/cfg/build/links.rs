//! What the linker left: where the code is, what the GOT holds, and which data points at code.

use std::ops::Range;

use object::elf::{SHF_ALLOC, SHF_EXECINSTR, SHF_WRITE};
use object::{
    Object, ObjectKind, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
    SectionFlags, SymbolKind,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::returns::never_returns;
use crate::arch::address::ElfAddress;
use crate::arch::{self, Target};
use crate::binary::Binary;
use crate::cfg::Referrer;

#[derive(Default)]
pub struct Links {
    /// Executable sections other than the PLT, in order, without overlap.
    pub code: Vec<Range<ElfAddress>>,
    /// The addresses that a constant in an instruction may stand for.
    pub absolute: Range<ElfAddress>,
    /// Pointers to code in data other than the GOT, as (target, location), sorted.
    pointers: Vec<(ElfAddress, ElfAddress)>,
    /// The same as (location, target), sorted.
    by_location: Vec<(ElfAddress, ElfAddress)>,
    /// The entries of functions that are patched in memory, and so may not run when called.
    pub redirected: FxHashSet<ElfAddress>,
    exported: FxHashSet<ElfAddress>,
    entry_point: Option<ElfAddress>,
    /// The sections that list constructors.
    constructors: Vec<Range<ElfAddress>>,
    stubs: Vec<Range<ElfAddress>>,
    read_only: Vec<Range<ElfAddress>>,
    slots: FxHashMap<ElfAddress, Destination>,
}

/// Where a call or jump goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    Local(ElfAddress),
    /// Chosen at run time. `likely` is this module's own definition, which another may replace.
    Outside {
        returns: bool,
        likely: Option<ElfAddress>,
    },
}

const UNKNOWN: Destination = Destination::Outside { returns: true, likely: None };

impl Links {
    pub fn read(binary: &Binary) -> Self {
        let elf = binary.elf();
        let mut links = Self { entry_point: Some(ElfAddress(elf.entry())), ..Self::default() };
        let fixed = elf.kind() == ObjectKind::Executable;
        let (mut got, mut data) = (Vec::new(), Vec::new());
        for section in elf.sections() {
            let SectionFlags::Elf { sh_flags, .. } = section.flags() else { continue };
            let start = ElfAddress(section.address());
            let range = start..start + section.size().min(binary.bytes_at(start).len() as u64);
            let name = section.name().unwrap_or_default();
            if name == ".init_array" || name == ".preinit_array" {
                links.constructors.push(range.clone());
            }
            if !sh_flags.contains(SHF_ALLOC) || section.file_range().is_none() {
                continue;
            } else if sh_flags.contains(SHF_EXECINSTR) {
                let is_stubs = name.starts_with(".plt") || name == ".iplt";
                if is_stubs { &mut links.stubs } else { &mut links.code }.push(range);
            } else if name == ".got" || name == ".got.plt" {
                got.push(range);
            } else if sh_flags.contains(SHF_WRITE) {
                data.push(range);
            } else if !(name.starts_with(".rel")
                || name.starts_with(".dyn")
                || name.starts_with(".eh_"))
            {
                // Relocatable code cannot keep addresses in memory that the loader does not write.
                data.extend(fixed.then(|| range.clone()));
                links.read_only.push(range);
            }
        }
        links.code.sort_by_key(|range| range.start);
        links.code.dedup_by(|next, before| next.start < before.end);
        if let (true, Some(first), Some(last)) = (fixed, links.code.first(), links.code.last()) {
            links.absolute = first.start..last.end;
        }

        // Words in the file hold the addresses that need no relocation, or a packed one.
        let mut words: FxHashMap<ElfAddress, Destination> = FxHashMap::default();
        for range in got.iter().chain(&data) {
            let start = ElfAddress(range.start.0.next_multiple_of(8)).min(range.end);
            let bytes =
                binary.bytes_at(start).get(..(range.end - start) as usize).unwrap_or_default();
            let values =
                bytes.as_chunks().0.iter().map(|&word| ElfAddress(u64::from_le_bytes(word)));
            let pointers = values.zip(0..).filter(|&(value, _)| links.is_code(value));
            words.extend(
                pointers.map(|(value, index)| (start + index * 8, Destination::Local(value))),
            );
        }
        let symbols = elf.dynamic_symbol_table();
        for (location, relocation) in elf.dynamic_relocations().into_iter().flatten() {
            let addend = ElfAddress(relocation.addend() as u64);
            let destination = match relocation.target() {
                RelocationTarget::Symbol(index) => {
                    let symbol =
                        symbols.as_ref().and_then(|table| table.symbol_by_index(index).ok());
                    symbol.map_or(UNKNOWN, |symbol| Destination::Outside {
                        returns: !symbol.name().is_ok_and(never_returns),
                        likely: symbol.is_definition().then(|| addend + symbol.address()),
                    })
                }
                _ if !arch::is_relative(relocation.flags()) => UNKNOWN,
                _ if links.is_code(addend) => Destination::Local(addend),
                _ => continue,
            };
            words.insert(ElfAddress(location), destination);
        }
        for (location, destination) in words {
            if got.iter().any(|range| range.contains(&location)) {
                links.slots.insert(location, destination);
            } else if let Some(target) = destination.likely() {
                links.by_location.push((location, target));
            }
        }
        links.by_location.sort_unstable();
        links.pointers =
            links.by_location.iter().map(|&(location, target)| (target, location)).collect();
        links.pointers.sort_unstable();
        let exports = elf.dynamic_symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
        links.exported = exports.map(|symbol| ElfAddress(symbol.address())).collect();
        links
    }

    /// The end of a section counts, since a jump table may point there.
    pub fn is_code(&self, address: ElfAddress) -> bool {
        self.code.iter().any(|range| (range.start..=range.end).contains(&address))
    }

    pub fn is_read_only(&self, address: ElfAddress) -> bool {
        self.read_only.iter().any(|range| range.contains(&address))
    }

    pub fn destination(&self, binary: &Binary, target: Target) -> Destination {
        match self.destination_in_file(binary, target) {
            Destination::Local(entry) if self.redirected.contains(&entry) => UNKNOWN,
            destination => destination,
        }
    }

    fn destination_in_file(&self, binary: &Binary, target: Target) -> Destination {
        let slot = match target {
            Target::Direct(stub) if self.stubs.iter().any(|range| range.contains(&stub)) => {
                arch::stub_slot(binary.bytes_at(stub), stub)
            }
            Target::Direct(address) => return Destination::Local(address),
            Target::Slot(slot) => Some(slot),
            Target::Computed => None,
        };
        slot.and_then(|slot| self.slots.get(&slot).copied()).unwrap_or(UNKNOWN)
    }

    /// Whether data or another module may hold this address.
    pub fn is_pointed_at(&self, address: ElfAddress) -> bool {
        self.exported.contains(&address) || !self.pointers_into(address..address + 1).is_empty()
    }

    pub fn referrer(&self, function: ElfAddress) -> Referrer {
        let pointers = self.pointers_into(function..function + 1);
        let is_constructor = |(_, at): &(_, _)| self.constructors.iter().any(|it| it.contains(at));
        if self.entry_point == Some(function) {
            Referrer::EntryPoint
        } else if !pointers.iter().all(is_constructor) {
            Referrer::Data
        } else if !pointers.is_empty() {
            Referrer::Constructor
        } else if self.exported.contains(&function) {
            Referrer::Export
        } else {
            Referrer::None
        }
    }

    /// As (target, location).
    pub fn pointers_into(&self, targets: Range<ElfAddress>) -> &[(ElfAddress, ElfAddress)] {
        within(&self.pointers, targets)
    }

    /// The code that pointers at these locations lead to.
    pub fn pointers_at(&self, locations: Range<ElfAddress>) -> impl Iterator<Item = ElfAddress> {
        within(&self.by_location, locations).iter().map(|&(_, target)| target)
    }
}

impl Destination {
    pub fn local(self) -> Option<ElfAddress> {
        match self {
            Self::Local(address) => Some(address),
            Self::Outside { .. } => None,
        }
    }

    pub fn likely(self) -> Option<ElfAddress> {
        match self {
            Self::Local(address) => Some(address),
            Self::Outside { likely, .. } => likely,
        }
    }
}

/// The items of a sorted list whose addresses lie in the range.
pub fn within<T>(sorted: &[(ElfAddress, T)], range: Range<ElfAddress>) -> &[(ElfAddress, T)] {
    let rest = &sorted[sorted.partition_point(|(address, _)| *address < range.start)..];
    &rest[..rest.iter().take_while(|(address, _)| *address < range.end).count()]
}
