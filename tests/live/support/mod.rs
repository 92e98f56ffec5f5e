//! What the live tests share. A typical test reads:
//!
//! ```ignore
//! let program = Build::new("split.c").compiler("clang").flags(&["-static"]).finish();
//! let sandbox = Sandbox::new();
//! let target = sandbox.spawn(&program, &["4"]);
//! let report = sandbox.attach(&target, &["-d", "1s"]);
//! assert!(report.total("sixty") > 0.5 && !report.covers(&program, "dead"));
//! ```
#![allow(dead_code, unused_imports)]

mod attached;
mod build;
mod pty;
mod report;
mod running;
mod sandbox;
mod turn;
mod uprobes;

pub use attached::{Attached, ptrace_works, wait_until};
pub use build::{Build, Program};
pub use pty::Pty;
pub use report::{Lcov, LcovFile, Report};
pub use running::Running;
pub use sandbox::{Outcome, SAMPCOV, Sandbox};
pub use turn::alone;
pub use uprobes::uprobe_links;

/// Says that a test cannot run on this machine. In CI, where all must run, it fails instead.
pub fn skip(reason: &str) {
    use std::io::Write;
    assert!(std::env::var_os("CI").is_none(), "this test cannot run: {reason}");
    // Unlike `eprintln!`, this is not captured by the test harness.
    let test = std::thread::current();
    let message = format!("SKIPPED {}: {reason}\n", test.name().unwrap_or("a test"));
    std::io::stderr().write_all(message.as_bytes()).unwrap();
}
