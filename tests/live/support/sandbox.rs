//! A scratch directory, and the user who runs sampcov and its targets in it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use nix::unistd::geteuid;
use tempfile::TempDir;

use super::turn::{self, Turn};
use super::{Program, Report, Running};

pub const SAMPCOV: &str = env!("CARGO_BIN_EXE_sampcov");
const NOBODY: u32 = 65534;

pub struct Sandbox {
    directory: TempDir,
    as_nobody: bool,
    _turn: Turn,
}

/// What a finished command left.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    /// For the user who runs the tests.
    pub fn new() -> Self {
        Self { directory: TempDir::new().unwrap(), as_nobody: false, _turn: turn::shared() }
    }

    /// For an ordinary user, even if root runs the tests.
    pub fn unprivileged() -> Self {
        let sandbox = Self { as_nobody: geteuid().is_root(), ..Self::new() };
        if sandbox.as_nobody {
            chown(sandbox.directory.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        sandbox
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Copies a file in. Another process does the writing: a child forked meanwhile by another
    /// test would inherit the descriptor, and the copy could not be run (`ETXTBSY`).
    pub fn install(&self, file: &Path, name: impl AsRef<Path>) -> PathBuf {
        let copy = self.path(name);
        Outcome::of(Command::new("install").arg("-D").arg(file).arg(&copy)).success();
        copy
    }

    /// A command that runs in the directory, as the sandbox's user, and dies with the test.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("setpriv");
        command.current_dir(self.directory.path()).args(["--pdeathsig", "KILL"]);
        // No test may reach a server that it did not start.
        command.env_remove("DEBUGINFOD_URLS");
        if self.as_nobody {
            command.args([format!("--reuid={NOBODY}"), format!("--regid={NOBODY}")]);
            command.arg("--clear-groups");
        }
        command.arg(self.reachable(Path::new(&program)));
        command
    }

    /// The build directory may be closed to other users, so they get a copy.
    fn reachable(&self, program: &Path) -> PathBuf {
        if !self.as_nobody || program.is_relative() || program.starts_with(&self.directory) {
            return program.into();
        }
        let inside = self.path("copies").join(program.strip_prefix("/").unwrap());
        if inside.exists() { inside } else { self.install(program, inside) }
    }

    /// Starts a target and waits until it is ready.
    pub fn spawn(&self, program: &Program, arguments: &[&str]) -> Running {
        Running::ready(self.command(&program.path).args(arguments))
    }

    /// Starts a target that the kernel kills after this much CPU time. An attach without a
    /// duration then gets the same number of samples however busy the machine is.
    pub fn spawn_for(&self, seconds: u32, program: &Program, arguments: &[&str]) -> Running {
        let mut command = self.command("prlimit");
        command.arg(format!("--cpu={seconds}")).arg(self.reachable(&program.path));
        Running::ready(command.args(arguments))
    }

    /// Runs sampcov to its end, which may be a failure.
    pub fn sampcov(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(self.command(SAMPCOV).args(arguments))
    }

    /// Runs `sampcov attach`, which must succeed. It ends with the target, or a duration.
    pub fn attach(&self, target: &Running, options: &[&str]) -> Report {
        self.record(&["attach", &target.pid().to_string()], options)
    }

    /// Runs `sampcov run`, which must succeed.
    pub fn run(&self, options: &[&str], command: &[&str]) -> Report {
        self.record(&["run"], &[options, &["--"], command].concat())
    }

    fn record(&self, action: &[&str], rest: &[&str]) -> Report {
        Report::read(self, self.sampcov(&[action, Report::OPTIONS, rest].concat()).success())
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.stdin(Stdio::null()).output();
        let output = output.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn success(self) -> Self {
        assert!(self.status.success(), "{}\n{}{}", self.status, self.stdout, self.stderr);
        self
    }
}
