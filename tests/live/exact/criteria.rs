//! `--criteria`, on programs whose answers are worked out by hand.

use serde_json::Value;

use crate::support::{Build, Program, Report, Sandbox};

/// Each function, with how many of its units are covered and how many it has.
pub const IN_EVERY_LANGUAGE: &[(&str, &str)] = &[
    ("five", "decisions 2/2, conditions 10/10, mcdc 5/5, compound 6/13"),
    ("five", "basis_paths 6/6, acyclic_paths 6/13"),
    ("value", "conditions 3/4, mcdc 1/2, compound 2/3, basis_paths 2/3"),
    ("sum", "decisions 2/2, loops 2/4, basis_paths 2/2, acyclic_paths 3/4"),
    ("stops", "decisions 4/4, conditions 5/6, mcdc 1/2, loops 2/4, basis_paths 2/4"),
];
pub const IN_C: &[(&str, &str)] = &[
    ("nested", "decisions 2/4, mcdc 0/0, acyclic_paths 1/3, du_pairs 2/2"),
    ("sum", "du_pairs 6/7, p_uses 2/2, c_uses 4/5, defs 4/4"),
    ("at_least_once", "loops 2/3, du_pairs 3/3"),
    ("jumps", "loops 1/3"),
    ("recursive", "loops 3/4, decisions 2/2"),
    ("cases", "decisions 3/5, conditions 1/2, mcdc 0/0, basis_paths 2/4"),
    ("shared", "mcdc 1/2, compound 2/3, acyclic_paths 2/3"),
    ("splices", "loops 1/4, du_pairs 4/5"),
    ("fail", "decisions 1/2, basis_paths 1/2"),
];

pub fn unoptimised(source: impl AsRef<std::path::Path>, compiler: &str) -> Program {
    let flags: &[&str] = match compiler {
        "rustc" => &["-Copt-level=0"],
        _ => &["-O0", "-fno-omit-frame-pointer", "-w"],
    };
    Build::new(source).compiler(compiler).flags(flags).finish()
}

pub fn run(sandbox: &Sandbox, program: &Program, criteria: &str) -> Report {
    sandbox.run(&["--exact", "--criteria", criteria], &[program.path.to_str().unwrap()])
}

#[track_caller]
pub fn function<'a>(report: &'a Report, name: &str) -> &'a Value {
    let is_it = |function: &&Value| {
        let full = function["name"].as_str().unwrap();
        full.split('(').next().unwrap().rsplit("::").next() == Some(name)
    };
    report.list("functions").find(is_it).unwrap_or_else(|| panic!("no function {name}"))
}

pub fn fraction(function: &Value, criterion: &str) -> String {
    let count = |field: &str| function[criterion][field].as_u64().unwrap_or(0);
    format!("{criterion} {}/{}", count("observed") + count("inferred"), count("total"))
}

pub fn wrong_counts(report: &Report, expected: &[(&str, &str)]) -> Vec<String> {
    let wrong = expected.iter().filter_map(|&(name, counts)| {
        let criteria = counts.split(", ").map(|it| it.split(' ').next().unwrap());
        let found = Vec::from_iter(criteria.map(|it| fraction(function(report, name), it)));
        (found.join(", ") != counts).then(|| format!("{name} has {found:?}, not {counts}"))
    });
    wrong.collect()
}

#[track_caller]
fn assert_counts(report: &Report, compiler: &str, expected: &[(&str, &str)]) {
    assert_eq!(wrong_counts(report, expected), [""; 0], "{compiler}");
}

#[track_caller]
fn assert_gap(report: &Report, name: &str, line: u32, text: &str) {
    let gaps = function(report, name)["gaps"].as_array().unwrap();
    assert!(gaps.iter().any(|gap| gap["line"] == line && gap["text"] == text), "{text}: {gaps:#?}");
}

#[test]
fn c_and_cpp_come_out_as_worked_by_hand() {
    for compiler in ["gcc", "clang", "g++", "clang++"] {
        let program = unoptimised("criteria.c", compiler);
        let report = run(&Sandbox::new(), &program, "all");
        assert_eq!(report.stdout, "1\n");
        assert_counts(&report, compiler, &[IN_EVERY_LANGUAGE, IN_C].concat());
        assert_eq!(function(&report, "five")["complexity"], 6);
        let try_this = "`!b` was never shown to matter; try `a` true, `!b` false";
        assert_gap(&report, "value", program.line("value"), try_this);
        assert_gap(&report, "sum", program.line("sum"), "this loop never ran zero times");
        for (name, variable, set, used) in
            [("sum", "total", "total", "result"), ("recovers", "state", "skipped", "state")]
        {
            let [set, used] = [set, used].map(|marker| program.line(marker));
            let text = format!("`{variable}` as set on line {set} never reached line {used}");
            assert_gap(&report, name, set, &text);
        }
    }
}

#[test]
fn an_exception_that_is_caught_in_a_loop_does_not_cut_its_stay_in_two() {
    // clang jumps out of the function after a `throw`, so nothing is counted there.
    for (compiler, own_throw) in [("g++", "loops 1/4"), ("clang++", "loops 0/0")] {
        let report = run(&Sandbox::new(), &unoptimised("catcher.cpp", compiler), "all");
        assert_eq!(report.stdout, "10\n");
        let expected = [("from_callee", "loops 1/4"), ("from_itself", own_throw)];
        assert_counts(&report, compiler, &expected);
    }
}

#[test]
fn rust_has_no_units_for_checks_or_drop_flags() {
    let report = run(&Sandbox::new(), &unoptimised("criteria.rs", "rustc"), "all");
    assert_eq!(report.stdout, "7\n");
    assert_counts(&report, "rustc", IN_EVERY_LANGUAGE);
    let own = [("moves", "decisions 1/2, basis_paths 1/2"), ("sum", "du_pairs 3/4")];
    assert_counts(&report, "rustc", &own);
}

#[test]
fn saved_and_merged_recordings_are_gated_and_exported() {
    let (sandbox, program) = (Sandbox::new(), unoptimised("criteria.c", "gcc"));
    let report = run(&sandbox, &program, "conditions");
    assert!(report.json["totals"]["loops"].is_null());
    assert!(
        sandbox.read("out.lcov").contains(&format!("MCDC:{},2,t,0,1,!b", program.line("value")))
    );
    let gate = |file, function, threshold| {
        sandbox.sampcov(&["report", file, "--function", function, "--fail-under", threshold])
    };
    assert_eq!(gate("out.sampcov", "five", "mcdc=100").status.code(), Some(0));
    assert_eq!(gate("out.sampcov", "value", "mcdc=100").status.code(), Some(3));
    let unmeasured = gate("out.sampcov", "sum", "loops=1");
    assert!(unmeasured.status.code() == Some(1) && unmeasured.stderr.contains("not measured"));

    std::fs::rename(sandbox.path("out.sampcov"), sandbox.path("first.sampcov")).unwrap();
    run(&sandbox, &program, "loops");
    sandbox.sampcov(&["merge", "first.sampcov", "out.sampcov", "-o", "both.sampcov"]).success();
    gate("both.sampcov", "five", "mcdc=100").success();
    let summary = gate("both.sampcov", "sum", "loops=50").success().stdout;
    // One of the two runs did not count loops.
    let gap = "this loop never ran exactly once (as far as it was traced)";
    assert!(summary.contains(gap), "{summary}");
}

#[test]
fn what_cannot_be_measured_is_said_and_not_counted() {
    let (sandbox, optimised) = (Sandbox::new(), Build::new("criteria.c").finish());
    let report = run(&sandbox, &optimised, "all");
    assert!(report.json["totals"]["decisions"].is_null());
    assert!(report.findings().contains("the code is optimised"), "{}", report.findings());
}
