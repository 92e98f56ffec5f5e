//! A command that lives for a millisecond has its watches from the first instruction.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use nix::sys::signal::Signal;
use nix::unistd::geteuid;
use sampcov::os::process;

use crate::support::{Build, Outcome, Running, SAMPCOV, Sandbox, skip, wait_until};

#[test]
fn watches_catch_the_only_call_in_a_program_and_in_its_library() {
    let library = Build::new("instant.c").flags(&["-DLIBRARY", "-shared", "-fPIC"]).finish();
    let linked = ["-Wl,--no-as-needed", library.path.to_str().unwrap()];
    for (flags, watches) in
        [(&linked[..], &["--watch=own", "--watch=borrowed"][..]), (&["-static"], &["--watch=own"])]
    {
        let program = Build::new("instant.c").flags(flags).finish();
        let report = Sandbox::new().run(watches, &[program.path.to_str().unwrap()]);
        let hits = report.list("watches").filter(|watch| watch["hit"]["thread"] == "instant");
        assert_eq!(hits.count(), watches.len(), "{}", report.stderr);
        assert!(report.stdout.starts_with("TracerPid:\t0\n"), "{}", report.stdout);
        let opening = report.json["caveats"][0].as_str().unwrap();
        assert!(opening.contains("too short to sample") && opening.contains("--exact"));
    }
}

#[test]
fn a_set_user_id_command_keeps_its_privileges() {
    if !geteuid().is_root() {
        return skip("only root can make a program that runs as another user");
    }
    let sandbox = Sandbox::unprivileged();
    let copy = sandbox.install(&Build::new("instant.c").finish().path, "privileged");
    fs::set_permissions(&copy, Permissions::from_mode(0o4755)).unwrap();
    let alone = Outcome::of(&mut sandbox.command(&copy)).success().stdout;
    if !alone.ends_with("user 0\n") {
        return skip("the set-user-ID bit has no effect here");
    }
    assert_eq!(sandbox.sampcov(&["run", "--", "./privileged"]).stdout, alone);
}

#[test]
fn a_held_command_goes_on_if_sampcov_is_stopped_or_killed() {
    // It is held for as long as it is analysed, which takes seconds.
    let program = Build::new("huge.c").finish();
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(SAMPCOV);
        command.args(["run", "--watch=main", "--"]).arg(&program.path).stderr(Stdio::null());
        let sampcov = Running::start(&mut command);
        let children = format!("/proc/{0}/task/{0}/children", sampcov.pid());
        let mut held = None;
        wait_until("the command is held", || {
            let children = fs::read_to_string(&children).unwrap();
            let mut pids = children.split_whitespace().map(|pid| pid.parse().unwrap());
            held = pids.find(|&pid| process::name(pid) == "huge");
            held.is_some()
        });
        sampcov.signal(signal);
        wait_until("the command has run to its end", || !process::is_alive(held.unwrap()));
    }
}

#[test]
fn a_watch_that_was_not_hit_can_fail_a_script() {
    let program = Build::new("instant.c").finish();
    let sandbox = Sandbox::new();
    for (watch, status) in [("--watch=own", 0), ("--watch=spare", 3)] {
        let path = program.path.to_str().unwrap();
        let run = sandbox.sampcov(&["run", "-o", "out.sampcov", watch, "--fail-unhit", "--", path]);
        assert_eq!(run.status.code(), Some(status), "{}", run.stderr);
        let report = sandbox.sampcov(&["report", "out.sampcov", "--fail-unhit"]);
        assert_eq!(report.status.code(), Some(status), "{}", report.stderr);
    }
}
