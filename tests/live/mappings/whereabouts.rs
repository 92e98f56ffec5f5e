//! Code is found wherever the target keeps it, and its files stay free to go.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use crate::support::{
    Attached, Build, Outcome, Program, Report, Running, SAMPCOV, Sandbox, skip, wait_until,
};

const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";

fn plugin() -> Program {
    Build::new("plugin.c").flags(&["-shared", "-fPIC", "-DWORK=first"]).finish()
}

fn shell(sandbox: &Sandbox, script: &str) {
    Outcome::of(sandbox.command("sh").args(["-ec", script])).success();
}

fn has_namespaces(sandbox: &Sandbox) -> bool {
    let mut command = sandbox.command("unshare");
    let works = Outcome::of(command.args(["--map-root-user", "--mount", "true"])).status.success();
    if !works {
        skip("this user cannot make a mount namespace");
    }
    works
}

#[test]
fn code_that_was_moved_to_anonymous_memory() {
    let (sandbox, program) = (Sandbox::unprivileged(), Build::new("nomad.c").finish());
    let report = sandbox.attach(&sandbox.spawn(&program, &["anonymous"]), &["-d", "1s"]);
    assert!(report.sampled_share_under(&["main", "work"]) > 0.9, "{:?}", report.stacks);
    assert!(report.covers(&program, "common"));

    sandbox.install(&program.path, "nomad");
    let command = ["prlimit", "--cpu=1", "./nomad", "anonymous"];
    let outcome = sandbox.sampcov(&[&["run"], Report::OPTIONS, &["--"], &command].concat());
    let report = Report::read(&sandbox, outcome);
    assert!(report.sampled_share_under(&["main", "work"]) > 0.8, "{:?}", report.stacks);
}

#[test]
fn a_library_in_a_memfd() {
    let sandbox = Sandbox::unprivileged();
    sandbox.install(&plugin().path, "lib.so");
    let target = sandbox.spawn(&Build::new("nomad.c").finish(), &["memfd", "lib.so"]);
    assert!(sandbox.attach(&target, &["-d", "1s"]).covers(&plugin(), "common"));
}

#[test]
fn a_program_that_was_started_through_the_loader() {
    let (sandbox, program) = (Sandbox::new(), Build::new("split.c").flags(&["-g0"]).finish());
    let target = Running::ready(sandbox.command(LOADER).arg(&program.path));
    let report = sandbox.attach(&target, &["-d", "1s"]);
    let in_scope: Vec<_> = report.list("modules").map(|module| &module["path"]).collect();
    assert_eq!(in_scope, [program.path.to_str().unwrap()]);
}

#[test]
fn a_debug_file_in_a_chroot() {
    let (sandbox, program) = (Sandbox::new(), Build::new("split.c").flags(&["-static"]).finish());
    if !has_namespaces(&sandbox) {
        return;
    }
    sandbox.install(&program.path, "jail/opt/app");
    shell(
        &sandbox,
        "cd jail; mkdir -p usr/lib/debug/opt
         objcopy --only-keep-debug opt/app usr/lib/debug/opt/app.debug; strip opt/app",
    );
    let mut command = sandbox.command("unshare");
    let target = Running::ready(command.args(["--map-root-user", "--root=jail", "/opt/app"]));
    assert!(sandbox.attach(&target, &["-d", "1s"]).covers(&program, "sixty"));
}

#[test]
fn a_source_path_that_is_not_utf_8() {
    let sandbox = Sandbox::new();
    let directory = sandbox.path(OsStr::from_bytes(b"caf\xe9"));
    let source = Build::new("split.c").finish().source;
    sandbox.install(&source, directory.join("split.c"));
    sandbox.install(&source.with_file_name("target.h"), directory.join("target.h"));
    shell(&sandbox, "cd caf*; gcc -O2 -g -pthread split.c -o app");
    let target = Running::ready(&mut sandbox.command(directory.join("app")));
    let pid = target.pid().to_string();
    sandbox.sampcov(&["attach", &pid, "-d", "1s", "--export=lcov=out.lcov"]).success();
    let lcov = fs::read(sandbox.path("out.lcov")).unwrap();
    let mut files = lcov.split(|&byte| byte == b'\n').filter_map(|line| line.strip_prefix(b"SF:"));
    assert!(files.any(|file| OsStr::from_bytes(file) == directory.join("split.c")));
}

#[test]
fn a_program_can_be_deleted_and_its_file_system_unmounted_and_keeps_its_coverage() {
    let (sandbox, program) = (Sandbox::new(), Build::new("split.c").finish());
    if !has_namespaces(&sandbox) {
        return;
    }
    sandbox.install(&program.path, "app");
    let script = "mkdir disk; mount -t tmpfs none disk; cp app disk; echo ready; read go
                  prlimit --cpu=1 disk/app >/dev/null || true
                  rm disk/app; umount disk && echo unmounted || echo busy; read end";
    let mut command = sandbox.command("unshare");
    let mut target =
        Running::ready(command.args(["--map-root-user", "--mount", "sh", "-ec", script]));
    let attached = Attached::to(&sandbox, &target, &[]);
    target.send_line("go");
    assert_eq!(target.read_line(), "unmounted");
    assert!(attached.interrupt().covers(&program, "sixty"));
}

#[test]
fn a_large_program_is_closed_once_it_is_deleted_and_has_exited() {
    let (sandbox, program) = (Sandbox::new(), Build::new("split.c").finish());
    sandbox.install(&program.path, "large");
    shell(&sandbox, "truncate -s 200M large");
    let script =
        "echo ready; read go; prlimit --cpu=1 ./large >/dev/null; rm large; echo gone; read end";
    let mut target = Running::ready(sandbox.command("sh").args(["-c", script]));
    let attached = Attached::to(&sandbox, &target, &[]);
    target.send_line("go");
    assert_eq!(target.read_line(), "gone");
    wait_until("sampcov closes the file", || {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", attached.sampcov.pid())).unwrap();
        let mut files = descriptors.flatten().filter_map(|entry| fs::read_link(entry.path()).ok());
        !files.any(|file| file.ends_with("large (deleted)"))
    });
    assert!(attached.interrupt().covers(&program, "sixty"));
}

#[test]
fn builds_that_take_turns_at_one_path_or_share_a_build_id_are_told_apart() {
    let sandbox = Sandbox::new();
    // In each build, the function that never runs lies where the other build's busy one does.
    for (name, flags) in [
        ("a", ["-DRUNS=first", "-Dfirst=a_runs", "-Dsecond=a_never"]),
        ("b", ["-DRUNS=second", "-Dfirst=b_never", "-Dsecond=b_runs"]),
    ] {
        let build = || Build::new("brief.c").flags(&flags);
        sandbox.install(&build().flags(&["-DMILLISECONDS=4"]).finish().path, name);
        // They also work for different times, which makes their instructions differ.
        let time = if name == "a" { "-DMILLISECONDS=200" } else { "-DMILLISECONDS=201" };
        let twin = build().flags(&[time, "-Wl,--build-id=0x0123456789abcdef"]).finish();
        sandbox.install(&twin.path, format!("twin-{name}"));
    }
    let script = "./twin-a; ./twin-b
                  for round in 1 2 3 4 5 6 7 8; do for build in a b; do
                      install $build app; ./app; cp $build copy; ./copy
                  done; done";
    let command = ["--", "sh", "-ec", script];
    let outcome =
        Outcome::of(sandbox.command(SAMPCOV).arg("run").args(Report::OPTIONS).args(command));
    let report = Report::read(&sandbox, outcome.success());
    for (name, ran) in [("a_runs", true), ("b_runs", true), ("a_never", false), ("b_never", false)]
    {
        let copies: Vec<_> = report.list("functions").filter(|it| it["name"] == name).collect();
        assert!(!copies.is_empty(), "{name} is not listed");
        assert_eq!(copies.iter().any(|it| it["status"] != "not_seen"), ran, "{name}");
    }
}
