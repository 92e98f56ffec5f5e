//! The tables of a summary, as cells of plain text.

use std::cmp::Reverse;

use crate::analysis::coverage::FileCoverage;
use crate::analysis::profile::{Grouping, Hotspot, Spot};
use crate::coverage::inference::Status;
use crate::recording::{Counts, Totals};
use crate::report::{Report, proven};
use crate::text::figures::{counted, grouped, percent};
use crate::text::{clean, common_directory, file_name, shorten, shorten_path};

const NAME_WIDTH: usize = 48;
const PLACE_WIDTH: usize = 30;
/// How much the table of files may hold.
#[derive(Clone, Copy)]
pub struct Room {
    pub rows: usize,
    pub path_width: usize,
    /// The most runs of lines not seen that are listed for a file; more are only counted.
    pub ranges: usize,
}

pub struct Grid {
    pub title: String,
    /// Each column's heading, and whether it holds figures rather than text from the target.
    pub columns: Vec<(&'static str, bool)>,
    pub rows: Vec<Vec<String>>,
    /// What was left out.
    pub footer: Option<String>,
}

impl Grid {
    /// A heading that starts with `>` is that of figures. At most `limit` of the rows are kept.
    pub(super) fn new(
        title: impl Into<String>,
        headings: &[&'static str],
        mut rows: impl ExactSizeIterator<Item = Vec<String>>,
        limit: usize,
    ) -> Self {
        let column = |&heading: &&'static str| match heading.strip_prefix('>') {
            Some(heading) => (heading, true),
            None => (heading, false),
        };
        Self {
            title: title.into(),
            columns: headings.iter().map(column).collect(),
            rows: rows.by_ref().take(limit).collect(),
            footer: (rows.len() > 0).then(|| format!("and {} more", grouped(rows.len() as u64))),
        }
    }

    /// Leaves out the column with this heading, if `is_needless`.
    fn without(mut self, heading: &str, is_needless: bool) -> Self {
        if let Some(at) = self.columns.iter().position(|it| is_needless && it.0 == heading) {
            self.columns.remove(at);
            self.rows.iter_mut().for_each(|row| _ = row.remove(at));
        }
        self
    }
}

pub fn functions(report: &Report, limit: usize) -> Grid {
    let rows = own_time(report, Grouping::Function).iter().map(|hotspot| {
        let [own, total] = shares(report, hotspot);
        vec![own, total, shorten(&hotspot.spot.name, NAME_WIDTH), place(report, &hotspot.spot)]
    });
    Grid::new("Hot functions", &[">self", ">total", "function", "where"], rows, limit)
}

pub fn lines(report: &Report, limit: usize) -> Grid {
    let hot = own_time(report, Grouping::Line).iter();
    let hot: Vec<_> = hot.filter(|hotspot| hotspot.spot.source.is_some()).collect();
    let rows = hot.into_iter().map(|hotspot| {
        let [own, total] = shares(report, hotspot);
        vec![own, total, place(report, &hotspot.spot), shorten(&hotspot.spot.name, NAME_WIDTH)]
    });
    Grid::new("Hot lines", &[">self", ">total", "line", "in"], rows, limit)
}

/// Empty for a single thread.
pub fn threads(report: &Report, limit: usize) -> Grid {
    let Report { recording, profile, .. } = report;
    let threads = if profile.threads().len() > 1 { profile.threads() } else { &[] };
    let rows = threads.iter().map(|time| {
        let thread = &recording.runs[time.id.run].threads[time.id.thread.0 as usize];
        let tid = if thread.tid == 0 { "many".into() } else { thread.tid.to_string() };
        vec![percent(profile.share(time.total)), tid, clean(&thread.name).into()]
    });
    Grid::new("Threads", &[">share", ">tid", "name"], rows, limit)
}

pub fn coverage(report: &Report) -> Grid {
    let counted = report.coverage.totals.iter().filter(|(_, counts)| counts.total > 0);
    let rows = Vec::from_iter(counted).into_iter().map(|(criterion, counts)| {
        let estimate = counts.estimate.map_or("-".into(), |estimate| {
            let [value, low, high] = [estimate.value, estimate.low, estimate.high].map(grouped);
            format!("{value} ({low} to {high})")
        });
        let [observed, inferred, not_run] =
            [counts.observed, counts.inferred, counts.not_run].map(grouped);
        vec![
            criterion.name().into(),
            share(counts),
            fraction(counts),
            observed,
            inferred,
            not_run,
            estimate,
        ]
    });
    let headings = [
        "",
        ">covered",
        ">of total",
        ">observed",
        ">inferred",
        ">not run",
        ">estimate (95% interval)",
    ];
    let footer = report.coverage.not_run_meaning(report.recording);
    let grid =
        Grid::new("Coverage", &headings, rows, usize::MAX).without("not run", footer.is_none());
    Grid { footer, ..grid }
}

/// Empty for a single module.
pub fn modules(report: &Report, limit: usize) -> Grid {
    let modules = &report.coverage.modules[..];
    let rows = if modules.len() > 1 { modules } else { &[] }.iter().map(|module| {
        let Totals { lines, blocks, functions, .. } = module.totals;
        let name = shorten_path(report.recording[module.index].name(), NAME_WIDTH);
        vec![name, share(lines), share(blocks), fraction(functions)]
    });
    Grid::new("Coverage by module", &["module", ">lines", ">blocks", ">functions"], rows, limit)
}

/// Those with the most lines covered come first.
pub fn files(report: &Report, room: Room) -> Grid {
    let mut files: Vec<_> = proven::files(report.coverage).collect();
    files.sort_by_key(|file| Reverse((file.totals.lines.covered(), file.totals.lines.total)));
    let paths: Vec<_> = files.iter().map(|file| report.paths.show(&file.path)).collect();
    let common = Some(common_directory(&paths)).filter(|common| common.len() > 1).unwrap_or("");
    let rows = files.iter().zip(&paths).map(|(file, path)| {
        let Totals { lines, branches, functions, .. } = file.totals;
        let path = shorten_path(&path[common.len()..], room.path_width);
        vec![
            path,
            share(lines),
            fraction(lines),
            share(branches),
            fraction(functions),
            lines_with(Status::NotSeen, file, room.ranges),
            lines_with(Status::NotRun, file, room.ranges),
        ]
    });
    let title = match common {
        "" => "Coverage by file".into(),
        _ => format!("Coverage by file, in {}", clean(common)),
    };
    let headings =
        ["file", ">lines", ">of total", ">branches", ">functions", "not seen", "not run"];
    let all = report.coverage.totals.lines;
    let grid = Grid::new(title, &headings, rows, room.rows)
        .without("not run", all.not_run == 0)
        .without("not seen", all.not_run > 0 && all.covered() + all.not_run == all.total);
    let rest = files.get(room.rows..).unwrap_or_default().iter();
    let untouched = rest.filter(|file| file.totals.lines.covered() == 0).count() as u64;
    let footer = grid
        .footer
        .map(|more| format!("{more}, with no line seen in {}", counted(untouched, "file")));
    Grid { footer, ..grid }
}

/// The hotspots that have time of their own.
fn own_time<'a>(report: &Report<'a>, grouping: Grouping) -> &'a [Hotspot] {
    let hotspots = report.profile.hotspots(grouping);
    &hotspots[..hotspots.partition_point(|hotspot| hotspot.own.nanos > 0)]
}

fn shares(report: &Report, hotspot: &Hotspot) -> [String; 2] {
    [hotspot.own, hotspot.total].map(|weight| percent(report.profile.share(weight)))
}

/// The file's name and the line or, without them, the module's name.
fn place(report: &Report, spot: &Spot) -> String {
    let place = match (&spot.source, spot.module) {
        (Some((path, line)), _) => format!("{}:{line}", file_name(path)),
        (None, Some(module)) => report.recording[module].name().into(),
        (None, None) => String::new(),
    };
    shorten_path(&place, PLACE_WIDTH)
}

fn share(counts: Counts) -> String {
    match counts.total {
        0 => "-".into(),
        total => percent(f64::from(counts.covered()) / f64::from(total)),
    }
}

fn fraction(counts: Counts) -> String {
    format!("{}/{}", grouped(counts.covered()), grouped(counts.total))
}

/// The lines of one status, such as `4, 9-12`, or how many they are.
fn lines_with(status: Status, file: &FileCoverage, limit: usize) -> String {
    let runs = file.lines.chunk_by(|a, b| a.status == b.status);
    let mut runs = runs.filter(|run| run[0].status == status).map(|run| match run {
        [first, .., last] => format!("{}-{}", first.number, last.number),
        _ => run[0].number.to_string(),
    });
    let listed: Vec<_> = runs.by_ref().take(limit).collect();
    match runs.next() {
        None => listed.join(", "),
        Some(_) => {
            counted(file.lines.iter().filter(|line| line.status == status).count() as u64, "line")
        }
    }
}
