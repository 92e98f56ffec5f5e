//! Line rows and inline chains, checked against other readers and against the traps in DWARF.

use std::collections::BTreeSet;
use std::fs;

use object::{Object, ObjectSection};
use sampcov::arch::address::ElfAddress;
use sampcov::binary::Locator;
use sampcov::text::file_name;

use super::{debug_info, open, shell, statements};
use crate::support::{Build, Program, Sandbox};

fn builds() -> impl Iterator<Item = Program> {
    let builds = [
        Build::new("demo.c"),
        Build::new("demo.c").flags(&["-gdwarf-4", "-no-pie"]),
        Build::new("shapes.cpp").flags(&["-flto"]),
        Build::new("shapes.cpp").compiler("clang++").flags(&["-fuse-ld=lld"]),
        Build::new("quadratic.rs"),
    ];
    builds.into_iter().map(Build::finish)
}

#[test]
fn statements_are_those_that_llvm_lists() {
    for program in builds() {
        let script = format!("llvm-dwarfdump --debug-line '{}'", program.path.display());
        let binary = open(&program.path);
        let (mut expected, mut sequence) = (BTreeSet::new(), Vec::new());
        for row in shell(&Sandbox::new(), &script).lines().filter_map(|row| row.strip_prefix("0x"))
        {
            let fields: Vec<_> = row.split_whitespace().collect();
            let address = ElfAddress(u64::from_str_radix(fields[0], 16).unwrap());
            sequence.push((address, fields[1].parse::<u32>().unwrap(), row.contains("is_stmt")));
            if row.contains("end_sequence") {
                let is_kept = binary.is_code(&(sequence[0].0..address));
                let rows = sequence.drain(..).filter(|row| is_kept && row.0 < address);
                expected.extend(rows.filter(|row| row.1 != 0 && row.2).map(|row| (row.0, row.1)));
            }
        }
        let rows = debug_info(&program.path).rows();
        assert!(rows.rows.is_sorted_by_key(|row| row.address));
        assert_eq!(rows.files.iter().collect::<BTreeSet<_>>().len(), rows.files.len());
        let found = rows.rows.iter().filter(|row| row.statement).map(|row| (row.address, row.line));
        assert!(expected.len() > 50 && found.collect::<BTreeSet<_>>() == expected, "{script}");
    }
}

#[test]
fn inline_chains_are_those_that_llvm_finds() {
    for program in builds() {
        let debug = debug_info(&program.path);
        let addresses: BTreeSet<_> = statements(&debug, &program).iter().map(|row| row.0).collect();
        let list: Vec<_> = addresses.iter().map(ElfAddress::to_string).collect();
        let tool = "llvm-symbolizer --functions=none";
        let script = format!("{tool} -e '{}' {}", program.path.display(), list.join(" "));
        let output = shell(&Sandbox::new(), &script);
        let answers: Vec<_> = output.split_terminator("\n\n").collect();
        assert!(answers.len() > 10 && answers.len() == addresses.len());

        let mut locator = Locator::new(debug);
        for (address, answer) in addresses.into_iter().zip(answers) {
            // The two readers spell directories in different ways.
            let expected = answer.lines().map(|frame| frame.rsplit_once(':').unwrap().0);
            let expected =
                expected.map(|place| (!place.ends_with(":0")).then(|| file_name(place).to_owned()));
            let found = (locator.locate(address).into_iter()).map(|frame| {
                frame.source.map(|(file, line)| format!("{}:{line}", file_name(&file)))
            });
            assert_eq!(found.collect::<Vec<_>>(), expected.collect::<Vec<_>>(), "{address}");
        }
    }
}

#[test]
fn a_long_dropped_function_claims_no_real_code() {
    let sandbox = Sandbox::new();
    let unused = format!("void unused(void) {{\n{}}}\n", "    sink++;\n".repeat(2000));
    let source = format!("volatile int sink;\nint main(void) {{ return sink; }}\n{unused}");
    fs::write(sandbox.path("a.c"), source).unwrap();
    for compiler in ["gcc", "gcc -gdwarf-4", "clang -fuse-ld=lld", "gcc -fuse-ld=gold"] {
        shell(&sandbox, &format!("{compiler} -g -ffunction-sections -Wl,--gc-sections a.c"));
        let debug = debug_info(&sandbox.path("a.out"));
        let lines: BTreeSet<_> = debug.rows().rows.iter().map(|row| row.line).collect();
        assert_eq!(lines, [0, 2].into(), "{compiler}");

        let mut locator = Locator::new(debug.clone());
        for symbol in debug.symbols().all() {
            let (name, chain) = (debug.symbols().name(symbol), locator.locate(symbol.range.start));
            let line = chain[0].source.as_ref().map(|source| source.1);
            assert_eq!((&*chain[0].function, line), (name, (name == "main").then_some(2)));
            assert!(
                chain[0].declared.as_ref().is_none_or(|declared| declared.1 == 2),
                "{compiler}"
            );
        }
    }
}

#[test]
fn a_relative_build_directory_is_joined_once() {
    let sandbox = Sandbox::new();
    shell(&sandbox, "mkdir lib; echo 'int main(void) { return 0; }' > 'lib/a b.c'");
    for compiler in ["gcc -gdwarf-4", "gcc -gdwarf-5", "clang -gdwarf-4", "clang -gdwarf-5"] {
        for source in ["a b.c", "./a b.c", "../lib/a b.c", "$PWD/a b.c"] {
            let flags = r#"-ffile-prefix-map="$OLDPWD"=."#;
            shell(&sandbox, &format!(r#"cd lib; {compiler} {flags} "{source}""#));
            let debug = debug_info(&sandbox.path("lib/a.out"));
            let rows = debug.rows();
            assert_eq!(rows.files, ["lib/a b.c"], "{compiler} {source}");
            let main = Locator::new(debug).locate(rows.rows[0].address).remove(0);
            assert_eq!(main.source, Some(("lib/a b.c".into(), 1)));
            assert_eq!(main.declared, main.source);
        }
    }
}

#[test]
fn one_bad_unit_is_counted_and_the_rest_is_read() {
    let sandbox = Sandbox::new();
    let sources = "echo 'void f(void) {}' > bad.c; echo 'int main(void) { return 0; }' > good.c";
    shell(&sandbox, &format!("{sources}; gcc -g bad.c good.c"));
    let path = sandbox.path("a.out");
    let mut bytes = fs::read(&path).unwrap();
    let lines = open(&path).elf().section_by_name(".debug_line").unwrap().file_range().unwrap();
    let version = lines.0 as usize + 4;
    bytes[version] = 99;
    fs::write(&path, bytes).unwrap();

    let debug = debug_info(&path);
    let rows = debug.rows();
    assert_eq!(rows.files, [sandbox.path("good.c").to_str().unwrap()]);
    assert!(debug.notices()[0].problem.contains("1 of 2 compilation units"));
    assert!(Locator::new(debug).locate(rows.rows[0].address)[0].source.is_some());
}
