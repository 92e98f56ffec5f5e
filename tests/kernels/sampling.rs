//! Timers and probes work on these kernels, with many CPUs.

use std::fs;
use std::process::Command;

use nix::sys::signal::Signal;
use sampcov::os::process::{Schedule, Task};

use crate::guest::{CPUS, set_sysctl};
use crate::support::{Attached, Build, Outcome, Sandbox, wait_until};

const LAST_CPU: u32 = CPUS - 1;

/// Attaches to a stopped target, calls `once_attached`, and then lets it work on the last CPU alone.
fn check_samples_from_the_last_cpu(once_attached: impl FnOnce()) {
    set_sysctl("perf_event_paranoid", 2);
    let (sandbox, program) = (Sandbox::unprivileged(), Build::new("split.c").finish());
    let target = sandbox.spawn(&program, &[]);
    target.signal(Signal::SIGSTOP);
    let attached = Attached::to(&sandbox, &target, &["--backend", "perf", "--no-probes"]);
    once_attached();

    let arguments = ["--pid", "--cpu-list", &LAST_CPU.to_string(), &target.pid().to_string()];
    Outcome::of(Command::new("taskset").args(arguments)).success();
    let ran = || Schedule::read(Task::main(target.pid())).unwrap().ran;
    let goal = ran() + 3_000_000_000;
    target.signal(Signal::SIGCONT);
    wait_until("the target has worked", || ran() > goal);
    target.signal(Signal::SIGSTOP);

    // A guest counts the time that QEMU waits for a processor as used, so shares mean little here.
    let report = attached.interrupt();
    assert!(report.share_under(&["work", "sixty"]) > 0.0, "{}", report.stderr);
    assert!(report.covers(&program, "sixty") && !report.covers(&program, "dead"));
}

pub fn an_ordinary_user_gets_samples_from_the_last_cpu() {
    check_samples_from_the_last_cpu(|| ());
}

pub fn a_probe_catches_code_that_takes_no_time() {
    set_sysctl("perf_event_paranoid", 2);
    let (sandbox, program) = (Sandbox::unprivileged(), Build::new("orders.c").finish());
    let mut target = sandbox.spawn(&program, &[]);
    let attached = Attached::to(&sandbox, &target, &["--watch", "refund"]);
    wait_until("the watch is hit", || {
        target.send_line("refund");
        assert_eq!(target.read_line(), "done");
        sandbox.read("log").contains("refund ran after")
    });
    let report = attached.interrupt();
    assert!(report.covers(&program, "refund") && !report.covers(&program, "before-fault"));
}

pub fn a_cpu_that_comes_online_is_sampled() {
    let switch = format!("/sys/devices/system/cpu/cpu{LAST_CPU}/online");
    fs::write(&switch, "0").unwrap();
    check_samples_from_the_last_cpu(|| fs::write(&switch, "1").unwrap());
}
