//! Whether the kernel and sampcov's privileges allow uprobes, and what is needed if not.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use super::bpf::{self, Uprobe};
use super::program::{self, Program};
use crate::arch::address::FileOffset;
use crate::text::notice::Notice;

const OTHERWISE: &str = "or start the program with `sampcov run --exact`, which needs neither";

/// Plants nothing: it asks for links to processes that cannot exist.
pub fn check() -> Result<(), Notice> {
    let ring = program::ring().map_err(refusal)?;
    let program = Program::load(1, ring.as_fd()).map_err(refusal)?;
    let file = File::open("/proc/self/exe").map_err(refusal)?;
    let error_for = |pid| {
        let uprobe = Uprobe { offset: FileOffset(0), cookie: 0 };
        bpf::link(program.code(), file.as_fd(), pid, &[uprobe]).err()?.raw_os_error()
    };
    match error_for(i32::MAX) {
        Some(libc::ESRCH) => {}
        other => return Err(refusal(io::Error::from_raw_os_error(other.unwrap_or(libc::EINVAL)))),
    }
    // The same change made the kernel refuse a negative pid, and report all threads of a process.
    if error_for(-1) != Some(libc::EINVAL) {
        return Err(old_kernel("its uprobes report only one thread of a process"));
    }
    Ok(())
}

pub fn refusal(error: io::Error) -> Notice {
    match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES) => Notice::new(
            "attach --exact needs BPF, which sampcov is not permitted to use",
            format!(
                "run it as root, or with CAP_BPF and CAP_PERFMON and a seccomp profile that allows \
                 bpf; {OTHERWISE}"
            ),
        ),
        Some(libc::EINVAL | libc::ENOSYS | libc::EOPNOTSUPP | libc::E2BIG) => {
            old_kernel("it lacks BPF links of the type uprobe_multi")
        }
        _ => Notice::new(
            format!("uprobes cannot be set up: {error}"),
            "raise the limits on open files and memory (`ulimit -n`, and the container's)",
        ),
    }
}

fn old_kernel(lack: &str) -> Notice {
    Notice::new(
        format!("attach --exact does not work on this kernel, as {lack}"),
        format!("use Linux 6.10 or later (or 6.6.35), built with BPF and uprobes; {OTHERWISE}"),
    )
}
