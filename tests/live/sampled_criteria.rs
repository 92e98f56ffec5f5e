//! `--criteria` from probes, against what traps find in the same program.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::exact::criteria::{IN_C, IN_EVERY_LANGUAGE, function, run, unoptimised, wrong_counts};
use crate::exact::{generated, uprobes_work};
use crate::support::{Program, Report, Sandbox};

/// Each gap as its line, its criterion and its text without advice, and whether probes can reach it.
fn gaps(function: &Value) -> BTreeSet<(String, bool)> {
    let gaps = function["gaps"].as_array().into_iter().flatten();
    let gap = |gap: &Value| {
        let text = gap["text"].as_str().unwrap();
        let is_reached = gap["beyond_reach"] == false;
        let remark =
            if is_reached { " (as far as probes saw)" } else { " (beyond the reach of probes)" };
        let unit = text.trim_end_matches(remark);
        let unit = unit.split("; try").next().unwrap();
        (format!("{} {} {unit}", gap["line"], gap["criterion"]), is_reached)
    };
    gaps.filter(|gap| gap["criterion"] != "basis_paths").map(gap).collect()
}

/// Fails on a false unit. Returns the units within reach that ran and are not proven yet.
#[track_caller]
fn missed(sampled: &Report, exact: &Report, names: &[&str]) -> Vec<String> {
    let mut missed = Vec::new();
    for name in names {
        let [sampled, exact] = [sampled, exact].map(|report| function(report, name));
        let unmet = BTreeSet::from_iter(gaps(exact).into_iter().map(|gap| gap.0));
        let unseen = BTreeSet::from_iter(gaps(sampled).into_iter().map(|gap| gap.0));
        assert_eq!(Vec::from_iter(unmet.difference(&unseen)), [""; 0], "false units in {name}");
        let rank = |function: &Value| function["basis_paths"]["observed"].as_u64();
        assert!(rank(sampled) <= rank(exact), "false paths in {name}");
        assert_eq!(sampled["decisions"]["not_run"].as_u64().unwrap_or(0), 0);
        let is_missed = |(unit, is_reached): &(String, bool)| *is_reached && !unmet.contains(unit);
        missed.extend(
            gaps(sampled).into_iter().filter(is_missed).map(|it| format!("{name}: {}", it.0)),
        );
    }
    missed
}

/// Records for ever longer, until nothing is `lacking`.
#[track_caller]
fn record_until(
    record: impl Fn(&str) -> Report,
    lacking: impl Fn(&Report) -> Vec<String>,
) -> Report {
    let mut rest = Vec::new();
    for seconds in [2, 5, 15, 45, 135, 400] {
        let report = record(&format!("--duration={seconds}s"));
        rest = lacking(&report);
        if rest.is_empty() {
            return report;
        }
    }
    panic!("gave up waiting for {rest:#?}");
}

/// Attaches to a program that repeats its calls, until all of them within reach are proven.
fn prove(program: &Program, options: &[&str], counts: &[(&str, &str)], others: &[&str]) -> Report {
    let sandbox = Sandbox::new();
    let exact = run(&sandbox, program, "all");
    let names = Vec::from_iter(counts.iter().map(|it| it.0).chain(others.iter().copied()));
    let target = sandbox.spawn(program, &["for ever"]);
    let options = [options, &["--criteria=all", "--budget=30%"]].concat();
    record_until(
        |duration| sandbox.attach(&target, &[&options[..], &[duration]].concat()),
        |report| [missed(report, &exact, &names), wrong_counts(report, counts)].concat(),
    )
}

/// How many paths of `five` are within reach depends on the compiler.
fn within_reach<'a>(counts: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
    counts.iter().copied().filter(|&(name, _)| name != "five").collect()
}

#[test]
fn c_and_cpp_come_out_as_worked_by_hand() {
    let counts = within_reach(&[IN_EVERY_LANGUAGE, IN_C].concat());
    for compiler in ["gcc", "clang++"] {
        let report =
            prove(&unoptimised("criteria.c", compiler), &[], &counts, &["five", "recovers"]);
        assert!(report.findings().contains("lower bound"), "{}", report.findings());
    }
}

#[test]
fn rust_comes_out_as_worked_by_hand() {
    prove(
        &unoptimised("criteria.rs", "rustc"),
        &[],
        &within_reach(IN_EVERY_LANGUAGE),
        &["five", "moves"],
    );
}

#[test]
fn a_sampled_run_proves_them_too() {
    let (sandbox, program) = (Sandbox::new(), unoptimised("criteria.rs", "rustc"));
    let record = |duration: &str| {
        let limit = duration.trim_start_matches("--duration=");
        let script = format!("timeout {limit} {} forever; true", program.path.display());
        sandbox.run(&["--criteria=conditions", "--budget=30%"], &["sh", "-c", &script])
    };
    let counts = ["value", "stops"].map(|name| (name, "mcdc 1/2, compound 2/3"));
    record_until(record, |report| wrong_counts(report, &counts));
}

#[test]
fn an_exact_attach_has_the_same_lower_bound() {
    if uprobes_work() {
        let counts = within_reach(IN_EVERY_LANGUAGE);
        let report = prove(&unoptimised("criteria.c", "clang"), &["--exact"], &counts, &["five"]);
        assert!(report.findings().contains("lower bound"), "{}", report.findings());
    }
}

#[test]
fn no_unit_of_a_generated_program_is_false() {
    let names = Vec::from_iter((0..generated::FUNCTIONS).map(|number| format!("f{number}")));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    for compiler in ["gcc", "clang", "rustc"] {
        let sandbox = Sandbox::new();
        let program = generated::program(&sandbox, compiler);
        let exact = run(&sandbox, &program, "all");
        let target = sandbox.spawn(&program, &["for ever"]);
        let stays =
            |report: &Report| report.json["totals"]["loops"]["observed"].as_u64().unwrap_or(0);
        record_until(
            |duration| sandbox.attach(&target, &["--criteria=all", "--budget=30%", duration]),
            |report| {
                let missed = missed(report, &exact, &names);
                if 2 * stays(report) > stays(&exact) { Vec::new() } else { missed }
            },
        );
    }
}
