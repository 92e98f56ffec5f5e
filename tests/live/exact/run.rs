use std::os::unix::process::ExitStatusExt;

use super::{Line, library, line};
use crate::support::{Build, Outcome, Program, Report, SAMPCOV, Sandbox, wait_until};

const RAN_ONCE: [&str; 7] =
    ["in_thread", "in_vfork", "in_fork", "executed", "in_handler", "while_blocked", "end"];

fn unoptimised() -> Program {
    Build::new("once.c").flags(&["-O0"]).finish()
}

fn run(sandbox: &Sandbox, program: &Program, arguments: &[&str]) -> Report {
    let path = sandbox.install(&program.path, "once");
    let report = sandbox.run(&["--exact"], &[&[path.to_str().unwrap()], arguments].concat());
    assert_eq!(report.stdout, "ok\n", "{}", report.stderr);
    report
}

#[track_caller]
pub fn assert_all_found(report: &Report, program: &Program) {
    for marker in RAN_ONCE {
        assert_eq!(line(report, program, marker), Line::Covered, "@{marker}\n{}", report.stderr);
    }
    assert_eq!(line(report, program, "dead"), Line::NotRun, "{}", report.stderr);
    assert_ne!(line(report, program, "after_recovered_fault"), Line::Covered);
}

#[test]
fn code_that_runs_once_is_found_in_threads_children_handlers_and_libraries() {
    let (sandbox, program, library) = (Sandbox::new(), unoptimised(), library());
    let report = run(&sandbox, &program, &["all", library.path.to_str().unwrap()]);
    assert_all_found(&report, &program);
    let in_library =
        ["constructor", "second_load", "library_dead"].map(|it| line(&report, &library, it));
    assert_eq!(in_library, [Line::Covered, Line::Covered, Line::NotRun]);
    let unused = report.list("functions").find(|function| function["name"] == "unused").unwrap();
    assert!(unused["not_run"] == true && unused["status"] == "not_seen", "{unused}");
    assert_eq!(unused["blocks"]["not_run"], unused["blocks"]["total"]);
}

#[test]
fn optimised_and_static_builds_are_covered_too() {
    for (compiler, flags) in [("gcc", &["-static"][..]), ("clang", &["-fuse-ld=lld", "-no-pie"])] {
        let program = Build::new("once.c").compiler(compiler).flags(flags).flags(&["-O1"]).finish();
        assert_all_found(&run(&Sandbox::new(), &program, &["all"]), &program);
    }
}

#[test]
fn detours_are_not_taken_for_the_programs_own_patches() {
    let (sandbox, program) = (Sandbox::new(), Build::new("once.c").finish());
    let report =
        sandbox.run(&["--exact", "--backend=ptrace"], &[program.path.to_str().unwrap(), "all"]);
    assert_eq!(line(&report, &program, "dead"), Line::NotRun);
    assert!(!report.stderr.contains("patched"), "{}", report.stderr);
}

#[test]
fn musl_keeps_its_handlers_too() {
    let program = Build::new("once.c").compiler("musl-gcc").flags(&["-O1"]).finish();
    assert_all_found(&run(&Sandbox::new(), &program, &["all"]), &program);
}

#[test]
fn a_late_outcome_is_found_and_a_missing_one_is_not() {
    let program = unoptimised();
    let report = run(&Sandbox::new(), &program, &["all"]);
    let outcomes = |marker| &report.lcov.file(&program).branches[&program.line(marker)];
    assert_eq!(outcomes("late_outcome"), &[true, true]);
    assert_eq!(outcomes("one_outcome"), &[true, false]);
}

#[test]
fn an_ordinary_user_needs_neither_perf_nor_bpf() {
    let (sandbox, program) = (Sandbox::unprivileged(), unoptimised());
    let (sampcov, once) =
        (sandbox.install(SAMPCOV.as_ref(), "sampcov"), sandbox.install(&program.path, "once"));
    let mut command = sandbox.command(Build::new("no_perf.c").finish().path);
    command
        .arg(sampcov)
        .args(["run", "--exact"])
        .args(Report::OPTIONS)
        .arg("--")
        .arg(once)
        .arg("all");
    let report = Report::read(&sandbox, Outcome::of(&mut command).success());
    assert_all_found(&report, &program);
    assert!(report.stderr.contains("there is no profile"), "{}", report.stderr);
}

#[test]
fn an_ignored_sigtrap_stays_ignored() {
    for flags in [&["-O0"][..], &["-O1", "-static"]] {
        let (sandbox, program) = (Sandbox::new(), Build::new("once.c").flags(flags).finish());
        run(&sandbox, &program, &["ignore"]);
        let report = sandbox.run(&["--exact"], &["sh", "-c", "trap '' TRAP; ./once inherit"]);
        assert_eq!(report.stdout, "ok\n", "{}", report.stderr);
    }
}

#[test]
fn a_child_that_outlives_the_command_is_mentioned_and_let_go_as_it_was() {
    let (sandbox, program) = (Sandbox::new(), unoptimised());
    sandbox.install(&program.path, "once");
    let mentions = |script| sandbox.run(&["--exact"], &["sh", "-c", script]).findings();
    assert!(!mentions("./once none & wait").contains("descendant"));
    let found = mentions(
        "trap '' TRAP; mkfifo gate; ./once none; (read line <gate; ./once inherit) >late 2>&1 &",
    );
    let list = sandbox.sampcov(&["report", "out.sampcov", "-f", "unused"]).success().stdout;
    std::fs::write(sandbox.path("gate"), "\n").unwrap();
    assert!(found.contains("left 1 descendant running"), "{found}");
    assert!(list.contains("left 1 descendant running"), "{list}");
    wait_until("the child is done", || sandbox.read("late") == "ok\n");
}

#[test]
fn what_ran_before_a_crash_is_kept_and_nothing_after_it() {
    let (sandbox, program) = (Sandbox::new(), unoptimised());
    let command = ["--", program.path.to_str().unwrap(), "crash"];
    let outcome = sandbox.sampcov(&[&["run", "--exact"], Report::OPTIONS, &command].concat());
    assert_eq!(outcome.status.signal(), Some(libc::SIGSEGV), "{}", outcome.stderr);
    let report = Report::read(&sandbox, outcome);
    let lines =
        ["before_crash", "after_crash", "end"].map(|marker| line(&report, &program, marker));
    assert_eq!(lines, [Line::Covered, Line::NotSeen, Line::NotRun]);
}

#[test]
fn leak_sanitizer_and_debuggers_can_trace() {
    let sanitized = Build::new("once.c").flags(&["-O0", "-fsanitize=address"]).finish();
    for (program, scenario) in [(&sanitized, "none"), (&unoptimised(), "debugger")] {
        let report = run(&Sandbox::new(), program, &[scenario]);
        assert_eq!(
            ["end", "dead"].map(|it| line(&report, program, it)),
            [Line::Covered, Line::NotSeen]
        );
        assert!(report.stderr.contains("let go early"), "{}", report.stderr);
    }
}

#[test]
fn tools_get_no_traps_and_each_process_of_a_script_counts() {
    let (sandbox, program) = (Sandbox::new(), unoptimised());
    let script = format!("{0} executed && env true && {0} unused", program.path.display());
    let report = sandbox.run(&["--exact"], &["sh", "-c", &script]);
    let lines = ["executed", "dead", "in_thread"].map(|marker| line(&report, &program, marker));
    assert_eq!(lines, [Line::Covered, Line::Covered, Line::NotRun]);
    assert_eq!(report.list("modules").count(), 1);
}

#[test]
fn after_a_merge_not_run_holds_only_if_it_held_in_every_run() {
    let (sandbox, program) = (Sandbox::new(), unoptimised());
    let path = program.path.to_str().unwrap();
    let record = |name, options: &[&str], scenario| {
        sandbox
            .sampcov(&[&["run", "-o", name], options, &["--", path, scenario]].concat())
            .success();
    };
    record("plain", &["--exact"], "none");
    record("unused", &["--exact"], "unused");
    record("sampled", &[], "all");
    let not_run = |other| {
        sandbox.sampcov(&["merge", "plain", other, "-o", &format!("{other}.merged")]).success();
        let json =
            sandbox.sampcov(&["report", &format!("{other}.merged"), "--format=json"]).success();
        let json: serde_json::Value = serde_json::from_str(&json.stdout).unwrap();
        let lines = json["files"][0]["not_run_lines"].as_array().unwrap().clone();
        ["dead", "before_crash"].map(|marker| lines.contains(&program.line(marker).into()))
    };
    assert_eq!([not_run("unused"), not_run("sampled")], [[false, true], [false, false]]);
}
