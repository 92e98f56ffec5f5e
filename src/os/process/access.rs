//! Why the kernel refuses access to a process, and the least drastic way to get it.

use std::{fs, io};

use nix::unistd::{Uid, User, geteuid};

use super::{own_pid, status_field};
use crate::text::notice::Notice;

const CAP_SYS_PTRACE: u32 = 19;
const CAP_SYS_ADMIN: u32 = 21;
const CAP_PERFMON: u32 = 38;
const PTRACE_CAPABILITY: &str =
    "give sampcov CAP_SYS_PTRACE (sudo, or `docker run --cap-add SYS_PTRACE`)";

/// A number under `/proc/sys/kernel`.
pub fn sysctl(name: &str) -> Option<i64> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

pub fn has_capability(number: u32) -> bool {
    let set = status_field(own_pid(), "CapEff").and_then(|set| u64::from_str_radix(&set, 16).ok());
    set.is_some_and(|set| set >> number & 1 == 1)
}

fn has_seccomp_filter() -> bool {
    status_field(own_pid(), "Seccomp").is_some_and(|mode| mode == "2")
}

fn effective_uid(pid: i32) -> Option<Uid> {
    status_field(pid, "Uid")?.split_whitespace().nth(1)?.parse().ok().map(Uid::from_raw)
}

/// The name, or else the number, of the user that a process runs as.
pub(super) fn owner(pid: i32) -> String {
    let Some(uid) = effective_uid(pid) else { return "unknown".into() };
    User::from_uid(uid).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}

/// For a process whose memory map sampcov may not read.
pub fn ownership(pid: i32) -> Notice {
    if effective_uid(pid) == Some(geteuid()) {
        return Notice::new(
            format!(
                "ownership of process {pid} is not enough, because it changed its credentials, \
                 is not dumpable or is shielded by a security module"
            ),
            PTRACE_CAPABILITY,
        );
    }
    let (theirs, ours) = (owner(pid), owner(own_pid()));
    Notice::new(
        format!("process {pid} is owned by user {theirs}, and sampcov runs as {ours} (ownership)"),
        format!("run sampcov as {theirs}, or {PTRACE_CAPABILITY}"),
    )
}

/// For a part of the target that sampcov may not sample.
pub fn out_of_reach() -> Notice {
    Notice::new(
        "a process of the target is not sampled, because it runs with other credentials",
        "run sampcov with sudo",
    )
}

/// For an error from `perf_event_open`.
pub fn perf_refusal(error: &io::Error) -> Notice {
    let privileged = has_capability(CAP_PERFMON) || has_capability(CAP_SYS_ADMIN);
    let paranoid = sysctl("perf_event_paranoid").filter(|_| !privileged);
    explain_perf(error, paranoid, has_seccomp_filter())
}

fn explain_perf(error: &io::Error, paranoid: Option<i64>, seccomp: bool) -> Notice {
    use libc::{EACCES, EMFILE, ENFILE, ENOSYS, EPERM};
    match (error.raw_os_error(), paranoid) {
        (Some(EACCES), Some(level @ 3..)) => Notice::new(
            format!("kernel.perf_event_paranoid is {level}, which forbids perf_event_open"),
            "run `sudo sysctl kernel.perf_event_paranoid=2`, or run sampcov with sudo",
        ),
        (Some(EPERM | EACCES | ENOSYS), _) if seccomp => Notice::new(
            "a seccomp filter refuses perf_event_open",
            "allow that call in the filter (in Docker: `--cap-add PERFMON`)",
        ),
        (Some(EPERM | EACCES), _) => Notice::new(
            "a security module such as SELinux or AppArmor refuses perf_event_open",
            "allow perf events in its policy, or run sampcov with sudo",
        ),
        (Some(EMFILE | ENFILE), _) => Notice::new(
            "no file descriptor is left for perf_event_open",
            "raise the limit with `ulimit -n`",
        ),
        _ => Notice::new(
            format!("perf_event_open failed: {error}"),
            "use Linux 5.13 or later, built with CONFIG_PERF_EVENTS",
        ),
    }
}

/// The limit that Yama puts on tracing other processes and reading their memory.
pub fn yama() -> Option<Notice> {
    let scope = sysctl("yama/ptrace_scope")?;
    let remedy = match scope {
        3.. => "boot with a lower value".into(),
        _ if has_capability(CAP_SYS_PTRACE) => return None,
        2 => PTRACE_CAPABILITY.into(),
        1 => format!("start the target with `sampcov run`, or {PTRACE_CAPABILITY}"),
        _ => return None,
    };
    Some(Notice::new(format!("kernel.yama.ptrace_scope is {scope}, which limits ptrace"), remedy))
}

/// For a process that sampcov can see but may not trace or read.
pub fn memory_refusal(pid: i32) -> Notice {
    let seccomp = has_seccomp_filter().then(|| {
        Notice::new(
            "a seccomp filter refuses ptrace or process_vm_readv",
            "allow those calls in the filter (in Docker: `--cap-add SYS_PTRACE`)",
        )
    });
    yama().or(seccomp).unwrap_or_else(|| ownership(pid))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_of_perf_names_its_cause() {
        let cause = |errno, paranoid, seccomp| {
            explain_perf(&io::Error::from_raw_os_error(errno), Some(paranoid), seccomp).problem
        };
        assert!(cause(libc::EACCES, 4, true).contains("perf_event_paranoid is 4"));
        assert!(cause(libc::EPERM, 4, true).contains("seccomp"));
        assert!(cause(libc::EACCES, 2, false).contains("security module"));
    }
}
