//! If some unproven blocks run, which others run with them?

use std::collections::BinaryHeap;

use super::features::Features;
use super::model::Model;
use crate::cfg::{BlockId, EdgeId, Exit, Table};
use crate::coverage::inference::Proof;

/// Chances below this are not followed.
const NEGLIGIBLE: f32 = 0.002;
/// The chance that a block's post-dominator runs after it.
const GOES_ON: f32 = 0.97;

/// Unproven blocks, likeliest first. A block may come more than once.
pub struct Spread<'a> {
    pub table: &'a Table,
    pub proof: &'a Proof,
    pub model: &'a Model,
    /// The bits of a positive float sort as the float does.
    queue: BinaryHeap<(u32, BlockId)>,
}

impl<'a> Spread<'a> {
    pub fn new(table: &'a Table, proof: &'a Proof, model: &'a Model) -> Self {
        Self { table, proof, model, queue: BinaryHeap::new() }
    }

    pub fn offer(&mut self, block: BlockId, chance: f32) {
        if chance >= NEGLIGIBLE && !self.proof.block(block).is_covered() {
            self.queue.push((chance.to_bits(), block));
        }
    }

    pub fn pop(&mut self) -> Option<(BlockId, f32)> {
        self.queue.pop().map(|(chance, block)| (block, f32::from_bits(chance)))
    }

    /// Offers all that `block` leads to, and tells `edge` the chance of each edge out of it.
    pub fn expand(&mut self, block: BlockId, chance: f32, mut edge: impl FnMut(EdgeId, f32)) {
        let (table, proof, model) = (self.table, self.proof, self.model);
        let live = |edge| model.live(Features::of_edge(table, proof, block, edge));
        let total: f32 = table.edges(block).map(|(edge, _)| live(edge)).sum();
        for (id, target) in table.edges(block) {
            // One edge is taken for sure, and each of the others with its usual chance.
            let first = live(id) / total;
            let taken = chance * (first + (1.0 - first) * live(id));
            edge(id, taken);
            target.into_iter().for_each(|target| self.offer(target, taken));
        }
        if let Exit::Call(Some(callee)) = table[block].exit {
            self.offer(callee, chance);
        }
        if let Some(later) = table.facts(block).post_dominator {
            self.offer(later, chance * GOES_ON);
        }
        for &mentioned in table.mentions.get(block.index()) {
            self.offer(
                mentioned,
                chance * model.live(Features::of_mention(table, block, mentioned)),
            );
        }
    }
}
