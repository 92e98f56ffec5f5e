//! `--push`, against a stand-in for the server.

use std::fs;

use sampcov::recording::Recording;

use super::stand_in::StandIn;
use super::{attach, interrupt};
use crate::support::{Build, Outcome, Running, SAMPCOV, Sandbox, wait_until};

const TOKEN: &str = "glc_4f9a1c";
const TENANT: &str = "team-blue";

/// Returns the target and sampcov.
fn push_to(server: &StandIn, sandbox: &Sandbox) -> (Running, Running) {
    let target = sandbox.spawn(&Build::new("split.c").finish(), &[]);
    fs::write(sandbox.path("token"), format!("{TOKEN}\n")).unwrap();
    let mut command = sandbox.command(SAMPCOV);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.env("SAMPCOV_PUSH_TOKEN_FILE", "token").env("SAMPCOV_PUSH_TENANT", TENANT);
    let options = "--rotate 1s -o day.sampcov --label region=eu";
    let arguments = format!("{} {options} --push {}", target.pid(), server.url);
    (target, attach(sandbox, command, &arguments))
}

#[test]
fn a_period_arrives_whole_after_a_failure() {
    let (server, sandbox) = (StandIn::start(&[503, 200]), Sandbox::new());
    let (_target, sampcov) = push_to(&server, &sandbox);
    let (refused, push) = (server.next(), server.next());
    assert!(interrupt(&sandbox, sampcov).success().stderr.contains("pushed "));
    assert_eq!(refused.profile, push.profile);
    assert_eq!(push.headers["authorization"], format!("Bearer {TOKEN}"));
    assert_eq!(push.headers["x-scope-orgid"], TENANT);
    let labels = ["__name__", "service_name", "region"].map(|name| &push.labels[name]);
    assert_eq!(labels, ["process_cpu", "split", "eu"]);

    fs::write(sandbox.path("pushed.pb.gz"), push.profile).unwrap();
    let arguments = ["tool", "pprof", "-top", "-sample_index=samples", "pushed.pb.gz"];
    let top = Outcome::of(sandbox.command("go").args(arguments)).success().stdout;
    let recording = Recording::open(&sandbox.path("day.sampcov")).unwrap();
    let samples: u64 = recording.runs[0].samples.values().map(|weight| weight.samples).sum();
    assert!(top.contains(&format!("of {samples} total")) && top.contains("sixty"), "{top}");
}

#[test]
fn refused_profiles_are_counted_and_no_credential_is_kept() {
    let (server, sandbox) = (StandIn::start(&[401]), Sandbox::new());
    let (_target, sampcov) = push_to(&server, &sandbox);
    let mut notices = String::new();
    let mut periods = (2..).map(|number| sandbox.path(format!("day.{number}.sampcov")));
    while !notices.contains("--push dropped") {
        let path = periods.next().unwrap();
        wait_until("a period is written", || path.exists());
        notices = format!("{:?}", Recording::open(&path).unwrap().runs[0].health.notices);
    }
    let outcome = interrupt(&sandbox, sampcov);
    assert_eq!(outcome.status.code(), Some(1));
    for text in [notices, outcome.stderr] {
        assert!(text.contains("--push dropped") && text.contains("Bearer ***"), "{text}");
        assert!(!text.contains(TOKEN) && !text.contains(TENANT), "{text}");
    }
}
