//! A panic, which no input to the real binary can cause, in a copy of this test program.

use std::process::Command;
use std::{env, thread};

use sampcov::session::{self, Link, Snapshot};

use super::pty::Pty;
use super::*;
use crate::tui::{self, Input};

const IN_TERMINAL: &str = "SAMPCOV_TEST_IN_TERMINAL";

#[test]
fn a_panic_on_any_thread_restores_the_terminal() {
    if env::var_os(IN_TERMINAL).is_some() {
        return record_until_saving_panics();
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
    let mut pty = Pty::start(command.env(IN_TERMINAL, "1").env("RUST_BACKTRACE", "0"), (80, 24));
    pty.wait_for("checksum");
    pty.press("S");
    assert!(pty.finish().success());
    pty.assert_restored();
    assert!(pty.text().contains("\nthe disk is on fire\n"), "{}", pty.text());
}

fn record_until_saving_panics() {
    let (commands, received) = crossbeam_channel::unbounded();
    let (published, snapshots) = crossbeam_channel::unbounded();
    // The channel stays open, so that only the panic can end the dashboard.
    let publisher = published.clone();
    thread::spawn(move || {
        for command in received {
            assert!(command != session::Command::Save, "the disk is on fire");
            _ = publisher.send(Snapshot { recording: eventful().into(), live: Live::default() });
        }
    });
    let (input, scope) =
        (Input::Live(Link { commands, snapshots }), Scope::new(&Choice::default()));
    assert!(tui::run(input, scope.unwrap(), Sources::default(), Arc::default()).is_err());
}
