//! One function's machine code, without the branches that the compiler added.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::text::{Clause, Text};
use super::{LeftOut, Module};
use crate::arch::address::ElfAddress;
use crate::arch::{BlockCode, Booleans, Slot, StackFrame};
use crate::binary::{FrameLayout, Position, UnoptimisedUnit};
use crate::cfg::{self, Entrance, Exit, FunctionId};

/// Parts of the names of what a failed check of the compiler's calls.
const CHECK_FAILURES: [&str; 7] = [
    "panicking::panic_const",
    "panic_bounds_check",
    "panic_misaligned_pointer",
    "panic_null_pointer",
    "panic_invalid_enum",
    "__stack_chk_fail",
    "__asan_report",
];
/// Functions that return a second time.
const RETURNING_TWICE: [&str; 5] = ["setjmp", "sigsetjmp", "getcontext", "swapcontext", "vfork"];
/// The most jumps in a row that are looked through.
const MOST_JUMPS: usize = 8;

pub struct Code<'a> {
    /// The entry comes first.
    pub blocks: Vec<Block>,
    pub frame: StackFrame,
    /// Each variable's first slot, and its name and size if it is a scalar.
    pub variables: Vec<(Slot, Option<(&'a str, u64)>)>,
    /// The landing pads from which the function can go on to return.
    pub handlers: Vec<usize>,
    /// A call may come back elsewhere than just after it.
    pub has_reentry: bool,
    pub text: Option<&'a Text>,
    unit: &'a UnoptimisedUnit,
    file: u32,
}

pub struct Block {
    pub table: cfg::Block,
    pub code: BlockCode,
    /// For a conditional jump that is kept, falling through and then jumping.
    pub next: Vec<usize>,
    callee: String,
}

impl Block {
    pub fn returns_twice(&self) -> bool {
        RETURNING_TWICE.contains(&self.plain_callee())
    }

    pub fn plain_callee(&self) -> &str {
        self.callee.trim_start_matches('_').trim_end_matches("@plt")
    }
}

impl<'a> Code<'a> {
    pub fn read(
        module: &Module,
        id: FunctionId,
        (unit, layout): (&'a UnoptimisedUnit, &'a FrameLayout),
        text: Option<&'a Text>,
    ) -> Result<Self, LeftOut> {
        let (table, function) = (module.table, &module.table[id]);
        let read = |id| {
            let block: cfg::Block = table[id];
            let bytes = module.binary.bytes_at(block.start).get(..block.size as usize)?;
            let code = BlockCode::decode(bytes, block.start);
            let next = table.edges(id).map(|(_, next)| function.position(next?));
            let is_call = matches!(block.exit, Exit::Call(_));
            let callee = code.callee().filter(|_| is_call).map(|it| module.name_of(it));
            let callee = callee.unwrap_or_default();
            let is_known = !function.unsure && block.exit != Exit::Indirect;
            is_known.then_some(Block {
                table: block,
                code,
                next: next.collect::<Option<_>>()?,
                callee,
            })
        };
        let blocks: Vec<Block> =
            function.blocks().map(read).collect::<Option<_>>().ok_or(LeftOut::Unusual)?;
        let frame = StackFrame::of(&blocks[0].code, blocks[1..].iter().map(|block| &block.code));
        let frame = frame.ok_or(LeftOut::Unusual)?;
        let variables = layout.variables.iter().filter_map(|it| {
            let scalar = it.scalar_size.filter(|_| !it.name.is_empty());
            Some((frame.slot(layout.base?, it.offset)?, scalar.map(|size| (&*it.name, size))))
        });
        let mut variables = Vec::from_iter(variables);
        variables.sort_unstable();
        let file = unit.position(layout.entry).file;
        let handlers = Vec::new();
        let mut code =
            Self { blocks, frame, variables, handlers, has_reentry: false, text, unit, file };
        code.remove_added_branches();
        code.find_reentries();
        Ok(code)
    }

    pub fn is_variable(&self, slot: Slot) -> bool {
        self.variables.binary_search_by_key(&slot, |&(slot, _)| slot).is_ok()
    }

    pub fn run(&self, booleans: &mut Booleans, block: usize) -> crate::arch::Moves {
        booleans.run(&self.blocks[block].code, self.frame, &|slot| self.is_variable(slot))
    }

    /// `None` for code that has no line in the function's own file.
    pub fn position(&self, address: ElfAddress) -> Option<Position> {
        Some(self.unit.position(address)).filter(|it| it.line != 0 && it.file == self.file)
    }

    pub fn positions(&self, block: usize) -> impl DoubleEndedIterator<Item = Position> {
        self.blocks[block].code.addresses().filter_map(|address| self.position(address))
    }

    pub fn jump_position(&self, block: usize) -> Option<Position> {
        self.position(self.blocks[block].table.last_instruction())
    }

    /// Where the test at the end of the block stands.
    pub fn test_position(&self, block: usize) -> Option<Position> {
        let code = &self.blocks[block].code;
        let stored = code.stored_byte(self.frame).map(|(address, _)| address);
        let test = stored.or(code.comparison()).and_then(|address| self.position(address));
        test.or_else(|| self.jump_position(block))
    }

    pub fn token_of_test(&self, block: usize) -> Option<(&'a Text, usize)> {
        Some((self.text?, self.text?.token_of_test(self.test_position(block)?)?))
    }

    pub fn clause_of_test(&self, block: usize) -> Option<&'a Clause> {
        self.token_of_test(block).map(|(text, token)| text.clause(token))
    }

    /// Is equal for code of one clause or, without the source, of one line.
    pub fn clause_key(&self, position: Position) -> (Range<usize>, u32) {
        let clause = self.text.and_then(|text| Some(text.clause(text.token_of_test(position)?)));
        clause.map_or((0..0, position.line), |clause| (clause.tokens.clone(), 0))
    }

    pub fn test_key(&self, block: usize) -> Option<(Range<usize>, u32)> {
        self.test_position(block).map(|position| self.clause_key(position))
    }

    pub fn predecessors(&self) -> FxHashMap<usize, Vec<usize>> {
        let mut predecessors = FxHashMap::<_, Vec<_>>::default();
        for (index, block) in self.blocks.iter().enumerate() {
            block.next.iter().for_each(|&next| predecessors.entry(next).or_default().push(index));
        }
        predecessors
    }

    fn after_jumps(&self, mut block: usize) -> usize {
        for _ in 0..MOST_JUMPS {
            match self.blocks[block].next[..] {
                [next] if self.blocks[block].code.only_jumps() => block = next,
                _ => break,
            }
        }
        block
    }

    /// Removes the ways to failed checks and to code that cannot be reached, and Rust's tests of
    /// whether a value is still there to be dropped.
    fn remove_added_branches(&mut self) {
        for index in 0..self.blocks.len() {
            let block = &self.blocks[index];
            let tests_flag =
                block.code.tested_byte(self.frame).is_some_and(|it| !self.is_variable(it));
            let is_added = |&next: &usize| {
                let target = &self.blocks[self.after_jumps(next)];
                let is_unreachable = target.code.halts() && target.code.addresses().count() == 1;
                let rejoins = |after: &usize| {
                    block.next.iter().any(|&it| self.after_jumps(it) == self.after_jumps(*after))
                };
                is_unreachable
                    || block.table.decides()
                        && CHECK_FAILURES.iter().any(|it| target.callee.contains(it))
                    || tests_flag
                        && target.callee.contains("drop_in_place")
                        && target.next.iter().any(rejoins)
            };
            let kept = Vec::from_iter(block.next.iter().copied().filter(|next| !is_added(next)));
            if !kept.is_empty() || matches!(block.table.exit, Exit::Call(_)) {
                self.blocks[index].next = kept;
            }
        }
    }

    fn find_reentries(&mut self) {
        let predecessors = self.predecessors();
        let returns = |&block: &usize| self.blocks[block].table.exit == Exit::Return;
        let mut pending = Vec::from_iter((0..self.blocks.len()).filter(returns));
        let mut is_seen = vec![false; self.blocks.len()];
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut is_seen[block], true) {
                pending.extend(predecessors.get(&block).into_iter().flatten());
                if self.blocks[block].table.entrance == Entrance::LandingPad {
                    self.handlers.push(block);
                }
            }
        }
        self.handlers.sort_unstable();
        self.has_reentry =
            !self.handlers.is_empty() || self.blocks.iter().any(Block::returns_twice);
    }
}
