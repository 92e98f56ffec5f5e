//! The names and file extensions of the formats.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Json,
    Lcov,
    Drcov,
    Cobertura,
    Html,
    Markdown,
    Csv,
    Folded,
    Flamegraph,
    Pprof,
    Unused,
}

#[derive(Debug, thiserror::Error)]
#[error("there is no format `{0}`; choose from {names}", names = Format::ALL.map(Format::name).join(", "))]
pub struct UnknownFormat(String);

impl Format {
    pub const ALL: [Self; 12] = [
        Self::Text,
        Self::Json,
        Self::Lcov,
        Self::Drcov,
        Self::Cobertura,
        Self::Html,
        Self::Markdown,
        Self::Csv,
        Self::Folded,
        Self::Flamegraph,
        Self::Pprof,
        Self::Unused,
    ];

    pub fn name(self) -> &'static str {
        self.spelling().0
    }

    /// The format that a file of this name would have, if that is clear.
    pub fn from_extension(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let fits = |format: &Self| format.spelling().1.iter().any(|end| name.ends_with(end));
        Self::ALL.into_iter().find(fits)
    }

    /// Its bytes would garble a terminal.
    pub fn is_binary(self) -> bool {
        matches!(self, Self::Drcov | Self::Pprof)
    }

    fn spelling(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Text => ("text", &[".txt"]),
            Self::Json => ("json", &[".json"]),
            Self::Lcov => ("lcov", &[".info", ".lcov"]),
            Self::Drcov => ("drcov", &[".drcov"]),
            Self::Cobertura => ("cobertura", &[".xml"]),
            Self::Html => ("html", &[".html", ".htm"]),
            Self::Markdown => ("markdown", &[".md", ".markdown"]),
            Self::Csv => ("csv", &[".csv"]),
            Self::Folded => ("folded", &[".folded", ".collapsed"]),
            Self::Flamegraph => ("flamegraph", &[".svg"]),
            Self::Pprof => ("pprof", &[".pprof", ".pb.gz", ".pprof.gz"]),
            Self::Unused => ("unused", &[]),
        }
    }
}

impl FromStr for Format {
    type Err = UnknownFormat;

    fn from_str(name: &str) -> Result<Self, UnknownFormat> {
        let known = Self::ALL.into_iter().find(|format| format.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| UnknownFormat(name.into()))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
