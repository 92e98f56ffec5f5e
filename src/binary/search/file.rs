//! An ELF file that holds DWARF, and what it says about other such files.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gimli::{EndianSlice, LittleEndian, Reader};
use object::{Object, ObjectSection};

use crate::binary::{Binary, Contents, Elf, build_id, parse};
use crate::os::regular;

#[derive(Clone)]
pub struct DebugFile {
    pub path: PathBuf,
    /// Without symbolic links, as the kernel names it.
    pub real_path: PathBuf,
    pub contents: Arc<Contents>,
}

/// Names the file that holds what several debug files share, as `dwz -m` writes it.
pub struct SupplementLink {
    pub path: PathBuf,
    /// In hex.
    pub id: String,
}

impl DebugFile {
    pub fn open(file: File, path: &Path) -> Option<Self> {
        let real_path = regular::real_path(&file).unwrap_or_else(|_| path.into());
        let contents = Contents::of_file(file).ok()?;
        parse(&contents, path).ok()?;
        Some(Self { path: path.into(), real_path, contents: Arc::new(contents) })
    }

    pub fn of_binary(binary: &Binary) -> Self {
        let path = binary.path.clone();
        Self { real_path: path.clone(), path, contents: binary.contents.clone() }
    }

    pub fn elf(&self) -> Elf<'_> {
        Elf::parse(&self.contents).expect("these same bytes were parsed when they were opened")
    }

    pub fn has_section(&self, name: &str) -> bool {
        let range = self.elf().section_by_name(name).and_then(|section| section.file_range());
        range.is_some_and(|(_, size)| size > 0)
    }

    /// The address and size of the main code section, which a debug file states too.
    pub fn text(&self) -> Option<(u64, u64)> {
        self.elf().section_by_name(".text").map(|section| (section.address(), section.size()))
    }

    pub fn has_lines(&self) -> bool {
        self.has_section(".debug_info") && self.has_section(".debug_line")
    }

    /// The build id, or else the checksum that a DWARF 5 supplementary file goes by. In hex.
    pub fn id(&self) -> Option<String> {
        let checksum = || self.debug_sup().filter(|(is_supplement, _)| *is_supplement);
        build_id(&self.elf()).or_else(|| Some(checksum()?.1.id))
    }

    /// The checksum that a debug link states.
    pub fn crc(&self) -> Option<u32> {
        let mut hasher = crc32fast::Hasher::new();
        self.contents.scan(0..self.contents.size(), |bytes| hasher.update(bytes)).ok()?;
        Some(hasher.finalize())
    }

    /// The name and checksum of the separate debug file.
    pub fn debug_link(&self) -> Option<(&Path, u32)> {
        let (name, crc) = self.elf().gnu_debuglink().ok()??;
        Some((path_of(name), crc))
    }

    pub fn supplement_link(&self) -> Option<SupplementLink> {
        match self.elf().gnu_debugaltlink() {
            Ok(Some((path, id))) => {
                Some(SupplementLink { path: path_of(path).into(), id: hex::encode(id) })
            }
            _ => {
                self.debug_sup().and_then(|(is_supplement, link)| (!is_supplement).then_some(link))
            }
        }
    }

    /// Whether `.debug_sup` marks this file as the supplement, and what else it says.
    fn debug_sup(&self) -> Option<(bool, SupplementLink)> {
        let bytes = self.elf().section_by_name(".debug_sup")?.uncompressed_data().ok()?;
        let mut input = EndianSlice::new(&bytes, LittleEndian);
        let _version = input.read_u16().ok()?;
        let is_supplement = input.read_u8().ok()? != 0;
        let path = path_of(input.read_null_terminated_slice().ok()?.slice()).into();
        let length = input.read_uleb128().ok()?;
        let id = hex::encode(input.split(length as usize).ok()?.slice());
        Some((is_supplement, SupplementLink { path, id }))
    }
}

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
