//! What `/proc` tells of a process: whether it can be sampled, its threads, children and code.

pub mod access;
mod cgroup;
mod maps;
mod targets;
mod thread;
mod tree;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use object::elf::{ELFCLASS64, ELFMAG};
use rustc_hash::FxHashSet;

pub use maps::{Mapping, is_open_for_writing, mapping_path, mappings};
pub use targets::Targets;
pub use thread::{Schedule, Stat, Task, thread_name};
pub use tree::{is_alive, live_thread, threads, tree};

use crate::arch;
use crate::text::notice::Notice;

/// The kernel keeps this many bytes of a process's name.
const NAME_BYTES: usize = 15;
const CANDIDATES_SHOWN: usize = 20;

#[derive(Debug, thiserror::Error)]
#[error("{}", self.notice())]
pub enum Error {
    NoSuchPid(String),
    NoSuchName(String),
    Ambiguous { name: String, candidates: Vec<i32> },
    KernelThread(i32),
    Zombie(i32),
    Itself(i32),
    Architecture(i32),
    NotPermitted(Notice),
    NoSuchCgroup { path: PathBuf, cause: io::Error },
    OutsideNamespace,
    FollowsPid(i32),
}

impl Error {
    /// Whether the process runs user code, which then goes unsampled.
    fn hides_work(&self) -> bool {
        matches!(self, Self::NotPermitted(_) | Self::Architecture(_) | Self::OutsideNamespace)
    }

    /// The cause and the fix.
    pub fn notice(&self) -> Notice {
        match self {
            Self::NoSuchPid(pid) => {
                Notice::new(format!("no such process: {pid}"), "give a pid that `ps -e` lists")
            }
            Self::NoSuchName(name) => Notice::new(
                format!("no such process: none is named {name:?}"),
                "give a name or pid that `ps -e` lists",
            ),
            Self::Ambiguous { name, candidates } => Notice::new(
                format!("the name {name:?} is ambiguous"),
                format!("give one of these pids:{}", list(candidates)),
            ),
            Self::KernelThread(pid) => Notice::new(
                format!("process {pid} is a kernel thread, which runs no user code"),
                "choose a user process",
            ),
            Self::Zombie(pid) => Notice::new(
                format!("process {pid} is a zombie: it has exited already"),
                "start it again, or record it from its start with `sampcov run`",
            ),
            Self::Itself(pid) => {
                Notice::new(format!("process {pid} is this sampcov"), "choose another process")
            }
            Self::Architecture(pid) => Notice::new(
                format!("process {pid} runs a program of another architecture, such as 32-bit"),
                format!("build it for {}", arch::NAME),
            ),
            Self::NoSuchCgroup { path, cause } => Notice::new(
                format!("{} is no readable cgroup: {cause}", path.display()),
                "give the path that /proc/PID/cgroup shows for one of its processes",
            ),
            Self::OutsideNamespace => Notice::new(
                "the cgroup has processes outside sampcov's PID namespace, which it cannot sample",
                "run sampcov in the host's (Docker: `--pid host`; Kubernetes: `hostPID: true`)",
            ),
            Self::FollowsPid(pid) => Notice::new(
                format!("--follow cannot follow pid {pid}, since a restart changes that"),
                format!("give its name, {:?}, or its --cgroup", name(*pid)),
            ),
            Self::NotPermitted(Notice { problem, remedy }) => {
                Notice::new(format!("not permitted: {problem}"), remedy)
            }
        }
    }
}

fn list(candidates: &[i32]) -> String {
    let line = |&pid: &i32| {
        let parent = Stat::read(Task::main(pid)).map_or(0, |stat| stat.parent);
        let (name, owner) = (name(pid), access::owner(pid));
        format!("\n  {pid:>7}  {}  (user {owner}, parent {parent})", name.escape_debug())
    };
    let mut text: String = candidates.iter().take(CANDIDATES_SHOWN).map(line).collect();
    if candidates.len() > CANDIDATES_SHOWN {
        text += &format!("\n  and {} more", candidates.len() - CANDIDATES_SHOWN);
    }
    text
}

/// The process that a pid, a thread id or a name stands for, if it can be sampled.
pub fn find(target: &str) -> Result<i32, Error> {
    let pid = identify(target)?;
    check(pid)?;
    Ok(pid)
}

/// Like `find`, but for a process of any kind.
pub fn identify(target: &str) -> Result<i32, Error> {
    if is_pid(target) {
        let group = target.parse().ok().and_then(|id| status_field(id, "Tgid")?.parse().ok());
        return group.ok_or_else(|| Error::NoSuchPid(target.into()));
    }
    let candidates = masters_named(target, |_| true);
    match candidates[..] {
        [] => Err(Error::NoSuchName(target.into())),
        [pid] => Ok(pid),
        _ => Err(Error::Ambiguous { name: target.into(), candidates }),
    }
}

fn is_pid(target: &str) -> bool {
    !target.is_empty() && target.bytes().all(|byte| byte.is_ascii_digit())
}

/// The processes of that name, among those that are `eligible`, whose parent has another name.
fn masters_named(name: &str, eligible: impl Fn(i32) -> bool) -> Vec<i32> {
    let mut candidates: Vec<i32> = tree::all()
        .filter(|&pid| pid != own_pid() && eligible(pid) && is_named(pid, name))
        .collect();
    if candidates.iter().any(|&pid| is_alive(pid)) {
        candidates.retain(|&pid| is_alive(pid));
    }
    // A master stands for its workers, since a recording takes in all descendants.
    let named = FxHashSet::from_iter(candidates.iter().copied());
    let is_worker = |pid| Stat::read(Task::main(pid)).is_none_or(|it| named.contains(&it.parent));
    candidates.retain(|&pid| !is_worker(pid));
    candidates
}

/// Matches the kernel's name for the process, or the path or file name that it was started by.
fn is_named(pid: i32, wanted: &str) -> bool {
    let matches = |path: &Path| {
        !wanted.is_empty()
            && (path == Path::new(wanted) || path.file_name() == Some(wanted.as_ref()))
    };
    let name = name(pid);
    let command = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let command = String::from_utf8_lossy(&command);
    let mut words = command.split('\0').map(Path::new);
    name == wanted
        || words.next().is_some_and(matches)
        || fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|path| matches(&path))
        // A script with a long name: the interpreter comes first, and the kernel cuts the name.
        || (name.len() == NAME_BYTES && wanted.starts_with(&name) && words.any(matches))
}

/// Refuses a process that no back end could sample.
pub fn check(pid: i32) -> Result<(), Error> {
    let gone = || Error::NoSuchPid(pid.to_string());
    if pid == own_pid() {
        return Err(Error::Itself(pid));
    }
    if Stat::read(Task::main(pid)).ok_or_else(gone)?.is_kernel_thread() {
        return Err(Error::KernelThread(pid));
    }
    let task = live_thread(pid).ok_or(Error::Zombie(pid))?;
    let program = thread::path(task, "exe");
    match fs::read_link(&program) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            return Err(Error::NotPermitted(access::ownership(pid)));
        }
        Err(_) => return Err(gone()),
        Ok(_) => {}
    }
    let mut header = [0; 20];
    let read = File::open(program).and_then(|mut file| file.read_exact(&mut header));
    let machine = u16::from_le_bytes([header[18], header[19]]);
    let native = header[4] == ELFCLASS64.0 && machine == arch::ELF_MACHINE;
    if read.is_ok() && header.starts_with(&ELFMAG) && !native {
        return Err(Error::Architecture(pid));
    }
    Ok(())
}

/// The kernel's name for the process, or its pid once it is gone.
pub fn name(pid: i32) -> String {
    thread_name(Task::main(pid)).unwrap_or_else(|| pid.to_string())
}

pub fn own_pid() -> i32 {
    nix::unistd::getpid().as_raw()
}

/// One value of `/proc/PID/status`.
pub fn status_field(pid: i32, field: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned()))
}
