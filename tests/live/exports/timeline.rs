//! The page's timeline: selecting a stretch, and what the views then show.

use std::sync::Arc;
use std::time::Duration;

use sampcov::analysis::Analysis;
use sampcov::analysis::profile::{Focus, Period};
use sampcov::recording::fixture::Code::Do;
use sampcov::recording::fixture::Fixture;
use sampcov::recording::{Recording, Weight};
use sampcov::report::Format;
use sampcov::scope::Scope;
use serde_json::{Value, json};

use super::browser::Browser;
use super::{export, export_analysis, have};
use crate::support::{Build, Sandbox};

/// The period that is marked, after a check that the address has the same.
#[track_caller]
fn selected(browser: &mut Browser) -> Option<String> {
    let marked = browser.eval("document.querySelector('.band:not([hidden])')?.dataset.period");
    let marked = marked.as_str().map(String::from);
    let query = marked.as_ref().map(|it| format!("?from={}", it.replace(" s to ", "&to=")));
    assert_eq!(browser.eval("location.search"), query.unwrap_or_default().trim_end_matches(" s"));
    marked
}

#[test]
fn a_spike_is_one_click_away_and_narrows_every_view() {
    if !have(&["chromium"]) {
        return;
    }
    let sandbox = Sandbox::new();
    let page = export(&sandbox, Fixture::spike(), Format::Html);
    let mut browser = Browser::start(&sandbox);
    browser.open(&page, "");
    assert_eq!(browser.texts("tbody .name"), ["serve", "compact"]);
    browser.click("button", "Spike at 12 s to 13 s: compact");
    assert_eq!(browser.texts("tbody .name"), ["compact", "serve"]);
    assert!(browser.text(".words").contains("of 12 s to 13 s only: 1,000 samples"));

    browser.click("nav a", "Hotspots");
    assert_eq!(browser.texts("tbody .meter"), ["80.0%", "20.0%"]);
    browser.click("tbody .name", "compact");
    assert_eq!(browser.texts(".halves .meter"), ["80.0%"]);
    browser.click("a.button", "Flame graph");
    assert_eq!(browser.text(".status"), "Match 1 of 1: compact (80.0%, 800 samples)");
    browser.click("a.button", "Hottest line");
    assert_eq!(browser.texts(".current .own, .current .number"), ["80.0%", "5"]);

    // The address has the period and the place, and Back undoes a selection.
    let address = browser.eval("location.search + location.hash");
    browser.open(&page, address.as_str().unwrap());
    assert_eq!(selected(&mut browser).unwrap(), "12 s to 13 s");
    browser.click("button", "Show all time");
    assert_eq!(browser.texts(".current .own, .current .number"), ["4.0%", "5"]);
    assert_eq!(selected(&mut browser), None);
    browser.back();
    assert_eq!(browser.texts(".current .own, .current .number"), ["80.0%", "5"]);

    // A view that was drawn for one period is right for the next, and keeps its settings.
    browser.press(&["2"]);
    browser.click("button", "line");
    browser.search("store.c:5");
    browser.press(&["Enter", "a"]);
    assert_eq!(browser.texts("tbody .meter"), ["4.0%"]);
    browser.press(&["5"]);
    assert_eq!(browser.eval("document.querySelector('.plot').checkVisibility()"), false);
    browser.press(&["s"]);
    assert_eq!(browser.eval("document.querySelector('.words').checkVisibility()"), true);
    assert!(browser.texts("tbody td").contains(&"80.0%".into()));
    browser.assert_quiet();
}

#[test]
fn a_stretch_is_selected_by_pointer_keys_or_address_at_any_width() {
    if !have(&["chromium"]) {
        return;
    }
    let sandbox = Sandbox::new();
    let page = export(&sandbox, Fixture::spike(), Format::Html);
    let mut browser = Browser::start(&sandbox);
    for width in [1280, 640, 360] {
        browser.open(&page, "#hotspots");
        browser.resize(width);
        // Each of the 80 bins is 1.25% wide.
        browser.drag(".plot", 0.695, 0.505);
        assert_eq!(selected(&mut browser).unwrap(), "10 s to 14 s");
        assert_eq!(browser.texts("tbody .meter"), ["80.0%", "20.0%"]);
        browser.drag(".plot", 0.27, 0.27);
        assert_eq!(selected(&mut browser).unwrap(), "5 s to 6 s");
        assert_eq!(browser.texts("tbody .name"), ["serve"]);
        let fits = "[...document.querySelectorAll('#timeline *')].filter(it => it.checkVisibility())
            .every(it => it.getBoundingClientRect().right <= innerWidth && it.getBoundingClientRect().left >= 0)";
        assert_eq!(browser.eval(fits), true, "at {width} px");
    }

    // The flame graph has a use for the arrows too.
    browser.open(&page, "#flame");
    browser.press(&["p", "ArrowRight", "ArrowRight", "Shift+ArrowRight", "ArrowRight"]);
    assert_eq!(selected(&mut browser).unwrap(), "2.25 s to 3.5 s");
    assert_eq!(browser.text(".flame title"), "all (100.0%, 1,250 samples)");
    browser.press(&["Escape", "ArrowLeft", "ArrowRight"]);
    assert_eq!(selected(&mut browser).unwrap(), "19 s to 20 s");

    browser.open(&page, "?from=12.1&to=12.9#hotspots");
    assert!(browser.text(".words").contains("12 s to 13 s"));
    for query in ["?from=30", "?from=5&to=4", "?to=soon"] {
        browser.open(&page, &format!("{query}#hotspots"));
        assert!(browser.text(".warning").contains("no period within 0 s to 20 s"), "{query}");
        assert_eq!(browser.texts("tbody .meter"), ["96.0%", "4.0%"]);
    }
    browser.open(&export(&sandbox, Fixture::demo(), Format::Html), "?from=1");
    assert!(browser.text(".warning").contains("no timeline"));
    browser.assert_quiet();
}

/// Every figure of the profile that is shown, by a label that does not depend on any numbering.
const FIGURES: &str = "{
    const { functions } = functionData(), figures = {}, path = [];
    const add = (label, value) => figures[label] = (figures[label] ?? 0) + value;
    for (const kind of ['function', 'line', 'block']) for (const spot of profile.hotspots(kind)) {
        const label = spot.address ?? (kind == 'line' && spot.line ? placeText(spot) : spot.name);
        for (const field of ['self', 'total', 'self_samples']) add(`${kind} ${label} ${field}`, spot[field]);
    }
    for (const [from, to, share] of profile.calls()) add(`call ${functions[from].name} ${functions[to].name}`, share);
    for (const [id, depth, , width] of profile.frames()) {
        path.splice(depth, Infinity, functions[id]?.name);
        add(`frame ${path}`, width);
    }
    for (const own of functions.filter(it => it.total)) add(`time ${own.name}`, own.self + own.total);
    for (const file of report.files.filter(it => it.totals)) {
        add(`file ${file.path}`, profile.timeIn(file));
        for (const [line, , total] of profile.heat(new Listing(file))) add(`heat ${file.path}:${line}`, total);
    }
    figures
}";

/// The page's own sums for 0.5 s to 1.5 s are those of a page that was written for that period.
fn assert_sums_agree(sandbox: &Sandbox, browser: &mut Browser, recording: Recording) {
    let recording = Arc::new(recording);
    let period = Period { from: Duration::from_millis(500), to: Duration::from_millis(1500) };
    let [expected, found] =
        [(Some(period), ""), (None, "?from=0.5&to=1.5")].map(|(period, query)| {
            let focus = Focus { period, ..Focus::default() };
            let analysis = Analysis::focused(recording.clone(), &Scope::default(), focus);
            browser.open(&export_analysis(sandbox, &analysis, Format::Html), query);
            browser.eval(FIGURES).as_object().unwrap().clone()
        });
    assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(expected.keys()));
    for ((label, found), expected) in found.iter().zip(expected.values()) {
        // The page has each stack's time to a microsecond.
        let [found, expected] = [found, expected].map(|it| Value::as_f64(it).unwrap());
        assert!((found - expected).abs() < 0.002, "{label}: {found}, not {expected}");
    }
}

/// Recursion, a library without lines, an idle thread and unsampled time, in changing shares.
fn varied() -> Recording {
    let mut recording = Fixture::new("/srv/app")
        .function("main", "/a.c", &[Do(1), Do(2), Do(3)])
        .function("walk", "/a.c", &[Do(11), Do(12), Do(13)])
        .function("visit", "/b.c", &[Do(21), Do(22)])
        .library("/usr/lib/libc.so.6")
        .function("memcpy", "", &[Do(0)])
        .samples("app", &[("main", 2), ("walk", 12), ("visit", 22)], 1000)
        .samples("app", &[("main", 3), ("walk", 11), ("walk", 13)], 1000)
        .samples("app", &[("main", 2), ("walk", 12), ("visit", 21), ("walk", 12)], 1000)
        .samples("worker", &[("visit", 22), ("memcpy", 0)], 1000)
        .waits("idler", &[("main", 1)], 9000)
        .build();
    let run = &mut recording.runs[0];
    let mut samples = Vec::from_iter(run.samples.clone());
    samples.sort_unstable();
    for (&(key, weight), place) in samples.iter().zip(1..) {
        let one = Weight { samples: 1, nanos: 1_000_000 };
        for number in 0..weight.samples {
            run.timeline.add(Duration::from_millis(number * place % 3000), key, one);
        }
    }
    run.health.unplaced = Duration::from_millis(300);
    run.timeline.add_unplaced(Duration::from_secs(1), Duration::from_secs(2), run.health.unplaced);
    recording
}

#[test]
fn a_stretch_has_the_figures_of_a_report_of_that_period() {
    if !have(&["chromium"]) {
        return;
    }
    let sandbox = Sandbox::new();
    let program = Build::new("demo.c").finish();
    let target = sandbox.spawn(&program, &[]);
    let attach = ["attach", &target.pid().to_string(), "-d", "2s", "-o", "real.sampcov"];
    sandbox.sampcov(&attach).success();
    drop(target);
    let mut browser = Browser::start(&sandbox);
    assert_sums_agree(
        &sandbox,
        &mut browser,
        Recording::open(&sandbox.path("real.sampcov")).unwrap(),
    );
    assert_sums_agree(&sandbox, &mut browser, varied());
    let hottest = browser.eval("['walk', 'visit'].map(name => findFunction(name).hottest_line)");
    assert_eq!(hottest, json!([13, 22]));
    browser.assert_quiet();
}
