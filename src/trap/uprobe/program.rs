//! The BPF program that runs at each hit, and the records that it writes.
//!
//! ```text
//! before = counts[site]++
//! if before < (is_jump ? MOST_HITS : 1) or before % REMINDER == 0:
//!     write { cookie, before, task, registers } to the ring
//!     if the ring is full: counts[site]--, counts[last]++
//! ```

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use aya::maps::{Array, IterableMap, Map, MapData, MapError, RingBuf};
use aya_obj::generated::{bpf_insn, bpf_map_type};

use super::bpf;
use crate::arch::{self, Registers};
use crate::os::process::Task;
use crate::trap::progress::MOST_HITS;

/// A trap that goes on being hit is reported again this often, so that none is overlooked.
pub const REMINDER: i32 = 1024;
/// Room for 48,000 records.
const RING_BYTES: u32 = 8 << 20;
const RECORD_WORDS: usize = 3 + arch::UPROBE_REGISTERS.len();

/// The program of one module, which all its processes share.
pub struct Program {
    code: OwnedFd,
    /// The hits of each site, and then the number of records that the ring had no room for.
    counts: Array<MapData, u64>,
}

/// What a hit's cookie holds.
#[derive(Clone, Copy)]
pub struct Cookie {
    /// Which process and file, in 31 bits.
    pub target: u32,
    pub site: u32,
    pub is_jump: bool,
}

pub struct Record {
    pub cookie: Cookie,
    /// How often the site was hit before, in any process.
    pub earlier_hits: u64,
    /// By its ids in the outermost pid namespace.
    pub task: Task,
    pub registers: Registers,
}

impl Cookie {
    pub fn pack(self) -> u64 {
        u64::from(self.is_jump) << 63 | u64::from(self.target) << 32 | u64::from(self.site)
    }

    fn unpack(bits: u64) -> Self {
        Self { target: (bits << 1 >> 33) as u32, site: bits as u32, is_jump: bits >> 63 == 1 }
    }
}

impl Record {
    pub fn parse(bytes: &[u8]) -> Self {
        let word = |index: usize| {
            bytes.as_chunks().0.get(index).map_or(0, |&word| u64::from_ne_bytes(word))
        };
        let words: [u64; RECORD_WORDS] = std::array::from_fn(word);
        let registers = Registers::from_perf(&words[3..]);
        let task = Task { pid: (words[2] >> 32) as i32, tid: words[2] as i32 };
        Self { cookie: Cookie::unpack(words[0]), earlier_hits: words[1], task, registers }
    }
}

pub fn ring() -> io::Result<RingBuf<MapData>> {
    let kind = bpf_map_type::BPF_MAP_TYPE_RINGBUF as u32;
    let map =
        MapData::create(aya_obj::Map::new_from_params(kind, 0, 0, RING_BYTES, 0), "hits", None);
    RingBuf::try_from(Map::RingBuf(map.map_err(cause)?)).map_err(cause)
}

impl Program {
    pub fn load(sites: usize, ring: BorrowedFd) -> io::Result<Self> {
        let counts = Array::create(sites as u32 + 1, 0).map_err(cause)?;
        let code = bpf::load(&assemble(counts.map().fd().as_fd(), sites as i32, ring))?;
        Ok(Self { code, counts })
    }

    pub fn code(&self) -> BorrowedFd<'_> {
        self.code.as_fd()
    }

    /// How many hits could not be reported. Their traps report the next hit instead.
    pub fn lost(&self) -> u64 {
        self.counts.get(&(self.counts.len() - 1), 0).unwrap_or(0)
    }
}

/// Keeps the kernel's error number.
fn cause(error: MapError) -> io::Error {
    match error {
        MapError::CreateError { io_error, .. } | MapError::IoError(io_error) => io_error,
        other => io::Error::other(other),
    }
}

// Opcodes, on 64 bits unless named otherwise.
const MOVE: u8 = 0xbf;
const MOVE_CONSTANT: u8 = 0xb7;
const ADD_CONSTANT: u8 = 0x07;
const AND_CONSTANT: u8 = 0x57;
const LOAD: u8 = 0x79;
const LOAD_WIDE_CONSTANT: u8 = 0x18;
const STORE: u8 = 0x7b;
const STORE_32: u8 = 0x63;
const ATOMIC: u8 = 0xdb;
const SKIP_IF_LESS: u8 = 0xad;
const SKIP_IF_EQUALS_CONSTANT: u8 = 0x15;
const SKIP_UNLESS_EQUALS_CONSTANT: u8 = 0x55;
const SKIP_IF_AT_LEAST_SIGNED_CONSTANT: u8 = 0x75;
const CALL: u8 = 0x85;
const EXIT: u8 = 0x95;
/// Operands of `ATOMIC`.
const ADD: i32 = 0;
const FETCH_AND_ADD: i32 = 1;
/// Marks a wide constant as a map's descriptor.
const IS_MAP: u8 = 1;

// The kernel's helper functions.
const MAP_LOOKUP: i32 = 1;
const CURRENT_TASK_IDS: i32 = 14;
const RING_RESERVE: i32 = 131;
const RING_SUBMIT: i32 = 132;
const ATTACH_COOKIE: i32 = 174;

// Registers. A helper takes its arguments from 1 on, and keeps only 6 to 10.
const RESULT: u8 = 0;
const THREAD: u8 = 6;
const COOKIE: u8 = 7;
const COUNT: u8 = 8;
const BEFORE: u8 = 9;
/// Once the count is no longer needed.
const RECORD: u8 = COUNT;
const FRAME: u8 = 10;

fn instruction(code: u8, to: u8, from: u8, offset: i16, constant: i32) -> bpf_insn {
    let registers = bpf_insn::new_bitfield_1(to, from);
    bpf_insn { code, _bitfield_align_1: [], _bitfield_1: registers, off: offset, imm: constant }
}

fn assemble(counts: BorrowedFd, sites: i32, ring: BorrowedFd) -> Vec<bpf_insn> {
    let copy = |to, from| instruction(MOVE, to, from, 0, 0);
    let set = |to, constant| instruction(MOVE_CONSTANT, to, 0, 0, constant);
    let call = |helper| instruction(CALL, 0, 0, 0, helper);
    let exit = [set(RESULT, 0), instruction(EXIT, 0, 0, 0, 0)];
    let exit_if_null =
        [instruction(SKIP_UNLESS_EQUALS_CONSTANT, RESULT, 0, 2, 0), exit[0], exit[1]];
    let first_argument = |map: BorrowedFd| {
        [instruction(LOAD_WIDE_CONSTANT, 1, IS_MAP, 0, map.as_raw_fd()), instruction(0, 0, 0, 0, 0)]
    };
    let find_count = |index| {
        let key = [
            instruction(STORE_32, FRAME, index, -4, 0),
            copy(2, FRAME),
            instruction(ADD_CONSTANT, 2, 0, 0, -4),
        ];
        [&key[..], &first_argument(counts), &[call(MAP_LOOKUP)], &exit_if_null].concat()
    };

    let mut code = vec![copy(THREAD, 1), call(ATTACH_COOKIE), copy(COOKIE, RESULT)];
    code.extend(find_count(COOKIE));
    code.extend([
        copy(COUNT, RESULT),
        set(BEFORE, 1),
        instruction(ATOMIC, COUNT, BEFORE, 0, FETCH_AND_ADD),
    ]);

    let limit = [
        set(1, 1),
        instruction(SKIP_IF_AT_LEAST_SIGNED_CONSTANT, COOKIE, 0, 1, 0),
        set(1, MOST_HITS as i32),
    ];
    let exit_unless_reminder = [
        copy(1, BEFORE),
        instruction(AND_CONSTANT, 1, 0, 0, REMINDER - 1),
        instruction(SKIP_IF_EQUALS_CONSTANT, 1, 0, 2, 0),
        exit[0],
        exit[1],
    ];
    code.extend(limit);
    code.push(instruction(SKIP_IF_LESS, BEFORE, 1, exit_unless_reminder.len() as i16, 0));
    code.extend(exit_unless_reminder);

    let mut count_loss = vec![set(1, -1), instruction(ATOMIC, COUNT, 1, 0, ADD), set(1, sites)];
    count_loss.extend(find_count(1));
    count_loss.extend([set(1, 1), instruction(ATOMIC, RESULT, 1, 0, ADD), exit[0], exit[1]]);
    code.extend(first_argument(ring));
    code.extend([set(2, 8 * RECORD_WORDS as i32), set(3, 0), call(RING_RESERVE)]);
    code.push(instruction(SKIP_UNLESS_EQUALS_CONSTANT, RESULT, 0, count_loss.len() as i16, 0));
    code.extend(count_loss);

    code.extend([
        instruction(STORE, RESULT, COOKIE, 0, 0),
        instruction(STORE, RESULT, BEFORE, 8, 0),
    ]);
    for (saved, word) in arch::UPROBE_REGISTERS.into_iter().zip(3..) {
        code.extend([
            instruction(LOAD, 1, THREAD, saved as i16, 0),
            instruction(STORE, RESULT, 1, 8 * word, 0),
        ]);
    }
    code.extend([
        copy(RECORD, RESULT),
        call(CURRENT_TASK_IDS),
        instruction(STORE, RECORD, RESULT, 16, 0),
    ]);
    code.extend([copy(1, RECORD), set(2, 0), call(RING_SUBMIT), exit[0], exit[1]]);
    code
}
