//! A target that sits idle or exits is no error.

use crate::support::{Build, Sandbox};

#[test]
fn an_idle_target_gives_a_recording_that_says_why_it_is_empty() {
    let sandbox = Sandbox::new();
    let mut target = sandbox.spawn(&Build::new("frames.c").finish(), &["asleep"]);
    let report = sandbox.attach(&target, &["-d", "500ms"]);
    assert!(report.stdout.contains("idle"), "{}", report.stdout);
    assert!(report.module("/frames")["lines"]["total"].as_u64() > Some(0));
    assert!(report.recording.exists() && target.is_alive());
}

#[test]
fn the_exit_of_the_target_ends_the_attach_and_keeps_the_samples() {
    let (sandbox, program) = (Sandbox::new(), Build::new("split.c").finish());
    let target = sandbox.spawn_for(1, &program, &[]);
    let report = sandbox.attach(&target, &[]);
    assert!(report.total("sixty") > 0.4 && report.covers(&program, "sixty"));
    assert!(report.stdout.contains("exited"), "{}", report.stdout);
}
