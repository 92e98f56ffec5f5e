//! What tells one build from another.

use std::hash::Hasher;
use std::io;

use object::{LittleEndian as LE, Object, elf};

use super::{Binary, Contents, Elf, Segment};

/// Names one build.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ModuleId {
    /// The GNU build id, in hex.
    Build(String),
    /// A hash of the loaded segments, in hex, for a file without a build id of its own.
    Content(String),
}

pub(super) fn build_id(elf: &Elf) -> Option<String> {
    elf.build_id().ok()?.filter(|id| !id.is_empty()).map(hex::encode)
}

/// Hashes all that is loaded except the ELF header, which `strip` changes.
pub(super) fn content_id<'a>(
    contents: &Contents,
    segments: impl IntoIterator<Item = &'a Segment>,
) -> io::Result<ModuleId> {
    let header = size_of::<elf::FileHeader64<LE>>() as u64;
    let mut hasher = twox_hash::XxHash64::default();
    for Segment { memory, file, .. } in segments {
        hasher.write_u64(memory.start.0);
        contents.scan(file.start.0.max(header)..file.end.0, |bytes| hasher.write(bytes))?;
    }
    Ok(ModuleId::Content(format!("{:016x}", hasher.finish())))
}

impl Binary {
    /// Whether both load the same instructions at the same addresses, from the same positions.
    /// Reads all of their code, and is false if that cannot be done.
    pub fn has_same_code(&self, other: &Self) -> bool {
        let hash = |binary: &Self| {
            let code = binary.segments.iter().filter(|segment| segment.executable);
            binary.contents.is_readable().then(|| content_id(&binary.contents, code).ok())?
        };
        self.segments == other.segments && hash(self).is_some_and(|own| Some(own) == hash(other))
    }

    /// For a file that shares its build id with another build.
    pub fn identify_by_content(&mut self) {
        // A file that cannot be read must still not pass for any other.
        let unique = |_| ModuleId::Content(format!("{:016x}", fastrand::u64(..)));
        self.id = content_id(&self.contents, &self.segments).unwrap_or_else(unique);
    }
}
