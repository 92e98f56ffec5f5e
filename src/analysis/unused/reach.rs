//! Which of a module's blocks anything leads to, and whether it still can once start-up is over.

use fixedbitset::FixedBitSet;

use crate::cfg::{BlockId, Entrance, Exit, FunctionId, Referrer, Table};
use crate::coverage::inference::{Proof, Status};

/// More compares greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    #[default]
    Never,
    AtStartUp,
    AnyTime,
}

pub struct Reachable {
    ever: FixedBitSet,
    /// `None` if start-up was recorded too, and so need not be told apart.
    after_start_up: Option<FixedBitSet>,
}

struct Graph<'a> {
    table: &'a Table,
    proof: &'a Proof,
    is_program: bool,
}

impl Reachable {
    pub fn new(table: &Table, proof: &Proof, is_program: bool, saw_start_up: bool) -> Self {
        let graph = Graph { table, proof, is_program };
        let ever = graph.ever_reachable();
        let after_start_up = (!saw_start_up).then(|| graph.reachable_after_start_up(&ever));
        Self { ever, after_start_up }
    }

    pub fn of(&self, block: BlockId) -> Reach {
        if !self.ever[block.index()] {
            Reach::Never
        } else if self.after_start_up.as_ref().is_some_and(|later| !later[block.index()]) {
            Reach::AtStartUp
        } else {
            Reach::AnyTime
        }
    }
}

/// The blocks that this one jumps to, calls or takes the address of.
pub fn targets(table: &Table, block: BlockId) -> impl Iterator<Item = BlockId> {
    let mentions = table.mentions.get(block.index()).iter().copied();
    successors(table, block).chain(callee(table, block)).chain(mentions)
}

fn successors(table: &Table, block: BlockId) -> impl Iterator<Item = BlockId> {
    table.successors.get(block.index()).iter().flatten().copied()
}

fn callee(table: &Table, block: BlockId) -> Option<BlockId> {
    if let Exit::Call(callee) = table[block].exit { callee } else { None }
}

impl Graph<'_> {
    fn functions(&self) -> impl Iterator<Item = FunctionId> + use<> {
        (0..self.table.functions.len() as u32).map(FunctionId)
    }

    /// Whether it can be called through a table of pointers, or by another module. What a program
    /// exports is left out, as one that allows plug-ins commonly exports every function.
    fn is_open_to_calls(&self, function: FunctionId) -> bool {
        match self.table.referrer(function) {
            Referrer::Data => true,
            Referrer::Export => !self.is_program,
            Referrer::None | Referrer::EntryPoint | Referrer::Constructor => false,
        }
    }

    /// Whole functions count here, so that a way that the graph lacks makes no code unreferenced.
    fn ever_reachable(&self) -> FixedBitSet {
        let table = self.table;
        let roots = self.functions().filter(|&function| {
            self.is_open_to_calls(function)
                || matches!(table.referrer(function), Referrer::EntryPoint | Referrer::Constructor)
        });
        let roots = roots.map(|function| table[function].entry());
        self.flood(roots.chain(self.proof.covered().iter().copied()), |block, pending| {
            let function = &table[table[block].function];
            pending.extend(targets(table, block).chain([function.entry()]));
            if block == function.entry() {
                pending.extend(function.blocks());
            }
        })
    }

    /// What can follow the code that was observed, or a call through a pointer.
    fn reachable_after_start_up(&self, ever: &FixedBitSet) -> FixedBitSet {
        let table = self.table;
        let observed = self.proof.covered().iter().copied();
        let observed =
            Vec::from_iter(observed.filter(|&it| self.proof.block(it) == Status::Observed));
        // Start-up registers callbacks for later. The entry point only hands `main` on.
        let referring = table.block_ids().filter(|&block| {
            ever[block.index()] && table.referrer(table[block].function) != Referrer::EntryPoint
        });
        let callbacks = referring.flat_map(|block| table.mentions.get(block.index())).copied();
        let callbacks = callbacks.filter(|&block| table[block].entrance == Entrance::Pointer);
        let open = self.functions().filter(|&function| self.is_open_to_calls(function));
        let mut entries: FixedBitSet = (open.map(|function| table[function].entry()))
            .chain(callbacks)
            .chain(observed.iter().filter_map(|&block| callee(table, block)))
            .map(BlockId::index)
            .collect();
        for function in self.functions().filter(|&function| self.is_still_running(function)) {
            if entries.contains(table[function].entry().index()) {
                entries.remove(table[function].entry().index());
            }
        }
        let entries = entries.ones().map(|index| BlockId(index as u32));
        let following = observed.iter().flat_map(|&block| successors(table, block));
        let mut later = self.flood(entries.chain(following), |block, pending| {
            pending.extend(targets(table, block));
            let function = &table[table[block].function];
            if block == function.entry() || table[block].exit == Exit::Indirect {
                pending
                    .extend(function.blocks().filter(|&it| table[it].entrance == Entrance::Side));
            }
        });
        later.extend(observed.into_iter().map(BlockId::index));
        later
    }

    /// It ran and was never seen to leave, as `main` and an event loop, so it began at start-up.
    fn is_still_running(&self, id: FunctionId) -> bool {
        let table = self.table;
        let mut ran = table[id].blocks().filter(|&it| self.proof.block(it).is_covered()).peekable();
        let leaves = |block: BlockId| {
            matches!(table[block].exit, Exit::Return | Exit::Indirect)
                || table.edges(block).any(|(_, to)| to.is_none_or(|to| table[to].function != id))
        };
        ran.peek().is_some() && !ran.any(leaves)
    }

    fn flood(
        &self,
        starts: impl Iterator<Item = BlockId>,
        add_next: impl Fn(BlockId, &mut Vec<BlockId>),
    ) -> FixedBitSet {
        let mut reached = FixedBitSet::with_capacity(self.table.blocks.len());
        let mut pending = Vec::from_iter(starts);
        while let Some(block) = pending.pop() {
            if !reached.put(block.index()) {
                add_next(block, &mut pending);
            }
        }
        reached
    }
}
