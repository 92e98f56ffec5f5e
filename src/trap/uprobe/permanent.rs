//! Tells code that stays mapped for the life of a process from a library that may be unloaded.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use object::read::elf::Dyn;
use object::{LittleEndian as LE, elf};

use crate::binary::Binary;
use crate::os::process::Mapping;

/// A mapped file's name as other files ask for it, and the names that it asks for.
struct Library<'a> {
    mapping: &'a Mapping,
    name: Vec<u8>,
    needs: Vec<Vec<u8>>,
}

/// Whether `wanted`, one of the `mappings` of thread `tid`, is the program or a library that the
/// program is linked to, directly or through others.
pub fn is_permanent(tid: i32, wanted: &Mapping, mappings: &[Mapping]) -> bool {
    let Ok(program) = fs::read_link(format!("/proc/{tid}/exe")) else { return false };
    if wanted.path == program {
        return true;
    }
    let libraries = mappings.iter().filter_map(|mapping| Library::read(tid, mapping));
    let (mut pending, mut others): (Vec<_>, Vec<_>) =
        libraries.partition(|library| library.mapping.path == program);
    while let Some(library) = pending.pop() {
        if library.mapping == wanted {
            return true;
        }
        for name in &library.needs {
            // Of two libraries with one name, either may have been loaded by hand.
            let namesakes = Vec::from_iter(others.extract_if(.., |other| other.name == *name));
            if namesakes.iter().all(|other| other.mapping.inode == namesakes[0].mapping.inode) {
                pending.extend(namesakes);
            }
        }
    }
    false
}

impl<'a> Library<'a> {
    fn read(tid: i32, mapping: &'a Mapping) -> Option<Self> {
        let path =
            PathBuf::from(format!("/proc/{tid}/root")).join(mapping.path.strip_prefix("/").ok()?);
        let binary = Binary::at(&path)?;
        let file = binary.elf();
        let sections = file.elf_section_table();
        let (entries, strings) = sections.dynamic(LE, file.data()).ok()??;
        let strings = sections.strings(LE, file.data(), strings).ok()?;
        let texts = |tag| {
            let tagged = entries.iter().filter(move |entry| entry.d_tag(LE) == tag);
            tagged.filter_map(|entry| entry.string(LE, strings).ok()).map(Vec::from)
        };
        let name =
            texts(elf::DT_SONAME).next().or_else(|| Some(path.file_name()?.as_bytes().into()))?;
        Some(Self { mapping, name, needs: texts(elf::DT_NEEDED).collect() })
    }
}
