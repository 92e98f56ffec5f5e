use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::recording::fixture::Code::Do;
use crate::recording::fixture::Fixture;

fn module(modified: u64) -> Module {
    let fixture = Fixture::new("/bin/app").function("f", "/build/src/short.c", &[Do(9)]);
    Module { modified, ..fixture.build().modules.remove(0) }
}

/// The pieces that are not plain, as `Class(text)`.
fn coloured(path: &str, text: &str) -> String {
    let listing = Listing::new(path, text);
    let pieces = (1..=listing.line_count()).flat_map(|number| listing.tokens(number));
    let pieces = pieces.filter(|(token, _)| *token != Token::Plain);
    pieces.map(|(token, text)| format!("{token:?}({text})")).collect::<Vec<_>>().join(" ")
}

#[test]
fn reads_a_moved_file_with_bom_crlf_and_latin_1() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("a b.c"), b"\xef\xbb\xbfint a;\r\n// caf\xe9\r\nint b;").unwrap();
    let sources = Sources::new(vec![
        ("/build".into(), "/nowhere".into()),
        ("/build/src".into(), dir.path().into()),
    ]);
    let Source::Found(listing) = sources.read("/build/src/a b.c", &module(u64::MAX)) else {
        panic!("the file should be found, and be older than the binary");
    };
    let lines: Vec<_> = (0..=4).map(|number| listing.line(number)).collect();
    assert_eq!(lines, ["", "int a;", "// caf\u{fffd}", "int b;", ""]);
    assert!(matches!(sources.read("/build/src/a b.c", &module(1000)), Source::Changed(_)));
    fs::write(dir.path().join("short.c"), "int a;").unwrap();
    assert!(matches!(sources.read("/build/src/short.c", &module(u64::MAX)), Source::Changed(_)));
    assert_eq!(sources.resolve("/builder/a.c"), Path::new("/builder/a.c"));
}

#[test]
fn refuses_what_is_missing_special_or_huge() {
    let dir = tempfile::tempdir().unwrap();
    nix::unistd::mkfifo(&dir.path().join("pipe.c"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    std::fs::File::create(dir.path().join("huge.c")).unwrap().set_len(SIZE_LIMIT + 1).unwrap();
    let sources = Sources::new(vec![("/src".into(), dir.path().into())]);
    let read = |path| sources.read(path, &module(0));
    assert!(matches!(read("/src/gone.c"), Source::Missing(Error::NotFound(_))));
    assert!(matches!(read("/src/pipe.c"), Source::Missing(Error::NotRegular(_))));
    assert!(matches!(read("/src/huge.c"), Source::Missing(Error::TooLarge(_))));
}

#[test]
fn colours_c_and_cpp() {
    assert_eq!(
        coloured("a.cc", "# if 1'000\nsize_t f('\"'); /* a\n\nb */ return R\"x(\")x\" + \"\\\"\";"),
        "Macro(# if) Number(1'000) Type(size_t) String('\"') Comment(/* a) Comment(b */) \
         Keyword(return) String(R\"x(\")x\") String(\"\\\"\")"
    );
}

#[test]
fn colours_rust() {
    assert_eq!(
        coloured("a.rs", "fn f<'a>(x: &'a Vec<u8>) { /* /* */ */ dbg!(0..1.5, r#\"\"\"#, 'é') }"),
        "Keyword(fn) Type(Vec) Type(u8) Comment(/* /* */ */) Macro(dbg!) Number(0) Number(1.5) \
         String(r#\"\"\"#) String('é')"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn tokens_spell_out_each_line(text in r##"[/*"'\\#rR()!1.é \r\n]{0,40}"##, rust: bool) {
        let listing = Listing::new(if rust { "a.rs" } else { "a.c" }, &text);
        for (number, line) in (1..).zip(text.lines()) {
            let spelled: String = listing.tokens(number).map(|(_, piece)| piece).collect();
            prop_assert_eq!(spelled, line);
        }
    }
}
