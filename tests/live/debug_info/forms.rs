//! Each way of shipping debug info gives the same answers as the plain binary.

use std::path::PathBuf;
use std::sync::Arc;

use sampcov::binary::{DebugInfo, DebugSearch};

use super::{debug_info, describe, open, shell};
use crate::support::{Build, Program, Sandbox};

/// Scripts that turn `bin/app` into one form. `--debug-dir` is `debug`.
pub const FORMS: [(&str, &str); 11] = [
    ("zlib", "objcopy --compress-debug-sections=zlib bin/app"),
    ("zlib, old style", "objcopy --compress-debug-sections=zlib-gnu bin/app"),
    ("zstd", "objcopy --compress-debug-sections=zstd bin/app"),
    ("no build id", "drop_id"),
    ("debug link", "detach bin/app.dbg; link bin/app.dbg"),
    ("debug link, no build id", "drop_id; detach bin/.debug/app.dbg; link bin/.debug/app.dbg"),
    ("debug link, mirrored", r#"detach "debug$PWD/bin/app.dbg"; link "debug$PWD/bin/app.dbg""#),
    ("build id", r#"detach "debug/$(id_path bin/app)" --compress-debug-sections"#),
    ("unstripped copy", "cp bin/app debug/; strip bin/app"),
    ("dwz", "cp bin/app twin; dwz -m bin/common -M common bin/app twin; test -f bin/common"),
    (
        "dwz, as distributions ship it",
        r#"cp bin/app twin; dwz -m common -M /usr/lib/debug/.dwz/absent bin/app twin
           install -D common "debug/$(id_path common)"; rm common; detach "debug/$(id_path bin/app)""#,
    ),
];

const FUNCTIONS: &str = r#"
    drop_id() { objcopy --remove-section .note.gnu.build-id bin/app; }
    detach() { mkdir -p "$(dirname "$1")"; objcopy --only-keep-debug $2 bin/app "$1"; strip bin/app; }
    link() { objcopy --add-gnu-debuglink="$1" bin/app; }
    id_path() { readelf -n "$1" | sed -n 's|.*Build ID: \(..\)\(.*\)|.build-id/\1/\2.debug|p'; }
"#;

/// A sandbox with the program as `bin/app`, after the script has run.
#[track_caller]
pub fn deploy(program: &Program, script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.install(&program.path, "bin/app");
    shell(&sandbox, &format!("{FUNCTIONS}mkdir debug; {script}"));
    sandbox
}

pub fn find_deployed(sandbox: &Sandbox) -> Arc<DebugInfo> {
    let search = DebugSearch::in_dirs(vec![sandbox.path("debug")]);
    Arc::new(DebugInfo::find(open(&sandbox.path("bin/app")), None, &search))
}

#[track_caller]
fn assert_same(debug: &Arc<DebugInfo>, plain: &Program, form: &str) {
    let expected = describe(&debug_info(&plain.path), plain);
    assert!(expected.len() > 10 && expected.iter().any(|fact| fact.ends_with("places")));
    let found = describe(debug, plain);
    let differences: Vec<_> = found.symmetric_difference(&expected).take(4).collect();
    assert!(differences.is_empty(), "{form}: {differences:#?}");
    assert_eq!(debug.notices(), [], "{form}");
}

fn check_forms(program: &Program) {
    for (form, script) in FORMS {
        assert_same(&find_deployed(&deploy(program, script)), program, form);
    }
}

#[test]
fn each_form_from_gcc() {
    check_forms(&Build::new("split.c").finish());
    check_forms(&Build::new("shapes.cpp").flags(&["-gdwarf-4"]).finish());
}

#[test]
fn each_form_from_clang() {
    // dwz cannot read clang's DWARF 5.
    check_forms(&Build::new("shapes.cpp").compiler("clang++").flags(&["-gdwarf-4"]).finish());
}

#[test]
fn each_form_from_rustc() {
    check_forms(&Build::new("quadratic.rs").finish());
}

#[test]
fn dwz_in_the_form_of_dwarf_5() {
    let program = Build::new("shapes.cpp").finish();
    let script = "cp bin/app twin; dwz -5 -m bin/common -M common bin/app twin; test -f bin/common";
    assert_same(&find_deployed(&deploy(&program, script)), &program, "dwz -5");
}

#[test]
fn split_dwarf_from_gcc_and_clang() {
    for (compiler, version, packer) in [
        ("g++", "-gdwarf-4", Some("dwp")),
        ("g++", "-gdwarf-5", None),
        ("clang++", "-gdwarf-4", Some("llvm-dwp")),
        ("clang++", "-gdwarf-5", Some("llvm-dwp")),
    ] {
        let form = format!("{compiler} {version}");
        let plain = Build::new("shapes.cpp").compiler(compiler).flags(&[version]).finish();
        let source = plain.source.display();
        let build =
            format!("{form} -O2 -gsplit-dwarf -c '{source}'; {compiler} shapes.o -o bin/app");
        let sandbox = deploy(&plain, &build);
        assert_same(&find_deployed(&sandbox), &plain, &form);

        shell(&sandbox, "mv shapes.dwo debug/");
        assert_same(&find_deployed(&sandbox), &plain, &format!("{form}, moved"));

        if let Some(packer) = packer {
            shell(&sandbox, &format!("{packer} -o bin/app.dwp debug/shapes.dwo; rm debug/*"));
            assert_same(&find_deployed(&sandbox), &plain, &format!("{form}, packed"));
        }
    }
}

#[test]
fn split_dwarf_from_rustc() {
    let plain = Build::new("quadratic.rs").finish();
    for flag in ["-Csplit-debuginfo=packed", "-Csplit-debuginfo=unpacked"] {
        let split = Build::new("quadratic.rs").flags(&[flag]).finish();
        assert_same(&debug_info(&split.path), &plain, flag);
    }
}

#[test]
fn a_split_file_of_another_build_is_not_used() {
    let plain = Build::new("demo.c").finish();
    let compile = format!("gcc -g -gsplit-dwarf -c '{}'", plain.source.display());
    let sandbox = deploy(&plain, &format!("{compile} -O2; gcc demo.o -o bin/app; {compile} -O1"));
    let debug = find_deployed(&sandbox);
    assert!(debug.inlined(&|_| true).is_empty());
    assert!(debug.notices()[0].problem.contains("demo.dwo"));
    assert_eq!(debug.rows().rows, debug_info(&plain.path).rows().rows);
}

#[test]
fn a_debug_file_of_another_build_is_not_used() {
    let (program, other) = (Build::new("demo.c").finish(), Build::new("split.c").finish());
    let other = other.path.display();
    for script in [
        format!("detach bin/app.dbg; link bin/app.dbg; cp '{other}' bin/app.dbg"),
        format!("drop_id; detach bin/app.dbg; link bin/app.dbg; cp '{other}' bin/app.dbg"),
        format!(r#"strip bin/app; install -D '{other}' "debug/$(id_path bin/app)""#),
    ] {
        let debug = find_deployed(&deploy(&program, &script));
        assert!(!debug.has_lines(), "{script}");
        assert!(debug.notices()[0].problem.contains("was not used"), "{script}");
    }
}

#[test]
fn a_link_to_a_pipe_is_not_opened() {
    let script = "detach bin/app.dbg; link bin/app.dbg; rm bin/app.dbg; mkfifo bin/app.dbg";
    assert!(!find_deployed(&deploy(&Build::new("demo.c").finish(), script)).has_lines());
}

#[test]
fn files_and_their_symlinks_are_followed_inside_the_targets_root() {
    let program = Build::new("split.c").finish();
    let script = r#"detach root/store/app.dbg; link="root/usr/lib/debug/$(id_path bin/app)"
                    mkdir -p "$(dirname "$link")"; ln -s /store/app.dbg "$link""#;
    let sandbox = deploy(&program, script);
    let find = |root: Option<PathBuf>| {
        DebugInfo::find(open(&sandbox.path("bin/app")), root.as_deref(), &DebugSearch::default())
    };
    assert!(!find(None).has_lines());
    assert_same(&Arc::new(find(Some(sandbox.path("root")))), &program, "in the target's root");
}
