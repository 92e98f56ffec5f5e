//! The `sampcov` command.

mod cli;
#[path = "../tui/mod.rs"]
mod tui;

fn main() -> std::process::ExitCode {
    cli::main()
}
