//! The target runs on unchanged, whatever happens to it or to sampcov.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal::{self, SIGCONT, SIGINT, SIGKILL, SIGSTOP, SIGTERM, SIGUSR1};
use sampcov::os::process::{self, status_field};

use crate::support::{
    Attached, Build, Outcome, Running, SAMPCOV, Sandbox, ptrace_works, wait_until,
};

struct Waiter(Running);

impl Waiter {
    fn start(sandbox: &Sandbox) -> Self {
        Self(sandbox.spawn(&Build::new("waiter.c").finish(), &[]))
    }

    /// How often a wait gave EINTR. Returns only when this many signals, and no more, have come,
    /// and each kind of wait has timed out again.
    fn interruptions(&mut self, signals: u32) -> u32 {
        self.0.send_line(&signals.to_string());
        let answer = self.0.read_line();
        let count = answer.strip_suffix(&format!(" interruptions, {signals} signals"));
        count.unwrap_or_else(|| panic!("after {signals} signals: {answer}")).parse().unwrap()
    }

    /// One field of the status of each thread.
    fn status(&self, field: &str) -> Vec<String> {
        process::threads(self.0.pid()).map(|task| status_field(task.tid, field).unwrap()).collect()
    }

    fn code(&self) -> Vec<u8> {
        let memory = File::open(format!("/proc/{}/mem", self.0.pid())).unwrap();
        let files = process::mappings(self.0.pid()).into_iter().filter(|it| it.inode != 0);
        let read = |range: std::ops::Range<sampcov::arch::address::RuntimeAddress>| {
            let mut bytes = vec![0; (range.end - range.start) as usize];
            memory.read_exact_at(&mut bytes, range.start.0).unwrap();
            bytes
        };
        files.flat_map(|mapping| read(mapping.range)).collect()
    }
}

/// `SAMPCOV_ROUNDS=200` is the long form.
fn end_sampcov_at_random_moments(backend: &str) {
    let rounds = std::env::var("SAMPCOV_ROUNDS").map_or(15, |rounds| rounds.parse().unwrap());
    let sandbox = Sandbox::unprivileged();
    let mut waiter = Waiter::start(&sandbox);
    let (code, pid) = (waiter.code(), waiter.0.pid().to_string());
    let (mut random, mut interruptions) = (fastrand::Rng::with_seed(5), 0);
    for signal in [SIGINT, SIGTERM, SIGKILL].into_iter().cycle().take(rounds) {
        let mut command = sandbox.command(SAMPCOV);
        command.args(["attach", &pid, "--backend", backend, "-o", "out.sampcov"]);
        let mut sampcov =
            Running::start(command.stderr(File::create(sandbox.path("log")).unwrap()));
        sleep(Duration::from_micros(random.u64(..250_000)));
        assert!(sampcov.is_alive(), "{}", sandbox.read("log"));
        sampcov.signal(signal);
        sampcov.wait();

        assert!(waiter.status("TracerPid").iter().all(|tracer| tracer == "0"));
        let before = std::mem::replace(&mut interruptions, waiter.interruptions(0));
        let allowed = u32::from(backend == "ptrace" && signal == SIGKILL);
        assert!(interruptions - before <= allowed, "{signal} broke off a wait");
    }
    assert!(!code.is_empty() && waiter.code() == code);
}

#[test]
fn any_end_of_sampcov_leaves_the_target_running_with_perf() {
    end_sampcov_at_random_moments("perf");
}

#[test]
fn any_end_of_sampcov_leaves_the_target_running_with_ptrace() {
    if ptrace_works() {
        end_sampcov_at_random_moments("ptrace");
    }
}

#[test]
fn a_stopped_sampcov_does_not_stall_the_target_and_counts_what_it_missed() {
    let sandbox = Sandbox::unprivileged();
    let mut waiter = Waiter::start(&sandbox);
    let attached = Attached::to(&sandbox, &waiter.0, &["--backend", "perf", "-F", "999"]);
    attached.sampcov.signal(SIGSTOP);
    for _ in 0..200 {
        assert_eq!(waiter.interruptions(0), 0);
    }
    // That is more samples than any ring holds.
    waiter.0.run_for(1500);
    attached.sampcov.signal(SIGCONT);
    for _ in 0..50 {
        assert_eq!(waiter.interruptions(0), 0);
    }
    assert!(attached.interrupt().count("lost_samples") > 0);
}

fn check_waits_and_signals(options: &[&str]) {
    let sandbox = Sandbox::unprivileged();
    let mut waiter = Waiter::start(&sandbox);
    let attached = Attached::to(&sandbox, &waiter.0, &[options, &["-F", "2000"]].concat());
    for round in 1..=20 {
        // Real-time signals queue up. Two of another kind could merge.
        let burst = "for i in $(seq 200); do kill -s RTMIN+1 $0; done";
        let pid = waiter.0.pid().to_string();
        Outcome::of(sandbox.command("bash").args(["-c", burst, &pid])).success();
        waiter.0.signal(SIGUSR1);
        assert_eq!(waiter.interruptions(201 * round), 0);
    }

    let mut expect_after = |signal: Signal, stopped: bool| {
        waiter.0.signal(signal);
        let has_obeyed = |state: &String| state.starts_with('T') == stopped;
        wait_until("all threads obey", || waiter.status("State").iter().all(has_obeyed));
        (!stopped).then(|| waiter.interruptions(201 * 20));
    };
    for _ in 0..20 {
        expect_after(SIGSTOP, true);
        expect_after(SIGCONT, false);
    }
    expect_after(SIGSTOP, true);
    assert!(attached.interrupt().total("receive") > 0.0);
    assert!(waiter.status("State").iter().all(|state| state.starts_with('T')));
    waiter.0.signal(SIGCONT);
    waiter.interruptions(201 * 20);
}

#[test]
fn waits_and_signals_work_as_ever_with_perf() {
    check_waits_and_signals(&["--backend", "perf"]);
}

#[test]
fn waits_and_signals_work_as_ever_with_ptrace_and_the_wall_clock() {
    if ptrace_works() {
        check_waits_and_signals(&["--backend", "ptrace", "--clock", "wall"]);
    }
}

#[test]
fn ptrace_leaves_alone_a_program_that_needs_it_and_says_so() {
    let sandbox = Sandbox::new();
    let run = |flags: &[&str], options: &str| {
        let program = Build::new("self_traced.c").flags(flags).finish();
        let options = format!("ASAN_OPTIONS={options}");
        sandbox.run(&["--backend", "ptrace"], &["env", &options, program.path.to_str().unwrap()])
    };
    for (flags, cause) in [
        (&["-fsanitize=address"][..], "LeakSanitizer"),
        (&["-fsanitize=address", "-static-libasan", "-s"], "LeakSanitizer"),
        (&["-fsanitize=leak"], "LeakSanitizer"),
        (&["-DDEBUGGER"], "own use of ptrace"),
        (&["-DDEBUGGER", "-static"], "own use of ptrace"),
    ] {
        let report = run(flags, "");
        let notices = report.json["health"]["findings"].to_string();
        assert!(
            notices.contains("self_traced is not sampled") && notices.contains(cause),
            "{flags:?}: {notices}"
        );
        assert_eq!(report.share_under(&["work"]).max(0.0), 0.0, "{flags:?}");
    }
    assert!(run(&["-fsanitize=address"], "detect_leaks=0").total("work") > 0.0);
    assert!(run(&["-static"], "").total("work") > 0.0);
}
