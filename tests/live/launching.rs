//! A command behaves under `sampcov run` as it does without it.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use sampcov::os::process;

use crate::support::{Build, Outcome, Pty, Running, SAMPCOV, Sandbox, skip, wait_until};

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
fn a_closed_stream_stays_closed() {
    let script = r#""$0" run -o out.sampcov -- sh -c 'test -e /proc/$$/fd/1 || exit 7' >&-"#;
    let outcome = Outcome::of(Sandbox::new().command("sh").args(["-c", script, SAMPCOV]));
    assert_eq!(outcome.status.code(), Some(7), "{}", outcome.stderr);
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

/// `signals.c` under a sampcov that leads a process group, and the pid of the former.
fn run_signal_printer(sandbox: &Sandbox, backend: &str) -> (Running, i32) {
    let mut command = sandbox.command(SAMPCOV);
    command.process_group(0).args(["run", "--backend", backend, "-o", "/dev/null", "--"]);
    command.arg(Build::new("signals.c").finish().path).stderr(Stdio::null());
    let run = Running::start(&mut command);
    let pid = run.read_line().strip_prefix("ready ").unwrap().parse().unwrap();
    (run, pid)
}

fn is_stopped(pid: i32) -> bool {
    process::status_field(pid, "State").is_some_and(|state| state.starts_with('T'))
}

#[test]
fn a_signal_arrives_once_whether_it_is_sent_to_the_group_or_to_sampcov() {
    let sandbox = Sandbox::new();
    for backend in BACKENDS {
        let (mut run, _) = run_signal_printer(&sandbox, backend);
        let send = |signal: i32, target: i32| {
            let script = format!("kill -n {signal} -- {target}");
            Outcome::of(sandbox.command("bash").args(["-c", &script])).success();
            assert_eq!(run.read_line().parse(), Ok(signal), "{backend}: {script}");
        };
        for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGUSR1, libc::SIGRTMIN()] {
            for target in [-run.pid(), run.pid()] {
                send(signal, target);
                // Signals are passed on in order, so a second copy would come before this one.
                send(libc::SIGRTMAX(), run.pid());
            }
        }
        assert!(run.wait().success());
    }
}

#[test]
fn sampcov_is_stopped_for_as_long_as_the_command_is() {
    let sandbox = Sandbox::new();
    for backend in BACKENDS {
        let (mut run, command) = run_signal_printer(&sandbox, backend);
        let sampcov = run.pid();
        for continued in [-sampcov, sampcov, command] {
            run.send_line("stop");
            wait_until("both have stopped", || is_stopped(sampcov) && is_stopped(command));
            kill(Pid::from_raw(continued), Signal::SIGCONT).unwrap();
            assert_eq!(run.read_line(), "continued");
            wait_until("sampcov goes on", || !is_stopped(sampcov));
        }
        run.send_line("stop");
        wait_until("sampcov has stopped", || is_stopped(sampcov));
        kill(Pid::from_raw(command), Signal::SIGKILL).unwrap();
        assert_eq!(run.wait().signal(), Some(libc::SIGKILL));
        assert!(killpg(Pid::from_raw(sampcov), None).is_err(), "a helper process was left");
    }
}

#[test]
fn ctrl_z_right_after_fg_stops_both_again() {
    let sandbox = Sandbox::new();
    let (mut run, command) = run_signal_printer(&sandbox, "perf");
    let (sampcov, group) = (run.pid(), Pid::from_raw(run.pid()));
    let both_stop =
        || wait_until("both have stopped", || is_stopped(sampcov) && is_stopped(command));
    run.send_line("stop");
    both_stop();
    for _ in 0..20 {
        killpg(group, Signal::SIGCONT).unwrap();
        killpg(group, Signal::SIGTSTP).unwrap();
        both_stop();
    }
    killpg(group, Signal::SIGCONT).unwrap();
    assert_eq!(run.read_line(), "continued");
    wait_until("sampcov goes on", || !is_stopped(sampcov));
}

#[test]
fn a_shell_gets_its_terminal_back_from_a_stopped_command() {
    let (sandbox, program) = (Sandbox::new(), Build::new("signals.c").finish());
    let mut shell = sandbox.command("env");
    shell.args(["HISTFILE=", "bash", "--norc", "-i"]);
    let mut terminal = Pty::start(&shell, (200, 50));
    terminal.press(&format!("'{SAMPCOV}' run -o /dev/null -- '{}'\n", program.path.display()));
    terminal.wait_for("ready");
    let wait_for_count = |terminal: &mut Pty, text: &str, count: usize| {
        terminal.wait_until(text, |screen| screen.contents().matches(text).count() == count);
    };
    terminal.press("\n");
    wait_for_count(&mut terminal, "Stopped", 1);
    terminal.press("fg\n");
    terminal.wait_for("continued");
    terminal.press("\x1a");
    wait_for_count(&mut terminal, "Stopped", 2);
    terminal.press("echo status $?; kill -KILL %1\n");
    terminal.wait_for(&format!("status {}", 128 + libc::SIGTSTP));
}

#[test]
fn as_the_first_process_of_a_container_sampcov_reaps_orphans_and_gives_the_status() {
    let sandbox = Sandbox::new();
    let in_container = |command: &[&str]| {
        let namespaces = ["--map-root-user", "--pid", "--kill-child", "--mount-proc"];
        Outcome::of(sandbox.command("unshare").args(namespaces).args(command))
    };
    if !in_container(&["true"]).status.success() {
        return skip("this user may not create a pid namespace");
    }
    // An orphan's directory stays for as long as it is a zombie.
    let script = "orphan=$(sleep 100 >/dev/null & echo $!); kill $orphan
        timeout 60 sh -c \"while [ -d /proc/$orphan ]; do sleep 0.01; done\" && kill -TERM $$";
    for backend in BACKENDS {
        let run = [SAMPCOV, "run", "--backend", backend, "-o", "/dev/null", "--"];
        let outcome = in_container(&[&run[..], &["sh", "-c", script]].concat());
        assert_eq!(outcome.status.code(), Some(128 + libc::SIGTERM), "{outcome:?}");
    }
}
