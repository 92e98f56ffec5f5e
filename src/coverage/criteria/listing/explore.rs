//! Finds the places where a function really chooses, and the straight code between them.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{DfsEvent, depth_first_search};

use super::code::Code;
use crate::arch::address::ElfAddress;
use crate::arch::{Booleans, Emulated, Slot};
use crate::cfg::Exit;
use crate::recording::walks::graph::NodeKind;

/// A node, by its kind and its block. A test or an exit stands at the end of the block, and any
/// other node at its start.
pub type Place = (NodeKind, usize);

/// Each node with its edges.
pub type Sketch = BTreeMap<Place, Vec<Stretch>>;

/// The code of one edge.
pub struct Stretch {
    /// What the traps see when it is taken: an instruction, and its choice.
    pub signs: Vec<(ElfAddress, Choice)>,
    /// The block at whose end it begins, if it does.
    pub after: Option<usize>,
    pub blocks: Vec<usize>,
    /// By block, how many of the edge's steps are done at its end.
    pub ends: Vec<usize>,
    /// The blocks that only some of its signs lead through.
    pub optional: Vec<usize>,
    pub goal: Goal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Choice {
    JumpedTo(ElfAddress),
    Stored(bool),
}

impl Choice {
    /// What a test's instruction has done. `to` is the address that it went on to.
    pub fn of(done: &Emulated, to: ElfAddress) -> Self {
        match &done.store {
            Some((_, bytes)) => Self::Stored(bytes[0] & 1 == 1),
            None => Self::JumpedTo(to),
        }
    }
}

/// Is equal for edges that mean the same in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Goal {
    pub node: Place,
    /// The first block that does more than jump and pass a boolean on.
    pub landing: usize,
    /// That boolean, if it is the value of an expression.
    value: Option<u8>,
}

struct Explorer<'a> {
    code: &'a Code<'a>,
    heads: BTreeSet<usize>,
    /// The blocks that store the last operand of `&&` or `||`, on which no jump depends.
    operands: BTreeMap<usize, (ElfAddress, Slot)>,
    /// The blocks where the values of such an expression meet, each with their slot.
    meetings: BTreeMap<usize, Slot>,
    /// The blocks whose choice is open on some way to them.
    tests: BTreeSet<usize>,
}

pub fn sketch(code: &Code) -> Sketch {
    let (operands, meetings, tests) = Default::default();
    let mut explorer = Explorer { code, heads: loop_heads(code), operands, meetings, tests };
    explorer.find_stored_operands();
    loop {
        let known = explorer.tests.len();
        let sketch = explorer.explore();
        // A test that was found late may have been passed by on another way.
        if explorer.tests.len() == known {
            return sketch;
        }
    }
}

fn loop_heads(code: &Code) -> BTreeSet<usize> {
    let mut graph = DiGraph::<(), ()>::new();
    code.blocks.iter().for_each(|_| _ = graph.add_node(()));
    for (index, block) in code.blocks.iter().enumerate() {
        graph.extend_with_edges(block.next.iter().map(|&next| (index as u32, next as u32)));
    }
    let mut heads = BTreeSet::new();
    depth_first_search(
        &graph,
        [0].iter().chain(&code.handlers).map(|&it| NodeIndex::new(it)),
        |event| {
            if let DfsEvent::BackEdge(_, head) = event {
                heads.insert(head.index());
            }
        },
    );
    heads
}

impl Explorer<'_> {
    fn find_stored_operands(&mut self) {
        let (code, predecessors) = (self.code, self.code.predecessors());
        for (index, block) in code.blocks.iter().enumerate() {
            let (Some((address, slot)), &[meeting]) =
                (block.code.stored_byte(code.frame), &block.next[..])
            else {
                continue;
            };
            let has_operator = code.token_of_test(index).is_some_and(|(text, token)| {
                text.clause(token).tokens.clone().any(|it| matches!(text.word(it), "&&" | "||"))
            });
            // clang stores the constant before it jumps, and rustc afterwards.
            let short_circuits = |&other: &usize| {
                let mut booleans = Booleans::default();
                code.run(&mut booleans, other);
                let is_alike = match code.blocks[other].next.len() {
                    1 => has_operator && code.test_key(other) == code.test_key(index),
                    _ => !code.is_variable(slot),
                };
                other != index && is_alike && booleans.get(slot).is_some()
            };
            if predecessors[&meeting].iter().any(short_circuits) {
                self.operands.insert(index, (address, slot));
                self.meetings.insert(meeting, slot);
            }
        }
    }

    fn explore(&mut self) -> Sketch {
        let handlers = self.code.handlers.iter().map(|&block| (NodeKind::Handler, block));
        let mut pending = Vec::from_iter(handlers.chain([(NodeKind::Entry, 0)]));
        let mut sketch = Sketch::new();
        while let Some(place) = pending.pop() {
            sketch.entry(place).or_insert_with(|| {
                let edges = self.edges(place);
                pending.extend(edges.iter().map(|edge| edge.goal.node));
                edges
            });
        }
        sketch
    }

    fn edges(&mut self, (kind, index): Place) -> Vec<Stretch> {
        match kind {
            NodeKind::Exit => return Vec::new(),
            NodeKind::Test => {}
            _ => return vec![self.follow(index, Booleans::default(), kind == NodeKind::LoopHead)],
        }
        let (code, mut booleans) = (self.code, Booleans::default());
        code.run(&mut booleans, index);
        let block = &code.blocks[index];
        let mut ways = Vec::new();
        if let Some(&(address, slot)) = self.operands.get(&index) {
            for value in [false, true] {
                // The register that was stored is not known, so nothing else may be.
                let mut booleans = Booleans::default();
                booleans.set(slot, value.into());
                ways.push((block.next[0], booleans, (address, Choice::Stored(value))));
            }
        } else {
            for &next in &block.next {
                let sign = (
                    block.table.last_instruction(),
                    Choice::JumpedTo(code.blocks[next].table.start),
                );
                if ways.iter().all(|(other, ..)| *other != next) {
                    ways.push((next, booleans.clone(), sign));
                }
            }
        }
        let edge = |(next, booleans, sign)| Stretch {
            signs: vec![sign],
            after: Some(index),
            ..self.follow(next, booleans, false)
        };
        ways.into_iter().map(edge).collect()
    }

    /// Goes from the start of a block to the next node. It ends, as every cycle has a head.
    fn follow(&mut self, mut index: usize, mut booleans: Booleans, leaves_head: bool) -> Stretch {
        let (mut blocks, mut landing, mut value) = (Vec::new(), None, None);
        // A block that only loads a number is the landing, unless a jump then tests that number.
        let mut number = None;
        let kind = loop {
            if self.heads.contains(&index) && !(leaves_head && blocks.is_empty()) {
                break NodeKind::LoopHead;
            }
            blocks.push(index);
            if let (None, Some(&slot)) = (landing, self.meetings.get(&index)) {
                value = booleans.get(slot).map(|value| value & 1);
            }
            let (block, moves) = (&self.code.blocks[index], self.code.run(&mut booleans, index));
            let is_open = match self.operands.get(&index) {
                Some(&(_, slot)) => booleans.get(slot).is_none(),
                None => {
                    block.next.len() > 1
                        && (moves.is_taken.is_none() || block.table.exit == Exit::Switch)
                }
            };
            if is_open || self.tests.contains(&index) {
                self.tests.insert(index);
                break NodeKind::Test;
            }
            let next = match block.next[..] {
                [] => break NodeKind::Exit,
                [next] => next,
                _ => block.next[usize::from(moves.is_taken == Some(true))],
            };
            let is_passed_on = |slot| self.meetings.get(&next) == Some(slot);
            if !moves.is_all_known || !moves.stored.iter().all(is_passed_on) {
                landing.get_or_insert(index);
            }
            if landing.is_none() && block.next.len() > 1 {
                (value, number) = (None, None);
            } else if landing.is_none() && moves.loads_number {
                number.get_or_insert(index);
            }
            index = next;
        };
        let goal =
            Goal { node: (kind, index), landing: number.or(landing).unwrap_or(index), value };
        Stretch {
            signs: Vec::new(),
            after: None,
            blocks,
            ends: Vec::new(),
            optional: Vec::new(),
            goal,
        }
    }
}

/// Makes one node of the jumps of each switch, and of the two that compare floats. Returns the
/// switches.
pub fn fuse(code: &Code, sketch: &mut Sketch) -> BTreeSet<usize> {
    let is_switch = |block: usize| {
        let token = || Some((code.text?, code.text?.token_at(code.jump_position(block)?)?));
        code.blocks[block].table.exit == Exit::Switch
            || token().is_some_and(|(text, token)| {
                let clause = text.clause(token);
                clause.kind == super::text::ClauseKind::Switch && clause.tokens.start == token
            })
    };
    let mut ways_in = BTreeMap::<Place, usize>::new();
    sketch.values().flatten().for_each(|edge| *ways_in.entry(edge.goal.node).or_default() += 1);
    let tests = Vec::from_iter(sketch.keys().copied().filter(|place| place.0 == NodeKind::Test));
    let mut switches = BTreeSet::new();
    for place in tests {
        let Some(mut pending) = sketch.remove(&place) else { continue };
        pending.reverse();
        let (mut edges, mut is_fused) = (Vec::new(), is_switch(place.1));
        switches.extend(is_fused.then_some(place.1));
        while let Some(edge) = pending.pop() {
            let (next, from) = (edge.goal.node, edge.after.unwrap_or(place.1));
            let is_only_way = next.0 == NodeKind::Test && ways_in[&next] == 1;
            let calls = |&block: &usize| matches!(code.blocks[block].table.exit, Exit::Call(_));
            // clang gives the jump through a table no line.
            let is_case = is_only_way
                && is_switch(next.1)
                && code.jump_position(next.1).is_none_or(|it| Some(it) == code.jump_position(from))
                && !edge.blocks.iter().any(calls);
            let is_for_nan = is_only_way
                && next.1 == from + 1
                && code.blocks[from].code.shares_comparison_with(&code.blocks[next.1].code);
            match (is_case || is_for_nan).then(|| sketch.remove(&next)).flatten() {
                Some(further) => {
                    pending.extend(further.into_iter().rev());
                    switches.remove(&next.1);
                    switches.extend(is_case.then_some(place.1));
                    is_fused = true;
                }
                None => edges.push(edge),
            }
        }
        sketch.insert(place, if is_fused { join_alike(edges) } else { edges });
    }
    switches
}

fn join_alike(edges: Vec<Stretch>) -> Vec<Stretch> {
    let mut joined: Vec<Stretch> = Vec::new();
    for edge in edges {
        match joined.iter_mut().find(|known| known.goal == edge.goal) {
            Some(known) => {
                let [one, other] =
                    [&known.blocks, &edge.blocks].map(|it| BTreeSet::from_iter(it.clone()));
                known.optional.extend(&one ^ &other);
                known.signs.extend(edge.signs);
            }
            None => joined.push(edge),
        }
    }
    joined
}
