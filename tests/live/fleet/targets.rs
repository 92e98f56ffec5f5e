//! Several targets at once, and a service that restarts.

use std::fs;

use sampcov::recording::Recording;

use super::{attach, interrupt};
use crate::support::{Build, Running, SAMPCOV, Sandbox, ptrace_works, wait_until};

/// Waits until some period has samples of the process.
fn wait_for_samples(sandbox: &Sandbox, target: &Running) {
    let has_samples = |recording: Recording| {
        let run = &recording.runs[0];
        run.samples.keys().any(|key| run.threads[key.thread.0 as usize].pid == target.pid())
    };
    wait_until("the process is sampled", || {
        let paths = fs::read_dir(sandbox.path("")).unwrap().map(|entry| entry.unwrap().path());
        let paths = paths.filter(|path| path.extension().is_some_and(|end| end == "sampcov"));
        paths.filter_map(|path| Recording::open(&path).ok()).any(has_samples)
    });
}

#[test]
fn several_targets_are_recorded_until_the_last_has_exited() {
    let (sandbox, program) = (Sandbox::new(), Build::new("split.c").finish());
    let [first, second] = [(); 2].map(|()| sandbox.spawn(&program, &[]));
    let arguments = format!("{} {} --rotate 1s -o day.sampcov", first.pid(), second.pid());
    let mut sampcov = attach(&sandbox, sandbox.command(SAMPCOV), &arguments);
    wait_for_samples(&sandbox, &first);
    drop(first);
    wait_for_samples(&sandbox, &second);
    wait_until("another period is over", || sandbox.path("day.2.sampcov").exists());
    assert!(sampcov.is_alive());
    drop(second);
    assert!(sampcov.wait().success(), "{}", sandbox.read("log"));
}

fn check_following(backend: &str) {
    let (sandbox, name) = (Sandbox::new(), format!("{backend}-{}", std::process::id()));
    let program = sandbox.install(&Build::new("split.c").finish().path, &name);
    let arguments = format!("{name} --follow --backend {backend} --rotate 1s -o day.sampcov");
    let sampcov = attach(&sandbox, sandbox.command(SAMPCOV), &arguments);
    wait_until("sampcov waits", || sandbox.read("log").contains("waiting for its first process"));
    for _ in 0..2 {
        wait_for_samples(&sandbox, &Running::ready(&mut sandbox.command(&program)));
    }
    interrupt(&sandbox, sampcov).success();
}

#[test]
fn a_service_is_followed_from_its_start_and_over_a_restart() {
    check_following("perf");
}

#[test]
fn ptrace_follows_a_service_too() {
    if ptrace_works() {
        check_following("ptrace");
    }
}

#[test]
fn a_pid_cannot_be_followed() {
    let sandbox = Sandbox::new();
    let target = sandbox.spawn(&Build::new("split.c").finish(), &[]);
    let refusal = sandbox.sampcov(&["attach", "--follow", &target.pid().to_string()]);
    assert!(!refusal.status.success() && refusal.stderr.contains("\"split\""), "{refusal:?}");
}
