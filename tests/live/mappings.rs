//! Samples go to the file that the process mapped, and never to another.

mod whereabouts;

use std::fs;

use crate::support::{Build, Outcome, Program, Report, Running, Sandbox, skip};

fn plugin(function: &str) -> Program {
    Build::new("plugin.c").flags(&["-shared", "-fPIC", &format!("-DWORK={function}")]).finish()
}

fn has_hotspot(report: &Report, function: &str) -> bool {
    report.list("hotspots").any(|hotspot| hotspot["function"] == function)
}

/// Profiles a host whose library, which works in `first`, is then replaced.
fn replace_library(sandbox: Sandbox, replacement: &str) -> Report {
    let library = sandbox.install(&plugin("first").path, "lib.so");
    let target = sandbox.spawn(&Build::new("host.c").finish(), &["./lib.so"]);
    fs::rename(sandbox.install(&plugin(replacement).path, "new.so"), library).unwrap();
    let report = sandbox.attach(&target, &["-d", "1s"]);
    assert!(report.whole_stacks() >= 0.99, "{:?}", report.stacks);
    report
}

#[test]
fn libraries_that_take_turns_at_one_address_are_told_apart() {
    let sandbox = Sandbox::new();
    for name in ["first", "second"] {
        sandbox.install(&plugin(name).path, format!("{name}.so"));
    }
    let target = sandbox.spawn(&Build::new("host.c").finish(), &["./first.so", "./second.so"]);
    let report = sandbox.attach(&target, &["-d", "2s"]);
    for name in ["first", "second"] {
        assert!(report.share_under(&["main", "run", name]) > 0.3, "{:?}", report.stacks);
        assert!(report.module(&format!("/{name}.so"))["lines"]["observed"].as_u64() > Some(0));
    }
}

#[test]
fn a_replaced_program_keeps_its_lines() {
    let (sandbox, program) = (Sandbox::unprivileged(), Build::new("split.c").finish());
    let path = sandbox.install(&program.path, "a service");
    let target = Running::ready(&mut sandbox.command(&path));
    fs::rename(sandbox.install(&Build::new("demo.c").finish().path, "new"), path).unwrap();
    let report = sandbox.attach(&target, &["-d", "1s"]);
    assert!(report.covers(&program, "sixty") && report.total("sixty") > 0.4);
    assert!(report.module("/a service")["lines"]["observed"].as_u64() > Some(0));
}

#[test]
fn a_replaced_library_is_read_from_memory_by_an_ordinary_user() {
    let report = replace_library(Sandbox::unprivileged(), "second");
    assert!(!has_hotspot(&report, "second"));
    assert!(report.share_under(&["main"]) > 0.8, "{:?}", report.stacks);
    let hottest = report.list("hotspots").next().unwrap();
    assert!(hottest["module"].as_str().unwrap().ends_with("/lib.so"), "{hottest}");
    assert!(report.json.to_string().contains("read from memory"), "{}", report.stdout);
}

#[test]
fn a_library_replaced_by_the_same_build_keeps_its_lines() {
    let report = replace_library(Sandbox::unprivileged(), "first");
    assert!(report.covers(&plugin("first"), "common"));
}

#[test]
fn a_replaced_library_keeps_its_lines_for_those_who_may_open_mapped_files() {
    let link = fs::read_dir("/proc/self/map_files").unwrap().next().unwrap().unwrap();
    let privileged = fs::File::open(link.path()).is_ok();
    let report = replace_library(Sandbox::new(), "second");
    assert!(!has_hotspot(&report, "second"));
    assert_eq!(has_hotspot(&report, "first"), privileged);
    assert!(!privileged || report.covers(&plugin("first"), "common"));
}

/// The target sees an overlay at `app`, where sampcov sees other builds under the same names.
#[test]
fn in_a_container() {
    const UNSHARE: [&str; 5] = ["--map-root-user", "--mount", "--pid", "--kill-child", "--fork"];
    let sandbox = Sandbox::unprivileged();
    sandbox.install(&Build::new("frames.c").finish().path, "image/frames");
    sandbox.install(&Build::new("host.c").finish().path, "image/host");
    sandbox.install(&plugin("first").path, "libraries/lib.so");
    sandbox.install(&Build::new("demo.c").finish().path, "app/host");
    sandbox.install(&plugin("second").path, "app/lib.so");
    let contained = |script: &str| {
        let mut command = sandbox.command("unshare");
        command.args(UNSHARE).args(["sh", "-c", script]);
        command
    };
    let overlay = "mount -t overlay -o lowerdir=image:libraries none app";
    if !Outcome::of(&mut contained(overlay)).status.success() {
        return skip("an ordinary user cannot mount an overlay in a namespace");
    }

    let target = Running::ready(&mut contained(&format!("{overlay} && exec app/host app/lib.so")));
    let report = sandbox.attach(&target, &["-d", "1s"]);
    assert!(report.share_under(&["main", "run", "first"]) > 0.8, "{:?}", report.stacks);
    assert!(report.covers(&plugin("first"), "common"));

    // Its JIT map is in a `/tmp` of its own, and named for the pid that it has inside.
    let script = "mount -c -t tmpfs none /tmp && exec image/frames jit";
    let report = sandbox.attach(&Running::ready(&mut contained(script)), &["-d", "1s"]);
    assert!(report.total("jitted countdown") > 0.8, "{:?}", report.stacks);
}

#[test]
fn a_function_that_is_redirected_in_memory_is_not_covered_by_the_calls_to_it() {
    let (sandbox, program) = (Sandbox::unprivileged(), Build::new("hooked.c").finish());
    let report = sandbox.attach(&sandbox.spawn(&program, &[]), &["-d", "1s"]);
    let original = report.list("functions").find(|function| function["name"] == "original");
    assert_eq!(original.unwrap()["status"], "not_seen");
    assert!(report.covers(&program, "common") && !report.covers(&program, "dead"));
    assert!(report.json.to_string().contains("patched in memory"), "{}", report.stdout);
}

#[test]
fn functions_that_the_linker_folded_do_not_prove_each_others_lines() {
    let flags = ["-ffunction-sections", "-fno-ipa-icf", "-fuse-ld=lld", "-Wl,--icf=all"];
    let (sandbox, program) = (Sandbox::new(), Build::new("twins.c").flags(&flags).finish());
    let report = sandbox.attach(&sandbox.spawn(&program, &[]), &["-d", "1s"]);
    assert!(report.covers(&program, "common") && !report.covers(&program, "dead"));
    assert!(report.json.to_string().contains("the linker folded"), "{}", report.stdout);
}
