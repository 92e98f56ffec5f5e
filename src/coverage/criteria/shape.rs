//! What follows from a graph's edges alone: its back edges, its paths and its complexity.

use fixedbitset::FixedBitSet;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{DfsEvent, depth_first_search};

use crate::recording::walks::graph::{ENTRY, Graph, NodeKind};

/// A function with more acyclic paths than this has none listed.
pub const MOST_PATHS: usize = 1000;

pub struct Shape {
    /// The edges out of each node.
    pub out: Vec<Vec<usize>>,
    /// The edges that close a cycle.
    pub back: FixedBitSet,
    /// The nodes that a call can reach without an exception, each after those that it leads to.
    pub postorder: Vec<usize>,
}

impl Shape {
    pub fn new(graph: &Graph) -> Self {
        let mut out = vec![Vec::new(); graph.nodes.len()];
        for (index, edge) in graph.edges.iter().enumerate() {
            out[edge.from].push(index);
        }
        let (mut back, mut postorder) = (FixedBitSet::with_capacity(graph.edges.len()), Vec::new());
        depth_first_search(&digraph(graph), [NodeIndex::new(ENTRY)], |event| match event {
            DfsEvent::BackEdge(from, to) => {
                let edges = out[from.index()].iter().copied();
                back.extend(edges.filter(|&edge| graph.edges[edge].to == to.index()));
            }
            DfsEvent::Finish(node, _) => postorder.push(node.index()),
            _ => {}
        });
        Self { out, back, postorder }
    }

    /// McCabe's cyclomatic complexity.
    pub fn complexity(&self) -> usize {
        1 + self.postorder.iter().map(|&node| self.out[node].len().saturating_sub(1)).sum::<usize>()
    }

    /// The complexity of the part from which an exit can be reached.
    pub fn independent_paths(&self, graph: &Graph) -> usize {
        let mut ends = Vec::from_iter(graph.nodes.iter().map(|node| node.kind == NodeKind::Exit));
        let ways = |node: usize, ends: &[bool]| {
            self.out[node].iter().filter(|&&edge| ends[graph.edges[edge].to]).count()
        };
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for &node in &self.postorder {
                if !ends[node] && ways(node, &ends) > 0 {
                    (ends[node], has_grown) = (true, true);
                }
            }
        }
        let choices = self.postorder.iter().map(|&node| ways(node, &ends).saturating_sub(1));
        usize::from(ends[ENTRY]) + choices.sum::<usize>()
    }

    pub fn has_too_many_paths(&self, graph: &Graph) -> bool {
        let mut counts = vec![0; graph.nodes.len()];
        for &node in &self.postorder {
            let onward =
                |&edge: &usize| if self.back[edge] { 1 } else { counts[graph.edges[edge].to] };
            counts[node] =
                self.out[node].iter().map(onward).sum::<usize>().clamp(1, MOST_PATHS + 1);
        }
        self.path_starts(graph).iter().map(|&node| counts[node]).sum::<usize>() > MOST_PATHS
    }

    /// The edges of each path from the entry or a loop's head to an exit or over a back edge.
    pub fn acyclic_paths(&self, graph: &Graph) -> Option<Vec<Vec<usize>>> {
        if self.has_too_many_paths(graph) {
            return None;
        }
        let starts = self.path_starts(graph).into_iter().rev();
        let mut pending = Vec::from_iter(starts.map(|node| (node, Vec::new())));
        let mut paths = Vec::new();
        while let Some((node, path)) = pending.pop() {
            if self.out[node].is_empty() || path.last().is_some_and(|&edge| self.back[edge]) {
                paths.push(path);
                continue;
            }
            let longer = |&edge: &usize| (graph.edges[edge].to, [&path[..], &[edge]].concat());
            pending.extend(self.out[node].iter().rev().map(longer));
        }
        Some(paths)
    }

    fn path_starts(&self, graph: &Graph) -> Vec<usize> {
        let heads = self.back.ones().map(|edge| graph.edges[edge].to);
        std::collections::BTreeSet::from_iter(heads.chain([ENTRY])).into_iter().collect()
    }
}

pub(super) fn digraph(graph: &Graph) -> DiGraph<(), ()> {
    let mut digraph = DiGraph::with_capacity(graph.nodes.len(), graph.edges.len());
    graph.nodes.iter().for_each(|_| _ = digraph.add_node(()));
    digraph.extend_with_edges(graph.edges.iter().map(|edge| (edge.from as u32, edge.to as u32)));
    digraph
}
