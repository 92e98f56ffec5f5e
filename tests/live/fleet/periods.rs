//! The files of a rotation.

use std::fs;

use sampcov::recording::Recording;

use super::{attach, interrupt};
use crate::support::{Build, SAMPCOV, Sandbox, wait_until};

#[test]
fn each_period_is_exported_and_only_this_runs_files_are_deleted() {
    let sandbox = Sandbox::new();
    let target = sandbox.spawn(&Build::new("split.c").finish(), &[]);
    let strangers = ["day.2.sampcov", "cpu.1.folded"];
    strangers.iter().for_each(|name| fs::write(sandbox.path(name), "kept").unwrap());
    let options = "--rotate 1s --keep 2 -o day.sampcov --export folded=cpu.folded";
    let sampcov =
        attach(&sandbox, sandbox.command(SAMPCOV), &format!("{} {options}", target.pid()));
    wait_until("a period is exported and the first is deleted", || {
        let export = fs::read_to_string(sandbox.path("cpu.4.folded"));
        export.is_ok_and(|stacks| stacks.contains("sixty")) && !sandbox.path("day.sampcov").exists()
    });
    interrupt(&sandbox, sampcov).success();

    let names = fs::read_dir(sandbox.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names = Vec::from_iter(names.map(|name| name.into_string().unwrap()));
    names.retain(|name| !strangers.contains(&name.as_str()));
    let recordings = Vec::from_iter(names.iter().filter(|name| name.ends_with(".sampcov")));
    let exports = names.iter().filter(|name| name.ends_with(".folded"));
    assert_eq!((recordings.len(), exports.count()), (2, 2), "{names:?}");
    assert!(sandbox.path("cpu.folded").exists());
    recordings.iter().for_each(|name| _ = Recording::open(&sandbox.path(name)).unwrap());
    assert_eq!(strangers.map(|name| sandbox.read(name)), ["kept"; 2]);
}
