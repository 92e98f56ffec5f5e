//! What the shape of one function's graph says about the order in which its blocks run.

use petgraph::algo::dominators::{Dominators, simple_fast};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::Reversed;

use super::{BlockId, EdgeId, Entrance, Exit, FunctionId, Table};

/// The most blocks that may lie between a block and its `sequel`.
const REGION_LIMIT: usize = 64;

#[derive(Debug, Default)]
pub struct Flow {
    /// By `Function::position`.
    facts: Vec<Facts>,
    /// A block that runs in every call that returns, with as many dominators as possible.
    pub before_return: Option<BlockId>,
    /// The block through which every call that returns leaves, if there is only one.
    pub only_exit: Option<BlockId>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Facts {
    /// The nearest block that must have run before this one.
    pub dominator: Option<BlockId>,
    /// The edge by which this block must have been entered the first time.
    pub way_in: Option<EdgeId>,
    /// The nearest block that must run next, with no call, system call or loop on the way.
    pub sequel: Option<BlockId>,
    /// The nearest block on every way from here to a return. It need not run, so it proves nothing.
    pub post_dominator: Option<BlockId>,
}

impl Table {
    pub fn facts(&self, block: BlockId) -> Facts {
        let function = self[block].function;
        let position = self[function].position(block);
        position.and_then(|at| self.flow(function).facts.get(at).copied()).unwrap_or_default()
    }
}

/// One function's blocks by position, then a node before all entrances and one after all exits.
struct Graph {
    blocks: Vec<BlockId>,
    edges: DiGraph<(), Option<EdgeId>>,
    start: NodeIndex,
    end: NodeIndex,
}

impl Flow {
    pub(super) fn new(table: &Table, function: FunctionId) -> Self {
        if table[function].unsure {
            return Self::default();
        }
        let graph = Graph::new(table, function);
        let before = simple_fast(&graph.edges, graph.start);
        let after = simple_fast(Reversed(&graph.edges), graph.end);
        let block = |node: Option<NodeIndex>| graph.blocks.get(node?.index()).copied();
        let facts = (0..graph.blocks.len()).map(NodeIndex::new).map(|node| {
            let post_dominator = after.immediate_dominator(node);
            Facts {
                dominator: block(before.immediate_dominator(node)),
                way_in: graph.way_in(node, &before),
                sequel: block(post_dominator.filter(|&to| graph.runs_straight(table, node, to))),
                post_dominator: block(post_dominator),
            }
        });
        let mut exits = graph.edges.neighbors_directed(graph.end, petgraph::Incoming);
        Self {
            facts: facts.collect(),
            before_return: block(before.immediate_dominator(graph.end)),
            only_exit: block(exits.next().filter(|_| exits.next().is_none())),
        }
    }
}

impl Graph {
    fn new(table: &Table, id: FunctionId) -> Self {
        let function = &table[id];
        let blocks: Vec<BlockId> = function.blocks().collect();
        let mut edges = DiGraph::with_capacity(blocks.len() + 2, blocks.len() * 2);
        for _ in &blocks {
            edges.add_node(());
        }
        let (start, end) = (edges.add_node(()), edges.add_node(()));
        for (position, &block) in blocks.iter().enumerate() {
            let node = NodeIndex::new(position);
            if table[block].entrance != Entrance::None {
                edges.add_edge(start, node, None);
            }
            if matches!(table[block].exit, Exit::Return | Exit::Indirect) {
                edges.add_edge(node, end, None);
            }
            for (edge, target) in table.edges(block) {
                let inside = target.and_then(|target| function.position(target));
                edges.add_edge(node, inside.map_or(end, NodeIndex::new), Some(edge));
            }
        }
        Self { blocks, edges, start, end }
    }

    fn way_in(&self, node: NodeIndex, before: &Dominators<NodeIndex>) -> Option<EdgeId> {
        use petgraph::visit::EdgeRef;
        // An edge from a block that `node` dominates cannot be the first one taken.
        let dominator = before.immediate_dominator(node)?;
        let comes_later = |from| {
            let mut chain = before.dominators(from).into_iter().flatten();
            chain.find(|&block| block == node || block == dominator) == Some(node)
        };
        let incoming = self.edges.edges_directed(node, petgraph::Incoming);
        let mut first = incoming.filter(|edge| !comes_later(edge.source()));
        let only = first.next()?;
        first.next().is_none().then_some(*only.weight())?
    }

    /// Whether every way from `from` comes to `to` through plain jumps, without a loop.
    fn runs_straight(&self, table: &Table, from: NodeIndex, to: NodeIndex) -> bool {
        self.visit(table, from, to, &mut Vec::new())
    }

    /// `seen` holds each node visited, and whether all ways from it have been followed.
    fn visit(
        &self,
        table: &Table,
        node: NodeIndex,
        to: NodeIndex,
        seen: &mut Vec<(NodeIndex, bool)>,
    ) -> bool {
        if node == to {
            return true;
        }
        if let Some(&(_, finished)) = seen.iter().find(|(other, _)| *other == node) {
            return finished;
        }
        let Some(&block) = self.blocks.get(node.index()) else { return false };
        let jumps = matches!(table[block].exit, Exit::Next | Exit::Branch(_) | Exit::Switch);
        let at = seen.len();
        if !jumps || at == REGION_LIMIT || self.edges.neighbors(node).next().is_none() {
            return false;
        }
        seen.push((node, false));
        seen[at].1 = self.edges.neighbors(node).all(|next| self.visit(table, next, to, seen));
        seen[at].1
    }
}
