//! The reports of each finished period of a rotation, in numbered files.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::analysis::Analysis;
use crate::os::destination;
use crate::recording::Recording;
use crate::report::{self, Format, Options};
use crate::scope::Scope;
use crate::text::notice::Notice;

pub struct PeriodExports {
    /// Each with the path that the user gave, and the least number that may be free.
    reports: Vec<(Format, PathBuf, u32)>,
    scope: Scope,
    options: Options,
}

impl PeriodExports {
    pub fn new(reports: Vec<(Format, PathBuf)>, scope: Scope, options: Options) -> Self {
        let reports = reports.into_iter().map(|(format, path)| (format, path, 1)).collect();
        Self { reports, scope, options }
    }

    /// Each file gets the `number` of the period's recording, or else the next that is free.
    pub(super) fn write(
        &mut self,
        period: &Arc<Recording>,
        number: u32,
    ) -> Vec<Result<PathBuf, Notice>> {
        let analysis = Analysis::new(period.clone(), &self.scope);
        let write = |(format, path, next): &mut (Format, PathBuf, u32)| {
            *next = number.max(*next);
            let fill =
                |out: &mut dyn io::Write| report::write(*format, &analysis, &self.options, out);
            let name = |number| destination::numbered(path, number);
            let written = destination::draft(path, 0o666, fill)
                .and_then(|draft| destination::persist_as_new(draft, next, name));
            if let Err(error) = written {
                let problem =
                    format!("some periods lack their copy of {}: {error}", path.display());
                return Err(Notice::new(
                    problem,
                    "`sampcov report` makes it from their recordings",
                ));
            }
            Ok(name(std::mem::replace(next, *next + 1)))
        };
        self.reports.iter_mut().map(write).collect()
    }
}
