//! The budget holds for threads that any timer slows down, and while sampcov is stopped.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sampcov::os::process::{self, Schedule, Task};

use crate::support::{Attached, Build, Sandbox, wait_until};

/// No machine switches threads so fast that a timer adds only a thousandth.
#[test]
fn threads_that_switch_too_often_are_sampled_part_of_the_time() {
    let (program, sandbox) = (Build::new("volley.c").finish(), Sandbox::new());
    let target = sandbox.spawn(&program, &[]);
    let attached = Attached::to(&sandbox, &target, &["--budget", "0.1%", "--no-probes"]);
    wait_until("the timers are closed", || attached.perf_events() == attached.rings());
    let findings = attached.interrupt().findings();
    assert!(
        findings.contains("switch or fork") && findings.contains("budget of 0.1%"),
        "{findings}"
    );
}

fn watchdog_of(attached: &Attached) -> Task {
    let is_watchdog = |task: &Task| process::name(task.pid) == "probe-watchdog";
    process::tree([attached.sampcov.pid()]).into_iter().find(is_watchdog).unwrap()
}

#[test]
fn a_stopped_sampcov_has_no_probe_on_the_target_until_it_goes_on() {
    let (program, sandbox) = (Build::new("orders.c").finish(), Sandbox::new());
    let mut target = sandbox.spawn(&program, &[]);
    let attached = Attached::to(&sandbox, &target, &["--watch=refund", "--watch=cancel"]);
    attached.wait_for_probes(4);

    attached.sampcov.signal(Signal::SIGSTOP);
    // The watchdog wakes at a deadline that was pushed back, then at the last one, and then again.
    let wake_ups = || Schedule::read(watchdog_of(&attached)).unwrap().turns;
    let before = wake_ups();
    wait_until("the watchdog has tripped", || wake_ups() > before + 5);
    target.send_line("refund");
    assert_eq!(target.read_line(), "done");

    attached.sampcov.signal(Signal::SIGCONT);
    wait_until("the watch is back", || {
        target.send_line("cancel");
        target.read_line() == "done" && sandbox.read("log").contains("cancel ran")
    });
    let report = attached.interrupt();
    let refund = &report.json["watches"][0];
    assert!(refund["hit"].is_null() && refund["addresses"] == 1, "{refund}");
    assert!(refund["problem"].as_str().unwrap().contains("while sampcov was stopped"), "{refund}");
}

#[test]
fn without_the_watchdog_the_probes_come_off_and_the_user_is_told() {
    let (program, sandbox) = (Build::new("orders.c").finish(), Sandbox::new());
    let target = sandbox.spawn(&program, &[]);
    let attached = Attached::to(&sandbox, &target, &["--watch=refund"]);
    attached.wait_for_probes(4);
    let with_probes = attached.rings();
    kill(Pid::from_raw(watchdog_of(&attached).pid), Signal::SIGKILL).unwrap();
    wait_until("the probes are off", || attached.rings() == with_probes - 4);
    let report = attached.interrupt();
    assert!(report.findings().contains("was stopped or killed"), "{}", report.findings());
}
