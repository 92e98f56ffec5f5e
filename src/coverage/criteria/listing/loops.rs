//! Finds a function's loops, and where the body of each begins.

use std::collections::BTreeSet;

use petgraph::algo::dominators::simple_fast;
use petgraph::graph::NodeIndex;

use super::Draft;
use super::text::ClauseKind;
use crate::cfg::Exit;
use crate::coverage::criteria::shape::digraph;
use crate::recording::walks::graph::{ENTRY, Loop, NodeKind};

pub fn innermost(loops: &[Loop], node: usize) -> Option<&Loop> {
    loops.iter().filter(|it| it.nodes.contains(&node)).min_by_key(|it| it.nodes.len())
}

impl Draft<'_> {
    /// Leaves out a loop that can be entered in the middle, or never left, or that may seem left
    /// when it is not.
    pub(super) fn loops(&self, groups: &[Vec<usize>]) -> Vec<Loop> {
        let graph = &self.graph;
        let dominators = simple_fast(&digraph(graph), NodeIndex::new(ENTRY));
        let sources = |node: usize| self.incoming[node].iter().map(|&edge| graph.edges[edge].from);
        let found = |head: usize| {
            let is_inside = |&node: &usize| {
                let mut chain = dominators.dominators(NodeIndex::new(node)).into_iter().flatten();
                chain.any(|it| it.index() == head)
            };
            let mut pending = Vec::from_iter(sources(head).filter(is_inside));
            let mut nodes = BTreeSet::from_iter(pending.first().map(|_| head));
            while let Some(node) = pending.pop() {
                if nodes.insert(node) {
                    pending.extend(sources(node));
                }
            }
            let line = graph.nodes[head].line;
            let is_left = nodes.iter().any(|&node| self.leaves(node, &nodes));
            (is_left && line != 0 && !self.may_jump_back_into(&nodes)).then(|| {
                let into_body = self.edges_into_body(head, &nodes, groups);
                Loop { line, head, nodes: nodes.into_iter().collect(), into_body }
            })
        };
        let heads = (0..graph.nodes.len()).filter(|&it| graph.nodes[it].kind == NodeKind::LoopHead);
        heads.filter_map(found).collect()
    }

    /// Whether a call that never returns may be a `longjmp` to a `setjmp` in the loop.
    fn may_jump_back_into(&self, nodes: &BTreeSet<usize>) -> bool {
        let blocks = &self.code.blocks;
        let edges = nodes.iter().flat_map(|&node| &self.out[node]);
        let mut inside = edges.flat_map(|&edge| &self.stretches[edge].blocks);
        inside.any(|&block| blocks[block].returns_twice())
            && blocks.iter().any(|it| matches!(it.table.exit, Exit::Call(_)) && it.next.is_empty())
    }

    fn leaves(&self, node: usize, nodes: &BTreeSet<usize>) -> bool {
        self.out[node].iter().any(|&edge| !nodes.contains(&self.graph.edges[edge].to))
    }

    /// Empty unless the loop tests at its start.
    fn edges_into_body(
        &self,
        head: usize,
        nodes: &BTreeSet<usize>,
        groups: &[Vec<usize>],
    ) -> Vec<usize> {
        let (code, graph, block) = (self.code, &self.graph, self.places[head].1);
        let key = self.first_position(head).map(|position| code.clause_key(position));
        let is_in_head = |&node: &usize| {
            self.places[node].0 == NodeKind::Test && code.test_key(self.places[node].1) == key
        };
        let mut tests = Vec::from_iter(nodes.iter().copied().filter(is_in_head));
        let kind =
            tests.first().and_then(|&it| code.clause_of_test(self.places[it].1)).map(|it| it.kind);
        let is_written_loop = kind == Some(ClauseKind::Loop);
        if !is_written_loop {
            // In a macro, or without the source, only the first decision can be the loop's test.
            let first = graph.edges[self.out[head][0]].to;
            let is_possible =
                matches!(kind, None | Some(ClauseKind::Plain)) && tests.contains(&first);
            let group = groups.iter().find(|group| is_possible && group[0] == first);
            tests = group.cloned().unwrap_or_default();
        }
        let stays = |&edge: &usize| {
            let to = graph.edges[edge].to;
            nodes.contains(&to)
                && !tests.contains(&to)
                && (is_written_loop || self.stretches[edge].goal.landing != block)
        };
        let can_end = tests.iter().any(|&node| self.leaves(node, nodes));
        tests
            .iter()
            .filter(|_| can_end)
            .flat_map(|&it| &self.out[it])
            .copied()
            .filter(stays)
            .collect()
    }
}
