//! One analysis, written in each of the formats that people and their tools read.

mod cobertura;
mod csv;
mod drcov;
mod flamegraph;
mod folded;
mod format;
mod html;
mod json;
mod lcov;
mod markdown;
mod paths;
pub(crate) mod pprof;
mod proven;
mod summary;
#[cfg(test)]
mod tests;
mod text;
mod unused;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

pub use flamegraph::differential::write as write_differential_flamegraph;
pub use format::{Format, UnknownFormat};
pub use markdown::escape as escape_markdown;
pub use paths::Paths;

use crate::analysis::per_test::TestCoverage;
use crate::analysis::profile::Spot;
use crate::analysis::{Analysis, Coverage, Profile};
use crate::binary::Location;
use crate::recording::{Frame, Recording};
use crate::source::Sources;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Maps the paths of the build to those of this machine, in every format.
    pub sources: Sources,
    /// Source paths under this directory are written relative to it.
    pub relative_to: Option<PathBuf>,
}

/// What each format is written from.
struct Report<'a> {
    recording: &'a Recording,
    coverage: &'a Coverage,
    profile: &'a Profile,
    tests: TestCoverage,
    paths: Paths<'a>,
}

/// Writes and flushes the report. `out` needs no buffer of its own.
pub fn write(
    format: Format,
    analysis: &Analysis,
    options: &Options,
    out: &mut dyn Write,
) -> io::Result<()> {
    let shows_tests =
        matches!(format, Format::Text | Format::Markdown | Format::Json | Format::Html);
    let tests = if shows_tests {
        TestCoverage::new(&analysis.recording, &analysis.coverage)
    } else {
        TestCoverage::default()
    };
    let report = Report { tests, ..Report::new(analysis, options) };
    let out = &mut BufWriter::with_capacity(1 << 16, out);
    match format {
        Format::Text => text::write(&report, out),
        Format::Json => json::write(&report, out),
        Format::Lcov => lcov::write(&report, out),
        Format::Drcov => drcov::write(&report, out),
        Format::Cobertura => cobertura::write(&report, out),
        Format::Html => html::write(&report, out),
        Format::Markdown => markdown::write(&report, out),
        Format::Csv => csv::write(&report, out),
        Format::Folded => folded::write(&report, out),
        Format::Flamegraph => flamegraph::write(&report, out),
        Format::Pprof => pprof::write(&report, out),
        Format::Unused => unused::write(&report, out),
    }?;
    out.flush()
}

impl<'a> Report<'a> {
    /// What the profile leaves out, and how to read the recording.
    fn caveats(&self) -> Vec<String> {
        let caveats = crate::analysis::findings::caveats(self.recording);
        [self.profile.omissions(self.recording), caveats].concat()
    }

    fn new(analysis: &'a Analysis, options: &'a Options) -> Self {
        let Analysis { recording, coverage, profile } = analysis;
        let paths = Paths::new(&options.sources, options.relative_to.as_deref());
        Self { recording, coverage, profile, tests: TestCoverage::default(), paths }
    }

    fn module_path(&self, spot: &Spot) -> Option<&'a str> {
        spot.module.map(|module| self.recording[module].path.as_str())
    }

    /// The spot's file, as it is to be written, and line.
    fn source(&self, spot: &Spot) -> Option<(String, u32)> {
        spot.source.as_ref().map(|(file, line)| (self.paths.show(file), *line))
    }

    /// A frame's inline chain, innermost first and never empty, with paths as they are written.
    fn locate(&self, frame: &Frame) -> Vec<Location<String>> {
        let bare = |function| vec![Location { function, declared: None, source: None }];
        let (module, address) = match frame {
            Frame::Code { module, address } => (&self.recording[*module], *address),
            Frame::Named(name) => return bare(name.to_string()),
        };
        let show = |(file, line): (&Arc<str>, u32)| (self.paths.show(file), line);
        let chain = Vec::from_iter(module.places.get(address).map(|location| Location {
            function: location.function.to_string(),
            declared: location.declared.map(show),
            source: location.source.map(show),
        }));
        if chain.is_empty() { bare(format!("{}+{address}", module.name())) } else { chain }
    }
}

/// Text that stays text in XML or HTML, between tags or in an attribute.
fn markup(text: &str) -> String {
    let text = crate::text::clean(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    quick_xml::escape::escape(text).into_owned()
}
