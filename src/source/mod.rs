//! Finding and reading the source files that a module's debug info names.

mod highlight;

use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub use highlight::Token;

use crate::os::{path_text, regular};
use crate::recording::Module;
use highlight::Span;

/// The largest source file that is read, in bytes. SQLite in one file has 9 MB.
const SIZE_LIMIT: u64 = 64 << 20;

/// Where sources are on this machine.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// Each replaces a leading directory of the build with another.
    maps: Vec<(PathBuf, PathBuf)>,
}

#[derive(Debug)]
pub enum Source {
    Found(Listing),
    /// The file is newer than the binary or too short for it, so its lines may not match.
    Changed(Listing),
    Missing(Error),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is not on this machine; say where the sources are with --source-map FROM=TO")]
    NotFound(PathBuf),
    #[error("{0} is not a regular file; say where the sources are with --source-map FROM=TO")]
    NotRegular(PathBuf),
    #[error("{0} is larger than {limit} MiB, the limit for a source file", limit = SIZE_LIMIT >> 20)]
    TooLarge(PathBuf),
    #[error("cannot read {0}: {1}")]
    Unreadable(PathBuf, io::Error),
}

/// The text of a source file, highlighted. It may hold tabs and control characters.
#[derive(Debug)]
pub struct Listing {
    text: String,
    /// Without their line ends.
    lines: Vec<Range<usize>>,
    spans: Vec<Span>,
}

impl Sources {
    pub fn new(mut maps: Vec<(PathBuf, PathBuf)>) -> Self {
        maps.sort_by_key(|(from, _)| std::cmp::Reverse(from.components().count()));
        Self { maps }
    }

    /// Where a path of the build is now: under the longest map that leads to a file, else under the
    /// longest that applies, else unchanged.
    pub fn resolve(&self, path: &str) -> PathBuf {
        let path = &path_text::decode(path);
        let mut mapped =
            self.maps.iter().filter_map(|(from, to)| Some(to.join(path.strip_prefix(from).ok()?)));
        let present = mapped.clone().find(|candidate| candidate.exists());
        present.or_else(|| mapped.next()).unwrap_or_else(|| path.to_owned())
    }

    pub fn read(&self, path: &str, module: &Module) -> Source {
        let (bytes, modified) = match read_regular(self.resolve(path)) {
            Ok(file) => file,
            Err(error) => return Source::Missing(error),
        };
        let listing = Listing::new(path, &String::from_utf8_lossy(&bytes));
        // Reproducible builds and images date every file at second 0 or 1.
        let newer = module.modified > 1 && modified > module.modified;
        if newer || last_line(module, path) > listing.line_count() {
            Source::Changed(listing)
        } else {
            Source::Found(listing)
        }
    }
}

impl Source {
    pub fn listing(&self) -> Option<&Listing> {
        match self {
            Self::Found(listing) | Self::Changed(listing) => Some(listing),
            Self::Missing(_) => None,
        }
    }

    /// What the user must be told beside the file.
    pub fn warning(&self) -> Option<String> {
        match self {
            Self::Found(_) => None,
            Self::Changed(_) => {
                Some("this file has changed since the build, so its lines may not match".into())
            }
            Self::Missing(error) => Some(error.to_string()),
        }
    }
}

impl Listing {
    /// The extension of `path` chooses the language.
    pub fn new(path: &str, text: &str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let range = |line: &str| {
            let start = line.as_ptr().addr() - text.as_ptr().addr();
            start..start + line.len()
        };
        let lines = text.lines().map(range).collect();
        Self { lines, spans: highlight::spans(path, text), text: text.to_owned() }
    }

    pub fn open(path: &Path) -> Result<Self, Error> {
        let (bytes, _) = read_regular(path.to_owned())?;
        Ok(Self::new(&path.to_string_lossy(), &String::from_utf8_lossy(&bytes)))
    }

    pub fn is_comment_or_blank(&self, number: u32) -> bool {
        self.tokens(number).all(|(token, text)| match token {
            Token::Comment => true,
            Token::Plain => text.trim().is_empty(),
            _ => false,
        })
    }

    pub fn line_count(&self) -> u32 {
        self.lines.len() as u32
    }

    /// The text of a line, counted from 1. It is empty for a line that the file does not have.
    pub fn line(&self, number: u32) -> &str {
        &self.text[self.range(number)]
    }

    /// The same text, cut into pieces of one colour each.
    pub fn tokens(&self, number: u32) -> impl Iterator<Item = (Token, &str)> {
        let Range { mut start, end } = self.range(number);
        let first = self.spans.partition_point(|span| span.end as usize <= start);
        self.spans[first..].iter().map_while(move |span| {
            let piece = start..end.min(span.end as usize);
            start = piece.end;
            (!piece.is_empty()).then(|| (span.token, &self.text[piece]))
        })
    }

    fn range(&self, number: u32) -> Range<usize> {
        self.lines.get((number as usize).wrapping_sub(1)).cloned().unwrap_or_default()
    }
}

/// A file's bytes, and when it was written in seconds since 1970.
fn read_regular(path: PathBuf) -> Result<(Vec<u8>, u64), Error> {
    let failed = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => Error::NotFound(path.clone()),
        io::ErrorKind::InvalidInput => Error::NotRegular(path.clone()),
        _ => Error::Unreadable(path.clone(), error),
    };
    let (file, metadata) = regular::open(&path).map_err(failed)?;
    if metadata.len() > SIZE_LIMIT {
        return Err(Error::TooLarge(path));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(metadata.len()).read_to_end(&mut bytes).map_err(failed)?;
    Ok((bytes, metadata.mtime().try_into().unwrap_or(0)))
}

/// The last line of the file that has code in the module, or 0.
fn last_line(module: &Module, path: &str) -> u32 {
    let Some(table) = &module.table else { return 0 };
    let Some(file) = table.file_id(path) else { return 0 };
    let through = &table.lines[..table.lines.partition_point(|line| line.file <= file)];
    through.last().filter(|line| line.file == file).map_or(0, |line| line.number)
}

#[cfg(test)]
mod tests;
