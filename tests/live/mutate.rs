//! `sampcov mutate`, on programs whose survivors are known.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::{Build, Outcome, Program, SAMPCOV, Sandbox, wait_until};

struct Mutants(Vec<Value>);

impl Mutants {
    fn read(sandbox: &Sandbox) -> Self {
        let report: Value = serde_json::from_str(&sandbox.read("mutants.json")).unwrap();
        let files = report["files"].as_object().unwrap().values();
        Self(files.flat_map(|file| file["mutants"].as_array().unwrap().clone()).collect())
    }

    /// The replacements on a line that have this status.
    fn on(&self, line: u32, status: &str) -> Vec<&str> {
        let here = self.0.iter().filter(|it| it["location"]["start"]["line"] == line);
        let wanted = here.filter(|it| status.is_empty() || it["status"] == status);
        wanted.map(|it| it["replacement"].as_str().unwrap()).collect()
    }

    fn count(&self, status: &str) -> usize {
        self.0.iter().filter(|it| it["status"] == status).count()
    }
}

fn unoptimised(source: &str) -> Program {
    Build::new(source).flags(&["-O0"]).finish()
}

fn mutate(sandbox: &Sandbox, options: &[&str], command: &[&str]) -> Outcome {
    sandbox.sampcov(&[&["mutate", "-o", "mutants.json"], options, &["--"], command].concat())
}

fn mutate_program(program: &Program, options: &[&str]) -> (Outcome, Mutants) {
    let sandbox = Sandbox::new();
    (mutate(&sandbox, options, &[program.path.to_str().unwrap()]), Mutants::read(&sandbox))
}

fn check_markers(program: &Program) {
    let (outcome, mutants) = mutate_program(program, &[]);
    let summary = outcome.success().stdout;
    for line in program.lines("killed") {
        let killed = mutants.on(line, "Killed");
        assert!(!killed.is_empty() && killed == mutants.on(line, ""), "{line}: {summary}");
    }
    assert_eq!(mutants.on(program.line("killed"), "").len(), 4);
    assert_eq!(mutants.on(program.line("boundary"), "Survived"), ["price <= 100"]);
    assert_eq!(
        mutants.on(program.line("boundary"), "Killed").len(),
        3 + usize::from(is_c(program))
    );
    assert_eq!(mutants.on(program.line("printed"), "Survived"), [""]);
    assert!(!mutants.on(program.line("endless"), "Timeout").is_empty());
    assert!(mutants.on(program.line("unreached"), "NoCoverage").contains(&"+"));
    assert!(mutants.on(program.line("test"), "").is_empty());
    assert_eq!(mutants.count("Survived"), 2, "{summary}");
    assert!(summary.contains("replace `price < 100` with `price <= 100`"), "{summary}");
}

fn is_c(program: &Program) -> bool {
    program.source.extension().is_some_and(|it| it == "c")
}

#[test]
fn verdicts_are_right_under_gcc() {
    check_markers(&unoptimised("mutants.c"));
}

#[test]
fn verdicts_are_right_under_clang() {
    check_markers(&Build::new("mutants.c").compiler("clang").flags(&["-O0"]).finish());
}

#[test]
fn verdicts_are_right_under_rustc() {
    check_markers(&Build::new("mutants.rs").flags(&["-Copt-level=0"]).finish());
}

#[test]
fn optimised_code_only_has_its_calls_dropped() {
    let program = Build::new("mutants.c").flags(&["-fno-inline"]).finish();
    let (outcome, mutants) = mutate_program(&program, &[]);
    assert!(outcome.success().stdout.contains("optimised code"));
    assert!(mutants.count("Killed") > 0);
    assert!(mutants.0.iter().all(|it| it["mutatorName"] == "DropCall"));
}

#[test]
fn a_file_with_too_little_code_to_tell_is_taken_to_be_built_like_the_rest() {
    let sandbox = Sandbox::new();
    let test = "int limit(void);\nint main(int count, char **words) {\n\
                for (int at = 0; at < count; at++) if (words[at][0] == limit()) return 1;\n\
                return limit() != 10; }";
    fs::write(sandbox.path("limit.c"), "int limit(void) {\n    return 10;\n}\n").unwrap();
    fs::write(sandbox.path("test.c"), test).unwrap();
    let mutate_at = |level| {
        let build = ["-g", level, "limit.c", "test.c", "-o", "test"];
        Outcome::of(sandbox.command("gcc").args(build)).success();
        mutate(&sandbox, &[], &["./test"])
    };
    assert!(!mutate_at("-O0").success().stdout.contains("optimised"));
    assert_eq!(Mutants::read(&sandbox).on(2, "Killed"), ["11", "9"]);
    assert!(mutate_at("-O2").stderr.contains("optimised code"));
}

#[test]
fn a_test_harness_alone_is_not_taken_for_optimised_code() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("lib.rs"), "pub fn less(n: u32) -> u32 {\n    n - 1\n}\n").unwrap();
    Outcome::of(sandbox.command("rustc").args(["-g", "--test", "lib.rs", "-o", "empty"])).success();
    let program = unoptimised("mutants.c");
    let script = format!("./empty && {}", program.path.display());
    let summary = mutate(&sandbox, &["-d", "1ns"], &["sh", "-c", &script]).success().stdout;
    assert!(!summary.contains("optimised"), "{summary}");
}

#[test]
fn changed_output_kills_only_if_asked() {
    let program = unoptimised("mutants.c");
    let (_, mutants) = mutate_program(&program, &["--function", "add_twice", "--compare-output"]);
    assert_eq!((mutants.count("Killed"), mutants.0.len()), (3, 3));
}

#[test]
fn the_gate_passes_a_score_that_is_just_enough() {
    let program = unoptimised("mutants.c");
    let gate =
        |wanted| mutate_program(&program, &["--function", "is_cheap", "--fail-under", wanted]);
    assert_eq!(["80", "80.1"].map(|wanted| gate(wanted).0.status.code()), [Some(0), Some(3)]);
}

#[test]
fn an_early_end_gives_an_interval() {
    let (outcome, mutants) = mutate_program(&unoptimised("mutants.c"), &["--duration", "1ns"]);
    assert!(outcome.success().stdout.contains("% to "));
    assert!(mutants.count("Pending") > 0 && mutants.count("NoCoverage") == 2);
}

/// Builds `lib.so`, and `test`, which runs `prelude` and then checks one function of the library.
fn build_library_and_test(sandbox: &Sandbox, prelude: &str) {
    let library =
        "int twice(int n) {\n    return n * 2;\n}\nint less(int n) {\n    return n - 1;\n}\n";
    let test = format!(
        "#include <dlfcn.h>\n#include <fcntl.h>\n#include <sys/mman.h>\nint main() {{ {prelude} \
         int (*less)(int) = dlsym(dlopen(\"./lib.so\", RTLD_NOW), \"less\"); return less(5) != 4; }}"
    );
    fs::write(sandbox.path("lib.c"), library).unwrap();
    fs::write(sandbox.path("test.c"), test).unwrap();
    let build = "gcc -g -shared -fPIC lib.c -o lib.so && gcc -g test.c -o test -ldl";
    Outcome::of(sandbox.command("sh").args(["-c", build])).success();
}

const LIBRARY_PATCH: &str =
    "--- a/lib.c\n+++ b/lib.c\n@@ -5 +5 @@\n-    return n;\n+    return n - 1;\n";

#[test]
fn a_patch_of_a_library_is_mutated_for_an_ordinary_user_through_a_shell() {
    let sandbox = Sandbox::unprivileged();
    build_library_and_test(&sandbox, "");
    fs::write(sandbox.path("change.diff"), LIBRARY_PATCH).unwrap();
    let before = fs::read(sandbox.path("lib.so")).unwrap();
    mutate(&sandbox, &["--patch", "change.diff"], &["sh", "-c", "./test && true"]).success();
    let mutants = Mutants::read(&sandbox);
    assert_eq!((mutants.on(5, "Killed"), mutants.0.len()), (vec!["0", "+", "0", "2"], 4));
    assert_eq!(fs::read(sandbox.path("lib.so")).unwrap(), before);
}

#[test]
fn the_gate_fails_a_patch_of_which_a_part_was_not_judged() {
    let sandbox = Sandbox::new();
    build_library_and_test(&sandbox, "");
    let gate = |patch: &str, options: &[&str]| {
        fs::write(sandbox.path("change.diff"), patch).unwrap();
        let options = [&["--patch", "change.diff", "--fail-under", "50"], options].concat();
        mutate(&sandbox, &options, &["./test"])
    };
    let added = |name| format!("--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+int one = 1;\n");
    gate(LIBRARY_PATCH, &[]).success();
    gate(&added("notes.txt"), &[]).success();
    let with_unbuilt = LIBRARY_PATCH.to_owned() + &added("unbuilt.c");
    gate(&with_unbuilt, &["--exclude", "unbuilt.c"]).success();
    for (patch, objection) in [
        (with_unbuilt, "unbuilt.c"),
        (LIBRARY_PATCH.replace("n - 1", "n - 2"), "is not what the patch makes it"),
    ] {
        let outcome = gate(&patch, &[]);
        assert!(
            outcome.status.code() == Some(1) && outcome.stderr.contains(objection),
            "{outcome:?}"
        );
    }
}

#[test]
fn the_gate_fails_if_a_source_in_scope_could_not_be_mutated() {
    let (sandbox, program) = (Sandbox::new(), unoptimised("mutants.c"));
    build_library_and_test(&sandbox, "");
    fs::remove_file(sandbox.path("lib.c")).unwrap();
    let script = format!("./test && {}", program.path.display());
    let gate = |options: &[&str]| {
        let options = [&["-d", "1ns", "--fail-under", "0"], options].concat();
        mutate(&sandbox, &options, &["sh", "-c", &script])
    };
    let outcome = gate(&[]);
    assert!(outcome.status.code() == Some(1) && outcome.stderr.contains("lib.c"), "{outcome:?}");
    gate(&["--exclude", "lib.c"]).success();
}

#[test]
fn a_patch_without_mutants_passes_beside_a_program_without_debug_info() {
    let sandbox = Sandbox::new();
    build_library_and_test(&sandbox, "");
    sandbox.install(Path::new("/bin/sh"), "helper");
    let patch = "--- a/lib.c\n+++ b/lib.c\n@@ -4 +4 @@\n-int less() {\n+int less(int n) {\n";
    fs::write(sandbox.path("change.diff"), patch).unwrap();
    let options = ["--patch", "change.diff", "--fail-under", "80"];
    let summary = mutate(&sandbox, &options, &["./helper", "-c", "./test"]).success().stdout;
    assert!(summary.contains("no debug info") && summary.contains("0 mutants"), "{summary}");
}

#[test]
fn no_mutant_gets_into_a_file_that_the_tests_map_for_writing() {
    let sandbox = Sandbox::new();
    let map = "if (mmap(0, 1 << 16, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_SHARED, \
               open(\"lib.so\", O_RDWR), 0) == MAP_FAILED) return 2;";
    build_library_and_test(&sandbox, map);
    let before = fs::read(sandbox.path("lib.so")).unwrap();
    let outcome = mutate(&sandbox, &[], &["./test"]);
    assert!(fs::read(sandbox.path("lib.so")).unwrap() == before, "the library has changed");
    assert!(outcome.success().stdout.contains("lib.so is not mutated where the tests map it"));
    assert_eq!(Mutants::read(&sandbox).on(5, "Killed").len(), 4);
}

#[test]
fn a_test_runner_is_not_run_again_for_each_mutant() {
    let (sandbox, program) = (Sandbox::new(), unoptimised("mutants.c"));
    sandbox.install(Path::new("/bin/sh"), "cargo");
    // As nextest does, it starts the test through a copy of itself.
    let test = program.path.display();
    let script = format!("echo >> runs; ./cargo -c 'echo >> runs; exec {test}' || exit 1");
    let outcome = mutate(&sandbox, &["--function", "is_adult"], &["./cargo", "-c", &script]);
    assert!(!outcome.success().stdout.contains("Note:"));
    assert_eq!((Mutants::read(&sandbox).count("Killed"), sandbox.read("runs").len()), (7, 4));
}

#[test]
fn a_test_that_starts_to_fail_by_itself_kills_nothing() {
    let (sandbox, program) = (Sandbox::new(), unoptimised("mutants.c"));
    // The first kill leaves a file behind, which fails every later run.
    let script = format!("{} || touch spoilt; test ! -e spoilt", program.path.display());
    let outcome = mutate(&sandbox, &["--function", "is_adult"], &["sh", "-c", &script]);
    assert!(!outcome.status.success() && outcome.stderr.contains("flaky"), "{outcome:?}");
    assert!(!sandbox.path("mutants.json").exists());
}

#[test]
fn a_failure_that_does_not_repeat_is_no_kill() {
    let (sandbox, program) = (Sandbox::new(), unoptimised("mutants.c"));
    // Only the first run with a mutant that the program notices fails.
    let script =
        format!("{} || test -e failed || {{ touch failed; exit 1; }}", program.path.display());
    mutate(&sandbox, &["-j1", "--function", "is_adult"], &["sh", "-c", &script]).success();
    let mutants = Mutants::read(&sandbox);
    assert_eq!((mutants.count("Killed"), mutants.count("Survived")), (0, 6));
}

#[test]
fn tests_that_clash_are_run_one_at_a_time() {
    let (sandbox, program) = (Sandbox::new(), unoptimised("mutants.c"));
    // The third run, which is the first beside another, holds the lock until that has failed.
    let script = format!(
        "exec 9>lock; flock -n 9 || {{ touch clashed; exit 1; }}; echo >> runs
         while [ $(wc -l < runs) = 3 ] && [ ! -e clashed ]; do sleep 0.01; done; {}",
        program.path.display()
    );
    let outcome = mutate(&sandbox, &["-j2", "--function", "is_cheap"], &["sh", "-c", &script]);
    assert!(outcome.success().stdout.contains("one at a time"));
    let mutants = Mutants::read(&sandbox);
    assert_eq!((mutants.count("Killed"), mutants.count("Survived")), (4, 1));
}

#[test]
fn a_mutant_that_runs_away_is_ended() {
    let program = unoptimised("runaway.c");
    for (how, reason) in [("m", "memory"), ("o", "printed"), ("f", "processes")] {
        let sandbox = Sandbox::new();
        mutate(&sandbox, &["--function", "is_broken"], &[program.path.to_str().unwrap(), how])
            .success();
        let [mutant] = &Mutants::read(&sandbox).0[..] else { panic!() };
        // A slow machine meets the limit on CPU time first.
        let is_killed = mutant["statusReason"].as_str().is_some_and(|it| it.contains(reason));
        assert!(is_killed || mutant["status"] == "Timeout", "{mutant}");
    }
}

#[test]
fn no_process_of_a_mutant_outlives_sampcov() {
    let program = unoptimised("runaway.c");
    for signal in [Signal::SIGKILL, Signal::SIGINT] {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command(SAMPCOV);
        command.args(["mutate", "--function", "is_broken", "--"]).arg(&program.path).arg("w");
        let mut sampcov = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let written = || fs::read_to_string(sandbox.path("pid")).unwrap_or_default();
        wait_until("the mutant runs", || written().ends_with('\n'));
        kill(Pid::from_raw(sampcov.id() as i32), signal).unwrap();
        assert_eq!(sampcov.wait().unwrap().success(), signal == Signal::SIGINT);
        let program = format!("/proc/{}/exe", written().trim());
        wait_until("its daemon is gone", || fs::read_link(&program).is_err());
    }
}

#[test]
fn only_the_backtraces_of_panics_are_switched_off() {
    let script = "echo $RUST_BACKTRACE,$RUST_LIB_BACKTRACE; false";
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(SAMPCOV);
    command.env("RUST_BACKTRACE", "full").env_remove("RUST_LIB_BACKTRACE");
    let outcome = Outcome::of(command.args(["mutate", "--", "sh", "-c", script]));
    assert!(outcome.stderr.contains("0,full"), "{outcome:?}");
}

#[test]
fn bad_input_is_explained() {
    let (sandbox, program) = (Sandbox::new(), unoptimised("mutants.c"));
    let bare = Build::new("mutants.c").flags(&["-g0"]).finish();
    let [program, bare] = [&program, &bare].map(|it| it.path.to_str().unwrap());
    for (options, command, expected) in [
        (&[][..], &["sh", "-c", "echo oops; exit 4"][..], "fail unmutated (exit status: 4)"),
        (&[], &["true"], "no C, C++ or Rust code in scope"),
        (&[], &["./absent"], "cannot run `absent`"),
        (&[], &[bare], "no debug info"),
        (&["--module", "absent"], &[program], "libc.so"),
        (&["--function", "absent"], &[program], "absent"),
    ] {
        let outcome = mutate(&sandbox, options, command);
        assert!(
            outcome.status.code() == Some(1) && outcome.stderr.contains(expected),
            "{outcome:?}"
        );
    }
}

#[test]
fn pages_show_survivors_on_their_lines_as_text() {
    let (sandbox, program) = (Sandbox::new(), unoptimised("mutants.c"));
    let options = ["--function", "is_cheap", "-o", "page.html", "-o", "page.md"];
    mutate(&sandbox, &options, &[program.path.to_str().unwrap()]).success();
    let survivor = "price &lt; 100; // @boundary</pre>\n<p>Survived: replace `price &lt; 100`";
    assert!(sandbox.read("page.html").contains(survivor));
    let row = format!("mutants.c:{} | <code>return price &lt; 100;", program.line("boundary"));
    assert!(sandbox.read("page.md").contains(&row));
}
