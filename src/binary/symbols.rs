//! The functions that a symbol table names.

use std::ffi::CStr;
use std::ops::Range;

use object::read::elf::{SectionHeader, Sym};
use object::{LittleEndian as LE, SectionIndex, elf};

use super::{Binary, Elf};
use crate::arch::address::ElfAddress;

#[derive(Clone, Debug)]
pub struct Symbol {
    /// Empty if the symbol has no size.
    pub range: Range<ElfAddress>,
    /// An offset into `Symbols::names`.
    name: u32,
}

#[derive(Default)]
pub struct Symbols {
    all: Vec<Symbol>,
    names: Vec<u8>,
}

impl Symbols {
    /// Reads the table of `elf`, which is `binary` itself or its debug file.
    pub(super) fn read(elf: &Elf, binary: &Binary) -> Self {
        let full = elf.elf_symbol_table();
        let table = if full.is_empty() { elf.elf_dynamic_symbol_table() } else { full };
        let sections = elf.elf_section_table();
        let strings = sections.section(table.string_section()).ok();
        let names = strings.and_then(|strings| {
            let (offset, size) = strings.file_range(LE)?;
            elf.data().copy(offset, size).ok()
        });
        let mut symbols = Self { all: Vec::new(), names: names.unwrap_or_default() };

        let is_label = |symbol: &elf::Sym64<LE>| {
            let index = SectionIndex(symbol.st_shndx(LE).0.into());
            symbol.st_type() == elf::STT_NOTYPE
                && sections.section(index).is_ok_and(|section| {
                    section.sh_flags(LE).contains(elf::SHF_EXECINSTR)
                        && symbol.st_value(LE).wrapping_sub(section.sh_addr(LE))
                            < section.sh_size(LE)
                })
        };
        let is_function = |symbol: &elf::Sym64<LE>| {
            matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)
        };
        let mut found: Vec<_> = table
            .iter()
            .filter(|symbol| !symbol.is_undefined(LE) && (is_function(symbol) || is_label(symbol)))
            .filter(|symbol| binary.is_code(&extent(symbol, symbol.st_size(LE).max(1))))
            .collect();
        found.sort_unstable_by_key(|symbol| symbol.st_value(LE));

        let mut reached = ElfAddress(0);
        for aliases in found.chunk_by(|a, b| a.st_value(LE) == b.st_value(LE)) {
            let size = aliases.iter().map(|symbol| symbol.st_size(LE)).max().unwrap_or(0);
            let range = extent(aliases[0], size);
            // Assembly leaves labels inside its functions.
            if range.start < reached && !aliases.iter().any(|symbol| is_function(symbol)) {
                continue;
            }
            reached = reached.max(range.end);
            let best = match aliases {
                [only] => Some(only),
                _ => aliases
                    .iter()
                    .min_by_key(|symbol| (!is_function(symbol), symbols.obscurity(symbol))),
            };
            symbols.all.extend(best.map(|best| Symbol { range, name: best.st_name(LE) }));
        }
        symbols
    }

    /// Of the names for one address, users know the least obscure: `free` before `__libc_free`.
    fn obscurity(&self, symbol: &elf::Sym64<LE>) -> impl Ord {
        let name = self.text(symbol.st_name(LE));
        let underscores = name.bytes().take_while(|&byte| byte == b'_').count();
        let is_old_version = name.contains('@') && !name.contains("@@");
        let length = name.find('@').unwrap_or(name.len());
        (name.is_empty(), symbol.is_local(), underscores, is_old_version, length, name)
    }

    /// In order, one for each address.
    pub fn all(&self) -> &[Symbol] {
        &self.all
    }

    /// As the table has it, mangled.
    pub fn name(&self, symbol: &Symbol) -> &str {
        self.text(symbol.name)
    }

    /// The symbol that holds the address, or that has no size and is exactly there.
    pub fn at(&self, address: ElfAddress) -> Option<&Symbol> {
        // A function in assembly can have a few more entries inside it.
        const NESTED: usize = 4;
        let mut nearest = self.up_to(address).iter().rev().take(NESTED);
        nearest.find(|symbol| symbol.range.start == address || address < symbol.range.end)
    }

    /// The start of the function that the table names so, in any version.
    pub fn find(&self, name: &str) -> Option<ElfAddress> {
        let is_it = |symbol: &&Symbol| self.name(symbol).split('@').next() == Some(name);
        Some(self.all.iter().find(is_it)?.range.start)
    }

    /// The last symbol that starts at or before the address.
    pub fn before(&self, address: ElfAddress) -> Option<&Symbol> {
        self.up_to(address).last()
    }

    fn up_to(&self, address: ElfAddress) -> &[Symbol] {
        &self.all[..self.all.partition_point(|symbol| symbol.range.start <= address)]
    }

    fn text(&self, offset: u32) -> &str {
        let rest = self.names.get(offset as usize..).unwrap_or_default();
        let bytes = CStr::from_bytes_until_nul(rest).unwrap_or_default().to_bytes();
        bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }
}

fn extent(symbol: &elf::Sym64<LE>, size: u64) -> Range<ElfAddress> {
    let start = ElfAddress(symbol.st_value(LE));
    start..start + size
}
