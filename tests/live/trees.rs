//! Workers, forks and `exec` are followed.

use nix::sys::signal::Signal;
use sampcov::process::{self, Schedule};

use crate::support::{Attached, Build, Running, SAMPCOV, Sandbox, ptrace_works, wait_until};

fn check_family(backend: &str) {
    let (family, split) = (Build::new("family.c").finish(), Build::new("split.c").finish());
    let sandbox = Sandbox::unprivileged();
    let command = sandbox.install(&split.path, "split");
    let mut target = sandbox.spawn(&family, &[command.to_str().unwrap()]);
    let attached = Attached::to(&sandbox, &target, &["--backend", backend]);
    target.send_line("grow");
    assert_eq!(target.read_line(), "ready");
    wait_until("the four workers have worked", || {
        let times = process::tree([target.pid()]).into_iter().filter_map(Schedule::read);
        times.filter(|schedule| schedule.ran > 300_000_000).count() == 4
    });
    target.signal(Signal::SIGKILL);

    let report = attached.finish();
    for function in ["first_worker", "later_worker", "later_thread", "sixty"] {
        assert!(report.total(function) > 0.03, "{function}: {}", report.json["hotspots"]);
    }
    assert!(report.covers(&family, "first") && report.covers(&family, "later"));
    assert!(report.covers(&split, "sixty") && !report.covers(&split, "dead"));
    let is_family =
        |module: &&serde_json::Value| module["path"].as_str().unwrap().ends_with("/family");
    assert_eq!(report.list("modules").filter(is_family).count(), 1);
}

#[test]
fn perf_follows_a_family_to_its_end() {
    check_family("perf");
}

#[test]
fn ptrace_follows_a_family_to_its_end() {
    if ptrace_works() {
        check_family("ptrace");
    }
}

#[test]
fn sampcov_leaves_itself_out_of_its_parents_tree() {
    let sandbox = Sandbox::new();
    let script = r#""$0" attach $$ -d 500ms -o out.sampcov --export json=out.json 2>log; exit $?"#;
    let mut shell = Running::start(sandbox.command("sh").args(["-c", script, SAMPCOV]));
    assert!(shell.wait().success());
    let json: serde_json::Value = serde_json::from_str(&sandbox.read("out.json")).unwrap();
    assert_eq!(json["samples"], 0, "only sampcov ran, and yet: {}", json["threads"]);
}
