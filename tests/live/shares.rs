//! Shares of time, on a target whose true split is known.

use crate::support::{Build, Sandbox, alone};

/// At the 6,000 samples of six seconds, this is nearly five standard errors of even a random sampler.
const TOLERANCE: f64 = 0.03;

fn check_split(build: Build, sandbox: fn() -> Sandbox, threads: &str) {
    let program = build.finish();
    let _alone = alone();
    let sandbox = sandbox();
    let target = sandbox.spawn_for(6, &program, &[threads]);
    let report = sandbox.attach(&target, &[]);
    let truths = [("sixty", 0.6), ("thirty", 0.3), ("ten", 0.1)];
    // On a busy machine, switching between the threads takes a share too.
    let all: f64 = truths.iter().map(|(function, _)| report.total(function)).sum();
    assert!(all > 0.9, "{}", report.stdout);
    for (function, truth) in truths {
        let share = report.total(function) / all;
        assert!((share - truth).abs() <= TOLERANCE, "{function} got {share}\n{}", report.stdout);
    }
    assert!(report.whole_stacks() >= 0.99, "{}", report.stdout);
    assert!(report.count("lost_samples") < report.count("samples") / 20, "{}", report.stdout);
}

fn gcc() -> Build {
    Build::new("split.c")
}

fn clang_and_lld() -> Build {
    Build::new("split.c").compiler("clang").flags(&["-fuse-ld=lld"])
}

#[test]
fn gcc_with_one_thread() {
    check_split(gcc(), Sandbox::new, "1");
}

#[test]
fn gcc_with_threads_as_an_ordinary_user() {
    check_split(gcc(), Sandbox::unprivileged, "4");
}

#[test]
fn clang_and_lld_with_one_thread_as_an_ordinary_user() {
    check_split(clang_and_lld(), Sandbox::unprivileged, "1");
}

#[test]
fn clang_and_lld_with_threads() {
    check_split(clang_and_lld(), Sandbox::new, "4");
}
