//! Stacks through frames that are hard to unwind.

use crate::support::{Build, Report, Sandbox};

fn profile(build: Build, kind: &str, options: &[&str]) -> Report {
    let sandbox = Sandbox::unprivileged();
    let target = sandbox.spawn(&build.finish(), &[kind]);
    let report = sandbox.attach(&target, &[&["-d", "1s"], options].concat());
    if kind == "jit" {
        std::fs::remove_file(format!("/tmp/perf-{}.map", target.pid())).unwrap();
    }
    assert!(report.whole_stacks() >= 0.99, "{:?}", report.stacks);
    report
}

#[track_caller]
fn check(build: Build, kind: &str, frames: &[&str], least_share: f64) {
    let report = profile(build, kind, &[]);
    assert!(report.share_under(frames) >= least_share, "{:?}", report.stacks);
}

fn frames() -> Build {
    Build::new("frames.c")
}

#[test]
fn in_the_vdso() {
    let report = profile(frames(), "vdso", &[]);
    let in_vdso = report.list("hotspots").filter(|hotspot| hotspot["module"] == "[vdso]");
    assert!(in_vdso.filter_map(|hotspot| hotspot["self"].as_f64()).sum::<f64>() > 0.2);
    assert!(report.share_under(&["main", "in_vdso"]) > 0.2, "{:?}", report.stacks);
}

#[test]
fn in_plt_stubs_with_and_without_cfi() {
    for linker in ["-fuse-ld=bfd", "-fuse-ld=lld"] {
        check(
            frames().flags(&[linker, "-Wl,-z,lazy"]),
            "plt",
            &["main", "in_plt", "getppid@plt"],
            0.8,
        );
    }
}

#[test]
fn in_a_signal_handler() {
    for build in [frames(), frames().flags(&["-static"])] {
        check(build, "signal", &["main", "interrupted", "handler", "work"], 0.8);
    }
}

#[test]
fn under_a_realigned_frame() {
    for compiler in ["gcc", "clang"] {
        check(frames().compiler(compiler), "realigned", &["main", "realigned", "work"], 0.8);
    }
}

#[test]
fn in_a_coroutine() {
    check(frames(), "coroutine", &["work", "burn"], 0.8);
}

#[test]
fn in_jit_code() {
    check(frames(), "jit", &["main", "in_jit", "jitted countdown"], 0.8);
}

#[test]
fn of_a_blocked_thread_whose_frame_pointer_is_unknown() {
    let build = frames().flags(&["-fno-omit-frame-pointer"]);
    let report = profile(build, "asleep", &["--clock", "wall"]);
    assert!(report.share_under(&["main", "asleep"]) > 0.9, "{:?}", report.stacks);
}

#[test]
fn of_250_frames() {
    let frames = [&["main"], &["descend"; 250][..], &["bottom"]].concat();
    check(Build::new("deep.c"), "250", &frames, 0.8);
}

#[test]
fn deeper_than_a_sample_are_counted_as_cut() {
    let sandbox = Sandbox::new();
    let target = sandbox.spawn(&Build::new("deep.c").finish(), &["1000"]);
    let report = sandbox.attach(&target, &["-d", "1s"]);
    assert!(report.whole_stacks() < 0.05 && report.total("bottom") > 0.8, "{}", report.stdout);
}

#[test]
fn of_fibers_end_at_a_planted_return_address_that_proves_nothing() {
    let layout = ["-fno-toplevel-reorder", "-falign-functions=1", "-fno-reorder-functions"];
    let program = Build::new("fibers.c").flags(&layout).flags(&["-fcf-protection=none"]).finish();
    let sandbox = Sandbox::new();
    let kinds = [("function", true), ("label", true), ("zero", true)];
    for (kind, is_whole) in kinds.into_iter().chain([("stale", false), ("anonymous", false)]) {
        let report = sandbox.attach(&sandbox.spawn(&program, &[kind]), &["-d", "1s"]);
        assert!(
            report.sampled_share_under(&["fiber", "work"]) > 0.9,
            "{kind}: {:?}",
            report.stacks
        );
        assert!(!is_whole || report.whole_stacks() > 0.99, "{kind}: {:?}", report.stacks);
        for name in ["refuse", "finish", "unmarked"] {
            let function = report.list("functions").find(|function| function["name"] == name);
            assert_eq!(function.unwrap()["status"], "not_seen", "{kind}: {name}");
        }
        assert!(!report.covers(&program, "dead"));
    }
}

#[test]
fn through_a_c_library_without_unwind_tables_or_frame_pointers() {
    if std::process::Command::new("musl-gcc").arg("--version").output().is_err() {
        return crate::support::skip("musl-gcc is not installed");
    }
    for linking in ["-static", "-pie"] {
        let build = Build::new("sorter.c").compiler("musl-gcc").flags(&[linking]);
        let sandbox = Sandbox::new();
        let report = sandbox.attach(&sandbox.spawn(&build.finish(), &[]), &["-d", "1s"]);
        assert!(
            report.sampled_share_under(&["keep_sorting", "sort"]) > 0.95,
            "{:?}",
            report.stacks
        );
        assert!(report.whole_stacks() > 0.9, "{:?}", report.stacks);
    }
}
