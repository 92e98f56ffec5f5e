//! The instructions whose hits, in order, give a call's whole walk.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Draft;
use super::explore::Choice;
use crate::arch::address::ElfAddress;
use crate::cfg::Exit;
use crate::coverage::criteria::Hit;
use crate::recording::walks::graph::{NodeKind, Step};

/// What a pass over an instruction means.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Mark {
    /// In the prologue or epilogue, with so many bytes on the stack below the return address.
    OutsideFrame {
        hit: Hit,
        pushed: u64,
    },
    InFrame(Hit),
    /// The edge of each choice. Any other choice leads to a further jump of the same test.
    Test(Vec<(Choice, usize)>),
}

impl Mark {
    /// The edge that a choice of a `Test` takes.
    pub fn edge_of(choices: &[(Choice, usize)], choice: Choice) -> Option<usize> {
        choices.iter().find(|(it, _)| *it == choice).map(|&(_, edge)| edge)
    }
}

impl Draft<'_> {
    /// `None` if the entry has no instruction of its own that a trap can stay on.
    pub(super) fn marks(&self, sees_calls: bool) -> Option<BTreeMap<ElfAddress, Mark>> {
        let (blocks, mut marks) = (&self.code.blocks, BTreeMap::new());
        for (edge, stretch) in self.stretches.iter().enumerate() {
            for &(address, choice) in &stretch.signs {
                if let Mark::Test(choices) = marks.entry(address).or_insert(Mark::Test(Vec::new()))
                {
                    choices.push((choice, edge));
                }
            }
        }
        for step in self.graph.edges.iter().flat_map(|edge| &edge.steps).filter(|_| sees_calls) {
            if let Step::Call(block) = *step {
                let call = blocks[block as usize].table.last_instruction();
                marks.insert(call, Mark::InFrame(Hit::Calling(block)));
            }
        }
        for (node, &(kind, block)) in self.places.iter().enumerate() {
            let (block, hit) = (&blocks[block].table, Hit::Left(node));
            let mark = match (kind, block.exit) {
                (NodeKind::Exit, Exit::Return) => Mark::OutsideFrame { hit, pushed: 0 },
                (NodeKind::Exit, Exit::Call(_)) => Mark::InFrame(hit),
                _ => continue,
            };
            marks.insert(block.last_instruction(), mark);
        }
        let (entry, pushed) = blocks[0].code.first_emulated()?;
        let is_repeated = blocks.iter().any(|block| block.next.contains(&0));
        let other = marks.insert(entry, Mark::OutsideFrame { hit: Hit::Entered, pushed });
        (other.is_none() && !is_repeated).then_some(marks)
    }
}
