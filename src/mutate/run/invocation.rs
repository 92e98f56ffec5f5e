//! A command line, with all that is needed to start it again in the same way.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::Signal;
use nix::sys::{prctl, ptrace};

use crate::trap::tracer::Tracee;

/// The largest file that a test may write, in bytes.
const LARGEST_FILE: u64 = 4 << 30;

#[derive(Clone, PartialEq, Eq)]
pub struct Invocation {
    program: PathBuf,
    /// From the program's own name on.
    arguments: Vec<OsString>,
    /// The directory and environment, unless they are sampcov's.
    setting: Option<(PathBuf, Vec<OsString>)>,
}

impl Invocation {
    /// `command` is not empty.
    pub fn new(command: Vec<OsString>) -> Self {
        Self { program: command[0].clone().into(), arguments: command, setting: None }
    }

    /// For a process that has just called `exec`.
    pub fn of_process(pid: i32) -> Option<Self> {
        let path = |name| format!("/proc/{pid}/{name}");
        let strings = |name| {
            let bytes = fs::read(path(name)).ok()?;
            let strings = bytes.strip_suffix(&[0])?.split(|&byte| byte == 0);
            Some(Vec::from_iter(strings.map(|it| OsStr::from_bytes(it).to_owned())))
        };
        Some(Self {
            program: fs::read_link(path("exe")).ok()?,
            arguments: strings("cmdline")?,
            setting: Some((
                fs::read_link(path("cwd")).ok()?,
                strings("environ").unwrap_or_default(),
            )),
        })
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    /// A short form of the command line, for people.
    pub fn name(&self) -> String {
        let program = self.program.file_name().unwrap_or(self.program.as_os_str());
        let words =
            [program].into_iter().chain(self.arguments[1..].iter().map(OsString::as_os_str));
        crate::text::keep_start(&Vec::from_iter(words).join(OsStr::new(" ")).to_string_lossy(), 80)
    }

    /// The process stops after its `exec`, traced by this thread. Gives its stdout and stderr too.
    #[allow(unsafe_code)]
    pub(super) fn start(&self) -> io::Result<(Tracee, Vec<File>)> {
        let mut command = Command::new(&self.program);
        command.arg0(&self.arguments[0]).args(&self.arguments[1..]);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some((directory, environment)) = &self.setting {
            command.current_dir(directory).env_clear();
            command.envs(environment.iter().filter_map(|variable| {
                let bytes = variable.as_bytes();
                let equals = memchr::memchr(b'=', bytes)?;
                Some((OsStr::from_bytes(&bytes[..equals]), OsStr::from_bytes(&bytes[equals + 1..])))
            }));
        } else {
            spare_backtraces(&mut command);
        }
        // SAFETY: `confine` only makes system calls, and takes no lock.
        let mut child = unsafe { command.pre_exec(confine) }.spawn()?;
        let streams = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(Into::into)];
        Ok((Tracee(child.id() as i32), streams.into_iter().flatten().map(File::from).collect()))
    }
}

/// Most kills of Rust code are panics, and naming a panic's frames can take many times as long as
/// the test. Backtraces that the code asks for itself stay as they were.
fn spare_backtraces(command: &mut Command) {
    if let Some(style) = env::var_os("RUST_BACKTRACE") {
        let library_style = env::var_os("RUST_LIB_BACKTRACE").unwrap_or(style);
        command.env("RUST_BACKTRACE", "0").env("RUST_LIB_BACKTRACE", library_style);
    }
}

fn confine() -> io::Result<()> {
    // In a session of its own, it has no terminal, and cannot signal sampcov's process group.
    nix::unistd::setsid()?;
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    // A limit of 1 also stops dumps that are piped to a crash reporter, which 0 does not.
    let core = getrlimit(Resource::RLIMIT_CORE)?.1.min(1);
    setrlimit(Resource::RLIMIT_CORE, core, core)?;
    let (soft, hard) = getrlimit(Resource::RLIMIT_FSIZE)?;
    setrlimit(Resource::RLIMIT_FSIZE, soft.min(LARGEST_FILE), hard)?;
    Ok(ptrace::traceme()?)
}
