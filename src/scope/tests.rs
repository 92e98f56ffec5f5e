use super::*;
use crate::recording::Recording;
use crate::recording::fixture::Code::{Do, If};
use crate::recording::fixture::Fixture;

fn service() -> Recording {
    Fixture::new("/usr/bin/dash")
        .function("evaltree", "", &[Do(0)])
        .program("/home/u/app/server")
        .function("_start", "", &[Do(0)])
        .function("main", "/home/u/app/src/main.c", &[Do(1), If(2), Do(0), Do(4)])
        .function("net::send(int) const", "/home/u/app/src/net/io.cc", &[Do(7), Do(8)])
        .function("inflate", "/home/u/app/vendor/z/src/main.c", &[Do(2)])
        .function("std::sort", "/usr/include/c++/12/algo.h", &[Do(90)])
        .library("/usr/lib/libc.so.6")
        .function("memcpy", "", &[Do(0)])
        .build()
}

fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|&item| item.into()).collect()
}

/// The names of the functions in scope.
fn functions(recording: &Recording, choice: Choice) -> Vec<&str> {
    let applied = Scope::new(&choice).unwrap().apply(&recording.modules);
    let selections = applied.into_iter().map(|module| module.selection);
    let mut names = Vec::new();
    for (module, selection) in recording.modules.iter().zip(selections) {
        let functions = &module.table.as_ref().unwrap().functions;
        let ids = selection.iter().flat_map(|selection| selection.functions.ones());
        names.extend(ids.map(|id| functions[id].name.as_str()));
    }
    names
}

fn include(patterns: &[&str]) -> Choice {
    Choice { include: strings(patterns), ..Choice::default() }
}

fn patch(path: &str, lines: &[u32]) -> Choice {
    Choice { patch: Some(vec![(path.into(), lines.into())]), ..Choice::default() }
}

/// The modules that need a table under the default scope.
fn wanted(recording: &Recording) -> Vec<bool> {
    Scope::default().apply(&recording.modules).iter().map(|module| module.wanted).collect()
}

#[test]
fn the_default_is_the_users_own_code() {
    let recording = service();
    let own = ["main", "net::send(int) const", "inflate"];
    assert_eq!(functions(&recording, Choice::default()), own);
    assert_eq!(wanted(&recording), [false, true, false]);
    let selection = Scope::default().apply(&recording.modules).remove(1).selection.unwrap();
    assert_eq!((selection.blocks.count_ones(..), selection.lines.count_ones(..)), (7, 6));
}

#[test]
fn with_nothing_of_the_users_it_is_the_main_executable() {
    let python = Fixture::new("/usr/bin/dash").function("evaltree", "", &[Do(0)]);
    let python = python.program("/usr/bin/python3").function("eval", "", &[Do(0)]).build();
    assert_eq!(functions(&python, Choice::default()), ["eval"]);
    assert_eq!(wanted(&python), [false, true]);

    let build = Fixture::new("/home/u/.cargo/bin/cargo")
        .program("/home/u/.rustup/toolchains/stable/bin/rustc")
        .program("/usr/bin/x86_64-linux-gnu-gcc-12");
    assert_eq!(wanted(&build.build()), [false, true, false]);

    let installed = Fixture::new("/home/u/.cargo/bin/rg").function("_start", "", &[Do(0)]);
    let installed = installed.function("main", "/home/u/.cargo/registry/src/rg/main.rs", &[Do(1)]);
    assert_eq!(functions(&installed.build(), Choice::default()), ["main"]);
}

fn description(recording: &Recording) -> String {
    let scope = Scope::default();
    scope.describe(&recording.modules, &scope.apply(&recording.modules))
}

#[test]
fn the_main_program_counts_whatever_few_lines_it_has() {
    let server = Fixture::new("/opt/db/bin/server")
        .function("main", "", &[Do(0), Do(0)])
        .function("__popcountdi2", "/build/gcc/libgcc/libgcc2.c", &[Do(7)])
        .library("/opt/db/lib/libssl.so.3")
        .function("encrypt", "", &[Do(0)])
        .library("/opt/db/lib/plugin.so")
        .function("hook", "", &[Do(0)])
        .library("/usr/lib/libc.so.6")
        .build();
    assert_eq!(functions(&server, Choice::default()), ["main", "hook"]);
    assert_eq!(
        description(&server),
        "Scope: server, plugin.so, as the main program and libraries that are not the system's. \
         Left out: 1 system module (--module); libssl.so.3, with no lines of your own (--module); \
         1 source file of toolchains and packages (--include). It has no source lines, so blocks \
         are the measure."
    );

    let packaged = Fixture::new("/usr/sbin/nginx").function("main", "", &[Do(0)]);
    let packaged = packaged.library("/opt/mine.so").function("hook", "/src/mine.c", &[Do(1)]);
    assert_eq!(functions(&packaged.build(), Choice::default()), ["main", "hook"]);
}

#[test]
fn a_library_that_was_linked_in_without_lines_is_left_out() {
    let program = Fixture::new("/srv/app").function("main", "/src/main.c", &[Do(1)]);
    let program = program.function("printf", "", &[Do(0); 9]);
    let program = program.function("_start_c", "crt/crt1.c", &[Do(1)]);
    let program = program.function("_init", "/build/musl-1.2.3/crt/x86_64/crti.s", &[Do(1)]);
    assert_eq!(functions(&program.build(), Choice::default()), ["main"]);
}

#[test]
fn the_library_of_go_is_not_the_users_wherever_it_was() {
    for (library, cache) in [("", ""), ("/home/u/sdk/go1.22/src/", "/home/u/go/pkg/mod/")] {
        let program = Fixture::new("/srv/app")
            .function("main.main", "app/main.go", &[Do(1)])
            .function("runtime.main", &format!("{library}runtime/proc.go"), &[Do(1)])
            .function("http.Serve", &format!("{library}net/http/server.go"), &[Do(1)])
            .function("log.Print", &format!("{cache}example.org/log@v1.2.0/log.go"), &[Do(1)])
            .function("wrapper", "<autogenerated>", &[Do(1)])
            .function("net.Dial", "app/net/dial.go", &[Do(1)]);
        assert_eq!(functions(&program.build(), Choice::default()), ["main.main", "net.Dial"]);
    }
}

#[test]
fn a_chroot_has_system_libraries_of_its_own() {
    let jailed = Fixture::new("/srv/jail/opt/app")
        .library("/srv/jail/opt/libmine.so")
        .library("/srv/jail/usr/lib/x86_64-linux-gnu/libc.so.6")
        .library("/srv/jail/lib/x86_64-linux-gnu/libz.so.1");
    assert_eq!(wanted(&jailed.build()), [true, true, false, false]);
}

#[test]
fn include_reaches_a_toolchain_only_if_it_is_meant_to() {
    let program = Fixture::new("/srv/app").function("app::main", "/app/src/main.rs", &[Do(1)]);
    let program = program.function("swap", "/rustc/1f2e/library/core/src/mem.rs", &[Do(1)]).build();
    assert_eq!(functions(&program, include(&["src"])), ["app::main"]);
    assert_eq!(functions(&program, include(&["src", "library/core"])), ["app::main", "swap"]);

    let bare = Fixture::new("/srv/app").function("app::main", "", &[Do(0)]);
    let bare = bare.function("swap", "/rustc/1f2e/library/core/src/mem.rs", &[Do(1)]).build();
    let checked = Scope::new(&include(&["src"])).unwrap().check(&bare.modules);
    assert!(matches!(checked, Err(Error::NoLines { .. })));
}

#[test]
fn globs_choose_modules_and_files() {
    let recording = service();
    assert_eq!(functions(&recording, include(&["*"])).len(), 5);
    assert_eq!(functions(&recording, include(&["src/net"])), ["net::send(int) const"]);
    assert_eq!(functions(&recording, include(&["/usr/*.h"])), ["std::sort"]);
    let excluded = Choice { exclude: strings(&["vendor/*", "*.cc"]), ..Choice::default() };
    assert_eq!(functions(&recording, excluded), ["main"]);
    let libc = Choice { modules: strings(&["libc.so*"]), ..Choice::default() };
    assert_eq!(functions(&recording, libc), ["memcpy"]);
}

#[test]
fn a_function_is_named_as_people_write_it() {
    let matches = |pattern: &str, name: &str| {
        let choice = Choice { functions: strings(&[pattern]), ..Choice::default() };
        Scope::new(&choice).unwrap().wants_function(name)
    };
    for (pattern, name) in [
        ("net::send", "net::send(int (*)(char)) const &"),
        ("net::send(int)", "net::send(int)"),
        ("send", "net::send(int) [clone .isra.0]"),
        ("pack", "std::pair<int, int> pack<int>(int)"),
        ("name", "name[abi:cxx11]()"),
        ("Row::operator[]", "Row::operator[](int)"),
        ("main::{{closure}}", "app::main::{{closure}}"),
        ("parse", "parse.constprop.0"),
        ("http_*", "http_get"),
    ] {
        assert!(matches(pattern, name), "{pattern} should match {name}");
    }
    assert!(!matches("send", "resend(int)"));
    assert!(!matches("net", "net::send(int)"));
}

#[test]
fn a_function_brings_the_places_where_it_was_inlined() {
    let mut recording = service();
    let block = recording.modules[1].table.as_ref().unwrap().blocks[2];
    recording.modules[1].inlined.insert("clamp".into(), vec![block.start + 1..block.end()]);
    let choice = Choice { functions: strings(&["clamp"]), ..Choice::default() };
    let selection =
        Scope::new(&choice).unwrap().apply(&recording.modules).remove(1).selection.unwrap();
    assert_eq!(Vec::from_iter(selection.blocks.ones()), [2]);
}

#[test]
fn a_patch_narrows_to_its_lines_in_the_nearest_file() {
    let recording = service();
    assert_eq!(functions(&recording, patch("src/main.c", &[2, 3])), ["main"]);
    assert_eq!(functions(&recording, patch("vendor/z/src/main.c", &[2])), ["inflate"]);
    let scope = Scope::new(&patch("src/main.c", &[2, 3])).unwrap();
    let selection = scope.apply(&recording.modules).remove(1).selection.unwrap();
    assert_eq!((selection.blocks.count_ones(..), selection.lines.count_ones(..)), (1, 1));
}

#[test]
fn an_empty_scope_says_why() {
    let check = |choice| Scope::new(&choice)?.check(&service().modules);
    let modules = |name| Choice { modules: strings(&[name]), ..Choice::default() };
    assert!(check(include(&["*.cc"])).is_ok());
    assert!(matches!(check(include(&["[a"])), Err(Error::Glob { .. })));
    assert!(matches!(check(include(&["*.rs"])), Err(Error::NoFile { .. })));
    assert!(matches!(check(modules("nginx")), Err(Error::NoModule { .. })));
    let no_lines = Choice { include: strings(&["*.c"]), ..modules("libc*") };
    assert!(matches!(check(no_lines), Err(Error::NoLines { .. })));
    let unknown = Choice { functions: strings(&["absent"]), ..Choice::default() };
    assert!(matches!(check(unknown), Err(Error::NoFunction { .. })));
    assert!(matches!(check(patch("algo.h", &[90])), Err(Error::PatchDisagrees { .. })));
    assert!(matches!(check(patch("ain.c", &[1])), Err(Error::PatchDisagrees { .. })));
    assert!(matches!(check(patch("src/main.c", &[3])), Err(Error::PatchWithoutCode { .. })));
}
