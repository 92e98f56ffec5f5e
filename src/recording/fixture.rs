//! Hand-made recordings for the tests of the library, the dashboard and the command line.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use crate::arch::Test;
use crate::arch::address::ElfAddress;
use crate::binary::{Location, ModuleId};
use crate::cfg::*;
use crate::recording::*;
use crate::text::file_name;

const BASE: u64 = 0x1000;
const BLOCK_SIZE: u32 = 16;

/// One block, with one statement on this line (0 for none). A function's last block returns.
#[derive(Clone, Copy, Debug)]
pub enum Code {
    /// Ends in a call, so it proves nothing about the next block.
    Do(u32),
    /// Goes on to the next block, or jumps over it.
    If(u32),
}

/// Describe modules and functions first, then the evidence.
#[derive(Clone, Debug)]
pub struct Fixture {
    recording: Recording,
    /// Each function's module, name, file and code.
    functions: Vec<(ModuleIndex, String, String, Vec<Code>)>,
}

impl Fixture {
    /// Ten seconds of a process that runs the program at `path`.
    pub fn new(path: &str) -> Self {
        let run = Run {
            id: 1,
            started: UNIX_EPOCH + Duration::from_secs(1_700_000_000),
            duration: Duration::from_secs(10),
            pid: 4242,
            name: file_name(path).into(),
            frequency: 1000,
            ..Run::default()
        };
        let recording = Recording { runs: vec![run], ..Recording::default() };
        Self { recording, functions: Vec::new() }.program(path)
    }

    /// A service with hot, rare and dead code in three files, two threads and a system library.
    pub fn demo() -> Self {
        use Code::{Do, If};
        Self::new("/srv/demo")
            .function("main", "/src/demo/main.c", &[Do(3), If(4), Do(5), Do(6), Do(7), Do(8)])
            .function("usage", "/src/demo/main.c", &[Do(11), Do(12)])
            .function("parse", "/src/demo/http/parse.c", &[Do(5), If(6), If(6), Do(7), Do(9)])
            .function("checksum", "/src/demo/http/sum.c", &[Do(2), If(3), Do(4), Do(5)])
            .library("/usr/lib/libc.so.6")
            .function("memcpy", "", &[Do(0), Do(0)])
            .samples("demo", &[("main", 6), ("parse", 7), ("checksum", 4)], 600)
            .samples("demo", &[("main", 6), ("parse", 6)], 300)
            .samples("worker", &[("parse", 7), ("memcpy", 0)], 100)
            .ran("main", 7)
    }

    /// Adds a module, to which the functions that follow belong.
    pub fn library(mut self, path: &str) -> Self {
        let hash = path.bytes().fold(0u32, |hash, byte| hash.rotate_left(5) ^ u32::from(byte));
        let id = ModuleId::Build(format!("{hash:08x}"));
        let module = Module::new(id, path.into(), ElfAddress(0)..ElfAddress(0x1000_0000));
        self.recording.modules.push(Module { modified: u64::from(u32::MAX), ..module });
        self
    }

    /// Like `library`, for the executable of another process.
    pub fn program(self, path: &str) -> Self {
        let mut fixture = self.library(path);
        fixture.recording.modules.last_mut().expect("one was just added").is_program = true;
        fixture
    }

    pub fn function(mut self, name: &str, file: &str, code: &[Code]) -> Self {
        let module = ModuleIndex(self.recording.modules.len() as u32 - 1);
        self.functions.push((module, name.into(), file.into(), code.to_vec()));
        self
    }

    /// A probe found the function's first block on that line.
    pub fn ran(mut self, function: &str, line: u32) -> Self {
        let (module, address, _) = self.find(function, line);
        let module = &mut self.recording.modules[module.index()];
        Arc::make_mut(&mut module.facts).insert(Fact::Passed(address));
        self
    }

    /// Samples of a millisecond each. The stack holds functions and lines, outermost first.
    pub fn samples(mut self, thread: &str, stack: &[(&str, u32)], samples: u64) -> Self {
        let mut top = None;
        for &(function, line) in stack {
            self = self.ran(function, line);
            let (module, address, location) = self.find(function, line);
            let Recording { modules, stacks, .. } = &mut self.recording;
            Arc::make_mut(&mut modules[module.index()].places).insert(address, &[location]);
            let frame = stacks.add_frame(Frame::Code { module, address });
            top = Some(stacks.add(top, frame));
        }
        let Run { threads, samples: weights, pid, .. } = &mut self.recording.runs[0];
        let index = threads.iter().position(|known| known.name == thread).unwrap_or_else(|| {
            let (tid, state) = (*pid + threads.len() as i32, ThreadState::Running);
            threads.push(Thread { pid: *pid, tid, name: thread.into(), state });
            threads.len() - 1
        });
        let stack = top.expect("a stack has a frame");
        let key = SampleKey { stack, thread: ThreadId(index as u32), waiting: false };
        *weights.entry(key).or_default() += Weight { samples, nanos: samples * 1_000_000 };
        self
    }

    /// Like `samples`, of a thread that is blocked, under the wall clock.
    pub fn waits(self, thread: &str, stack: &[(&str, u32)], samples: u64) -> Self {
        let before = self.recording.runs[0].samples.clone();
        let mut fixture = self.samples(thread, stack, samples);
        let run = &mut fixture.recording.runs[0];
        run.clock = Clock::Wall;
        let added = run.samples.extract_if(|key, _| !before.contains_key(key)).next();
        run.samples.extend(added.map(|(key, weight)| (SampleKey { waiting: true, ..key }, weight)));
        fixture
    }

    /// One busy thread for 20 s, in `serve`, but mostly in `compact` from 12 s to 13 s.
    pub fn spike() -> Self {
        let mut fixture = Self::new("/srv/store")
            .function("serve", "/src/store.c", &[Code::Do(1)])
            .function("compact", "/src/store.c", &[Code::Do(5)])
            .samples("store", &[("serve", 1)], 19_200)
            .samples("store", &[("serve", 1), ("compact", 5)], 800);
        let run = &mut fixture.recording.runs[0];
        run.duration = Duration::from_secs(20);
        for millisecond in 0..20_000 {
            let stack = StackId((millisecond / 1000 == 12 && millisecond % 5 != 0).into());
            let key = SampleKey { stack, thread: ThreadId(0), waiting: false };
            let weight = Weight { samples: 1, nanos: 1_000_000 };
            run.timeline.add(Duration::from_millis(millisecond), key, weight);
        }
        fixture
    }

    pub fn build(mut self) -> Recording {
        for index in 0..self.recording.modules.len() {
            let table = self.table(ModuleIndex(index as u32));
            let module = &mut self.recording.modules[index];
            module.has_lines = Some(!table.lines.is_empty());
            module.table = Some(Arc::new(table));
        }
        self.recording
    }

    /// Like `build`, as if traps had lain on these functions of the program since the start.
    pub fn build_armed(self, functions: &[&str]) -> Recording {
        let mut recording = self.build();
        let program = &mut recording.modules[0];
        let table = program.table.as_deref().expect("it was just built");
        let mut armed = Armed { since: recording.runs[0].started, ..Armed::nothing(table) };
        let chosen = table.functions.iter().filter(|it| functions.contains(&it.name.as_str()));
        armed.blocks.extend(chosen.flat_map(Function::blocks).map(BlockId::index));
        program.traps.armed = Some(Arc::new(armed));
        recording
    }

    /// The last function of that name is meant.
    fn find(&self, function: &str, line: u32) -> (ModuleIndex, ElfAddress, Location<String>) {
        let at = self.functions.iter().rposition(|(_, name, ..)| name == function);
        let (before, rest) = self.functions.split_at(at.expect("the function was described"));
        let (module, _, file, code) = &rest[0];
        let before = before.iter().filter(|other| other.0 == *module).map(|other| other.3.len());
        let within = code.iter().position(|code| code.line() == line).expect("it has the line");
        let source = |line| (line != 0).then(|| (file.clone(), line));
        let (declared, source) = (source(code[0].line()), source(line));
        let address = address_of((before.sum::<usize>() + within) as u32);
        (*module, address, Location { function: function.into(), declared, source })
    }

    fn table(&self, module: ModuleIndex) -> Table {
        let functions = || self.functions.iter().filter(move |function| function.0 == module);
        let lines: BTreeSet<(&String, u32)> = functions()
            .flat_map(|(_, _, file, code)| code.iter().map(move |code| (file, code.line())))
            .filter(|&(_, line)| line != 0)
            .collect();
        let lines = Vec::from_iter(lines);
        let mut table = Table::default();
        for &(file, number) in &lines {
            if table.files.last() != Some(file) {
                table.files.push(file.clone());
            }
            table.lines.push(Line { file: FileId(table.files.len() as u32 - 1), number });
        }
        for (id, (_, name, file, code)) in functions().enumerate() {
            let line = |code: &Code| lines.binary_search(&(file, code.line())).ok();
            let line = |code: &Code| line(code).map(|index| LineId(index as u32));
            let blocks = table.blocks.len() as u32..(table.blocks.len() + code.len()) as u32;
            for (at, code) in blocks.clone().zip(code) {
                let (exit, ways) = match code {
                    _ if at + 1 == blocks.end => (Exit::Return, 0),
                    Code::If(_) if at + 2 < blocks.end => (Exit::Branch(Test::Order), 2),
                    _ => (Exit::Call(None), 1),
                };
                table.blocks.push(Block {
                    start: address_of(at),
                    size: BLOCK_SIZE,
                    last: 2,
                    entrance: if at == blocks.start { Entrance::Called } else { Entrance::None },
                    exit,
                    function: FunctionId(id as u32),
                    line: line(code),
                });
                table.successors.push((1..=ways).map(|ahead| Some(BlockId(at + ahead))));
                table.mentions.push([]);
                table.statements.push(line(code));
            }
            let (name, line) = (name.clone(), line(&code[0]));
            table.functions.push(Function { name, parts: vec![blocks], line, unsure: false });
        }
        table
    }
}

impl Code {
    fn line(self) -> u32 {
        let (Self::Do(line) | Self::If(line)) = self;
        line
    }
}

fn address_of(block: u32) -> ElfAddress {
    ElfAddress(BASE + u64::from(block * BLOCK_SIZE))
}
