//! Why some threads have fewer probes than they should.

use std::io;

use crate::text::notice::Notice;

/// What to tell the user of an error from a `Provider`. `None` if the thread is merely gone.
pub fn explain(error: &io::Error, has_some_probes: bool) -> Option<Notice> {
    let is_gone = matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ENODEV));
    (!is_gone).then(|| explain_any(error, has_some_probes))
}

pub fn explain_any(error: &io::Error, has_some_probes: bool) -> Notice {
    const HOLDER: &str = "close the debugger or other profiler that holds them";
    let (cause, remedy) = match error.raw_os_error() {
        Some(libc::ENOSPC) if has_some_probes => ("some debug registers are in use", HOLDER),
        Some(libc::ENOSPC) => ("no debug register is free", HOLDER),
        Some(libc::EMFILE | libc::ENFILE) => {
            ("file descriptors ran out", "raise the hard limit (`ulimit -Hn`)")
        }
        Some(libc::EPERM | libc::ENOMEM) => {
            ("locked memory ran out", "raise the limit (`ulimit -l`)")
        }
        Some(libc::EAGAIN) => ("no thread can be started", "raise `ulimit -u` and `ulimit -v`"),
        Some(libc::EACCES) => {
            ("a process has changed its credentials", "give sampcov CAP_SYS_PTRACE")
        }
        None if error.kind() == io::ErrorKind::TimedOut => (
            "breakpoints can be set on this machine, but never fire",
            "use a machine or hypervisor that has working debug registers",
        ),
        _ => (
            "this kernel refuses them",
            "use Linux 5.13 or later, on a machine that has debug registers",
        ),
    };
    let loss =
        if has_some_probes { "there are fewer probes" } else { "some threads have no probes" };
    Notice::new(format!("{loss} and less coverage is found, because {cause}"), remedy)
}
