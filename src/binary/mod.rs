//! Executables and libraries: their segments, symbols and debug info, each read when first needed.

mod contents;
mod debug;
mod dwarf;
mod frames;
mod id;
mod location;
mod names;
mod search;
mod stubs;
mod symbols;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Architecture, FileKind, LittleEndian as LE, Object, ReadRef, elf};

pub use contents::Contents;
pub use debug::DebugInfo;
pub use dwarf::{Inlined, Locator, Row, Rows};
pub use frames::descriptions;
pub use id::ModuleId;
use id::{build_id, content_id};
pub use location::Location;
pub use names::demangle;
pub use search::DebugSearch;
pub use symbols::{Symbol, Symbols};

use crate::arch::address::{ElfAddress, FileOffset};
use crate::os::regular;

pub type Elf<'a> = ElfFile64<'a, LE, &'a Contents>;
pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {path}: {cause}")]
    Read { path: PathBuf, cause: io::Error },
    #[error("{path} is not an ELF file")]
    NotElf { path: PathBuf },
    #[error("{path} is not built for 64-bit x86, the only architecture that sampcov supports")]
    Architecture { path: PathBuf },
    #[error("{path} is damaged ({cause}); reinstall or rebuild it")]
    Damaged { path: PathBuf, cause: String },
}

pub struct Binary {
    path: PathBuf,
    id: ModuleId,
    contents: Arc<Contents>,
    /// In order of address.
    segments: Vec<Segment>,
    symbols: OnceLock<Symbols>,
    frames: OnceLock<Vec<Range<ElfAddress>>>,
    stubs: OnceLock<Vec<stubs::Stub>>,
}

/// A `PT_LOAD` segment.
struct Segment {
    memory: Range<ElfAddress>,
    file: Range<FileOffset>,
    executable: bool,
}

impl Binary {
    /// `path` only names the file. All reads go through `file`, so it may be deleted or replaced.
    pub fn open(file: File, path: &Path) -> Result<Self> {
        let contents = Contents::of_file(file);
        Self::new(contents.map_err(|cause| Error::Read { path: path.into(), cause })?, path)
    }

    /// Whatever build is at that path now.
    pub fn at(path: &Path) -> Option<Self> {
        Self::open(regular::open(path).ok()?.0, path).ok()
    }

    pub fn from_bytes(bytes: Vec<u8>, path: &Path) -> Result<Self> {
        Self::new(Contents::of_bytes(bytes), path)
    }

    fn new(contents: Contents, path: &Path) -> Result<Self> {
        let elf = parse(&contents, path)?;
        let damaged = |cause: &str| Error::Damaged { path: path.into(), cause: cause.into() };
        let headers = elf.elf_program_headers().iter();
        let loaded = headers.filter(|header| header.p_type(LE) == elf::PT_LOAD);
        let segments: Option<Vec<_>> = loaded.map(|load| Segment::new(load, &contents)).collect();
        let mut segments = segments.ok_or_else(|| damaged("a segment lies outside the file"))?;
        segments.sort_by_key(|segment| segment.memory.start);
        if segments.is_empty() {
            return Err(damaged("it has nothing to load"));
        }
        let id = match build_id(&elf) {
            Some(id) => ModuleId::Build(id),
            None => content_id(&contents, &segments)
                .map_err(|cause| Error::Read { path: path.into(), cause })?,
        };
        Ok(Self {
            path: path.into(),
            id,
            contents: Arc::new(contents),
            segments,
            symbols: OnceLock::new(),
            frames: OnceLock::new(),
            stubs: OnceLock::new(),
        })
    }

    pub fn id(&self) -> &ModuleId {
        &self.id
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// When the file was last written, in seconds since 1970.
    pub fn modified(&self) -> u64 {
        self.contents.modified()
    }

    /// False once the file has been written over. Reads fail from then on, and a process that has
    /// it mapped may be running other code. Costs a system call.
    pub fn is_intact(&self) -> bool {
        self.contents.is_intact()
    }

    /// From the first `PT_LOAD` address to the end of the last.
    pub fn image(&self) -> Range<ElfAddress> {
        let end = self.segments.iter().map(|segment| segment.memory.end).max();
        self.segments[0].memory.start..end.unwrap_or_default()
    }

    /// The address of a position in the file. Segments are mapped by whole pages and may share one,
    /// so executable segments come first, from the start of their first page.
    pub fn address_of(&self, offset: FileOffset) -> Option<ElfAddress> {
        const PAGE: u64 = 4096;
        let holds = |segment: &&Segment, slack: u64| {
            let start = segment.file.start;
            (start - start.0 % slack..segment.file.end).contains(&offset)
        };
        let executable = || self.segments.iter().filter(|segment| segment.executable);
        let segment = executable()
            .find(|segment| holds(segment, 1))
            .or_else(|| executable().find(|segment| holds(segment, PAGE)))
            .or_else(|| self.segments.iter().find(|segment| holds(segment, 1)))?;
        Some(segment.memory.start + (offset - segment.file.start))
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

    pub fn elf(&self) -> Elf<'_> {
        Elf::parse(&self.contents).expect("`new` parsed these same bytes, which `Contents` keeps")
    }

    /// The functions in the symbol table, or else in the dynamic one.
    pub fn symbols(&self) -> &Symbols {
        self.symbols.get_or_init(|| Symbols::read(&self.elf(), self))
    }

    /// The code that each entry of `.eh_frame` and `.debug_frame` describes, in order.
    pub fn function_ranges(&self) -> &[Range<ElfAddress>] {
        self.frames.get_or_init(|| frames::function_ranges(self))
    }

    /// Names an address without debug info.
    pub fn locate(&self, address: ElfAddress) -> Location<String> {
        Location { function: self.name(self.symbols(), address), declared: None, source: None }
    }

    fn name(&self, symbols: &Symbols, address: ElfAddress) -> String {
        if let Some(symbol) = symbols.at(address) {
            return demangle(symbols.name(symbol));
        }
        let stubs = self.stubs.get_or_init(|| stubs::read(self));
        if let Some(stub) = holding(stubs, |stub| &stub.range, address) {
            return format!("{}@plt", demangle(&stub.target));
        }
        let frame = holding(self.function_ranges(), |range| range, address);
        let symbol = match frame {
            Some(frame) => symbols.at(frame.start),
            None => symbols.before(address).filter(|symbol| symbol.range.is_empty()),
        };
        symbol.map(|symbol| demangle(symbols.name(symbol))).unwrap_or_else(|| {
            let file = self.path.file_name().unwrap_or(self.path.as_os_str());
            format!("{}+{}", file.display(), frame.map_or(address, |frame| frame.start))
        })
    }
}

impl Segment {
    fn new(header: &elf::ProgramHeader64<LE>, contents: &Contents) -> Option<Self> {
        let (address, offset) = (header.p_vaddr(LE), header.p_offset(LE));
        let (in_file, in_memory) = (header.p_filesz(LE), header.p_memsz(LE));
        let end = offset.checked_add(in_file).filter(|&end| in_file == 0 || end <= contents.size());
        Some(Self {
            memory: ElfAddress(address)..ElfAddress(address.checked_add(in_memory.max(in_file))?),
            file: FileOffset(offset)..FileOffset(end?),
            executable: header.p_flags(LE).contains(elf::PF_X),
        })
    }
}

fn parse<'a>(contents: &'a Contents, path: &Path) -> Result<Elf<'a>> {
    let path = path.to_owned();
    let is_little_endian = contents.read_bytes_at(5, 1) == Ok(&[1]);
    match FileKind::parse(contents) {
        Ok(FileKind::Elf64) if is_little_endian => match Elf::parse(contents) {
            Ok(elf) if elf.architecture() == Architecture::X86_64 => Ok(elf),
            Ok(_) => Err(Error::Architecture { path }),
            Err(cause) => Err(Error::Damaged { path, cause: cause.to_string() }),
        },
        Ok(FileKind::Elf32 | FileKind::Elf64) => Err(Error::Architecture { path }),
        _ => Err(Error::NotElf { path }),
    }
}

/// Of items sorted by start, the one whose range holds the address.
fn holding<T>(
    items: &[T],
    range: impl Fn(&T) -> &Range<ElfAddress>,
    address: ElfAddress,
) -> Option<&T> {
    let started = items.partition_point(|item| range(item).start <= address);
    items[..started].last().filter(|item| address < range(item).end)
}
