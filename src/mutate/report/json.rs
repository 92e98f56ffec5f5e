//! Version 2 of the `mutation-testing-report-schema`, which Stryker's viewers and dashboard read.

use std::io::{self, Write};

use serde_json::{Map, Value, json};

use super::{File, describe};
use crate::mutate::syntax::{Language, Position};
use crate::mutate::{Mutant, Results, Verdict};
use crate::report::Paths;

pub fn write(
    results: &Results,
    files: &[File],
    paths: &Paths,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (mut entries, mut ids) = (Map::new(), 1..);
    for file in files {
        let listing = &file.syntax.listing;
        let source: String =
            (1..=listing.line_count()).flat_map(|it| [listing.line(it), "\n"]).collect();
        let language = match file.syntax.language {
            Language::C => "c",
            Language::Cpp => "cpp",
            Language::Rust => "rust",
        };
        let mutants =
            file.mutants.iter().zip(&mut ids).map(|((it, verdict), id)| mutant(id, it, verdict));
        let mutants = Vec::from_iter(mutants);
        entries.insert(
            file.path.clone(),
            json!({"language": language, "source": source, "mutants": mutants}),
        );
    }
    let tests = results
        .tests
        .iter()
        .enumerate()
        .map(|(id, name)| json!({"id": id.to_string(), "name": name}));
    let mut report = json!({
        "schemaVersion": "2",
        "thresholds": {"high": 80, "low": 60},
        "framework": {"name": "sampcov", "version": env!("CARGO_PKG_VERSION")},
        "config": {"command": results.command, "notices": results.notices},
        "testFiles": {"": {"tests": Vec::from_iter(tests)}},
        "files": entries,
    });
    if let Some(root) = &paths.root {
        report["projectRoot"] = root.to_string_lossy().into();
    }
    serde_json::to_writer(&mut *out, &report)?;
    writeln!(out)
}

fn mutant(id: u32, Mutant { change, .. }: &Mutant, verdict: &Verdict) -> Value {
    let position = |Position { line, column }| json!({"line": line, "column": column});
    let (status, reason, killer) = match verdict {
        Verdict::Killed { test, how } => ("Killed", Some(&**how), Some(test)),
        Verdict::TimedOut { .. } => ("Timeout", None, None),
        Verdict::Survived => ("Survived", None, None),
        Verdict::NotReached => ("NoCoverage", None, None),
        Verdict::Pending => ("Pending", None, None),
        Verdict::Undecided => ("RuntimeError", Some("a test that reaches it is flaky"), None),
    };
    let mut mutant = json!({
        "id": id.to_string(),
        "mutatorName": format!("{:?}", change.operator),
        "description": describe(change),
        "location": {"start": position(change.start), "end": position(change.end)},
        "replacement": change.replacement,
        "status": status,
    });
    if let Some(reason) = reason {
        mutant["statusReason"] = reason.into();
    }
    if let Some(test) = killer {
        mutant["killedBy"] = json!([test.to_string()]);
    }
    mutant
}
