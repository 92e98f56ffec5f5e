//! Reads rules from a module's call frame information: `.eh_frame`, then `.debug_frame`.

use std::sync::Arc;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, LittleEndian,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection, UnwindTableRow,
};
use object::elf::PT_GNU_EH_FRAME;
use object::read::elf::ProgramHeader;
use object::{Object, ObjectSection};

use super::rule::{Base, Expression, Rule, Saved};
use crate::address::ElfAddress;
use crate::arch::Registers;
use crate::arch::frames::WORD;
use crate::binary::{Binary, DebugInfo};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
/// The start of the function that an address is in, and the rule at that address.
type Found = (ElfAddress, Rule);

/// The parts of one module's CFI that take time to prepare. Each is made when first needed.
#[derive(Default)]
pub struct Tables {
    debug: Option<Arc<DebugInfo>>,
    eh_frame: Option<Index>,
    debug_frame: Option<(Vec<u8>, Index)>,
}

impl Tables {
    pub fn with_debug(debug: Arc<DebugInfo>) -> Self {
        Self { debug: Some(debug), ..Self::default() }
    }

    pub fn rule(&mut self, binary: &Binary, address: ElfAddress) -> Option<Found> {
        self.search_eh_frame(binary, address).or_else(|| self.search_debug_frame(binary, address))
    }

    fn search_eh_frame(&mut self, binary: &Binary, address: ElfAddress) -> Option<Found> {
        let (start, bytes) = binary.eh_frame()?;
        let bases = BaseAddresses::default().set_eh_frame(start.0);
        let section = EhFrame::new(bytes, LittleEndian);
        let offset = match search_header(binary, address) {
            Some(entry) => entry.0.checked_sub(start.0)? as usize,
            None => {
                self.eh_frame.get_or_insert_with(|| Index::new(&section, &bases)).find(address)?
            }
        };
        read_rule(&section, &bases, offset.into(), address)
    }

    fn search_debug_frame(&mut self, binary: &Binary, address: ElfAddress) -> Option<Found> {
        let bases = BaseAddresses::default();
        let (bytes, index) = self.debug_frame.get_or_insert_with(|| {
            let bytes = match &self.debug {
                Some(debug) => debug.debug_frame().map(<[u8]>::to_vec),
                None => (binary.elf().section_by_name(".debug_frame"))
                    .and_then(|section| Some(section.uncompressed_data().ok()?.into_owned())),
            };
            let bytes = bytes.unwrap_or_default();
            let index = Index::new(&DebugFrame::new(&bytes, LittleEndian), &bases);
            (bytes, index)
        });
        let section = DebugFrame::new(bytes, LittleEndian);
        read_rule(&section, &bases, index.find(address)?.into(), address)
    }
}

/// The entry that the linker's sorted table has for an address. Static files have no such table.
fn search_header(binary: &Binary, address: ElfAddress) -> Option<ElfAddress> {
    let elf = binary.elf();
    let (endian, mut segments) = (elf.endian(), elf.elf_program_headers().iter());
    let segment = segments.find(|segment| segment.p_type(endian) == PT_GNU_EH_FRAME)?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(segment.p_vaddr(endian));
    let header = EhFrameHdr::new(segment.data(endian, elf.data()).ok()?, LittleEndian);
    let header = header.parse(&bases, WORD as u8).ok()?;
    Some(ElfAddress(header.table()?.lookup(address.0, &bases).ok()?.direct().ok()?))
}

/// The first address and the offset of each entry of a section, in order of address.
struct Index(Vec<(ElfAddress, usize)>);

impl Index {
    fn new<'a, S: UnwindSection<Bytes<'a>>>(section: &S, bases: &BaseAddresses) -> Self {
        let entries = section.entries(bases).map_while(Result::ok).filter_map(|entry| {
            let CieOrFde::Fde(partial) = entry else { return None };
            let entry = partial.parse(S::cie_from_offset).ok()?;
            // The entries of functions that the linker dropped stay, at address 0.
            (entry.initial_address() != 0 && entry.len() != 0)
                .then(|| (ElfAddress(entry.initial_address()), entry.offset()))
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_unstable();
        Self(entries)
    }

    fn find(&self, address: ElfAddress) -> Option<usize> {
        Some(self.0[..self.0.partition_point(|&(start, _)| start <= address)].last()?.1)
    }
}

fn read_rule<'a, S: UnwindSection<Bytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    offset: S::Offset,
    address: ElfAddress,
) -> Option<Found> {
    let entry = section.fde_from_offset(bases, offset, S::cie_from_offset).ok()?;
    if !entry.contains(address.0) {
        return None;
    }
    let mut context = UnwindContext::new();
    let mut rows = entry.rows(section, bases, &mut context).ok()?;
    let mut deepest = 0;
    loop {
        let row = rows.next_row().ok()??;
        if row.contains(address.0) {
            let rule = convert(section, row, deepest, entry.is_signal_trampoline())?;
            return Some((ElfAddress(entry.initial_address()), rule));
        }
        deepest = deepest.max(frame_size(row).unwrap_or(i64::MAX));
    }
}

fn frame_size(row: &UnwindTableRow<usize>) -> Option<i64> {
    match *row.cfa() {
        CfaRule::RegisterAndOffset { register: Registers::STACK_POINTER, offset } => Some(offset),
        _ => None,
    }
}

/// `deepest` is the greatest size that the frame has in the rows before this one.
fn convert<'a>(
    section: &impl UnwindSection<Bytes<'a>>,
    row: &UnwindTableRow<usize>,
    deepest: i64,
    signal: bool,
) -> Option<Rule> {
    let copy = |expression: &UnwindExpression<usize>| {
        Some(Expression(expression.get(section).ok()?.0.slice().into()))
    };
    // In an epilogue, compilers go on naming the slot of a register that has been popped. A slot
    // that the frame never covered is in the red zone, and its register may have any value.
    let popped = |slot: i64| {
        let depth = slot.saturating_neg();
        frame_size(row).is_some_and(|size| size < depth && depth <= deepest)
    };
    let base = match row.cfa() {
        &CfaRule::RegisterAndOffset { register, offset } => Base::Register(register, offset),
        CfaRule::Expression(expression) => Base::Computed(copy(expression)?),
    };
    let saved = row.registers().map(|(register, rule)| {
        let saved = match rule {
            RegisterRule::SameValue => Saved::In(*register),
            RegisterRule::Offset(slot) if popped(*slot) => Saved::In(*register),
            RegisterRule::Offset(slot) => Saved::At(*slot),
            RegisterRule::ValOffset(offset) => Saved::Is(*offset),
            RegisterRule::Register(other) => Saved::In(*other),
            RegisterRule::Expression(expression) => Saved::AtComputed(copy(expression)?),
            RegisterRule::ValExpression(expression) => Saved::IsComputed(copy(expression)?),
            _ => Saved::Lost,
        };
        Some((*register, saved))
    });
    Some(Rule { base, saved: saved.collect::<Option<_>>()?, signal, from_cfi: true })
}
