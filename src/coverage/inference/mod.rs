//! From evidence to the blocks and edges that must have run. Every rule here is sound.

#[cfg(test)]
mod tests;
mod traps;

use fixedbitset::FixedBitSet;
use serde::Serialize;

use crate::arch::address::ElfAddress;
use crate::cfg::{BlockId, EdgeId, Exit, Table};
use crate::recording::Fact;

/// What is known of a block, line, branch or function. Stronger evidence compares greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// A trap lay on it throughout, and was not hit.
    #[serde(rename = "not_seen")]
    NotRun,
    #[default]
    NotSeen,
    Inferred,
    /// Sampled, on a stack, probed or trapped.
    Observed,
}

impl Status {
    pub fn is_covered(self) -> bool {
        self > Self::NotSeen
    }
}

/// The code of one module that is proven to have run. It only grows.
#[derive(Clone, Debug)]
pub struct Proof {
    blocks: Vec<Status>,
    edges: Vec<Status>,
    /// Functions of which a call is known to have returned.
    returned: FixedBitSet,
    /// Covered blocks, in the order in which they were proven.
    order: Vec<BlockId>,
    outcomes_observed: u32,
    pending: Vec<Step>,
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Ran(BlockId, Status),
    Took(EdgeId, Status),
    Returned(BlockId),
}

impl Proof {
    pub fn new<'a>(table: &Table, facts: impl IntoIterator<Item = &'a Fact>) -> Self {
        let mut proof = Self {
            blocks: vec![Status::NotSeen; table.blocks.len()],
            edges: vec![Status::NotSeen; table.successors.items().len()],
            returned: FixedBitSet::with_capacity(table.functions.len()),
            order: Vec::new(),
            outcomes_observed: 0,
            pending: Vec::new(),
        };
        facts.into_iter().for_each(|&fact| proof.add(table, fact));
        proof
    }

    pub fn block(&self, block: BlockId) -> Status {
        self.blocks[block.index()]
    }

    pub fn edge(&self, edge: EdgeId) -> Status {
        self.edges[edge.index()]
    }

    /// The covered blocks, in the order in which they were proven.
    pub fn covered(&self) -> &[BlockId] {
        &self.order
    }

    /// How many branch outcomes were first proven by registers at their jump.
    pub fn outcomes_observed(&self) -> u32 {
        self.outcomes_observed
    }

    pub fn add(&mut self, table: &Table, fact: Fact) {
        match fact {
            Fact::Passed(address) => self.passed(table, address, Status::Observed),
            Fact::Called { return_address } => {
                self.passed(table, return_address - 1, Status::Observed)
            }
            Fact::Jumped { from, to } => self.jumped(table, from, to),
        }
        while let Some(step) = self.pending.pop() {
            match step {
                Step::Ran(block, status) => self.ran(table, block, status),
                Step::Took(edge, status) => self.took(table, edge, status),
                Step::Returned(callee) => self.returned(table, callee),
            }
        }
    }

    fn passed(&mut self, table: &Table, address: ElfAddress, status: Status) {
        let Some(id) = table.block_at(address) else { return };
        let block = &table[id];
        if address == block.start || !table[block.function].unsure {
            self.pending.push(Step::Ran(id, status));
        } else {
            self.left(table, id);
        }
    }

    fn jumped(&mut self, table: &Table, from: ElfAddress, to: ElfAddress) {
        self.passed(table, from, Status::Inferred);
        self.passed(table, to, Status::Inferred);
        let target = table.block_at(to);
        let Some(block) = table.block_at(from) else { return };
        let mut matching = table.edges(block).filter(|&(_, next)| next == target);
        // A jump to the very next instruction has two edges that the addresses cannot tell apart.
        if let (Some((edge, _)), None, true) =
            (matching.next(), matching.next(), table[block].decides())
        {
            self.pending.push(Step::Took(edge, Status::Observed));
        }
    }

    fn ran(&mut self, table: &Table, block: BlockId, status: Status) {
        if !raise(&mut self.blocks[block.index()], status) {
            return;
        }
        self.order.push(block);
        let facts = table.facts(block);
        let implied = [facts.dominator, facts.sequel].into_iter().flatten();
        self.pending.extend(implied.map(|block| Step::Ran(block, Status::Inferred)));
        if let Some(edge) = facts.way_in {
            self.pending.push(Step::Took(edge, Status::Inferred));
            if let Some(Exit::Call(Some(callee))) = facts.dominator.map(|from| table[from].exit) {
                self.pending.push(Step::Returned(callee));
            }
        }
        self.left(table, block);
    }

    /// The block's last instruction ran.
    fn left(&mut self, table: &Table, block: BlockId) {
        match table[block].exit {
            Exit::Next => {
                let edges = table.edges(block).map(|(edge, _)| Step::Took(edge, Status::Inferred));
                self.pending.extend(edges);
            }
            Exit::Call(Some(callee)) => self.pending.push(Step::Ran(callee, Status::Inferred)),
            _ => {}
        }
    }

    fn took(&mut self, table: &Table, edge: EdgeId, status: Status) {
        if raise(&mut self.edges[edge.index()], status) {
            self.outcomes_observed += u32::from(status == Status::Observed);
            self.pending.extend(table.target(edge).map(|block| Step::Ran(block, Status::Inferred)));
        }
    }

    fn returned(&mut self, table: &Table, callee: BlockId) {
        let function = table[callee].function;
        if self.returned.put(function.index()) {
            return;
        }
        let flow = table.flow(function);
        self.pending.extend(flow.before_return.map(|block| Step::Ran(block, Status::Inferred)));
        // If the only way out is a tail call, that callee returned in its place.
        if let Some(exit) = flow.only_exit.filter(|&exit| table[exit].exit == Exit::Next) {
            self.pending.extend(table.edges(exit).filter_map(|(_, next)| next.map(Step::Returned)));
        }
    }
}

/// Returns whether this is the first evidence.
fn raise(known: &mut Status, status: Status) -> bool {
    let first = !known.is_covered();
    *known = status.max(*known);
    first
}
