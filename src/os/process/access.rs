//! Why the kernel refuses access to a process, and the least drastic way to get it.

use std::io::IoSliceMut;
use std::{fs, io};

use nix::errno::Errno;
use nix::sys::ptrace;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::{Uid, User, geteuid, getpid};

use super::{own_pid, status_field};
use crate::text::notice::Notice;

const CAP_SYS_PTRACE: u32 = 19;
const CAP_SYS_ADMIN: u32 = 21;

/// How to get `CAP_SYS_PTRACE`. If root lacks it, then sudo cannot grant it.
fn ptrace_capability(user: Uid) -> &'static str {
    if user.is_root() {
        "give sampcov CAP_SYS_PTRACE (in Docker: `--cap-add SYS_PTRACE`)"
    } else {
        "give sampcov CAP_SYS_PTRACE (sudo, or `docker run --cap-add SYS_PTRACE`)"
    }
}

/// A number under `/proc/sys/kernel`.
pub fn sysctl(name: &str) -> Option<i64> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

pub fn has_capability(number: u32) -> bool {
    let set = status_field(own_pid(), "CapEff").and_then(|set| u64::from_str_radix(&set, 16).ok());
    set.is_some_and(|set| set >> number & 1 == 1)
}

/// Root in a user namespace has every capability, but none that the kernel counts for perf.
fn is_system_administrator() -> bool {
    let is_whole_map = |map: String| map.split_whitespace().eq(["0", "0", "4294967295"]);
    has_capability(CAP_SYS_ADMIN)
        && fs::read_to_string("/proc/self/uid_map").ok().is_none_or(is_whole_map)
}

/// Whether a seccomp filter refuses the calls that look into a process, even into sampcov itself.
pub fn is_ptrace_filtered() -> bool {
    let remote = [RemoteIoVec { base: 0, len: 1 }];
    let read = process_vm_readv(getpid(), &mut [IoSliceMut::new(&mut [0])], &remote);
    read != Err(Errno::EFAULT) || ptrace::getsiginfo(getpid()).err() != Some(Errno::ESRCH)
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

/// Refuses a `/proc` that is missing or of another pid namespace. There, the target's pid would
/// lead to some other process.
pub fn check_proc() -> Result<(), Notice> {
    match fs::read_link("/proc/self") {
        Ok(pid) if pid.as_os_str() == own_pid().to_string().as_str() => Ok(()),
        _ => Err(Notice::new(
            "/proc does not show the processes of sampcov's pid namespace",
            "mount one that does, as with `unshare --mount-proc` or `nsenter --mount`",
        )),
    }
}

/// For a process whose memory map sampcov may not read.
pub fn ownership(pid: i32) -> Notice {
    if effective_uid(pid) == Some(geteuid()) {
        return Notice::new(
            format!(
                "ownership of process {pid} is not enough, because it changed its credentials, \
                 is not dumpable or is shielded by a security module"
            ),
            ptrace_capability(geteuid()),
        );
    }
    let (theirs, ours) = (owner(pid), owner(own_pid()));
    Notice::new(
        format!("process {pid} is owned by user {theirs}, and sampcov runs as {ours} (ownership)"),
        format!("run sampcov as {theirs}, or {}", ptrace_capability(geteuid())),
    )
}

/// For a part of the target that sampcov may not sample.
pub fn out_of_reach() -> Notice {
    Notice::new(
        "a process of the target is not sampled, because it runs with other credentials",
        if geteuid().is_root() { ptrace_capability(geteuid()) } else { "run sampcov with sudo" },
    )
}

/// For an error from `perf_event_open`.
pub fn perf_refusal(error: &io::Error) -> Notice {
    // Levels above 2 come from Debian's and Ubuntu's kernels, whose check ignores CAP_PERFMON.
    let paranoid = sysctl("perf_event_paranoid").filter(|_| !is_system_administrator());
    explain_perf(error, paranoid, has_seccomp_filter())
}

fn explain_perf(error: &io::Error, paranoid: Option<i64>, seccomp: bool) -> Notice {
    use libc::{EACCES, EMFILE, ENFILE, ENOSYS, EPERM};
    match (error.raw_os_error(), paranoid) {
        (Some(EACCES), Some(level @ 3..)) => Notice::new(
            format!(
                "kernel.perf_event_paranoid is {level}, which forbids perf_event_open without \
                 CAP_SYS_ADMIN (CAP_PERFMON is not enough)"
            ),
            "run `sudo sysctl kernel.perf_event_paranoid=2` on the host, or run sampcov with sudo \
             (in Docker: `--cap-add SYS_ADMIN`)",
        ),
        (Some(EPERM | ENOSYS), Some(level @ 3..)) if seccomp => Notice::new(
            format!(
                "a seccomp filter refuses perf_event_open, and kernel.perf_event_paranoid is {level}"
            ),
            "run `sudo sysctl kernel.perf_event_paranoid=2` on the host and allow that call in the \
             filter (in Docker: `--cap-add PERFMON`), or else use `--cap-add SYS_ADMIN`",
        ),
        (Some(EPERM | EACCES | ENOSYS), _) if seccomp => Notice::new(
            "a seccomp filter refuses perf_event_open",
            "allow that call in the filter (in Docker: `--cap-add PERFMON`)",
        ),
        (Some(EPERM | EACCES), _) => Notice::new(
            "a security module such as SELinux or AppArmor refuses perf_event_open",
            "allow perf events in its policy",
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
    explain_yama(sysctl("yama/ptrace_scope")?, has_capability(CAP_SYS_PTRACE))
}

/// Whether that limit spares the processes that sampcov starts.
pub fn yama_spares_children() -> bool {
    sysctl("yama/ptrace_scope").is_none_or(|scope| scope <= 1) || yama().is_none()
}

fn explain_yama(scope: i64, is_capable: bool) -> Option<Notice> {
    let lower = "run `sudo sysctl kernel.yama.ptrace_scope=0`";
    let capability = ptrace_capability(geteuid());
    let (effect, remedy) = match scope {
        3.. => (
            "forbids ptrace, even to root",
            "lower it in /etc/sysctl.d and reboot, as a running kernel keeps that level".into(),
        ),
        _ if is_capable => return None,
        2 => ("forbids ptrace without CAP_SYS_PTRACE", format!("{capability}, or {lower}")),
        1 => (
            "limits ptrace to the processes that sampcov starts",
            format!("start the target with `sampcov run`, or {capability}, or {lower}"),
        ),
        _ => return None,
    };
    Some(Notice::new(format!("kernel.yama.ptrace_scope is {scope}, which {effect}"), remedy))
}

/// For a process that sampcov can see but may not trace or read.
pub fn memory_refusal(pid: i32) -> Notice {
    if is_ptrace_filtered() {
        return Notice::new(
            "a seccomp filter refuses ptrace or process_vm_readv",
            "allow those calls in the filter (in Docker: `--cap-add SYS_PTRACE`)",
        );
    }
    // Yama does not guard this link, so a refusal here has another cause.
    let link = fs::read_link(format!("/proc/{pid}/exe"));
    let is_foreign = link.is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
    yama().filter(|_| !is_foreign).unwrap_or_else(|| ownership(pid))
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

    #[test]
    fn root_is_not_told_to_use_sudo() {
        let mentions_sudo = |uid| ptrace_capability(Uid::from_raw(uid)).contains("sudo");
        assert_eq!([0, 1000].map(mentions_sudo), [false, true]);
    }

    #[test]
    fn above_level_2_no_remedy_is_cap_perfmon_alone() {
        for (errno, level) in [(libc::EACCES, 3), (libc::EACCES, 4), (libc::EPERM, 3)] {
            let error = io::Error::from_raw_os_error(errno);
            let remedy = explain_perf(&error, Some(level), true).remedy;
            assert!(remedy.contains("paranoid=2") && remedy.contains("SYS_ADMIN"), "{remedy}");
        }
    }

    #[test]
    fn each_level_of_yama_gets_only_remedies_that_work_there() {
        let offers = |scope, text| explain_yama(scope, false).unwrap().remedy.contains(text);
        assert_eq!([1, 2, 3].map(|scope| offers(scope, "sampcov run")), [true, false, false]);
        assert_eq!([1, 2, 3].map(|scope| offers(scope, "CAP_SYS_PTRACE")), [true, true, false]);
        let limits_root = |scope| explain_yama(scope, true).is_some();
        assert_eq!([0, 1, 2, 3].map(limits_root), [false, false, false, true]);
        assert!(explain_yama(0, false).is_none());
    }
}
