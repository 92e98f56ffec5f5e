//! A benchmark: what sampcov takes from a program on an emulated machine, where each of its
//! operations costs many times as much. It works like `benches/compare/servers.py`.

use std::thread::sleep;
use std::time::Duration;

use sampcov::os::clock;

use crate::guest::set_sysctl;
use crate::support::{Attached, Build, Running, Sandbox, wait_until};

/// From here on, each pass of `sprawl.c` does the same work.
const WARM_PASSES: f64 = 64_000.0;

/// The passes that the target has made, and its CPU time.
fn progress(target: &mut Running) -> (f64, f64) {
    target.send_line("");
    let passes = target.read_line().split(' ').next().unwrap().parse().unwrap();
    (passes, clock::process_cpu_time(target.pid()).unwrap() as f64)
}

/// The first twin's CPU time for each pass over the second's.
fn cost_ratio(twins: &mut [Running; 2]) -> f64 {
    let before = twins.each_mut().map(progress);
    sleep(Duration::from_secs(10));
    let after = twins.each_mut().map(progress);
    let used = |twin: usize| after[twin].1 - before[twin].1;
    let [first, second] = [0, 1].map(|twin| used(twin) / (after[twin].0 - before[twin].0));
    first / second
}

pub fn print_the_measured_and_the_reported_cost() {
    set_sysctl("perf_event_paranoid", 2);
    let (sandbox, program) = (Sandbox::new(), Build::new("sprawl.c").finish());
    let start = || Running::ready(&mut sandbox.command(&program.path));
    let mut twins = [start(), start()];
    for twin in &mut twins {
        wait_until("it is warm", || progress(twin).0 > WARM_PASSES);
    }
    let usual = cost_ratio(&mut twins);
    println!("unwatched: measured {:.3}", cost_ratio(&mut twins) / usual - 1.0);
    for budget in ["5%", "1%"].repeat(3) {
        let attached = Attached::to(&sandbox, &twins[0], &["--budget", budget]);
        let ratio = cost_ratio(&mut twins);
        let report = attached.interrupt();
        let seconds = |field: &str| report.json["health"][field].as_f64().unwrap();
        let reported = seconds("cost_seconds") / seconds("cpu_seconds");
        let (measured, samples) = (ratio / usual - 1.0, report.count("samples"));
        println!("at {budget}: measured {measured:.3}, reported {reported:.3}, {samples} samples");
    }
}
