use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::arch::Test;
use crate::cfg::{Block, Function};
use crate::coverage::inference::{Proof, Status};
use crate::recording::Traps;

const START: u64 = 0x1000;
/// Each block has a slot of this size: filler, its last instruction, and padding after a `jmp`.
const SLOT: u64 = 16;

/// One function of real instructions, whose jumps are random.
fn random_function(random: &mut Rng) -> (Table, Vec<u8>) {
    let (mut table, mut bytes) = (Table::default(), Vec::new());
    let count = random.u32(2..8);
    for id in 0..count {
        let (start, target) = (ElfAddress(START + u64::from(id) * SLOT), random.u32(..count));
        let distance =
            |size: u64| (START + u64::from(target) * SLOT).wrapping_sub(start.0 + size) as u8;
        let (size, last, exit, successors) = match random.u8(..8) {
            _ if id + 1 == count => (SLOT, vec![0xc3], Exit::Return, vec![]),
            0..4 => {
                (SLOT, vec![0x74, distance(SLOT)], Exit::Branch(Test::Zero), vec![id + 1, target])
            }
            4 | 5 => (12, vec![0xeb, distance(12)], Exit::Next, vec![target]),
            6 => (SLOT, vec![0xff, 0xd0], Exit::Call(None), vec![id + 1]),
            _ => (12, vec![0xc3], Exit::Return, vec![]),
        };
        bytes.extend(vec![0xf8; size as usize - last.len()].iter().chain(&last));
        bytes.resize((id as usize + 1) * SLOT as usize, 0x90);
        let entrance = if id == 0 { Entrance::Called } else { Entrance::None };
        let (size, last, function) = (size as u32, last.len() as u8, FunctionId(0));
        table.blocks.push(Block { start, size, last, entrance, exit, function, line: None });
        table.successors.push(successors.into_iter().map(|next| Some(BlockId(next))));
        table.statements.push([]);
    }
    let parts = std::iter::once(0..count).collect();
    table.functions.push(Function { name: String::new(), parts, line: None, unsure: false });
    (table, bytes)
}

fn plan(table: &Table, bytes: &[u8], detours: bool) -> Plan {
    let code = |address: ElfAddress| bytes.get((address.0 - START) as usize..).unwrap_or_default();
    Plan::new(
        table,
        &code,
        &FixedBitSet::from_iter([0]),
        &[],
        Abilities { detours, accepts: |_| true },
    )
}

/// Walks the function until it returns or crashes. Gives the blocks that ran whole, the edges that
/// were taken, and what the traps saw.
fn walk(
    table: &Table,
    plan: &Plan,
    random: &mut Rng,
) -> (Vec<BlockId>, Vec<EdgeId>, Vec<TrapFact>) {
    let (mut blocks, mut edges, mut facts) = (Vec::new(), Vec::new(), Vec::new());
    let mut block = BlockId(0);
    while random.u8(..16) != 0 {
        blocks.push(block);
        let (from, choices) = (table[block].last_instruction(), Vec::from_iter(table.edges(block)));
        let chosen = random.choice(0..choices.len());
        let next = chosen.and_then(|position| choices[position].1);
        for site in &plan.sites {
            match site.kind {
                SiteKind::Once { .. } if site.address == from => facts.push(site.fact()),
                SiteKind::Jump { .. } if site.address == from => {
                    facts.push(TrapFact::Branched { from, to: table[next.unwrap()].start });
                }
                SiteKind::Detour(detour) if detour.jump == from && chosen == Some(1) => {
                    facts.push(site.fact())
                }
                _ => {}
            }
        }
        let (Some(position), Some(next)) = (chosen, next) else { return (blocks, edges, facts) };
        edges.push(choices[position].0);
        block = next;
    }
    facts.push(TrapFact::Interrupted(table[block].start + 1));
    (blocks, edges, facts)
}

#[test]
fn the_traps_show_exactly_what_ran_even_up_to_a_crash() {
    let (mut random, mut ruled_out) = (Rng::with_seed(13), 0);
    for _ in 0..3000 {
        let (table, bytes) = random_function(&mut random);
        let plan = plan(&table, &bytes, random.bool());
        let (blocks, edges, facts) = walk(&table, &plan, &mut random);
        let mut proof = Proof::new(&table, &[]);
        let (facts, armed) =
            (Arc::new(facts.into_iter().collect()), Some(Arc::new(plan.armed.clone())));
        proof.add_traps(&table, &Traps { facts, armed, ..Traps::default() });
        for block in table.block_ids() {
            assert_eq!(
                proof.block(block).is_covered(),
                blocks.contains(&block),
                "{block:?} of {table:?}"
            );
            ruled_out += usize::from(proof.block(block) == Status::NotRun);
            for (edge, _) in table.edges(block).filter(|(edge, _)| plan.armed.edges[edge.index()]) {
                let expected = if edges.contains(&edge) { None } else { Some(Status::NotRun) };
                let status = Some(proof.edge(edge)).filter(|status| !status.is_covered());
                assert_eq!(status, expected, "{edge:?} of {table:?}");
            }
        }
    }
    assert!(ruled_out > 1000, "{ruled_out}");
}

#[test]
fn a_detour_leads_from_its_jump_to_padding_of_its_own() {
    let (mut random, mut count) = (Rng::with_seed(14), 0);
    for _ in 0..300 {
        let (table, mut bytes) = random_function(&mut random);
        let plan = plan(&table, &bytes, true);
        assert!(plan.sites.is_sorted_by(|one, next| one.address < next.address));
        for site in &plan.sites {
            let SiteKind::Detour(Detour { jump, edit, .. }) = site.kind else { continue };
            bytes[(edit.address.0 - START) as usize] = edit.planted;
            let diverted =
                arch::conditional_jump(&bytes[(jump.0 - START) as usize..], jump).unwrap();
            assert_eq!((diverted.target, table.block_at(site.address)), (site.address, None));
            count += 1;
        }
    }
    assert!(count > 50, "{count}");
}
