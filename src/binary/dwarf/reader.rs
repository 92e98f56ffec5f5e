//! Lets gimli and addr2line read a `Section` without all of it being in memory.

use std::borrow::Cow;
use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use gimli::{Error, LittleEndian, ReaderOffsetId, Result};

use super::section::{Page, Section};

pub struct Reader {
    section: Arc<Section>,
    start: usize,
    end: usize,
    /// The page last read from.
    page: Option<Arc<Page>>,
}

impl Reader {
    pub fn new(section: Section) -> Self {
        Self { start: 0, end: section.size, section: Arc::new(section), page: None }
    }

    fn require(&self, length: usize) -> Result<()> {
        if length <= self.end - self.start { Ok(()) } else { Err(self.eof()) }
    }

    fn eof(&self) -> Error {
        Error::UnexpectedEof(gimli::Reader::offset_id(self))
    }

    /// Passes the first `length` bytes to `visit`, page by page. Returns the last page visited.
    fn visit(
        &self,
        length: usize,
        mut visit: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<Option<Arc<Page>>> {
        self.require(length)?;
        let (mut position, end) = (self.start, self.start + length);
        while position < end {
            let page = self.section.page(position).ok_or_else(|| self.eof())?;
            let bytes = &page.bytes[position - page.start..page.bytes.len().min(end - page.start)];
            position += bytes.len();
            if visit(bytes).is_break() || position == end {
                return Ok(Some(page));
            }
        }
        Ok(None)
    }

    /// What is left of the current page, which may reach past `end`.
    #[inline]
    fn at_hand(&self) -> &[u8] {
        let Some(page) = &self.page else { return &[] };
        page.bytes.get(self.start.wrapping_sub(page.start)..).unwrap_or_default()
    }

    #[cold]
    fn turn_page(&mut self, mut buffer: &mut [u8]) -> Result<()> {
        let length = buffer.len();
        self.page = self.visit(length, |bytes| {
            let (filled, rest) = std::mem::take(&mut buffer).split_at_mut(bytes.len());
            filled.copy_from_slice(bytes);
            buffer = rest;
            ControlFlow::Continue(())
        })?;
        self.start += length;
        Ok(())
    }
}

/// A copy has no page: addr2line stores many, which would otherwise keep every page in memory.
impl Clone for Reader {
    fn clone(&self) -> Self {
        Self { section: self.section.clone(), page: None, ..*self }
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reader({:#x}..{:#x})", self.start, self.end)
    }
}

impl gimli::Reader for Reader {
    type Endian = LittleEndian;
    type Offset = usize;

    #[inline]
    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    #[inline]
    fn len(&self) -> usize {
        self.end - self.start
    }

    fn empty(&mut self) {
        self.start = self.end;
    }

    fn truncate(&mut self, length: usize) -> Result<()> {
        self.require(length).map(|()| self.end = self.start + length)
    }

    #[inline]
    fn offset_from(&self, base: &Self) -> usize {
        self.start - base.start
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.start as u64)
    }

    /// Only `Dwarf::format_error` asks, and an id does not say which section it is from.
    fn lookup_offset_id(&self, _: ReaderOffsetId) -> Option<usize> {
        None
    }

    fn find(&self, byte: u8) -> Result<usize> {
        let mut found = memchr::memchr(byte, self.at_hand());
        if found.is_none() {
            let mut passed = 0;
            self.visit(self.len(), |bytes| {
                found = memchr::memchr(byte, bytes).map(|index| passed + index);
                passed += bytes.len();
                if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
        }
        found.filter(|&index| index < self.len()).ok_or_else(|| self.eof())
    }

    #[inline]
    fn skip(&mut self, length: usize) -> Result<()> {
        self.require(length).map(|()| self.start += length)
    }

    fn split(&mut self, length: usize) -> Result<Self> {
        let mut head = self.clone();
        head.truncate(length)?;
        self.start = head.end;
        Ok(head)
    }

    fn to_slice(&self) -> Result<Cow<'_, [u8]>> {
        let mut copy = Vec::new();
        self.visit(self.len(), |bytes| {
            copy.extend_from_slice(bytes);
            ControlFlow::Continue(())
        })?;
        Ok(copy.into())
    }

    fn to_string(&self) -> Result<Cow<'_, str>> {
        String::from_utf8(self.to_slice()?.into()).map(Cow::Owned).map_err(|_| Error::BadUtf8)
    }

    fn to_string_lossy(&self) -> Result<Cow<'_, str>> {
        Ok(crate::os::path_text::encode(&self.to_slice()?).into())
    }

    #[inline]
    fn read_slice(&mut self, buffer: &mut [u8]) -> Result<()> {
        match self.at_hand().get(..buffer.len()) {
            Some(bytes) if bytes.len() <= self.len() => {
                buffer.copy_from_slice(bytes);
                self.start += buffer.len();
                Ok(())
            }
            _ => self.turn_page(buffer),
        }
    }

    /// Most reads are of one byte.
    #[inline(always)]
    fn read_u8(&mut self) -> Result<u8> {
        let mut byte = [0];
        match self.at_hand().first() {
            Some(&first) if self.start < self.end => {
                (byte[0], self.start) = (first, self.start + 1)
            }
            _ => self.turn_page(&mut byte)?,
        }
        Ok(byte[0])
    }

    fn read_address(&mut self, size: u8) -> Result<u64> {
        if size != 8 {
            return Err(Error::UnsupportedAddressSize(size));
        }
        let address = self.read_u64()?;
        Ok(if address == 0 && self.section.has_no_code_at_zero { u64::MAX } else { address })
    }
}
