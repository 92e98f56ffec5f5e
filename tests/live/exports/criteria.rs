//! The page of a recording with `--criteria`. `exact/criteria.rs` has the answers, worked by hand.

use std::path::Path;

use sampcov::recording::fixture::Fixture;
use sampcov::report::Format;
use serde_json::json;

use super::browser::Browser;
use super::{export, have};
use crate::support::{Build, Program, Sandbox};

fn record(sandbox: &Sandbox, source: impl AsRef<Path>, criteria: &str) -> Program {
    let program = Build::new(source).flags(&["-O0", "-w"]).finish();
    let options = ["--exact", "--criteria", criteria, "--export=html=out.html"];
    sandbox.run(&options, &[program.path.to_str().unwrap()]);
    program
}

#[test]
fn a_reader_gets_from_a_total_to_a_truth_table_loops_paths_and_pairs() {
    if !have(&["chromium"]) {
        return;
    }
    let sandbox = Sandbox::new();
    let program = record(&sandbox, "criteria.c", "all");
    let mut browser = Browser::start(&sandbox);
    browser.open(&sandbox.path("out.html"), "");
    assert_eq!((browser.texts(".gauge").len(), browser.texts(".asked dt").len()), (4, 14));
    let total = browser.text(".asked div:has([href='#files/mcdc']) .muted");
    browser.click(".asked a", "MC/DC");
    assert_eq!(browser.texts("th")[2], "MC/DC");
    assert_eq!(browser.text("tr:has(.file) td:nth-child(3)"), total);

    browser.click("a.file", "criteria.c");
    browser.click(".line code", "@value");
    assert_eq!(browser.text(".current .gap"), "gap");
    assert_eq!(browser.texts(".truth th"), ["seen", "a", "!b", "outcome"]);
    assert_eq!(
        browser.texts(".truth tbody tr"),
        ["●truetruetrue", "○truefalsefalse", "●false-false"]
    );
    assert_eq!(browser.text(".truth tfoot"), "matters●○");
    assert!(
        browser.text(".details").contains("!b was never shown to matter; try a true, !b false")
    );

    browser.click(".line code", "@sum");
    let found = browser.texts(".details li");
    for sentence in ["○this loop never ran zero times", "●this loop ran exactly twice"] {
        assert!(found.contains(&sentence.into()), "{found:?}");
    }
    let [total, result] = ["total", "result"].map(|marker| program.line(marker));
    browser.click(".line code", "@result");
    let pair = format!("○total as set on line {total} never reached line {result}");
    assert!(browser.texts(".details li").contains(&pair));

    browser.press(&["c"]);
    assert_eq!(browser.texts(".details strong, .findings > p"), ["sum", "Cyclomatic complexity 2"]);
    let headings = browser.texts(".details h3");
    for heading in ["Loops2 / 4", "Basis paths2 / 2", "Acyclic paths3 / 4", "Def-use pairs6 / 7"] {
        assert!(headings.contains(&heading.into()), "{headings:?}");
    }
    browser.click(".details li a", &total.to_string());
    assert!(browser.text(".current code").contains("@total"));
    browser.press(&["g"]);
    assert!(browser.text(".current code").contains("@sum"));

    browser.click(".line code", "|| d) && e");
    let of_five = browser.eval("location.hash");
    for width in [1280, 880, 640, 360] {
        browser.resize(width);
        browser.open(&sandbox.path("out.html"), of_five.as_str().unwrap());
        let room = browser.eval(
            "['.listing', '.findings'].map(it => document.querySelector(it)).map(it =>
                it.clientHeight > 120 && it.clientWidth > 300 && it.getBoundingClientRect().right <= innerWidth)",
        );
        assert_eq!(room, json!([true, true]), "at {width} px");
        assert_eq!(browser.texts(".truth tbody tr").len(), 13);
        assert_eq!(browser.text(".current .gap"), "gap");
    }
    browser.click(".context .name", "five");
    assert!(browser.text(".facts").contains("Cyclomatic complexity 6"));
    browser.resize(640);
    browser.press(&["5"]);
    browser.click("th button", "Complexity");
    assert_eq!(browser.texts("tbody td:not([hidden])")[..3], ["five", "● observed", "6"]);
    browser.assert_quiet();
}

#[test]
fn only_the_criteria_that_were_asked_for_appear() {
    if !have(&["chromium"]) {
        return;
    }
    let sandbox = Sandbox::new();
    let program = record(&sandbox, "criteria.c", "loops");
    let mut browser = Browser::start(&sandbox);
    browser.open(&sandbox.path("out.html"), "");
    assert_eq!(browser.texts(".asked dt"), ["Loops"]);
    browser.open(&sandbox.path("out.html"), &format!("#source/criteria.c:{}", program.line("sum")));
    assert_eq!(browser.texts(".details h3"), ["Loops"]);

    let plain = export(&sandbox, Fixture::demo(), Format::Html);
    for address in ["", "#files", "#functions", "#source/sum.c:3"] {
        browser.open(&plain, address);
        let text = browser.text("main");
        assert!(!["Criteria", "Complexity", "gap"].iter().any(|it| text.contains(it)), "{text}");
        assert!(browser.texts(".details, .asked").is_empty());
    }
    browser.assert_quiet();
}

#[test]
fn many_paths_are_cut_with_a_word_and_conditions_stay_text() {
    if !have(&["chromium"]) {
        return;
    }
    let sandbox = Sandbox::new();
    let tests = String::from_iter((1..=5).map(|n| format!("    if (count > {n}) sink = {n};\n")));
    let source = format!(
        "#include <string.h>\nint sink;\nint main(int count, char **words) {{\n{tests}    \
         if (count && !strcmp(*words, \"</script><img>\")) sink = 0;\n}}\n"
    );
    std::fs::write(sandbox.path("paths.c"), source).unwrap();
    record(&sandbox, sandbox.path("paths.c"), "conditions,paths");
    let mut browser = Browser::start(&sandbox);
    browser.open(&sandbox.path("out.html"), "#source/paths.c:9");
    assert!(browser.texts(".truth th")[2].contains("</script><img>"));
    assert!(browser.texts("img").is_empty());
    browser.press(&["c"]);
    let paths = browser.texts(".details section:has(> ul + p) > :not(ul), .details ul:has(+ p) li");
    assert_eq!(paths[0], "Acyclic paths1 / 96");
    assert!(paths[1..=30].iter().all(|path| path.starts_with("○a call never went")), "{paths:?}");
    assert!(paths[31].starts_with("And 66 more."), "{paths:?}");
    browser.assert_quiet();
}
