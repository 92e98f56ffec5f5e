//! A command behaves under `sampcov run` as it does without it.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sampcov::os::process;

use crate::support::{Build, Outcome, Running, SAMPCOV, Sandbox, wait_until};

const BACKENDS: [&str; 2] = ["perf", "ptrace"];

fn run_script(sandbox: &Sandbox, backend: &str, script: &str) -> Command {
    let mut command = sandbox.command(SAMPCOV);
    command.args(["run", "--backend", backend, "-o", "out.sampcov", "--", "sh", "-c", script]);
    command
}

#[test]
fn streams_and_the_exit_status_pass_through() {
    let sandbox = Sandbox::unprivileged();
    for backend in BACKENDS {
        let outcome =
            Outcome::of(&mut run_script(&sandbox, backend, "echo out; echo err >&2; exit 7"));
        assert_eq!((outcome.status.code(), outcome.stdout.as_str()), (Some(7), "out\n"));
        assert!(outcome.stderr.lines().any(|line| line == "err"), "{}", outcome.stderr);

        let outcome = Outcome::of(&mut run_script(&sandbox, backend, "kill -TERM $$"));
        assert_eq!(outcome.status.signal(), Some(libc::SIGTERM));

        let mut cat = Running::start(run_script(&sandbox, backend, "cat").stderr(Stdio::null()));
        cat.send_line("in");
        assert_eq!(cat.read_line(), "in");
        assert!(cat.wait().success());
    }
}

#[test]
fn signal_settings_limits_and_descriptors_are_the_commands_own() {
    let sandbox = Sandbox::new();
    let show = "grep -h -e SigIgn -e SigBlk -e 'open files' /proc/self/status /proc/self/limits";
    for setup in ["--default-signal", "--ignore-signal=PIPE,HUP,CHLD", "--block-signal=USR1,URG"] {
        for command in [show, "ls /proc/self/fd"] {
            let output = |wrapper: &str| {
                let script = format!("ulimit -Sn 500; exec env {setup} {wrapper} {command}");
                Outcome::of(sandbox.command("sh").args(["-c", &script, SAMPCOV])).success().stdout
            };
            assert_eq!(output(r#""$0" run -o out.sampcov --"#), output(""));
        }
    }
}

#[test]
fn a_signal_to_sampcov_reaches_the_command() {
    let sandbox = Sandbox::new();
    for backend in BACKENDS {
        let script = "trap 'exit 3' TERM; echo ready; while :; do :; done";
        let mut run = Running::ready(run_script(&sandbox, backend, script).stderr(Stdio::null()));
        run.signal(Signal::SIGTERM);
        assert_eq!(run.wait().code(), Some(3));
    }
}

#[test]
fn the_command_outlives_sampcov() {
    let sandbox = Sandbox::new();
    for backend in BACKENDS {
        let mut run =
            Running::ready(run_script(&sandbox, backend, "echo ready; cat").stderr(Stdio::null()));
        run.signal(Signal::SIGKILL);
        wait_until("sampcov is gone", || !process::is_alive(run.pid()));
        run.send_line("still here");
        assert_eq!(run.read_line(), "still here");
    }
}

#[test]
fn the_recording_ends_with_the_command_and_not_with_its_children() {
    let sandbox = Sandbox::new();
    for backend in BACKENDS {
        let script = "sleep 100 >/dev/null 2>&1 & echo $!";
        let outcome = Outcome::of(&mut run_script(&sandbox, backend, script)).success();
        let orphan = outcome.stdout.trim().parse().unwrap();
        assert!(process::is_alive(orphan));
        kill(Pid::from_raw(orphan), Signal::SIGKILL).unwrap();
    }
}

#[test]
fn the_program_behind_a_wrapper_is_what_counts() {
    let (sandbox, program) = (Sandbox::new(), Build::new("split.c").finish());
    for backend in BACKENDS {
        // The kernel kills it after 1 s of CPU time.
        let command =
            ["sh", "-c", r#"prlimit --cpu=1 "$0" 2; true"#, program.path.to_str().unwrap()];
        let report = sandbox.run(&["--backend", backend], &command);
        assert_eq!(report.stdout, "ready\n");
        assert!(report.total("sixty") > 0.3 && report.covers(&program, "sixty"));
        assert_eq!(report.lcov.0.keys().filter(|path| !path.ends_with("target.h")).count(), 1);
    }
}

#[test]
fn a_command_that_cannot_run_is_named() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("text"), "").unwrap();
    for (command, cause) in [("./missing", "No such file"), ("./text", "Permission denied")] {
        let Outcome { status, stderr, .. } = sandbox.sampcov(&["run", "--", command]);
        assert!(
            !status.success() && stderr.contains(command) && stderr.contains(cause),
            "{stderr}"
        );
    }
}
