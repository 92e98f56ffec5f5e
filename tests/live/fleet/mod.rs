//! Recording as a service: several targets, restarts, bounded files, and pushing.

mod periods;
mod push;
mod stand_in;
mod targets;

use std::fs::File;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::support::{Outcome, Running, Sandbox};

/// Starts `sampcov attach` through `command`. Its messages go to the file `log`.
fn attach(sandbox: &Sandbox, mut command: Command, arguments: &str) -> Running {
    command.arg("attach").args(arguments.split(' '));
    Running::start(command.stderr(File::create(sandbox.path("log")).unwrap()))
}

fn interrupt(sandbox: &Sandbox, mut sampcov: Running) -> Outcome {
    sampcov.signal(Signal::SIGINT);
    Outcome { status: sampcov.wait(), stdout: String::new(), stderr: sandbox.read("log") }
}
