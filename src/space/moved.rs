//! Code that a process has moved from its file to anonymous memory at the same address, as servers
//! do to get huge pages. It counts as the file's only if the bytes are the same.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::files::{self, View};
use crate::arch::HUGE_PAGE_SIZE;
use crate::arch::address::{FileOffset, RuntimeAddress};
use crate::binary::Binary;
use crate::os::process::Mapping;

/// How much is compared at one time.
const CHUNK: u64 = 256 << 10;

pub struct MovedCode<'a> {
    /// A mapping of the file that is still in place.
    pub neighbour: &'a Mapping,
    pub range: Range<RuntimeAddress>,
    /// Where the file's first byte would be.
    pub origin: RuntimeAddress,
}

/// Where each stretch of memory starts that lies beside another file's mapping, as moved code
/// lies beside the rest of its binary.
pub fn candidates(pid: i32) -> Vec<RuntimeAddress> {
    let layout = Mapping::all(pid);
    let mut starts = Vec::new();
    for pair in layout.windows(2) {
        let [below, above] = pair else { continue };
        // Segments are aligned to at most a huge page.
        if above.range.start - below.range.end <= HUGE_PAGE_SIZE && below.inode != above.inode {
            starts.extend((above.inode != 0).then_some(below.range.start));
            starts.extend((below.inode != 0).then_some(above.range.start));
        }
    }
    starts
}

/// The code of a neighbouring file that lies in `range`. `layout` is all of the process's memory.
pub fn find<'a>(
    view: &View,
    layout: &'a [Mapping],
    range: &Range<RuntimeAddress>,
) -> Option<MovedCode<'a>> {
    let memory = File::open(view.live.as_ref()?.join("mem")).ok()?;
    let files = || layout.iter().filter(|mapping| mapping.inode != 0);
    let below = files().rfind(|mapping| mapping.range.end <= range.start);
    let above = files().find(|mapping| mapping.range.start >= range.end);
    below.into_iter().chain(above).find_map(|neighbour| {
        let file = view.open(neighbour)?.file;
        let binary = Binary::open(file, &files::plain_path(neighbour)).ok()?;
        let biases =
            binary.addresses_of_page(neighbour.offset).map(|at| neighbour.range.start - at.0);
        for bias in biases {
            for (code, offset) in binary.code_segments() {
                let start = bias + code.start.0;
                let common = start.max(range.start)..(bias + code.end.0).min(range.end);
                let origin = start - offset.0;
                if !common.is_empty() && is_same(&binary, &memory, &common, origin) {
                    return Some(MovedCode { neighbour, range: common, origin });
                }
            }
        }
        None
    })
}

fn is_same(
    binary: &Binary,
    memory: &File,
    range: &Range<RuntimeAddress>,
    origin: RuntimeAddress,
) -> bool {
    (range.start.0..range.end.0).step_by(CHUNK as usize).all(|start| {
        let mut bytes = vec![0; CHUNK.min(range.end.0 - start) as usize];
        let address = binary.address_of(FileOffset(RuntimeAddress(start) - origin));
        let in_file = address.and_then(|at| binary.copy(at..at + bytes.len() as u64));
        memory.read_exact_at(&mut bytes, start).is_ok() && in_file == Some(bytes)
    })
}
