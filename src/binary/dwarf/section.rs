//! One DWARF section, read a page at a time. Most of a large binary is DWARF, and most of that is
//! needed once or never, so only the pages in recent use stay in memory.

use std::sync::{Arc, Mutex, OnceLock};

use object::{CompressedData, CompressedFileRange, CompressionFormat, Object, ObjectSection};

use crate::binary::Contents;
use crate::binary::search::DebugFile;

const PAGE_SIZE: usize = 4 << 10;
const CACHED_PAGES: usize = 256;
/// Units share their strings, so those are read in no order and many times.
const CACHED_STRING_PAGES: usize = 2048;

pub struct Section {
    pub size: usize,
    /// Read an address of 0 as -1. Linkers mark dropped code with either, but gimli skips only -1.
    pub has_no_code_at_zero: bool,
    store: Store,
}

enum Store {
    Paged {
        contents: Arc<Contents>,
        offset: u64,
        cache: Box<[Mutex<Option<Arc<Page>>>]>,
    },
    /// Can only be unpacked whole, which waits until it is read.
    Compressed {
        contents: Arc<Contents>,
        range: CompressedFileRange,
        whole: OnceLock<Option<Arc<Page>>>,
    },
    Whole(Option<Arc<Page>>),
}

pub struct Page {
    /// From the start of the section.
    pub start: usize,
    pub bytes: Vec<u8>,
}

impl Section {
    /// A section that is missing, or lies outside the file, is empty.
    pub fn new(file: &DebugFile, name: &str) -> Self {
        let range = file.elf().section_by_name(name).and_then(|it| it.compressed_file_range().ok());
        let contents = file.contents.clone();
        let fits = |range: &CompressedFileRange| {
            range.offset.saturating_add(range.compressed_size) <= contents.size()
        };
        let Some(range) = range.filter(fits) else { return Self::empty() };
        let size = range.uncompressed_size as usize;
        let store = if range.format == CompressionFormat::None {
            let has_strings = name.starts_with(gimli::SectionId::DebugStr.name());
            let most = if has_strings { CACHED_STRING_PAGES } else { CACHED_PAGES };
            let slots = size.div_ceil(PAGE_SIZE).clamp(1, most);
            let cache = (0..slots).map(|_| Mutex::default()).collect();
            Store::Paged { contents, offset: range.offset, cache }
        } else {
            Store::Compressed { contents, range, whole: OnceLock::new() }
        };
        Self { size, store, has_no_code_at_zero: name == gimli::SectionId::DebugLine.name() }
    }

    pub fn empty() -> Self {
        Self { size: 0, has_no_code_at_zero: false, store: Store::Whole(None) }
    }

    /// Reads the section now, so that it does not hold its file open.
    pub fn into_memory(self) -> Self {
        let whole = match &self.store {
            Store::Paged { contents, offset, .. } => read(contents, *offset, 0, self.size),
            _ => self.page(0),
        };
        Self { store: Store::Whole(whole), ..self }
    }

    /// The page that holds a position below `size`.
    pub fn page(&self, position: usize) -> Option<Arc<Page>> {
        match &self.store {
            Store::Paged { contents, offset, cache } => {
                let index = position / PAGE_SIZE;
                let start = index * PAGE_SIZE;
                let mut slot = cache[index % cache.len()].lock().ok()?;
                if slot.as_ref().is_none_or(|page| page.start != start) {
                    *slot = read(contents, *offset, start, PAGE_SIZE.min(self.size - start));
                }
                slot.clone()
            }
            Store::Compressed { contents, range, whole } => {
                whole.get_or_init(|| unpack(contents, range)).clone()
            }
            Store::Whole(whole) => whole.clone(),
        }
    }
}

fn read(contents: &Contents, offset: u64, start: usize, size: usize) -> Option<Arc<Page>> {
    let bytes = contents.copy(offset + start as u64, size as u64).ok()?;
    Some(Arc::new(Page { start, bytes }))
}

fn unpack(contents: &Contents, range: &CompressedFileRange) -> Option<Arc<Page>> {
    let data = &contents.copy(range.offset, range.compressed_size).ok()?;
    let CompressedFileRange { format, uncompressed_size, .. } = *range;
    let bytes = CompressedData { format, data, uncompressed_size }.decompress().ok()?;
    Some(Arc::new(Page { start: 0, bytes: bytes.into() }))
}
