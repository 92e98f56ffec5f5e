//! Puts each unused function under the topmost unused caller that all ways to it go through.

use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::Dfs;

/// For each function, the top of its group, or `None` if it is in use. `calls` are pairs of a
/// caller and a callee; a caller of `None` is outside the scope.
pub fn tops(is_unused: &[bool], calls: &[(Option<usize>, usize)]) -> Vec<Option<usize>> {
    // One node stands for all code that is in use.
    let in_use = NodeIndex::new(is_unused.len());
    let mut graph = DiGraph::<(), ()>::new();
    (0..=is_unused.len()).for_each(|_| _ = graph.add_node(()));
    let mut is_called = vec![false; is_unused.len()];
    for &(caller, callee) in calls {
        if is_unused[callee] && caller != Some(callee) {
            let caller = caller.filter(|&caller| is_unused[caller]).map_or(in_use, NodeIndex::new);
            graph.add_edge(caller, NodeIndex::new(callee), ());
            is_called[callee] = true;
        }
    }

    // Functions without a caller are tops, and so is one of each cycle that nothing leads into.
    let mut unused = Vec::from_iter((0..is_unused.len()).filter(|&function| is_unused[function]));
    unused.sort_by_key(|&function| is_called[function]);
    let mut search = Dfs::new(&graph, in_use);
    for function in unused {
        while search.next(&graph).is_some() {}
        if !search.discovered.contains(function) {
            graph.add_edge(in_use, NodeIndex::new(function), ());
            search.move_to(NodeIndex::new(function));
        }
    }

    let dominators = simple_fast(&graph, in_use);
    let top = |function| {
        let above = dominators.dominators(NodeIndex::new(function))?;
        above.take_while(|&node| node != in_use).last().map(NodeIndex::index)
    };
    (0..is_unused.len()).map(top).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_is_what_goes_if_its_top_is_removed() {
        // 0 is in use. 1 and 3 share 4, and 5 and 6 call only each other.
        let calls =
            [(0, 1), (1, 2), (2, 2), (2, 4), (3, 4), (5, 6), (6, 5), (2, 7), (1, 7), (7, 0)];
        let calls = calls.map(|(caller, callee)| (Some(caller), callee));
        let is_unused = [false, true, true, true, true, true, true, true];
        let expected = [None, Some(1), Some(1), Some(3), Some(4), Some(5), Some(5), Some(1)];
        assert_eq!(tops(&is_unused, &calls), expected);
    }

    #[test]
    fn a_function_with_a_caller_outside_stands_alone() {
        assert_eq!(tops(&[true, true], &[(Some(0), 1), (None, 1)]), [Some(0), Some(1)]);
    }
}
