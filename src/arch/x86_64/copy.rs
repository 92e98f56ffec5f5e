//! Copies unoptimised functions to other addresses, with code added that notes each pass.
//!
//! A copy pushes the original's return addresses, so that stacks look as they always did. The
//! original then only leads to the copy: see `forward`.

use std::collections::BTreeMap;

use iced_x86::{Code, ConstantOffsets, FlowControl, Instruction, Mnemonic, OpKind, Register};
use serde::{Deserialize, Serialize};

use super::decode::decoder;
use super::logger::{self, RED_ZONE};
use crate::arch::address::ElfAddress;

pub(super) const JUMP: u8 = 0xe9;
pub(super) const SHORT_JUMP: u8 = 0xeb;
const CALL: u8 = 0xe8;
const PUSH: u8 = 0x50;
const POP: u8 = 0x58;
/// `lea rsp, [rsp - 128]` and back. Neither changes a flag.
const ENTER_RED_ZONE: [u8; 5] = [0x48, 0x8d, 0x64, 0x24, RED_ZONE];
const LEAVE_RED_ZONE: [u8; 8] = [0x48, 0x8d, 0xa4, 0x24, RED_ZONE, 0, 0, 0];

/// `mov [rsp - 256], al`, deeper than added code goes. If the stack overflows, it does so here, where
/// the thread is as it would be before the original instruction.
const TOUCH_STACK: [u8; 7] = [0x88, 0x84, 0x24, 0, 0xff, 0xff, 0xff];
/// `lea rsp, [rsp + 8]`.
const DROP_WORD: [u8; 5] = [0x48, 0x8d, 0x64, 0x24, 8];
/// The instructions that share their opcode with an indirect call, by the number that tells them apart.
const INDIRECT_JUMP: u8 = 4;
const INDIRECT_PUSH: u8 = 6;

/// When a note is made, relative to its instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Moment {
    Before,
    JumpedTo(ElfAddress),
    /// After it has stored a byte. If that is odd, the event after the note's is logged.
    Stored,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Note {
    /// The number of a byte to set.
    pub flag: Option<usize>,
    /// The number of an event to log, and whether with the frame pointer or the stack pointer.
    pub event: Option<(usize, bool)>,
}

/// By instruction. Each case of a jump table must have one.
pub type Notes = BTreeMap<(ElfAddress, Moment), Note>;

/// A function that can be copied.
pub struct Copyable<'a> {
    pub(super) start: ElfAddress,
    pub(super) bytes: &'a [u8],
    pub(super) instructions: Vec<(Instruction, ConstantOffsets)>,
}

/// The logger, and the copies after it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CopiedCode {
    bytes: Vec<u8>,
    /// The offset of each distance to the original module, as if both were loaded at 0.
    links: Vec<u32>,
    /// In order of address, and so of offset.
    places: Vec<CopiedInstruction>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct CopiedInstruction {
    address: ElfAddress,
    /// Where its copy starts, with the notes before it.
    offset: u32,
    /// How far from there the instruction itself stands, if it is not replaced by others.
    itself: Option<u8>,
}

/// Setting the byte at this offset to this value has one call of the logger skipped.
pub type Switch = (u32, u8);

impl<'a> Copyable<'a> {
    /// `entrances` are the addresses at which threads may come in from elsewhere.
    pub fn check(start: ElfAddress, bytes: &'a [u8], entrances: &[ElfAddress]) -> Option<Self> {
        let (mut decoder, mut instructions) = (decoder(bytes, start.0), Vec::new());
        while decoder.can_decode() {
            let instruction = decoder.decode();
            instructions.push((instruction, decoder.get_constant_offsets(&instruction)));
        }
        let own = start.0..start.0 + bytes.len() as u64;
        let is_start = |at: u64| instructions.binary_search_by_key(&at, |it| it.0.ip()).is_ok();
        let is_fit = |(it, _): &(Instruction, _)| {
            let target = it.near_branch_target();
            can_move(it) && (!own.contains(&target) || is_start(target))
        };
        let is_fit = own.end < i32::MAX as u64
            && instructions.iter().all(is_fit)
            && entrances.iter().all(|at| is_start(at.0));
        is_fit.then_some(Self { start, bytes, instructions })
    }

    fn bytes_of(&self, instruction: &Instruction) -> &'a [u8] {
        &self.bytes[(instruction.ip() - self.start.0) as usize..][..instruction.len()]
    }
}

fn can_move(instruction: &Instruction) -> bool {
    let uses_stack =
        [instruction.op0_register(), instruction.memory_base()].contains(&Register::RSP);
    match instruction.flow_control() {
        _ if instruction.is_invalid() || instruction.memory_base() == Register::EIP => false,
        FlowControl::Next | FlowControl::Exception => true,
        FlowControl::Interrupt => instruction.mnemonic() == Mnemonic::Int3,
        FlowControl::Return => instruction.code() == Code::Retnq,
        FlowControl::UnconditionalBranch => instruction.is_jmp_short_or_near(),
        FlowControl::ConditionalBranch => instruction.is_jcc_short_or_near(),
        FlowControl::Call => instruction.code() == Code::Call_rel32_64,
        FlowControl::IndirectCall => instruction.code() == Code::Call_rm64 && !uses_stack,
        FlowControl::IndirectBranch => instruction.op0_kind() == OpKind::Register && !uses_stack,
        _ => false,
    }
}

impl Default for CopiedCode {
    fn default() -> Self {
        Self { bytes: logger::code().into(), links: Vec::new(), places: Vec::new() }
    }
}

impl CopiedCode {
    /// Functions must come in order of address.
    pub fn add(&mut self, function: &Copyable, notes: &Notes) -> Vec<Switch> {
        let (jumps, switches) = Default::default();
        let mut writer = Writer { code: self, function, notes, jumps, switches };
        function.instructions.iter().for_each(|(it, offsets)| writer.copy(it, offsets));
        writer.jump_to_original(function.start + function.bytes.len() as u64);
        let Writer { jumps, switches, .. } = writer;
        for (field, target) in jumps {
            self.aim(field, self.offset_of(target).expect("`Copyable::check` has found it"));
        }
        switches
    }

    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// The code to put at `distance` bytes before the module's address 0. `None` if that is too far.
    pub fn linked(&self, distance: i64) -> Option<Vec<u8>> {
        let mut bytes = self.bytes.clone();
        for &link in &self.links {
            let field = bytes[link as usize..].first_chunk_mut()?;
            let linked = i32::try_from(i64::from(i32::from_le_bytes(*field)) + distance).ok()?;
            *field = linked.to_le_bytes();
        }
        Some(bytes)
    }

    /// Where the copy of the instruction at this address starts.
    pub fn offset_of(&self, address: ElfAddress) -> Option<u32> {
        let index = self.places.binary_search_by_key(&address, |it| it.address).ok()?;
        Some(self.places[index].offset)
    }

    /// The instruction to whose copy an offset belongs, and whether a thread there is just as it
    /// would be before the original.
    pub fn original_of(&self, offset: u64) -> Option<(ElfAddress, bool)> {
        let after = self.places.partition_point(|it| u64::from(it.offset) <= offset);
        let place = self.places[..after].last().filter(|_| offset < self.size())?;
        let distance = offset - u64::from(place.offset);
        let is_equivalent = distance == 0
            || place.itself.map(u64::from) == Some(distance)
            || self.bytes[offset as usize..].starts_with(&TOUCH_STACK);
        Some((place.address, is_equivalent))
    }

    fn end(&self) -> u32 {
        self.bytes.len() as u32
    }

    /// Points the distance that ends an instruction at an offset.
    fn aim(&mut self, field: u32, offset: u32) {
        let distance = offset.wrapping_sub(field + 4).to_le_bytes();
        self.bytes[field as usize..][..4].copy_from_slice(&distance);
    }
}

struct Writer<'a> {
    code: &'a mut CopiedCode,
    function: &'a Copyable<'a>,
    notes: &'a Notes,
    /// The distances that are to lead to the copies of these instructions.
    jumps: Vec<(u32, ElfAddress)>,
    switches: Vec<Switch>,
}

impl Writer<'_> {
    fn copy(&mut self, instruction: &Instruction, offsets: &ConstantOffsets) {
        let (address, offset) = (ElfAddress(instruction.ip()), self.code.end());
        let (target, next) =
            (ElfAddress(instruction.near_branch_target()), ElfAddress(instruction.next_ip()));
        if instruction.is_call_near_indirect() && instruction.op0_kind() == OpKind::Memory {
            // A bad pointer must fault before anything is pushed.
            self.with_operand_of(instruction, offsets, INDIRECT_PUSH);
            self.put(&DROP_WORD);
        }
        self.note(address, Moment::Before, None);
        let mut itself = None;
        match instruction.flow_control() {
            FlowControl::UnconditionalBranch => self.jump(target),
            FlowControl::ConditionalBranch => {
                let opposite = (instruction.condition_code() as u8 - 1) ^ 1;
                let skip = self.with_distance(&[0x0f, 0x80 | opposite]);
                self.note(address, Moment::JumpedTo(target), None);
                self.jump(target);
                self.code.aim(skip, self.code.end());
                self.note(address, Moment::JumpedTo(next), None);
            }
            FlowControl::IndirectBranch => self.jump_through_table(instruction),
            FlowControl::Call => {
                self.push_original(next);
                self.jump_to_original(target);
            }
            FlowControl::IndirectCall => {
                self.push_original(next);
                self.with_operand_of(instruction, offsets, INDIRECT_JUMP);
            }
            _ => {
                itself = Some((self.code.end() - offset) as u8);
                self.unchanged(instruction, offsets);
                self.note(address, Moment::Stored, Some(instruction.op1_register()));
            }
        }
        self.code.places.push(CopiedInstruction { address, offset, itself });
    }

    /// Adds an instruction of another kind that has the operand of an indirect call.
    fn with_operand_of(&mut self, call: &Instruction, offsets: &ConstantOffsets, kind: u8) {
        let start = self.unchanged(call, offsets);
        // No prefix has the opcode's value.
        let opcode = self.code.bytes[start..].iter().position(|&byte| byte == 0xff);
        let selector = &mut self.code.bytes[start + opcode.unwrap_or(0) + 1];
        *selector = *selector & !0x38 | kind << 3;
    }

    /// Returns the offset of the copy.
    fn unchanged(&mut self, instruction: &Instruction, offsets: &ConstantOffsets) -> usize {
        let start = self.code.end();
        self.put(self.function.bytes_of(instruction));
        if instruction.is_ip_rel_memory_operand() {
            let field = start + offsets.displacement_offset() as u32;
            self.link(field, ElfAddress(instruction.ip_rel_memory_address()));
        }
        start as usize
    }

    fn note(&mut self, address: ElfAddress, moment: Moment, stored: Option<Register>) {
        let Note { flag, event } = self.notes.get(&(address, moment)).copied().unwrap_or_default();
        if let Some(flag) = flag {
            // mov byte [rip + distance], 1
            let field = self.with_distance(&[0xc6, 0x05]);
            self.put(&[1]);
            self.code.aim(field, (logger::to_flag(flag) as u32 + 1).wrapping_neg());
        }
        let Some((event, has_frame_pointer)) = event else { return };
        self.put(&[SHORT_JUMP, 0]);
        let start = self.code.end();
        self.put(&TOUCH_STACK);
        self.put(&ENTER_RED_ZONE);
        self.put(&[0x68]);
        self.put(&(event as u32).to_le_bytes());
        if let Some(number) = stored.map(|register| register.full_register().number() as u8) {
            // mov [rsp + 7], REGISTER
            self.put(&[0x40 | number >> 3 << 2, 0x88, 0x44 | (number & 7) << 3, 0x24, 7]);
        }
        let call = self.with_distance(&[CALL]);
        self.code.aim(call, logger::entry(has_frame_pointer));
        self.switches.push((start - 1, (self.code.end() - start) as u8));
    }

    /// The table holds addresses in the original, so the target is compared with each case. That
    /// changes flags, as working out the target has done already.
    fn jump_through_table(&mut self, jump: &Instruction) {
        let (address, target) = (ElfAddress(jump.ip()), jump.op0_register().number() as u8);
        let (spare, start) = (u8::from(target == 0), self.function.start);
        self.put(&TOUCH_STACK);
        self.put(&ENTER_RED_ZONE);
        self.put(&[PUSH + spare]);
        self.load_original(spare, start);
        // sub SPARE, TARGET
        self.put(&[0x48 | target >> 3 << 2, 0x29, 0xc0 | (target & 7) << 3 | spare]);
        let mut cases = Vec::new();
        for (&(_, moment), _) in
            self.notes.range((address, Moment::Before)..(address, Moment::Stored))
        {
            let Moment::JumpedTo(case) = moment else { continue };
            // cmp SPARE, NUMBER; je
            self.put(&[0x48, 0x81, 0xf8 | spare]);
            self.put(&(start.0.wrapping_sub(case.0) as u32).to_le_bytes());
            cases.push((self.with_distance(&[0x0f, 0x84]), case));
        }
        let restore = [&[POP + spare][..], &LEAVE_RED_ZONE].concat();
        self.put(&restore);
        self.put(self.function.bytes_of(jump));
        for (field, case) in cases {
            self.code.aim(field, self.code.end());
            self.put(&restore);
            self.note(address, Moment::JumpedTo(case), None);
            self.jump(case);
        }
    }

    fn push_original(&mut self, address: ElfAddress) {
        self.put(&[PUSH, PUSH]);
        self.load_original(0, address);
        // mov [rsp + 8], rax
        self.put(&[0x48, 0x89, 0x44, 0x24, 8, POP]);
    }

    /// For one of the first eight registers.
    fn load_original(&mut self, register: u8, address: ElfAddress) {
        let field = self.with_distance(&[0x48, 0x8d, 0x05 | register << 3]);
        self.link(field, address);
    }

    fn jump(&mut self, target: ElfAddress) {
        let Copyable { start, bytes, .. } = *self.function;
        if (start..start + bytes.len() as u64).contains(&target) {
            let field = self.with_distance(&[JUMP]);
            self.jumps.push((field, target));
        } else {
            self.jump_to_original(target);
        }
    }

    fn jump_to_original(&mut self, target: ElfAddress) {
        let field = self.with_distance(&[JUMP]);
        self.link(field, target);
    }

    /// Points a distance in the last instruction at an address of the module.
    fn link(&mut self, field: u32, address: ElfAddress) {
        let distance = (address.0 as u32).wrapping_sub(self.code.end());
        self.code.bytes[field as usize..][..4].copy_from_slice(&distance.to_le_bytes());
        self.code.links.push(field);
    }

    /// Adds an opcode and room for a distance, and returns the offset of that.
    fn with_distance(&mut self, opcode: &[u8]) -> u32 {
        self.put(opcode);
        self.put(&[0; 4]);
        self.code.end() - 4
    }

    fn put(&mut self, bytes: &[u8]) {
        self.code.bytes.extend_from_slice(bytes);
    }
}
