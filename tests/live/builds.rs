//! Each way to build a program gives whole stacks, and the names and lines of its source.

use crate::support::{Build, Program, Report, Sandbox};

const NO_EH_FRAME: &str = "-fno-asynchronous-unwind-tables";

fn profile(seconds: u32, program: &Program, arguments: &[&str]) -> Report {
    let sandbox = Sandbox::new();
    let report = sandbox.attach(&sandbox.spawn_for(seconds, program, arguments), &[]);
    assert!(report.whole_stacks() >= 0.99, "{}", report.stdout);
    report
}

fn check_split(build: Build) {
    let program = build.finish();
    let report = profile(1, &program, &["2"]);
    assert!(report.share_under(&["work", "sixty", "burn"]) > 0.4, "{:?}", report.stacks);
    let hotspot = report.hotspot("sixty");
    assert_eq!(hotspot["file"], program.source.to_str().unwrap());
    assert_eq!(hotspot["line"], program.line("sixty") - 1);
    assert!(report.hotspot("burn")["file"].as_str().unwrap().ends_with("/targets/target.h"));
    assert!(["sixty", "thirty", "ten"].iter().all(|marker| report.covers(&program, marker)));
    assert!(!report.covers(&program, "dead"));
}

macro_rules! builds {
    ($($name:ident: $compiler:literal $flags:expr;)*) => {$(
        #[test]
        fn $name() {
            check_split(Build::new("split.c").compiler($compiler).flags(&$flags));
        }
    )*};
}

builds! {
    gcc_pie_with_dwarf_5: "gcc" ["-pie", "-fPIE", "-gdwarf-5"];
    gcc_fixed_address_with_dwarf_4: "gcc" ["-no-pie", "-fno-pie", "-gdwarf-4"];
    gcc_static: "gcc" ["-static"];
    gcc_static_pie: "gcc" ["-static-pie"];
    gcc_unoptimised: "gcc" ["-O0", "-fno-omit-frame-pointer"];
    gcc_with_only_debug_frame: "gcc" [NO_EH_FRAME];
    clang_and_lld_pie_with_dwarf_5: "clang" ["-fuse-ld=lld", "-pie", "-fPIE", "-gdwarf-5"];
    clang_and_lld_static_with_dwarf_4: "clang" ["-fuse-ld=lld", "-static", "-gdwarf-4"];
    clang_and_lld_with_only_compressed_debug_frame: "clang" ["-fuse-ld=lld", NO_EH_FRAME, "-gz"];
}

#[test]
fn without_dwarf_there_are_symbols_blocks_and_a_remedy() {
    let report = profile(1, &Build::new("split.c").flags(&["-g0"]).finish(), &[]);
    assert!(report.share_under(&["main", "work", "sixty"]) > 0.4, "{:?}", report.stacks);
    let module = report.module("/split");
    assert!(module["blocks"]["observed"].as_u64() >= Some(3));
    assert_eq!(module["lines"]["total"], 0);
    assert!(report.json.to_string().contains("build with -g"), "{}", report.stdout);
}

#[test]
fn frame_pointers_serve_where_there_is_no_cfi() {
    let flags = ["-g0", "-O0", "-fno-omit-frame-pointer", NO_EH_FRAME];
    let report = profile(1, &Build::new("split.c").flags(&flags).finish(), &[]);
    assert!(report.share_under(&["main", "work", "sixty"]) > 0.4, "{:?}", report.stacks);
}

#[test]
fn a_stripped_program_has_whole_stacks_and_a_name_for_each_function() {
    let report = profile(1, &Build::new("split.c").flags(&["-s"]).finish(), &[]);
    let hottest = report.list("hotspots").next().unwrap();
    assert!(hottest["function"].as_str().unwrap().starts_with("split+0x"), "{hottest}");
    assert!(hottest["self"].as_f64() > Some(0.4), "{hottest}");
}

#[test]
fn cpp_has_demangled_names_and_covered_handlers() {
    // When it optimises, g++ marks no line inside `try` or `catch` as a statement.
    for (compiler, level) in [("g++", "-O0"), ("clang++", "-O2")] {
        let program = Build::new("shapes.cpp").compiler(compiler).flags(&[level]).finish();
        let report = profile(2, &program, &[]);
        let names: Vec<_> = report.list("hotspots").map(|it| it["function"].to_string()).collect();
        for name in ["shapes::Circle::area", "shapes::total<long>", "shapes::total<double>"] {
            assert!(names.iter().any(|found| found.contains(name)), "{name} in {names:?}");
        }
        for marker in ["virtual", "throw", "catch"] {
            assert!(report.covers(&program, marker), "{compiler} {marker}\n{}", report.stdout);
        }
        assert!(!report.covers(&program, "dead"));
    }
}

#[test]
fn rust_has_demangled_names_and_inline_chains() {
    for (mangling, visitors) in [
        (&[][..], "quadratic::Visitors<T>"),
        (&["-Csymbol-mangling-version=v0"], "<quadratic::Visitors<u64>>"),
    ] {
        let program = Build::new("quadratic.rs").flags(mangling).finish();
        let report = profile(1, &program, &[]);
        let [add, knows] = ["add", "knows"].map(|method| format!("{visitors}::{method}"));
        let chain = ["quadratic::main", "quadratic::count_visitors", &add, &knows];
        assert!(report.share_under(&chain) > 0.8, "{:?}", report.stacks);
        assert_eq!(report.hotspot(&knows)["line"], program.line("search") - 1);
        assert!(report.covers(&program, "common") && !report.covers(&program, "dead"));
    }
}
