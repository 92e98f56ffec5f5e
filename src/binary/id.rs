//! What tells one build from another.

use std::hash::Hasher;
use std::io;

use object::{LittleEndian as LE, Object, elf};

use super::{Contents, Elf, Segment};

/// Names one build.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ModuleId {
    /// The GNU build id, in hex.
    Build(String),
    /// A hash of the loaded segments, in hex, for a file without a build id.
    Content(String),
}

pub(super) fn build_id(elf: &Elf) -> Option<String> {
    elf.build_id().ok()?.filter(|id| !id.is_empty()).map(hex::encode)
}

/// Hashes all that is loaded except the ELF header, which `strip` changes.
pub(super) fn content_id(contents: &Contents, segments: &[Segment]) -> io::Result<ModuleId> {
    let header = size_of::<elf::FileHeader64<LE>>() as u64;
    let mut hasher = twox_hash::XxHash64::default();
    for Segment { memory, file, .. } in segments {
        hasher.write_u64(memory.start.0);
        contents.scan(file.start.0.max(header)..file.end.0, |bytes| hasher.write(bytes))?;
    }
    Ok(ModuleId::Content(format!("{:016x}", hasher.finish())))
}
