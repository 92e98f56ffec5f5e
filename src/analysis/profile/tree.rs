//! Trees of functions, inlined ones included, for flame graphs and folded stacks.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Profile, Spot};
use crate::recording::Weight;

#[derive(Debug)]
pub struct CallTree {
    calls: Vec<Call>,
    /// Indexes of calls, by parent and then by name.
    children: Vec<u32>,
}

/// A function, reached along one path from the root.
#[derive(Clone, Debug, Default)]
pub struct Call {
    /// An index into `Profile::functions`. The root, which stands for all time, has none.
    pub function: Option<u32>,
    /// The root is its own parent.
    pub parent: u32,
    /// The root's is 0.
    pub depth: u32,
    /// Time in stacks that end here.
    pub own: Weight,
    pub total: Weight,
    children: Range<u32>,
}

impl Profile {
    /// Callers are parents of their callees.
    pub fn call_tree(&self) -> &CallTree {
        self.tree.get_or_init(|| {
            let mut calls = vec![Call { total: self.total, ..Call::default() }];
            let mut known = FxHashMap::default();
            let mut of_node: Vec<u32> = Vec::with_capacity(self.nodes.len());
            for node in &self.nodes {
                let mut call = node.caller.map_or(0, |caller| of_node[caller as usize]);
                for site in self.sites.chains.get(node.frame as usize) {
                    let new = || add_call(&mut calls, call, site.function);
                    call = *known.entry((call, site.function)).or_insert_with(new);
                    calls[call as usize].total += node.total;
                }
                calls[call as usize].own += node.own;
                of_node.push(call);
            }
            CallTree::new(calls, self.functions())
        })
    }

    /// Callees are parents of their callers. In full this can be many times the size of the call
    /// tree, so paths with less than `least` of all time are left out.
    pub fn inverted_tree(&self, least: f64) -> CallTree {
        let forward = self.call_tree().calls();
        let mut calls = vec![Call { total: self.total, ..Call::default() }];
        // Each stack is a cursor that climbs the call tree, with the stack's weight.
        let ends = forward.iter().enumerate().filter(|(_, call)| call.own != Weight::default());
        let mut cursors: Vec<_> = ends.map(|(index, call)| (index, call.own)).collect();
        let mut pending = vec![(0, 0..cursors.len())];
        while let Some((parent, range)) = pending.pop() {
            let function = |cursor: &(usize, Weight)| forward[cursor.0].function;
            let mut end = range.start;
            cursors[range.clone()].sort_unstable_by_key(function);
            for same in cursors[range].chunk_by_mut(|a, b| function(a) == function(b)) {
                end += same.len();
                let mut total = Weight::default();
                same.iter().for_each(|cursor| total += cursor.1);
                match function(&same[0]) {
                    None => calls[parent as usize].own = total,
                    Some(_) if self.share(total) < least => {}
                    Some(function) => {
                        let call = add_call(&mut calls, parent, function);
                        calls[call as usize].total = total;
                        same.iter_mut().for_each(|at| at.0 = forward[at.0].parent as usize);
                        pending.push((call, end - same.len()..end));
                    }
                }
            }
        }
        CallTree::new(calls, self.functions())
    }

    /// The name of a call's function; the root's is "all".
    pub fn name(&self, call: &Call) -> &str {
        call.function.map_or("all", |function| &self.functions()[function as usize].name)
    }
}

fn add_call(calls: &mut Vec<Call>, parent: u32, function: u32) -> u32 {
    let depth = calls[parent as usize].depth + 1;
    calls.push(Call { function: Some(function), parent, depth, ..Call::default() });
    calls.len() as u32 - 1
}

impl CallTree {
    fn new(mut calls: Vec<Call>, functions: &[Spot]) -> Self {
        let mut children: Vec<u32> = (1..calls.len() as u32).collect();
        children.sort_by_key(|&child| calls[child as usize].parent);
        let mut start = 0;
        while let Some(&first) = children.get(start) {
            let parent = calls[first as usize].parent;
            let siblings = children[start..].iter();
            let end = start + siblings.take_while(|&&c| calls[c as usize].parent == parent).count();
            children[start..end].sort_unstable_by_key(|&child| {
                calls[child as usize].function.map(|function| &functions[function as usize])
            });
            calls[parent as usize].children = start as u32..end as u32;
            start = end;
        }
        Self { calls, children }
    }

    /// The root is first, and each call comes after its parent.
    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// The indexes of a call's children, in order of name.
    pub fn children(&self, call: usize) -> impl DoubleEndedIterator<Item = usize> + Clone {
        let Range { start, end } = self.calls[call].children;
        self.children[start as usize..end as usize].iter().map(|&child| child as usize)
    }

    /// The calls that lead from the root, which is left out, to this one.
    pub fn path(&self, call: usize) -> Vec<&Call> {
        let parent = |call: &&Call| Some(&self.calls[call.parent as usize]);
        let upward = std::iter::successors(Some(&self.calls[call]), parent);
        let mut path: Vec<_> = upward.take_while(|call| call.function.is_some()).collect();
        path.reverse();
        path
    }
}
