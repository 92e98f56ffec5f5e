//! Periods of a real recording, in `report`, `diff` and `view`.

use std::time::UNIX_EPOCH;

use sampcov::recording::Recording;
use serde_json::Value;

use crate::support::{Build, Pty, SAMPCOV, Sandbox};

/// Two slices, in seconds: a period is widened by up to one, and the target has its own clock.
const MARGIN: f64 = 0.5;

/// Records `spike.c`, and returns the seconds at which it says that its spike began and ended.
fn record(sandbox: &Sandbox, options: &[&str], script: &str) -> [f64; 2] {
    sandbox.install(&Build::new("spike.c").finish().path, "spike");
    let report = sandbox.run(options, &["sh", "-c", script]);
    let started = Recording::open(&report.recording).unwrap().runs[0].started;
    let started = started.duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
    let times = report.stdout.lines().find_map(|line| line.strip_prefix("spike ")).unwrap();
    let (start, end) = times.split_once(' ').unwrap();
    [start, end].map(|time| time.parse::<f64>().unwrap() - started)
}

fn json(sandbox: &Sandbox, command: &str, options: &[&str]) -> Value {
    let arguments = [&[command, "out.sampcov", "--format=json"], options].concat();
    serde_json::from_str(&sandbox.sampcov(&arguments).success().stdout).unwrap()
}

fn hotspot<'a>(json: &'a Value, function: &str) -> Option<&'a Value> {
    json["hotspots"].as_array().unwrap().iter().find(|it| it["function"] == function)
}

#[test]
fn a_spike_is_named_and_can_be_reported_compared_and_viewed_alone() {
    let sandbox = Sandbox::new();
    let [start, end] = record(&sandbox, &[], "exec ./spike");
    let [from, to] = [format!("--from={}", start - MARGIN), format!("--to={}", end + MARGIN)];
    let [before, after] = [format!("--to={}", start - MARGIN), format!("--from={}", end + MARGIN)];

    let samples = |options: &[&str], function| {
        let report = json(&sandbox, "report", options);
        hotspot(&report, function).map(|it| it["total_samples"].as_u64().unwrap())
    };
    assert_eq!(samples(&[&from, &to], "compact").unwrap(), samples(&[], "compact").unwrap());
    assert!(samples(&[&from, &to], "serve") < samples(&[], "serve"));
    for calm in [&before, &after] {
        assert!(samples(&[calm], "serve").is_some() && samples(&[calm], "compact").is_none());
    }

    let old_to = before.replace("--to", "--old-to");
    for options in [&[&*from, &to][..], &[&from, &to, &old_to]] {
        let diff = json(&sandbox, "diff", options);
        let share = &hotspot(&diff, "compact").unwrap_or_else(|| panic!("{diff}"))["share"];
        assert!(share["old"] == 0.0 && share["new"].as_f64() > Some(0.0), "{diff}");
    }

    let summary = sandbox.sampcov(&["report", "out.sampcov"]).success().stdout;
    let summary = Vec::from_iter(summary.split_whitespace()).join(" ");
    let (_, spike) = summary.split_once("The largest spike is from ").expect(&summary);
    let words = Vec::from_iter(spike.split(' '));
    let [first, last] = [words[0], words[3]].map(|time| time.parse::<f64>().unwrap());
    assert!(first < end && last > start && words[7] == "compact.", "{start} to {end}: {summary}");

    let view = |options: &[&str]| {
        Pty::start(sandbox.command(SAMPCOV).args(["view", "out.sampcov"]).args(options), (80, 24))
    };
    let mut pty = view(&[]);
    pty.wait_for("Hot functions");
    for (key, text) in [("8", "led by compact"), ("\r", "only samples of"), ("\r", "@compact")] {
        pty.press(key);
        pty.wait_for(text);
    }
    let mut pty = view(&[&before]);
    pty.wait_for("only samples of 0 s to");
    pty.press("5");
    pty.wait_until("a flame graph of the calm alone", |screen| {
        let text = screen.contents();
        text.contains("in itself") && text.contains("serve") && !text.contains("compact")
    });
}

#[test]
fn a_period_of_one_test_has_no_samples_of_another() {
    let sandbox = Sandbox::new();
    record(&sandbox, &["--per-test"], "./spike first & ./spike second >/dev/null; wait");
    let samples = |options: &[&str]| {
        let report = json(&sandbox, "report", options);
        hotspot(&report, "compact").unwrap()["total_samples"].as_u64().unwrap()
    };
    assert_eq!(samples(&["--test=*first", "--from=0"]), samples(&["--test=*first"]));
    assert!(samples(&["--test=*first"]) < samples(&["--from=0"]));

    let mut view = sandbox.command(SAMPCOV);
    let mut pty = Pty::start(view.args(["view", "out.sampcov", "--test=*first"]), (80, 24));
    pty.wait_for("only tests *first");
}
