//! A function has one name, wherever that comes from.

use std::collections::BTreeSet;
use std::path::Path;

use object::{Object, ObjectSection};
use sampcov::arch::address::{ElfAddress, FileOffset};
use sampcov::binary::{Locator, demangle};

use super::forms::deploy;
use super::{debug_info, open, shell};
use crate::support::{Build, Sandbox};

#[test]
fn an_inlined_copy_has_the_name_of_the_functions_symbol() {
    for (compiler, level) in [("g++", "-g"), ("clang++", "-g"), ("clang++", "-gline-tables-only")] {
        let program = Build::new("names.cpp").compiler(compiler).flags(&[level]).finish();
        let debug = debug_info(&program.path);
        let name = "store::hash(unsigned long)";
        let symbols = debug.symbols();
        assert!(symbols.all().iter().any(|symbol| demangle(symbols.name(symbol)) == name));

        let copies = debug.inlined(&|found| found == name).remove(name).expect(compiler);
        let chain = Locator::new(debug).locate(copies[0].entry);
        let [.., hash, probe, main] = &chain[..] else { panic!("{chain:?}") };
        assert_eq!((&*hash.function, &*main.function), (name, "main"));
        let source = program.source.to_str().unwrap();
        assert_eq!(main.source, Some((source.into(), program.line("call"))));
        if level == "-g" {
            assert!(probe.function.starts_with("store::(anonymous namespace)::Table::probe"));
            assert_eq!(probe.declared, Some((source.into(), program.line("probe"))));
        }
    }
}

#[test]
fn of_several_aliases_the_public_one_is_used() {
    let binary = open(&Build::new("demo.c").flags(&["-static"]).finish().path);
    let symbols = binary.symbols();
    let names: BTreeSet<_> = symbols.all().iter().map(|symbol| symbols.name(symbol)).collect();
    for (known, alias) in [("malloc", "__libc_malloc"), ("puts", "_IO_puts"), ("write", "__write")]
    {
        assert!(names.contains(known) && !names.contains(alias), "{known}");
    }
}

#[test]
fn stubs_are_named_for_their_targets() {
    for flags in [&[][..], &["-fuse-ld=lld"], &["-fcf-protection", "-Wl,-z,ibtplt,-z,now"]] {
        let program = Build::new("demo.c").flags(flags).finish();
        let listing = shell(&Sandbox::new(), &format!("objdump -d '{}'", program.path.display()));
        let stubs =
            listing.lines().filter_map(|line| line.strip_suffix("@plt>:")?.split_once(" <"));
        let binary = open(&program.path);
        let checked = stubs.inspect(|(address, name)| {
            let inside = ElfAddress(u64::from_str_radix(address, 16).unwrap() + 4);
            assert_eq!(binary.locate(inside).function, format!("{name}@plt"), "{flags:?}");
        });
        assert!(checked.count() > 1);
    }
}

#[test]
fn a_stripped_function_is_named_for_its_start() {
    let program = Build::new("demo.c").finish();
    let plain = open(&program.path);
    let main = plain.symbols().all().iter().find(|symbol| plain.symbols().name(symbol) == "main");
    let main = main.unwrap().range.clone();
    for script in ["strip bin/app", "llvm-objcopy --strip-sections bin/app"] {
        let debug = debug_info(&deploy(&program, script).path("bin/app"));
        assert!(!debug.has_lines());
        for address in [main.start, main.end - 1] {
            let chain = Locator::new(debug.clone()).locate(address);
            assert_eq!(chain[0].function, format!("app+{}", main.start), "{script}");
        }
    }
}

#[test]
fn a_file_offset_leads_to_its_address_under_each_linker() {
    for flag in ["-fuse-ld=bfd", "-fuse-ld=lld", "-no-pie"] {
        let binary = open(&Build::new("demo.c").flags(&[flag]).finish().path);
        let elf = binary.elf();
        let text = elf.section_by_name(".text").unwrap();
        let address = ElfAddress(text.address());
        assert_eq!(binary.address_of(FileOffset(text.file_range().unwrap().0)), Some(address));
        assert!(binary.bytes_at(address).starts_with(text.data().unwrap()));
    }
}

#[test]
fn without_a_build_id_the_code_names_the_build() {
    let build = |level| Build::new("demo.c").flags(&["-Wl,--build-id=none", level]).finish();
    let id = |path: &Path| open(path).id().clone();
    let program = build("-O2");
    assert_eq!(id(&program.path), id(&deploy(&program, "strip bin/app").path("bin/app")));
    assert_ne!(id(&program.path), id(&build("-O1").path));
}
