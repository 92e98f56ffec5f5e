use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use super::Review;
use crate::recording::fixture::Code::Do;
use crate::recording::fixture::Fixture;
use crate::recording::{Choice, Recording};
use crate::scope::Scope;
use crate::source::Sources;

const PATCHED: &str = "int a;\nf();\n\n// Why.\n";

/// A patch that makes line 2 of each of these files what `PATCHED` has there.
fn patch(paths: &[&str]) -> Choice {
    let diff =
        |path| format!("--- a/{path}\n+++ b/{path}\n@@ -1,3 +1,3 @@\n int a;\n-g();\n+f();\n \n");
    parse(&paths.iter().map(diff).collect::<String>())
}

fn parse(text: &str) -> Choice {
    let super::Patch { changed, fingerprints } = super::read(text.as_bytes()).unwrap();
    Choice { patch: Some(changed), fingerprints, ..Choice::default() }
}

/// A program with code on line 2 of each file. It starts in the first.
fn build(root: &str, files: &[&str]) -> Recording {
    let mut fixture = Fixture::new("/srv/app");
    for (index, file) in files.iter().enumerate() {
        let name = if index == 0 { "main" } else { file };
        fixture = fixture.function(name, &format!("{root}{file}"), &[Do(2)]);
    }
    fixture.build()
}

fn write(root: &Path, path: &str, text: &str) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), text).unwrap();
}

/// The files that are scored, and the objections.
fn judge(scope: &Scope, recording: &Recording) -> (Vec<String>, String) {
    let table = recording.modules[0].table.as_ref().unwrap();
    let selection = scope.apply(&recording.modules).remove(0).selection.unwrap_or_default();
    let Review { objections, .. } = scope.review(&recording.modules).unwrap();
    let files = selection.files.ones().map(|file| table.files[file].clone());
    (files.collect(), objections.into_iter().map(|it| it.problem).collect())
}

fn judged(choice: &Choice, recording: &Recording) -> (Vec<String>, String) {
    judge(&Scope::new(choice).unwrap(), recording)
}

#[test]
fn paths_resolve_under_any_prefix() {
    for root in ["/nowhere/app/", "", "example.org/app/", "../"] {
        let recording = build(root, &["src/main.c", "src/util.c", "vendor/z/src/util.c"]);
        let expected = (vec![format!("{root}src/util.c")], String::new());
        assert_eq!(judged(&patch(&["src/util.c"]), &recording), expected);
    }
}

#[test]
fn a_vendored_file_is_not_taken_for_one_at_the_top() {
    for root in ["/nowhere/app/", ""] {
        let recording = build(root, &["src/main.c", "vendor/z/util.c"]);
        let (files, objections) = judged(&patch(&["util.c"]), &recording);
        assert!(files.is_empty() && objections.ends_with("no code in app: util.c"), "{objections}");
        let (files, objections) = judged(&patch(&["src/main.c", "util.c"]), &recording);
        assert!(files.len() == 1 && objections.ends_with(": util.c"), "{objections}");
    }
    let tool = build("/nowhere/app/", &["tool/main.c", "lib/a.c"]);
    assert!(judged(&patch(&["main.c"]), &tool).1.contains("may not be"));
    let relative = build("", &["main.c", "util.c"]);
    assert!(judged(&patch(&["vendor/z/util.c"]), &relative).1.contains("may not be"));
}

#[test]
fn sources_at_hand_settle_the_root() {
    let directory = tempfile::tempdir().unwrap();
    let root = format!("{}/", directory.path().display());
    let recording = build(&root, &["main.c", "z/util.c"]);
    write(directory.path(), "z/util.c", PATCHED);
    assert_eq!(judged(&patch(&["util.c"]), &recording), (vec![root + "z/util.c"], String::new()));
    write(directory.path(), "util.c", PATCHED);
    assert!(judged(&patch(&["util.c"]), &recording).0.is_empty(), "that one is a mere copy");
}

#[test]
fn a_source_map_places_the_build_of_a_subdirectory() {
    let directory = tempfile::tempdir().unwrap();
    write(directory.path(), "services/api/main.c", &PATCHED.replace('\n', "\r\n"));
    let sources = Sources::new(vec![("/app".into(), directory.path().join("services/api"))]);
    let scope = Scope::new(&patch(&["services/api/main.c"])).unwrap().with_sources(sources);
    let expected = (vec!["/app/main.c".into()], String::new());
    assert_eq!(judge(&scope, &build("/app/", &["main.c"])), expected);
}

#[test]
fn a_source_file_without_code_is_named_unless_it_is_excluded() {
    let recording = build("/nowhere/", &["main.c"]);
    let mut choice = patch(&["main.c", "feature.c", "README.md"]);
    assert!(judged(&choice, &recording).1.ends_with("no code in app: feature.c"));
    choice.exclude.push("feature.c".into());
    assert_eq!(judged(&choice, &recording), (vec!["/nowhere/main.c".into()], String::new()));
}

#[test]
fn a_build_without_the_patch_is_noticed() {
    let directory = tempfile::tempdir().unwrap();
    let mut recording = build(&format!("{}/", directory.path().display()), &["main.c", "other.c"]);
    recording.modules[0].modified = 2000;
    let objections = |text, main_written, other_written| {
        for (name, second) in [("main.c", main_written), ("other.c", other_written)] {
            write(directory.path(), name, text);
            let time = UNIX_EPOCH + Duration::from_secs(second);
            File::open(directory.path().join(name)).unwrap().set_modified(time).unwrap();
        }
        judged(&patch(&["main.c"]), &recording).1
    };
    assert_eq!(objections(PATCHED, 1000, 1000), "");
    assert!(objections("int a;\ng();\n\n", 1000, 1000).starts_with("line 2 of"));
    assert!(objections(PATCHED, 3000, 1000).ends_with("was changed after app was built"));
    assert_eq!(objections(PATCHED, 3000, 3000), "", "a fresh checkout");

    let elsewhere = Fixture::new("/srv/app").function("main", "/nowhere/main.c", &[Do(2), Do(3)]);
    assert!(judged(&patch(&["main.c"]), &elsewhere.build()).1.contains("has blank"));
}

#[test]
fn a_patch_without_code_has_nothing_to_cover() {
    let directory = tempfile::tempdir().unwrap();
    write(directory.path(), "main.c", PATCHED);
    let recording = build(&format!("{}/", directory.path().display()), &["main.c"]);
    let why = |choice| {
        let scope = Scope::new(&choice).unwrap();
        scope.check(&recording.modules).unwrap();
        scope.review(&recording.modules).unwrap().nothing_to_cover
    };
    assert!(why(patch(&["README.md"])).unwrap().contains("no line of a source file"));
    let comment = parse("--- a/main.c\n+++ b/main.c\n@@ -2,0 +3,2 @@\n+\n+// Why.\n");
    assert!(why(comment).unwrap().contains("only comments"));
    assert_eq!(why(patch(&["main.c"])), None);
}

#[test]
fn a_new_commit_of_a_submodule_is_not_taken_for_no_change() {
    let bump = parse(
        "diff --git a/vendor/z b/vendor/z\nindex 1111111..2222222 160000\n--- a/vendor/z\n\
         +++ b/vendor/z\n@@ -1 +1 @@\n-Subproject commit 1111111\n+Subproject commit 2222222\n",
    );
    let recording = build("/nowhere/app/", &["src/main.c", "vendor/z/util.c"]);
    assert!(judged(&bump, &recording).1.contains("the submodule vendor/z/"));
    let excluded = Choice { exclude: vec!["vendor/z".into()], ..bump };
    assert_eq!(judged(&excluded, &recording).1, "");
}
