//! Names and paths that would be markup, formulas or separators stay text in every format.

use std::fs;

use sampcov::recording::fixture::Code::{Do, If};
use sampcov::recording::fixture::Fixture;
use sampcov::report::Format;
use serde_json::{Value, json};

use super::browser::Browser;
use super::{export, have};
use crate::support::{Lcov, Outcome, Sandbox};

const NAME: &str = "=f(\"a\", 'b');<script>alert(1)<\\script><img src=x>]]>|[u8; 4]\nDA:9,1\x1b[2J";
/// What is left of it wherever a control character would do harm.
const SHOWN: &str =
    "=f(\"a\", 'b');<script>alert(1)<\\script><img src=x>]]>|[u8; 4]\u{fffd}DA:9,1\u{fffd}[2J";
const CODE: &str = "</script><script>alert(2)</script><!--";

/// The name is that of a program, a thread, a function and its source file.
fn fixture(sandbox: &Sandbox) -> Fixture {
    let file = sandbox.path(NAME).display().to_string();
    fs::write(&file, format!("{CODE}\n").repeat(4)).unwrap();
    Fixture::new(&format!("/srv/{NAME}"))
        .function(NAME, &file, &[Do(1), If(2), Do(3), Do(4)])
        .samples(NAME, &[(NAME, 3)], 70)
        .samples("other", &[(NAME, 3)], 30)
}

fn text(sandbox: &Sandbox, format: Format) -> String {
    let bytes = fs::read(export(sandbox, fixture(sandbox), format)).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

#[test]
fn in_formats_of_lines_and_fields() {
    let sandbox = Sandbox::new();
    let json: Value = serde_json::from_str(&text(&sandbox, Format::Json)).unwrap();
    assert_eq!([&json["hotspots"][0]["function"], &json["threads"][0]["name"]], [NAME; 2]);

    let lcov = Lcov::parse(&text(&sandbox, Format::Lcov)).0;
    let file = &lcov[&sandbox.path(SHOWN)];
    assert_eq!((lcov.len(), file.lines.len()), (1, 4));
    assert_eq!(Vec::from_iter(file.functions.keys()), [&SHOWN.replace(',', ";")]);

    assert_eq!(text(&sandbox, Format::Folded), format!("{} 100\n", SHOWN.replace(';', ":")));

    let csv = text(&sandbox, Format::Csv);
    let rows: Vec<_> =
        csv::Reader::from_reader(csv.as_bytes()).records().map(Result::unwrap).collect();
    assert_eq!((rows.len(), &rows[0][0], &rows[0][6]), (1, &*format!("'{SHOWN}"), "100"));

    let drcov = text(&sandbox, Format::Drcov);
    let rows: Vec<_> = drcov.lines().skip(4).collect();
    assert!(rows[0].split(", ").count() == 5 && rows[1].starts_with("BB Table"), "{rows:?}");

    let summary = text(&sandbox, Format::Text);
    assert!(summary.contains(SHOWN) && !summary.contains('\x1b') && !summary.contains("\nDA:"));

    let markdown = text(&sandbox, Format::Markdown);
    assert!(markdown.contains("&lt;script&gt;") && !markdown.contains(['<', '\x1b']));
    for table in markdown.split("\n\n").filter(|block| block.starts_with('|')) {
        let cells: Vec<_> =
            table.lines().map(|row| row.replace("\\|", "").split('|').count()).collect();
        assert!(cells.len() > 2 && cells.iter().all(|&count| count == cells[0]), "{table}");
    }
}

#[test]
fn in_pprof() {
    if !have(&["go"]) {
        return;
    }
    let sandbox = Sandbox::new();
    let profile = export(&sandbox, fixture(&sandbox), Format::Pprof);
    let raw = Outcome::of(sandbox.command("go").args(["tool", "pprof", "-raw"]).arg(profile));
    let raw = raw.success().stdout;
    assert!(
        raw.contains(&format!("thread:[{SHOWN}]")) && raw.contains(&format!("M=1 {SHOWN}")),
        "{raw}"
    );
}

#[test]
fn in_html_svg_and_xml() {
    if !have(&["chromium"]) {
        return;
    }
    let sandbox = Sandbox::new();
    let mut browser = Browser::start(&sandbox);
    browser.open(&export(&sandbox, fixture(&sandbox), Format::Html), "");
    assert_eq!(browser.text("h1"), format!("{SHOWN} (pid 4242)"));
    for view in ["1", "2", "3", "5", "4"] {
        browser.press(&[view]);
        assert!(browser.text("main").contains("<script>alert(1)"), "view {view}");
        assert_eq!(browser.eval("document.querySelectorAll('img, main script').length"), 0);
    }
    browser.click("tbody a", "script");
    assert_eq!(browser.text(".line.observed code"), CODE);
    browser.click(".listing .observed code", "script");
    browser.click(".context .name", "script");
    assert!(browser.text("main h2").contains("<script>alert(1)"));
    browser.click("a.button", "Flame graph");
    assert!(browser.text(".status").starts_with("Match 1 of 1"));
    assert_eq!(browser.eval("document.querySelectorAll('img, main script').length"), 0);

    // A share can hold markup too.
    let tiny = fixture(&sandbox).samples("other", &[(NAME, 1)], 9_900).samples(
        "other",
        &[(NAME, 3), (NAME, 3)],
        1,
    );
    browser.open(&export(&sandbox, tiny, Format::Flamegraph), "");
    assert_eq!(browser.text(".flame svg:last-of-type title"), format!("{SHOWN} (<0.1%, 1 sample)"));
    assert_eq!(browser.eval("document.querySelectorAll('script, img, parsererror').length"), 1);

    let names = browser.eval(&format!(
        "{{ const xml = new DOMParser().parseFromString({}, 'text/xml');
            [...xml.querySelectorAll('class, method, parsererror')].map(it => it.getAttribute('name')) }}",
        json!(text(&sandbox, Format::Cobertura)),
    ));
    assert_eq!(names, json!([SHOWN, SHOWN]));
    browser.assert_quiet();
}
