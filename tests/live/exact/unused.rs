//! The list of unused code.

use serde_json::Value;

use crate::support::{Build, Report, Sandbox};

/// Each group as "reason: top, the functions below it".
fn groups(report: &Report) -> Vec<String> {
    let name = |index: &Value| {
        report.json["functions"][index.as_u64().unwrap() as usize]["name"].as_str().unwrap()
    };
    let describe = |group: &Value| {
        let functions = [&group["function"]].into_iter().chain(group["below"].as_array().unwrap());
        let names = Vec::from_iter(functions.map(name));
        format!("{}: {}", group["reason"].as_str().unwrap(), names.join(" "))
    };
    report.list("unused").map(describe).collect()
}

#[test]
fn an_exact_run_groups_what_did_not_run_and_sorts_it_by_size() {
    for flags in [&["-O0"][..], &["-O0", "-rdynamic"], &["-O0", "-no-pie", "-fno-pie"]] {
        let program = Build::new("leftovers.c").flags(flags).finish();
        let sandbox = Sandbox::new();
        let report = sandbox.run(&["--exact"], &[program.path.to_str().unwrap()]);
        let expected = [
            "unreferenced: orphan orphan_helper",
            "not_run: restore rebuild_index",
            "not_run: read_options parse_option",
            "not_run: on_hangup",
            "not_run: shared",
            "not_run: in_table",
        ];
        assert_eq!(groups(&report), expected, "{flags:?}");
        let list = sandbox.sampcov(&["report", "out.sampcov", "-f", "unused"]).success().stdout;
        assert!(list.contains("Nothing refers to it: 2 functions, 2 lines"), "{list}");
        assert!(list.contains("Did not run: 7 functions"), "{list}");
        assert_eq!(list.contains("(exported)"), flags.contains(&"-rdynamic"), "{list}");
    }
}

#[test]
fn after_an_attach_start_up_is_told_apart_from_its_callbacks() {
    let program = Build::new("leftovers.c").flags(&["-O0"]).finish();
    let sandbox = Sandbox::new();
    let mut target = sandbox.spawn_for(1, &program, &["an option"]);
    target.send_line(&"w".repeat(2000));
    let groups = groups(&sandbox.attach(&target, &[]));
    for expected in [
        "unreferenced: orphan orphan_helper",
        "not_seen: restore rebuild_index",
        "not_seen: on_hangup",
        "not_seen: in_table",
        "start_up: read_options parse_option",
    ] {
        assert!(groups.iter().any(|group| group == expected), "no {expected} in {groups:?}");
    }
}
