//! The command line. Its doc comments are the text of `--help` and of the man pages.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, ValueEnum, ValueHint, value_parser};
use sampcov::analysis::profile::Moment;
use sampcov::push::Label;
use sampcov::recording::Keep;
use sampcov::report::Format;

use super::focus::{FocusArgs, moment};
use super::values::{self, Export};

/// Profile a running Linux program and find which of its code runs, without changing it
#[derive(Debug, Parser)]
#[command(
    name = "sampcov",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  sampcov attach 4242                        watch a process on the dashboard
  sampcov run -- ./server --port 8080        the same from the first instruction
  sampcov report FILE.sampcov -o cov.html    turn a recording into a page

Exit status: 0 done, 1 failed, 2 bad usage, 3 a --fail option. `run` exits as its command does."
)]
pub enum Command {
    /// Record a running process: a dashboard on a terminal, else a summary at the end
    #[command(after_help = "\
Examples:
  sampcov attach nginx                                   until q, Ctrl-C or its exit
  sampcov attach 4242 -d 30s --export lcov=cov.info      for 30 seconds
  git diff v1..v2 | sampcov attach 4242 --patch -        has this change run yet?
  sampcov attach 4242 --watch retry.c:88                 catch a rare line, with its stack")]
    Attach(Attach),
    /// Record a command from its first instruction, and exit as it does
    #[command(
        override_usage = "sampcov run [OPTIONS] -- <COMMAND>...",
        after_help = "\
Examples:
  sampcov run -- ./server --port 8080
  sampcov run --export html=tests.html -- cargo test

The summary goes to stderr. The exit status is the command's, or else 125 if sampcov failed, 126 if
the command could not be run and 127 if it was not found."
    )]
    Run(Run),
    /// Put small faults into the tested code, and list those that the tests miss
    Mutate(super::mutate::Mutate),
    /// Print or export a recording
    #[command(after_help = "\
Examples:
  sampcov report app.sampcov                             the summary
  sampcov report app.sampcov -o app.html                 a page that works offline
  sampcov report app.sampcov -o lcov.info --relative-to .
  sampcov report app.sampcov --patch fix.diff --fail-under 80")]
    Report(Report),
    /// Open a recording on the dashboard
    #[command(after_help = "\
Example:
  sampcov view app.sampcov --source-map /build=$HOME/app")]
    View(View),
    /// Pool recordings from many processes, hosts or days
    #[command(after_help = "\
Example:
  sampcov merge hosts/*.sampcov -o fleet.sampcov")]
    Merge(Merge),
    /// Show code newly seen and no longer seen, and hotspots that moved
    #[command(after_help = "\
Example:
  sampcov diff tests.sampcov production.sampcov          what runs that no test was seen to run?")]
    Diff(Diff),
    /// Say what works on this machine, and how to fix what does not
    Doctor {
        /// Also check this process and its binaries
        #[arg(value_name = "PID|NAME")]
        target: Option<String>,
    },
    /// Print a completion script for a shell
    #[command(after_help = "\
Example:
  sampcov completions bash > ~/.local/share/bash-completion/completions/sampcov")]
    Completions { shell: clap_complete::Shell },
    /// Print the man page, or write those of all commands to a directory
    #[command(after_help = "\
Examples:
  sampcov man | man -l -
  sampcov man ~/.local/share/man/man1")]
    Man {
        #[arg(value_hint = ValueHint::DirPath)]
        directory: Option<PathBuf>,
    },
}

#[derive(Debug, Args)]
pub struct Attach {
    /// The processes; their descendants are recorded too
    #[arg(value_name = "PID|NAME", required_unless_present = "cgroup")]
    pub targets: Vec<String>,
    /// Record all processes of this cgroup, also those that join it later
    #[arg(long, value_name = "PATH", conflicts_with = "exact", value_hint = ValueHint::DirPath)]
    pub cgroup: Option<PathBuf>,
    /// Wait for a name or cgroup that is gone, and pick it up again after a restart
    #[arg(long, conflicts_with = "exact")]
    pub follow: bool,
    /// Print progress and a summary, even on a terminal
    #[arg(long)]
    pub no_tui: bool,
    #[command(flatten)]
    pub record: Record,
}

#[derive(Debug, Args)]
pub struct Run {
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
    /// Show the dashboard; best with a command that does not use the terminal
    #[arg(long)]
    pub tui: bool,
    /// Show no dashboard, as is the default
    #[arg(long, overrides_with = "tui")]
    pub no_tui: bool,
    /// Like --exact, and each process is a test; its command line is stored as its name
    #[arg(long, conflicts_with = "rotate")]
    pub per_test: bool,
    #[command(flatten)]
    pub record: Record,
}

#[derive(Debug, Args)]
pub struct TestArgs {
    /// Only what the tests with such a command line ran, after `run --per-test`; repeatable
    #[arg(long = "test", value_name = "GLOB", help_heading = "Scope of coverage")]
    pub globs: Vec<String>,
}

#[derive(Debug, Args)]
pub struct Record {
    /// Stop after this long, such as 30s or 2h
    #[arg(short, long, value_name = "TIME", value_parser = values::duration)]
    pub duration: Option<Duration>,
    /// Where to keep the recording [default: a new file in this directory]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Also write a report at the end, to stdout if PATH is -; repeatable
    #[arg(long, value_name = "FORMAT=PATH", value_parser = values::export)]
    pub export: Vec<Export>,
    /// Start a new recording file this often, such as 10m
    #[arg(long, value_name = "TIME", value_parser = values::period)]
    pub rotate: Option<Duration>,
    /// Delete this run's oldest periods past a count, age or size, such as 24, 7d or 500MB
    #[arg(long, value_name = "N|TIME|SIZE", requires = "rotate", value_parser = values::keep)]
    pub keep: Vec<Keep>,
    /// Send each period's profile to this Grafana Pyroscope server
    #[arg(long, value_name = "URL", value_hint = ValueHint::Url)]
    pub push: Option<String>,
    /// A label for the pushed profiles, such as service_name=api; repeatable
    #[arg(long, value_name = "KEY=VALUE", requires = "push")]
    pub label: Vec<Label>,
    /// Find all the code that runs, also what runs once, with traps in the process's memory
    #[arg(long)]
    pub exact: bool,
    /// Also count these in unoptimised code, fully with `run --exact`; separate them with commas
    #[arg(long, value_name = "LIST", value_enum, value_delimiter = ',')]
    pub criteria: Vec<Criteria>,
    /// Keep a probe on a place, and report its first hit; repeatable
    #[arg(long, value_name = "FILE:LINE|FUNCTION", conflicts_with = "no_probes")]
    pub watch: Vec<String>,
    /// Exit with status 3 if a watched place was not hit
    #[arg(long, requires = "watch")]
    pub fail_unhit: bool,
    #[command(flatten)]
    pub sampling: Sampling,
    #[command(flatten)]
    pub scope: ScopeArgs,
    #[command(flatten)]
    pub paths: ReportPaths,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Sampling")]
pub struct Sampling {
    /// Samples a second of each thread [default: 999, and fewer once the profile has settled]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = value_parser!(u32).range(1..=50_000))]
    pub frequency: Option<u32>,
    /// The share of a thread's time that samples and probes may take [default: 5%]
    #[arg(long, value_name = "PERCENT", value_parser = values::budget)]
    pub budget: Option<f64>,
    /// How to take samples; auto is perf where the kernel allows it, else ptrace
    #[arg(long, value_enum, default_value_t)]
    pub backend: Backend,
    /// What time counts; wall also shows where threads wait
    #[arg(long, value_enum, default_value_t)]
    pub clock: Clock,
    /// Use no hardware breakpoints; finds far less coverage
    #[arg(long)]
    pub no_probes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Criteria {
    Conditions,
    Loops,
    Paths,
    Dataflow,
    All,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub enum Backend {
    #[default]
    Auto,
    Perf,
    Ptrace,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub enum Clock {
    #[default]
    Cpu,
    Wall,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Scope of coverage")]
pub struct ScopeArgs {
    /// Only executables and libraries with this file name [default: all but the system's]
    #[arg(long, value_name = "GLOB")]
    pub module: Vec<String>,
    /// Only these source files [default: all but those of the system and of packages]
    #[arg(long, value_name = "GLOB")]
    pub include: Vec<String>,
    /// Not these source files
    #[arg(long, value_name = "GLOB")]
    pub exclude: Vec<String>,
    /// Only these functions, inlined or not
    #[arg(long, value_name = "GLOB")]
    pub function: Vec<String>,
    /// Only the lines that this unified diff adds or changes; - is stdin
    #[arg(long, value_name = "DIFF_FILE")]
    pub patch: Option<PathBuf>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Paths")]
pub struct Paths {
    /// Also look for debug files here; repeatable
    #[arg(long, value_name = "DIR", value_parser = values::directory(), value_hint = ValueHint::DirPath)]
    pub debug_dir: Vec<PathBuf>,
    /// Sources that were built under FROM are now under TO; repeatable
    #[arg(long, value_name = "FROM=TO", value_parser = values::source_map)]
    pub source_map: Vec<(PathBuf, PathBuf)>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Paths")]
pub struct ReportPaths {
    /// In reports, give source paths relative to this directory, such as the repository
    #[arg(long, value_name = "DIR", value_parser = values::absolute(), value_hint = ValueHint::DirPath)]
    pub relative_to: Option<PathBuf>,
    #[command(flatten)]
    pub search: Paths,
}

#[derive(Debug, Args)]
pub struct Report {
    /// The recording
    pub file: PathBuf,
    /// What to write [default: by the extension of PATH, else text]
    #[arg(short, long, value_parser = values::format())]
    pub format: Option<Format>,
    /// Where to write it [default: stdout]
    #[arg(short, long, value_name = "PATH")]
    pub output: Option<PathBuf>,
    /// Also write another format; repeatable
    #[arg(long, value_name = "FORMAT=PATH", value_parser = values::export)]
    pub export: Vec<Export>,
    /// Exit with status 3 if less than this share of the lines in scope is proven to have run, or of another criterion, as in mcdc=100; repeatable
    #[arg(long, value_name = "[CRITERION=]PERCENT", value_parser = values::threshold)]
    pub fail_under: Vec<values::Threshold>,
    /// Exit with status 3 if a place that was watched was not hit
    #[arg(long)]
    pub fail_unhit: bool,
    #[command(flatten)]
    pub focus: FocusArgs,
    #[command(flatten)]
    pub scope: ScopeArgs,
    #[command(flatten)]
    pub tests: TestArgs,
    #[command(flatten)]
    pub paths: ReportPaths,
}

#[derive(Debug, Args)]
pub struct View {
    /// The recording
    pub file: PathBuf,
    #[command(flatten)]
    pub scope: ScopeArgs,
    #[command(flatten)]
    pub tests: TestArgs,
    #[command(flatten)]
    pub focus: FocusArgs,
    #[command(flatten)]
    pub paths: Paths,
}

#[derive(Debug, Args)]
pub struct Merge {
    /// The recordings, in any order
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Where to write the result; it may be one of the inputs
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
}

#[derive(Debug, Args)]
pub struct Diff {
    /// The recording to compare with
    pub old: PathBuf,
    /// The recording to compare; its scope applies to both [default: OLD, for two periods of it]
    pub new: Option<PathBuf>,
    /// Where the old period starts [default: as --from; of one recording, all other time is old]
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub old_from: Option<Moment>,
    /// Where the old period ends
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub old_to: Option<Moment>,
    /// What to write
    #[arg(short, long, value_enum, default_value_t)]
    pub format: DiffFormat,
    #[command(flatten)]
    pub focus: FocusArgs,
    #[command(flatten)]
    pub scope: ScopeArgs,
    #[command(flatten)]
    pub tests: TestArgs,
    #[command(flatten)]
    pub paths: Paths,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub enum DiffFormat {
    #[default]
    Text,
    Json,
    Flamegraph,
}
