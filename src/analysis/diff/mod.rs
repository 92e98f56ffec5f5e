//! What differs between two recordings. Blocks and lines compare only within one build; functions,
//! files and hotspots compare by name across builds too.

mod hotspots;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub use hotspots::Moved;

use super::Analysis;
use super::coverage::FileCoverage;
use crate::binary::ModuleId;
use crate::cfg::BlockId;
use crate::recording::{Counts, Totals};
use crate::text::common_directory;

#[derive(Debug, Serialize)]
pub struct Diff {
    pub totals: Pair<Totals>,
    /// The builds that both recordings have in scope.
    pub modules: Vec<ModuleChange>,
    /// The files whose coverage differs, in order of path.
    pub files: Vec<FileChange>,
    pub functions: Seen<Vec<FunctionChange>>,
    /// The functions whose own share of the time moved by more than sampling noise, most first.
    pub hotspots: Vec<Moved>,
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
}

impl Diff {
    pub fn new(old: &Analysis, new: &Analysis) -> Self {
        // With no path in common, the two were built in different directories.
        let shared = old.coverage.files.iter().any(|file| new.coverage.file(&file.path).is_some());
        let side = |analysis| Side { analysis, root: if shared { "" } else { root(analysis) } };
        let sides = Pair { old: side(old), new: side(new) };
        Self {
            totals: Pair { old: old.coverage.totals, new: new.coverage.totals },
            modules: modules(old, new),
            files: files(sides),
            functions: functions(sides),
            hotspots: hotspots::moved(sides),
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

fn modules(old: &Analysis, new: &Analysis) -> Vec<ModuleChange> {
    let olds = old.coverage.modules.iter().map(|module| (&old.recording[module.index].id, module));
    let olds: BTreeMap<_, _> = olds.collect();
    let changes = new.coverage.modules.iter().filter_map(|module| {
        let build = &new.recording[module.index];
        // By address, as one recording may have had a debug file, and so other blocks.
        let blocks = Pair { old: *olds.get(&build.id)?, new: module }.seen(|one, other| {
            let unseen = |&&block: &&BlockId| {
                let there = other.table.block_at(one.table[block].start);
                one.selection.blocks[block.index()]
                    && there.is_none_or(|there| !other.proof.block(there).is_covered())
            };
            one.proof.covered().iter().filter(unseen).count()
        });
        Some(ModuleChange { path: build.path.clone(), blocks })
    });
    changes.collect()
}

fn files(sides: Pair<Side>) -> Vec<FileChange> {
    let by_key = sides.map(|side| {
        BTreeMap::from_iter(
            side.analysis.coverage.files.iter().map(|file| (side.key(&file.path), file)),
        )
    });
    let keys: BTreeSet<&str> = by_key.old.keys().chain(by_key.new.keys()).copied().collect();
    let change = |key| {
        let (old, new) = (by_key.old.get(key).copied(), by_key.new.get(key).copied());
        let same = old.zip(new).filter(|(old, new)| sides.old.builds(old) == sides.new.builds(new));
        let lines = same.map(|(old, new)| Pair { old, new }.seen(|one, other| only_in(one, other)));
        let counts = Pair { old, new }.map(|file| Some(file?.totals.lines));
        let covered = counts.map(|counts| counts.map_or(0, |counts| counts.covered()));
        let differs =
            lines.as_ref().map_or(covered.old != covered.new, |it| *it != Seen::default());
        differs.then_some(FileChange { path: new.or(old)?.path.clone(), counts, lines })
    };
    keys.into_iter().filter_map(change).collect()
}

fn only_in(one: &FileCoverage, other: &FileCoverage) -> Vec<u32> {
    let covered = one.lines.iter().filter(|line| line.status.is_covered()).map(|line| line.number);
    covered.filter(|&line| !other.status(line).unwrap_or_default().is_covered()).collect()
}

fn functions(sides: Pair<Side>) -> Seen<Vec<FunctionChange>> {
    let by_key = sides.map(|side| {
        let Analysis { recording, coverage, .. } = side.analysis;
        let mut all = BTreeMap::new();
        for function in &coverage.functions {
            let module = &recording[function.module];
            let (key, file, line) = match function.place {
                Some((file, line)) => {
                    let path = &coverage.files[file].path;
                    (side.key(path), path, Some(line))
                }
                None => (module.name(), &module.path, None),
            };
            let entry = all.entry((key, coverage.name(function))).or_insert((file, line, false));
            entry.2 |= function.status.is_covered();
        }
        all
    });
    by_key.seen(|one, other| {
        let only = one.iter().filter_map(|(key, &(file, line, covered))| {
            let there = other.get(key).map(|&(.., covered)| covered);
            (covered && there != Some(true)).then(|| FunctionChange {
                function: key.1.into(),
                file: file.clone(),
                line,
                in_both: there.is_some(),
            })
        });
        only.collect()
    })
}
