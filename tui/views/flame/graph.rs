//! A call tree, and its layout as boxes.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use sampcov::analysis::profile::{Call, CallTree, Spot};

use crate::tui::lens::{Lens, has_become};
use crate::tui::widgets::Search;

/// Paths with a smaller share are left out of the inverted graph.
const LEAST_INVERTED: f64 = 1e-4;
/// Calls with this share or more are the trunk, which tells nothing.
const TRUNK: f64 = 0.8;

pub struct Graph {
    pub lens: Arc<Lens>,
    inverted: Option<CallTree>,
}

pub struct Tile {
    pub call: usize,
    pub depth: u32,
    pub x: u16,
    pub width: u16,
}

impl Graph {
    pub fn new(lens: Arc<Lens>, inverted: bool) -> Self {
        lens.profile.call_tree();
        Self { inverted: inverted.then(|| lens.profile.inverted_tree(LEAST_INVERTED)), lens }
    }

    pub fn tree(&self) -> &CallTree {
        self.inverted.as_ref().unwrap_or_else(|| self.lens.profile.call_tree())
    }

    pub fn call(&self, call: usize) -> &Call {
        &self.tree().calls()[call]
    }

    pub fn spot(&self, call: &Call) -> Option<&Spot> {
        Some(&self.lens.profile.functions()[call.function? as usize])
    }

    /// The call that the path leads to, as far as the tree has it.
    pub fn follow(&self, path: &[Spot]) -> usize {
        let step = |call: usize, spot| {
            let is_it =
                |&child: &usize| self.spot(self.call(child)).is_some_and(|it| has_become(spot, it));
            self.tree().children(call).find(is_it).ok_or(call)
        };
        path.iter().try_fold(0, step).unwrap_or_else(|call| call)
    }

    /// The call, its parent, and so on up to the root.
    pub fn lineage(&self, call: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(call), |&call| {
            (call > 0).then(|| self.call(call).parent as usize)
        })
    }

    pub fn hottest_child(&self, call: usize) -> Option<usize> {
        self.tree().children(call).max_by_key(|&child| self.call(child).total.nanos)
    }

    /// The deepest call that has nearly all of the time.
    pub fn fork(&self) -> usize {
        let trunk = std::iter::successors(Some(0), |&call| self.hottest_child(call));
        let nearly_all = |&call: &usize| self.lens.profile.share(self.call(call).total) >= TRUNK;
        trunk.take_while(nearly_all).last().unwrap_or(0)
    }

    /// The calls that match and are below none that does, hottest first.
    pub fn matches(&self, search: &Search) -> Vec<usize> {
        let functions = self.lens.profile.functions().iter();
        let wanted: Vec<_> = functions.map(|function| search.matches(&function.name)).collect();
        let (mut found, mut below) = (Vec::new(), Vec::new());
        for (index, call) in self.tree().calls().iter().enumerate() {
            let inside = index > 0 && below[call.parent as usize];
            let matches = call.function.is_some_and(|function| wanted[function as usize]);
            found.extend((matches && !inside).then_some(index));
            below.push(inside || matches);
        }
        found.sort_by_key(|&call| Reverse(self.call(call).total.nanos));
        found
    }

    /// The boxes that are a column wide or more, when `root` and its callers fill the width.
    pub fn tiles(&self, root: usize, width: u16) -> Vec<Tile> {
        let callers = self.lineage(root).skip(1);
        let mut tiles: Vec<_> =
            callers.map(|call| Tile { call, depth: self.call(call).depth, x: 0, width }).collect();
        let scale = f64::from(width) / self.call(root).total.nanos.max(1) as f64;
        let mut pending = VecDeque::from([(root, 0.0)]);
        while let Some((call, mut left)) = pending.pop_front() {
            let extent = |call: usize| self.call(call).total.nanos as f64 * scale;
            let [x, end] =
                [left, left + extent(call)].map(|edge: f64| (edge.round() as u16).min(width));
            if end > x {
                tiles.push(Tile { call, depth: self.call(call).depth, x, width: end - x });
                for child in self.tree().children(call) {
                    pending.push_back((child, left));
                    left += extent(child);
                }
            }
        }
        tiles
    }
}
