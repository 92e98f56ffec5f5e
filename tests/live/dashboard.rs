//! The real binary's dashboard, driven through a pseudo-terminal.

use nix::sys::signal::Signal;
use sampcov::recording::Recording;

use crate::support::{Build, Pty, Running, SAMPCOV, Sandbox};

const SIZE: (u16, u16) = (100, 30);

struct Attached {
    pty: Pty,
    target: Running,
    sandbox: Sandbox,
}

/// Attaches to a target, and waits until its hot function is on the screen.
fn attach(source: &str, hot: &str, options: &[&str]) -> Attached {
    let sandbox = Sandbox::new();
    let target = sandbox.spawn(&Build::new(source).finish(), &[]);
    let mut command = sandbox.command(SAMPCOV);
    command.args(["attach", &target.pid().to_string(), "-o", "out.sampcov"]).args(options);
    let mut pty = Pty::start(&command, SIZE);
    pty.wait_for(hot);
    Attached { pty, target, sandbox }
}

impl Attached {
    #[track_caller]
    fn assert_ended_well(&mut self) {
        assert!(self.pty.finish().success(), "{}", self.pty.text());
        let recording = Recording::open(&self.sandbox.path("out.sampcov")).unwrap();
        assert!(!recording.runs[0].samples.is_empty());
    }
}

#[track_caller]
fn wait_for_selected(pty: &mut Pty, text: &str) {
    let selected = |row: &str| row.starts_with('▸') && row.contains(text);
    pty.wait_until(text, |screen| screen.rows(0, SIZE.0).any(|row| selected(&row)));
}

#[test]
fn from_attach_through_every_view_to_quit_and_back_in_view() {
    let mut attached = attach("demo.c", "checksum", &[]);
    let pty = &mut attached.pty;
    pty.wait_for("Functions ▆");
    pty.press("2");
    pty.wait_for("Hotspots ─");
    wait_for_selected(pty, "checksum");
    pty.press("\r");
    pty.wait_for("16777619u");
    pty.press("a");
    pty.wait_for("imul");
    pty.press("3u");
    pty.wait_for("Functions never seen");
    pty.wait_for("○ handle_restore");
    pty.press("/handle_restore\r");
    wait_for_selected(pty, "handle_restore");
    pty.press("w1");
    pty.wait_for("without a gap");
    for (keys, text) in [("5", "▏checksum"), ("6", "▶ running"), ("7", "p99"), ("S", "Saved to")]
    {
        pty.press(keys);
        pty.wait_for(text);
    }
    pty.resize((60, 20));
    pty.wait_for("60×20");
    pty.resize(SIZE);
    pty.wait_for("p99");
    pty.press("q");
    attached.assert_ended_well();
    attached.pty.assert_restored();
    assert!(attached.target.is_alive());

    let mut view = attached.sandbox.command(SAMPCOV);
    let mut pty = Pty::start(view.args(["view", "out.sampcov"]).env("NO_COLOR", "1"), SIZE);
    pty.wait_for("checksum");
    pty.wait_for("■ saved");
    let mut cells = (0..SIZE.1).flat_map(|row| (0..SIZE.0).map(move |column| (row, column)));
    assert!(
        cells.all(|(y, x)| pty.screen().cell(y, x).unwrap().fgcolor() == vt100::Color::Default)
    );
    pty.press("\x03");
    assert!(pty.finish().success());
    pty.assert_restored();
}

#[test]
fn the_guilty_line_of_a_quadratic_is_one_key_away() {
    let mut attached = attach("quadratic.rs", "Functions ▆", &[]);
    // Its time is in code inlined from the standard library, once debug info has told so.
    attached.pty.press("2");
    // Which of those functions is hottest depends on the processor.
    let is_inlined = |row: &str| ["any", "eq", "next", "knows"].iter().any(|it| row.contains(it));
    attached.pty.wait_until("an inlined function is the hottest", |screen| {
        screen.rows(0, SIZE.0).any(|row| row.starts_with('▸') && is_inlined(&row))
    });
    attached.pty.press("\r");
    wait_for_selected(&mut attached.pty, "self.seen.iter().any");
}

#[test]
fn the_source_of_a_traced_program_has_its_criteria() {
    let program = Build::new("criteria.c").flags(&["-O0", "-fno-omit-frame-pointer"]).finish();
    let sandbox = Sandbox::new();
    sandbox.run(&["--exact", "--criteria=all"], &[program.path.to_str().unwrap()]);
    let mut view = sandbox.command(SAMPCOV);
    let mut pty = Pty::start(view.args(["view", "out.sampcov"]), (140, 60));
    pty.wait_for("% mcdc");
    pty.press("3");
    pty.wait_for("criteria.c");
    pty.press("/at_least_once\r");
    pty.wait_for("at_least_once ─");
    pty.press("\r");
    pty.wait_for("at_least_once, complexity 2");
    for (marker, text) in [
        ("value", "● true   true   true"),
        ("sum", "○ this loop never ran zero times"),
        ("result", "never reached line"),
    ] {
        pty.press(&format!("/@{marker}\r"));
        pty.wait_for(text);
    }
}

#[test]
fn signals_end_it_like_a_quit() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let mut attached = attach("demo.c", "checksum", &[]);
        attached.pty.signal(signal);
        attached.assert_ended_well();
        attached.pty.assert_restored();
    }
}

#[test]
fn it_saves_and_exits_when_the_terminal_closes() {
    let mut attached = attach("demo.c", "checksum", &[]);
    attached.pty.close();
    attached.assert_ended_well();
    assert!(attached.target.is_alive());
}

#[test]
fn it_stays_when_the_target_exits_but_not_when_the_duration_ends() {
    let mut attached = attach("demo.c", "checksum", &[]);
    attached.target.signal(Signal::SIGKILL);
    attached.pty.wait_for("■ target exited");
    attached.pty.press("5");
    attached.pty.wait_for("▏checksum");
    attached.pty.press("q");
    attached.assert_ended_well();

    let mut attached = attach("demo.c", "checksum", &["-d", "1s"]);
    attached.assert_ended_well();
    attached.pty.assert_restored();
}

#[test]
fn ctrl_z_gives_the_shell_its_terminal_until_fg() {
    let sandbox = Sandbox::new();
    let target = sandbox.spawn(&Build::new("demo.c").finish(), &[]);
    let script = r#"set -m; "$0" attach "$1" -o out.sampcov; echo suspended; read -r; fg"#;
    let mut shell = sandbox.command("bash");
    let mut pty = Pty::start(shell.args(["-c", script, SAMPCOV, &target.pid().to_string()]), SIZE);
    pty.wait_for("checksum");
    pty.press("\x1a");
    pty.wait_until("the shell", |screen| screen.contents().lines().any(|row| row == "suspended"));
    pty.assert_restored();
    pty.press("\r");
    pty.wait_for("Hot functions");
    pty.press("q");
    assert!(pty.finish().success());
    pty.assert_restored();
}
