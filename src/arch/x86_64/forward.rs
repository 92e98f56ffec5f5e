//! What takes the place of a function that has been copied: jumps to the copy at its entry and after
//! each call, and traps everywhere else.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use serde::{Deserialize, Serialize};

use super::BREAKPOINT_BYTE;
use super::copy::{Copyable, JUMP, SHORT_JUMP};
use crate::arch::address::ElfAddress;

const JUMP_BYTES: usize = 5;
const SHORT_JUMP_BYTES: usize = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Forwarding {
    pub start: ElfAddress,
    pub original: Box<[u8]>,
    /// For each way in, its offset and that of its jump. Where those differ, it has no room for the
    /// jump, and a short one leads there.
    jumps: Vec<(usize, usize)>,
}

impl Forwarding {
    /// `entrances` keep a trap each, unless they get a jump. So does a way in that has no room, and
    /// an instruction that may fault, so that a handler can be shown it and return to it.
    pub fn plan(function: &Copyable, entrances: &[ElfAddress]) -> Self {
        let (start, size) = (function.start, function.bytes.len());
        let calls = function.instructions.iter().filter(|(it, _)| {
            matches!(it.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
        });
        let returns = calls.map(|(call, _)| (call.next_ip() - start.0) as usize);
        let ways_in = Vec::from_iter([0].into_iter().chain(returns).filter(|&at| at < size));
        let mut is_taken = vec![false; size];
        let faulting = function.instructions.iter().filter(|(it, _)| may_fault(it));
        let others = entrances.iter().copied().chain(faulting.map(|(it, _)| ElfAddress(it.ip())));
        let others = others.map(|at| (at - start) as usize);
        ways_in.iter().copied().chain(others).for_each(|at| is_taken[at] = true);
        let is_free = |is_taken: &[bool], from: usize, to: usize| {
            is_taken.get(from..to).is_some_and(|bytes| !bytes.contains(&true))
        };

        let (roomy, cramped): (Vec<usize>, Vec<usize>) =
            ways_in.iter().partition(|&&at| is_free(&is_taken, at + 1, at + JUMP_BYTES));
        roomy.iter().for_each(|&at| is_taken[at..at + JUMP_BYTES].fill(true));
        let mut jumps = Vec::from_iter(roomy.into_iter().map(|at| (at, at)));
        let has_room = |&at: &usize| is_free(&is_taken, at + 1, at + SHORT_JUMP_BYTES);
        let cramped = Vec::from_iter(cramped.into_iter().filter(has_room));
        cramped.iter().for_each(|&at| is_taken[at + 1] = true);
        for at in cramped {
            let next = at + SHORT_JUMP_BYTES;
            let mut reach = (next.saturating_sub(128)..next + 127).rev();
            if let Some(free) = reach.find(|&it| is_free(&is_taken, it, it + JUMP_BYTES)) {
                is_taken[free..free + JUMP_BYTES].fill(true);
                jumps.push((at, free));
            }
        }
        Self { start, original: function.bytes.into(), jumps }
    }

    pub fn end(&self) -> ElfAddress {
        self.start + self.original.len() as u64
    }

    /// `distance` gives that from an instruction to its copy.
    pub fn bytes(&self, distance: impl Fn(ElfAddress) -> i64) -> Vec<u8> {
        let mut bytes = vec![BREAKPOINT_BYTE; self.original.len()];
        for &(way_in, jump) in &self.jumps {
            let short = jump.wrapping_sub(way_in + SHORT_JUMP_BYTES) as u8;
            bytes[way_in..][..SHORT_JUMP_BYTES].copy_from_slice(&[SHORT_JUMP, short]);
            let past_jump = (jump + JUMP_BYTES) as i64 - way_in as i64;
            let long = (distance(self.start + way_in as u64) - past_jump) as i32;
            bytes[jump] = JUMP;
            bytes[jump + 1..][..4].copy_from_slice(&long.to_le_bytes());
        }
        bytes
    }

    /// The offsets at which a thread can stand without being at a trap.
    pub fn jump_starts(&self) -> impl Iterator<Item = usize> {
        self.jumps.iter().flat_map(|&(way_in, jump)| [way_in, jump])
    }

    /// The bytes that are no traps.
    pub fn jump_bytes(&self) -> impl Iterator<Item = ElfAddress> {
        let ranges =
            |&(way_in, jump)| (way_in..way_in + SHORT_JUMP_BYTES).chain(jump..jump + JUMP_BYTES);
        self.jumps.iter().flat_map(ranges).map(|at: usize| self.start + at as u64)
    }

    /// The way in to which the jump at this address belongs.
    pub fn way_in(&self, address: ElfAddress) -> Option<ElfAddress> {
        let found = self.jumps.iter().find(|&&(_, jump)| self.start + jump as u64 == address);
        found.map(|&(way_in, _)| self.start + way_in as u64)
    }

    /// Whether a thread that goes on at this instruction gets to its copy.
    pub fn leads_on(&self, address: ElfAddress) -> bool {
        self.jumps.iter().any(|&(way_in, _)| self.start + way_in as u64 == address)
            || self.jump_bytes().all(|byte| byte != address)
    }
}

/// Leaves out an overflow of the stack, which strikes the deeper reach of a copy first.
fn may_fault(instruction: &Instruction) -> bool {
    let is_in_frame = matches!(instruction.memory_base(), Register::RBP | Register::RSP)
        && instruction.memory_index() == Register::None;
    match instruction.mnemonic() {
        Mnemonic::Lea | Mnemonic::Nop => false,
        Mnemonic::Div | Mnemonic::Idiv | Mnemonic::Ud2 => true,
        _ if instruction.is_string_instruction() => true,
        _ => instruction.op_kinds().any(|kind| kind == OpKind::Memory) && !is_in_frame,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: ElfAddress = ElfAddress(0x1000);

    #[test]
    fn a_return_without_room_for_a_jump_gets_a_short_one_or_a_trap() {
        // push rbp; mov rbp, rsp; sub rsp, 16; nop; call; call; call rax; leave; ret
        let mut code = vec![0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xec, 0x10, 0x90];
        code.extend([[0xe8, 0, 1, 0, 0], [0xe8, 0, 1, 0, 0]].concat());
        code.extend([0xff, 0xd0, 0xc9, 0xc3]);
        let function = Copyable::check(START, &code, &[]).unwrap();
        let forwarding = Forwarding::plan(&function, &[]);
        assert_eq!(forwarding.jumps, [(0, 0), (14, 14), (19, 9)]);

        let bytes = forwarding.bytes(|_| 0x100);
        assert_eq!(bytes[..6], [JUMP, 0xfb, 0, 0, 0, BREAKPOINT_BYTE]);
        assert_eq!(bytes[9..14], [JUMP, 0x05, 1, 0, 0]);
        assert_eq!(bytes[19..], [SHORT_JUMP, -12i8 as u8, BREAKPOINT_BYTE, BREAKPOINT_BYTE]);
        assert_eq!(forwarding.way_in(START + 9), Some(START + 19));
        let leads_on = [0, 1, 8, 9, 19, 21].map(|at| forwarding.leads_on(START + at));
        assert_eq!(leads_on, [true, false, true, false, true, true]);
    }

    #[test]
    fn code_that_depends_on_its_place_in_other_ways_is_not_copied() {
        let (jrcxz, syscall, into_middle) = ([0xe3, 0], [0x0f, 0x05], [0xeb, 0xff]);
        for code in [jrcxz, syscall, into_middle] {
            assert!(Copyable::check(START, &code, &[]).is_none(), "{code:x?}");
        }
        assert!(Copyable::check(START, &[0xeb, 0xfe], &[START]).is_some());
    }
}
