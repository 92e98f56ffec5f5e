//! The routine with which a copied function appends to its log, and the layout of that log.
//!
//! ```text
//! | flags, last first | header | slots | this routine | copied functions |
//!                                       ^ all offsets count from here
//! ```
//!
//! A slot is taken and filled by one atomic instruction, so the full slots always form a prefix
//! that keeps each thread's order, whatever signal or fork comes between. An empty slot holds the
//! number of its *lap*, which keeps a thread that was held up from filling a slot of a later lap.
#![allow(unsafe_code)]

use super::PAGE_SIZE;

pub const SLOTS: u32 = 1 << 15;
const SLOT_BYTES: u64 = 8 * SLOTS as u64;
/// How far before the code the slots begin, and the header. Its first word is the `cursor`.
pub const TO_SLOTS: u64 = SLOT_BYTES;
pub const TO_HEADER: u64 = TO_SLOTS + PAGE_SIZE;
/// An entry has its event in this many low bits, and above them a frame's address in words.
const EVENT_BITS: u32 = 24;
pub const MOST_EVENTS: usize = 1 << EVENT_BITS;
/// What a function may use below its stack pointer.
pub(super) const RED_ZONE: u8 = 128;

// The caller steps over the red zone and pushes the event. If the top byte of that word is odd, the
// event after it is meant. No register or flag is changed.
std::arch::global_asm!(
    ".pushsection .rodata",
    ".irp name, start, with_frame_pointer, search, epilogue, full, end",
    ".globl sampcov_logger_\\name",
    ".hidden sampcov_logger_\\name",
    ".endr",
    "sampcov_logger_start:",
    "2: push rdx",
    "lea rdx, [rsp + 24 + {red_zone}]",
    "jmp 3f",
    "sampcov_logger_with_frame_pointer:",
    "push rdx",
    "mov rdx, rbp",
    "3: push rsi",
    "push rcx",
    "push rax",
    "lahf",
    "seto al",
    "push rax",
    "shr rdx, 3",
    "shl rdx, {event_bits}",
    "movzx eax, byte ptr [rsp + 55]",
    "and eax, 1",
    "add eax, [rsp + 48]",
    "or rdx, rax",
    "mov rcx, [rip + 2b - {to_header}]",
    "sampcov_logger_search:",
    "4: cmp ecx, {slots}",
    "jae 6f",
    "mov eax, ecx",
    "lea rsi, [rip + 2b - {to_slots}]",
    "lea rsi, [rsi + 8 * rax]",
    "xor rax, rcx",
    "lock cmpxchg [rsi], rdx",
    "lea rcx, [rcx + 1]",
    "jne 4b",
    "mov [rip + 2b - {to_header}], rcx",
    "sampcov_logger_epilogue:",
    "5: pop rax",
    "add al, 127",
    "sahf",
    "pop rax",
    "pop rcx",
    "pop rsi",
    "pop rdx",
    "ret {red_zone} + 8",
    "sampcov_logger_full:",
    "6: int3",
    "jmp 5b",
    "sampcov_logger_end:",
    ".popsection",
    red_zone = const RED_ZONE,
    event_bits = const EVENT_BITS,
    slots = const SLOTS,
    to_slots = const TO_SLOTS,
    to_header = const TO_HEADER,
);

unsafe extern "C" {
    static sampcov_logger_start: u8;
    static sampcov_logger_with_frame_pointer: u8;
    static sampcov_logger_search: u8;
    static sampcov_logger_epilogue: u8;
    static sampcov_logger_full: u8;
    static sampcov_logger_end: u8;
}

fn offset(label: *const u8) -> u32 {
    (label.addr() - (&raw const sampcov_logger_start).addr()) as u32
}

pub fn size() -> u64 {
    offset(&raw const sampcov_logger_end).into()
}

pub(super) fn code() -> &'static [u8] {
    // SAFETY: both labels lie in the one piece of read-only data above.
    unsafe { std::slice::from_raw_parts(&raw const sampcov_logger_start, size() as usize) }
}

/// Where to call it, for an entry with the frame pointer or with the stack pointer.
pub(super) fn entry(has_frame_pointer: bool) -> u32 {
    if has_frame_pointer { offset(&raw const sampcov_logger_with_frame_pointer) } else { 0 }
}

/// The trap that a thread hits if it finds no empty slot. It returns after that, with or
/// without a tracer to take its entry.
pub fn trap_when_full() -> u32 {
    offset(&raw const sampcov_logger_full)
}

/// Where a thread begins to look at a slot. Here and at that trap, it has `StoppedRegisters::log_entry`.
pub fn search() -> u32 {
    offset(&raw const sampcov_logger_search)
}

/// Where a thread goes on whose entry a tracer has taken.
pub fn epilogue() -> u32 {
    offset(&raw const sampcov_logger_epilogue)
}

/// The slot from which threads look for an empty one. It may lag, but is never ahead.
pub fn cursor(lap: u32, slot: u32) -> u64 {
    u64::from(lap) << 32 | u64::from(slot)
}

pub fn empty_slots(lap: u32) -> Vec<u8> {
    cursor(lap, 0).to_ne_bytes().repeat(SLOTS as usize)
}

/// A slot's event, which is never 0, and its frame's address. `None` if the slot is empty.
pub fn parse(slot: u64) -> Option<(usize, u64)> {
    let event = slot as usize % MOST_EVENTS;
    (event != 0).then_some((event, slot >> EVENT_BITS << 3))
}

/// How far before the code a flag lies.
pub fn to_flag(flag: usize) -> u64 {
    TO_HEADER + 1 + flag as u64
}
