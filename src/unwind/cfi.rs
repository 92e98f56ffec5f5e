//! Reads rules from a module's call frame information: `.eh_frame`, then `.debug_frame`.

use std::ops::Range;
use std::sync::Arc;

use gimli::{
    BaseAddresses, CfaRule, DebugFrame, EndianSlice, LittleEndian, RegisterRule, UnwindContext,
    UnwindExpression, UnwindSection, UnwindTableRow,
};

use rustc_hash::FxHashMap;

use super::rule::{Base, Expression, Rule, Saved};
use crate::arch::address::ElfAddress;
use crate::arch::{self, Effect, Registers, Target};
use crate::binary::{Binary, DebugInfo, descriptions};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
/// The function that an address is in, and the rule at that address.
type Found = (Range<ElfAddress>, Rule);

/// The parts of one module's CFI that take time to prepare. Each is made when first needed.
#[derive(Default)]
pub struct Tables {
    debug: Option<Arc<DebugInfo>>,
    eh_frame: Option<Index>,
    debug_frame: Option<(Vec<u8>, Index)>,
    /// The results of `closed_function`.
    closed: FxHashMap<ElfAddress, Option<Range<ElfAddress>>>,
}

impl Tables {
    pub fn with_debug(debug: Arc<DebugInfo>) -> Self {
        Self { debug: Some(debug), ..Self::default() }
    }

    pub fn rule(&mut self, binary: &Binary, address: ElfAddress) -> Option<Found> {
        self.search_eh_frame(binary, address).or_else(|| self.search_debug_frame(binary, address))
    }

    /// The function that starts at an address, if no other can take over its frame by a jump.
    pub fn closed_function(
        &mut self,
        binary: &Binary,
        start: ElfAddress,
    ) -> Option<Range<ElfAddress>> {
        if let Some(known) = self.closed.get(&start) {
            return known.clone();
        }
        let function = self.rule(binary, start).map(|(function, _)| function);
        let closed = function.filter(|it| it.start == start && is_closed(binary, it));
        self.closed.insert(start, closed.clone());
        closed
    }

    fn search_eh_frame(&mut self, binary: &Binary, address: ElfAddress) -> Option<Found> {
        let (section, bases) = binary.eh_frame()?;
        let offset = binary.eh_frame_offset(address).or_else(|| {
            self.eh_frame.get_or_insert_with(|| Index::new(&section, &bases)).find(address)
        })?;
        read_rule(&section, &bases, offset.into(), address)
    }

    fn search_debug_frame(&mut self, binary: &Binary, address: ElfAddress) -> Option<Found> {
        let bases = BaseAddresses::default();
        let (bytes, index) = self.debug_frame.get_or_insert_with(|| {
            let bytes =
                self.debug.as_ref().map_or_else(|| binary.debug_frame(), |it| it.debug_frame());
            let bytes = bytes.unwrap_or_default();
            let index = Index::new(&DebugFrame::new(&bytes, LittleEndian), &bases);
            (bytes, index)
        });
        let section = DebugFrame::new(bytes, LittleEndian);
        read_rule(&section, &bases, index.find(address)?.into(), address)
    }
}

fn is_closed(binary: &Binary, function: &Range<ElfAddress>) -> bool {
    let Some(code) = binary.copy(function.clone()) else { return false };
    let scan = arch::scan(&code, function.start, &Range::default());
    let leaves = |effect| match effect {
        Effect::Jump(Target::Direct(to)) | Effect::Branch(to, _) => !function.contains(&to),
        Effect::Jump(_) => true,
        // A call into its own middle is a jump in disguise.
        Effect::Call(Target::Direct(to)) => to != function.start && function.contains(&to),
        _ => false,
    };
    let runs_on = !scan.marks.last().is_some_and(|it| it.ends_block() && it.end() == function.end);
    !scan.unsure && !runs_on && !scan.marks.iter().any(|mark| leaves(mark.effect))
}

/// The first address and the offset of each entry of a section, in order of address.
struct Index(Vec<(ElfAddress, usize)>);

impl Index {
    fn new<'a, S: UnwindSection<Bytes<'a>>>(section: &S, bases: &BaseAddresses) -> Self {
        let entries =
            descriptions(section, bases).map(|it| (ElfAddress(it.initial_address()), it.offset()));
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
            return Some((
                ElfAddress(entry.initial_address())..ElfAddress(entry.end_address()),
                rule,
            ));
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
