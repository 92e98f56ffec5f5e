//! Attaching to programs as they are deployed gives the lines of the plain binary.

use std::collections::BTreeSet;

use super::forms::{FORMS, deploy};
use super::{debug_info, shell, statements};
use crate::support::{Build, Outcome, Program, Report, Running, SAMPCOV, Sandbox, skip};

pub const BRIEFLY: [&str; 4] = ["-d", "300ms", "--debug-dir", "debug"];

/// Most of its time is in an inlined function, which only debug info can name.
pub fn shapes() -> Program {
    Build::new("shapes.cpp").finish()
}

pub fn start(sandbox: &Sandbox) -> Running {
    Running::ready(&mut sandbox.command(sandbox.path("bin/app")))
}

/// The lines with code are those of the plain binary, and the right ones are covered.
#[track_caller]
pub fn assert_lines(report: &Report, program: &Program, form: &str) {
    let expected = statements(&debug_info(&program.path), program).into_iter();
    let expected: BTreeSet<_> = expected.map(|(_, line)| line).collect();
    let file =
        report.lcov.0.get(&program.source).unwrap_or_else(|| panic!("{form}: {}", report.stderr));
    assert_eq!(file.lines.keys().copied().collect::<BTreeSet<_>>(), expected, "{form}");
    assert!(report.covers(program, "common") && !report.covers(program, "dead"), "{form}");
    assert!(report.total("burn") > 0.2, "{form}");
}

#[test]
fn in_each_form() {
    let program = shapes();
    let split = format!("g++ -O2 -g -gsplit-dwarf '{}' -o bin/app", program.source.display());
    let packed = format!("{split} -gdwarf-4; dwp -o bin/app.dwp bin/*.dwo; rm bin/*.dwo");
    for (form, script) in FORMS.into_iter().chain([("dwo", &*split), ("dwp", &*packed)]) {
        let sandbox = deploy(&program, script);
        assert_lines(&sandbox.attach(&start(&sandbox), &BRIEFLY), &program, form);
    }
}

#[test]
fn deleted_or_replaced_since_the_start() {
    let (program, other) = (shapes(), Build::new("split.c").finish());
    let replace = format!("cp '{}' new; mv new bin/app", other.path.display());
    for change in ["rm bin/app", &replace] {
        for form in ["", "drop_id", "detach bin/app.dbg; link bin/app.dbg"] {
            let sandbox = deploy(&program, form);
            let target = start(&sandbox);
            shell(&sandbox, change);
            assert_lines(
                &sandbox.attach(&target, &BRIEFLY),
                &program,
                &format!("{form}; {change}"),
            );
        }
    }
}

#[test]
fn in_another_mount_namespace() {
    let (program, other) = (shapes(), Build::new("split.c").finish());
    // Outside the namespace, the same two paths lead to another program.
    let script = format!(
        "detach bin/app.dbg; link bin/app.dbg; mv bin inside
         install -D '{}' bin/app; cp bin/app bin/app.dbg",
        other.path.display()
    );
    let sandbox = deploy(&program, &script);
    let unshare = |script: &str| {
        let mut command = sandbox.command("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-ec", script]);
        command
    };
    if !Outcome::of(&mut unshare("mount --bind inside bin")).status.success() {
        return skip("this user cannot make a mount namespace");
    }
    let target = Running::ready(&mut unshare("mount --bind inside bin; exec bin/app"));
    assert_lines(&sandbox.attach(&target, &BRIEFLY), &program, "in a namespace");
}

#[test]
fn a_librarys_debug_file_is_truncated_in_mid_run() {
    let library = Build::new("plugin.c").flags(&["-shared", "-fPIC", "-DWORK=work"]).finish();
    let sandbox = deploy(&library, "detach bin/app.debug; cp bin/app.debug whole");
    let target = sandbox.spawn(&Build::new("host.c").finish(), &["bin/app"]);
    let mut command = sandbox.command(SAMPCOV);
    command.args(["attach", &target.pid().to_string(), "-d", "1s"]).args(Report::OPTIONS);
    let (file, whole) = (sandbox.path("bin/app.debug"), sandbox.path("whole"));
    let whole = std::fs::read(whole).unwrap();

    let outcome = std::thread::scope(|scope| {
        let attach = scope.spawn(|| Outcome::of(&mut command));
        let mut random = fastrand::Rng::with_seed(1);
        while !attach.is_finished() {
            std::fs::write(&file, &whole).unwrap();
            std::thread::sleep(std::time::Duration::from_micros(random.u64(..2000)));
            let file = std::fs::File::options().write(true).open(&file).unwrap();
            file.set_len(random.u64(..whole.len() as u64)).unwrap();
        }
        attach.join().unwrap()
    });
    assert!(Report::read(&sandbox, outcome.success()).total("run") > 0.9);
}
