//! Every function that was sampled or is in scope, and the calls between them.

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::listing::letter;
use super::short_name;
use crate::analysis::coverage::FunctionCoverage;
use crate::analysis::profile::Grouping;
use crate::recording::ModuleIndex;
use crate::report::{Report, flamegraph};

#[derive(Default, Serialize)]
pub struct Functions<'a> {
    /// The sampled ones come first, numbered as in the flame graph.
    list: Vec<Function<'a>>,
    /// The paths of source files, and of modules for functions that have no source.
    paths: Vec<String>,
    /// A caller, its callee, and the share of time that passes between them, most first.
    calls: Vec<(u32, u32, f32)>,
    /// The index in `list` of each of `Coverage::functions`.
    #[serde(skip)]
    pub counted: Vec<usize>,
}

#[derive(Default, Serialize)]
struct Function<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    short: Option<String>,
    /// An index into `Functions::paths`.
    path: Option<usize>,
    line: Option<u32>,
    #[serde(flatten)]
    time: Option<Time>,
    #[serde(flatten)]
    coverage: Option<Covered>,
}

#[derive(Serialize)]
struct Time {
    #[serde(rename = "self")]
    own: f32,
    total: f32,
    hottest_line: Option<u32>,
    /// Of its frames in the flame graph.
    colour: String,
}

#[derive(Serialize)]
struct Covered {
    status: char,
    /// Those that are covered, and all.
    lines: (u32, u32),
    #[serde(skip_serializing_if = "Option::is_none")]
    complexity: Option<usize>,
}

/// What the profile and the coverage both know of a function.
#[derive(Clone, Copy)]
struct Identity<'a> {
    name: &'a str,
    module: Option<ModuleIndex>,
    source: Option<(&'a str, u32)>,
}

struct Builder<'a, 'r> {
    report: &'r Report<'a>,
    functions: Functions<'a>,
    path_indexes: FxHashMap<&'a str, usize>,
    /// The sampled functions of each name and path.
    sampled: FxHashMap<(&'a str, Option<usize>), Vec<usize>>,
}

pub fn list<'a>(report: &Report<'a>) -> Functions<'a> {
    let profile = report.profile;
    let calls = (profile.call_edges().into_iter())
        .map(|edge| (edge.caller, edge.callee, profile.share(edge.total) as f32));
    let mut builder = Builder {
        report,
        functions: Functions { calls: calls.collect(), ..Functions::default() },
        path_indexes: FxHashMap::default(),
        sampled: FxHashMap::default(),
    };
    builder.add_sampled();
    for function in &report.coverage.functions {
        builder.add_counted(function);
    }
    builder.functions
}

impl<'a> Builder<'a, '_> {
    fn add_sampled(&mut self) {
        let profile = self.report.profile;
        let hotspots: FxHashMap<_, _> =
            profile.hotspots(Grouping::Function).iter().map(|hot| (&hot.spot, hot)).collect();
        for (spot, hottest_line) in profile.functions().iter().zip(profile.hottest_lines()) {
            let source = spot.source.as_ref().map(|(file, line)| (&**file, *line));
            let mut function =
                self.describe(Identity { name: &spot.name, module: spot.module, source });
            function.time = hotspots.get(spot).map(|hotspot| Time {
                own: profile.share(hotspot.own) as f32,
                total: profile.share(hotspot.total) as f32,
                hottest_line,
                colour: flamegraph::colour(self.report, spot),
            });
            let namesakes = self.sampled.entry((function.name, function.path)).or_default();
            namesakes.push(self.functions.list.len());
            self.functions.list.push(function);
        }
    }

    /// Adds coverage to the sampled function that this one is, or else lists it by itself.
    fn add_counted(&mut self, counted: &'a FunctionCoverage) {
        let coverage = self.report.coverage;
        let function = self.describe(Identity {
            name: &counted.name,
            module: Some(counted.module),
            source: counted.place.map(|(file, line)| (&*coverage.files[file].path, line)),
        });
        let list = &mut self.functions.list;
        // Closures share a name. A function's code starts at its declaration or soon after.
        let namesakes = self.sampled.get(&(function.name, function.path)).into_iter().flatten();
        let sampled = (namesakes.copied())
            .filter(|&index| list[index].coverage.is_none() && list[index].line <= function.line)
            .max_by_key(|&index| list[index].line)
            .filter(|_| counted.status.is_covered());
        let index = sampled.unwrap_or_else(|| {
            list.push(function);
            list.len() - 1
        });
        let lines = (counted.totals.lines.covered(), counted.totals.lines.total);
        let (status, complexity) = (letter(counted.status), counted.complexity);
        list[index].coverage = Some(Covered { status, lines, complexity });
        self.functions.counted.push(index);
    }

    fn describe(&mut self, Identity { name, module, source }: Identity<'a>) -> Function<'a> {
        let (file, line) = source.unzip();
        let module = module.map(|module| self.report.recording[module].path.as_str());
        let paths = &mut self.functions.paths;
        let path = file.or(module).map(|path| {
            *self.path_indexes.entry(path).or_insert_with(|| {
                paths.push(file.map_or_else(|| path.into(), |file| self.report.paths.show(file)));
                paths.len() - 1
            })
        });
        Function { name, short: short_name(name), path, line, ..Function::default() }
    }
}
