//! Probes: moving them safely, aiming them at chosen code, and watches.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use nix::unistd::{getpid, gettid};
use sampcov::arch::DEBUG_REGISTERS;
use sampcov::arch::address::RuntimeAddress;
use sampcov::os::process::Task;
use sampcov::probe::breakpoints::Breakpoints;
use sampcov::probe::{Provider, Request};

use crate::support::{Attached, Build, Program, Report, Sandbox, alone, wait_until};

#[inline(never)]
fn hot(value: u64) -> u64 {
    black_box(value)
}

fn spin(micros: u64) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_micros(micros) {}
}

fn request(address: u64) -> Request {
    Request { address: RuntimeAddress(address), passes: 1, stack_bytes: 64 }
}

/// A stalled probe traps on each pass, which would make one burst take 100 ms of CPU time or more.
#[test]
fn thousands_of_moves_that_race_with_hits_never_stall_the_thread() {
    let _alone = alone();
    let (tid, done) = (AtomicU64::new(0), AtomicBool::new(false));
    let cpu_time = || Duration::from(nix::time::ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
    std::thread::scope(|scope| {
        let target = scope.spawn(|| {
            tid.store(gettid().as_raw() as u64, Relaxed);
            let (mut longest, start) = (Duration::ZERO, Instant::now());
            while !done.load(Relaxed) && start.elapsed() < Duration::from_secs(120) {
                let before = cpu_time();
                (0..50_000).for_each(|pass| _ = hot(pass));
                longest = longest.max(cpu_time() - before);
                spin(400);
            }
            longest
        });
        wait_until("the thread runs", || tid.load(Relaxed) != 0);
        let task = Task { pid: getpid().as_raw(), tid: tid.load(Relaxed) as i32 };
        let mut breakpoints = Breakpoints::default();
        let (mut random, mut rounds) = (fastrand::Rng::with_seed(1), [0, 0]);
        // The same requests each time, so that a probe is kept whenever it seems not to have fired.
        let requests = [request(hot as *const () as u64), request(spin as *const () as u64 + 1)];
        for round in 0..5000 {
            breakpoints.disarm(task);
            let hits = breakpoints.hits(task);
            assert!(hits.len() <= requests.len());
            rounds[usize::from(hits.is_empty())] += 1;
            assert_eq!(breakpoints.arm(task, &requests).count, requests.len());
            spin(if round % 500 == 499 { 300_000 } else { random.u64(..300) });
        }
        done.store(true, Relaxed);
        let longest = target.join().unwrap();
        assert!(rounds.iter().all(|&count| count > 200), "hit and missed: {rounds:?}");
        assert!(longest < Duration::from_millis(50), "a burst took {longest:?}");
    });
}

fn place(program: &Program, marker: &str) -> String {
    format!("orders.c:{}", program.line(marker))
}

/// Records while the target carries out the orders.
fn record(
    options: impl Fn(&Program) -> Vec<String>,
    orders: &[&str],
) -> (Program, Report, Sandbox) {
    let (program, sandbox) = (Build::new("orders.c").finish(), Sandbox::new());
    let mut target = sandbox.spawn(&program, &[]);
    let options = options(&program);
    let attached =
        Attached::to(&sandbox, &target, &options.iter().map(String::as_str).collect::<Vec<_>>());
    // Each of the two threads has probes, and perhaps watches.
    attached.wait_for_probes(if options.iter().any(|it| it.starts_with("--watch")) {
        4
    } else {
        2
    });
    target.run_for(300);
    orders.iter().for_each(|order| target.send_line(order));
    let report = if orders == ["crash"] {
        attached.finish()
    } else {
        orders.iter().for_each(|_| assert_eq!(target.read_line(), "done"));
        target.run_for(if orders == ["night"] { 1500 } else { 100 });
        attached.interrupt()
    };
    (program, report, sandbox)
}

#[test]
fn a_watch_catches_the_one_run_of_a_line_with_its_thread_and_stack() {
    let (program, report, _sandbox) = record(
        |program| vec![format!("--watch={}", place(program, "refund"))],
        &["cancel", "refund"],
    );
    let hit = &report.json["watches"][0]["hit"];
    assert_eq!(hit["tid"], report.json["runs"][0]["pid"]);
    assert_eq!(
        (&hit["stack"][0]["function"], &hit["stack"][0]["line"]),
        (&"refund".into(), &program.line("refund").into())
    );
    assert_eq!(hit["stack"][1]["function"], "main");
    assert!(report.covers(&program, "refund"));
    assert!(
        report.list("hotspots").all(|hotspot| hotspot["function"] != "refund"),
        "a hit is no time"
    );
}

#[test]
fn a_watch_covers_each_inlined_copy_and_says_how_long_nothing_ran() {
    let (_, report, _sandbox) =
        record(|_| vec!["--watch=audit".into(), "--watch=crash".into()], &["cancel"]);
    let [audit, crash] = [0, 1].map(|watch| &report.json["watches"][watch]);
    assert_eq!(
        (&audit["addresses"], &audit["hit"]["stack"][1]["function"]),
        (&2.into(), &"cancel".into())
    );
    let watched = crash["watched"].as_array().unwrap();
    assert!(crash["hit"].is_null() && watched.len() == 2, "{crash}");
    assert!(watched.iter().all(|thread| thread["seconds"].as_f64().unwrap() > 0.1), "{crash}");
}

#[test]
fn a_watch_keeps_a_hit_that_comes_just_before_exec() {
    let (heir, split) = (Build::new("heir.c").finish(), Build::new("split.c").finish());
    let sandbox = Sandbox::new();
    let mut target = sandbox.spawn(&heir, &[split.path.to_str().unwrap()]);
    let watch = format!("--watch=heir.c:{}", heir.line("exec"));
    let attached = Attached::to(&sandbox, &target, &[&watch]);
    attached.wait_for_probes(2);
    target.run_for(300);
    target.send_line("exec");
    assert_eq!(target.read_line(), "ready");
    let report = attached.interrupt();
    assert_eq!(report.json["watches"][0]["hit"]["stack"][0]["function"], "carry_on");
}

#[test]
fn code_after_a_fault_is_not_covered_by_the_hit_before_it() {
    let (program, report, _sandbox) =
        record(|program| vec![format!("--watch={}", place(program, "before-fault"))], &["crash"]);
    assert!(report.json["watches"][0]["hit"].is_object());
    assert!(!report.covers(&program, "after-fault"));
}

#[test]
fn a_narrow_scope_catches_code_that_runs_once() {
    let (program, report, _sandbox) = record(|_| vec!["--function=refund".into()], &["refund"]);
    assert!(report.covers(&program, "refund"));
    let counted = Vec::from_iter(report.list("functions").map(|it| it["name"].as_str().unwrap()));
    assert!(counted.iter().all(|name| ["refund", "audit"].contains(name)), "{counted:?}");
}

#[test]
fn code_of_a_new_workload_is_found_after_the_old_has_dried_up() {
    let (program, report, _sandbox) = record(|_| Vec::new(), &["night"]);
    assert!(report.covers(&program, "night") && report.covers(&program, "seldom"));
    assert!(!report.covers(&program, "refund"));
}

#[test]
fn the_code_that_a_thread_wakes_to_is_found_though_it_runs_once() {
    // A sleeping thread does not show its frame pointer, so its callers are only guessed.
    let program = Build::new("journal.c").flags(&["-fno-omit-frame-pointer"]).finish();
    let sandbox = Sandbox::new();
    let mut target = sandbox.spawn(&program, &[]);
    let attached = Attached::to(&sandbox, &target, &[]);
    // The timer has an event and a ring on each CPU, and the probes have a leader.
    let all = 2 * sampcov::os::cpus::usable([]).len() + 1 + DEBUG_REGISTERS;
    attached.wait_for_probes(1);
    wait_until("all probes are in place", || attached.perf_events() == all);
    // They are switched on once the last is open.
    attached.wait_for_pause("session");
    target.send_line("go");
    target.run_for(100);
    assert!(attached.interrupt().covers(&program, "woken"));
}

#[test]
fn a_place_without_code_is_refused_with_the_nearest_that_has_some() {
    let (program, sandbox) = (Build::new("orders.c").finish(), Sandbox::new());
    let target = sandbox.spawn(&program, &[]);
    let nearest = format!("nearest that has is orders.c:{}", program.line("comment") + 1);
    for (place, remedy) in [
        (place(&program, "comment"), &*nearest),
        ("other.c:3".into(), "not a source"),
        ("nothing".into(), "no such function"),
    ] {
        let outcome = sandbox.sampcov(&["attach", &target.pid().to_string(), "--watch", &place]);
        assert!(!outcome.status.success() && outcome.stderr.contains(remedy), "{}", outcome.stderr);
    }
}

#[test]
fn without_a_free_debug_register_sampling_goes_on_and_the_user_is_told() {
    let (program, sandbox) = (Build::new("percent.c").finish(), Sandbox::new());
    let target = sandbox.spawn_for(2, &program, &[]);
    let mut debugger = Breakpoints::default();
    let requests = Vec::from_iter((0x1000..).take(DEBUG_REGISTERS).map(request));
    assert_eq!(debugger.arm(Task::main(target.pid()), &requests).count, DEBUG_REGISTERS);
    let report = sandbox.attach(&target, &[]);
    assert!(report.count("samples") > 500 && report.covers(&program, "common"));
    assert!(report.json["health"]["findings"].to_string().contains("no debug register is free"));
}
