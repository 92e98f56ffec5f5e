//! Reads sampcov's exports.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;

use super::{Outcome, Program, Sandbox};

/// All that one recording produced.
pub struct Report {
    pub recording: PathBuf,
    pub json: Value,
    pub lcov: Lcov,
    /// Each stack, outermost frame first, and its weight.
    pub stacks: Vec<(Vec<String>, u64)>,
    pub stdout: String,
    pub stderr: String,
}

/// By source file.
#[derive(Debug, Default)]
pub struct Lcov(pub BTreeMap<PathBuf, LcovFile>);

#[derive(Debug, Default)]
pub struct LcovFile {
    /// Whether each line that has code is covered.
    pub lines: BTreeMap<u32, bool>,
    pub functions: BTreeMap<String, bool>,
    /// Whether each outcome of a line's branches is covered.
    pub branches: BTreeMap<u32, Vec<bool>>,
}

impl Report {
    /// The options of `attach` and `run` that write what `read` reads.
    pub const OPTIONS: &[&str] = &[
        "--output=out.sampcov",
        "--export=json=out.json",
        "--export=lcov=out.lcov",
        "--export=folded=out.folded",
    ];

    pub fn read(sandbox: &Sandbox, Outcome { stdout, stderr, .. }: Outcome) -> Self {
        let stack = |line: &str| {
            let (frames, weight) = line.rsplit_once(' ').unwrap();
            (frames.split(';').map(String::from).collect(), weight.parse().unwrap())
        };
        Self {
            recording: sandbox.path("out.sampcov"),
            json: serde_json::from_str(&sandbox.read("out.json")).unwrap(),
            lcov: Lcov::parse(&sandbox.read("out.lcov")),
            stacks: sandbox.read("out.folded").lines().map(stack).collect(),
            stdout,
            stderr,
        }
    }

    /// Each problem that sampcov reports, with its remedy.
    pub fn findings(&self) -> String {
        self.json["health"]["findings"].to_string()
    }

    /// A number at the top level of the JSON, such as `samples`.
    pub fn count(&self, name: &str) -> u64 {
        self.json[name].as_u64().unwrap_or_else(|| panic!("the JSON has no count of {name}"))
    }

    /// The share of the samples whose stack reaches the thread's entry.
    pub fn whole_stacks(&self) -> f64 {
        1.0 - self.count("truncated_stacks") as f64 / self.count("samples") as f64
    }

    #[track_caller]
    pub fn hotspot(&self, function: &str) -> &Value {
        let found = self.list("hotspots").find(|hotspot| hotspot["function"] == function);
        found.unwrap_or_else(|| panic!("{function} is no hotspot:\n{}{}", self.stdout, self.stderr))
    }

    /// The share of the time in a function and all that it calls.
    #[track_caller]
    pub fn total(&self, function: &str) -> f64 {
        self.hotspot(function)["total"].as_f64().unwrap()
    }

    /// The module whose path ends with `name`.
    #[track_caller]
    pub fn module(&self, name: &str) -> &Value {
        let found = self.list("modules").find(|it| it["path"].as_str().unwrap().ends_with(name));
        found.unwrap_or_else(|| panic!("{name} is no module:\n{}{}", self.stdout, self.stderr))
    }

    /// Whether any line with the marker is covered.
    pub fn covers(&self, program: &Program, marker: &str) -> bool {
        let lines = &self.lcov.file(program).lines;
        program.lines(marker).iter().any(|line| lines.get(line) == Some(&true))
    }

    /// The share of the time in stacks that have these frames, outermost first, in this order.
    pub fn share_under(&self, frames: &[&str]) -> f64 {
        let has_frames = |stack: &[String]| {
            let mut rest = stack.iter();
            frames.iter().all(|wanted| rest.any(|frame| frame == wanted))
        };
        let matching = self.stacks.iter().filter(|(stack, _)| has_frames(stack));
        let all: u64 = self.stacks.iter().map(|(_, weight)| weight).sum();
        matching.map(|(_, weight)| weight).sum::<u64>() as f64 / all as f64
    }

    /// Like `share_under`, of only the sampled time. The rest grows when the machine is busy.
    pub fn sampled_share_under(&self, frames: &[&str]) -> f64 {
        self.share_under(frames) / (1.0 - self.share_under(&["[kernel and unsampled]"]))
    }

    pub fn list(&self, name: &str) -> impl Iterator<Item = &Value> {
        self.json[name].as_array().unwrap_or_else(|| panic!("the JSON has no {name}")).iter()
    }
}

impl Lcov {
    pub fn parse(text: &str) -> Self {
        let mut lcov = Self::default();
        let mut path = PathBuf::new();
        let is_hit = |count: &str| !["0", "-"].contains(&count);
        for (tag, value) in text.lines().filter_map(|line| line.split_once(':')) {
            if tag == "SF" {
                path = value.into();
            }
            let Some((first, rest)) = value.split_once(',') else { continue };
            let file = lcov.0.entry(path.clone()).or_default();
            match tag {
                "DA" => _ = file.lines.insert(first.parse().unwrap(), is_hit(rest)),
                "FNDA" => _ = file.functions.insert(rest.into(), is_hit(first)),
                "BRDA" => {
                    let outcomes = file.branches.entry(first.parse().unwrap()).or_default();
                    outcomes.push(is_hit(rest.rsplit(',').next().unwrap()));
                }
                _ => {}
            }
        }
        lcov
    }

    #[track_caller]
    pub fn file(&self, program: &Program) -> &LcovFile {
        let found = self.0.get(&program.source);
        found.unwrap_or_else(|| panic!("{:?} is not among {:?}", program.source, self.0.keys()))
    }
}
