//! Kills or stops sampcov at random moments. `SAMPCOV_ROUNDS=200` runs the long form.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use sampcov::os::process;

use super::uprobes_work;
use crate::support::{Build, Program, Running, SAMPCOV, Sandbox, wait_until};

/// Gives each round its signal, and a delay that is as likely to be short as long.
fn rounds() -> impl Iterator<Item = (Signal, Duration)> {
    let count = std::env::var("SAMPCOV_ROUNDS").map_or(3, |count| count.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(count as u64);
    let signals = [Signal::SIGKILL, Signal::SIGSTOP, Signal::SIGTSTP].into_iter().cycle();
    signals
        .take(count)
        .map(move |signal| (signal, Duration::from_secs_f64(0.004 * 100f64.powf(random.f64()))))
}

/// How many passes `sprawl.c` has made, and whether its code is as in its file.
fn state(target: &mut Running) -> (u64, bool) {
    target.send_line("");
    let answer = target.read_line();
    (answer.split(' ').next().unwrap().parse().unwrap(), answer.ends_with("intact"))
}

/// Returns how long it took until the target had made a thousand more passes.
fn assert_works(target: &mut Running) -> Duration {
    let (start, (before, _)) = (Instant::now(), state(target));
    wait_until("the target makes progress", || state(target).0 > before + 1000);
    start.elapsed()
}

fn await_stop(sampcov: &Running) {
    let state = || process::status_field(sampcov.pid(), "State").unwrap();
    wait_until("sampcov stops", || state().starts_with('T'));
}

#[test]
fn a_command_outlives_whatever_happens_to_sampcov() {
    outlives(&Build::new("sprawl.c").finish(), &[]);
}

#[test]
fn a_command_that_runs_copies_of_its_functions_does_too() {
    outlives(&Build::new("sprawl.c").flags(&["-O0"]).finish(), &["--criteria=all"]);
}

fn outlives(program: &Program, options: &[&str]) {
    let (sandbox, mut slowest) = (Sandbox::new(), Duration::ZERO);
    for (signal, delay) in rounds() {
        let mut command = sandbox.command(SAMPCOV);
        command
            .arg("run")
            .args(options)
            .args(["--exact", "-o", "out", "--", "sh", "-c", "echo ready; exec $0"])
            .arg(&program.path);
        // The command shares sampcov's input and output, so they stay open after sampcov's end.
        let mut job = Running::ready(command.process_group(0).stderr(Stdio::null()));
        let sampcov = Pid::from_raw(job.pid());
        std::thread::sleep(delay);
        if signal == Signal::SIGTSTP {
            killpg(sampcov, signal).unwrap();
            await_stop(&job);
            killpg(sampcov, Signal::SIGCONT).unwrap();
        } else {
            kill(sampcov, signal).unwrap();
        }
        let pid: i32 = job.read_line().strip_prefix("ready ").unwrap().parse().unwrap();
        slowest = slowest.max(assert_works(&mut job));
        job.signal(Signal::SIGKILL);
        wait_until("the command is let go", || {
            process::threads(pid)
                .all(|task| process::status_field(task.tid, "TracerPid").unwrap() == "0")
        });
        wait_until("the code is as in the file", || state(&mut job).1);
        assert_works(&mut job);
    }
    eprintln!("a thousand passes took at most {slowest:?}");
}

#[test]
fn an_attached_process_outlives_whatever_happens_to_sampcov() {
    if !uprobes_work() {
        return;
    }
    let (sandbox, program) = (Sandbox::new(), Build::new("sprawl.c").finish());
    let mut slowest = Duration::ZERO;
    for (signal, delay) in rounds() {
        let mut target = sandbox.spawn(&program, &[]);
        let mut command = sandbox.command(SAMPCOV);
        command.args(["attach", "--exact", "-o", "out", &target.pid().to_string()]);
        let mut sampcov = Running::start(command.process_group(0).stderr(Stdio::null()));
        std::thread::sleep(delay);
        sampcov.signal(signal);
        if signal == Signal::SIGKILL {
            sampcov.wait();
        } else {
            await_stop(&sampcov);
        }
        slowest = slowest.max(assert_works(&mut target));
        wait_until("the code is as in the file", || state(&mut target).1);
        if signal != Signal::SIGKILL {
            sampcov.signal(Signal::SIGCONT);
            wait_until("the traps are back", || !state(&mut target).1);
            sampcov.signal(Signal::SIGINT);
            assert!(sampcov.wait().success() && state(&mut target).1);
        }
    }
    eprintln!("a thousand passes took at most {slowest:?}");
}
