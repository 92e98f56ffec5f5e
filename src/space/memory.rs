//! ELF images that exist only in memory: the vDSO, and libraries whose file is gone.

use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::path::Path;

use object::LittleEndian as LE;
use object::elf::{FileHeader64, PF_W, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};
use procfs::FromRead;
use procfs::process::{MMapPath, MemoryMaps};

use crate::arch::PAGE_SIZE;
use crate::os::process::Mapping;

const LARGEST_IMAGE: u64 = 1 << 30;

/// The kernel gives every 64-bit process the same vDSO, so sampcov's own will do.
pub fn vdso() -> Option<Vec<u8>> {
    let maps = MemoryMaps::from_file("/proc/self/maps").ok()?;
    let (start, end) = maps.iter().find(|map| map.pathname == MMapPath::Vdso)?.address;
    let mut image = vec![0; (end - start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, start).ok()?;
    Some(image)
}

/// A mapped file in the memory of a process.
pub struct Image {
    memory: File,
    start: u64,
    /// The first page, which holds the ELF headers and the build id.
    pub head: Vec<u8>,
}

impl Image {
    /// `task` is the `/proc` directory of a thread.
    pub fn find(task: &Path, mapping: &Mapping) -> Option<Self> {
        let (memory, start) = (File::open(task.join("mem")).ok()?, load_address(task, mapping)?);
        Some(Self { head: read_head(&memory, start)?, memory, start })
    }

    /// Puts the file together again from its read-only segments. Writable ones hold the process's
    /// data, so they are left as zeros. Sections are not loaded, so the result has none.
    pub fn read(&self) -> Option<Vec<u8>> {
        type Header = FileHeader64<LE>;
        let headers = Header::parse(&*self.head).ok()?.program_headers(LE, &*self.head).ok()?;
        let segments = || headers.iter().filter(|segment| segment.p_type(LE) == PT_LOAD);
        let bias = self.start.wrapping_sub(segments().next()?.p_vaddr(LE));

        let ends = segments().map(|it| it.p_offset(LE).saturating_add(it.p_filesz(LE)));
        let mut file = vec![0; ends.max().filter(|&size| size <= LARGEST_IMAGE)? as usize];
        for segment in segments().filter(|segment| !segment.p_flags(LE).contains(PF_W)) {
            let bytes = &mut file[segment.p_offset(LE) as usize..][..segment.p_filesz(LE) as usize];
            self.memory.read_exact_at(bytes, bias.wrapping_add(segment.p_vaddr(LE))).ok()?;
        }
        file.get_mut(offset_of!(Header, e_shoff)..offset_of!(Header, e_flags))?.fill(0);
        file.get_mut(offset_of!(Header, e_shnum)..size_of::<Header>())?.fill(0);
        // The library may have been unloaded meanwhile, and another put in its place.
        (read_head(&self.memory, self.start)? == self.head).then_some(file)
    }
}

fn read_head(memory: &File, start: u64) -> Option<Vec<u8>> {
    let mut head = vec![0; PAGE_SIZE as usize];
    memory.read_exact_at(&mut head, start).ok().map(|()| head)
}

/// Where the file's header is. A small file's first page is mapped again with each segment.
fn load_address(task: &Path, mapping: &Mapping) -> Option<u64> {
    let maps = MemoryMaps::from_file(task.join("maps")).ok()?;
    let below = maps.iter().rev().skip_while(|map| map.address.0 > mapping.range.start.0);
    let parts = below.take_while(|map| map.inode == mapping.inode);
    let headers = parts.skip_while(|map| map.offset != 0).take_while(|map| map.offset == 0);
    Some(headers.last()?.address.0)
}
