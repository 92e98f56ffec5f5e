//! Workers, forks and `exec` are followed.

use nix::sys::signal::Signal;
use sampcov::os::process::{self, Schedule};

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
fn threads_carry_on_after_the_main_one_and_may_call_exec() {
    let (heir, split) = (Build::new("heir.c").finish(), Build::new("split.c").finish());
    for backend in ["perf", "ptrace"].into_iter().filter(|&it| it == "perf" || ptrace_works()) {
        let sandbox = Sandbox::new();
        let mut target = sandbox.spawn(&heir, &[split.path.to_str().unwrap()]);
        let attached = Attached::to(&sandbox, &target, &["--backend", backend]);
        let pid = target.pid();
        let ran = || process::threads(pid).filter_map(Schedule::read).map(|it| it.ran).sum::<u64>();
        let work = || {
            let before = ran();
            wait_until("it has worked", || ran() > before + 200_000_000);
        };
        work();
        target.send_line("exec");
        assert_eq!(target.read_line(), "ready");
        work();
        target.signal(Signal::SIGKILL);
        let report = attached.finish();
        assert!(report.total("carry_on") > 0.1 && report.total("sixty") > 0.1, "{backend}");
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
