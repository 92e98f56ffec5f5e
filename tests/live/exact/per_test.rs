//! `--per-test` and `--test`.

use serde_json::{Value, json};

use super::criteria::fraction;
use crate::support::{Build, Program, Report, Sandbox};

/// Three tests: `secret` calls `restore`, the plain one nothing, and `table` calls `in_table`.
fn run_suite(sandbox: &Sandbox, options: &[&str]) -> (Program, Report) {
    let program = Build::new("leftovers.c").flags(&["-O0"]).finish();
    sandbox.install(&program.path, "app");
    let script = "echo r | ./app secret; ./app </dev/null; echo t | ./app table";
    (program, sandbox.run(options, &["sh", "-c", script]))
}

fn report(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    let outcome = sandbox.sampcov(&[arguments, &["--format=json"]].concat()).success();
    serde_json::from_str(&outcome.stdout).unwrap()
}

#[test]
fn each_process_is_a_test_with_its_own_lines() {
    let sandbox = Sandbox::unprivileged();
    let (program, run) = run_suite(&sandbox, &["--per-test"]);
    let covering = |marker| {
        let line = json!(program.line(marker));
        let covers = |test: &&Value| test["files"][0]["lines"].as_array().unwrap().contains(&line);
        Value::from_iter(run.list("tests").filter(covers).map(|test| test["name"].clone()))
    };
    assert_eq!(covering("serve"), json!(["./app", "./app secret", "./app table"]));
    assert_eq!(covering("shared"), json!(["./app secret", "./app table"]));
    assert_eq!(covering("restore"), json!(["./app secret"]));
    assert!(run.list("tests").all(|test| test["status"] == 0));

    let by_line = sandbox.sampcov(&["report", "out.sampcov", "--function=shared"]).success().stdout;
    let row = format!("leftovers.c:{}  app secret; app table", program.line("shared"));
    assert!(by_line.contains(&row), "{by_line}");
}

#[test]
fn a_glob_narrows_a_report_to_some_tests_also_after_a_merge() {
    let sandbox = Sandbox::new();
    let (program, _) = run_suite(&sandbox, &["--per-test"]);
    sandbox.sampcov(&["merge", "out.sampcov", "out.sampcov", "-o", "both.sampcov"]).success();
    let narrowed = report(&sandbox, &["report", "both.sampcov", "--test=tab*"]);
    assert_eq!(narrowed["tests"].as_array().unwrap().len(), 1);
    let has = |list: &str, marker| {
        narrowed["files"][0][list].as_array().unwrap().contains(&json!(program.line(marker)))
    };
    assert!(has("observed_lines", "shared") && has("not_run_lines", "restore"));

    let diff = report(&sandbox, &["diff", "out.sampcov", "both.sampcov", "--test=table"]);
    assert_eq!(diff["totals"]["old"]["lines"], narrowed["totals"]["lines"]);
    let unmatched = sandbox.sampcov(&["report", "out.sampcov", "--test=nothing"]);
    assert!(!unmatched.status.success() && unmatched.stderr.contains("./app"));
}

#[test]
fn criteria_count_only_the_walks_of_the_chosen_tests() {
    let sandbox = Sandbox::new();
    let source = "int main(int count, char **words) {\n  if (count > 1 && count < 3)\n    \
                  return 0;\n  return 0 * count;\n}\n";
    std::fs::write(sandbox.path("app.c"), source).unwrap();
    sandbox.install(&Build::new(sandbox.path("app.c")).flags(&["-O0"]).finish().path, "app");
    let script = "./app; ./app one; ./app one more; ./app other";
    sandbox.run(&["--per-test", "--criteria=all"], &["sh", "-c", script]);
    sandbox.sampcov(&["merge", "out.sampcov", "out.sampcov", "-o", "both.sampcov"]).success();
    for (test, expected) in [
        ("*", ["mcdc 2/2", "compound 3/3", "basis_paths 3/3"]),
        ("*one*", ["mcdc 1/2", "compound 2/3", "basis_paths 2/3"]),
        // An earlier test has gone the same way.
        ("*other", ["mcdc 0/2", "compound 1/3", "basis_paths 1/3"]),
    ] {
        for file in ["out.sampcov", "both.sampcov"] {
            let totals = &report(&sandbox, &["report", file, "--test", test])["totals"];
            let found = ["mcdc", "compound", "basis_paths"].map(|it| fraction(totals, it));
            assert_eq!(found, expected, "{test} in {file}");
        }
    }
}

#[test]
fn arguments_are_stored_only_on_request() {
    let sandbox = Sandbox::new();
    let (_, run) = run_suite(&sandbox, &["--exact"]);
    let recording = sampcov::recording::Recording::open(&run.recording).unwrap();
    assert!(run.json["totals"]["lines"]["observed"].as_u64().unwrap() > 0);
    assert!(!format!("{recording:?}").contains("secret"));
    let refused = sandbox.sampcov(&["report", "out.sampcov", "--test=*"]);
    assert!(!refused.status.success() && refused.stderr.contains("--per-test"));
}

#[test]
fn a_test_that_fails_or_crashes_has_its_status() {
    let sandbox = Sandbox::new();
    sandbox.install(&Build::new("leftovers.c").flags(&["-O0"]).finish().path, "app");
    let run = sandbox.run(&["--per-test"], &["sh", "-c", "echo k | ./app; true"]);
    assert_eq!(run.json["tests"][0]["status"], 128 + libc::SIGKILL);
}
