//! A binary's call frame information. It survives `strip`, and so also tells where functions are.

use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry,
    LittleEndian, ParsedEhFrameHdr, UnwindSection,
};
use object::read::elf::ProgramHeader;
use object::{LittleEndian as LE, Object, ObjectSection, elf};

use super::{Binary, Elf};
use crate::arch::address::ElfAddress;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

impl Binary {
    /// `.eh_frame` and its address. Without section headers it runs to the segment's end.
    pub fn eh_frame(&self) -> Option<(EhFrame<Bytes<'_>>, BaseAddresses)> {
        let (start, bytes) = match self.elf().section_by_name(".eh_frame") {
            Some(section) => (section.address(), section.data().ok()?),
            None => {
                let start = self.eh_frame_header()?.0.eh_frame_ptr().direct().ok()?;
                (start, self.bytes_at(ElfAddress(start)))
            }
        };
        Some((EhFrame::new(bytes, LittleEndian), BaseAddresses::default().set_eh_frame(start)))
    }

    /// Where the linker's sorted table has the entry for an address, as an offset into
    /// `.eh_frame`. Static files have no such table.
    pub fn eh_frame_offset(&self, address: ElfAddress) -> Option<usize> {
        let (header, bases) = self.eh_frame_header()?;
        let table = header.table()?;
        Some(table.pointer_to_offset(table.lookup(address.0, &bases).ok()?).ok()?.0)
    }

    pub fn debug_frame(&self) -> Option<Vec<u8>> {
        debug_frame(&self.elf())
    }

    fn eh_frame_header(&self) -> Option<(ParsedEhFrameHdr<Bytes<'_>>, BaseAddresses)> {
        let elf = self.elf();
        let mut segments = elf.elf_program_headers().iter();
        let segment = segments.find(|segment| segment.p_type(LE) == elf::PT_GNU_EH_FRAME)?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(segment.p_vaddr(LE));
        let header = EhFrameHdr::new(segment.data(LE, elf.data()).ok()?, LittleEndian);
        Some((header.parse(&bases, 8).ok()?, bases))
    }
}

pub fn debug_frame(elf: &Elf) -> Option<Vec<u8>> {
    Some(elf.section_by_name(".debug_frame")?.uncompressed_data().ok()?.into_owned())
}

/// Each entry of a section that describes some code, up to the first damage to its structure.
pub fn descriptions<'a, Section: UnwindSection<Bytes<'a>>>(
    section: &Section,
    bases: &BaseAddresses,
) -> impl Iterator<Item = FrameDescriptionEntry<Bytes<'a>>> {
    // Neighbours mostly have the same common part.
    let mut last = None;
    section.entries(bases).map_while(Result::ok).filter_map(move |entry| {
        let CieOrFde::Fde(partial) = entry else { return None };
        let entry = partial.parse(|section, bases, offset| match &last {
            Some((at, common)) if *at == offset => Ok(Clone::clone(common)),
            _ => Ok(last.insert((offset, section.cie_from_offset(bases, offset)?)).1.clone()),
        });
        // The entries of functions that the linker dropped stay, at address 0.
        entry.ok().filter(|entry| entry.initial_address() != 0 && entry.len() != 0)
    })
}

pub fn function_ranges(binary: &Binary) -> Vec<Range<ElfAddress>> {
    let range = |entry: FrameDescriptionEntry<_>| {
        ElfAddress(entry.initial_address())..ElfAddress(entry.end_address())
    };
    let mut ranges = Vec::new();
    if let Some((section, bases)) = binary.eh_frame() {
        ranges.extend(descriptions(&section, &bases).map(range));
    }
    let bytes = binary.debug_frame().unwrap_or_default();
    let section = DebugFrame::new(&bytes, LittleEndian);
    ranges.extend(descriptions(&section, &BaseAddresses::default()).map(range));
    ranges.retain(|range| binary.is_code(range));
    ranges.sort_unstable_by_key(|range| (range.start, range.end));
    ranges.dedup_by_key(|range| range.start);
    ranges
}
