//! Reads the lines that a patch adds or changes, numbered as they are once it is applied.

use std::collections::BTreeMap;
use std::io::{self, Read};

use diffy::patch_set::{FileOperation, ParseOptions, PatchSet};
use diffy::{Hunk, HunkRange, Line};

/// In bytes. A whole release of Linux is about as large.
const SIZE_LIMIT: u64 = 256 << 20;

const MAKE_ONE: &str = "make one with `git diff --no-color`, `git format-patch` or `diff -u`";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] io::Error),
    #[error("it is larger than {} MiB, the limit for a patch", SIZE_LIMIT >> 20)]
    TooLarge,
    #[error("it is empty; check the revisions that were compared")]
    Empty,
    #[error("it is the combined diff of a merge; use `git diff MERGE^ MERGE`")]
    Combined,
    #[error("it is not a whole unified diff ({0}); {MAKE_ONE}")]
    Malformed(String),
}

/// For each file, its lines in order. A series of patches counts as their sum.
pub fn read(input: impl Read) -> Result<Vec<(String, Vec<u32>)>, Error> {
    let mut bytes = Vec::new();
    if input.take(SIZE_LIMIT + 1).read_to_end(&mut bytes)? as u64 > SIZE_LIMIT {
        return Err(Error::TooLarge);
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    if text.trim().is_empty() {
        return Err(Error::Empty);
    }
    let has = |start: &str| text.lines().any(|line| line.starts_with(start));
    if has("@@@ -") {
        return Err(Error::Combined);
    }
    let format = if has("diff --git ") { ParseOptions::gitdiff() } else { ParseOptions::unidiff() };
    let text: String = text.lines().flat_map(|line| [line.trim_end(), "\n"]).collect();
    let mut files = BTreeMap::<String, Vec<u32>>::new();
    for file in PatchSet::parse_bytes(text.as_bytes(), format) {
        let file = file.map_err(|error| Error::Malformed(error.to_string()))?;
        let (old, new) = paths(file.operation());
        let earlier = old.and_then(|old| files.remove(&old)).unwrap_or_default();
        let hunks = file.patch().as_text().map_or(&[][..], |patch| patch.hunks());
        files.extend(new.map(|new| (new, apply(hunks, earlier))));
    }
    Ok(files.into_iter().filter(|(_, lines)| !lines.is_empty()).collect())
}

/// The path that the operation does away with, and the one that it makes.
fn paths(operation: &FileOperation<[u8]>) -> (Option<String>, Option<String>) {
    // Git puts a letter before each path: `a/` and `b/`, or others under `diff.mnemonicPrefix`.
    let unlettered = |path| match &parts(path)[..] {
        [letter, rest @ ..] if letter.len() == 1 && !rest.is_empty() => Some(rest.join("/")),
        all => Some(all.join("/")),
    };
    let whole = |path| Some(parts(path).join("/"));
    match operation {
        FileOperation::Create(path) => (None, unlettered(path)),
        FileOperation::Delete(path) => (unlettered(path), None),
        FileOperation::Rename { from, to } => (whole(from), whole(to)),
        FileOperation::Copy { to, .. } => (None, whole(to)),
        FileOperation::Modify { original, modified } => {
            // Two trees were compared if the paths are as deep and end alike.
            let (old, new) = (parts(original), parts(modified));
            let same = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
            let path = match same {
                1.. if old.len() == new.len() => Some(new[new.len() - same..].join("/")),
                _ => unlettered(modified),
            };
            (path.clone(), path)
        }
    }
}

fn parts(path: &[u8]) -> Vec<String> {
    let parts = path.split(|&byte| byte == b'/').map(|part| String::from_utf8_lossy(part).into());
    parts.filter(|part: &String| !matches!(part.as_str(), "" | "." | "..")).collect()
}

/// The lines that the hunks add, and those of `earlier` that they leave, in their new places.
fn apply(hunks: &[Hunk<[u8]>], earlier: Vec<u32>) -> Vec<u32> {
    // An empty range names the line before it.
    let first = |range: HunkRange| range.start().saturating_add(range.is_empty().into()) as i128;
    let mut earlier = earlier.into_iter().map(i128::from).peekable();
    let (mut lines, mut shift) = (Vec::new(), 0);
    for hunk in hunks {
        let (mut old, mut new) = (first(hunk.old_range()), first(hunk.new_range()));
        while let Some(line) = earlier.next_if(|&line| line < old) {
            lines.push(line + shift);
        }
        for line in hunk.lines() {
            let (in_old, in_new) =
                (!matches!(line, Line::Insert(_)), !matches!(line, Line::Delete(_)));
            let is_changed = !in_old || earlier.next_if_eq(&old).is_some();
            lines.extend((in_new && is_changed).then_some(new));
            old += i128::from(in_old);
            new += i128::from(in_new);
        }
        shift = new - old;
    }
    lines.extend(earlier.map(|line| line + shift));
    lines.into_iter().filter_map(|line| line.try_into().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIT: &str = "diff --git a/src/a.c b/src/a.c\nindex 1..2 100644\n--- a/src/a.c\n\
        +++ b/src/a.c\n@@ -9,4 +9,5 @@ int f(void)\n x\n-y\n+é\n+++ z\n\n w\n";

    fn lines(patch: impl AsRef<[u8]>) -> Vec<(String, Vec<u32>)> {
        read(patch.as_ref()).unwrap()
    }

    fn one(path: &str, lines: &[u32]) -> Vec<(String, Vec<u32>)> {
        vec![(path.into(), lines.into())]
    }

    #[test]
    fn a_patch_reads_the_same_however_it_was_saved() {
        let utf16 = "\u{feff}".encode_utf16().chain(GIT.encode_utf16()).flat_map(u16::to_le_bytes);
        for saved in [
            GIT.into(),
            GIT.trim_end().into(),
            GIT.replace('\n', "\r\n").into(),
            GIT.replace('\n', "  \n").into(),
            format!("\u{feff}{GIT}").into(),
            GIT.chars().map(|c| c as u8).collect(),
            utf16.collect::<Vec<u8>>(),
        ] {
            assert_eq!(lines(saved), one("src/a.c", &[10, 11]));
        }
    }

    #[test]
    fn paths_lose_the_names_of_the_trees() {
        for (old, new, path) in [
            ("v1/src/a.c\t2024-01-01 10:00:00", "v2/src/a.c\t2024-01-02 10:00:00", "src/a.c"),
            ("src/a.c.orig", "./src/a.c", "src/a.c"),
            ("src/a.c", "src/a.c", "src/a.c"),
            ("/dev/null", "b/my file.c\t", "my file.c"),
            (r#""a/caf\303\251 \"1\".c""#, r#""b/caf\303\251 \"1\".c""#, "café \"1\".c"),
        ] {
            assert_eq!(
                lines(format!("--- {old}\n+++ {new}\n@@ -0,0 +1 @@\n+x\n")),
                one(path, &[1])
            );
        }
    }

    #[test]
    fn later_patches_of_a_series_move_earlier_lines() {
        let mail =
            |diff: &str| format!("From 0 Mon Sep 17\nSubject: x\n\n---\n{diff}-- \n2.39\n\n");
        let rename = "diff --git a/src/a.c b/b.c\nrename from src/a.c\nrename to b.c\n";
        let edit = "diff --git a/b.c b/b.c\n--- a/b.c\n+++ b/b.c\n\
            @@ -2,0 +3,2 @@\n+p\n+q\n@@ -10 +11,0 @@\n-é\n";
        assert_eq!(lines([GIT, rename, edit].map(mail).concat()), one("b.c", &[3, 4, 12]));
    }

    #[test]
    fn what_is_no_patch_is_refused() {
        let error = |text: &str| read(text.as_bytes()).unwrap_err();
        assert!(matches!(error("\n"), Error::Empty));
        assert!(matches!(error("1c1\n< a\n---\n> b\n"), Error::Malformed(_)));
        assert!(matches!(error(GIT.strip_suffix(" w\n").unwrap()), Error::Malformed(_)));
        assert!(matches!(error("--- a/x\n+++ b/x\n@@@ -1 -1 +1 @@@\n++x\n"), Error::Combined));
    }
}
