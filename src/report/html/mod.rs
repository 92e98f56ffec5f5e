//! One page that works offline: the data as JSON, and a script that draws it.

mod details;
mod functions;
mod listing;
mod samples;
mod timeline;

use std::collections::BTreeMap;
use std::io::{self, Write};

use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Report, flamegraph, json, markup, summary};
use crate::analysis::findings::findings;
use crate::analysis::profile::{Activity, Grouping, Hotspot};
use crate::recording::{ModuleIndex, Totals};
use crate::text::shorten;

const BODY: &str = include_str!("body.html");
const STYLE: &str = include_str!("page.css");
const SCRIPTS: &[&str] = &[
    flamegraph::SCRIPT,
    include_str!("widgets.js"),
    include_str!("names.js"),
    include_str!("table.js"),
    include_str!("profile.js"),
    include_str!("stretch.js"),
    include_str!("period.js"),
    include_str!("timeline.js"),
    include_str!("summary.js"),
    include_str!("hotspots.js"),
    include_str!("flame.js"),
    include_str!("files.js"),
    include_str!("functions.js"),
    include_str!("listing.js"),
    include_str!("pane.js"),
    include_str!("details.js"),
    include_str!("source.js"),
    include_str!("router.js"),
    include_str!("main.js"),
];
/// Nothing may be fetched, whatever a name or a source file holds.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";
/// The most rows of each kind of hotspot.
const HOTSPOT_LIMIT: usize = 5_000;
/// Longer names are shortened in tables.
const NAME_WIDTH: usize = 72;
/// The most files outside the scope that are shown because time is spent in them.
const HOT_FILE_LIMIT: usize = 20;

/// A source file that the page shows.
struct Shown<'a> {
    path: &'a str,
    module: ModuleIndex,
    /// Its lines that are in stacks.
    heat: Vec<&'a Hotspot>,
}

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let (files, functions) = (shown(report), functions::list(report));
    let activity = timeline::activity(report);
    writeln!(out, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">")?;
    writeln!(out, r#"<meta name="viewport" content="width=device-width, initial-scale=1">"#)?;
    writeln!(out, r#"<meta http-equiv="Content-Security-Policy" content="{POLICY}">"#)?;
    writeln!(out, r#"<link rel="icon" href="data:,">"#)?;
    writeln!(out, "<title>{} · sampcov</title>", markup(&summary::title(report.recording)))?;
    writeln!(out, "<style>\n{STYLE}{}</style>\n</head>\n<body>\n{BODY}", flamegraph::STYLE)?;
    out.write_all(embed("report", &overview(report, &files, activity.as_ref()))?.as_bytes())?;
    out.write_all(embed("function-list", &functions)?.as_bytes())?;
    out.write_all(embed("flame-frames", &flamegraph::outline(report))?.as_bytes())?;
    if let Some(activity) = &activity {
        out.write_all(embed("timed-samples", &samples::pack(report, activity))?.as_bytes())?;
    }
    // Each file is an element of its own, so that only those that are opened are parsed.
    let listings = (files.par_iter().enumerate()).map(|(index, file)| {
        embed(&format!("file-{index}"), &listing::annotate(report, file, &functions))
    });
    for listing in listings.collect::<Vec<_>>() {
        out.write_all(listing?.as_bytes())?;
    }
    writeln!(out, "<script>\n{}</script>\n</body>\n</html>", SCRIPTS.join("\n"))
}

/// The files in scope and the hottest others that are on this machine, in order of path.
fn shown<'a>(report: &Report<'a>) -> Vec<Shown<'a>> {
    let in_scope = report.coverage.files.iter().map(|file| (&*file.path, file.modules[0].0));
    let hot = report.profile.hotspots(Grouping::File).iter().filter_map(
        |Hotspot { spot, own, .. }| {
            let (path, _) = spot.source.as_ref()?;
            let is_here = || report.paths.sources.resolve(path).is_file();
            (own.nanos > 0 && report.coverage.file(path).is_none() && is_here())
                .then_some((&**path, spot.module?))
        },
    );
    let mut files: BTreeMap<_, _> = (in_scope.chain(hot.take(HOT_FILE_LIMIT)))
        .map(|(path, module)| (path, Shown { path, module, heat: Vec::new() }))
        .collect();
    for hotspot in report.profile.hotspots(Grouping::Line) {
        if let Some(file) =
            hotspot.spot.source.as_ref().and_then(|(path, _)| files.get_mut(&**path))
        {
            file.heat.push(hotspot);
        }
    }
    files.into_values().collect()
}

fn overview(report: &Report, files: &[Shown], activity: Option<&Activity>) -> Value {
    let Report { recording, coverage, profile, .. } = report;
    let hotspots = |grouping| Vec::from_iter(json::hotspots(report, grouping).take(HOTSPOT_LIMIT));
    let files = files.iter().map(|file| {
        json!({
            "path": report.paths.show(file.path),
            "totals": coverage.file(file.path).map(|file| file.totals),
            "self": file.heat.iter().map(|line| profile.share(line.own)).sum::<f64>(),
        })
    });
    let watches =
        summary::watches(report).map(|(run, watch)| summary::describe(report, run, watch));
    let names = profile.functions().iter().map(|function| &function.name);
    let longest = recording.runs.iter().max_by_key(|run| run.duration);
    let threads = profile.threads().iter().take(HOTSPOT_LIMIT);
    // Even totals without a unit have the basic criteria, which need no option.
    let criteria = coverage.totals.iter().filter(|(_, counts)| counts.total > 0).map(|(it, _)| {
        let is_basic = Totals::default().iter().any(|(basic, _)| basic == it);
        json!({ "name": it.name(), "title": it.title(), "is_basic": is_basic })
    });
    json!({
        "title": summary::title(recording),
        "subtitle": summary::subtitle(recording),
        "runs": recording.runs.len(),
        "run": longest.map(json::run),
        "caveats": report.caveats(),
        "criteria": Value::from_iter(criteria),
        "totals": coverage.totals,
        "scope": coverage.scope,
        "outlook": summary::no_coverage(report).map_or(coverage.outlook.to_string(), String::from),
        "not_run": coverage.not_run_meaning(recording),
        "health": summary::health(recording),
        "findings": findings(recording),
        "watches": Vec::from_iter(watches),
        "threads": Value::from_iter(threads.map(|thread| json::thread(report, thread))),
        "timeline": activity.map(|activity| timeline::chart(report, activity)),
        "hotspots": {
            "function": hotspots(Grouping::Function),
            "line": hotspots(Grouping::Line),
            "block": hotspots(Grouping::Block),
        },
        "short_names": Vec::from_iter(names.filter_map(|name| Some((name, short_name(name)?)))),
        "files": Value::from_iter(files),
    })
}

fn short_name(name: &str) -> Option<String> {
    (name.len() > NAME_WIDTH).then(|| shorten(name, NAME_WIDTH))
}

/// JSON in an element. Without a `<` in it, nothing can end the element early.
fn embed(id: &str, data: &impl Serialize) -> io::Result<String> {
    let data = serde_json::to_string(data)?.replace('<', "\\u003c");
    Ok(format!("<script type=\"application/json\" id=\"{id}\">{data}</script>\n"))
}
