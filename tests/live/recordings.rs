//! Recordings over time and across processes: checkpoints, rotation, `merge`, `diff` and `--patch`.

use std::fs;
use std::process::Command;
use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;
use sampcov::recording::Recording;
use sampcov::report::Format;
use serde_json::Value;

use crate::commands::{attach, files};
use crate::support::{Build, Lcov, Outcome, Running, SAMPCOV, Sandbox, wait_until};

fn json(sandbox: &Sandbox, command: &[&str]) -> Value {
    let outcome = sandbox.sampcov(&[command, &["--format", "json"]].concat()).success();
    serde_json::from_str(&outcome.stdout).unwrap()
}

fn samples(sandbox: &Sandbox, file: &str) -> u64 {
    json(sandbox, &["report", file])["samples"].as_u64().unwrap()
}

fn lcov(sandbox: &Sandbox, options: &[&str]) -> Lcov {
    Lcov::parse(&sandbox.sampcov(&[&["report", "-f", "lcov"], options].concat()).success().stdout)
}

fn record(sandbox: &Sandbox, target: &Running, file: &str) {
    sandbox.sampcov(&["attach", &target.pid().to_string(), "-d", "1s", "-o", file]).success();
}

/// Checkpoints are silent, so only the file shows that one was made.
fn wait_for(sandbox: &Sandbox, file: &str) {
    wait_until(&format!("{file} appears"), || sandbox.path(file).exists());
}

/// Only the soft limit changes, so that it can be raised again.
fn limit_file_size(sampcov: &Running, bytes: &str) {
    let limit = ["--pid", &sampcov.pid().to_string(), &format!("--fsize={bytes}:")];
    Outcome::of(Command::new("prlimit").args(limit)).success();
}

#[test]
fn a_checkpoint_outlives_sigkill() {
    let sandbox = Sandbox::new();
    let program = Build::new("demo.c").finish();
    let mut target = sandbox.spawn(&program, &[]);
    let mut sampcov = attach(&sandbox, &target, "-o a.sampcov");
    wait_for(&sandbox, "a.sampcov");
    sampcov.signal(Signal::SIGKILL);
    assert!(!sampcov.wait().success() && target.is_alive());
    assert!(samples(&sandbox, "a.sampcov") > 0);
    assert!(lcov(&sandbox, &["a.sampcov"]).file(&program).lines[&program.line("common")]);
}

#[test]
fn a_full_disk_is_reported_and_the_last_good_file_stays() {
    let sandbox = Sandbox::new();
    let target = sandbox.spawn(&Build::new("demo.c").finish(), &[]);
    let mut sampcov = attach(&sandbox, &target, "-o a.sampcov");
    wait_for(&sandbox, "a.sampcov");
    limit_file_size(&sampcov, "100");
    sampcov.signal(Signal::SIGINT);
    while !sampcov.read_line().contains("sampcov: cannot write a.sampcov: File too large") {}
    assert_eq!(sampcov.wait().code(), Some(1));
    assert_eq!(files(&sandbox), ["a.sampcov"]);
    assert!(samples(&sandbox, "a.sampcov") > 0);
}

#[test]
fn periods_outlast_a_full_disk_or_are_said_to_be_lost() {
    for has_room_again in [true, false] {
        let sandbox = Sandbox::new();
        let target = sandbox.spawn(&Build::new("frames.c").finish(), &["asleep"]);
        let mut sampcov = attach(&sandbox, &target, "-o day --rotate 1s");
        limit_file_size(&sampcov, "100");
        // Each attempt makes a draft in the directory, and this one began under the limit.
        let later = SystemTime::now() + Duration::from_millis(500);
        let changed = || sandbox.path(".").metadata().unwrap().modified().unwrap();
        wait_until("a write has been tried", || changed() > later);
        let written = files(&sandbox).iter().filter(|name| name.starts_with("day")).count();
        if has_room_again {
            let first_attempt = changed() + Duration::from_millis(500);
            wait_until("that write has failed", || changed() > first_attempt);
            limit_file_size(&sampcov, "unlimited");
            wait_for(&sandbox, &format!("day.{}", written + 2));
        }
        sampcov.signal(Signal::SIGINT);
        assert_eq!(sampcov.wait().success(), has_room_again);
        if !has_room_again {
            while !sampcov.read_line().contains(") lost: cannot write day") {}
            continue;
        }
        let open = |file: &String| Recording::open(&sandbox.path(file)).unwrap().runs.remove(0);
        let mut periods: Vec<_> = files(&sandbox).iter().map(open).collect();
        periods.sort_by_key(|period| period.started);
        for pair in periods.windows(2) {
            let gap = pair[1].started.duration_since(pair[0].started + pair[0].duration);
            assert!(gap.unwrap_or_default().as_secs_f64() < 0.9, "a period is missing");
        }
    }
}

#[test]
fn the_periods_of_a_rotation_add_up() {
    let sandbox = Sandbox::new();
    let program = Build::new("demo.c").finish();
    let target = sandbox.spawn(&program, &[]);
    let mut sampcov = attach(&sandbox, &target, "-o day.sampcov --rotate 1s");
    wait_for(&sandbox, "day.3.sampcov");
    sampcov.signal(Signal::SIGINT);
    assert!(sampcov.wait().success());
    let periods = files(&sandbox);
    let periods: Vec<&str> = periods.iter().map(String::as_str).collect();
    sandbox.sampcov(&[&["merge", "-o", "all"], &periods[..]].concat()).success();
    assert!(samples(&sandbox, "day.2.sampcov") > 0);
    assert_eq!(
        samples(&sandbox, "all"),
        periods.iter().map(|it| samples(&sandbox, it)).sum::<u64>()
    );
    // What one period proved, the next has without probing for it again.
    let diff = json(&sandbox, &["diff", "day.2.sampcov", "day.3.sampcov"]);
    for changes in [&diff, &diff["uncertain"]] {
        assert_eq!(changes["modules"][0]["blocks"]["no_longer"], 0, "{diff}");
    }
    // The estimate weighs the trials of all periods so far, and so needs the time of them all.
    let probed = |file| Recording::open(&sandbox.path(file)).unwrap().runs[0].health.probed;
    let times = ["day.sampcov", "day.2.sampcov", "day.3.sampcov"].map(probed);
    assert!(times.is_sorted() && !times[0].is_zero(), "{times:?}");
}

#[test]
fn everything_works_after_the_binaries_are_deleted() {
    let sandbox = Sandbox::new();
    let (demo, split) = (Build::new("demo.c").finish(), Build::new("split.c").finish());
    for (program, copy) in [(&demo, "a"), (&demo, "b"), (&split, "c")] {
        let path = sandbox.install(&program.path, copy);
        let target = Running::ready(&mut sandbox.command(&path));
        record(&sandbox, &target, &format!("{copy}.sampcov"));
        fs::remove_file(path).unwrap();
    }
    let all = ["a.sampcov", "b.sampcov", "c.sampcov"];
    sandbox.sampcov(&[&["merge", "-o", "abc"], &all[..]].concat()).success();
    sandbox.sampcov(&["merge", "-o", "cbab", all[2], all[1], all[0], all[1]]).success();
    assert_eq!(fs::read(sandbox.path("abc")).unwrap(), fs::read(sandbox.path("cbab")).unwrap());
    assert_eq!(
        samples(&sandbox, "abc"),
        all.iter().map(|file| samples(&sandbox, file)).sum::<u64>()
    );

    let merged = lcov(&sandbox, &["abc"]);
    assert!(merged.file(&demo).functions["checksum"] && merged.file(&split).functions["sixty"]);
    assert!(!merged.file(&demo).functions["handle_restore"]);
    for format in Format::ALL {
        let outcome = sandbox.sampcov(&["report", "abc", "-f", &format.to_string()]).success();
        assert!(!outcome.stdout.is_empty() && outcome.stderr.is_empty(), "{format}: {outcome:?}");
    }
    let narrowed = lcov(&sandbox, &["abc", "--function", "handle_re*"]);
    assert_eq!(Vec::from_iter(narrowed.file(&demo).functions.keys()), ["handle_restore"]);

    let diff = json(&sandbox, &["diff", "a.sampcov", "c.sampcov"]);
    let has =
        |list: &Value, name: &str| list.as_array().unwrap().iter().any(|it| it["function"] == name);
    assert!(has(&diff["functions"]["newly"], "sixty"), "{diff}");
    assert!(has(&diff["functions"]["no_longer"], "checksum"), "{diff}");
    assert!(has(&diff["hotspots"], "checksum"), "{diff}");
    assert_eq!(json(&sandbox, &["diff", "abc", "cbab"])["files"], Value::Array(Vec::new()));
}

#[test]
fn a_patch_says_whether_a_change_has_run() {
    let sandbox = Sandbox::new();
    let program = Build::new("demo.c").finish();
    record(&sandbox, &sandbox.spawn(&program, &[]), "a.sampcov");
    let source = fs::read_to_string(&program.source).unwrap();
    // The patch leads from a source without one line to the one that was built.
    let report = |line: u32, differ: &str| {
        let without = source.split_inclusive('\n').zip(1..).filter(|&(_, number)| number != line);
        for (tree, text) in
            [("v1", without.map(|(text, _)| text).collect()), ("v2", source.clone())]
        {
            fs::create_dir_all(sandbox.path(tree).join("targets")).unwrap();
            fs::write(sandbox.path(tree).join("targets/demo.c"), text).unwrap();
        }
        let script = format!("{differ} v1 v2 | \"$0\" report a.sampcov --patch - --fail-under 100");
        let outcome = Outcome::of(sandbox.command("sh").args(["-c", &script, SAMPCOV]));
        (outcome.status.code().unwrap(), outcome.stderr)
    };
    for differ in ["diff -ru", "git diff --no-index --no-color --no-ext-diff"] {
        assert_eq!(report(program.line("common"), differ), (0, String::new()));
        assert_eq!(report(program.line("dead"), differ).0, 3);
        let (status, message) = report(1, differ);
        assert!(status == 0 && message.contains("only comments"), "{message}");
    }
}
