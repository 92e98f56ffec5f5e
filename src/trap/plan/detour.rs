//! Diverts the taken outcome of a conditional jump to a trap of its own, in padding.
//!
//! Only one byte of the displacement changes, so a thread that runs the jump meanwhile sees either
//! target and never a mixture. Padding never runs, so its trap can stay after the jump is restored.

use fixedbitset::FixedBitSet;

use super::{Code, Detour, Edit, Site, SiteKind};
use crate::arch::{self, ConditionalJump, address::ElfAddress};
use crate::cfg::{Exit, Table};

/// Compilers align code to at most this many bytes. A longer gap may hold something else.
const LONGEST_GAP: u64 = 64;
/// Padding this far past the first block is not used, which bounds the size of `Padding::free`.
const REACH: u64 = 1 << 31;

/// The bytes between blocks that no detour leads to yet.
pub struct Padding {
    start: ElfAddress,
    /// By distance from `start`.
    free: FixedBitSet,
}

impl Padding {
    pub fn find(table: &Table, code: Code) -> Self {
        let start = table.blocks.first().map(|block| block.start).unwrap_or_default();
        let size = table.blocks.last().map_or(0, |block| block.end() - start).min(REACH);
        let mut free = FixedBitSet::with_capacity(size as usize);
        for (before, after) in table.blocks.iter().zip(table.blocks.iter().skip(1)) {
            let gap = after.start - before.end();
            if gap == 0 || gap > LONGEST_GAP || after.start - start > size {
                continue;
            }
            let bytes = code(before.end()).get(..gap as usize).unwrap_or_default();
            if table[before.function].unsure || arch::padding(bytes) as u64 != gap {
                continue;
            }
            // A call that was taken never to return may do so after all.
            let is_closed = !matches!(before.exit, Exit::Call(_) | Exit::Kernel);
            if is_closed || bytes[0] == arch::BREAKPOINT_BYTE {
                let first = (before.end() - start) as usize + usize::from(!is_closed);
                // A trap in the last byte would leave a thread at the start of the next block.
                free.insert_range(first..((after.start - start) as usize - 1).max(first));
            }
        }
        Self { start, free }
    }

    /// Takes a byte of padding for the jump at `address`, if there is one in reach.
    pub fn divert(
        &mut self,
        address: ElfAddress,
        jump: &ConditionalJump,
        code: Code,
    ) -> Option<Site> {
        let width = jump.displacement.end - jump.displacement.start;
        // Nearby padding is all that short jumps can reach, so long ones try further off first.
        let positions: &[u64] = if width == 1 { &[0] } else { &[1, 0] };
        for &position in positions {
            let byte = jump.displacement.start + position;
            let original = *code(byte).first()?;
            let value = |byte: u8| if width == 1 { i64::from(byte as i8) } else { i64::from(byte) };
            for planted in 0..=u8::MAX {
                let shift = (value(planted) - value(original)) << (8 * position);
                let trap = jump.target + shift as u64;
                let index = (trap - self.start) as usize;
                if self.free.contains(index) && is_one_segment(code, address, trap) {
                    self.free.remove(index);
                    let edit = Edit { address: byte, original, planted };
                    let kind =
                        SiteKind::Detour(Detour { jump: address, target: jump.target, edit });
                    return Some(Site { address: trap, original: code(trap)[0], kind });
                }
            }
        }
        None
    }
}

fn is_one_segment(code: Code, one: ElfAddress, other: ElfAddress) -> bool {
    let (low, high) = (one.min(other), one.max(other));
    code(low).len() as u64 > high - low
}
