//! What sampcov says to a user whom the kernel restricts is true, and its remedies work.

use std::process::Command;

use nix::sys::signal::Signal;

use crate::guest::set_sysctl;
use crate::support::{Build, Outcome, Running, SAMPCOV, Sandbox};

/// An ordinary user, and a process of theirs that is no child of sampcov.
struct User {
    sandbox: Sandbox,
    target: Running,
}

impl User {
    fn new() -> Self {
        let sandbox = Sandbox::unprivileged();
        let target = sandbox.spawn(&Build::new("split.c").finish(), &[]);
        target.signal(Signal::SIGSTOP);
        Self { sandbox, target }
    }

    /// Runs sampcov with a capability, or through a wrapper. `PID` in `line` is the target's.
    fn sampcov(&self, capability: Option<&str>, wrapper: &[&str], line: &str) -> Said {
        let mut command = Command::new("setpriv");
        command.current_dir(self.sandbox.path("."));
        command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
        if let Some(name) = capability {
            command.args([format!("--inh-caps=+{name}"), format!("--ambient-caps=+{name}")]);
        }
        let line = line.replace("PID", &self.target.pid().to_string());
        let outcome = Outcome::of(command.args(wrapper).arg(SAMPCOV).args(line.split(' ')));
        // Summaries are wrapped.
        let text = [outcome.stdout, outcome.stderr].join(" ");
        let text = Vec::from_iter(text.split_whitespace()).join(" ");
        Said { line, has_succeeded: outcome.status.success(), text }
    }

    fn plain(&self, line: &str) -> Said {
        self.sampcov(None, &[], line)
    }

    fn with(&self, capability: &str, line: &str) -> Said {
        self.sampcov(Some(capability), &[], line)
    }
}

#[derive(Debug)]
struct Said {
    line: String,
    has_succeeded: bool,
    text: String,
}

impl Said {
    #[track_caller]
    fn expect(&self, success: bool, words: &[&str]) {
        let has_words = words.iter().all(|word| self.text.contains(word));
        assert!(self.has_succeeded == success && has_words, "{words:?} of {}: {self:?}", self.line);
    }
}

const ATTACH: &str = "attach PID -d 10ms -o /dev/null";
const ATTACH_BY_PERF: &str = "attach PID -d 10ms -o /dev/null --backend perf";
const RUN: &str = "run -o /dev/null -- true";

pub fn above_paranoid_2_perf_needs_cap_sys_admin() {
    set_sysctl("yama/ptrace_scope", 0);
    let user = User::new();
    for level in [4, 3] {
        set_sysctl("perf_event_paranoid", level);
        let cause = format!("perf_event_paranoid is {level}");
        let words = [cause.as_str(), "CAP_SYS_ADMIN", "perf_event_paranoid=2"];
        user.plain(ATTACH_BY_PERF).expect(false, &words);
        user.with("perfmon", ATTACH_BY_PERF).expect(false, &words);
        user.with("perfmon", "doctor").expect(true, &words);
    }
    let in_rootless_container = user.sampcov(None, &["unshare", "--map-root-user"], "doctor");
    in_rootless_container.expect(true, &["perf_event_paranoid is 3"]);
    let filter = Build::new("no_perf.c").finish().path;
    let in_docker = user.sampcov(None, &[filter.to_str().unwrap()], "doctor");
    in_docker.expect(true, &["seccomp", "perf_event_paranoid is 3"]);

    user.with("sys_admin", ATTACH_BY_PERF).expect(true, &[]);
    set_sysctl("perf_event_paranoid", 2);
    user.plain("doctor PID").expect(true, &["ok perf", "ok probes"]);
}

pub fn each_level_of_yama_is_explained() {
    set_sysctl("perf_event_paranoid", 3);
    let user = User::new();
    let paranoid = "perf_event_paranoid is 3";

    set_sysctl("yama/ptrace_scope", 0);
    user.plain(ATTACH).expect(true, &[paranoid, "the ptrace back end is in use"]);
    user.plain("doctor PID").expect(true, &[paranoid, "ok ptrace"]);

    set_sysctl("yama/ptrace_scope", 1);
    user.plain(ATTACH).expect(false, &[paranoid, "ptrace_scope is 1", "`sampcov run`"]);
    user.plain("doctor PID").expect(false, &["FAILS ptrace", "ptrace_scope is 1"]);
    user.plain("doctor").expect(true, &["limited ptrace", "ptrace_scope is 1"]);
    user.plain(RUN).expect(true, &["the ptrace back end is in use"]);

    set_sysctl("yama/ptrace_scope", 2);
    for line in [ATTACH, RUN, "doctor"] {
        user.plain(line).expect(false, &[paranoid, "ptrace_scope is 2", "CAP_SYS_PTRACE"]);
    }
    user.with("sys_ptrace", ATTACH).expect(true, &["the ptrace back end is in use"]);

    set_sysctl("yama/ptrace_scope", 3);
    for line in [ATTACH, RUN, "doctor"] {
        user.with("sys_ptrace", line).expect(false, &[paranoid, "ptrace_scope is 3", "reboot"]);
    }
    set_sysctl("perf_event_paranoid", 2);
    user.plain("doctor PID").expect(true, &["ok perf", "limited waits", "ptrace_scope is 3"]);
}
