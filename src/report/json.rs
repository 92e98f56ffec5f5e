//! Everything in the analysis, for scripts and for the HTML page. `docs/formats.md` lists the fields.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::{Report, summary, unused};
use crate::analysis::coverage::{FileCoverage, FunctionCoverage, ModuleCoverage};
use crate::analysis::findings::{Vitals, findings};
use crate::analysis::per_test::TestLines;
use crate::analysis::profile::{Grouping, Hotspot, ThreadTime};
use crate::binary::ModuleId;
use crate::coverage::inference::Status;
use crate::recording::{Percentiles, Run, Totals, Watch};

const FORMAT_VERSION: u32 = 1;

/// The long lists are typed, as a `Value` for each entry would take many times the memory.
#[derive(Serialize)]
struct Document<'a> {
    format_version: u32,
    #[serde(flatten)]
    overview: Value,
    hotspots: Vec<Heat<'a>>,
    line_hotspots: Vec<Heat<'a>>,
    block_hotspots: Vec<Heat<'a>>,
    files: Vec<File>,
    functions: Vec<Function<'a>>,
    unused: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tests: Vec<Test<'a>>,
}

#[derive(Serialize)]
struct Test<'a> {
    name: &'a str,
    status: Option<u8>,
    files: Vec<TestedFile>,
}

#[derive(Serialize)]
struct TestedFile {
    path: String,
    lines: Vec<u32>,
}

#[derive(Serialize)]
pub struct Heat<'a> {
    function: &'a str,
    module: Option<&'a str>,
    file: Option<String>,
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<String>,
    #[serde(rename = "self")]
    own: f64,
    total: f64,
    self_samples: u64,
    total_samples: u64,
}

#[derive(Serialize)]
struct File {
    path: String,
    #[serde(flatten)]
    totals: Totals,
    observed_lines: Vec<u32>,
    inferred_lines: Vec<u32>,
    not_seen_lines: Vec<u32>,
    not_run_lines: Vec<u32>,
    sampled_not_seen_lines: Vec<u32>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    module: &'a str,
    file: Option<String>,
    line: Option<u32>,
    status: Status,
    not_run: bool,
    #[serde(flatten)]
    totals: Totals,
    #[serde(skip_serializing_if = "Option::is_none")]
    complexity: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gaps: Option<Vec<Gap<'a>>>,
}

#[derive(Serialize)]
struct Gap<'a> {
    criterion: &'static str,
    line: u32,
    text: &'a str,
    beyond_reach: bool,
}

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let Report { coverage, .. } = report;
    let document = Document {
        format_version: FORMAT_VERSION,
        overview: overview(report),
        hotspots: hotspots(report, Grouping::Function).collect(),
        line_hotspots: hotspots(report, Grouping::Line).collect(),
        block_hotspots: hotspots(report, Grouping::Block).collect(),
        files: coverage.files.iter().map(|one| file(report, one)).collect(),
        functions: coverage.functions.iter().map(|one| function(report, one)).collect(),
        unused: unused::json(report),
        tests: report.tests.tests.iter().map(|one| test(report, one)).collect(),
    };
    serde_json::to_writer(&mut *out, &document)?;
    writeln!(out)
}

fn overview(report: &Report) -> Value {
    let Report { recording, coverage, profile, .. } = report;
    let vitals = Vitals::new(recording);
    let watches = summary::watches(report).map(|(run, one)| watch(report, run, one));
    json!({
        "backend": summary::backend(recording),
        "seconds": vitals.duration.as_secs_f64(),
        "samples": vitals.samples,
        "lost_samples": vitals.lost_samples,
        "truncated_stacks": vitals.truncated_stacks,
        "runs": Value::from_iter(recording.runs.iter().map(run)),
        "totals": coverage.totals,
        "scope": coverage.scope,
        "headline": if coverage.by_lines { "lines" } else { "blocks" },
        "outlook": coverage.outlook.to_string(),
        "caveats": report.caveats(),
        "modules": Value::from_iter(coverage.modules.iter().map(|one| module(report, one))),
        "threads": Value::from_iter(profile.threads().iter().map(|one| thread(report, one))),
        "watches": Value::from_iter(watches),
        "health": {
            "cpu_seconds": vitals.cpu.as_secs_f64(),
            "unplaced_seconds": vitals.unplaced.as_secs_f64(),
            "cost_seconds": vitals.cost.as_secs_f64(),
            "dropped_evidence": vitals.dropped_evidence,
            "probes": vitals.probes,
            "probe_hits": vitals.probe_hits,
            "findings": findings(recording),
        },
    })
}

pub fn run(run: &Run) -> Value {
    let percentiles = |Percentiles { p50, p90, p99, max }| {
        let [p50, p90, p99, max] = [p50, p90, p99, max].map(|time| time.as_secs_f64());
        json!({ "p50": p50, "p90": p90, "p99": p99, "max": max })
    };
    let history = (run.history.iter())
        .map(|point| json!({ "seconds": point.elapsed.as_secs_f64(), "totals": point.totals }));
    json!({
        "name": run.name,
        "pid": run.pid,
        "started": summary::started(run),
        "seconds": run.duration.as_secs_f64(),
        "backend": run.backend,
        "clock": run.clock,
        "frequency": run.frequency,
        "launched": run.launched,
        "target_exited": run.target_exited,
        "interval_seconds": percentiles(run.health.interval),
        "delay_seconds": percentiles(run.health.delay),
        "history": Value::from_iter(history),
    })
}

fn module(report: &Report, covered: &ModuleCoverage) -> Value {
    let module = &report.recording[covered.index];
    let (build_id, content_hash) = match &module.id {
        ModuleId::Build(id) => (Some(id), None),
        ModuleId::Content(hash) => (None, Some(hash)),
    };
    let mut fields = json!({
        "path": module.path,
        "architecture": module.architecture,
        "build_id": build_id,
        "content_hash": content_hash,
        "has_lines": module.has_lines,
        "not_run_since": (module.traps.armed.as_ref())
            .map(|armed| humantime::format_rfc3339_millis(armed.since).to_string()),
    });
    for (criterion, counts) in covered.totals.iter() {
        fields[criterion.name()] = json!(counts);
    }
    fields
}

pub fn thread(report: &Report, time: &ThreadTime) -> Value {
    let thread = &report.recording.runs[time.id.run].threads[time.id.thread.0 as usize];
    json!({
        "name": thread.name,
        "pid": thread.pid,
        "tid": thread.tid,
        "run": time.id.run,
        "state": thread.state,
        "samples": time.total.samples,
        "share": report.profile.share(time.total),
        "waiting": report.profile.share(time.waiting),
    })
}

fn watch(report: &Report, run: &Run, watch: &Watch) -> Value {
    let hit = watch.hit.map(|hit| {
        let stack = summary::stack(report, hit.stack).map(|(function, source)| {
            let (file, line) = source.unzip();
            json!({ "function": function, "file": file, "line": line })
        });
        let thread = &run.threads[hit.thread.0 as usize];
        let (seconds, stack) = (hit.elapsed.as_secs_f64(), Value::from_iter(stack));
        json!({ "seconds": seconds, "thread": thread.name, "tid": thread.tid, "stack": stack })
    });
    let watched = watch.watched.iter().map(|(thread, time)| {
        let thread = &run.threads[thread.0 as usize];
        json!({ "thread": thread.name, "tid": thread.tid, "seconds": time.as_secs_f64() })
    });
    json!({
        "place": watch.place,
        "addresses": watch.addresses,
        "hit": hit,
        "watched": Value::from_iter(watched),
        "problem": watch.problem,
    })
}

pub fn hotspots<'a>(report: &Report<'a>, grouping: Grouping) -> impl Iterator<Item = Heat<'a>> {
    report.profile.hotspots(grouping).iter().map(|Hotspot { spot, own, total }| {
        let (file, line) = report.source(spot).unzip();
        Heat {
            function: &spot.name,
            module: report.module_path(spot),
            file,
            line,
            address: spot.address.map(|address| address.to_string()),
            own: report.profile.share(*own),
            total: report.profile.share(*total),
            self_samples: own.samples,
            total_samples: total.samples,
        }
    })
}

fn file(report: &Report, file: &FileCoverage) -> File {
    let lines = |statuses: &[Status]| {
        let matching = file.lines.iter().filter(|line| statuses.contains(&line.status));
        matching.map(|line| line.number).collect()
    };
    File {
        path: report.paths.show(&file.path),
        totals: file.totals,
        observed_lines: lines(&[Status::Observed]),
        inferred_lines: lines(&[Status::Inferred]),
        not_seen_lines: lines(&[Status::NotSeen, Status::NotRun]),
        not_run_lines: lines(&[Status::NotRun]),
        sampled_not_seen_lines: file.unproven_time.keys().copied().collect(),
    }
}

fn test<'a>(report: &Report, test: &'a TestLines) -> Test<'a> {
    let files = test.lines.chunk_by(|a, b| a.0 == b.0).map(|lines| TestedFile {
        path: report.paths.show(&report.coverage.files[lines[0].0].path),
        lines: lines.iter().map(|&(_, number)| number).collect(),
    });
    Test { name: &test.name, status: test.status, files: files.collect() }
}

fn function<'a>(report: &Report<'a>, function: &'a FunctionCoverage) -> Function<'a> {
    let (file, line) = function.place.unzip();
    Function {
        name: &function.name,
        module: &report.recording[function.module].path,
        file: file.map(|file| report.paths.show(&report.coverage.files[file].path)),
        line,
        status: function.status,
        not_run: function.status == Status::NotRun,
        totals: function.totals,
        complexity: function.complexity,
        gaps: function.complexity.map(|_| {
            let gaps = function.gaps().into_iter();
            gaps.map(|it| Gap {
                criterion: it.criterion.name(),
                line: it.line,
                text: &it.text,
                beyond_reach: it.is_beyond_reach,
            })
            .collect()
        }),
    }
}
