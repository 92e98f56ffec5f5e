//! Seeded corruptions of real files give a result or an error: no panic, no hang, no huge allocation.
//!
//! `SAMPCOV_CORRUPTIONS=10000` runs more of them, and `SAMPCOV_CORRUPTIONS=77..78` repeats one.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs, io};

use fastrand::Rng;
use nix::sys::resource::{Resource, setrlimit};
use nix::unistd::alarm;
use object::{Object, ObjectSection};
use sampcov::analysis::Analysis;
use sampcov::arch::Registers;
use sampcov::arch::address::{ElfAddress, FileOffset, RuntimeAddress};
use sampcov::binary::{Binary, DebugInfo, DebugSearch, Locator};
use sampcov::capture::{Cause, Event, Sample};
use sampcov::cfg;
use sampcov::os::process::{Mapping, Task};
use sampcov::recording::Recording;
use sampcov::report::{self, Format};
use sampcov::scope::Scope;
use sampcov::space::Spaces;
use sampcov::unwind::Unwinder;

use crate::debug_info::forms::deploy;
use crate::debug_info::open;
use crate::support::{Build, Outcome, Sandbox};

const MEMORY: u64 = 1 << 30;
const SECONDS_EACH: u32 = 30;
/// Set in the process that does the reading, which has the limits.
const LIMITED: &str = "SAMPCOV_CORRUPTIONS_LIMITED";

/// Runs the calling test again in a process of its own, and there returns the cases to try.
fn in_limited_process(default_count: u64) -> Option<impl Iterator<Item = Rng>> {
    if env::var_os(LIMITED).is_none() {
        let test = std::thread::current().name().unwrap().to_owned();
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(env::current_exe().unwrap());
        command.args(["--exact", &test, "--nocapture"]).env(LIMITED, "1");
        let Outcome { status, stdout, stderr } = Outcome::of(command.env("RAYON_NUM_THREADS", "2"));
        let seed = stdout.lines().rfind(|line| line.contains("seed ")).expect(&stderr);
        assert!(status.success(), "{status} at {seed}\n{stderr}");
        return None;
    }
    let wanted = env::var("SAMPCOV_CORRUPTIONS").unwrap_or(default_count.to_string());
    let (first, end) = wanted.split_once("..").unwrap_or(("0", &wanted));
    Some((first.parse().unwrap()..end.parse().unwrap()).map(|seed| {
        setrlimit(Resource::RLIMIT_DATA, MEMORY, MEMORY).unwrap();
        alarm::set(SECONDS_EACH);
        println!("seed {seed}");
        Rng::with_seed(seed)
    }))
}

/// Changes bytes in one part, to the values that break parsers.
fn corrupt(bytes: &mut Vec<u8>, part: Range<usize>, random: &mut Rng) {
    for _ in 0..1 << random.u8(..5) {
        // Headers are at the start.
        let reach = if random.u8(..4) == 0 { 48 } else { part.len() };
        let at = part.start + random.usize(..reach.min(part.len()));
        let length = random.choice([1, 1, 2, 4, 8, 64]).unwrap().min(bytes.len() - at);
        match random.u8(..6) {
            0 => bytes[at] ^= 1 << random.u8(..8),
            1 => bytes[at] = bytes[at].wrapping_add_signed(random.i8(-2..=2)),
            2 => bytes[at..at + length].fill(random.choice([0, 0x7f, 0x80, 0xff]).unwrap()),
            3 => {
                let from = random.usize(part.clone()).min(bytes.len() - length);
                bytes.copy_within(from..from + length, at);
            }
            _ => random.fill(&mut bytes[at..at + length]),
        }
    }
    if random.u8(..50) == 0 {
        bytes.truncate(random.usize(..bytes.len()));
    }
}

/// One file of a deployed program.
struct Victim {
    sandbox: Sandbox,
    path: PathBuf,
    bytes: Vec<u8>,
    /// Its headers and sections.
    parts: Vec<Range<usize>>,
    addresses: Vec<ElfAddress>,
}

impl Victim {
    fn new(build: Build, script: &str, file: &str) -> Self {
        let program = build.finish();
        let sandbox = deploy(&program, &script.replace("SOURCE", program.source.to_str().unwrap()));
        let path = sandbox.path(file);
        let bytes = fs::read(&path).unwrap();
        let elf = object::File::parse(&*bytes).unwrap();
        let sections = elf.sections().filter_map(|section| section.file_range());
        let mut parts: Vec<_> =
            sections.map(|(at, size)| at as usize..(at + size) as usize).collect();
        let section_headers = parts.iter().map(|part| part.end).max().unwrap()..bytes.len();
        parts.extend([0..64, 64..1024, section_headers.clone(), section_headers]);
        parts.retain(|part| !part.is_empty());
        let binary = open(&sandbox.path("bin/app"));
        let code = binary.function_ranges().iter().flat_map(|range| range.start.0..range.end.0);
        let addresses = code.map(ElfAddress).collect();
        Self { sandbox, path, bytes, parts, addresses }
    }
}

#[test]
fn of_binaries_and_debug_files() {
    let Some(cases) = in_limited_process(2000) else { return };
    let cpp = || Build::new("shapes.cpp");
    let split = "clang++ -O2 -g -gsplit-dwarf -c 'SOURCE'; clang++ shapes.o -o bin/app";
    let small_rust = ["-Cprefer-dynamic", "-Csymbol-mangling-version=v0"];
    let victims = [
        Victim::new(Build::new("demo.c"), "", "bin/app"),
        Victim::new(Build::new("demo.c").flags(&["-no-pie", "-gdwarf-4"]), "drop_id", "bin/app"),
        Victim::new(
            Build::new("demo.c").flags(&["-fno-asynchronous-unwind-tables"]),
            "",
            "bin/app",
        ),
        Victim::new(cpp(), "", "bin/app"),
        Victim::new(cpp(), "strip bin/app", "bin/app"),
        Victim::new(cpp().compiler("clang++").flags(&["-fuse-ld=lld"]), "", "bin/app"),
        Victim::new(Build::new("names.cpp"), "detach bin/app.debug", "bin/app.debug"),
        Victim::new(cpp(), "objcopy --compress-debug-sections=zlib bin/app", "bin/app"),
        Victim::new(cpp(), "objcopy --compress-debug-sections=zstd bin/app", "bin/app"),
        Victim::new(cpp(), "cp bin/app b; dwz -m bin/common -M common bin/app b", "bin/common"),
        Victim::new(cpp(), split, "shapes.dwo"),
        Victim::new(cpp(), &format!("{split}; llvm-dwp -o bin/app.dwp shapes.dwo"), "bin/app.dwp"),
        Victim::new(Build::new("quadratic.rs").flags(&small_rust), "", "bin/app"),
    ];
    for mut random in cases {
        let victim = random.choice(&victims).unwrap();
        let mut bytes = victim.bytes.clone();
        corrupt(&mut bytes, random.choice(&victim.parts).unwrap().clone(), &mut random);
        fs::write(&victim.path, bytes).unwrap();
        let addresses = random.choose_multiple(victim.addresses.iter().copied(), 200);
        read_everything(&victim.sandbox.path("bin/app"), &addresses, &mut random);
    }
}

fn read_everything(path: &Path, addresses: &[ElfAddress], random: &mut Rng) {
    let binary = match Binary::open(fs::File::open(path).unwrap(), path) {
        Ok(binary) => Arc::new(binary),
        Err(error) => return assert!(error.to_string().contains(path.to_str().unwrap())),
    };
    let debug = Arc::new(DebugInfo::find(binary, None, &DebugSearch::default()));
    let rows = debug.rows();
    assert!(rows.rows.is_sorted_by_key(|row| row.address));
    assert!(rows.rows.iter().all(|row| row.line == 0 || (row.file as usize) < rows.files.len()));
    cfg::build(&debug);
    debug.inlined(&|_| true);
    let mut locator = Locator::new(debug.clone());
    assert!(addresses.iter().all(|&address| !locator.locate(address).is_empty()));
    unwind_from(addresses, debug, random);
}

/// Unwinds from each address, over a stack of other addresses.
fn unwind_from(addresses: &[ElfAddress], debug: Arc<DebugInfo>, random: &mut Rng) {
    const BASE: RuntimeAddress = RuntimeAddress(0x5555_0000_0000);
    const STACK: RuntimeAddress = RuntimeAddress(0x7fff_0000_0000);
    let (path, pid) = (debug.binary().path().to_owned(), std::process::id() as i32);
    let file = fs::metadata(&path).unwrap();
    let (range, offset) = (BASE..BASE + file.len(), FileOffset(0));
    let mapping = Mapping { range, offset, path, device: file.dev(), inode: file.ino() };
    let (mut spaces, mut unwinder) = (Spaces::default(), Unwinder::default());
    let module = spaces.apply(&Event::Mapped { pid, mapping }).expect("the file has been opened");
    unwinder.add_debug(module, debug);

    let running =
        addresses.iter().filter_map(|&address| spaces.runtime_address(pid, module, address));
    let running: Vec<_> = running.collect();
    for &address in &running {
        let mut registers = Registers::at(address, STACK);
        registers.set(Registers::FRAME_POINTER, Some(STACK.0 + 64));
        let stack =
            (0..64).flat_map(|_| random.choice(&running).unwrap().0.to_le_bytes()).collect();
        let task = Task { pid, tid: pid };
        let sample =
            Sample { task, time: 0, cause: Cause::Probe, registers, stack, kernel: Vec::new() };
        unwinder.unwind(&spaces, &sample, &mut Vec::new());
    }
}

/// The checksum would catch any change, so this changes a part's unpacked bytes and mends the rest.
#[test]
fn of_recordings() {
    let Some(cases) = in_limited_process(500) else { return };
    let sandbox = Sandbox::new();
    let target = sandbox.spawn(&Build::new("shapes.cpp").finish(), &[]);
    let path = sandbox.attach(&target, &["-d", "300ms"]).recording;
    drop(target);
    let whole = fs::read(&path).unwrap();
    let (header, sections) = whole[..whole.len() - 4].split_at(12);

    let (mut tried, mut opened) = (0, 0);
    for mut random in cases {
        let mut bytes = [header, &corrupt_a_section(sections, &mut random)].concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        fs::write(&path, bytes).unwrap();

        tried += 1;
        let Ok(recording) = Recording::open(&path) else { continue };
        opened += 1;
        let analysis = Analysis::new(Arc::new(recording), &Scope::default());
        for format in Format::ALL {
            // A format may refuse what it cannot express.
            let _ = report::write(format, &analysis, &Default::default(), &mut io::sink());
        }
    }
    assert!(opened >= tried / 100, "only {opened} of {tried} got past the reader");
}

/// Corrupts one of a recording's sections, or one of those inside a table.
fn corrupt_a_section(mut bytes: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut sections = Vec::new();
    while let [_importance, name_length, ..] = *bytes {
        let head = bytes.split_off(..2 + usize::from(name_length)).unwrap();
        let size = u32::from_le_bytes(bytes.split_off(..4).unwrap().try_into().unwrap());
        sections.push((head, bytes.split_off(..size as usize).unwrap().to_vec()));
    }
    let filled = sections.iter_mut().filter(|(_, content)| !content.is_empty());
    let (head, content) = random.choice(Vec::from_iter(filled)).unwrap();
    if &head[2..] == b"table" {
        *content = corrupt_a_section(content, random);
    } else {
        let mut plain = zstd::decode_all(&content[..]).unwrap();
        let all = 0..plain.len();
        corrupt(&mut plain, all, random);
        *content = zstd::bulk::compress(&plain, 1).unwrap();
    }
    let framed = |(head, content): (&[u8], Vec<u8>)| {
        [head, &(content.len() as u32).to_le_bytes(), &content].concat()
    };
    sections.into_iter().flat_map(framed).collect()
}
