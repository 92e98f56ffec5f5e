//! Whether `--exact` works, under `run` and under `attach`.

use super::Verdict;
use crate::capture::Launch;
use crate::text::notice::Notice;
use crate::trap::tracer::{Options, Tracer};
use crate::trap::uprobe;

/// Traces a child that never gets to run its command.
pub fn run() -> Verdict {
    let traced = Launch::prepare(&["true".into()])
        .map_err(|error| {
            Notice::new(error.to_string(), "raise the limit on processes (`ulimit -u`)")
        })
        .and_then(|launch| Tracer::start(launch.pid(), Options::default()).map(drop));
    let works = |()| Verdict::Works("a command can be traced with ptrace".into());
    traced.map_or_else(Verdict::Limited, works)
}

pub fn attach() -> Verdict {
    let works = |()| Verdict::Works("the kernel's uprobes can be used".into());
    uprobe::check().map_or_else(Verdict::Limited, works)
}
