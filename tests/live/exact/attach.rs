use super::{Line, library, line, uprobes_work};
use crate::support::{
    Attached, Build, Outcome, Running, SAMPCOV, Sandbox, uprobe_links, wait_until,
};

/// Sends a line to `sprawl.c`, and returns whether its code is as in its file.
fn tell(target: &mut Running, line: &str) -> bool {
    target.send_line(line);
    target.read_line().ends_with("intact")
}

#[test]
fn code_that_runs_once_is_found_also_in_later_forks_and_libraries() {
    if !uprobes_work() {
        return;
    }
    let (sandbox, program, library) = (Sandbox::new(), Build::new("sprawl.c").finish(), library());
    let mut target = sandbox.spawn(&program, &[]);
    let attached = Attached::to(&sandbox, &target, &["--exact", "--watch=in_child"]);
    let load = format!("load {}", library.path.display());
    for (count, then) in [(1, &["rare", "fork"][..]), (2, &["poke", &load]), (3, &["call"])] {
        wait_until("the code is armed", || uprobe_links(&attached.sampcov) >= count);
        then.iter().for_each(|line| assert!(!tell(&mut target, line)));
    }
    let report = attached.interrupt();
    assert!(tell(&mut target, ""));
    let lines = ["rare", "in_child", "dead"].map(|marker| line(&report, &program, marker));
    assert_eq!(lines, [Line::Covered, Line::Covered, Line::NotRun], "{}", report.stderr);
    let lines = ["second_load", "library_dead"].map(|marker| line(&report, &library, marker));
    assert_eq!(lines, [Line::Covered, Line::NotRun], "{}", report.stderr);
    assert!(report.module("sprawl")["not_run_since"].is_string());
    assert_eq!(report.json["watches"][0]["hit"]["stack"][0]["function"], "in_child");
    let list = sandbox.sampcov(&["report", "out.sampcov", "-f", "unused"]).success().stdout;
    assert!(list.contains("sprawl had to be armed again") && list.contains("dlopen"), "{list}");
}

#[test]
fn without_bpf_it_refuses_and_plants_nothing() {
    let (sandbox, program) = (Sandbox::unprivileged(), Build::new("sprawl.c").finish());
    let mut target = sandbox.spawn(&program, &[]);
    let outcome = Outcome::of(sandbox.command(SAMPCOV).args([
        "attach",
        "--exact",
        &target.pid().to_string(),
    ]));
    assert_eq!(outcome.status.code(), Some(1));
    assert!(outcome.stderr.contains("sampcov run --exact"), "{}", outcome.stderr);
    assert!(tell(&mut target, ""));
    let doctor = sandbox.sampcov(&["doctor"]).stdout;
    let verdict = |topic| doctor.lines().find(|line| line.contains(topic)).unwrap();
    assert!(verdict(" run --exact ").starts_with("ok"), "{doctor}");
    assert!(verdict(" attach --exact ").starts_with("limited"), "{doctor}");
}
