//! Executables and libraries: their segments, symbols and debug info, each read when first needed.

mod contents;
mod debug;
mod dwarf;
mod frames;
mod id;
mod location;
mod names;
mod patches;
mod role;
mod search;
mod segments;
mod stubs;
mod symbols;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use object::read::elf::{ElfFile64, ProgramHeader};
use object::{FileKind, LittleEndian as LE, Object, ReadRef, elf};

pub use contents::Contents;
pub use debug::DebugInfo;
pub use dwarf::{FrameLayout, Inlined, Locator, Position, Row, Rows, UnoptimisedUnit};
pub use frames::descriptions;
pub use id::ModuleId;
use id::{build_id, content_id};
pub use location::Location;
pub use names::demangle;
pub use role::Role;
pub use search::DebugSearch;
use segments::Segment;
pub use symbols::{Symbol, Symbols};

use crate::arch;
use crate::arch::address::ElfAddress;
use crate::os::{path_text, regular};

pub type Elf<'a> = ElfFile64<'a, LE, &'a Contents>;
pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {path}: {cause}")]
    Read { path: PathBuf, cause: io::Error },
    #[error("{path} is not an ELF file")]
    NotElf { path: PathBuf },
    #[error("{path} is not built for {}, the only architecture that sampcov supports", arch::NAME)]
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
    patches: Arc<patches::Patches>,
    symbols: OnceLock<Symbols>,
    frames: OnceLock<Vec<Range<ElfAddress>>>,
    stubs: OnceLock<Vec<stubs::Stub>>,
}

impl Binary {
    /// `path` only names the file. All reads go through `file`, so it may be deleted or replaced.
    pub fn open(file: File, path: &Path) -> Result<Self> {
        let contents = Contents::of_file(file);
        Self::new(contents.map_err(|cause| Error::Read { path: path.into(), cause })?, path)
    }

    /// Whatever build is at that path now. The path may be as `path_text` wrote it.
    pub fn at(path: &Path) -> Option<Self> {
        let path = path.to_str().map_or_else(|| path.into(), path_text::decode);
        let binary = Self::open(regular::open(&path).ok()?.0, &path).ok()?;
        binary.release_file(vec![path]);
        Some(binary)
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
        Ok(Self::assemble(path, id, contents, segments))
    }

    fn assemble(path: &Path, id: ModuleId, contents: Contents, segments: Vec<Segment>) -> Self {
        Self {
            path: path.into(),
            id,
            contents: Arc::new(contents),
            segments,
            patches: Arc::default(),
            symbols: OnceLock::new(),
            frames: OnceLock::new(),
            stubs: OnceLock::new(),
        }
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

    /// False once the file has been written over, since a process that has it mapped may be
    /// running other code, once a read has failed, or after a patch that its graph does not
    /// allow for. Costs a few system calls.
    pub fn is_intact(&self) -> bool {
        !self.patches.has_late_patch() && self.contents.is_intact()
    }

    /// Stops holding the file in any way that could keep it from being deleted or unmounted.
    /// `names` are paths that may lead to it again; each call adds to them.
    pub fn release_file(&self, names: Vec<PathBuf>) {
        self.contents.release_file(names);
    }

    /// Notes that the kernel executed the file, so that nobody can write to it while it runs.
    pub fn mark_executed(&self) {
        self.contents.mark_write_protected();
    }

    /// The same binary without what has been read of it, which is read again if needed. `None` if
    /// it has no file to read from.
    pub fn unread(&self) -> Option<Self> {
        let contents = self.contents.unread()?;
        // `elf` relies on the headers being in memory.
        parse(&contents, &self.path).ok()?;
        let unread = Self::assemble(&self.path, self.id.clone(), contents, self.segments.clone());
        Some(Self { patches: self.patches.clone(), ..unread })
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

fn parse<'a>(contents: &'a Contents, path: &Path) -> Result<Elf<'a>> {
    let path = path.to_owned();
    let is_little_endian = contents.read_bytes_at(5, 1) == Ok(&[1]);
    match FileKind::parse(contents) {
        Ok(FileKind::Elf64) if is_little_endian => match Elf::parse(contents) {
            Ok(elf) if elf.architecture() == arch::ELF_ARCHITECTURE => Ok(elf),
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
