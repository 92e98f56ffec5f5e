//! An exact trace of one program, as the blocks of its table in the order in which they ran.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use sampcov::arch::address::ElfAddress;
use sampcov::cfg::{BlockId, Exit, Table};
use sampcov::recording::Fact;

/// Where Valgrind loads a position-independent executable.
const LOAD_ADDRESS: u64 = 0x10_8000;

pub struct Trace {
    /// The whole life of the program. The replay loops over the steps from `window` on.
    pub steps: Vec<BlockId>,
    pub window: usize,
    /// For each step, its entry in `frames`.
    callers: Vec<u32>,
    /// Each call's block and the frame that it was made in. Frame 0 is the outermost.
    frames: Vec<(BlockId, u32)>,
    /// For each block, its steps within the window.
    pub visits: Vec<Vec<u32>>,
}

impl Trace {
    /// Reads the `SB` lines of Valgrind's lackey. The window opens after `skip` lines.
    pub fn read(path: &Path, table: &Table, skip: usize) -> io::Result<Self> {
        let mut trace = Self {
            steps: Vec::new(),
            window: 0,
            callers: Vec::new(),
            frames: vec![(BlockId(0), 0)],
            visits: vec![Vec::new(); table.blocks.len()],
        };
        let (mut reader, mut line) =
            (BufReader::with_capacity(1 << 20, File::open(path)?), String::new());
        let starts: rustc_hash::FxHashMap<u64, BlockId> =
            table.block_ids().map(|block| (table[block].start.0 + LOAD_ADDRESS, block)).collect();
        let mut stack = vec![0];
        for number in 0.. {
            line.clear();
            if reader.read_line(&mut line)? == 0 {
                break;
            } else if number == skip {
                trace.window = trace.steps.len();
            }
            let address = line
                .strip_prefix("SB ")
                .and_then(|hex| u64::from_str_radix(hex.trim_end(), 16).ok());
            let Some(&first) = address.and_then(|address| starts.get(&address)) else { continue };
            // Valgrind also cuts a long run of instructions, which then seems to start a block twice.
            let repeats = trace.steps.last().is_some_and(|&last| {
                let falls = |block: u32| falls_into(table, BlockId(block)).is_some();
                let leads_there = table.successors.get(last.index()).contains(&Some(first));
                let is_direct = matches!(table[last].exit, Exit::Next | Exit::Branch(_));
                first <= last && (first.0..last.0).all(falls) && is_direct && !leads_there
            });
            if !repeats {
                trace.enter(table, first, &mut stack);
                for block in std::iter::successors(Some(first), |&block| falls_into(table, block)) {
                    trace.steps.push(block);
                    trace.callers.push(*stack.last().unwrap_or(&0));
                }
            }
        }
        for (step, block) in trace.steps.iter().enumerate().skip(trace.window) {
            trace.visits[block.index()].push(step as u32);
        }
        Ok(trace)
    }

    /// Keeps the shadow stack in step. A return, `longjmp` or exception resumes some caller.
    fn enter(&mut self, table: &Table, block: BlockId, stack: &mut Vec<u32>) {
        let Some(&last) = self.steps.last() else { return };
        let is_entry = table[table[block].function].entry() == block;
        let successors = table.successors.get(last.index());
        if is_entry && matches!(table[last].exit, Exit::Call(_)) {
            self.frames.push((last, *stack.last().unwrap_or(&0)));
            stack.push(self.frames.len() as u32 - 1);
        } else if !is_entry && !successors.contains(&Some(block)) {
            let within =
                table[last].function == table[block].function && table[last].exit != Exit::Return;
            let resumes = |&frame: &u32| {
                frame != 0 && table[self.frames[frame as usize].0].function == table[block].function
            };
            if let Some(depth) = stack.iter().rposition(resumes).filter(|_| !within) {
                stack.truncate(depth);
            }
        }
    }

    /// What a sample at this step would prove. `at_jump` means that it shows the flags.
    pub fn facts(
        &self,
        table: &Table,
        step: usize,
        address: ElfAddress,
        at_jump: bool,
    ) -> Vec<Fact> {
        let block = &table[self.steps[step]];
        let mut facts = vec![Fact::Passed(address)];
        if let Some(&next) = self.steps.get(step + 1).filter(|_| at_jump && block.decides()) {
            let is_edge = table.successors.get(self.steps[step].index()).contains(&Some(next));
            facts.extend(
                is_edge.then(|| Fact::Jumped {
                    from: block.last_instruction(),
                    to: table[next].start,
                }),
            );
        }
        let mut frame = self.callers[step];
        while frame != 0 {
            let (call, outer) = self.frames[frame as usize];
            facts.push(Fact::Called { return_address: table[call].end() });
            frame = outer;
        }
        facts
    }
}

fn falls_into(table: &Table, block: BlockId) -> Option<BlockId> {
    let next = (*table.successors.get(block.index()).first()?)?;
    (table[block].exit == Exit::Next && table[next].start == table[block].end()).then_some(next)
}
