//! `--watch` under `--exact`.

use serde_json::Value;

use crate::support::{Build, Outcome, Report, SAMPCOV, Sandbox};

const MARKERS: [&str; 6] =
    ["in_thread", "in_vfork", "in_fork", "executed", "while_blocked", "late_outcome"];

#[test]
fn a_trap_settles_a_watch_with_or_without_probes() {
    let (sandbox, program) = (Sandbox::new(), Build::new("once.c").flags(&["-O0"]).finish());
    let no_perf = Build::new("no_perf.c").finish();
    let watch = |marker| format!("--watch=once.c:{}", program.line(marker));
    for wrapper in ["env".as_ref(), no_perf.path.as_path()] {
        let run = |markers: &[&'static str]| {
            let mut command = sandbox.command(wrapper);
            command.args([SAMPCOV, "run", "--exact", "--fail-unhit", "--function=main"]);
            command.args(markers.iter().copied().map(watch)).args(Report::OPTIONS);
            Outcome::of(command.arg("--").arg(&program.path).arg("all"))
        };
        let report = Report::read(&sandbox, run(&MARKERS).success());
        let innermost = |watch: &Value| watch["hit"]["stack"][0]["line"].clone();
        let lines = Vec::from_iter(report.list("watches").map(innermost));
        assert_eq!(lines, MARKERS.map(|it| Value::from(program.line(it))), "{}", report.stderr);

        let missed = run(&["dead"]);
        assert!(
            !missed.status.success() && missed.stderr.contains("not run; a trap"),
            "{}",
            missed.stderr
        );
    }
}
