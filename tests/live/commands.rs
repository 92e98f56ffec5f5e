//! The command line as people use it: where output goes, what ends a command, and bad input.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use nix::sys::signal::Signal;

use crate::support::{Build, Outcome, Running, SAMPCOV, Sandbox};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/v1.sampcov");

/// Starts `sampcov attach`, with its messages for output, and waits until it records.
pub fn attach(sandbox: &Sandbox, target: &Running, options: &str) -> Running {
    // The tests themselves may run under `nohup`, which sampcov would honour.
    let script = format!("exec env --default-signal \"$0\" attach {} {options} 2>&1", target.pid());
    let running = Running::start(sandbox.command("sh").args(["-c", &script, SAMPCOV]));
    let line = running.read_line();
    assert!(line.starts_with("sampcov: recording"), "{line}");
    running
}

pub fn files(sandbox: &Sandbox) -> Vec<String> {
    let entries = fs::read_dir(sandbox.path(".")).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[track_caller]
fn refused(outcome: Outcome, status: i32, cause: &str) {
    assert_eq!(outcome.status.code(), Some(status), "{outcome:?}");
    assert!(outcome.stderr.contains(cause) && outcome.stdout.is_empty(), "{outcome:?}");
}

#[test]
fn each_signal_ends_an_attach_with_a_new_recording() {
    let sandbox = Sandbox::new();
    let mut target = sandbox.spawn(&Build::new("demo.c").finish(), &[]);
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let before = files(&sandbox);
        let mut sampcov = attach(&sandbox, &target, "");
        sampcov.signal(signal);
        let saved = |line: String| Some(line.split_once("saved the recording in ")?.1.to_owned());
        let name = std::iter::repeat_with(|| sampcov.read_line()).find_map(saved).unwrap();
        assert!(sampcov.wait().success() && target.is_alive());
        assert!(!before.contains(&name) && files(&sandbox).len() == before.len() + 1);
        sandbox.sampcov(&["report", &name]).success();
    }
}

#[test]
fn a_refused_attach_leaves_every_file_as_it_was() {
    let sandbox = Sandbox::new();
    let target = sandbox.spawn(&Build::new("demo.c").finish(), &[]);
    let pid = target.pid().to_string();
    fs::write(sandbox.path("old"), "kept").unwrap();
    for (options, status, cause) in [
        (&["-o", "missing/a"][..], 1, "cannot write missing/a"),
        (&["--export", "json=missing/a"], 1, "cannot write missing/a"),
        (&["-o", "old", "--export", "json=./old"], 1, "is the recording"),
        (&["--export", "json=a", "--export", "csv=./a"], 1, "two reports"),
        (&["-o", "old", "--module", "absent"], 1, "matches no loaded module"),
        (&["-o", "old", "--include", "*.rs"], 1, "demo.c"),
        (&["-o", "old", "--function", "absent"], 1, "matches no function"),
        (&["--patch", "old"], 1, "unified diff"),
        (&["--export", "xls=a"], 2, "lcov"),
        (&["-F", "0"], 2, "--frequency"),
    ] {
        // Without a duration, an attach that is not refused never ends.
        refused(sandbox.sampcov(&[&["attach", &pid], options].concat()), status, cause);
    }
    refused(sandbox.sampcov(&["attach", "2147483000", "-o", "old"]), 1, "no such process");
    assert_eq!((files(&sandbox), sandbox.read("old")), (vec!["old".into()], "kept".into()));
}

#[test]
fn run_passes_streams_signals_and_status_through() {
    let sandbox = Sandbox::new();
    let run =
        |command: &[&str]| sandbox.sampcov(&[&["run", "-o", "/dev/null", "--"], command].concat());
    let outcome = run(&["sh", "-c", "echo out; echo err >&2; exit 7"]);
    assert_eq!((outcome.status.code(), outcome.stdout.as_str()), (Some(7), "out\n"));
    assert!(outcome.stderr.starts_with("err\n"), "{outcome:?}");
    assert_eq!(run(&["sh", "-c", "kill -USR2 $$"]).status.signal(), Some(Signal::SIGUSR2 as i32));
    refused(run(&["./absent"]), 127, "absent");
    refused(run(&["/dev/null"]), 126, "/dev/null");
    assert!(files(&sandbox).is_empty());

    let script = "trap 'exit 9' TERM; echo ready; while :; do sleep 0.01; done";
    let mut command = sandbox.command(SAMPCOV);
    command.args(["run", "-o", "a.sampcov", "--", "sh", "-c", script]).stderr(Stdio::null());
    let mut sampcov = Running::ready(&mut command);
    sampcov.signal(Signal::SIGTERM);
    assert_eq!(sampcov.wait().code(), Some(9));
    sandbox.sampcov(&["report", "a.sampcov"]).success();
}

#[test]
fn a_report_goes_where_it_is_told_and_never_over_its_recording() {
    let sandbox = Sandbox::new();
    fs::copy(SAMPLE, sandbox.path("a.sampcov")).unwrap();
    std::os::unix::fs::symlink("a.sampcov", sandbox.path("link")).unwrap();
    let report = |options: &[&str]| sandbox.sampcov(&[&["report", "a.sampcov"], options].concat());
    assert_eq!(report(&["-o", "cov.info", "--relative-to", "/src/demo"]).success().stdout, "");
    assert!(sandbox.read("cov.info").contains("SF:http/parse.c\n"));
    assert!(report(&["-f", "json", "-o", "/dev/stdout"]).success().stdout.starts_with('{'));
    refused(report(&["-o", "link"]), 1, "is the recording");
    refused(report(&["-o", "/dev/full"]), 1, "No space left");
    assert_eq!(fs::read(sandbox.path("a.sampcov")).unwrap(), fs::read(SAMPLE).unwrap());
}

#[test]
fn fail_under_has_a_status_of_its_own() {
    let sandbox = Sandbox::new();
    let report =
        |options: &[&str]| sandbox.sampcov(&[&["report", SAMPLE, "-o", "a.txt"], options].concat());
    refused(report(&["--fail-under", "62.6"]), 3, "10 of 16 lines");
    assert!(sandbox.read("a.txt").contains("checksum"));
    report(&["--fail-under", "62.5%"]).success();
    refused(report(&["--fail-under", "1", "--function", "usage"]), 3, "0 of 2 lines");
}

#[test]
fn a_file_that_is_no_good_recording_is_refused_by_every_command() {
    let sandbox = Sandbox::new();
    let good = fs::read(SAMPLE).unwrap();
    fs::write(sandbox.path("text"), "hello").unwrap();
    fs::write(sandbox.path("cut"), &good[..good.len() / 2]).unwrap();
    fs::write(sandbox.path("newer"), b"SAMPCOV\0\x63\0\0\0").unwrap();
    for (file, cause) in [
        ("text", "not a sampcov recording"),
        ("/dev/zero", "not a sampcov recording"),
        ("cut", "cut short"),
        ("newer", "version 99"),
        ("absent", "No such file"),
    ] {
        for command in
            [&["report"][..], &["view"], &["diff", SAMPLE], &["merge", "-o", "m", SAMPLE]]
        {
            refused(sandbox.sampcov(&[command, &[file]].concat()), 1, cause);
        }
    }
    assert_eq!(files(&sandbox), ["cut", "newer", "text"]);
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let sandbox = Sandbox::new();
    for command in [
        &["report", SAMPLE, "-f", "json"][..],
        &["diff", SAMPLE, SAMPLE],
        &["completions", "zsh"],
        &["man"],
    ] {
        assert!(sandbox.sampcov(command).success().stdout.len() > 100);
        let (_, writer) = std::io::pipe().unwrap();
        let outcome = Outcome::of(sandbox.command(SAMPCOV).args(command).stdout(writer));
        assert_eq!(outcome.success().stderr, "");
    }
}
