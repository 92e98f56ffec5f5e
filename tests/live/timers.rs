//! Shares stay true for targets that defeat a plain timer, and limits only degrade a recording.

use sampcov::capture::perf::samples_kernel;
use sampcov::os::process::access;

use crate::support::{
    Build, Outcome, Program, Report, Running, SAMPCOV, Sandbox, alone, ptrace_works, skip,
};

/// Attaches with a sampcov that `wrapper` starts.
fn attach_through(
    sandbox: &Sandbox,
    wrapper: &[&str],
    target: &Running,
    options: &[&str],
) -> Report {
    let sampcov = sandbox.install(SAMPCOV.as_ref(), "sampcov");
    let mut command = sandbox.command(wrapper[0]);
    command.args(&wrapper[1..]).arg(sampcov).args(["attach", &target.pid().to_string()]);
    Report::read(sandbox, Outcome::of(command.args(Report::OPTIONS).args(options)).success())
}

fn record(program: &Program, argument: &str, options: &[&str]) -> Report {
    let _alone = alone();
    let sandbox = Sandbox::unprivileged();
    sandbox.attach(&sandbox.spawn(program, &[argument]), options)
}

#[track_caller]
fn assert_near(share: f64, truth: f64, tolerance: f64, report: &Report) {
    println!("{share:.3} for {truth}");
    assert!((share - truth).abs() <= tolerance, "{share} is not {truth}\n{}", report.stdout);
}

/// The two functions do the same work. Handing over between them is kernel time.
fn check_crowd(threads: &str) {
    let report = record(&Build::new("crowd.c").finish(), threads, &["-d", "4s", "-F", "999"]);
    let (brief, steady) = (report.total("brief"), report.total("steady"));
    assert_near(brief / (brief + steady), 0.5, 0.05, &report);
    assert!(brief + steady > 0.6, "{}", report.stdout);
}

#[test]
fn two_thousand_briefly_busy_threads_get_their_share() {
    check_crowd("2000");
}

#[test]
fn short_lived_threads_get_their_share() {
    check_crowd("0");
}

#[test]
fn there_is_no_estimate_where_short_lived_threads_do_half_the_work() {
    let report = record(&Build::new("crowd.c").finish(), "0", &["-d", "2s", "-F", "999"]);
    assert!(report.json["totals"]["blocks"]["estimate"].is_null(), "{}", report.stdout);
    assert!(report.json["outlook"].as_str().unwrap().contains("--exact"), "{}", report.stdout);
}

#[test]
fn short_lived_processes_get_their_share() {
    check_crowd("-1");
}

#[test]
fn a_phase_locked_to_the_sampling_period_gets_its_share() {
    let program = Build::new("locked.c").finish();
    for backend in ["perf", "ptrace"].into_iter().filter(|&it| it == "perf" || ptrace_works()) {
        let report = record(&program, "1000000", &["-d", "3s", "-F", "1000", "--backend", backend]);
        assert_near(report.total("tenth"), 0.1, 0.03, &report);
    }
}

#[test]
fn a_chosen_high_rate_is_kept_with_every_core_busy() {
    let cores = std::thread::available_parallelism().unwrap().to_string();
    let report = record(&Build::new("split.c").finish(), &cores, &["-d", "2s", "-F", "4999"]);
    // Whether any is lost depends on the machine's load, so `benches/compare` measures that.
    let taken = (report.count("samples") + report.count("lost_samples")) as f64;
    let cpu_seconds = report.json["health"]["cpu_seconds"].as_f64().unwrap();
    assert_near(taken / cpu_seconds / 4999.0, 1.0, 0.15, &report);
}

#[test]
fn ptrace_takes_over_when_seccomp_refuses_perf() {
    if !ptrace_works() {
        return;
    }
    let (split, filter) = (Build::new("split.c").finish(), Build::new("no_perf.c").finish());
    let _alone = alone();
    let sandbox = Sandbox::unprivileged();
    let target = sandbox.spawn(&split, &[]);
    let report = attach_through(&sandbox, &[filter.path.to_str().unwrap()], &target, &["-d", "3s"]);
    assert_eq!(report.json["backend"], "ptrace");
    assert!(report.stdout.contains("seccomp") && report.stdout.contains("no probes"));
    for (function, truth) in [("sixty", 0.6), ("thirty", 0.3), ("ten", 0.1)] {
        assert_near(report.total(function), truth, 0.05, &report);
    }
    assert!(report.whole_stacks() >= 0.99 && report.covers(&split, "sixty"));
}

#[test]
fn with_few_descriptors_the_busiest_threads_are_sampled() {
    let sandbox = Sandbox::unprivileged();
    let target = sandbox.spawn(&Build::new("crowd.c").finish(), &["2000"]);
    let report = attach_through(&sandbox, &["prlimit", "--nofile=1024"], &target, &["-d", "2s"]);
    assert!(report.total("steady") > 0.1, "{}", report.stdout);
    assert!(report.stdout.contains("ulimit -Hn"), "{}", report.stdout);
    assert!(report.total("[kernel and unsampled]") > 0.1, "{}", report.stdout);
}

#[test]
fn sampling_needs_no_locked_memory_of_its_own() {
    let program = Build::new("split.c").finish();
    // The kernel's allowance is shared by all processes of a user.
    let _alone = alone();
    let sandbox = Sandbox::unprivileged();
    let target = sandbox.spawn(&program, &[]);
    let report = attach_through(&sandbox, &["prlimit", "--memlock=0"], &target, &["-d", "1s"]);
    assert_eq!(report.json["backend"], "perf");
    assert_near(report.total("sixty"), 0.6, 0.1, &report);
}

const IN_THE_KERNEL: &[&str] = &["dd", "if=/dev/urandom", "of=/dev/null", "bs=1M", "count=100"];

#[test]
fn time_in_the_kernel_has_its_names_on_top_of_the_call_that_caused_it() {
    if !samples_kernel() {
        return skip("this user may not sample the kernel");
    }
    let sandbox = Sandbox::new();
    let report = sandbox.run(&[], IN_THE_KERNEL);
    assert_eq!(report.hotspot("ksys_read")["module"], "[kernel]");
    assert!(report.total("ksys_read") > 0.6, "{}", report.stderr);
    let is_under_user_code =
        |stack: &[String]| stack.iter().position(|it| it == "ksys_read") > Some(3);
    let in_read = report.stacks.iter().filter(|(stack, _)| stack.contains(&"vfs_read".into()));
    assert!(
        in_read.clone().count() > 0 && in_read.clone().all(|(stack, _)| is_under_user_code(stack))
    );
    assert!(!report.json.to_string().contains("0xffffffff"));
}

#[test]
fn time_in_the_kernel_that_may_not_be_sampled_has_a_row_of_its_own() {
    let report = Sandbox::unprivileged().run(&[], IN_THE_KERNEL);
    let is_allowed = access::sysctl("perf_event_paranoid") < Some(2);
    let row = if is_allowed { "ksys_read" } else { "[kernel and unsampled]" };
    assert!(report.total(row) > 0.6, "{}", report.stderr);
    assert_eq!(report.findings().contains("give it CAP_PERFMON"), !is_allowed);
}

#[test]
fn the_wall_clock_shows_where_threads_wait() {
    if !ptrace_works() {
        return;
    }
    let program = Build::new("crowd.c").finish();
    for backend in ["perf", "ptrace"] {
        // At any moment, one of the four threads works and three wait.
        let report = record(&program, "3", &["-d", "3s", "--clock", "wall", "--backend", backend]);
        assert_near(report.total("take_turns"), 0.75, 0.07, &report);
        let (brief, steady) = (report.total("brief"), report.total("steady"));
        // On a busy machine a second thread may wait for a CPU, which counts as its work.
        assert!((0.13..0.5).contains(&(brief + steady)), "{}", report.stdout);
    }
}
