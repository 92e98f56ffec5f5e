//! The stacks that have weight, laid out so that each one's callees directly follow it.

use crate::recording::{Stacks, Weight};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Node {
    pub caller: Option<u32>,
    pub frame: u32,
    /// The index just past its last callee.
    pub end: u32,
    pub own: Weight,
    pub total: Weight,
}

/// `own` is the weight of each stack, by `StackId`.
pub(super) fn in_preorder(stacks: &Stacks, own: &[Weight]) -> Vec<Node> {
    let mut totals = own.to_vec();
    let mut sizes = vec![0u32; own.len()];
    let mut count = 0;
    for (id, (caller, _)) in stacks.nodes().enumerate().rev() {
        let total = totals[id];
        if total == Weight::default() {
            continue;
        }
        count += 1;
        sizes[id] += 1;
        if let Some(caller) = caller {
            totals[caller.0 as usize] += total;
            sizes[caller.0 as usize] += sizes[id];
        }
    }

    let mut nodes = vec![Node::default(); count];
    // For each stack, its own index and the index that its next callee gets.
    let mut slots = vec![(0, 0); own.len()];
    let mut roots = 0;
    for (id, (caller, frame)) in stacks.nodes().enumerate().filter(|&(id, _)| sizes[id] > 0) {
        let (caller, next) = match caller.map(|caller| &mut slots[caller.0 as usize]) {
            Some((index, next)) => (Some(*index), next),
            None => (None, &mut roots),
        };
        let (index, end) = (*next, *next + sizes[id]);
        *next = end;
        slots[id] = (index, index + 1);
        nodes[index as usize] =
            Node { caller, frame: frame.0, end, own: own[id], total: totals[id] };
    }
    nodes
}

/// Sums the totals of nodes, taken in order, without those below a node that is counted already.
/// That is how recursion counts once.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Outermost {
    pub total: Weight,
    until: u32,
}

impl Outermost {
    pub fn add(&mut self, node: &Node) {
        if node.end > self.until {
            self.total += node.total;
            self.until = node.end;
        }
    }
}
