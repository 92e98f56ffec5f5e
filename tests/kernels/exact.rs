//! `--exact` on these kernels.

use nix::sys::signal::Signal;

use crate::guest::set_sysctl;
use crate::support::{Attached, Build, Sandbox, uprobe_links, wait_until};

pub fn an_ordinary_user_can_trace_a_command_under_yama() {
    set_sysctl("perf_event_paranoid", 3);
    set_sysctl("yama/ptrace_scope", 1);
    let (sandbox, program) = (Sandbox::unprivileged(), Build::new("once.c").finish());
    let path = sandbox.install(&program.path, "once");
    let report = sandbox.run(&["--exact"], &[path.to_str().unwrap(), "all"]);
    for marker in ["in_thread", "in_fork", "executed", "in_handler", "end"] {
        assert!(report.covers(&program, marker), "@{marker}\n{}", report.stderr);
    }
    let unused = report.list("functions").find(|function| function["name"] == "unused");
    assert_eq!(unused.unwrap()["not_run"], true);
}

pub fn uprobes_find_code_that_runs_once() {
    let (sandbox, program) = (Sandbox::new(), Build::new("sprawl.c").finish());
    let mut target = sandbox.spawn(&program, &[]);
    // An emulated kernel is slow to plant traps, above all in a process that is busy.
    target.signal(Signal::SIGSTOP);
    let options = ["--exact", "--function=rare", "--function=step1000", "--function=unused"];
    let attached = Attached::to(&sandbox, &target, &options);
    wait_until("the code is armed", || uprobe_links(&attached.sampcov) > 0);
    target.signal(Signal::SIGCONT);
    // If the guest gets little CPU time, the watchdog may remove the traps for a while.
    let mut first_passes = None;
    wait_until("both kinds of thread have run among traps", || {
        target.send_line("rare");
        let answer = target.read_line();
        let passes = answer.strip_suffix(" changed").map(|count| count.parse::<u64>().unwrap());
        passes.is_some_and(|passes| passes > *first_passes.get_or_insert(passes) + 100)
    });
    let report = attached.interrupt();
    // That function runs on other threads than the main one.
    let covered = |name: &str| report.lcov.file(&program).functions[name];
    assert!(covered("rare") && covered("step1000") && !covered("unused"), "{}", report.stderr);
    target.send_line("");
    assert!(target.read_line().ends_with("intact"));
}

pub fn attach_names_the_kernel_that_it_needs() {
    let sandbox = Sandbox::new();
    let target = sandbox.spawn(&Build::new("sprawl.c").finish(), &[]);
    let outcome = sandbox.sampcov(&["attach", "--exact", &target.pid().to_string()]);
    assert_eq!(outcome.status.code(), Some(1));
    assert!(
        outcome.stderr.contains("Linux 6.10") && outcome.stderr.contains("run --exact"),
        "{outcome:?}"
    );
}
