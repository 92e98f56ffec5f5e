//! Why a capture cannot start.

use std::ffi::OsString;
use std::io;

use crate::os::process;
use crate::text::notice::Notice;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Process(#[from] process::Error),
    /// One reason for each back end that was tried.
    #[error("not permitted: {}", reasons(.0))]
    Refused(Vec<Notice>),
    #[error("cannot run {program:?}: {cause}; check its path, PATH and permissions")]
    Execute { program: OsString, cause: io::Error },
    #[error("cannot start sampling: {0}; check the limits that `ulimit -a` shows")]
    System(#[from] io::Error),
}

fn reasons(refusals: &[Notice]) -> String {
    Vec::from_iter(refusals.iter().map(Notice::to_string)).join("\nalso: ")
}

impl From<nix::Error> for Error {
    fn from(errno: nix::Error) -> Self {
        Self::System(errno.into())
    }
}
