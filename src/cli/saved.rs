//! The commands that read recordings: `report`, `view` and `merge`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use sampcov::analysis::{Analysis, Coverage};
use sampcov::binary::DebugSearch;
use sampcov::recording::{Choice, Criterion, Merged, Output, Recording};
use sampcov::report::Format;
use sampcov::scope::Error::PatchDisagrees;
use sampcov::scope::Scope;
use sampcov::session;
use sampcov::source::Sources;
use sampcov::text::clean;
use sampcov::text::figures::counted;
use sampcov::text::notice::Notice;

use super::args::{Merge, Report, TestArgs, View};
use super::error::last_of;
use super::exports::Exports;
use super::values::{Export, Threshold};
use super::{Error, console, progress, scope, signals};
use crate::tui;

pub fn report(args: Report) -> Result<(), Error> {
    let mut exports = args.export;
    if exports.is_empty() || args.format.is_some() || args.output.is_some() {
        let path = args.output.unwrap_or("-".into());
        let format = args.format.or_else(|| Format::from_extension(&path)).unwrap_or_default();
        exports.insert(0, Export { format, path });
    }
    let exports = Exports::check(exports, Some(&args.file), &args.paths)?;
    let search = DebugSearch::from_env(args.paths.search.debug_dir);
    let sources = exports.options.sources.clone();
    let (recording, scope) = open(&args.file, args.scope.choice()?, &args.tests, &search, sources)?;
    let focus = args.focus.resolve(&recording, &args.file)?;
    let analysis = progress::during("analysing", || Analysis::focused(recording, &scope, focus));
    let written = exports.write(&analysis);
    let verdict = (!args.fail_under.is_empty()).then(|| gate(&analysis, &scope, &args.fail_under));
    let hits = if args.fail_unhit { require_hits(&analysis.recording) } else { Ok(()) };
    // Freeing a large analysis piece by piece would only delay the exit.
    std::mem::forget(analysis);
    written.and_then(|()| last_of([hits, verdict.unwrap_or(Ok(()))]))
}

pub fn view(args: View) -> Result<(), Error> {
    let search = DebugSearch::from_env(args.paths.debug_dir);
    let sources = Sources::new(args.paths.source_map);
    let (recording, scope) =
        open(&args.file, args.scope.choice()?, &args.tests, &search, sources.clone())?;
    let focus = args.focus.resolve(&recording, &args.file)?;
    if !console::has_screen() {
        return Err(Error::NoTerminal);
    }
    let input = tui::Input::Saved { recording, focus, tests: args.tests.globs };
    tui::run(input, scope, sources, signals::quit_flag()?).map_err(Error::Dashboard)
}

pub fn merge(args: Merge) -> Result<(), Error> {
    let mut output = Output::reserve(Some(&args.output), "merged")?;
    let bar = progress::bar("merging", args.files.len());
    let Merged { recording: merged, scope_changed } =
        Recording::merge_files(&args.files, || bar.inc(1))?;
    let path = output.write(&merged)?;
    drop(bar);
    let runs = counted(merged.runs.len() as u64, "distinct run");
    console::say(format_args!("saved {runs} in {}", path.display()));
    if scope_changed {
        console::say(Notice::new(
            "the recordings have different scopes, so the result has the default scope",
            "give `report` or `view` the scope options that you want",
        ));
    }
    Ok(())
}

fn open(
    path: &Path,
    given: Choice,
    tests: &TestArgs,
    search: &DebugSearch,
    sources: Sources,
) -> Result<(Arc<Recording>, Scope), Error> {
    let mut recording = progress::during("opening", || Recording::open(path))?;
    let is_given = given != Choice::default();
    let scope = Scope::new(&scope::replace(&recording.scope, given))?.with_sources(sources);
    apply(&mut recording, &scope, search);
    tests.narrow(&mut [&mut recording])?;
    if is_given {
        scope.check(&recording.modules)?;
    }
    Ok((Arc::new(recording), scope))
}

/// Gives the recording another scope, and reads from the binaries whatever it then lacks.
pub fn apply(recording: &mut Recording, scope: &Scope, search: &DebugSearch) {
    let notices =
        progress::during("reading binaries", || session::complete(recording, scope, search));
    notices.iter().for_each(console::say);
    recording.scope = scope.choice().clone();
}

/// A patch passes only if all of it can be judged, and enough of that ran.
fn gate(analysis: &Analysis, scope: &Scope, thresholds: &[Threshold]) -> Result<(), Error> {
    let review = scope.review(&analysis.recording.modules).unwrap_or_default();
    if let Some(why) = review.nothing_to_cover {
        console::say(format_args!("--fail-under is met, as {why}"));
        return Ok(());
    }
    let objections = review.objections.into_iter().map(|it| Err(PatchDisagrees(it).into()));
    last_of(objections.chain(thresholds.iter().map(|&it| require(&analysis.coverage, it))))
}

/// After a merge, a hit in any run counts.
pub fn require_hits(recording: &Recording) -> Result<(), Error> {
    let mut is_hit = BTreeMap::<&str, bool>::new();
    for watch in recording.runs.iter().flat_map(|run| &run.watches) {
        *is_hit.entry(&watch.place).or_default() |= watch.hit.is_some();
    }
    if is_hit.is_empty() {
        return Err(Error::NoWatches);
    }
    let unhit = is_hit.into_iter().filter(|&(_, is_hit)| !is_hit);
    let unhit = Vec::from_iter(unhit.map(|(place, _)| clean(place).into_owned()));
    if unhit.is_empty() { Ok(()) } else { Err(Error::Unhit(unhit)) }
}

fn require(coverage: &Coverage, Threshold { criterion, wanted }: Threshold) -> Result<(), Error> {
    let (counts, name) = (coverage.totals[criterion], criterion.name());
    let (covered, total) = (counts.covered(), counts.total);
    let units = if criterion == Criterion::Lines { name.into() } else { format!("{name} units") };
    match total {
        0 if criterion == Criterion::Lines => Err(Error::NoLines),
        0 if coverage.has_measured(criterion) => {
            console::say(format_args!("--fail-under is met, as there are no {units} in scope"));
            Ok(())
        }
        0 => Err(Error::NotMeasured(name)),
        _ if f64::from(covered) * 100.0 / f64::from(total) >= wanted => Ok(()),
        _ => Err(Error::Under { units, covered, total, wanted }),
    }
}
