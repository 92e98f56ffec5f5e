//! The reports that a command is to write. Their paths are checked before any work is done.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::Path;

use sampcov::analysis::Analysis;
use sampcov::os::destination::Destination;
use sampcov::report::{self, Format, Options};
use sampcov::scope::Scope;
use sampcov::session::PeriodExports;
use sampcov::source::Sources;

use super::args::ReportPaths;
use super::values::Export;
use super::{Error, console};

pub struct Exports {
    /// Without a destination, a report goes to stdout.
    reports: Vec<(Export, Option<Destination>)>,
    pub options: Options,
}

impl Exports {
    pub fn check(
        exports: Vec<Export>,
        recording: Option<&Path>,
        paths: &ReportPaths,
    ) -> Result<Self, Error> {
        let mut reports: Vec<(Export, Option<Destination>)> = Vec::new();
        for export in exports {
            let path = &export.path;
            let place = (path != "-").then(|| Destination::check(path)).transpose();
            let place = place.map_err(|source| Error::Write { path: path.clone(), source })?;
            if place.as_ref().zip(recording).is_some_and(|(place, recording)| place.is(recording)) {
                return Err(Error::OverwritesRecording(export.path));
            }
            if place.is_none() && export.format.is_binary() && io::stdout().is_terminal() {
                return Err(Error::BinaryOnTerminal(export.format));
            }
            let is_stream = matches!(place, Some(Destination::Stream(_)));
            if !is_stream && reports.iter().any(|(_, other)| *other == place) {
                return Err(Error::SamePath(export.path));
            }
            reports.push((export, place));
        }
        let sources = Sources::new(paths.search.source_map.clone());
        Ok(Self { reports, options: Options { sources, relative_to: paths.relative_to.clone() } })
    }

    /// The reports that go to files, which a rotation also writes for each finished period.
    pub fn for_periods(&self, scope: &Scope) -> Option<PeriodExports> {
        let files = self.reports.iter().filter(|it| matches!(it.1, Some(Destination::File(_))));
        let files = Vec::from_iter(files.map(|(export, _)| (export.format, export.path.clone())));
        (!files.is_empty()).then(|| PeriodExports::new(files, scope.clone(), self.options.clone()))
    }

    pub fn uses_stdout(&self) -> bool {
        self.reports.iter().any(|(export, place)| place.is_none() || export.path == *"/dev/stdout")
    }

    /// Writes each report, even after one has failed.
    pub fn write(&self, analysis: &Analysis) -> Result<(), Error> {
        let write = |(Export { format, path }, place): &(Export, Option<Destination>)| {
            let fill = |out: &mut dyn Write| report::write(*format, analysis, &self.options, out);
            let Some(place) = place else { return console::to_stdout(fill) };
            match place.write(0o666, fill) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
                result => result.map_err(|source| Error::Write { path: path.clone(), source }),
            }
        };
        let lists_lines =
            |(export, _): &&(Export, _)| matches!(export.format, Format::Lcov | Format::Cobertura);
        if analysis.coverage.totals.lines.total == 0 {
            for (Export { path, .. }, _) in self.reports.iter().filter(lists_lines) {
                console::say(format_args!(
                    "{} lists no file, as the code in scope has no source lines; install its debug \
                     info, or use JSON, which has functions and blocks",
                    path.display()
                ));
            }
        }
        super::error::last_of(self.reports.iter().map(write))
    }
}
