//! The static pass: reads the graph of each unoptimised function from its machine code.
//!
//! The code alone gives the graph. The source, where it is at hand, tells which tests are one
//! decision, and what to call them.

mod code;
mod decisions;
mod explore;
mod expression;
mod loops;
mod marks;
mod route;
mod steps;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use self::explore::Choice;
pub use self::marks::Mark;

use self::code::Code;
use self::explore::{Place, Stretch};
use self::text::Text;
use super::ordered::{self, Plan, Route};
use crate::arch::address::ElfAddress;
use crate::arch::{self, StackFrame, Target};
use crate::binary::{Binary, DebugInfo, FrameLayout, Position, UnoptimisedUnit};
use crate::cfg::{FunctionId, Table};
use crate::recording::walks::Asked;
use crate::recording::walks::graph::{Edge, Graph, Node, NodeKind};
use crate::source::Listing;

/// A function's graph, and how to follow a call through it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    pub entry: ElfAddress,
    pub graph: Arc<Graph>,
    pub frame: StackFrame,
    pub marks: BTreeMap<ElfAddress, Mark>,
    /// Whether each `Step::Call` has a mark.
    pub sees_calls: bool,
    pub has_source: bool,
    /// Two processes then go on in one frame.
    pub calls_vfork: bool,
    /// `None` unless it was listed for probes, and they can follow it.
    #[serde(skip)]
    pub probeable: Option<Arc<Probeable>>,
}

/// Where probes can lie in a function, and what they can prove there.
#[derive(Debug)]
pub struct Probeable {
    pub route: Arc<Route>,
    pub plans: Vec<Plan>,
}

/// What is to follow the calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Means {
    Traps,
    Probes,
}

/// Why a function has no units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LeftOut {
    /// Or its debug info does not show that it is not.
    Optimised,
    /// It has a computed goto, assembly, or a frame that cannot be followed.
    Unusual,
}

struct Module<'a> {
    table: &'a Table,
    binary: &'a Binary,
    /// What the dynamic linker puts in each slot: an address, or a symbol's name.
    slots: FxHashMap<ElfAddress, Result<ElfAddress, &'a str>>,
}

/// A graph while it is being made.
struct Draft<'a> {
    code: &'a Code<'a>,
    graph: Graph,
    /// By node.
    places: Vec<Place>,
    out: Vec<Vec<usize>>,
    incoming: Vec<Vec<usize>>,
    /// By edge.
    stretches: Vec<Stretch>,
}

/// One result for each of the functions. `read_source` gives a file as it was compiled.
pub fn list(
    table: &Table,
    debug: &DebugInfo,
    functions: &[FunctionId],
    (asked, means): (Asked, Means),
    read_source: &(dyn Fn(&str) -> Option<Listing> + Sync),
) -> Vec<Result<Listed, LeftOut>> {
    let units = debug.unoptimised_units();
    let layouts =
        units.iter().flat_map(|unit| unit.functions.iter().map(move |it| (it.entry, (unit, it))));
    let layouts = FxHashMap::from_iter(layouts);
    let find = |id: FunctionId| {
        let (unit, layout) = *layouts.get(&table[table[id].entry()].start)?;
        let start = Some(unit.position(layout.entry)).filter(|it| it.line != 0)?;
        Some(((unit, layout), &unit.files[start.file as usize]))
    };
    let paths = BTreeSet::from_iter(functions.iter().filter_map(|&id| Some(find(id)?.1)));
    let read = |path: &String| Some(Text::new(read_source(path)?, path.ends_with(".rs")));
    let texts: BTreeMap<_, _> = paths.into_par_iter().map(|path| (path, read(path))).collect();
    let module = Module::new(table, debug.binary());
    let list = |&id: &FunctionId| {
        let (place, path) = find(id).ok_or(LeftOut::Optimised)?;
        let code = Code::read(&module, id, place, texts[path].as_ref())?;
        list_function(&code, place, path, asked, (means == Means::Probes).then_some(module.binary))
    };
    functions.par_iter().map(list).collect()
}

/// Given the binary, it also plans for probes.
fn list_function(
    code: &Code,
    (unit, layout): (&UnoptimisedUnit, &FrameLayout),
    path: &str,
    asked: Asked,
    binary: Option<&Binary>,
) -> Result<Listed, LeftOut> {
    let graph =
        Graph { file: path.into(), line: unit.position(layout.entry).line, ..Graph::default() };
    let mut draft = Draft::new(code, graph);
    let groups = draft.groups();
    draft.graph.loops = draft.loops(&groups);
    let key = |nodes: &[usize]| code.test_key(draft.places[nodes[0]].1);
    let mut in_clause = FxHashMap::<_, usize>::default();
    groups.iter().for_each(|nodes| *in_clause.entry(key(nodes)).or_default() += 1);
    let decisions = groups.iter().map(|nodes| draft.decision(nodes, in_clause[&key(nodes)] == 1));
    draft.graph.decisions = decisions.collect();
    draft.add_steps();
    let sees_calls = asked.dataflow || code.has_reentry;
    let marks = draft.marks(sees_calls).ok_or(LeftOut::Unusual)?;
    let probeable = binary.and_then(|binary| draft.route(binary)).map(|route| {
        let plans = ordered::plan(&draft.graph, &route, asked);
        Arc::new(Probeable { route: Arc::new(route), plans })
    });
    let (graph, has_source) = (Arc::new(draft.graph), code.text.is_some());
    Ok(Listed {
        entry: layout.entry,
        graph,
        frame: code.frame,
        marks,
        sees_calls,
        has_source,
        calls_vfork: code.blocks.iter().any(|block| block.plain_callee() == "vfork"),
        probeable,
    })
}

impl<'a> Draft<'a> {
    fn new(code: &'a Code, graph: Graph) -> Self {
        let mut sketch = explore::sketch(code);
        let switches = explore::fuse(code, &mut sketch);
        let places = Vec::from_iter(sketch.keys().copied());
        let lists = vec![Vec::new(); places.len()];
        let mut draft = Self {
            code,
            graph,
            places,
            out: lists.clone(),
            incoming: lists,
            stretches: Vec::new(),
        };
        for (from, stretches) in sketch.into_values().enumerate() {
            stretches.into_iter().for_each(|stretch| draft.add_edge(from, stretch));
        }
        for node in 0..draft.places.len() {
            let (kind, block) = draft.places[node];
            let position = match kind {
                NodeKind::Test | NodeKind::Exit => code.test_position(block),
                _ => draft.first_position(node),
            };
            draft.graph.nodes.push(Node { kind, line: position.map_or(0, |it| it.line) });
            if switches.contains(&block) && draft.is_written(node) && draft.out[node].len() > 1 {
                draft.graph.switches.push(node);
            }
        }
        draft
    }

    fn add_edge(&mut self, from: usize, stretch: Stretch) {
        let goal = stretch.goal;
        let to = self.places.partition_point(|&place| place < goal.node);
        let blocks = stretch.blocks.iter().skip_while(|&&block| block != goal.landing);
        let mut positions = blocks.chain([&goal.node.1]).flat_map(|&it| self.code.positions(it));
        let line = positions.next().map_or(self.graph.line, |position| position.line);
        drop(positions);
        self.out[from].push(self.stretches.len());
        self.incoming[to].push(self.stretches.len());
        self.graph.edges.push(Edge { from, to, line, steps: Vec::new() });
        self.stretches.push(stretch);
    }

    /// Of the code after a node that has one edge.
    fn first_position(&self, node: usize) -> Option<Position> {
        let blocks = &self.stretches[*self.out[node].first()?].blocks;
        let working = blocks.iter().filter(|&&block| !self.code.blocks[block].code.only_jumps());
        working.flat_map(|&block| self.code.positions(block)).next()
    }
}

impl<'a> Module<'a> {
    fn new(table: &'a Table, binary: &'a Binary) -> Self {
        let elf = binary.elf();
        let slots =
            elf.dynamic_relocations().into_iter().flatten().filter_map(|(slot, relocation)| {
                let content = match relocation.target() {
                    RelocationTarget::Symbol(index) => {
                        Err(elf.dynamic_symbol_table()?.symbol_by_index(index).ok()?.name().ok()?)
                    }
                    _ if arch::is_relative(relocation.flags()) => {
                        Ok(ElfAddress(relocation.addend() as u64))
                    }
                    _ => return None,
                };
                Some((ElfAddress(slot), content))
            });
        Self { table, binary, slots: slots.collect() }
    }

    /// Empty if it is not known.
    fn name_of(&self, callee: Target) -> String {
        let stored = |slot| {
            Some(Ok(ElfAddress(u64::from_le_bytes(*self.binary.bytes_at(slot).first_chunk()?))))
        };
        let content = match callee {
            Target::Direct(address) => Some(Ok(address)),
            Target::Slot(slot) => self.slots.get(&slot).copied().or_else(|| stored(slot)),
            Target::Computed => None,
        };
        match content {
            Some(Ok(address)) => self.binary.locate(address).function,
            Some(Err(symbol)) => crate::binary::demangle(symbol),
            None => String::new(),
        }
    }
}
