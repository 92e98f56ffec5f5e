//! Finds where a computed jump gets its target, by following definitions backwards.

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::decode::decoder;
use crate::arch::address::ElfAddress;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JumpTable {
    pub address: ElfAddress,
    /// Entries are 32-bit distances from the table's start, else 64-bit addresses.
    pub relative: bool,
}

impl JumpTable {
    /// Each entry's own address and its target, up to the end of `bytes`.
    pub fn entries(self, bytes: &[u8]) -> impl Iterator<Item = (ElfAddress, ElfAddress)> {
        let width = if self.relative { 4 } else { 8 };
        bytes.chunks_exact(width).zip(0..).map(move |(entry, index)| {
            let target = match *entry {
                [a, b, c, d] => self.address + i32::from_le_bytes([a, b, c, d]) as u64,
                _ => ElfAddress(entry.try_into().map_or(0, u64::from_le_bytes)),
            };
            (self.address + index * width as u64, target)
        })
    }
}

/// One way in which a jump's target is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// An entry of this table, if it is one.
    Table(JumpTable),
    /// A whole pointer, from memory or from the caller.
    Pointer,
    /// A value that was spilled to the stack, which may be anything.
    Spilled,
    /// A sum of which neither part is a known address.
    Sum,
    Unknown,
}

/// One function's instructions, and the jumps between them that are known so far.
pub struct Listing {
    code: Vec<Instruction>,
    /// For an instruction, the jumps that lead to it.
    jumps: FxHashMap<usize, Vec<usize>>,
    /// Calls that never return.
    dead_ends: FxHashSet<usize>,
    info: InstructionInfoFactory,
}

impl Listing {
    /// `parts` are in order of address. `dead_ends` are the addresses of calls that never return.
    pub fn new<'a>(
        parts: impl Iterator<Item = (ElfAddress, &'a [u8])>,
        dead_ends: impl Iterator<Item = ElfAddress>,
    ) -> Self {
        let code = parts.flat_map(|(start, bytes)| decoder(bytes, start.0)).collect();
        let (jumps, info) = (FxHashMap::default(), InstructionInfoFactory::new());
        let mut listing = Self { code, jumps, dead_ends: FxHashSet::default(), info };
        listing.dead_ends = dead_ends.filter_map(|call| listing.index(call)).collect();
        for from in 0..listing.code.len() {
            let jump = listing.code[from];
            if jump.is_jcc_short_or_near() || jump.is_jmp_short_or_near() {
                listing.add_jump(ElfAddress(jump.ip()), ElfAddress(jump.near_branch_target()));
            }
        }
        listing
    }

    /// Returns whether the jump is new.
    pub fn add_jump(&mut self, from: ElfAddress, to: ElfAddress) -> bool {
        let (Some(from), Some(to)) = (self.index(from), self.index(to)) else { return false };
        let sources = self.jumps.entry(to).or_default();
        let new = !sources.contains(&from);
        if new {
            sources.push(from);
        }
        new
    }

    /// Every address that the function might use as a jump table.
    pub fn tables(&self) -> impl Iterator<Item = JumpTable> {
        self.code
            .iter()
            .filter_map(|instruction| relative_table(instruction).or(absolute_table(instruction)))
    }

    pub fn sources(&mut self, jump: ElfAddress) -> Vec<Source> {
        let Some(at) = self.index(jump) else { return vec![Source::Unknown] };
        let jump = self.code[at];
        if jump.op0_kind() == OpKind::Memory {
            return vec![load(&jump)];
        }
        let mut sources = Vec::new();
        for origin in self.origins(at, jump.op0_register()) {
            let made = self.code[origin];
            match made.mnemonic() {
                Mnemonic::Add if made.op1_kind() == OpKind::Register => {
                    sources.extend(self.sum(origin, [made.op0_register(), made.op1_register()]));
                }
                Mnemonic::Add if made.op1_kind() == OpKind::Memory => sources.push(Source::Sum),
                Mnemonic::Lea if made.is_ip_rel_memory_operand() => sources.push(Source::Pointer),
                Mnemonic::Lea
                    if made.memory_index_scale() == 1 && made.memory_displacement64() == 0 =>
                {
                    sources.extend(self.sum(origin, [made.memory_base(), made.memory_index()]));
                }
                _ if copies(&made) && made.op1_kind() == OpKind::Memory => {
                    sources.push(load(&made))
                }
                Mnemonic::Mov | Mnemonic::Call => sources.push(Source::Pointer),
                Mnemonic::Pop => sources.push(Source::Spilled),
                _ => sources.push(Source::Unknown),
            }
        }
        sources
    }

    fn sum(&mut self, at: usize, parts: [Register; 2]) -> Vec<Source> {
        let origins = parts.map(|register| self.origins(at, register));
        let tables =
            origins.iter().flatten().filter_map(|&origin| relative_table(&self.code[origin]));
        let sources: Vec<Source> = tables.map(Source::Table).collect();
        if sources.is_empty() { vec![Source::Sum] } else { sources }
    }

    /// The instructions that make the value which `register` holds before `at`, through copies.
    fn origins(&mut self, at: usize, register: Register) -> Vec<usize> {
        let (mut origins, mut seen) = (Vec::new(), FxHashSet::default());
        let mut pending = vec![(at, register.full_register())];
        while let Some((after, register)) = pending.pop() {
            let fallen = after.checked_sub(1).filter(|&before| self.falls_through(before));
            let jumped = self.jumps.get(&after).into_iter().flatten().copied();
            for before in
                fallen.into_iter().chain(jumped).filter(|&before| seen.insert((before, register)))
            {
                let instruction = &self.code[before];
                if !writes(&mut self.info, instruction, register) {
                    pending.push((before, register));
                    continue;
                }
                if copies(instruction) && instruction.op1_register().is_gpr64() {
                    pending.push((before, instruction.op1_register()));
                } else {
                    origins.push(before);
                }
                if is_conditional_move(instruction) {
                    pending.push((before, register));
                }
            }
        }
        origins
    }

    fn falls_through(&self, at: usize) -> bool {
        use FlowControl::{Exception, IndirectBranch, Return, UnconditionalBranch};
        let instruction = &self.code[at];
        !matches!(
            instruction.flow_control(),
            UnconditionalBranch | IndirectBranch | Return | Exception
        ) && instruction.next_ip() == self.code[at + 1].ip()
            && !self.dead_ends.contains(&at)
    }

    fn index(&self, address: ElfAddress) -> Option<usize> {
        self.code.binary_search_by_key(&address.0, Instruction::ip).ok()
    }
}

/// A call counts as writing only its result: compilers keep values in any register that they
/// know a callee to leave alone.
fn writes(
    info: &mut InstructionInfoFactory,
    instruction: &Instruction,
    register: Register,
) -> bool {
    let changes = |access| !matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::None);
    instruction.mnemonic() == Mnemonic::Call && register == Register::RAX
        || (info.info(instruction).used_registers().iter())
            .any(|used| used.register().full_register() == register && changes(used.access()))
}

pub(super) fn is_conditional_move(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(
        instruction.mnemonic(),
        Cmova
            | Cmovae
            | Cmovb
            | Cmovbe
            | Cmove
            | Cmovg
            | Cmovge
            | Cmovl
            | Cmovle
            | Cmovne
            | Cmovno
            | Cmovnp
            | Cmovns
            | Cmovo
            | Cmovp
            | Cmovs
    )
}

fn copies(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Mov || is_conditional_move(instruction)
}

fn load(instruction: &Instruction) -> Source {
    let on_stack = matches!(instruction.memory_base(), Register::RSP | Register::RBP);
    match absolute_table(instruction) {
        Some(table) => Source::Table(table),
        None if on_stack && instruction.memory_index() == Register::None => Source::Spilled,
        None => Source::Pointer,
    }
}

fn relative_table(instruction: &Instruction) -> Option<JumpTable> {
    (instruction.mnemonic() == Mnemonic::Lea && instruction.is_ip_rel_memory_operand()).then(|| {
        JumpTable { address: ElfAddress(instruction.ip_rel_memory_address()), relative: true }
    })
}

fn absolute_table(instruction: &Instruction) -> Option<JumpTable> {
    let indexed =
        instruction.memory_base() == Register::None && instruction.memory_index_scale() == 8;
    (indexed && matches!(instruction.mnemonic(), Mnemonic::Jmp | Mnemonic::Mov)).then(|| {
        JumpTable { address: ElfAddress(instruction.memory_displacement64()), relative: false }
    })
}
