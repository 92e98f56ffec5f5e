//! Cobertura XML, for GitLab, Jenkins and diff-cover. Hits are 1 for covered, else 0.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use super::paths::Paths;
use super::{Report, markup, proven};
use crate::analysis::coverage::{FileCoverage, LineCoverage};
use crate::recording::{Counts, Totals};
use crate::text::common_directory;

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let root = report.paths.root.clone().unwrap_or_else(|| repository(report));
    let paths = Paths::new(report.paths.sources, Some(&root));
    let mut packages = BTreeMap::<_, Vec<_>>::new();
    for file in proven::files(report.coverage) {
        let path = paths.show(&file.path);
        let directory = path.rsplit_once('/').map_or(".", |(directory, _)| directory);
        packages.entry(directory.to_owned()).or_default().push((path, file));
    }

    let totals = &report.coverage.totals;
    let started = report.recording.runs.iter().map(|run| run.started).max();
    let timestamp =
        started.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    write!(out, "<coverage {}", rates([totals]))?;
    for (name, counts) in [("lines", totals.lines), ("branches", totals.branches)] {
        write!(out, r#" {name}-covered="{}" {name}-valid="{}""#, counts.covered(), counts.total)?;
    }
    let version = env!("CARGO_PKG_VERSION");
    writeln!(out, r#" version="sampcov {version}" timestamp="{}">"#, timestamp.as_secs())?;
    let root = markup(&root.to_string_lossy());
    writeln!(out, "<sources><source>{root}</source></sources>\n<packages>")?;
    for (name, files) in packages {
        let rates = rates(files.iter().map(|(_, file)| &file.totals));
        writeln!(out, r#"<package name="{}" {rates}><classes>"#, markup(&name))?;
        for (path, file) in files {
            class(report, &markup(&path), file, out)?;
        }
        writeln!(out, "</classes></package>")?;
    }
    writeln!(out, "</packages>\n</coverage>")
}

/// GitLab wants paths relative to the repository. Failing one, the files' common directory will do.
fn repository(report: &Report) -> PathBuf {
    let files = proven::files(report.coverage).map(|file| report.paths.show(&file.path));
    let files: Vec<_> = files.collect();
    let common = Path::new(".").join(common_directory(&files));
    let repository = common.ancestors().find(|directory| directory.join(".git").exists());
    repository.unwrap_or(&common).components().collect()
}

fn class(report: &Report, path: &str, file: &FileCoverage, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, r#"<class name="{path}" filename="{path}" {}>"#, rates([&file.totals]))?;
    writeln!(out, "<methods>")?;
    for function in proven::functions(report.coverage, file, markup) {
        let (name, rate) = (function.name, u8::from(function.covered));
        write!(out, r#"<method name="{name}" signature="" line-rate="{rate}" branch-rate="0" "#)?;
        writeln!(out, r#"complexity="0"><lines>{}/></lines></method>"#, line_start(function.line))?;
    }
    writeln!(out, "</methods>\n<lines>")?;
    for &line in &file.lines {
        write!(out, "{}", line_start(line))?;
        let outcomes = proven::decisions(file, line).concat();
        let (taken, all) = (outcomes.iter().filter(|&&taken| taken).count(), outcomes.len());
        if let Some(share) = (100 * taken).checked_div(all) {
            write!(out, r#" branch="true" condition-coverage="{share}% ({taken}/{all})""#)?;
        }
        writeln!(out, "/>")?;
    }
    writeln!(out, "</lines>\n</class>")
}

fn line_start(line: LineCoverage) -> String {
    format!(r#"<line number="{}" hits="{}""#, line.number, u8::from(line.status.is_covered()))
}

fn rates<'a>(parts: impl IntoIterator<Item = &'a Totals> + Clone) -> String {
    let rate = |of: fn(&Totals) -> Counts| {
        let counts = || parts.clone().into_iter().map(of);
        let covered: f64 = counts().map(|counts| f64::from(counts.covered())).sum();
        covered / counts().map(|counts| f64::from(counts.total)).sum::<f64>().max(1.0)
    };
    let (lines, branches) = (rate(|totals| totals.lines), rate(|totals| totals.branches));
    format!(r#"line-rate="{lines:.4}" branch-rate="{branches:.4}" complexity="0""#)
}
