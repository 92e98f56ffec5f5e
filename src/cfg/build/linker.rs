//! Joins the blocks of all parts, and turns the addresses that they lead to into block ids.

use std::ops::Range;

use rayon::prelude::*;

use super::blocks::Cut;
use crate::arch::address::ElfAddress;
use crate::cfg::{Block, BlockId, Exit, Lists, Table};

/// Whatever leads out of its own part has to wait for the blocks of later ones.
#[derive(Default)]
pub struct Linker {
    table: Table,
    mentions: Lists<ElfAddress>,
    /// The indexes of edges, each with its target, and of blocks, each with its callee.
    far_edges: Vec<(u32, ElfAddress)>,
    callees: Vec<(u32, ElfAddress)>,
}

impl Linker {
    /// Parts come in order of address. Returns the ids of this one's blocks.
    pub fn add(&mut self, cut: Cut) -> Range<u32> {
        let Table { blocks, successors, .. } = &mut self.table;
        let first = blocks.len() as u32;
        for (targets, own) in cut.successors.iter().zip(0..) {
            let edges = successors.items().len() as u32..;
            successors.push(targets.iter().zip(edges).map(|(&target, edge)| {
                let target = target?;
                let falls = cut.blocks.get(own + 1).is_some_and(|next| next.start == target);
                let near = if falls { Some(own as u32 + 1) } else { position(&cut.blocks, target) };
                self.far_edges.extend(near.is_none().then_some((edge, target)));
                near.map(|near| BlockId(first + near))
            }));
        }
        cut.mentions.iter().for_each(|targets| self.mentions.push(targets.iter().copied()));
        self.callees.extend(cut.callees.iter().map(|&(block, callee)| (first + block, callee)));
        blocks.extend(cut.blocks);
        first..blocks.len() as u32
    }

    /// The table has its blocks and edges, but no functions or lines yet.
    pub fn finish(self) -> Table {
        let Self { mut table, mentions, far_edges, callees } = self;
        table.blocks.shrink_to_fit();
        let find = |address| position(&table.blocks, address).map(BlockId);
        let [far_edges, callees]: [Vec<_>; 2] = [far_edges, callees]
            .map(|all| all.into_par_iter().map(|(at, to)| (at as usize, find(to))).collect());
        let mentioned: Vec<_> = mentions.items().par_iter().map(|&to| find(to)).collect();
        let of_block = |block| mentioned[mentions.range(block)].iter().flatten().copied();
        table.mentions = (0..table.blocks.len()).map(of_block).collect();
        far_edges.into_iter().for_each(|(edge, to)| table.successors.items_mut()[edge] = to);
        callees.into_iter().for_each(|(block, to)| table.blocks[block].exit = Exit::Call(to));
        table
    }
}

fn position(blocks: &[Block], start: ElfAddress) -> Option<u32> {
    Some(blocks.binary_search_by_key(&start, |block| block.start).ok()? as u32)
}
