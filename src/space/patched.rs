//! Code that a process has changed in its own memory, as hooking and mocking libraries do.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use crate::arch::address::{FileOffset, RuntimeAddress};
use crate::arch::{BREAKPOINT_BYTE, PAGE_SIZE};
use crate::binary::Binary;
use crate::os::process::{self, Mapping};

/// The bits of an entry in `/proc/PID/pagemap`.
const PRESENT_OR_SWAPPED: u64 = 0b11 << 62;
const BACKED_BY_FILE: u64 = 1 << 61;

/// The bytes of a mapping that differ from the file, in order. Breakpoints do not count, since
/// whoever planted them runs the instruction beneath.
pub fn find(pid: i32, mapping: &Mapping, binary: &Binary) -> Vec<Range<RuntimeAddress>> {
    let mut patches: Vec<Range<RuntimeAddress>> = Vec::new();
    for page in private_pages(pid, &mapping.range).unwrap_or_default() {
        for address in changed_bytes(pid, page, mapping, binary).unwrap_or_default() {
            match patches.last_mut() {
                Some(last) if last.end == address => last.end = address + 1,
                _ => patches.push(address..address + 1),
            }
        }
    }
    if !patches.is_empty() {
        // The file may have been unmapped meanwhile, and its addresses put to another use.
        let mut current = process::mappings(pid);
        current.retain(|current| current.origin() == mapping.origin());
        patches.retain(|patch| current.iter().any(|it| it.range.contains(&patch.start)));
    }
    patches
}

/// The pages that have been written to, and so are no longer the file's own.
fn private_pages(pid: i32, range: &Range<RuntimeAddress>) -> Option<Vec<RuntimeAddress>> {
    let entry_offset = |address: RuntimeAddress| address.0 / PAGE_SIZE * size_of::<u64>() as u64;
    let mut entries = vec![0; (entry_offset(range.end) - entry_offset(range.start)) as usize];
    let pagemap = File::open(format!("/proc/{pid}/pagemap")).ok()?;
    pagemap.read_exact_at(&mut entries, entry_offset(range.start)).ok()?;
    let entries = entries.as_chunks().0.iter().map(|&entry| u64::from_ne_bytes(entry));
    let is_private = |entry: u64| entry & PRESENT_OR_SWAPPED != 0 && entry & BACKED_BY_FILE == 0;
    let private = entries.zip(0..).filter(|&(entry, _)| is_private(entry));
    Some(private.map(|(_, index)| range.start + index * PAGE_SIZE).collect())
}

fn changed_bytes(
    pid: i32,
    page: RuntimeAddress,
    mapping: &Mapping,
    binary: &Binary,
) -> Option<Vec<RuntimeAddress>> {
    let offset: FileOffset = mapping.offset + (page - mapping.range.start);
    let page_start = binary.address_of(offset)?;
    // A segment need not fill its first and last page.
    let (segment, _) = binary.code_segments().find(|(segment, _)| page_start < segment.end)?;
    let code = segment.start.max(page_start)..segment.end.min(page_start + PAGE_SIZE);
    let start = page + (code.start - page_start);
    let in_file = binary.copy(code.clone())?;
    let mut in_memory = vec![0; in_file.len()];
    File::open(format!("/proc/{pid}/mem")).ok()?.read_exact_at(&mut in_memory, start.0).ok()?;
    let bytes = in_memory.into_iter().zip(in_file).zip(0..);
    let changed = bytes.filter(|&((new, old), _)| new != old && new != BREAKPOINT_BYTE);
    let changed = changed.filter(|&(_, index)| !binary.has_detour_at(code.start + index));
    Some(changed.map(|(_, index)| start + index).collect())
}
