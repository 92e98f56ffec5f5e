//! Whether coverage of a patch's lines in a build says all that there is to say of the patch.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::placement::{Doubt, Placed, Placement, Text};
use super::{fingerprint, is_source};
use crate::cfg::Line;
use crate::recording::Module;
use crate::scope::origin::{self, Origin};
use crate::scope::{Scope, list};
use crate::source::Listing;
use crate::text::notice::Notice;

#[derive(Clone, Debug, Default)]
pub struct Review {
    /// Each is a reason why no gate may pass, whatever the coverage.
    pub objections: Vec<Notice>,
    /// Why there is nothing to cover, for a patch that changes no code.
    pub nothing_to_cover: Option<&'static str>,
}

const REBUILD: &str = "build with the patch applied and record again, or name the sources of this \
                       build with --source-map FROM=TO";

impl Review {
    pub(in crate::scope) fn new(scope: &Scope, placement: &Placement, modules: &[&Module]) -> Self {
        let mut review = Self::default();
        let (mut absent, mut present, mut excluded) = (Vec::new(), Vec::new(), false);
        for (path, lines) in scope.choice.patch.iter().flatten() {
            match placement.files.get(path) {
                Some(file) if scope.names_file(&file.build_path) => {
                    present.push((path, lines, file))
                }
                None if path.ends_with('/') && scope.names_file(path) => {
                    review.objections.push(hidden_submodule(path))
                }
                None if !is_source(path) => {}
                None if scope.names_file(path) => absent.push(path.as_str()),
                _ => excluded = true,
            }
        }
        if !absent.is_empty() {
            review.objections.push(Notice::new(
                format!(
                    "the patch changes source files that have no code in {}: {}",
                    list(modules.iter().map(|module| module.name())),
                    absent.join(", ")
                ),
                "record a program that is built from them with debug info, say where the sources \
                 were built with --source-map FROM=TO, or leave them out with --exclude",
            ));
        }
        for &(path, _, file) in &present {
            let problem = mismatch(scope, placement, path, file, modules);
            review.objections.extend(problem.map(|problem| Notice::new(problem, REBUILD)));
        }
        if let (Some(doubt), Some((path, _, file))) = (&placement.doubt, present.first())
            && file.text == Text::NotAtHand
        {
            review.objections.push(unsure_root(doubt, path, file));
        }
        if review.objections.is_empty()
            && present.iter().all(|(_, lines, file)| are_comments(file, lines))
        {
            review.nothing_to_cover = Some(match (present.is_empty(), excluded) {
                (true, false) => "the patch adds or changes no line of a source file",
                (true, true) => "--include and --exclude leave no source file of the patch",
                (false, _) => "the patch adds or changes only comments and blank lines",
            });
        }
        review
    }
}

/// The sign, if there is one, that the file was built without the patch.
fn mismatch(
    scope: &Scope,
    placement: &Placement,
    path: &str,
    file: &Placed,
    modules: &[&Module],
) -> Option<String> {
    let local = file.local_path.display();
    let mut users = modules
        .iter()
        .filter_map(|&module| Some((module, module.table.as_ref()?.file_id(&file.build_path)?)));
    match file.text {
        Text::Differs { line } => {
            Some(format!("line {line} of {local} is not what the patch makes it"))
        }
        // Only where it was built does a file's date say anything of the build.
        Text::Agrees if file.local_path != Path::new(&file.build_path) => None,
        Text::Agrees => {
            let (module, _) = users.find(|(module, _)| is_edited_since(file, module, placement))?;
            Some(format!("{local} was changed after {} was built", module.name()))
        }
        Text::NotAtHand => {
            // Compilers put code of their own making on line 1.
            let shown = scope.choice.fingerprints.get(path)?.iter();
            let blank = shown.filter(|&&(line, print)| line > 1 && print == fingerprint(""));
            users.find_map(|(module, file)| {
                let lines = &module.table.as_ref()?.lines;
                let has_code = |&number: &u32| lines.binary_search(&Line { file, number }).is_ok();
                let line = blank.clone().map(|&(line, _)| line).find(has_code)?;
                let name = module.name();
                Some(format!("{name} has code on line {line} of {path}, which the patch has blank"))
            })
        }
    }
}

/// Whether the file is newer than the module, other than by a fresh checkout of all its sources.
fn is_edited_since(file: &Placed, module: &Module, placement: &Placement) -> bool {
    let (Some(built), Some(table)) = (build_time(module), &module.table) else { return false };
    if written(&file.local_path).is_none_or(|time| time <= built) {
        return false;
    }
    let is_patched = |path: &str| placement.files.values().any(|file| file.build_path == path);
    let others = table.files.iter().zip(origin::of_sources(table));
    let others = others.filter(|(path, origin)| *origin == Origin::Own && !is_patched(path));
    let oldest = others.filter_map(|(path, _)| written(Path::new(path))).min();
    oldest.is_none_or(|time| time <= built)
}

/// A recording has it to the second, and the binary more exactly if it is still there.
fn build_time(module: &Module) -> Option<SystemTime> {
    // Reproducible builds and images date every file at second 0 or 1.
    let seconds = Some(module.modified).filter(|&seconds| seconds > 1)?;
    let start = UNIX_EPOCH.checked_add(Duration::from_secs(seconds))?;
    let end = start.checked_add(Duration::from_secs(1))?;
    Some(written(Path::new(&module.path)).filter(|time| (start..end).contains(time)).unwrap_or(end))
}

fn written(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).ok()?.modified().ok()
}

fn hidden_submodule(path: &str) -> Notice {
    Notice::new(
        format!("the patch changes the submodule {path} without showing its lines"),
        "make it with `git diff --submodule=diff`, or leave the submodule out with --exclude",
    )
}

fn unsure_root(doubt: &Doubt, path: &str, file: &Placed) -> Notice {
    let reason = match doubt {
        Doubt::SourceOutside(other) => format!("{other} would lie outside the patched tree"),
        Doubt::Subdirectory(directory) => format!("nothing shows that it was built in {directory}"),
    };
    Notice::new(
        format!("{path} of the patch may not be {} of the build: {reason}", file.build_path),
        "say where the sources are with --source-map FROM=TO, so that they can be compared",
    )
}

fn are_comments(file: &Placed, lines: &[u32]) -> bool {
    let all = |listing: Listing| lines.iter().all(|&line| listing.is_comment_or_blank(line));
    file.text == Text::Agrees && Listing::open(&file.local_path).is_ok_and(all)
}
