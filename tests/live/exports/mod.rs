//! The exports, as the programs that people read them with see them.

mod browser;
mod criteria;
mod hostile;
mod mutants;
mod page;
mod readers;
mod reading;
mod timeline;

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use sampcov::analysis::Analysis;
use sampcov::recording::fixture::Fixture;
use sampcov::report::{self, Format, Options};
use sampcov::scope::Scope;

use crate::support::{Outcome, Sandbox, skip};

/// Writes a hand-made recording in one format.
fn export(sandbox: &Sandbox, fixture: Fixture, format: Format) -> PathBuf {
    let analysis = Analysis::new(Arc::new(fixture.build()), &Scope::default());
    export_analysis(sandbox, &analysis, format)
}

fn export_analysis(sandbox: &Sandbox, analysis: &Analysis, format: Format) -> PathBuf {
    let extension = if format == Format::Flamegraph { "svg" } else { format.name() };
    let path = sandbox.path(format!("out.{extension}"));
    report::write(format, analysis, &Options::default(), &mut File::create(&path).unwrap())
        .unwrap();
    path
}

/// Skips the test unless all the programs are on the `PATH`.
fn have(programs: &[&str]) -> bool {
    let found =
        |program| Outcome::of(Command::new("sh").args(["-c", "command -v \"$0\"", program]));
    let missing = programs.iter().find(|program| !found(program).status.success());
    missing.inspect(|program| skip(&format!("{program} is not installed"))).is_none()
}
