//! A target that cannot be sampled gets one message with the cause, and `doctor` gives the fix.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use nix::unistd::geteuid;
use sampcov::os::process;

use crate::support::{Build, Outcome, Running, SAMPCOV, Sandbox, wait_until};

#[track_caller]
fn assert_refused(Outcome { status, stdout, stderr }: Outcome, words: &[&str]) {
    assert!(status.code().is_some_and(|code| code != 0 && code != 101), "{status}: {stderr}");
    assert!(stdout.is_empty() && words.iter().all(|word| stderr.contains(word)), "{stderr}");
}

fn attach(sandbox: &Sandbox, target: impl ToString) -> Outcome {
    sandbox.sampcov(&["attach", &target.to_string(), "-d", "200ms"])
}

/// A sleeping target, under a name that no other process has.
fn sleeper(sandbox: &Sandbox, name: &str) -> (Running, String) {
    let name = format!("{name}-{}", std::process::id());
    if !sandbox.path(&name).exists() {
        sandbox.install(&Build::new("frames.c").finish().path, &name);
    }
    (Running::ready(sandbox.command(sandbox.path(&name)).arg("asleep")), name)
}

#[test]
fn no_such_process() {
    let sandbox = Sandbox::new();
    for target in ["0", "99999999", "99999999999999999999", "no-process-has-this-name"] {
        assert_refused(attach(&sandbox, target), &["no such process", target]);
    }
}

#[test]
fn a_name_must_fit_one_process() {
    let sandbox = Sandbox::new();
    let (first, name) = sleeper(&sandbox, "longer-than-the-kernel-keeps");
    attach(&sandbox, &name).success();
    let (second, _) = sleeper(&sandbox, "longer-than-the-kernel-keeps");
    let pids = [&first, &second].map(|target| target.pid().to_string());
    assert_refused(attach(&sandbox, &name), &["ambiguous", &pids[0], &pids[1]]);
}

#[test]
fn a_thread_id_means_its_process() {
    let target = Sandbox::new().spawn(&Build::new("split.c").finish(), &["2"]);
    let thread = process::threads(target.pid()).find(|task| task.tid != task.pid).unwrap();
    assert_eq!(process::find(&thread.tid.to_string()).unwrap(), target.pid());
}

#[test]
fn a_zombie() {
    let sandbox = Sandbox::new();
    let (target, _) = sleeper(&sandbox, "zombie");
    target.signal(Signal::SIGKILL);
    wait_until("it has exited", || !process::is_alive(target.pid()));
    assert_refused(attach(&sandbox, target.pid()), &["zombie"]);
}

#[test]
fn a_process_of_someone_else() {
    let sandbox = Sandbox::unprivileged();
    // Even its own user may not look into a process whose program is unreadable.
    let secret = sandbox.install(&Build::new("frames.c").finish().path, "secret");
    fs::set_permissions(&secret, Permissions::from_mode(0o111)).unwrap();
    let target = Running::ready(sandbox.command("env").arg(secret).arg("asleep"));
    assert_refused(attach(&sandbox, target.pid()), &["not permitted", "CAP_SYS_PTRACE"]);
    if geteuid().is_root() {
        let (target, _) = sleeper(&Sandbox::new(), "roots");
        assert_refused(attach(&sandbox, target.pid()), &["not permitted", "owned by user root"]);
    }
}

#[test]
fn a_32_bit_program() {
    let sandbox = Sandbox::new();
    let program = Build::new("narrow.c").flags(&["-m32", "-static", "-nostdlib"]).finish();
    let target = sandbox.spawn(&program, &[]);
    assert_refused(attach(&sandbox, target.pid()), &["another architecture", "x86-64"]);
}

#[test]
fn perf_under_seccomp() {
    let (sandbox, filter) = (Sandbox::new(), Build::new("no_perf.c").finish());
    let pid = |target: &Running| target.pid().to_string();
    let (target, _) = sleeper(&sandbox, "filtered");
    let filtered = |arguments: &[&str]| {
        Outcome::of(sandbox.command(&filter.path).arg(SAMPCOV).args(arguments))
    };
    let outcome = filtered(&["attach", &pid(&target), "--backend", "perf"]);
    assert_refused(outcome, &["not permitted", "seccomp", "--cap-add PERFMON"]);
    let advice = filtered(&["doctor"]).success().stdout;
    assert!(advice.contains("seccomp") && advice.contains("--cap-add PERFMON"), "{advice}");
}

#[test]
fn the_doctor_names_the_compiler_flags_that_a_program_lacks() {
    let sandbox = Sandbox::unprivileged();
    let advice = |flags: &[&str]| {
        let target = sandbox.spawn(&Build::new("frames.c").flags(flags).finish(), &["asleep"]);
        sandbox.sampcov(&["doctor", &target.pid().to_string()]).success().stdout
    };
    let plain = advice(&[]);
    assert!(plain.contains("has lines") && plain.contains("4 debug registers"), "{plain}");
    let bare = advice(&["-g0", "-fno-asynchronous-unwind-tables"]);
    assert!(bare.contains("C++: -g") && bare.contains("-fasynchronous-unwind-tables"), "{bare}");
}

#[test]
fn a_disk_that_takes_no_data_is_refused_before_the_command_starts() {
    let sandbox = Sandbox::new();
    for output in [&["-o", "out.sampcov"][..], &[]] {
        let mut command = sandbox.command("prlimit");
        command.args(["--fsize=0", SAMPCOV, "run"]).args(output).args(["--", "echo", "started"]);
        assert_refused(Outcome::of(&mut command), &["cannot write", "free some space"]);
    }
}

#[test]
fn a_limit_on_memory_is_enough_or_is_named() {
    let sandbox = Sandbox::new();
    let run_within = |megabytes: u32| {
        let mut command = sandbox.command("prlimit");
        command.args([format!("--as={}", megabytes << 20), "--core=0".into()]);
        Outcome::of(command.args([SAMPCOV, "run", "-o", "out.sampcov", "--", "true"]))
    };
    // Below the size of sampcov's own file, it may not even be loaded.
    let least = (fs::metadata(SAMPCOV).unwrap().len() >> 20).min(48) as u32;
    for megabytes in (least..least + 40).step_by(4) {
        let outcome = run_within(megabytes);
        if !outcome.status.success() {
            assert_eq!(outcome.status.code(), Some(125), "{megabytes} MB: {outcome:?}");
            assert!(outcome.stderr.contains("ulimit -"), "{megabytes} MB: {outcome:?}");
        }
    }
    run_within(400).success();
}
