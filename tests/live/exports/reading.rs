//! What a first-time reader does with the HTML page, on one made-up recording in one browser.

use std::fs;
use std::path::PathBuf;

use sampcov::recording::fixture::Code::{Do, If};
use sampcov::recording::fixture::Fixture;
use sampcov::report::Format;
use serde_json::json;

use super::browser::Browser;
use super::{export, have};
use crate::support::Sandbox;

const LONG: &str = "regex_automata::hybrid::dfa::lazy::transitions::Cache<T>::next_state_cached";
const CODE: &str = "static int f(void) { return NULL ? 42 : *\"text\"; } /* note */\n#define X 1\n";

/// `execute` is the hottest function, but `step` has the hottest line. `grow` is scattered over
/// two callers in frames under a pixel wide. Three functions never ran.
fn fixture(sandbox: &Sandbox) -> Fixture {
    fs::create_dir_all(sandbox.path("hidden/a/b/c")).unwrap();
    let [vm, util] = ["hidden/vm.c", "hidden/a/b/c/util.c"].map(|name| {
        fs::write(sandbox.path(name), CODE.repeat(1000)).unwrap();
        sandbox.path(name).display().to_string()
    });
    let mut fixture = Fixture::new("/srv/app")
        .function("main", &vm, &[Do(1), Do(2), Do(3)])
        .function("unused_early", &vm, &[Do(21), Do(22)])
        .function("execute", &vm, &[Do(100), If(101), Do(102), Do(150), Do(160)])
        .function("step", &vm, &[Do(700), Do(710)])
        .function("unused_middle", &vm, &[Do(900)])
        .function("unused_late", &vm, &[Do(1500)])
        .function("grow", &util, &[Do(5), Do(6)])
        .function(LONG, &util, &[Do(20)]);
    for number in 0..100 {
        fixture = fixture.function(&format!("filler_{number}"), &util, &[Do(100 + number)]);
    }
    for number in 0..100 {
        fixture = fixture.samples("app", &[(&format!("filler_{number}"), 100 + number)], 10);
    }
    fixture
        .samples("app", &[("main", 2), ("execute", 150)], 3000)
        .samples("app", &[("main", 2), ("execute", 102)], 2000)
        .samples("app", &[("main", 2), ("execute", 160), ("step", 710)], 3500)
        .samples("app", &[("main", 3), (LONG, 20)], 495)
        .samples("app", &[("main", 2), ("execute", 160), ("grow", 6)], 3)
        .samples("app", &[("main", 2), ("execute", 160), ("step", 700), ("grow", 6)], 2)
}

struct Reader {
    browser: Browser,
    page: PathBuf,
}

#[test]
fn the_page_answers_a_first_time_reader() {
    if !have(&["chromium"]) {
        return;
    }
    let sandbox = Sandbox::new();
    let page = export(&sandbox, fixture(&sandbox), Format::Html);
    let mut reader = Reader { browser: Browser::start(&sandbox), page };
    reader.reads_a_summary_that_adds_up();
    reader.finds_the_hottest_line_of_a_function();
    reader.searches_what_is_shown();
    reader.lists_functions();
    reader.follows_callers();
    reader.is_told_of_bad_addresses();
    reader.keeps_the_place();
    reader.can_read_all_code();
    reader.sees_names_at_any_width();
    reader.browser.assert_quiet();
}

impl Reader {
    fn open(&mut self, fragment: &str) -> &mut Browser {
        self.browser.open(&self.page, fragment);
        &mut self.browser
    }

    fn reads_a_summary_that_adds_up(&mut self) {
        let browser = self.open("");
        assert_eq!(browser.texts(".gauge:last-child dt"), ["observed", "inferred", "not seen"]);
        assert_eq!(browser.texts(".gauge:last-child dd"), ["105", "0", "3"]);
        assert!(browser.text(".glossary .observed").contains("Proven"));
        assert!(browser.text(".glossary .inferred").contains("cannot have run without"));
        assert!(browser.text(".glossary .unseen").contains("may have run"));

        // A recording without probes has no estimate of its own.
        let estimated = browser.eval(
            "report.totals.functions.estimate = { value: 107, low: 106, high: 108 };
             gauge('functions').querySelector('dl .estimated').textContent",
        );
        assert_eq!(estimated, "of which likely ran≈ 2 (1–3)");
    }

    fn finds_the_hottest_line_of_a_function(&mut self) {
        let browser = self.open("");
        browser.click("tbody a", "vm.c:100");
        browser.click("button", "Hottest line");
        assert_eq!(browser.text(".current .number"), "150");
        browser.click("button", "Hottest in file");
        assert_eq!(browser.texts(".current .number, .context .name"), ["step", "710"]);
        browser.back();
        assert_eq!(browser.text(".current .number"), "150");

        let browser = self.open("#source/vm.c:900");
        browser.press(&["H"]);
        assert_eq!(browser.text(".current .number"), "900");
        assert!(browser.text(".notice").contains("no samples"));
    }

    fn searches_what_is_shown(&mut self) {
        let browser = self.open("");
        for tab in ["2", "4", "5"] {
            browser.press(&[tab]);
            let all = browser.texts("tbody tr");
            browser.search("hidden");
            assert!(browser.text(".nothing").contains("match “hidden”"), "tab {tab}");
            browser.search("hidden/vm");
            assert!((1..all.len()).contains(&browser.texts("tbody tr").len()), "tab {tab}");
            browser.press(&["Escape"]);
            assert_eq!(browser.eval("document.querySelector('input').value"), "");
            assert_eq!(browser.texts("tbody tr"), all);
        }

        browser.press(&["2"]);
        browser.search("vm.c:150");
        assert_eq!(browser.texts("tbody .name"), ["execute"]);
        browser.search("vm.c:1496");
        browser.click(".nothing a", "vm.c:1496");
        assert_eq!(browser.text(".current .number"), "1496");
        browser.search("no such text");
        browser.press(&["Enter"]);
        assert!(browser.text(".notice").contains("not in this file"));
        browser.search("util.c:6");
        browser.press(&["Enter"]);
        assert_eq!(browser.texts("main h2, .current .number"), ["util.c", "6"]);
    }

    fn lists_functions(&mut self) {
        let browser = self.open("");
        browser.click(".gauge:last-child a", "not seen");
        assert_eq!(browser.texts("tbody .name"), ["unused_early", "unused_middle", "unused_late"]);
        browser.search("late");
        browser.click("tbody a", "vm.c");
        assert_eq!(browser.text(".current .number"), "1500");
        browser.click("a.button", "Functions");
        assert_eq!(browser.texts("tbody .name").len(), 6);
        browser.back();
        browser.back();
        assert_eq!(browser.texts("tbody .name"), ["unused_late"]);
        browser.search("execute");
        browser.click(".nothing button", "Show the others (1)");
        assert_eq!(browser.texts("tbody .name"), ["execute"]);
    }

    fn follows_callers(&mut self) {
        let browser = self.open("#hotspots");
        browser.click("tbody .name", "grow");
        assert_eq!(browser.texts(".halves .card:first-child .name"), ["execute", "step"]);
        browser.click("a.button", "Flame graph");
        assert!(browser.text(".status").starts_with("Match 1 of 2: grow (<0.1%, 3 samples)"));
        assert_eq!(browser.eval("document.querySelector('.chosen').getAttribute('width')"), "100%");
        browser.click(".flame svg", "execute (");
        browser.click("a.button", "Callers and callees");
        assert_eq!(browser.texts(".halves .name"), ["main", "step", "grow"]);
        assert_eq!(browser.texts(".halves .meter"), ["85.0%", "35.0%", "<0.1%"]);
        browser.click("a.button", "Hottest line");
        assert_eq!(browser.text(".current .number"), "150");
    }

    fn is_told_of_bad_addresses(&mut self) {
        let browser = self.open("#source/vm.c:99999");
        assert!(browser.text(".notice").contains("no line 99,999"));
        for (address, message) in [
            ("#source/gone.c:3", "no file “gone.c”"),
            ("#source/%E0%A4%A", "no file"),
            ("#function/gone", "no function “gone”"),
            ("#flame/gone", "no function “gone”"),
            ("#constructor", "no view “constructor”"),
        ] {
            browser.act(&format!("location.hash = {}", json!(address)));
            assert!(browser.text(".warning").contains(message), "{address}");
        }
    }

    fn keeps_the_place(&mut self) {
        let browser = self.open("#hotspots");
        browser.click("tbody a", "util.c:180");
        browser.back();
        let row = "{ const link = document.activeElement, top = link.getBoundingClientRect().top;
                     [link.textContent, scrollY > 1000, top > 0 && top < innerHeight] }";
        assert_eq!(browser.eval(row), json!(["util.c:180", true, true]));

        let browser = self.open("#source/vm.c:1");
        browser.act("document.querySelector('.listing').scrollTop = 20 * 1000");
        browser.press(&["1"]);
        browser.back();
        assert_eq!(browser.eval("document.querySelector('.listing').scrollTop"), 20 * 1000);
        browser.click("button", "Next not seen");
        assert_eq!(browser.text(".current .number"), "1500");
    }

    fn can_read_all_code(&mut self) {
        let browser = self.open("#source/vm.c:21");
        for _theme in 0..2 {
            let worst = browser.eval(LEAST_CONTRAST);
            assert!(worst[0].as_f64().unwrap() >= 4.5, "{worst}");
            browser.press(&["t"]);
        }
    }

    fn sees_names_at_any_width(&mut self) {
        let browser = self.open("");
        for width in [880, 640, 360] {
            browser.resize(width);
            for (tab, name) in
                [("1", "next_state"), ("2", "next_state"), ("4", "util.c"), ("5", "next_state")]
            {
                browser.press(&[tab]);
                let seen = browser.eval(&format!(
                    "{{ const name = [...document.querySelectorAll('.name code, a.file')]
                            .find(it => it.textContent.startsWith('{name}'));
                        const [box, cell] = [name, name.closest('td')].map(it => it.getBoundingClientRect());
                        [cell.width > 100, box.left >= cell.left && box.right <= cell.right,
                         cell.right <= innerWidth, document.documentElement.scrollWidth <= innerWidth] }}"
                ));
                assert_eq!(seen, json!([true, true, true, true]), "tab {tab} at {width} px");
            }
        }
        browser.press(&["2"]);
        browser.click(".folded a", "vm.c:700");
        assert_eq!(browser.text(".current .number"), "700");
    }
}

/// The least contrast of any text in the lines that count, as WCAG defines it, and that text's class.
const LEAST_CONTRAST: &str = "{
    const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
    const paint = (colour, opacity) => {
        Object.assign(canvas, { fillStyle: colour, globalAlpha: opacity }).fillRect(0, 0, 1, 1);
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data]
            .map(it => it / 255).map(it => it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const styles = node => node ? [...styles(node.parentElement), getComputedStyle(node)] : [];
    [...document.querySelectorAll('.line:is(.unseen, .observed, .inferred) *')].map(node => {
        const behind = styles(node).map(it => paint(it.backgroundColor, 1)).at(-1);
        const text = paint(getComputedStyle(node).color, styles(node).reduce((all, it) => all * it.opacity, 1));
        return [Math.max(text / behind, behind / text), node.className];
    }).sort((a, b) => a[0] - b[0])[0]
}";
