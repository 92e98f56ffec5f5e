use std::collections::BTreeSet;

use fastrand::Rng;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::arch::Test;
use crate::cfg::{Block, Entrance, Function, FunctionId};

const SIZE: u32 = 8;

/// Each function is a list of blocks, each with its exit and its successors by number in the table.
fn table(functions: &[Vec<(Exit, Vec<u32>)>]) -> Table {
    let mut table = Table::default();
    for (blocks, function) in functions.iter().zip((0..).map(FunctionId)) {
        let first = table.blocks.len() as u32;
        for ((exit, successors), id) in blocks.iter().zip(first..) {
            let entrance = if id == first { Entrance::Called } else { Entrance::None };
            let start = ElfAddress(u64::from(id * SIZE));
            table.blocks.push(Block {
                start,
                size: SIZE,
                last: 2,
                entrance,
                exit: *exit,
                function,
                line: None,
            });
            table.successors.push(successors.iter().map(|&to| Some(BlockId(to))));
        }
        let parts = std::iter::once(first..table.blocks.len() as u32).collect();
        table.functions.push(Function { name: String::new(), parts, line: None, unsure: false });
    }
    table
}

fn covered(table: &Table, fact: Fact) -> Vec<u32> {
    let proof = Proof::new(table, &[fact]);
    table
        .block_ids()
        .filter(|&block| proof.block(block).is_covered())
        .map(|block| block.0)
        .collect()
}

fn inside(block: u32) -> Fact {
    Fact::Passed(ElfAddress(u64::from(block * SIZE + 3)))
}

/// A diamond, a call and a return; then the callee, which has a diamond too.
fn caller_and_callee() -> Table {
    let branch = Exit::Branch(Test::Zero);
    table(&[
        vec![
            (branch, vec![1, 2]),
            (Exit::Next, vec![2]),
            (Exit::Call(Some(BlockId(4))), vec![3]),
            (Exit::Return, vec![]),
        ],
        vec![
            (Exit::Call(None), vec![5]),
            (branch, vec![6, 7]),
            (Exit::Call(None), vec![7]),
            (Exit::Return, vec![]),
        ],
    ])
}

#[test]
fn a_sample_proves_its_dominators_and_what_follows_up_to_a_call() {
    assert_eq!(covered(&caller_and_callee(), inside(0)), [0, 2, 4]);
    assert_eq!(covered(&caller_and_callee(), inside(1)), [0, 1, 2, 4]);
}

#[test]
fn a_return_address_proves_the_call_and_not_what_follows_it() {
    let table = caller_and_callee();
    assert_eq!(covered(&table, Fact::Called { return_address: table.blocks[3].start }), [0, 2, 4]);
}

#[test]
fn a_call_that_returned_proves_the_way_through_its_callee() {
    assert_eq!(covered(&caller_and_callee(), inside(3)), [0, 2, 3, 4, 5, 7]);
}

#[test]
fn two_covered_ends_do_not_prove_the_edge_between_them() {
    let table = caller_and_callee();
    let mut proof = Proof::new(&table, &[inside(1), inside(2)]);
    assert_eq!([0, 1].map(|edge| proof.edge(EdgeId(edge))), [Status::Inferred, Status::NotSeen]);
    proof.add(
        &table,
        Fact::Jumped { from: table.blocks[0].last_instruction(), to: table.blocks[2].start },
    );
    assert_eq!(proof.edge(EdgeId(1)), Status::Observed);
}

#[test]
fn in_an_unsure_function_evidence_proves_only_from_its_address_on() {
    let mut table = caller_and_callee();
    table.functions[0].unsure = true;
    assert_eq!(covered(&table, inside(1)), [2, 4]);
}

fn random_table(random: &mut Rng) -> Table {
    let sizes: Vec<u32> = (0..random.usize(1..6)).map(|_| random.u32(1..12)).collect();
    let entries: Vec<u32> =
        sizes.iter().scan(0, |next, size| Some(std::mem::replace(next, *next + size))).collect();
    let mut functions = Vec::new();
    for (&first, &size) in entries.iter().zip(&sizes) {
        let block = |id: u32| {
            let (next, entry) =
                (first + (id + 1 - first) % size, entries[random.usize(..entries.len())]);
            let (forward, any) = (random.u32(next..first + size), random.u32(first..first + size));
            match random.u8(..14) {
                0..3 => (Exit::Branch(Test::Zero), vec![next, forward]),
                3 => (Exit::Branch(Test::Zero), vec![next, any]),
                4 => (Exit::Branch(Test::Zero), vec![next, entry]),
                5 => (Exit::Switch, BTreeSet::from([next, forward, any]).into_iter().collect()),
                6 | 7 => (Exit::Next, vec![forward]),
                8 => (Exit::Next, vec![entry]),
                9 | 10 => (Exit::Call(Some(BlockId(entry))), vec![next]),
                11 => (Exit::Call(None), vec![next]),
                12 => (Exit::Indirect, vec![]),
                _ => (Exit::Return, vec![]),
            }
        };
        functions.push((first..first + size).map(block).collect());
    }
    let mut table = table(&functions);
    for block in table
        .blocks
        .iter_mut()
        .filter(|block| block.entrance == Entrance::None && random.u8(..12) == 0)
    {
        block.entrance = Entrance::Side;
    }
    table
}

#[derive(Default)]
struct Walk {
    blocks: BTreeSet<BlockId>,
    edges: BTreeSet<EdgeId>,
    facts: Vec<Fact>,
}

/// Calls may never return or may unwind several frames, and the walk may end at any call or loop.
/// Samples count only once the thread has gone on, so those of its last steps are dropped.
fn walk(table: &Table, random: &mut Rng) -> Walk {
    let entrances: Vec<BlockId> =
        table.block_ids().filter(|&block| table[block].entrance != Entrance::None).collect();
    let (mut walk, mut held, mut calls) = (Walk::default(), Vec::new(), Vec::<BlockId>::new());
    let mut block = BlockId(0);
    for step in 0..random.usize(1..400) {
        walk.blocks.insert(block);
        let edges: Vec<_> = table.edges(block).collect();
        let mut edge = random.choice(edges);
        if random.u8(..10) == 0 {
            held.push((step, Fact::Passed(table[block].start + 1)));
            held.extend(
                calls
                    .iter()
                    .map(|&call| (step, Fact::Called { return_address: table[call].end() })),
            );
            let to = edge.and_then(|(_, to)| to).filter(|_| table[block].decides());
            held.extend(to.map(|to| {
                (step, Fact::Jumped { from: table[block].last_instruction(), to: table[to].start })
            }));
        }
        let anywhere = entrances[random.usize(..entrances.len())];
        let mut entered = anywhere;
        match table[block].exit {
            Exit::Call(None) if random.u8(..4) == 0 => {
                // As an exception does, it leaves some frames and lands in one that is left.
                calls.truncate(random.usize(..=calls.len()));
                let frame = calls.pop().map_or(table[block].function, |call| table[call].function);
                entered = random
                    .choice(
                        entrances
                            .iter()
                            .copied()
                            .filter(|&pad| table[pad].function == frame)
                            .collect::<Vec<_>>(),
                    )
                    .unwrap();
                edge = None;
            }
            Exit::Call(callee) => {
                calls.push(block);
                (edge, entered) = (None, callee.unwrap_or(anywhere));
            }
            Exit::Return => edge = calls.pop().and_then(|call| table.edges(call).next()),
            _ => {}
        }
        walk.edges.extend(edge.map(|(edge, _)| edge));
        block = edge.and_then(|(_, to)| to).unwrap_or(entered);
        let gone_on = held.extract_if(.., |(sampled, _)| *sampled + 2 * table.blocks.len() < step);
        walk.facts.extend(gone_on.map(|(_, fact)| fact));
    }
    walk
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn all_that_is_inferred_from_part_of_a_walk_lies_on_the_walk(seed: u64) {
        let mut random = Rng::with_seed(seed);
        let table = random_table(&mut random);
        let mut walk = walk(&table, &mut random);
        let proof = Proof::new(&table, &walk.facts);
        for block in table.block_ids() {
            prop_assert!(!proof.block(block).is_covered() || walk.blocks.contains(&block), "{block:?}");
            for (edge, _) in table.edges(block) {
                prop_assert!(!proof.edge(edge).is_covered() || walk.edges.contains(&edge), "{edge:?}");
            }
        }
        random.shuffle(&mut walk.facts);
        let shuffled = Proof::new(&table, &walk.facts);
        prop_assert_eq!((proof.blocks, proof.edges), (shuffled.blocks, shuffled.edges));
    }
}
