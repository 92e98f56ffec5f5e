//! The HTML page and the SVG flame graph in a browser.

use std::fs;

use sampcov::recording::fixture::{Code, Fixture};
use sampcov::report::Format;

use super::browser::Browser;
use super::{export, have};
use crate::support::{Build, Sandbox};

/// The width of the function's first frame, as a share of the flame graph's.
fn frame_width(browser: &mut Browser, function: &str) -> f64 {
    let width = browser.eval(&format!(
        "[...document.querySelectorAll('.flame svg')].find(it => it.textContent.startsWith('{function} ('))
            .querySelector('rect').getBoundingClientRect().width
            / document.querySelector('.flame').width.baseVal.value"
    ));
    width.as_f64().unwrap()
}

fn zooms(browser: &mut Browser, function: &str) {
    let before = frame_width(browser, function);
    assert!(before > 0.05 && before < 0.95, "{before}");
    browser.click(".flame svg", &format!("{function} ("));
    assert!(frame_width(browser, function) > 0.99);
    browser.press(&["Escape"]);
    assert!((frame_width(browser, function) - before).abs() < 0.01);
    browser.press(&["Enter"]);
    assert!(frame_width(browser, function) > 0.99);
}

#[test]
fn a_reader_gets_from_the_summary_to_a_line_and_zooms_the_flame_graph() {
    if !have(&["chromium"]) {
        return;
    }
    let program = Build::new("demo.c").finish();
    let sandbox = Sandbox::new();
    let exports = ["-d", "2s", "--export=html=out.html", "--export=flamegraph=out.svg"];
    let report = sandbox.attach(&sandbox.spawn(&program, &[]), &exports);
    let mut browser = Browser::start(&sandbox);
    browser.open(&sandbox.path("out.html"), "");
    let lines = &report.json["totals"]["lines"];
    let covered = lines["observed"].as_u64().unwrap() + lines["inferred"].as_u64().unwrap();
    assert!(browser.text(".gauge").contains(&format!("{covered} / {}", lines["total"])));
    assert_eq!(browser.eval("document.querySelectorAll('.chart').length"), 1);

    browser.click("tbody a", "demo.c");
    assert!(browser.text(".current code").contains("checksum("));
    assert!(browser.text(".listing").contains("handle_restore"));
    browser.press(&["H"]);
    assert!(browser.text(".current .own").ends_with('%'));
    browser.press(&["n"]);
    assert_eq!(browser.text(".current .mark"), "○");

    // The address now names that line, for whoever is sent it.
    let (line, link) = (browser.text(".current .number"), browser.eval("location.hash"));
    browser.open(&sandbox.path("out.html"), link.as_str().unwrap());
    assert_eq!(browser.text(".current .number"), line);

    browser.press(&["2", "/", "k", "s", "u", "m"]);
    assert_eq!(browser.texts("tbody code"), ["checksum"]);
    browser.click("nav a", "Flame graph");
    zooms(&mut browser, "checksum");
    browser.open(&sandbox.path("out.svg"), "");
    zooms(&mut browser, "checksum");
    browser.assert_quiet();
}

#[test]
fn files_sort_and_a_huge_one_is_drawn_only_where_it_is_seen() {
    if !have(&["chromium"]) {
        return;
    }
    let sandbox = Sandbox::new();
    let [huge, gone] = ["huge.c", "gone.c"].map(|name| sandbox.path(name).display().to_string());
    fs::write(&huge, String::from_iter((1..=260_000).map(|n| format!("int line_{n};\r\n"))))
        .unwrap();
    let fixture = Fixture::new("/srv/app")
        .function("big", &huge, &Vec::from_iter((200_000..260_000).map(Code::Do)))
        .function("lost", &gone, &[Code::Do(7)])
        .samples("app", &[("big", 200_001)], 10);
    let mut browser = Browser::start(&sandbox);
    browser.open(&export(&sandbox, fixture, Format::Html), "#files");
    assert_eq!(browser.text("tbody a"), "gone.c");
    browser.click("th button", "Not seen");
    assert_eq!(browser.text("tbody a"), "huge.c");

    browser.click("tbody a", "huge.c");
    browser.press(&["/", "2", "5", "0", "0", "0", "0", "Enter"]);
    assert_eq!(browser.text(".current code"), "int line_250000;");
    let top = browser.eval("document.querySelector('.current').getBoundingClientRect().top");
    assert!((0.0..900.0).contains(&top.as_f64().unwrap()), "{top}");
    assert!(browser.eval("document.querySelectorAll('.line').length").as_u64().unwrap() < 3000);

    browser.press(&["Escape", "4", "/", "g", "o", "n", "e"]);
    assert_eq!(browser.eval("document.querySelectorAll('tbody a').length"), 1);
    browser.click("tbody a", "gone.c");
    assert!(browser.text(".warning").contains("--source-map"));
    assert_eq!(browser.text(".line.unseen .number"), "7");
    browser.assert_quiet();
}

#[test]
fn the_page_says_what_the_scope_is_and_which_outcome_is_missing() {
    if !have(&["chromium"]) {
        return;
    }
    let sandbox = Sandbox::new();
    let page = export(&sandbox, Fixture::demo(), Format::Html);
    let mut browser = Browser::start(&sandbox);
    browser.open(&page, "");
    assert!(browser.text(".scope").starts_with("Scope: demo, the main program."));
    browser.open(&page, "#source/sum.c:3");
    assert!(browser.text(".current").contains("not seen going to line 5"));
    browser.assert_quiet();
}
