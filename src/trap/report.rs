//! What the tracer and the uprobes tell the session.

use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::arch::address::{ElfAddress, FileOffset, RuntimeAddress};
use crate::os::process::Mapping;
use crate::recording::walks::Finding;
use crate::recording::{ModuleIndex, TrapFact};

/// Names a question of the tracer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Question(pub(super) u32);

/// Reports come in order of time. Only the tracer tells of processes.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The tracer holds the command, or failed to with this `errno`.
    Seized(Result<(), i32>),
    /// A process has mapped a file that is new to the tracer, and waits for `Tracer::answer`.
    Asked {
        question: Question,
        pid: i32,
        #[serde(with = "MappingFields")]
        mapping: Mapping,
    },
    Forked {
        parent: i32,
        child: i32,
    },
    /// The command line may hold secrets, so it is empty unless `Options::per_process` is set.
    Executed {
        pid: i32,
        command: Vec<OsString>,
    },
    /// `status` is as `waitpid` gives it.
    Exited {
        pid: i32,
        status: i32,
    },
    Proved {
        pid: i32,
        /// 0 if it is not known.
        tid: i32,
        module: ModuleIndex,
        fact: TrapFact,
    },
    /// The jump at this address used up its hits, so it can go to the `missing` targets unnoticed.
    GaveUp {
        module: ModuleIndex,
        jump: ElfAddress,
        missing: Vec<ElfAddress>,
        hits: u32,
    },
    /// A call of the function, by its index in `Tracing::functions`, has shown something new.
    Walked {
        pid: i32,
        module: ModuleIndex,
        function: usize,
        finding: Finding,
    },
    /// The function is no longer traced, as it used up its hits or an instruction was not emulated.
    CutShort {
        module: ModuleIndex,
        function: usize,
        is_busy: bool,
    },
    /// Every process has had its uprobes in the module since then, or one lacks them now.
    Armed {
        module: ModuleIndex,
        since: Option<SystemTime>,
    },
    /// Code of this module, or of any if it is `None`, may have run without its traps.
    Gap {
        module: Option<ModuleIndex>,
        cause: Gap,
    },
    /// A process ended before its uprobes were in place.
    TooBrief,
    /// So many of its descendants were still running when the command ended, and were let go.
    Outlived(usize),
    /// The last report: no trap is left in any process.
    Released,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Gap {
    /// sampcov was stopped while a process waited for its traps.
    Stopped,
    /// The process was let go, so that it could trace itself or be traced by another.
    OtherTracer,
    /// Its memory could not be written, or did not hold the file's code.
    Unwritable,
    /// It ended or replaced its program before all that its copies had noted was read.
    Unread,
    /// The kernel refused its uprobes with this `errno`, or did not plant them.
    Refused(i32),
    /// The watchdog was ended, and uprobes are not safe without it.
    NoWatchdog,
    /// The tracer was killed, or could not let go of a process.
    TracerLost,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Mapping")]
struct MappingFields {
    range: Range<RuntimeAddress>,
    offset: FileOffset,
    #[serde(with = "path_bytes")]
    path: PathBuf,
    device: u64,
    inode: u64,
}

/// serde's own form of a path must be UTF-8.
mod path_bytes {
    use super::*;

    pub fn serialize<S: serde::Serializer>(
        path: &std::path::Path,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(to)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(from).map(PathBuf::from)
    }
}
