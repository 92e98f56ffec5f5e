//! The parts of a file that are loaded into memory, and the way from one to the other.

use std::ops::Range;

use object::read::elf::ProgramHeader;
use object::{LittleEndian as LE, ReadRef, elf};

use super::{Binary, Contents};
use crate::arch::PAGE_SIZE;
use crate::arch::address::{ElfAddress, FileOffset};

/// A `PT_LOAD` segment.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Segment {
    pub memory: Range<ElfAddress>,
    pub file: Range<FileOffset>,
    pub executable: bool,
}

impl Segment {
    pub fn new(header: &elf::ProgramHeader64<LE>, contents: &Contents) -> Option<Self> {
        let (address, offset) = (header.p_vaddr(LE), header.p_offset(LE));
        let (in_file, in_memory) = (header.p_filesz(LE), header.p_memsz(LE));
        let end = offset.checked_add(in_file).filter(|&end| in_file == 0 || end <= contents.size());
        Some(Self {
            memory: ElfAddress(address)..ElfAddress(address.checked_add(in_memory.max(in_file))?),
            file: FileOffset(offset)..FileOffset(end?),
            executable: header.p_flags(LE).contains(elf::PF_X),
        })
    }

    /// Segments are mapped by whole pages, so a mapping also shows what comes just before one.
    fn maps(&self, offset: FileOffset) -> bool {
        (self.file.start - self.file.start.0 % PAGE_SIZE..self.file.end).contains(&offset)
    }

    fn address_of(&self, offset: FileOffset) -> ElfAddress {
        self.memory.start + (offset - self.file.start)
    }
}

impl Binary {
    /// The address of a position in the file. Segments may share a page, so executable ones come
    /// first, from the start of their first page.
    pub fn address_of(&self, offset: FileOffset) -> Option<ElfAddress> {
        let executable = || self.segments.iter().filter(|segment| segment.executable);
        let segment = executable()
            .find(|segment| segment.file.contains(&offset))
            .or_else(|| executable().find(|segment| segment.maps(offset)))
            .or_else(|| self.segments.iter().find(|segment| segment.file.contains(&offset)))?;
        Some(segment.address_of(offset))
    }

    /// Each address at which the page at this position in the file is loaded.
    pub fn addresses_of_page(&self, offset: FileOffset) -> impl Iterator<Item = ElfAddress> {
        let segments = self.segments.iter().filter(move |segment| segment.maps(offset));
        segments.map(move |segment| segment.address_of(offset))
    }

    /// The executable segments, each with its position in the file.
    pub fn code_segments(&self) -> impl Iterator<Item = (Range<ElfAddress>, FileOffset)> {
        let executable = self.segments.iter().filter(|segment| segment.executable);
        executable.map(|it| (it.memory.start..it.address_of(it.file.end), it.file.start))
    }

    /// From the first `PT_LOAD` address to the end of the last.
    pub fn image(&self) -> Range<ElfAddress> {
        let end = self.segments.iter().map(|segment| segment.memory.end).max();
        self.segments[0].memory.start..end.unwrap_or_default()
    }

    /// The position in the file of what is loaded at an address.
    pub fn offset_of(&self, address: ElfAddress) -> Option<FileOffset> {
        let segment = self.segment_at(address)?;
        Some(segment.file.start + (address - segment.memory.start))
    }

    /// The bytes from the address to the end of its segment, or none. The first call for a segment
    /// reads all of it, and keeps it.
    pub fn bytes_at(&self, address: ElfAddress) -> &[u8] {
        let bytes = self.segment_at(address).and_then(|Segment { memory, file, .. }| {
            let bytes = self.contents.read_bytes_at(file.start.0, file.end - file.start).ok()?;
            bytes.get((address - memory.start) as usize..)
        });
        bytes.unwrap_or_default()
    }

    /// A copy of a few bytes of one segment, for callers that have no use for the rest of it.
    pub fn copy(&self, range: Range<ElfAddress>) -> Option<Vec<u8>> {
        let Segment { memory, file, .. } = self.segment_at(range.start)?;
        let start = file.start + (range.start - memory.start);
        let size = range.end - range.start;
        (size <= file.end - start).then(|| self.contents.copy(start.0, size).ok())?
    }

    /// Whether the range is not empty and lies in one executable segment. Linkers leave what
    /// describes dropped code at 0, where a segment can only hold the ELF header, or at -1 or -2.
    pub fn is_code(&self, range: &Range<ElfAddress>) -> bool {
        let holds = |segment: &Segment| segment.executable && range.end <= segment.memory.end;
        range.start.0 != 0 && !range.is_empty() && self.segment_at(range.start).is_some_and(holds)
    }

    fn segment_at(&self, address: ElfAddress) -> Option<&Segment> {
        self.segments
            .iter()
            .find(|Segment { memory, file, .. }| address - memory.start < file.end - file.start)
    }
}
