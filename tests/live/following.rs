//! Samples and evidence stay right where sampcov's view of the machine is limited or false.

use std::fs::{self, File};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

use crate::support::{Attached, Build, Outcome, Report, Running, SAMPCOV, Sandbox, skip};

#[test]
fn a_library_that_an_unfollowed_thread_swaps_is_not_taken_for_the_one_before() {
    let library = |side| Build::new("sides.c").flags(&["-shared", "-fPIC", side]).finish().path;
    let (program, sandbox) = (Build::new("swapper.c").finish(), Sandbox::new());
    let [first, second] = [("-DSIDE=0", "first.so"), ("-DSIDE=1", "second.so")]
        .map(|(side, name)| sandbox.install(&library(side), name).to_str().unwrap().to_owned());
    let mut target = sandbox.spawn(&program, &[&first, &second, "300"]);
    let mut command = sandbox.command("prlimit");
    command.args(["--nofile=400", SAMPCOV]);
    let attached = Attached::through(&sandbox, command, &target, &[]);
    target.run_for(300);
    target.send_line("swap");
    assert_eq!(target.read_line(), "done");
    target.run_for(500);

    let report = attached.interrupt();
    assert!(
        report.covers(&program, "common") && report.total("right") > 0.1,
        "{}",
        report.findings()
    );
    let in_first =
        |function: &&serde_json::Value| function["module"].as_str().unwrap().ends_with("first.so");
    let right = report.list("functions").filter(in_first).find(|it| it["name"] == "right");
    assert!(right.is_none_or(|function| function["status"] == "not_seen"), "{right:?}");
    assert!(report.findings().contains("prove nothing"), "{}", report.findings());
}

#[test]
fn a_lack_of_descriptors_is_not_taken_for_the_end_of_the_target() {
    let (program, sandbox) = (Build::new("percent.c").finish(), Sandbox::new());
    let target = sandbox.spawn(&program, &[]);
    let mut attached = Attached::to(&sandbox, &target, &[]);
    let pid = attached.sampcov.pid().to_string();
    let set_limit = |limit: u32| {
        let limit = format!("--nofile={limit}:");
        Outcome::of(sandbox.command("prlimit").args(["--pid", &pid, &limit])).success();
    };
    set_limit(3);
    // Threads are looked for once a second.
    target.run_for(2500);
    attached.wait_for_turns("capture", 5);
    set_limit(1024);
    target.run_for(300);
    assert!(attached.sampcov.is_alive());
    let report = attached.interrupt();
    assert!(report.covers(&program, "common") && report.count("samples") > 500);
}

/// Records a second of `split.c` with a sampcov that a script in new namespaces starts.
fn attach_inside(
    sandbox: &Sandbox,
    namespaces: &[&str],
    script: &str,
    target: &Running,
) -> Option<Report> {
    let inside = |script: &str| {
        let mut command = sandbox.command("unshare");
        command.args(namespaces).args(["sh", "-ec", &format!("{script} \"$@\""), "sh"]);
        command
    };
    if !Outcome::of(inside(script).arg("true")).status.success() {
        skip("this user may not make the namespaces");
        return None;
    }
    let mut command = inside(script);
    command.args([SAMPCOV, "attach", &target.pid().to_string()]).args(Report::OPTIONS);
    Some(Report::read(sandbox, Outcome::of(&mut command).success()))
}

#[test]
fn a_proc_of_another_pid_namespace_is_refused() {
    let sandbox = Sandbox::new();
    // The outer namespace holds only this test's processes, and the inner one keeps its `/proc`.
    let inside = |command: &[&str]| {
        let outer = ["--map-root-user", "--pid", "--kill-child", "--mount-proc"];
        let inner = ["unshare", "--pid", "--kill-child"];
        Outcome::of(sandbox.command("unshare").args(outer).args(inner).args(command))
    };
    if !inside(&["true"]).status.success() {
        return skip("this user may not create a pid namespace");
    }
    let run = inside(&[SAMPCOV, "run", "--", "true"]);
    assert!(run.status.code() == Some(125) && run.stderr.contains("--mount-proc"), "{run:?}");
    let doctor = inside(&[SAMPCOV, "doctor"]);
    assert!(
        doctor.status.code() == Some(1) && doctor.stdout.contains("--mount-proc"),
        "{doctor:?}"
    );
}

#[test]
fn a_time_namespace_changes_nothing() {
    let program = Build::new("split.c").finish();
    for offset in ["--monotonic=3600", "--monotonic=-5"] {
        let sandbox = Sandbox::new();
        let target = sandbox.spawn_for(1, &program, &[]);
        let Some(report) = attach_inside(&sandbox, &["--time", offset], "exec", &target) else {
            return;
        };
        assert!(
            report.total("sixty") > 0.4 && report.covers(&program, "sixty"),
            "{}",
            report.stdout
        );
    }
}

#[test]
fn a_thread_on_a_cpu_that_is_not_listed_as_online_is_sampled() {
    let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
    let cpus = Vec::from_iter((0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu).unwrap()));
    let [listed, .., hidden] = cpus[..] else { return skip("there is only one CPU") };
    let (program, sandbox) = (Build::new("split.c").finish(), Sandbox::new());
    let mut command = sandbox.command("taskset");
    let target = Running::ready(
        command.args(["-c", &hidden.to_string(), "prlimit", "--cpu=1"]).arg(&program.path),
    );
    fs::write(sandbox.path("online"), format!("{listed}\n")).unwrap();
    let script =
        format!("mount --bind online /sys/devices/system/cpu/online; exec taskset -c {listed}");
    let Some(report) = attach_inside(&sandbox, &["--mount"], &script, &target) else { return };
    assert!(report.total("sixty") > 0.4 && report.covers(&program, "sixty"), "{}", report.stdout);
}

#[test]
fn the_end_of_a_recording_does_not_wait_for_a_huge_binary() {
    let (program, sandbox) = (Build::new("huge.c").finish(), Sandbox::new());
    let outcome = sandbox
        .sampcov(&["run", "-o", "out.sampcov", "--", program.path.to_str().unwrap()])
        .success();
    assert!(outcome.stderr.contains("still being analysed"), "{}", outcome.stderr);
    assert!(File::open(sandbox.path("out.sampcov")).unwrap().metadata().unwrap().len() > 0);
}
