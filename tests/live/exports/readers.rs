//! genhtml, pprof and diff-cover read real recordings, and find the totals that the JSON has.

use serde_json::Value;

use super::have;
use crate::support::{Build, Outcome, Report, Sandbox};

#[test]
fn readers_agree_on_c() {
    readers_agree("demo.c", "checksum");
}

#[test]
fn readers_agree_on_cpp() {
    readers_agree("shapes.cpp", "main");
}

#[test]
fn readers_agree_on_rust() {
    readers_agree("quadratic.rs", "knows");
}

fn readers_agree(source: &str, function: &str) {
    if !have(&["genhtml", "go", "diff-cover", "git"]) {
        return;
    }
    let program = Build::new(source).finish();
    let sandbox = Sandbox::new();
    let report = sandbox.attach(&sandbox.spawn_for(1, &program, &[]), &[]);

    // As in CI: the sources are in a repository, which is elsewhere than where they were built.
    let git = |arguments: &[&str]| {
        let identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
        Outcome::of(sandbox.command("git").args(identity).args(arguments)).success()
    };
    git(&["init"]);
    git(&["commit", "--allow-empty", "--message=base"]);
    git(&["tag", "base"]);
    let built_in = program.source.parent().unwrap().to_str().unwrap();
    Outcome::of(sandbox.command("cp").args(["-r", built_in, "src"])).success();
    git(&["add", "src"]);
    git(&["commit", "--message=sources"]);
    let map = format!("--source-map={built_in}={}", sandbox.path("src").display());
    for output in ["lcov.info", "cobertura.xml", "profile.pb.gz"] {
        sandbox
            .sampcov(&["report", "out.sampcov", "-o", output, &map, "--relative-to=."])
            .success();
    }

    genhtml(&sandbox, &report);
    diff_cover(&sandbox, &report);
    pprof(&sandbox, &report, function, &format!("src/{source}:"));
    let folded: u64 = report.stacks.iter().map(|(_, count)| count).sum();
    assert_eq!(folded, report.count("samples"));
}

/// Covered and total.
fn totals(report: &Report, kind: &str) -> (u64, u64) {
    let count = |name| report.json["totals"][kind][name].as_u64().unwrap();
    let covered = count("observed") + count("inferred");
    assert!(covered > 0, "no {kind} were seen:\n{}", report.stdout);
    (covered, count("total"))
}

fn genhtml(sandbox: &Sandbox, report: &Report) {
    let run =
        |arguments: &[&str]| Outcome::of(sandbox.command("genhtml").args(arguments)).success();
    let summary = run(&["--branch-coverage", "-o", "genhtml", "lcov.info"]).stdout;
    let read = |kind: &str| -> (u64, u64) {
        let line = summary.lines().rfind(|line| line.trim_start().starts_with(&format!("{kind}.")));
        let words: Vec<_> = line.expect(&summary).split(['(', ' ']).rev().collect();
        (words[3].parse().expect(&summary), words[1].parse().unwrap())
    };
    assert_eq!(read("lines"), totals(report, "lines"));

    // The differences that docs/formats.md describes, and no others.
    let lcov = sandbox.read("lcov.info");
    let records = |tag| lcov.lines().filter_map(move |line| line.strip_prefix(tag));
    let is_old = run(&["--version"]).stdout.contains("version 1.1");
    let markers = if is_old { 0 } else { records("FNDA:1,,").count() as u64 };
    let (covered, total) = totals(report, "functions");
    assert_eq!(read("functions"), (covered + markers, total + markers));
    let sum = |tag| records(tag).map(|count| count.parse::<u64>().unwrap()).sum();
    assert_eq!((sum("BRH:"), sum("BRF:")), totals(report, "branches"));
    assert_eq!(read("branches").1, records("BRDA:").count() as u64);
}

fn diff_cover(sandbox: &Sandbox, report: &Report) {
    let arguments = ["cobertura.xml", "--compare-branch=base"];
    let summary = Outcome::of(sandbox.command("diff-cover").args(arguments)).success().stdout;
    let read = |label| -> u64 {
        let line = summary.lines().find_map(|line| line.strip_prefix(label)).expect(&summary);
        line.split_whitespace().next().unwrap().parse().unwrap()
    };
    assert_eq!((read("Total:") - read("Missing:"), read("Total:")), totals(report, "lines"));
}

fn pprof(sandbox: &Sandbox, report: &Report, function: &str, place: &str) {
    let run = |options: &[&str]| {
        let mut command = sandbox.command("go");
        command.args(["tool", "pprof", "-sample_index=samples"]).args(options).arg("profile.pb.gz");
        Outcome::of(&mut command).success().stdout
    };
    let top = run(&["-top", "-nodefraction=0"]);
    assert!(top.contains(&format!("100% of {} total", report.count("samples"))), "{top}");
    let is_wanted = |name: &Value| name.as_str().unwrap().ends_with(function);
    let hotspot = report.list("hotspots").find(|hotspot| is_wanted(&hotspot["function"])).unwrap();
    let name = hotspot["function"].as_str().unwrap();
    let row =
        top.lines().find(|row| row.trim_end_matches(" (inline)").ends_with(&format!("  {name}")));
    let row: Vec<_> = row.expect(&top).split_whitespace().collect();
    let samples = ["self_samples", "total_samples"].map(|field| hotspot[field].to_string());
    assert_eq!([row[0], row[3]], samples);

    assert!(run(&["-top", "-lines"]).contains(place));
    let raw = run(&["-raw"]);
    let thread = report.json["threads"][0]["name"].as_str().unwrap();
    assert!(raw.contains(&format!("thread:[{thread}]")), "{raw}");
    assert!(raw.contains(report.json["modules"][0]["build_id"].as_str().unwrap()), "{raw}");
}
