//! From the command line to the engine and back. Results go to stdout, messages to stderr.

mod args;
mod console;
mod diff;
mod error;
mod exports;
mod focus;
mod manual;
mod memory;
mod mutate;
mod panics;
mod progress;
mod record;
mod saved;
mod scope;
mod signals;
mod values;

use std::process::ExitCode;

use clap::Parser;
use sampcov::binary::DebugSearch;
use sampcov::doctor;
use sampcov::os::{process, watchdog};

use args::Command;
use error::Error;

pub fn main() -> ExitCode {
    memory::configure_allocator();
    let command = Command::parse();
    let is_run = matches!(command, Command::Run(_));
    panics::keep_track();
    if is_run || matches!(command, Command::Attach(_)) {
        watchdog::start();
    }
    memory::live_within_limits(Error::usual_status(is_run));
    let status = execute(command).unwrap_or_else(|error| {
        console::say(&error);
        ExitCode::from(error.status(is_run))
    });
    watchdog::stop();
    match panics::failure().inspect(|failure| console::say(failure)) {
        Some(_) if status == ExitCode::SUCCESS => ExitCode::from(Error::usual_status(is_run)),
        _ => status,
    }
}

fn execute(command: Command) -> Result<ExitCode, Error> {
    signals::survive_file_size_limit()?;
    match command {
        Command::Run(args) => return record::run(args),
        Command::Doctor { target } => return examine(target.as_deref()),
        Command::Attach(args) => record::attach(args),
        Command::Mutate(args) => mutate::mutate(args),
        Command::Report(args) => saved::report(args),
        Command::View(args) => saved::view(args),
        Command::Merge(args) => saved::merge(args),
        Command::Diff(args) => diff::diff(args),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { directory } => manual::man(directory.as_deref()),
    }
    .map(|()| ExitCode::SUCCESS)
}

fn examine(target: Option<&str>) -> Result<ExitCode, Error> {
    let pid = target.map(process::identify).transpose()?;
    let checkup = doctor::examine(pid, &DebugSearch::from_env(Vec::new()));
    console::to_stdout(|out| writeln!(out, "{checkup}"))?;
    Ok(if checkup.can_sample { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
