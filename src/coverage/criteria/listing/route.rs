//! Finds the instructions at which a probe tells where in the graph a call is.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;

use super::{Choice, Draft};
use crate::arch;
use crate::binary::Binary;
use crate::cfg::{Entrance, Exit};
use crate::coverage::criteria::ordered::{Point, Route, Spot};
use crate::recording::walks::graph::NodeKind;

/// Following a call through a larger function would hold the recording up.
const MOST_POINTS: usize = 3000;

impl Draft<'_> {
    /// `None` if the function is too large.
    pub(super) fn route(&self, binary: &Binary) -> Option<Route> {
        let (spots, points, edges, jumps) = Default::default();
        let mut route = Route { frame: self.code.frame, spots, points, edges, jumps };
        let (unsure, mut numbers) = (self.unsure_blocks(), BTreeMap::new());
        for (edge, stretch) in self.stretches.iter().enumerate() {
            let (first, mut done) = (route.points.len(), 0);
            let from = self.places[self.graph.edges[edge].from];
            let mut is_source = matches!(from.0, NodeKind::Entry | NodeKind::Handler);
            for (&block, &end) in stretch.blocks.iter().zip(&stretch.ends) {
                let spot = *numbers.entry(block).or_insert_with(|| {
                    route.spots.push(self.spot(block, binary).filter(|_| !unsure[block])?);
                    Some(route.spots.len() - 1)
                });
                spot.inspect(|&spot| route.spots[spot].points.push(route.points.len()));
                let steps = std::mem::replace(&mut done, end)..end;
                route.points.push(Point { edge, steps, spot, is_source, ..Point::default() });
                is_source = self.code.blocks[block].returns_twice();
            }
            if stretch.goal.node.0 == NodeKind::LoopHead {
                let steps = done..self.graph.edges[edge].steps.len();
                route.points.push(Point { edge, steps, is_source, ..Point::default() });
            }
            route.edges.push(first..route.points.len());
            for &(address, choice) in stretch.signs.iter().filter(|_| !unsure[from.1]) {
                if let Choice::JumpedTo(target) = choice {
                    route.jumps.push((address, target, edge));
                }
            }
        }
        for (edge, own) in self.graph.edges.iter().zip(&route.edges) {
            let within = (own.start + 1..own.end).map(|next| (next - 1, next));
            let onward = self.out[edge.to].iter().map(|&it| (own.end - 1, route.edges[it].start));
            for (from, to) in within.chain(onward) {
                route.points[from].next.push(to);
                route.points[to].previous.push(from);
            }
        }
        (route.points.len() <= MOST_POINTS).then_some(route)
    }

    fn spot(&self, index: usize, binary: &Binary) -> Option<Spot> {
        let block = &self.code.blocks[index];
        let (mut address, mut pushed) = (block.table.last_instruction(), None);
        let test = self.places.binary_search(&(NodeKind::Test, index)).ok();
        let out = test.map_or(&[][..], |node| &self.out[node]);
        let signs = |&edge: &usize| self.stretches[edge].signs.iter().map(move |&it| (it, edge));
        let signs = Vec::from_iter(out.iter().flat_map(signs));
        match (signs.first(), block.table.exit) {
            (Some(&((store, Choice::Stored(_)), _)), _) => address = store,
            (Some(_), _) | (None, Exit::Call(_)) => {}
            (None, Exit::Return) => pushed = Some(0),
            _ if block.next.is_empty() => return None,
            // Its last instruction may be one that sets the frame up.
            _ if index == 0 && block.code.accesses(self.code.frame).is_empty() => {
                (address, pushed) = block.code.first_emulated().map(|it| (it.0, Some(it.1)))?;
            }
            _ => {}
        }
        let own = signs.iter().filter(|((at, _), _)| *at == address);
        let choices = Vec::from_iter(own.map(|&((_, choice), edge)| (choice, edge)));
        // The target of a jump table may be in memory, which a hit does not bring.
        let decides =
            test.is_some() && choices.len() == signs.len() && block.table.exit != Exit::Switch;
        let bytes = binary.bytes_at(address);
        let code = bytes[..arch::instruction_length(bytes)].into();
        Some(Spot { address, points: Vec::new(), pushed, code, choices, decides })
    }

    /// The blocks that a call can pass on a way that the graph lacks, or skip on an edge that has them.
    fn unsure_blocks(&self) -> FixedBitSet {
        let (code, blocks) = (self.code, &self.code.blocks);
        let mut unsure = FixedBitSet::with_capacity(blocks.len());
        let is_side_door = |&index: &usize| match blocks[index].table.entrance {
            Entrance::None => false,
            Entrance::LandingPad => !code.handlers.contains(&index),
            Entrance::Called | Entrance::Pointer => index != 0,
            Entrance::Side => true,
        };
        let mut pending = Vec::from_iter((0..blocks.len()).filter(is_side_door));
        while let Some(block) = pending.pop() {
            if !unsure.put(block) {
                pending.extend(&blocks[block].next);
            }
        }
        for stretch in &self.stretches {
            unsure.extend(stretch.optional.iter().copied());
            // The way through a drop that was left out of the graph may rejoin after some jumps.
            let mut may_be_skipped = false;
            for &index in &stretch.blocks {
                let block = &blocks[index];
                may_be_skipped &= block.code.only_jumps();
                unsure.extend(may_be_skipped.then_some(index));
                may_be_skipped |= block.table.decides() && block.next.len() == 1;
            }
        }
        unsure
    }
}
