//! `--exact`: traps through ptrace under `run`, and through uprobes under `attach`.

mod attach;
mod copies;
pub mod criteria;
pub mod generated;
mod interruptions;
mod per_test;
mod run;
mod unused;
mod watches;

use serde_json::Value;

use crate::support::{Build, Program, Report, skip};

/// What a report says of the first line with a marker.
#[derive(Debug, PartialEq, Eq)]
enum Line {
    Covered,
    NotSeen,
    NotRun,
}

#[track_caller]
fn line(report: &Report, program: &Program, marker: &str) -> Line {
    let file = report.list("files").find(|file| file["path"] == program.source.to_str().unwrap());
    let file = file.unwrap_or_else(|| panic!("no source is covered:\n{}", report.stderr));
    let number = Value::from(program.line(marker));
    let has = |list: &str| file[list].as_array().unwrap().contains(&number);
    match (
        has("observed_lines") || has("inferred_lines"),
        has("not_seen_lines"),
        has("not_run_lines"),
    ) {
        (true, false, false) => Line::Covered,
        (false, true, false) => Line::NotSeen,
        (false, true, true) => Line::NotRun,
        lists => panic!("@{marker} is in the lists {lists:?}"),
    }
}

fn library() -> Program {
    Build::new("once.c").flags(&["-O0", "-DLIBRARY", "-shared", "-fPIC"]).finish()
}

/// Says so if not.
pub fn uprobes_work() -> bool {
    sampcov::trap::uprobe::check().inspect_err(|refusal| skip(&refusal.problem)).is_ok()
}
