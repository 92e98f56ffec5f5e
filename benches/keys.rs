//! How soon the dashboard answers a key, measured from outside through a pseudo-terminal.
//!
//! `cargo bench --bench keys` opens a recording of 100,000 distinct stacks. With `-- COMMAND...` it
//! also starts that program, attaches, presses keys while the program's code is being read, and then
//! opens that recording.
//! `SAMPCOV` in the environment names another binary to measure.

#[path = "../tests/live/support/pty.rs"]
#[allow(dead_code)]
mod pty;

use std::env;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use sampcov::binary::Location;
use sampcov::recording::fixture::{Code, Fixture};
use sampcov::recording::*;

use pty::Pty;

const LIMIT: Duration = Duration::from_millis(50);
const SIZE: (u16, u16) = (160, 50);
const STACKS: usize = 100_000;
const FUNCTIONS: usize = 20_000;
const LINES: u32 = 8;
const LOADING: Duration = Duration::from_secs(15);

/// Keys for each view. The search is for a function of `many_stacks`.
const TOUR: [(&str, &str); 7] = [
    ("overview", "1jjGg"),
    ("hotspots", "2jjjGgsssbjbjbjbjbl/step_199\rn"),
    ("coverage", "3jljlGgsssuju/step_19\rn"),
    ("source", "4jjHHuG"),
    ("flame graph", "5jjl\rjGijH/step_7\rn"),
    ("threads", "6j\r5"),
    ("health", "7j"),
];

fn main() -> ExitCode {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("bench.sampcov");
    println!("{:<28}{:>6}{:>10}{:>10}{:>12}", "", "keys", "median", "worst", "all drawn");
    Output::reserve(Some(&path), "bench").unwrap().write(&many_stacks()).unwrap();
    let mut worst = view(&path, &format!("{STACKS} stacks"));
    let command: Vec<_> = env::args().skip(1).filter(|word| word != "--bench").collect();
    if let [program, arguments @ ..] = &command[..] {
        let mut target =
            Command::new(program).args(arguments).stdout(Stdio::null()).spawn().unwrap();
        worst = worst.max(attach(target.id(), &path));
        target.kill().and_then(|()| target.wait()).unwrap();
        worst = worst.max(view(&path, "its recording"));
    }
    println!("The worst answer took {worst:.1?}; the limit is {LIMIT:?}.");
    ExitCode::from(u8::from(worst > LIMIT))
}

fn sampcov() -> Command {
    Command::new(env::var_os("SAMPCOV").unwrap_or(env!("CARGO_BIN_EXE_sampcov").into()))
}

/// A saved recording draws only for a key or its jobs, so the first output is the answer.
fn view(path: &Path, title: &str) -> Duration {
    let mut pty = Pty::start(sampcov().arg("view").arg(path), SIZE);
    pty.wait_for("Hot functions");
    let worst = TOUR.map(|(view, keys)| {
        let mut complete = Duration::ZERO;
        let answer = |key: char| {
            while pty.read(Instant::now() + Duration::from_millis(100)) {}
            let pressed = Instant::now();
            pty.press(&key.to_string());
            assert!(pty.read(pressed + Duration::from_secs(30)), "{key:?} got no answer");
            let mut answered = pressed.elapsed();
            while pty.read(Instant::now() + Duration::from_millis(3)) {
                answered = pressed.elapsed();
            }
            pty.wait_until("the view", |screen| !screen.contents().contains("Working…"));
            complete = complete.max(pressed.elapsed());
            answered
        };
        let times = keys.chars().map(answer).collect();
        report(&format!("{title}, {view}"), times, format!("{complete:.0?}"))
    });
    worst.into_iter().max().unwrap()
}

/// A live dashboard also draws unasked, so the answer is the highlight on the key's tab.
fn attach(pid: u32, path: &Path) -> Duration {
    let mut command = sampcov();
    command.args(["attach", &pid.to_string(), "--include", "*", "-o"]).arg(path);
    let mut pty = Pty::start(&command, SIZE);
    pty.wait_for("Overview");
    let (end, mut times) = (Instant::now() + LOADING, Vec::new());
    for key in
        ["2", "3", "4", "5", "6", "7", "1"].into_iter().cycle().take_while(|_| Instant::now() < end)
    {
        let pressed = Instant::now();
        pty.press(key);
        pty.wait_until("the tab", |screen| {
            let mut cells = (0..SIZE.0).filter_map(|column| screen.cell(1, column));
            cells.any(|cell| cell.inverse() && cell.contents() == key)
        });
        times.push(pressed.elapsed());
        while pty.read(pressed + Duration::from_millis(100)) {}
    }
    pty.press("q");
    pty.wait_for("saved the recording");
    report("live, from the attach on", times, String::new())
}

fn report(name: &str, mut times: Vec<Duration>, complete: String) -> Duration {
    times.sort();
    let (median, worst) = (times[times.len() / 2], times[times.len() - 1]);
    println!("{name:<28}{:>6}{median:>10.1?}{worst:>10.1?}{complete:>12}", times.len());
    worst
}

/// Stacks of 8 to 40 frames, which share their outer frames as a real program's do.
fn many_stacks() -> Recording {
    let file =
        |function: usize| format!("/src/big/part_{}/file_{}.rs", function / 500, function / 20);
    let name =
        |function: usize| format!("big::part_{}::Stage<u64>::step_{function}", function / 500);
    let first_line = |function: usize| (function % 20) as u32 * LINES + 1;
    let fixture = (0..FUNCTIONS).fold(Fixture::new("/srv/big"), |fixture, function| {
        let code = Vec::from_iter((0..LINES).map(|line| Code::If(first_line(function) + line)));
        fixture.function(&name(function), &file(function), &code)
    });
    let mut recording = fixture.samples("big", &[(&name(0), 1)], 1).build();
    let Recording { modules, stacks, runs, .. } = &mut recording;
    let Module { table: Some(table), places, facts, .. } = &mut modules[0] else { unreachable!() };
    let mut random = fastrand::Rng::with_seed(1);
    while runs[0].samples.len() < STACKS {
        let (mut stack, mut function) = (None, 0);
        for depth in 0..random.usize(8..=40) {
            let ways = if depth < 6 { 2 } else { LINES };
            let line = random.u32(0..ways).min(random.u32(0..ways));
            let address = table.blocks[function * LINES as usize + line as usize].start;
            if Arc::make_mut(facts).insert(Fact::Passed(address)) {
                let at = |line| Some((file(function), first_line(function) + line));
                let location =
                    Location { function: name(function), declared: at(0), source: at(line) };
                Arc::make_mut(places).insert(address, &[location]);
            }
            let frame = stacks.add_frame(Frame::Code { module: ModuleIndex(0), address });
            stack = Some(stacks.add(stack, frame));
            function = (function * 31 + line as usize * 977 + 1) % FUNCTIONS;
        }
        let key = SampleKey { stack: stack.unwrap(), thread: ThreadId(0), waiting: false };
        *runs[0].samples.entry(key).or_default() += Weight { samples: 1, nanos: 1_000_000 };
    }
    recording
}
