use std::sync::Arc;

use super::*;
use crate::recording::fixture::Code::{Do, If};
use crate::recording::fixture::Fixture;
use crate::scope::Scope;

fn program(path: &str, sources: &str, first_line: u32) -> Fixture {
    let at = |line| first_line + line;
    let file = format!("{sources}/app.c");
    Fixture::new(path)
        .function("serve", &file, &[If(at(0)), Do(at(1)), Do(at(2))])
        .function("retry", &file, &[Do(at(10))])
        .function("flush", &file, &[Do(at(20))])
}

fn diff(old: Fixture, new: Fixture) -> Diff {
    let analyse = |fixture: Fixture| Analysis::new(Arc::new(fixture.build()), &Scope::default());
    Diff::new(&analyse(old), &analyse(new))
}

fn names(changes: &[FunctionChange]) -> Vec<(&str, bool)> {
    changes.iter().map(|change| (change.function.as_str(), change.in_both)).collect()
}

#[test]
fn a_change_needs_more_samples_than_the_other_recording_could_miss() {
    let build = || program("/srv/app", "/src", 1).samples("t", &[("serve", 1)], 1000);
    let new = |samples| build().samples("t", &[("retry", 11)], samples).ran("flush", 21);
    let often = diff(build(), new(20));
    assert_eq!(names(&often.changed.functions.newly), [("retry", true)]);
    assert_eq!(often.changed.files[0].lines, Some(Seen { newly: vec![11], no_longer: vec![] }));
    assert_eq!(often.changed.modules[0].blocks, Seen { newly: 1, no_longer: 0 });
    assert_eq!(names(&often.uncertain.functions.newly), [("flush", true)]);
    assert_eq!(names(&diff(new(20), build()).changed.functions.no_longer), [("retry", true)]);

    let short = program("/srv/app", "/src", 1).samples("t", &[("serve", 1)], 50);
    for unsure in [diff(build(), new(2)), diff(short, new(20))] {
        assert!(unsure.changed.functions.newly.is_empty() && unsure.changed.files.is_empty());
        assert_eq!(names(&unsure.uncertain.functions.newly), [("flush", true), ("retry", true)]);
    }
}

#[test]
fn one_build_compares_by_line_and_block() {
    let build = || program("/srv/app", "/src", 1);
    let diff =
        diff(build().ran("serve", 3).ran("flush", 21), build().ran("serve", 2).ran("retry", 11))
            .uncertain;
    assert_eq!(diff.files[0].lines, Some(Seen { newly: vec![2, 11], no_longer: vec![3, 21] }));
    assert_eq!(diff.modules[0].blocks, Seen { newly: 2, no_longer: 2 });
    assert_eq!(names(&diff.functions.newly), [("retry", true)]);
    assert_eq!(names(&diff.functions.no_longer), [("flush", true)]);
}

#[test]
fn a_function_that_one_recording_of_a_build_does_not_list_is_no_change() {
    let build = || program("/srv/app", "/src", 1);
    let listed = build().function("inlined", "/src/app.c", &[Do(90)]).ran("inlined", 90);
    let diff = diff(build(), listed);
    assert!(diff.changed.functions.newly.is_empty());
    assert_eq!(names(&diff.uncertain.functions.newly), [("inlined", true)]);
}

#[test]
fn two_builds_compare_by_function_and_file() {
    let old = program("/srv/v1", "/ci/1/src", 1).ran("serve", 1).ran("flush", 21);
    let new = program("/srv/v2", "/ci/2/src", 5).function("added", "/ci/2/src/app.c", &[Do(90)]);
    let diff = diff(old, new.ran("serve", 5).ran("retry", 15).ran("added", 90));
    assert_eq!(names(&diff.changed.functions.newly), [("added", false)]);
    let diff = diff.uncertain;
    assert_eq!(names(&diff.functions.newly), [("retry", true)]);
    assert_eq!(names(&diff.functions.no_longer), [("flush", true)]);
    let [file] = &diff.files[..] else { panic!("{:?}", diff.files) };
    assert_eq!(file.counts.map(|counts| counts.unwrap().covered()), Pair { old: 2, new: 3 });
    assert!(file.lines.is_none() && diff.modules.is_empty());
}

#[test]
fn a_move_counts_only_beyond_the_noise() {
    let split = |serve, flush| {
        let build = program("/srv/app", "/src", 1).samples("t", &[("serve", 1)], serve);
        build.samples("t", &[("flush", 21)], flush)
    };
    assert!(diff(split(60, 40), split(50, 50)).hotspots.is_empty());
    assert!(diff(split(0, 0), split(5000, 5000)).hotspots.is_empty());
    let moved = diff(split(6000, 4000), split(5000, 5000)).hotspots;
    let serve = moved.iter().find(|moved| moved.function == "serve").unwrap();
    assert_eq!((moved.len(), serve.share), (2, Pair { old: 0.6, new: 0.5 }));
}
