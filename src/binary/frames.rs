//! Where functions begin and end according to call frame information, which survives `strip`.

use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EndianSlice, LittleEndian, UnwindSection};
use object::read::elf::ProgramHeader;
use object::{LittleEndian as LE, Object, ObjectSection, elf};

use super::Binary;
use crate::address::ElfAddress;

impl Binary {
    /// The address and bytes of `.eh_frame`. Without section headers they run to the segment's end.
    pub fn eh_frame(&self) -> Option<(ElfAddress, &[u8])> {
        let elf = self.elf();
        if let Some(section) = elf.section_by_name(".eh_frame") {
            return Some((ElfAddress(section.address()), section.data().ok()?));
        }
        let mut headers = elf.elf_program_headers().iter();
        let index = headers.find(|header| header.p_type(LE) == elf::PT_GNU_EH_FRAME)?.p_vaddr(LE);
        let bases = BaseAddresses::default().set_eh_frame_hdr(index);
        let index = gimli::EhFrameHdr::new(self.bytes_at(ElfAddress(index)), LittleEndian);
        let start = ElfAddress(index.parse(&bases, 8).ok()?.eh_frame_ptr().direct().ok()?);
        Some((start, self.bytes_at(start)))
    }
}

pub fn function_ranges(binary: &Binary) -> Vec<Range<ElfAddress>> {
    let mut ranges = Vec::new();
    if let Some((address, bytes)) = binary.eh_frame() {
        let bases = BaseAddresses::default().set_eh_frame(address.0);
        collect(&gimli::EhFrame::new(bytes, LittleEndian), &bases, &mut ranges);
    }
    let elf = binary.elf();
    if let Some(Ok(bytes)) = elf.section_by_name(".debug_frame").map(|it| it.uncompressed_data()) {
        let section = gimli::DebugFrame::new(&bytes, LittleEndian);
        collect(&section, &BaseAddresses::default(), &mut ranges);
    }
    ranges.retain(|range| binary.is_code(range));
    ranges.sort_unstable_by_key(|range| (range.start, range.end));
    ranges.dedup_by_key(|range| range.start);
    ranges
}

fn collect<'a, Section: UnwindSection<EndianSlice<'a, LittleEndian>>>(
    section: &Section,
    bases: &BaseAddresses,
    ranges: &mut Vec<Range<ElfAddress>>,
) {
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(Section::cie_from_offset)
        {
            ranges.push(ElfAddress(entry.initial_address())..ElfAddress(entry.end_address()));
        }
    }
}
