//! Why a recording cannot be read or written.

use std::io;
use std::path::PathBuf;

use super::file::{SIZE_LIMIT, VERSION};
use super::output::LostPeriods;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {path}: {source}")]
    Read { path: PathBuf, source: io::Error },
    #[error("{path} is not a sampcov recording; `sampcov attach` and `sampcov run` write those")]
    NotARecording { path: PathBuf },
    #[error(
        "{path} has format version {version}, and this sampcov reads up to version {VERSION}; \
         open it with a newer sampcov"
    )]
    Newer { path: PathBuf, version: u32 },
    #[error(
        "{path} has {section:?} data, without which its results would be wrong; open it with a \
         newer sampcov"
    )]
    NewerSection { path: PathBuf, section: String },
    #[error("{path} is damaged: {problem}; copy it again in binary mode, or record again")]
    Damaged { path: PathBuf, problem: &'static str },
    #[error(
        "{path} is over the limit of {} GiB of unpacked data; merge fewer recordings, or narrow \
         the scope with --module",
        SIZE_LIMIT >> 30
    )]
    TooLarge { path: PathBuf },
    #[error("cannot write {path}: {source}; {}", remedy(source))]
    Write { path: PathBuf, source: io::Error },
    #[error(
        "cannot keep a recording in {path}, which is a pipe or a terminal; name a file with -o"
    )]
    NotAFile { path: PathBuf },
    #[error("{periods} lost: {cause}")]
    Lost { periods: LostPeriods, cause: String },
    #[error("the recording was not saved, because of the panic above; please report that bug")]
    SaverPanicked,
}

fn remedy(error: &io::Error) -> &'static str {
    use io::ErrorKind::*;
    match error.kind() {
        StorageFull | QuotaExceeded | FileTooLarge => {
            "free some space, or name another disk with -o"
        }
        NotFound => "create its directory, or name another file with -o",
        _ => "name another file with -o",
    }
}
