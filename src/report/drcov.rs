//! The covered blocks as drcov version 2, for Lighthouse and other plug-ins of disassemblers.

use std::io::{self, Write};

use super::Report;
use crate::cfg::BlockId;
use crate::text::clean;

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let modules = || report.coverage.modules.iter().zip(0..=u16::MAX);
    writeln!(out, "DRCOV VERSION: 2\nDRCOV FLAVOR: drcov")?;
    writeln!(out, "Module Table: version 2, count {}", modules().count())?;
    writeln!(out, "Columns: id, base, end, entry, path")?;
    let mut entries = Vec::new();
    for (covered, id) in modules() {
        let module = &report.recording[covered.index];
        let (base, end) = (module.image.start, module.image.end);
        // Readers split the row at each comma and space.
        let path = clean(&module.path).replace(", ", ",_");
        writeln!(out, "{id}, {:#018x}, {:#018x}, {:#018x}, {path}", base.0, end.0, 0)?;
        for block in covered.selection.blocks.ones().map(|index| BlockId(index as u32)) {
            if covered.proof.block(block).is_covered() {
                let block = covered.table[block];
                entries.extend(pieces(block.start - base, block.size).map(|piece| (piece, id)));
            }
        }
    }
    writeln!(out, "BB Table: {} bbs", entries.len())?;
    for ((offset, size), module) in entries {
        out.write_all(&offset.to_le_bytes())?;
        out.write_all(&size.to_le_bytes())?;
        out.write_all(&module.to_le_bytes())?;
    }
    Ok(())
}

/// A block cut to the sizes that an entry can hold. No entry reaches past 4 GiB.
fn pieces(offset: u64, size: u32) -> impl Iterator<Item = (u32, u16)> {
    (0..size).step_by(u16::MAX.into()).filter_map(move |done| {
        let size = (size - done).try_into().unwrap_or(u16::MAX);
        Some((u32::try_from(offset).ok()?.checked_add(done)?, size))
    })
}
