//! From an address to its function, file, line and inline chain.

use std::ops::Range;
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult};

use super::entries::Lineage;
use super::functions::Functions;
use super::{Reader, Units, entries, paths};
use crate::arch::address::ElfAddress;
use crate::binary::{DebugInfo, Location};

/// Keeps what it has parsed, so one should serve all the addresses of a module.
pub struct Locator {
    debug: Arc<DebugInfo>,
    context: Option<Context<Reader>>,
    functions: Functions,
}

impl Locator {
    pub fn new(debug: Arc<DebugInfo>) -> Self {
        let context = debug.units().and_then(|units| {
            let context = Context::from_arc_dwarf(units.dwarf.clone());
            context.inspect_err(|_| debug.note_damage("hotspots have no lines")).ok()
        });
        Self { debug, context, functions: Functions::default() }
    }

    /// The inline chain, innermost function first. It is never empty.
    pub fn locate(&mut self, address: ElfAddress) -> Vec<Location<String>> {
        let mut chain = self.chain(address).unwrap_or_else(|_| {
            self.debug.note_damage("some hotspots have no lines or inlined functions");
            Vec::new()
        });
        if chain.is_empty() {
            let context = self.context.as_ref();
            let line = context.and_then(|context| context.find_location(address.0).ok()?);
            chain.push(Location { source: line.and_then(source), ..self.debug.locate(address) });
        }
        chain
    }

    /// The file, line and column of each stretch of the code in a range that has all three.
    pub fn columns(&self, code: Range<ElfAddress>) -> Vec<(Range<ElfAddress>, String, u32, u32)> {
        let context = self.context.as_ref();
        let rows = context.and_then(|it| it.find_location_range(code.start.0, code.end.0).ok());
        let stretch = |(start, size, location): (u64, u64, addr2line::Location)| {
            let column = location.column.filter(|&column| column != 0)?;
            let (path, line) = source(location)?;
            Some((ElfAddress(start)..ElfAddress(start) + size, path, line, column))
        };
        rows.into_iter().flatten().filter_map(stretch).collect()
    }

    /// Empty if DWARF describes no function there.
    fn chain(&mut self, address: ElfAddress) -> gimli::Result<Vec<Location<String>>> {
        let mut chain = Vec::new();
        let (Some(units), Some(context)) = (self.debug.units(), &self.context) else {
            return Ok(chain);
        };
        if !self.debug.binary().is_code(&(address..address + 1)) {
            return Ok(chain);
        }
        let mut frames = finish(units, context.find_frames(address.0))?;
        let Some(unit) = finish(units, context.find_dwarf_and_unit(address.0)) else {
            return Ok(chain);
        };
        while let Some(frame) = frames.next()? {
            let Some(offset) = frame.dw_die_offset else { break };
            let entry = unit.entry(offset)?;
            let is_outermost = entry.tag() == gimli::DW_TAG_subprogram;
            // A dropped function is left at 0, and a long one reaches real code from there.
            let holds = |range: &Range<_>| range.contains(&address);
            if is_outermost && !entries::code_of(&self.debug, unit, &entry).iter().any(holds) {
                return Ok(Vec::new());
            }
            // Coverage names functions by symbol, and aliases or folded code make DWARF differ.
            let name = if is_outermost && self.debug.symbols().at(address).is_some() {
                None
            } else {
                self.functions.name(&self.debug, unit, &entry)
            };
            chain.push(Location {
                function: name.map_or_else(|| self.debug.locate(address).function, str::to_owned),
                declared: self
                    .functions
                    .declared(units, &Lineage::read(units, (unit, entry.offset()))),
                source: frame.location.and_then(source),
            });
        }
        Ok(chain)
    }
}

fn source(location: addr2line::Location) -> Option<(String, u32)> {
    Some((paths::normalise(location.file?), location.line.filter(|&line| line != 0)?))
}

/// Completes a lookup, loading the split units that it asks for.
fn finish<L>(units: &Units, mut lookup: LookupResult<L>) -> L::Output
where
    L: LookupContinuation<Buf = Reader>,
{
    loop {
        match lookup {
            LookupResult::Output(output) => return output,
            LookupResult::Load { load, continuation } => {
                let dwarf = units.splits.as_ref().and_then(|splits| {
                    splits.load(
                        &load.parent,
                        load.dwo_id,
                        load.comp_dir.as_ref(),
                        load.path.as_ref(),
                    )
                });
                lookup = continuation.resume(dwarf.map(Arc::new));
            }
        }
    }
}
