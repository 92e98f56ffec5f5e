//! Walks over hand-built stacks. Real ones are tested in `tests/live`.

use std::collections::BTreeMap;

use gimli::constants::*;
use proptest::prelude::*;

use super::rule::{Base, Expression, Rule, Saved};
use super::site::{Arrival, Site};
use super::walk::{Code, walk};
use super::*;
use crate::arch::frames::{self, CallSite};
use crate::arch::{Layout, Registers};

const STACK: u64 = 0x7000;
// One address in each function of a made-up program.
const LEAF: u64 = 0x100;
const PLAIN: u64 = 0x200;
const FRAMED: u64 = 0x300;
const CALLS_FRAMED: u64 = 0x400;
const NO_CFI: u64 = 0x500;
const SIGNAL: u64 = 0x600;
const NO_CALL: u64 = 0x700;
const STUB: u64 = 0x800;
const START: u64 = 0x900;
const FUNCTION_AFTER_CALL: u64 = 0xa00;
const CALLS_ONLY_LEAF: u64 = 0xb00;

struct Program(BTreeMap<u64, Site>);

impl Code for Program {
    fn site(&mut self, address: RuntimeAddress, _: bool) -> Option<&Site> {
        self.0.get(&address.0)
    }
}

fn program() -> Program {
    let cfi = |layout| Rule { from_cfi: true, ..Rule::guess(layout) };
    let sized = |size| cfi(Layout { base: (Registers::STACK_POINTER, size), ..Layout::LEAF });
    let site = |arrival, rule| Site { arrival, rule, ..Site::default() };
    let called = |rule| site(Arrival::After(CallSite::Indirect), rule);
    let calls = |callee| Arrival::After(CallSite::Direct(ElfAddress(callee)));
    let only_callee = Some(ElfAddress(LEAF)..ElfAddress(LEAF + 1));
    // The base is stored 8 bytes above the stack pointer, as after aligning the stack.
    let stored = Expression([DW_OP_breg7.0, 8, DW_OP_deref.0].into());
    let saved = [(Registers::INSTRUCTION_POINTER, Saved::At(-8))].into();
    let sites = [
        (LEAF, called(sized(8))),
        (PLAIN, called(sized(16))),
        (FRAMED, Site { least_size: Some(24), ..called(cfi(Layout::CHAINED)) }),
        (CALLS_FRAMED, site(calls(FRAMED), sized(8))),
        (NO_CFI, called(Rule::guess(Layout::CHAINED))),
        (SIGNAL, site(Arrival::Planted, Rule::signal_return())),
        (NO_CALL, site(Arrival::Impossible, sized(8))),
        (STUB, called(Rule { base: Base::Computed(stored), saved, signal: false, from_cfi: true })),
        (START, Site { starts_process: true, ..called(cfi(Layout::OUTERMOST)) }),
        (FUNCTION_AFTER_CALL, site(Arrival::AfterOrPlanted(CallSite::Indirect), sized(8))),
        (CALLS_ONLY_LEAF, Site { only_callee, ..site(calls(LEAF), sized(8)) }),
    ];
    let placed = sites.map(|(at, site)| {
        let function = ElfAddress(at);
        (at, Site { code: Some((ModuleIndex(0), function)), function: Some(function), ..site })
    });
    Program(placed.into())
}

fn slot(index: u64) -> u64 {
    STACK + 8 * index
}

fn steps(ip: u64, frame_pointer: Option<u64>, words: &[u64]) -> (Vec<Step>, bool) {
    let mut registers = Registers::at(RuntimeAddress(ip), RuntimeAddress(STACK));
    registers.set(Registers::FRAME_POINTER, frame_pointer);
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let mut steps = Vec::new();
    let whole = walk(&mut program(), registers, &bytes, &mut steps);
    (steps, whole)
}

/// The proven addresses, the others, and whether the entry was reached.
fn unwind(ip: u64, frame_pointer: Option<u64>, words: &[u64]) -> (Vec<u64>, Vec<u64>, bool) {
    let (steps, whole) = steps(ip, frame_pointer, words);
    let those = |proven| steps.iter().filter(move |s| s.proven == proven).map(|s| s.address.0);
    (those(true).collect(), those(false).collect(), whole)
}

#[test]
fn cfi_skips_stale_return_addresses() {
    let found = unwind(LEAF, Some(slot(4)), &[PLAIN, NO_CFI, FRAMED, PLAIN, 0, START]);
    assert_eq!(found, (vec![LEAF, PLAIN, FRAMED, START], vec![], true));
}

#[test]
fn a_cut_stack_keeps_its_proof_but_for_a_last_frame_that_could_be_planted() {
    let found = unwind(LEAF, None, &[PLAIN, 0, PLAIN, 0]);
    assert_eq!(found, (vec![LEAF, PLAIN], vec![PLAIN], false));
    let confirmed = unwind(LEAF, None, &[CALLS_ONLY_LEAF]);
    assert_eq!(confirmed, (vec![LEAF, CALLS_ONLY_LEAF], vec![], false));
}

#[test]
fn a_return_to_the_start_of_a_function_proves_no_call_before_it() {
    let coroutine = unwind(LEAF, None, &[PLAIN, 0, FUNCTION_AFTER_CALL, 0xdead]);
    assert_eq!(coroutine, (vec![LEAF, PLAIN], vec![FUNCTION_AFTER_CALL], true));
    let with_callers = unwind(LEAF, None, &[FUNCTION_AFTER_CALL, START]);
    assert_eq!(with_callers, (vec![LEAF], vec![FUNCTION_AFTER_CALL, START], true));
}

#[test]
fn a_call_that_cannot_have_led_to_the_frame_inside_is_not_proven() {
    let found = unwind(PLAIN, None, &[0, CALLS_ONLY_LEAF, START]);
    assert_eq!(found, (vec![PLAIN], vec![CALLS_ONLY_LEAF, START], true));
}

#[test]
fn a_return_address_of_zero_ends_a_stack_where_a_call_could_have_left_it() {
    assert_eq!(unwind(PLAIN, None, &[0, PLAIN, 0, 0]), (vec![PLAIN], vec![PLAIN], true));
}

#[test]
fn start_up_code_is_found_above_a_frame_of_unknown_size() {
    let found = unwind(LEAF, Some(42), &[NO_CFI, 1, 2, 3, START]);
    assert_eq!(found, (vec![LEAF, NO_CFI], vec![START], true));
}

#[test]
fn an_impossible_caller_withdraws_the_proof_of_all_callers() {
    for impossible in [NO_CALL, 0xdead, 0] {
        let found = unwind(LEAF, None, &[PLAIN, 0, impossible, START]);
        assert_eq!(found, (vec![LEAF], vec![PLAIN], false));
    }
}

#[test]
fn nothing_beyond_a_frame_pointer_is_proven() {
    let found = unwind(LEAF, Some(slot(1)), &[NO_CFI, 0, PLAIN, 0, START]);
    assert_eq!(found, (vec![LEAF, NO_CFI], vec![PLAIN, START], true));
    let astray = unwind(LEAF, Some(slot(1)), &[NO_CFI, 0, 0xdead]);
    assert_eq!(astray, (vec![LEAF], vec![NO_CFI], false));
}

#[test]
fn a_leaf_without_cfi_or_frame_pointer_is_taken_to_have_no_frame() {
    for frame_pointer in [None, Some(42)] {
        let found = unwind(NO_CFI, frame_pointer, &[PLAIN, 0, START]);
        assert_eq!(found, (vec![NO_CFI], vec![PLAIN, START], true));
    }
}

#[test]
fn a_chain_of_frame_pointers_ends_at_zero_and_cannot_loop() {
    assert_eq!(unwind(NO_CFI, Some(slot(0)), &[0, NO_CFI]), (vec![NO_CFI], vec![NO_CFI], true));
    assert!(!unwind(NO_CFI, Some(0), &[0, NO_CFI]).2);
    let looped = unwind(NO_CFI, Some(slot(0)), &[slot(0), NO_CFI]);
    assert_eq!(looped, (vec![NO_CFI], vec![NO_CFI], false));
}

#[test]
fn an_unknown_frame_pointer_is_guessed_and_proves_nothing() {
    let fixed = unwind(LEAF, None, &[FRAMED, START, 0, PLAIN, 0, START]);
    assert_eq!(fixed, (vec![LEAF, FRAMED], vec![PLAIN, START], true));
    let grown = unwind(LEAF, None, &[FRAMED, 0, 0, 0, PLAIN, 0, CALLS_FRAMED, START]);
    assert_eq!(grown, (vec![LEAF, FRAMED], vec![CALLS_FRAMED, START], true));
}

#[test]
fn expressions_read_the_stack() {
    assert_eq!(unwind(STUB, None, &[0, slot(4), 0, START]), (vec![STUB, START], vec![], true));
}

#[test]
fn a_signal_frame_resumes_at_an_exact_address() {
    let mut words = vec![0; 32];
    (words[0], words[31]) = (SIGNAL, START);
    for (register, offset) in frames::signal_context() {
        words[1 + offset as usize / 8] = match register {
            Registers::INSTRUCTION_POINTER => LEAF,
            Registers::STACK_POINTER => slot(31),
            _ => 0,
        };
    }
    let (steps, whole) = steps(LEAF, None, &words);
    let found: Vec<_> = steps.iter().map(|step| (step.address.0, step.kind, step.proven)).collect();
    let expected = [
        (LEAF, Kind::Sampled, true),
        (SIGNAL, Kind::Interrupted, false),
        (LEAF, Kind::Interrupted, true),
        (START, Kind::Returning, true),
    ];
    assert_eq!((&found[..], whole), (&expected[..], true));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_stack_ends_and_no_guess_is_followed_by_proof(words in prop::collection::vec(
        prop_oneof![8 => (1..12u64).prop_map(|n| n << 8), 2 => (0..64u64).prop_map(slot), 1 => any::<u64>()],
        2..64,
    )) {
        let (steps, _) = steps(LEAF, Some(words[0]), &words[1..]);
        let mut beyond = steps.iter().skip_while(|step| step.address.0 != NO_CFI).skip(1);
        prop_assert!(beyond.all(|step| !step.proven));
    }
}
