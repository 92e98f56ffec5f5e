//! A gzipped pprof profile, already symbolised, for `go tool pprof`, Pyroscope and Parca.

pub mod proto;

use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use prost::Message;
use rustc_hash::FxBuildHasher;

use super::{Options, Report};
use crate::analysis::Analysis;
use crate::analysis::findings::Vitals;
use crate::analysis::profile::UNPLACED;
use crate::binary::{Location, ModuleId};
use crate::recording::{Clock, Frame, ModuleIndex, Run, Samples};
use crate::text::clean;

/// A recording keeps no runtime addresses, so each module gets a range of this size to itself.
const MODULE_SPACE_BITS: u32 = 40;

struct Builder<'a> {
    report: &'a Report<'a>,
    strings: IndexSet<String, FxBuildHasher>,
    /// The name, file and first line of each.
    functions: IndexSet<(i64, i64, u32), FxBuildHasher>,
}

pub(super) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    compress(&build(report), out)
}

pub fn profile(analysis: &Analysis, options: &Options) -> proto::Profile {
    build(&Report::new(analysis, options))
}

fn build(report: &Report) -> proto::Profile {
    let strings = IndexSet::from_iter([String::new()]);
    Builder { report, strings, functions: IndexSet::default() }.build()
}

pub fn compress(profile: &proto::Profile, out: &mut impl Write) -> io::Result<()> {
    let mut gzip = GzEncoder::new(out, Compression::new(3));
    gzip.write_all(&profile.encode_to_vec())?;
    gzip.try_finish()
}

impl Builder<'_> {
    fn build(mut self) -> proto::Profile {
        let recording = self.report.recording;
        let (runs, vitals) = (&recording.runs, Vitals::new(recording));
        let clock = if runs.iter().any(|run| run.clock == Clock::Wall) { "wall" } else { "cpu" };
        let [count, time] = [("samples", "count"), (clock, "nanoseconds")]
            .map(|(kind, unit)| proto::ValueType { kind: self.text(kind), unit: self.text(unit) });

        let unplaced = Frame::Named(UNPLACED.into());
        let frames = recording.stacks.frames().chain([&unplaced]);
        let locations: Vec<_> =
            frames.zip(1..).map(|(frame, id)| self.location(id, frame)).collect();
        let mut samples: Vec<_> = Vec::new();
        let filter = self.report.profile.filter();
        let mut by_run = vec![Samples::default(); runs.len()];
        filter.visit(recording, |run, key, weight| *by_run[run].entry(key).or_default() += weight);
        runs.iter()
            .zip(&by_run)
            .for_each(|(run, chosen)| samples.extend(self.samples(run, chosen)));
        let unplaced = filter.unplaced(recording);
        samples.extend((!unplaced.is_zero()).then(|| proto::Sample {
            locations: vec![locations.len() as u64],
            values: vec![0, nanos(unplaced)],
            labels: Vec::new(),
        }));
        // Readers take the first mapping for the program.
        let mut modules: Vec<_> = (0..recording.modules.len() as u32).map(ModuleIndex).collect();
        let in_scope = |index| self.report.coverage.module(index).is_some();
        modules.sort_by_key(|&index| (!recording[index].is_program, !in_scope(index)));
        let mappings = modules.into_iter().map(|index| self.mapping(index)).collect();

        let functions = self.functions.into_iter().zip(1..).map(|((name, file, line), id)| {
            proto::Function { id, name, file, start_line: line.into() }
        });
        let started = runs.iter().filter_map(|run| run.started.duration_since(UNIX_EPOCH).ok());
        proto::Profile {
            sample_types: vec![count, time],
            samples,
            mappings,
            locations,
            functions: functions.collect(),
            strings: self.strings.into_iter().collect(),
            time_nanos: started.min().map_or(0, nanos),
            duration_nanos: nanos(
                filter.focus.period.map_or(vitals.duration, |it| it.to - it.from),
            ),
            period_type: Some(time),
            period: runs.first().map_or(0, |run| 1_000_000_000 / i64::from(run.frequency.max(1))),
        }
    }

    fn samples(&mut self, run: &Run, chosen: &Samples) -> Vec<proto::Sample> {
        let stacks = &self.report.recording.stacks;
        let mut samples: Vec<_> = chosen.iter().collect();
        samples.sort_unstable_by_key(|&(key, _)| key);
        let samples = samples.into_iter().map(|(key, weight)| {
            let thread = &run.threads[key.thread.0 as usize];
            let (pid, tid) = (thread.pid.to_string(), thread.tid.to_string());
            let mut labels = vec![("thread", &*thread.name), ("tid", &tid), ("pid", &pid)];
            if run.clock == Clock::Wall {
                labels.push(("state", if key.waiting { "waiting" } else { "running" }));
            }
            let label = |(key, text)| proto::Label { key: self.text(key), text: self.text(text) };
            proto::Sample {
                locations: stacks.walk(key.stack).map(|frame| u64::from(frame.0) + 1).collect(),
                values: [weight.samples, weight.nanos].map(saturated).into(),
                labels: labels.into_iter().map(label).collect(),
            }
        });
        samples.collect()
    }

    fn mapping(&mut self, index: ModuleIndex) -> proto::Mapping {
        let module = &self.report.recording[index];
        let has_lines = module.has_lines == Some(true);
        proto::Mapping {
            id: mapping_id(index),
            start: (module.image.start + base(index)).0,
            limit: (module.image.end + base(index)).0,
            file: self.text(&module.path),
            build_id: match &module.id {
                ModuleId::Build(id) => self.text(id),
                ModuleId::Content(_) => 0,
            },
            has_functions: true,
            has_files: has_lines,
            has_lines,
            has_inline_frames: has_lines,
        }
    }

    fn location(&mut self, id: u64, frame: &Frame) -> proto::Location {
        let (mapping, address) = match *frame {
            Frame::Code { module, address } => (mapping_id(module), (address + base(module)).0),
            Frame::Named(_) => (0, 0),
        };
        let lines = self.report.locate(frame).into_iter().map(|at| self.line(at)).collect();
        proto::Location { id, mapping, address, lines }
    }

    fn line(&mut self, location: Location<String>) -> proto::Line {
        let (declared_in, start) = location.declared.unwrap_or_default();
        // In pprof only functions have files, so the line's own file goes there.
        let (file, line) = location.source.unwrap_or_else(|| (declared_in.clone(), 0));
        let start = if file == declared_in { start } else { 0 };
        let function = (self.text(&location.function), self.text(&file), start);
        let function = self.functions.insert_full(function).0 as u64 + 1;
        proto::Line { function, line: line.into() }
    }

    fn text(&mut self, text: &str) -> i64 {
        let text = clean(text);
        let known = self.strings.get_index_of(&*text);
        known.unwrap_or_else(|| self.strings.insert_full(text.into_owned()).0) as i64
    }
}

fn mapping_id(module: ModuleIndex) -> u64 {
    u64::from(module.0) + 1
}

fn base(module: ModuleIndex) -> u64 {
    mapping_id(module) << MODULE_SPACE_BITS
}

fn nanos(time: Duration) -> i64 {
    saturated(time.as_nanos())
}

fn saturated(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
