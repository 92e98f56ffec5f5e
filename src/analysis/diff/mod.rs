//! What differs between two recordings. Blocks and lines compare only within one build; functions,
//! files and hotspots compare by name across builds too.

mod hotspots;
mod support;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub use hotspots::Moved;
use support::Support;
pub use tree::{PairedCall, paired_calls};

use super::Analysis;
use super::coverage::FileCoverage;
use crate::binary::ModuleId;
use crate::cfg::BlockId;
use crate::recording::{Counts, Totals};
use crate::text::common_directory;

/// The chance that two recordings of the same behaviour show any move, or any change of coverage.
const FALSE_ALARM: f64 = 0.05;

#[derive(Debug, Serialize)]
pub struct Diff {
    pub totals: Pair<Totals>,
    /// The functions whose own share of the time moved by more than sampling noise, most first.
    pub hotspots: Vec<Moved>,
    /// What one recording covers, and the other would not have missed.
    #[serde(flatten)]
    pub changed: Changes,
    /// What one recording covers, and the other may merely have missed.
    pub uncertain: Changes,
}

#[derive(Debug, Serialize)]
pub struct Changes {
    /// The builds that both recordings have in scope.
    pub modules: Vec<ModuleChange>,
    /// The files whose coverage differs, in order of path.
    pub files: Vec<FileChange>,
    pub functions: Seen<Vec<FunctionChange>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Pair<T> {
    pub old: T,
    pub new: T,
}

/// What only one of the recordings covers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Seen<T> {
    pub newly: T,
    pub no_longer: T,
}

#[derive(Debug, Serialize)]
pub struct ModuleChange {
    pub path: String,
    pub blocks: Seen<usize>,
}

#[derive(Debug, Serialize)]
pub struct FileChange {
    pub path: String,
    /// `None` where a recording does not have the file in scope.
    pub counts: Pair<Option<Counts>>,
    /// `None` across builds, where one number need not be the same line.
    pub lines: Option<Seen<Vec<u32>>>,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct FunctionChange {
    pub function: String,
    /// Its source file or, if it has none, its module.
    pub file: String,
    pub line: Option<u32>,
    /// Whether the other recording has the function at all. It may be new, gone or inlined.
    pub in_both: bool,
}

/// One recording, and the directory below which its paths compare with the other's.
#[derive(Clone, Copy)]
struct Side<'a> {
    analysis: &'a Analysis,
    root: &'a str,
    support: &'a Support<'a>,
}

/// What one recording has under a function's file and name.
struct Named<'a> {
    file: &'a String,
    line: Option<u32>,
    build: &'a ModuleId,
    covered: bool,
    supported: bool,
}

impl Diff {
    pub fn new(old: &Analysis, new: &Analysis) -> Self {
        // With no path in common, the two were built in different directories.
        let shared = old.coverage.files.iter().any(|file| new.coverage.file(&file.path).is_some());
        let supports = Pair { old: Support::new(old, new), new: Support::new(new, old) };
        let side = |analysis, support| Side {
            analysis,
            root: if shared { "" } else { root(analysis) },
            support,
        };
        let sides = Pair { old: side(old, &supports.old), new: side(new, &supports.new) };
        let changes = |supported| Changes {
            modules: modules(sides, supported),
            files: files(sides, supported),
            functions: functions(sides, supported),
        };
        Self {
            totals: Pair { old: old.coverage.totals, new: new.coverage.totals },
            hotspots: hotspots::moved(sides),
            changed: changes(true),
            uncertain: changes(false),
        }
    }
}

impl<T> Pair<T> {
    fn map<U>(self, mut change: impl FnMut(T) -> U) -> Pair<U> {
        Pair { old: change(self.old), new: change(self.new) }
    }

    /// `only` finds what its first argument has and its second lacks.
    fn seen<U>(&self, only: impl Fn(&T, &T) -> U) -> Seen<U> {
        Seen { newly: only(&self.new, &self.old), no_longer: only(&self.old, &self.new) }
    }
}

impl Side<'_> {
    fn key<'p>(&self, path: &'p str) -> &'p str {
        path.strip_prefix(self.root).unwrap_or(path)
    }

    fn builds(&self, file: &FileCoverage) -> BTreeSet<&ModuleId> {
        file.modules.iter().map(|&(module, _)| &self.analysis.recording[module].id).collect()
    }
}

/// The deepest directory that holds all sources in scope.
fn root(analysis: &Analysis) -> &str {
    common_directory(analysis.coverage.files.iter().map(|file| &file.path))
}

/// This and the two below list either the differences that are `supported` by samples, or the others.
fn modules(sides: Pair<Side>, supported: bool) -> Vec<ModuleChange> {
    let Pair { old, new } = sides.map(|side| side.analysis);
    let olds = old.coverage.modules.iter().map(|module| (&old.recording[module.index].id, module));
    let olds: BTreeMap<_, _> = olds.collect();
    let changes = new.coverage.modules.iter().filter_map(|module| {
        let build = &new.recording[module.index];
        // By address, as one recording may have had a debug file, and so other blocks.
        let blocks = Pair { old: (sides.old, *olds.get(&build.id)?), new: (sides.new, module) };
        let blocks = blocks.seen(|(side, one), (_, other)| {
            let unseen = |&&block: &&BlockId| {
                let there = other.table.block_at(one.table[block].start);
                one.selection.blocks[block.index()]
                    && side.support.block(one.index, block) == supported
                    && there.is_none_or(|there| !other.proof.block(there).is_covered())
            };
            one.proof.covered().iter().filter(unseen).count()
        });
        Some(ModuleChange { path: build.path.clone(), blocks })
    });
    changes.collect()
}

fn files(sides: Pair<Side>, supported: bool) -> Vec<FileChange> {
    let by_key = sides.map(|side| {
        BTreeMap::from_iter(
            side.analysis.coverage.files.iter().map(|file| (side.key(&file.path), file)),
        )
    });
    let keys: BTreeSet<&str> = by_key.old.keys().chain(by_key.new.keys()).copied().collect();
    let change = |key| {
        let (old, new) = (by_key.old.get(key).copied(), by_key.new.get(key).copied());
        let same = old.zip(new).filter(|(old, new)| sides.old.builds(old) == sides.new.builds(new));
        let lines = same.map(|(old, new)| {
            Pair { old: (sides.old, old), new: (sides.new, new) }.seen(|(side, one), (_, other)| {
                let wanted = |&line: &u32| side.support.line(&one.path, line) == supported;
                only_in(one, other).filter(wanted).collect()
            })
        });
        let counts = Pair { old, new }.map(|file| Some(file?.totals.lines));
        let covered = counts.map(|counts| counts.map_or(0, |counts| counts.covered()));
        let differs = match &lines {
            Some(lines) => *lines != Seen::default(),
            // Across builds a count may differ by chance, but not whether the file is there.
            None => covered.old != covered.new && (old.is_none() || new.is_none()) == supported,
        };
        differs.then_some(FileChange { path: new.or(old)?.path.clone(), counts, lines })
    };
    keys.into_iter().filter_map(change).collect()
}

fn only_in(one: &FileCoverage, other: &FileCoverage) -> impl Iterator<Item = u32> {
    let covered = one.lines.iter().filter(|line| line.status.is_covered()).map(|line| line.number);
    covered.filter(|&line| !other.status(line).unwrap_or_default().is_covered())
}

fn functions(sides: Pair<Side>, supported: bool) -> Seen<Vec<FunctionChange>> {
    let by_key = sides.map(|side| {
        let Analysis { recording, coverage, .. } = side.analysis;
        let mut all = BTreeMap::new();
        for (index, function) in coverage.functions.iter().enumerate() {
            let module = &recording[function.module];
            let (key, file, line) = match function.place {
                Some((file, line)) => {
                    let path = &coverage.files[file].path;
                    (side.key(path), path, Some(line))
                }
                None => (module.name(), &module.path, None),
            };
            let entry = all.entry((key, function.name.as_str())).or_insert(Named {
                file,
                line,
                build: &module.id,
                covered: false,
                supported: false,
            });
            entry.covered |= function.status.is_covered();
            entry.supported |= side.support.function(index);
        }
        (all, BTreeSet::from_iter(coverage.modules.iter().map(|it| &recording[it.index].id)))
    });
    by_key.seen(|(one, _), (other, other_builds)| {
        let only = one.iter().filter_map(|(key, here)| {
            // The same build has it even if its recording does not list it, as without debug info.
            let unlisted = other_builds.contains(here.build).then_some(false);
            let there = other.get(key).map(|there| there.covered).or(unlisted);
            // A function that the other build lacks cannot have run there.
            let is_supported = here.supported || there.is_none();
            (here.covered && there != Some(true) && is_supported == supported).then(|| {
                FunctionChange {
                    function: key.1.into(),
                    file: here.file.clone(),
                    line: here.line,
                    in_both: there.is_some(),
                }
            })
        });
        only.collect()
    })
}
