//! Reads the lines that a patch adds or changes, numbered as they are once it is applied.

use std::io::{self, Read};

use diffy::patch_set::{FileOperation, ParseOptions, PatchSet};
use diffy::{HunkRange, Line};

use super::series::{self, Change, Edit, Hunk, Version};
use super::{Patch, fingerprint, is_source};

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
    #[error(
        "its commits do not follow one from another in {0}, so their lines cannot be added up; \
         use `git diff OLD NEW`"
    )]
    Branched(String),
    #[error("it names {0} without its lines; make it with `diff -ruN`, which shows new files")]
    OnlyNamed(String),
    #[error("it is a context diff; {MAKE_ONE}")]
    Context,
    #[error("it treats the source file {0} as binary and shows no lines; make it with `--text`")]
    Binary(String),
}

/// A series of patches counts as their sum.
pub fn read(input: impl Read) -> Result<Patch, Error> {
    let mut bytes = Vec::new();
    if input.take(SIZE_LIMIT + 1).read_to_end(&mut bytes)? as u64 > SIZE_LIMIT {
        return Err(Error::TooLarge);
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    if text.trim().is_empty() {
        return Err(Error::Empty);
    }
    let text: String = text.lines().flat_map(|line| [line.trim_end(), "\n"]).collect();
    if text.lines().any(|line| line.starts_with("@@@ -")) {
        return Err(Error::Combined);
    }
    if text.lines().zip(text.lines().skip(1)).any(starts_context_hunk) {
        return Err(Error::Context);
    }
    if let Some(path) = text.lines().find_map(binary_source) {
        return Err(Error::Binary(path));
    }
    let mut trees = Trees::default();
    let mut changes = Vec::new();
    for (section, format) in sections(&text) {
        for file in PatchSet::parse_bytes(section.as_bytes(), format) {
            let file = file.map_err(|error| Error::Malformed(error.to_string()))?;
            let (mut old, mut new) = trees.paths(file.operation());
            if is_submodule(section) {
                old.iter_mut().chain(&mut new).for_each(|path| path.push('/'));
            }
            let is_encoded = || section.contains("\nGIT binary patch\n");
            if let Some(path) = new.as_ref().filter(|path| is_source(path) && is_encoded()) {
                return Err(Error::Binary(path.clone()));
            }
            let (old_blob, new_blob) = blobs(section).unzip();
            let hunks = file.patch().as_text().map_or(&[][..], |patch| patch.hunks());
            changes.push(Change {
                old: old.map(|path| Version { path, blob: old_blob }),
                new: new.map(|path| Version { path, blob: new_blob }),
                hunks: hunks.iter().map(hunk).collect(),
            });
        }
    }
    if let Some(path) = text.lines().find_map(|line| trees.only_named(line)) {
        return Err(Error::OnlyNamed(path));
    }
    changes.iter_mut().for_each(|change| trees.strip(change));
    series::sum(changes, is_log(&text)).map_err(Error::Branched)
}

/// The parser would take the output of `diff -c` for a unified diff that changes nothing.
fn starts_context_hunk((line, next): (&str, &str)) -> bool {
    line.starts_with("***************") && next.starts_with("*** ") && next.ends_with(" ****")
}

/// Git gives a submodule the mode 160000, and shows its commit as if that were its only line.
fn is_submodule(section: &str) -> bool {
    let gives_mode = |line: &&str| line.starts_with("index ") || line.starts_with("new file mode ");
    header(section).filter(gives_mode).any(|line| line.ends_with(" 160000"))
}

/// The new source file in a line such as `Binary files a/x.c and b/x.c differ`.
fn binary_source(line: &str) -> Option<String> {
    let paths = line.strip_prefix("Binary files ")?.strip_suffix(" differ")?;
    let new = paths.rsplit_once(" and ")?.1.trim_matches('"');
    is_source(new).then(|| unlettered(&parts(new.as_bytes())))
}

/// Git's output is cut before each file, so that each change can be paired with its blobs.
fn sections(text: &str) -> Vec<(&str, ParseOptions)> {
    let starts = text.match_indices("diff --git ").map(|(start, _)| start);
    let starts: Vec<_> = starts.filter(|&at| at == 0 || text[..at].ends_with('\n')).collect();
    if starts.is_empty() {
        return vec![(text, ParseOptions::unidiff())];
    }
    let ends = starts[1..].iter().copied().chain([text.len()]);
    let section = |(&start, end)| (&text[start..end], ParseOptions::gitdiff());
    starts.iter().zip(ends).map(section).collect()
}

fn header(section: &str) -> impl Iterator<Item = &str> {
    section.lines().take_while(|line| !line.is_empty() && !line.starts_with("@@"))
}

/// Git's ids for the file before and after, from a header line such as `index 1f3a..9c2e 100644`.
fn blobs(section: &str) -> Option<(&str, &str)> {
    let ids = header(section).find_map(|line| line.strip_prefix("index "))?;
    ids.split(' ').next()?.split_once("..")
}

/// Whether it starts as the output of `git log` does, with or without `--oneline`.
fn is_log(text: &str) -> bool {
    let word = text.split_whitespace().next().unwrap_or_default();
    word == "commit" || word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn hunk(hunk: &diffy::Hunk<[u8]>) -> Hunk {
    // An empty range names the line before it.
    let first = |range: HunkRange| range.start().saturating_add(range.is_empty().into()) as i128;
    let print = |text| fingerprint(&String::from_utf8_lossy(text));
    let edits = hunk.lines().iter().map(|line| match line {
        Line::Context(text) => Edit::Keep(print(text)),
        Line::Insert(text) => Edit::Add(print(text)),
        Line::Delete(_) => Edit::Remove,
    });
    Hunk { old: first(hunk.old_range()), new: first(hunk.new_range()), edits: edits.collect() }
}

/// The names of the two directories that were compared, as in `diff -ru v1 v2`. Only a file that
/// is in both shows them.
#[derive(Default)]
struct Trees(Option<(String, String)>);

impl Trees {
    /// The path that the operation does away with, and the one that it makes.
    fn paths(&mut self, operation: &FileOperation<[u8]>) -> (Option<String>, Option<String>) {
        let whole = |path| Some(parts(path).join("/"));
        let plain = |path| Some(unlettered(&parts(path)));
        match operation {
            FileOperation::Create(path) => (None, plain(path)),
            FileOperation::Delete(path) => (plain(path), None),
            FileOperation::Rename { from, to } => (whole(from), whole(to)),
            FileOperation::Copy { to, .. } => (None, whole(to)),
            FileOperation::Modify { original, modified } => {
                let path = self.modified(&parts(original), &parts(modified));
                (Some(path.clone()), Some(path))
            }
        }
    }

    /// Two trees were compared if the paths are as deep and end alike.
    fn modified(&mut self, old: &[String], new: &[String]) -> String {
        let same = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
        if same == 0 || old.len() != new.len() {
            return unlettered(new);
        }
        let (tree, path) = new.split_at(new.len() - same);
        if tree.iter().any(|part| part.len() > 1) {
            self.0 = Some((unlettered(&old[..tree.len()]), unlettered(tree)));
        }
        path.join("/")
    }

    /// Takes the new tree's name from the path of a file that was created or renamed.
    fn strip(&self, change: &mut Change) {
        let (Some((_, tree)), Some(new)) = (&self.0, &mut change.new) else { return };
        let is_modified = change.old.as_ref().is_some_and(|old| old.path == new.path);
        if let Some(path) = new.path.strip_prefix(&format!("{tree}/")).filter(|_| !is_modified) {
            new.path = path.into();
        }
    }

    /// The new source file, or what may be a new directory, in a line such as
    /// `Only in v2/src: new.c`.
    fn only_named(&self, line: &str) -> Option<String> {
        let (directory, name) = line.strip_prefix("Only in ")?.split_once(": ")?;
        let path = parts(format!("{directory}/{name}").as_bytes()).join("/");
        let is_old = match &self.0 {
            Some((old, _)) => path.starts_with(&format!("{old}/")),
            None => path.starts_with("a/"),
        };
        ((is_source(name) || !name.contains('.')) && !is_old).then_some(path)
    }
}

/// Git puts a letter before each path: `a/` and `b/`, or others under `diff.mnemonicPrefix`.
fn unlettered(parts: &[String]) -> String {
    match parts {
        [letter, rest @ ..] if letter.len() == 1 && !rest.is_empty() => rest.join("/"),
        all => all.join("/"),
    }
}

fn parts(path: &[u8]) -> Vec<String> {
    let parts = path.split(|&byte| byte == b'/').map(|part| String::from_utf8_lossy(part).into());
    parts.filter(|part: &String| !matches!(part.as_str(), "" | "." | "..")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIT: &str = "diff --git a/src/a.c b/src/a.c\nindex 1..2 100644\n--- a/src/a.c\n\
        +++ b/src/a.c\n@@ -9,4 +9,5 @@ int f(void)\n x\n-y\n+é\n+++ z\n\n w\n";

    fn lines(patch: impl AsRef<[u8]>) -> Vec<(String, Vec<u32>)> {
        read(patch.as_ref()).unwrap().changed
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

    /// A commit that puts one line into `a.c` after line `after`.
    fn commit(blobs: &str, after: u32) -> String {
        format!(
            "commit 0123abc\nAuthor: A <a@example.org>\n\n    Change it\n\n\
             diff --git a/a.c b/a.c\nindex {blobs} 100644\n--- a/a.c\n+++ b/a.c\n\
             @@ -{after},0 +{} @@\n+x\n\n",
            after + 1
        )
    }

    #[test]
    fn a_log_is_added_up_from_its_oldest_commit() {
        let rename = "commit 4567def\n\n    Move it\n\ndiff --git a/a.c b/b.c\n\
            similarity index 100%\nrename from a.c\nrename to b.c\n\n";
        let mut log = [commit("a1..b2", 9), commit("b2..c3", 2), rename.into()];
        assert_eq!(lines(log.concat()), one("b.c", &[3, 11]));
        log.reverse();
        assert_eq!(lines(log.concat()), one("b.c", &[3, 11]));
        let branches = [commit("a1..b2", 9), commit("a1..c3", 2)].concat();
        assert!(matches!(read(branches.as_bytes()), Err(Error::Branched(_))));
    }

    #[test]
    fn a_new_file_is_in_the_same_tree_as_the_others() {
        let edit = "--- a/v1/a.c\n+++ b/v2/a.c\n@@ -0,0 +1 @@\n+x\n";
        let new = "--- /dev/null\n+++ b/v2/src/new.c\n@@ -0,0 +1 @@\n+x\n";
        assert_eq!(
            lines([new, edit].concat()),
            [one("a.c", &[1]), one("src/new.c", &[1])].concat()
        );
        assert_eq!(lines(format!("Only in v1: old.c\n{edit}")), one("a.c", &[1]));
        for name in ["new.c", "directory"] {
            let unshown = format!("Only in v2/src: {name}\n{edit}");
            assert!(matches!(read(unshown.as_bytes()), Err(Error::OnlyNamed(_))));
        }
    }

    #[test]
    fn a_change_to_a_source_is_never_read_as_no_change() {
        let context = "*** a/a.c\n--- b/a.c\n***************\n*** 1 ****\n! x\n--- 1 ----\n! y\n";
        assert!(matches!(read(context.as_bytes()), Err(Error::Context)));

        let header = |name| format!("diff --git a/{name} b/{name}\nindex 1..2 100644\n");
        let differ = |name| format!("{}Binary files a/{name} and b/{name} differ\n", header(name));
        let literal = "literal 1\nIcmb=Z004LZc>n+a\n\n";
        let encoded = |name| format!("{}GIT binary patch\n{literal}{literal}", header(name));
        for binary in [differ("b.c"), encoded("b.c")] {
            let error = read(format!("{GIT}{binary}").as_bytes()).unwrap_err();
            assert!(matches!(&error, Error::Binary(path) if path == "b.c"), "{error}");
        }
        for picture in [differ("logo.png"), encoded("logo.png")] {
            assert_eq!(lines(format!("{GIT}{picture}")), one("src/a.c", &[10, 11]));
        }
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
