//! Finds the one directory of the build against which all of a patch's paths resolve.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::fingerprint;
use crate::recording::{Choice, Module};
use crate::scope::origin::{self, Origin};
use crate::source::{Listing, Sources};
use crate::text::file_name;

/// Where the files of a patch are in a build.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// By the path in the patch. A file that the build lacks is not here.
    pub files: BTreeMap<String, Placed>,
    /// Why the root may be the wrong one, when no source is at hand to tell.
    pub doubt: Option<Doubt>,
}

#[derive(Clone, Debug)]
pub struct Placed {
    /// As the build's tables spell it.
    pub build_path: String,
    /// Where it would be on this machine.
    pub local_path: PathBuf,
    pub text: Text,
}

/// How a source on this machine compares with the patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Text {
    NotAtHand,
    Agrees,
    Differs { line: u32 },
}

#[derive(Clone, Debug)]
pub enum Doubt {
    /// The build has this source outside the root, so the real root may be further up.
    SourceOutside(String),
    /// The build's paths are relative, and match only if it was made in this directory of the patch.
    Subdirectory(String),
}

/// One of the user's own sources in the build.
struct BuildFile<'a> {
    build_path: &'a str,
    /// After `--source-map`.
    path: String,
    has_main: bool,
}

/// What must be put before a path for the two sides to agree. One of the two is empty.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Root<'a> {
    before_patch: &'a str,
    before_build: &'a str,
}

impl Placement {
    /// Of the roots that fit, takes one whose sources agree with the patch, then the one with the
    /// most files, then the outermost.
    pub fn find(choice: &Choice, modules: &[&Module], sources: &Sources) -> Self {
        let build = build_files(modules, sources);
        let mut by_name = BTreeMap::<&str, Vec<&BuildFile>>::new();
        build.iter().for_each(|file| by_name.entry(file_name(&file.path)).or_default().push(file));
        let mut roots = BTreeMap::<Root, Vec<(&str, &BuildFile)>>::new();
        for (path, _) in choice.patch.iter().flatten() {
            for &file in by_name.get(file_name(path)).into_iter().flatten() {
                if let Some(root) = Root::between(path, &file.path) {
                    roots.entry(root).or_default().push((path, file));
                }
            }
        }
        let placements = roots.iter().filter_map(|(root, pairs)| {
            let placement = Self::under(*root, pairs, &build, choice)?;
            let depth = (root.before_build.len(), root.before_patch.matches('/').count());
            Some(((!placement.is_confirmed(), Reverse(pairs.len()), depth), placement))
        });
        placements.min_by_key(|(rank, _)| *rank).map(|(_, best)| best).unwrap_or_default()
    }

    /// `None` if the root is evidently that of other files with the same names.
    fn under(
        root: Root,
        pairs: &[(&str, &BuildFile)],
        build: &[BuildFile],
        choice: &Choice,
    ) -> Option<Self> {
        let base = if root.is_subdirectory_here(build) { root.before_build } else { "" };
        let mut placement = Self::default();
        for &(path, file) in pairs {
            let local_path = Path::new(base).join(&file.path);
            let text = compare(&local_path, path, choice);
            let placed = Placed { build_path: file.build_path.into(), local_path, text };
            placement.files.insert(path.into(), placed);
        }
        if root.is_inside_patched_tree(pairs, choice) {
            return None;
        }
        if placement.is_confirmed() {
            return Some(placement);
        }
        let mut outside = build.iter().filter(|file| root.is_beside(&file.path));
        let has_main = |file: &BuildFile| file.has_main && file.path.starts_with(root.before_patch);
        if outside.clone().any(|file| file.has_main) && !build.iter().any(has_main) {
            return None;
        }
        placement.doubt = match root.before_build {
            "" => outside.next().map(|file| Doubt::SourceOutside(file.build_path.into())),
            directory => Some(Doubt::Subdirectory(directory.into())),
        };
        Some(placement)
    }

    fn is_confirmed(&self) -> bool {
        self.files.values().any(|file| file.text == Text::Agrees)
    }
}

impl<'a> Root<'a> {
    fn between(patch_path: &'a str, build_path: &'a str) -> Option<Self> {
        let before = |long: &'a str, short: &str| {
            long.strip_suffix(short).filter(|rest| rest.is_empty() || rest.ends_with('/'))
        };
        match before(build_path, patch_path) {
            Some(before_patch) => Some(Self { before_patch, before_build: "" }),
            None => Some(Self { before_patch: "", before_build: before(patch_path, build_path)? }),
        }
    }

    /// Whether the path is outside the root, but under the same top directory.
    fn is_beside(&self, path: &str) -> bool {
        let root = self.before_patch;
        let is_near = match root.strip_prefix('/') {
            Some(below) => path.starts_with(&root[..below.find('/').map_or(0, |end| end + 2)]),
            None => !path.starts_with('/'),
        };
        is_near && !path.starts_with(root)
    }

    /// Whether a directory above the root has the patched files, as the top of a project does for
    /// a copy under `vendor/`. A repository of its own is nobody's copy.
    fn is_inside_patched_tree(&self, pairs: &[(&str, &BuildFile)], choice: &Choice) -> bool {
        let root = Path::new(self.before_patch);
        let is_patched = |above: &Path| {
            pairs.iter().all(|(path, _)| compare(&above.join(path), path, choice) == Text::Agrees)
        };
        let within_repository = root.ancestors().take_while(|dir| !dir.join(".git").exists());
        within_repository.filter_map(Path::parent).any(is_patched)
    }

    /// Whether most of the build's relative paths lead to files from that directory of the patch,
    /// as seen from the current directory.
    fn is_subdirectory_here(&self, build: &[BuildFile]) -> bool {
        if self.before_build.is_empty() {
            return false;
        }
        let relative = build.iter().filter(|file| !file.path.starts_with('/'));
        let found = |base: &str| {
            relative.clone().filter(|file| Path::new(base).join(&file.path).exists()).count()
        };
        let there = found(self.before_build);
        there * 2 > relative.clone().count() && there > found("")
    }
}

/// A patch's `src/lib.rs` is never meant for a package's, so only the user's sources are listed.
fn build_files<'a>(modules: &[&'a Module], sources: &Sources) -> Vec<BuildFile<'a>> {
    let (mut paths, mut with_main) = (BTreeSet::new(), BTreeSet::new());
    for table in modules.iter().filter_map(|module| module.table.as_deref()) {
        let files = table.files.iter().zip(origin::of_sources(table));
        paths.extend(files.filter(|(_, origin)| *origin == Origin::Own).map(|(path, _)| path));
        with_main.extend(origin::files_with_main(table).map(|file| &table[file]));
    }
    let file = |build_path: &'a String| {
        let path = sources.resolve(build_path).to_string_lossy().trim_start_matches("./").into();
        BuildFile { build_path, path, has_main: with_main.contains(build_path) }
    };
    paths.into_iter().map(file).collect()
}

fn compare(local_path: &Path, patch_path: &str, choice: &Choice) -> Text {
    let Some(shown) = choice.fingerprints.get(patch_path) else { return Text::NotAtHand };
    let Ok(listing) = Listing::open(local_path) else { return Text::NotAtHand };
    let differs = |&&(line, expected): &&(u32, u32)| {
        line > listing.line_count() || fingerprint(listing.line(line)) != expected
    };
    shown.iter().find(differs).map_or(Text::Agrees, |&(line, _)| Text::Differs { line })
}
