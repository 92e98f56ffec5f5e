//! A function or decision of the source counts once, whatever copies the compiler made of it.

use std::sync::Arc;

use sampcov::analysis::Coverage;
use sampcov::analysis::coverage::FileCoverage;
use sampcov::cfg;
use sampcov::recording::{Fact, Module, Output, Recording, Run};
use sampcov::scope::Scope;

use super::debug_info;
use crate::support::{Build, Program};

/// The coverage of programs in which all blocks of the named compiled functions ran, after the
/// recording has been through a file.
fn coverage(programs: &[&Program], ran: &[&str]) -> Coverage {
    let module = |program: &&Program| {
        let debug = debug_info(&program.path);
        let table = cfg::build(&debug);
        let named = table.functions.iter().filter(|it| ran.contains(&it.name.as_str()));
        let facts = named.flat_map(|it| it.blocks()).map(|block| Fact::Passed(table[block].start));
        let (binary, path) = (debug.binary(), program.path.display().to_string());
        Module {
            is_program: true,
            has_lines: Some(true),
            facts: Arc::new(facts.collect()),
            table: Some(Arc::new(table)),
            ..Module::new(binary.id().clone(), path, binary.image())
        }
    };
    let recording = Recording {
        runs: vec![Run { frequency: 1, ..Run::default() }],
        modules: programs.iter().map(module).collect(),
        ..Recording::default()
    };
    let directory = tempfile::tempdir().unwrap();
    let mut output = Output::reserve(Some(&directory.path().join("saved")), "").unwrap();
    let saved = Recording::open(&output.write(&recording).unwrap()).unwrap();
    Coverage::new(&saved, &Scope::default())
}

fn file<'a>(coverage: &'a Coverage, program: &Program) -> &'a FileCoverage {
    coverage.file(program.source.to_str().unwrap()).expect("its source is in scope")
}

/// Whether each function with this text in its name is covered.
fn named(coverage: &Coverage, text: &str) -> Vec<bool> {
    let functions = coverage.functions.iter().filter(|it| it.name.as_str().contains(text));
    functions.map(|function| function.status.is_covered()).collect()
}

/// The names of the functions that start on the marked line, or within `more` lines after it.
fn starting_at<'a>(
    coverage: &'a Coverage,
    program: &Program,
    marker: &str,
    more: u32,
) -> Vec<&'a str> {
    let lines = program.line(marker)..=program.line(marker) + more;
    let functions = coverage.functions_in(file(coverage, program));
    let there = functions.filter(|it| it.place.is_some_and(|(_, line)| lines.contains(&line)));
    there.map(|function| function.name.as_str()).collect()
}

fn cpp(compiler: &str, level: &str) -> Program {
    Build::new("copies.cpp").compiler(compiler).flags(&["-std=c++20", level]).finish()
}

#[test]
fn a_cpp_function_counts_once_and_is_covered_by_any_copy() {
    for (compiler, level) in
        [("g++", "-O0"), ("g++", "-O2"), ("clang++", "-O0"), ("clang++", "-O2")]
    {
        println!("{compiler} {level}");
        let program = cpp(compiler, level);
        let idle = coverage(&[&program], &[]);
        for name in ["clamp", "only_inlined", "twice", "left", "right"] {
            assert_eq!(named(&idle, name), [false], "{name}");
        }
        assert_eq!(starting_at(&idle, &program, "lambdas", 0).len(), 2);
        let parts = starting_at(&idle, &program, "coroutine", 4);
        assert!(matches!(parts[..], [name] if name.starts_with("produce")), "{parts:?}");

        let busy = coverage(&[&program], &["second(int)", "twice<double>(double)", "left()"]);
        let expected = [
            ("clamp", true),
            ("only_inlined", false),
            ("twice", true),
            ("left", true),
            ("right", false),
        ];
        for (name, is_covered) in expected {
            assert_eq!(named(&busy, name), [is_covered], "{name}");
        }
        assert_eq!(named(&coverage(&[&program], &["first(int)"]), "only_inlined"), [true]);
    }
}

#[test]
fn an_inlined_decision_counts_once_and_names_the_lines_that_it_leads_to() {
    for (compiler, level) in
        [("g++", "-O0"), ("g++", "-O2"), ("clang++", "-O0"), ("clang++", "-O2")]
    {
        let program = cpp(compiler, level);
        let idle = coverage(&[&program], &[]);
        let [test, high, after] = ["test", "high", "after"].map(|marker| program.line(marker));
        assert_eq!(
            file(&idle, &program).missing_outcomes(test),
            Some(format!("not seen going to line {high} or to line {after}")),
            "{compiler} {level}"
        );
    }
}

#[test]
fn a_rust_function_counts_once() {
    for level in ["-Copt-level=0", "-Copt-level=3"] {
        let program = Build::new("instances.rs").flags(&[level]).finish();
        let coverage = coverage(&[&program], &[]);
        assert_eq!(starting_at(&coverage, &program, "generic", 0), ["instances::show"], "{level}");
        assert_eq!(starting_at(&coverage, &program, "async", 4), ["instances::serve"], "{level}");
        // Once optimised, these are nothing but code of the standard library.
        if level == "-Copt-level=0" {
            assert_eq!(starting_at(&coverage, &program, "traits", 0).len(), 2, "{level}");
            assert_eq!(starting_at(&coverage, &program, "closures", 0).len(), 2, "{level}");
        }
    }
}

#[test]
fn a_second_program_of_the_same_source_adds_only_blocks() {
    let one = cpp("g++", "-O0");
    let other = Build::new("copies.cpp").flags(&["-std=c++20", "-O0", "-no-pie"]).finish();
    let [alone, both] = [&[&one][..], &[&one, &other]].map(|programs| {
        let coverage = coverage(programs, &[]);
        file(&coverage, &one).totals
    });
    assert!(alone.branches.total > 0);
    assert_eq!((both.functions, both.branches), (alone.functions, alone.branches));
    assert_eq!(both.blocks.total, 2 * alone.blocks.total);
}
