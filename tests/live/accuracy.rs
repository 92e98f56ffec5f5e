//! Graphs and coverage against the exact truth, which Valgrind traces instruction by instruction.
//! The targets repeat themselves, so the start of a run shows all that any run does.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Arc;

use sampcov::arch::address::ElfAddress;
use sampcov::binary::{Binary, DebugInfo, DebugSearch};
use sampcov::cfg::{self, BlockId, Entrance, Exit, Table};
use sampcov::coverage::inference::Proof;
use sampcov::recording::Recording;

use crate::support::{Build, Outcome, Program, Sandbox};

const TRACED_INSTRUCTIONS: usize = 600_000;
/// Where Valgrind loads a position-independent executable.
const LOAD_ADDRESS: u64 = 0x10_8000;

/// Each instruction of the program that ran, with the one that came next if that is its own too.
type Steps = BTreeSet<(ElfAddress, Option<ElfAddress>)>;

struct Truth {
    table: Table,
    /// All of the trace, and its second half, which is what goes on for ever.
    life: Steps,
    steady: Steps,
}

impl Truth {
    fn of(sandbox: &Sandbox, program: &Program) -> Self {
        let binary =
            Arc::new(Binary::open(File::open(&program.path).unwrap(), &program.path).unwrap());
        let image = binary.image();
        let bias = if image.start.0 == 0 { LOAD_ADDRESS } else { 0 };
        // Valgrind does not know every form of DWARF 5, and needs none.
        Outcome::of(Command::new("strip").arg(&program.path).arg("-o").arg(sandbox.path("bare")))
            .success();
        let mut valgrind = sandbox.command("valgrind");
        valgrind.args([
            "--tool=lackey",
            "--trace-superblocks=yes",
            "--vex-guest-max-insns=1",
            "--vex-iropt-unroll-thresh=0",
            "./bare",
        ]);
        let mut tracer = valgrind.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(tracer.stderr.take().unwrap()).lines().map(Result::unwrap);
        let addresses =
            lines.filter_map(|line| u64::from_str_radix(line.strip_prefix("SB ")?, 16).ok());
        let own = addresses.map(|address| {
            Some(ElfAddress(address) - bias).filter(|address| image.contains(address))
        });
        let steps = own.scan(None, |last, next| Some((std::mem::replace(last, next), next)));
        let steps: Vec<_> =
            steps.filter_map(|(from, to)| Some((from?, to))).take(TRACED_INSTRUCTIONS).collect();
        tracer.kill().unwrap();
        tracer.wait().unwrap();
        assert_eq!(steps.len(), TRACED_INSTRUCTIONS, "Valgrind should trace {:?}", program.path);
        Self {
            table: cfg::build(&DebugInfo::find(binary, None, &DebugSearch::default())),
            steady: steps[steps.len() / 2..].iter().copied().collect(),
            life: steps.into_iter().collect(),
        }
    }

    /// Each block whose last instruction ran, with where it went.
    fn exits<'a>(
        &'a self,
        steps: &'a Steps,
    ) -> impl Iterator<Item = (BlockId, Option<BlockId>)> + 'a {
        steps.iter().filter_map(|&(from, to)| {
            let block = self
                .table
                .block_at(from)
                .filter(|&block| self.table[block].last_instruction() == from)?;
            // A repeated string instruction follows itself.
            (to != Some(from) || self.table[block].decides())
                .then(|| (block, to.and_then(|to| self.table.block_at(to))))
        })
    }

    /// Whatever the trace does, the graph allows, so that no rule of inference can be misled.
    fn check_graph(&self) {
        let table = &self.table;
        for &(from, to) in &self.life {
            let Some((to, target)) = to.and_then(|to| Some((to, table.block_at(to)?))) else {
                continue;
            };
            let source = table.block_at(from);
            if source == Some(target) && from != table[target].last_instruction()
                || from == to
                || table[table[target].function].unsure
            {
                continue;
            }
            assert_eq!(to, table[target].start, "{from} leads into the middle of a block");
            let is_edge = source
                .is_some_and(|source| table.successors.get(source.index()).contains(&Some(target)));
            let returns_to = |call: usize| {
                matches!(table.blocks[call].exit, Exit::Call(_))
                    && table.successors.get(call) == [Some(target)]
            };
            let is_open = table[target].entrance != Entrance::None
                || target.index().checked_sub(1).is_some_and(returns_to);
            let may_go_anywhere = source.is_none_or(|source| {
                matches!(table[source].exit, Exit::Call(_) | Exit::Return | Exit::Indirect)
            });
            assert!(
                is_edge || is_open && may_go_anywhere,
                "the graph lacks the way from {from} to {to}"
            );
        }
    }

    fn check_coverage(&self, recording: &Recording) {
        let table = &self.table;
        let module = recording.modules.iter().find(|module| module.is_program).unwrap();
        let proof = Proof::new(table, module.facts.iter());
        let blocks = |steps| self.exits(steps).map(|(block, _)| block).collect::<BTreeSet<_>>();
        let outcomes = |steps| {
            self.exits(steps).filter(|&(block, _)| table[block].decides()).collect::<BTreeSet<_>>()
        };
        let covered: BTreeSet<_> = proof.covered().iter().copied().collect();
        let edges = table
            .block_ids()
            .filter(|&block| table[block].decides())
            .flat_map(|block| table.edges(block).map(move |edge| (block, edge)));
        let taken: BTreeSet<_> = edges
            .filter(|&(_, (edge, _))| proof.edge(edge).is_covered())
            .map(|(block, (_, to))| (block, to))
            .collect();

        let address = |block: &BlockId| table[*block].start;
        assert_eq!(
            covered.difference(&blocks(&self.life)).map(address).collect::<Vec<_>>(),
            [],
            "false blocks"
        );
        assert_eq!(
            taken
                .difference(&outcomes(&self.life))
                .map(|(block, _)| address(block))
                .collect::<Vec<_>>(),
            [],
            "false branches"
        );
        let block_recall = covered.intersection(&blocks(&self.steady)).count() as f64
            / blocks(&self.steady).len() as f64;
        let branch_recall = taken.intersection(&outcomes(&self.steady)).count() as f64
            / outcomes(&self.steady).len() as f64;
        println!(
            "{}: block recall {block_recall:.3}, branch recall {branch_recall:.3}",
            module.path
        );
        assert!(
            block_recall >= 0.97 && branch_recall >= 0.9,
            "recall: {block_recall} of blocks, {branch_recall} of branches"
        );
    }
}

fn check(build: Build, seconds: u32) {
    let (program, sandbox) = (build.finish(), Sandbox::new());
    let truth = Truth::of(&sandbox, &program);
    truth.check_graph();
    let report = sandbox.attach(&sandbox.spawn_for(seconds, &program, &[]), &["--include", "*"]);
    truth.check_coverage(&Recording::open(&report.recording).unwrap());
}

#[test]
fn c_from_gcc() {
    check(Build::new("machine.c"), 2);
}

#[test]
fn c_from_clang_and_lld() {
    check(Build::new("machine.c").compiler("clang").flags(&["-fuse-ld=lld"]), 2);
}

#[test]
fn c_at_fixed_addresses_without_symbols() {
    check(Build::new("machine.c").flags(&["-fno-pie", "-no-pie", "-s"]), 2);
}

#[test]
fn cpp_with_exceptions() {
    check(Build::new("shapes.cpp"), 2);
}

#[test]
fn rust_with_panics() {
    check(Build::new("tokens.rs"), 4);
}

#[test]
fn graphs_hold_for_other_ways_to_build_and_for_the_c_library() {
    let builds: [(_, &[_]); 7] = [
        ("gcc", &["-O0"]),
        ("clang", &["-O0"]),
        ("gcc", &["-Os", "-fcf-protection", "-fno-plt"]),
        ("clang", &["-O3", "-fno-pie", "-no-pie", "-s"]),
        ("gcc", &["-mindirect-branch=thunk", "-fcf-protection=none"]),
        ("gcc", &["-s", "-Wl,-z,pack-relative-relocs"]),
        ("gcc", &["-static"]),
    ];
    let builds =
        builds.map(|(compiler, flags)| Build::new("machine.c").compiler(compiler).flags(flags));
    for build in builds.into_iter().chain([
        Build::new("shapes.cpp").flags(&["-static", "-s"]),
        Build::new("cold.c").flags(&["-rdynamic", "-s"]),
    ]) {
        let program = build.finish();
        println!("{:?}", program.path);
        Truth::of(&Sandbox::new(), &program).check_graph();
    }
}

#[test]
fn unoptimised_lines_and_branches_equal_those_of_gcov() {
    let (program, sandbox) = (Build::new("percent.c").flags(&["-O0"]).finish(), Sandbox::new());
    let report = sandbox.attach(&sandbox.spawn_for(2, &program, &[]), &[]);
    let ours = report.lcov.file(&program);

    // gcov needs a program that ends. Only `main` differs for that, so it is left out.
    let source = std::fs::read_to_string(&program.source).unwrap();
    let main = source.lines().position(|line| line.starts_with("int main")).unwrap() as u64;
    std::fs::write(sandbox.path("percent.c"), source.replace("turn = 0;;", "turn = 0; turn < 8;"))
        .unwrap();
    let headers = program.source.parent().unwrap();
    Outcome::of(
        sandbox
            .command("gcc")
            .args(["--coverage", "percent.c", "-o", "percent", "-I"])
            .arg(headers),
    )
    .success();
    Outcome::of(&mut sandbox.command("./percent")).success();
    let gcov = Outcome::of(sandbox.command("gcov").args([
        "--branch-probabilities",
        "--json-format",
        "--stdout",
        "percent.c",
    ]))
    .success();
    let gcov: serde_json::Value = serde_json::from_str(&gcov.stdout).unwrap();
    let file =
        gcov["files"].as_array().unwrap().iter().find(|file| file["file"] == "percent.c").unwrap();
    let lines: Vec<_> = file["lines"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|line| line["line_number"].as_u64() <= Some(main))
        .collect();
    assert!(lines.len() > 25);
    for line in lines {
        let number = line["line_number"].as_u64().unwrap() as u32;
        assert_eq!(ours.lines.get(&number), Some(&(line["count"] != 0)), "line {number}");
        let outcomes: Vec<bool> = line["branches"]
            .as_array()
            .unwrap()
            .iter()
            .map(|branch| branch["count"] != 0)
            .collect();
        assert_eq!(
            ours.branches.get(&number).cloned().unwrap_or_default(),
            outcomes,
            "line {number}"
        );
    }
}
