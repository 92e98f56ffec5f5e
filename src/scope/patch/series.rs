//! Adds up the changes of one or more commits, whichever way round they are listed.

use std::collections::BTreeMap;

use super::Patch;

/// What one commit does to one file.
pub struct Change<'a> {
    pub old: Option<Version<'a>>,
    pub new: Option<Version<'a>>,
    pub hunks: Vec<Hunk>,
}

pub struct Version<'a> {
    pub path: String,
    /// Git's abbreviated id of the contents.
    pub blob: Option<&'a str>,
}

pub struct Hunk {
    /// The number of its first line, before and after the change.
    pub old: i128,
    pub new: i128,
    pub edits: Vec<Edit>,
}

/// What happens to a line, with the fingerprint of one that stays.
#[derive(Clone, Copy)]
pub enum Edit {
    Keep(u32),
    Add(u32),
    Remove,
}

/// A line whose text the patch shows.
#[derive(Clone, Copy)]
struct Shown {
    number: i128,
    fingerprint: u32,
    is_added: bool,
}

/// Fails with the path of a file whose changes follow one from another in neither order.
/// `newest_first` is the order to try first.
pub fn sum(mut changes: Vec<Change>, newest_first: bool) -> Result<Patch, String> {
    if newest_first {
        changes.reverse();
    }
    if let Some(path) = first_gap(&changes) {
        changes.reverse();
        if first_gap(&changes).is_some() {
            return Err(path);
        }
    }
    let mut files = BTreeMap::<&str, Vec<Shown>>::new();
    for change in &changes {
        let earlier = change.old.as_ref().and_then(|old| files.remove(old.path.as_str()));
        if let Some(new) = &change.new {
            files.insert(&new.path, apply(&change.hunks, earlier.unwrap_or_default()));
        }
    }
    let mut patch = Patch::default();
    for (path, lines) in files {
        let lines = lines.iter().filter_map(|line| Some((u32::try_from(line.number).ok()?, line)));
        let added = lines.clone().filter(|(_, line)| line.is_added).map(|(number, _)| number);
        let added: Vec<u32> = added.collect();
        if !added.is_empty() {
            patch.changed.push((path.into(), added));
            let shown = lines.map(|(number, line)| (number, line.fingerprint));
            patch.fingerprints.insert(path.into(), shown.collect());
        }
    }
    Ok(patch)
}

/// The first file of which a change expects something else than the changes before it left.
fn first_gap(changes: &[Change]) -> Option<String> {
    enum State<'a> {
        Gone,
        Present { blob: Option<&'a str> },
    }
    let mut files = BTreeMap::<&str, State>::new();
    for Change { old, new, .. } in changes {
        let mut blob_before = None;
        if let Some(old) = old {
            match (files.insert(&old.path, State::Gone), old.blob) {
                (Some(State::Gone), _) => return Some(old.path.clone()),
                (Some(State::Present { blob: Some(left) }), Some(expected))
                    if !left.starts_with(expected) && !expected.starts_with(left) =>
                {
                    return Some(old.path.clone());
                }
                (Some(State::Present { blob }), _) => blob_before = blob,
                (None, _) => {}
            }
        }
        if let Some(new) = new {
            // A change without ids, such as a mere rename, leaves the contents as they were.
            let state = State::Present { blob: new.blob.or(blob_before) };
            if let Some(State::Present { .. }) = files.insert(&new.path, state) {
                return Some(new.path.clone());
            }
        }
    }
    None
}

/// The lines that the hunks show, and those of `earlier` that they leave, in their new places.
fn apply(hunks: &[Hunk], earlier: Vec<Shown>) -> Vec<Shown> {
    let moved = |line: Shown, shift| Shown { number: line.number + shift, ..line };
    let mut earlier = earlier.into_iter().peekable();
    let (mut lines, mut shift) = (Vec::new(), 0);
    for hunk in hunks {
        let (mut old, mut new) = (hunk.old, hunk.new);
        while let Some(line) = earlier.next_if(|line| line.number < old) {
            lines.push(moved(line, shift));
        }
        for &edit in &hunk.edits {
            let mut is_added = true;
            if let Edit::Keep(_) | Edit::Remove = edit {
                is_added = earlier.next_if(|line| line.number == old).is_some_and(|it| it.is_added);
                old += 1;
            }
            if let Edit::Keep(fingerprint) | Edit::Add(fingerprint) = edit {
                lines.push(Shown { number: new, fingerprint, is_added });
                new += 1;
            }
        }
        shift = new - old;
    }
    lines.extend(earlier.map(|line| moved(line, shift)));
    lines
}
