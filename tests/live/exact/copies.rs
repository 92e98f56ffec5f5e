//! Under `--criteria`, a command runs copies of its functions. It must not be able to tell.

use std::os::unix::process::ExitStatusExt;

use super::criteria::{IN_C, IN_EVERY_LANGUAGE, unoptimised, wrong_counts};
use super::run::assert_all_found;
use super::{Line, library, line};
use crate::support::{Build, Report, Sandbox};

const OPTIONS: &[&str] = &["--exact", "--criteria=all"];

#[test]
fn no_pass_is_lost_among_threads_signals_forks_and_faults() {
    for compiler in ["gcc", "clang"] {
        let program = unoptimised("hammer.c", compiler);
        let report = Sandbox::new().run(OPTIONS, &[program.path.to_str().unwrap()]);
        assert_eq!(report.stdout, "ok\n", "{compiler}: {}", report.stderr);
        let expected = [
            ("twice", "loops 1/4, basis_paths 1/2"),
            ("dispatch", "decisions 5/7"),
            ("work", "loops 1/4, basis_paths 1/4"),
            ("spawns", "basis_paths 2/2"),
        ];
        assert_eq!(wrong_counts(&report, &expected), [""; 0], "{compiler}");
        assert_eq!(line(&report, &program, "dead"), Line::NotRun, "{}", report.stderr);
        // Traps would have reached their limit of hits.
        assert!(!report.findings().contains("twice"), "{}", report.findings());
    }
}

#[test]
fn lines_are_as_exact_as_with_traps() {
    let library = library();
    let builds = [("gcc", "-pie"), ("clang", "-no-pie"), ("gcc", "-static"), ("musl-gcc", "-g")];
    for (compiler, flag) in builds {
        let program = Build::new("once.c").compiler(compiler).flags(&["-O0", flag]).finish();
        let sandbox = Sandbox::new();
        let path = sandbox.install(&program.path, "once");
        let mut command = vec![path.to_str().unwrap(), "all"];
        command.extend(library.path.to_str().filter(|_| flag == "-pie"));
        let report = sandbox.run(OPTIONS, &command);
        assert_eq!(report.stdout, "ok\n", "{compiler} {flag}: {}", report.stderr);
        assert_all_found(&report, &program);
        assert!(!report.stderr.contains("patched"), "{}", report.stderr);
        if command.len() == 3 {
            let found = ["second_load", "library_dead"].map(|it| line(&report, &library, it));
            assert_eq!(found, [Line::Covered, Line::NotRun]);
        }
    }
}

#[test]
fn a_watch_still_names_its_thread() {
    let program = unoptimised("hammer.c", "gcc");
    let options = [OPTIONS, &["--watch=spawns"]].concat();
    let report = Sandbox::new().run(&options, &[program.path.to_str().unwrap()]);
    assert!(report.stderr.contains("on thread hammer"), "{}", report.stderr);
}

#[test]
fn a_crash_in_a_copy_keeps_what_ran_before_it() {
    let (sandbox, program) = (Sandbox::new(), unoptimised("once.c", "gcc"));
    let command = ["--", program.path.to_str().unwrap(), "crash"];
    let outcome = sandbox.sampcov(&[&["run"], OPTIONS, Report::OPTIONS, &command].concat());
    assert_eq!(outcome.status.signal(), Some(libc::SIGSEGV), "{}", outcome.stderr);
    let report = Report::read(&sandbox, outcome);
    let lines = ["before_crash", "after_crash", "end"].map(|it| line(&report, &program, it));
    assert_eq!(lines, [Line::Covered, Line::NotSeen, Line::NotRun]);
}

#[test]
fn a_process_that_is_let_go_for_another_tracer_runs_on() {
    let sanitized = Build::new("once.c").flags(&["-O0", "-fsanitize=address"]).finish();
    for (program, scenario) in [(&sanitized, "none"), (&unoptimised("once.c", "gcc"), "debugger")] {
        let report = Sandbox::new().run(OPTIONS, &[program.path.to_str().unwrap(), scenario]);
        assert_eq!(report.stdout, "ok\n", "{}", report.stderr);
        assert_eq!(line(&report, program, "end"), Line::Covered);
    }
}

#[test]
fn a_process_with_a_seccomp_filter_of_its_own_gets_the_same_answers_from_traps() {
    let (filter, program) = (Build::new("no_perf.c").finish(), unoptimised("criteria.c", "gcc"));
    let command = [&filter.path, &program.path].map(|path| path.to_str().unwrap());
    let report = Sandbox::new().run(OPTIONS, &command);
    assert_eq!(wrong_counts(&report, &[IN_EVERY_LANGUAGE, IN_C].concat()), [""; 0]);
}
