//! What traps prove: the code that led to each hit, and that the rest of the armed code did not run.

use fixedbitset::FixedBitSet;

use super::{Proof, Status, raise};
use crate::cfg::{BlockId, Table};
use crate::recording::{Armed, TrapFact, Traps};

impl Proof {
    /// Call this last: what it covers leads to nothing further, as a process can crash anywhere.
    pub fn add_traps(&mut self, table: &Table, traps: &Traps) {
        let mut facts = Vec::from_iter(traps.facts.iter().copied());
        facts.sort_unstable();
        let mut entered = FixedBitSet::with_capacity(table.blocks.len());
        for fact in facts {
            let Some(block) = table.block_at(fact.address()) else { continue };
            if fact.is_of_whole_block(table, block) {
                self.cover(block, Status::Observed);
            }
            if let TrapFact::Branched { to, .. } = fact
                && let Some(edge) = table.outcome(block, to)
            {
                raise(&mut self.edges[edge.index()], Status::Observed);
            }
            self.trace_back(table, block, &mut entered);
        }
        if let Some(armed) = &traps.armed {
            self.rule_out(table, armed, &entered);
        }
    }

    fn cover(&mut self, block: BlockId, status: Status) {
        if raise(&mut self.blocks[block.index()], status) {
            self.order.push(block);
        }
    }

    /// Covers all that must have run before a thread entered the block.
    fn trace_back(&mut self, table: &Table, mut block: BlockId, entered: &mut FixedBitSet) {
        while !entered.put(block.index()) {
            let facts = table.facts(block);
            if let Some(edge) = facts.way_in {
                raise(&mut self.edges[edge.index()], Status::Inferred);
            }
            let Some(dominator) = facts.dominator else { return };
            self.cover(dominator, Status::Inferred);
            block = dominator;
        }
    }

    fn rule_out(&mut self, table: &Table, armed: &Armed, entered: &FixedBitSet) {
        let may_have_run =
            |block: BlockId| entered[block.index()] || self.block(block).is_covered();
        // Where the graph is unsure, a jump from within the function may have missed a trap.
        let doubted: FixedBitSet = (table.functions.iter().enumerate())
            .filter(|(_, function)| function.unsure && function.blocks().any(may_have_run))
            .map(|(index, _)| index)
            .collect();
        for block in table.block_ids() {
            if doubted.contains(table[block].function.index()) {
                continue;
            }
            if armed.blocks.contains(block.index()) && !entered[block.index()] {
                rule_out(&mut self.blocks[block.index()]);
            }
            let is_unreached = self.block(block) == Status::NotRun;
            for (edge, _) in table.edges(block) {
                if is_unreached || armed.edges.contains(edge.index()) {
                    rule_out(&mut self.edges[edge.index()]);
                }
            }
        }
    }
}

fn rule_out(status: &mut Status) {
    if !status.is_covered() {
        *status = Status::NotRun;
    }
}
