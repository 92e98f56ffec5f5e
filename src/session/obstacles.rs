//! Why some threads have fewer probes than they should.

use std::collections::BTreeSet;
use std::io;

use crate::text::notice::Notice;

#[derive(Default)]
pub struct Obstacles {
    pub notices: BTreeSet<Notice>,
    /// Why some thread cannot be watched.
    pub to_watches: Option<String>,
}

impl Obstacles {
    /// `none` says that the thread is left without the probes that were wanted.
    pub fn note(&mut self, error: &io::Error, none: bool) {
        let (cause, remedy) = match error.raw_os_error() {
            Some(libc::ESRCH | libc::ENODEV) => return,
            Some(libc::ENOSPC) if !none => (
                "some debug registers are in use",
                "close the debugger or other profiler that holds them",
            ),
            Some(libc::ENOSPC) => (
                "no debug register is free",
                "close the debugger or other profiler that holds them",
            ),
            Some(libc::EMFILE | libc::ENFILE) => {
                ("file descriptors ran out", "raise the hard limit (`ulimit -Hn`)")
            }
            Some(libc::EPERM | libc::ENOMEM) => {
                ("locked memory ran out", "raise the limit (`ulimit -l`)")
            }
            Some(libc::EACCES) => {
                ("a process may not be probed", "run sampcov as its owner, or as root")
            }
            _ => (
                "this kernel refuses them",
                "use Linux 5.13 or later, on a machine that has debug registers",
            ),
        };
        let loss = if none { "some threads have no probes" } else { "there are fewer probes" };
        self.notices.insert(Notice::new(
            format!("{loss} and less coverage is found, because {cause}"),
            remedy,
        ));
        if none {
            self.to_watches = Some(format!("{cause}, so not every thread is watched; {remedy}"));
        }
    }
}
