//! What keys do, and what happens when a new picture comes.

use sampcov::binary::Location;
use sampcov::cfg::{FileId, FunctionId};
use sampcov::recording::fixture::Code::Do;
use sampcov::session::{Command, Focus};

use super::*;

fn send(command: Command) -> Option<Request> {
    Some(Request::Send(command))
}

#[test]
fn code_that_did_not_run_is_told_from_code_that_was_not_seen() {
    let mut dashboard = Dashboard::live(Fixture::demo().build_armed(&["usage"]));
    dashboard.shows("2 not run");
    dashboard.shows("since 2023-11-14T22:13:20");
    dashboard.press("3u");
    dashboard.shows("× usage");
}

#[test]
fn one_key_leads_to_the_guilty_line_and_one_leads_back() {
    let mut dashboard = Dashboard::live(eventful());
    dashboard.press("\n");
    dashboard.selects("sum += add_up(text);");
    dashboard.press("\x1b");
    dashboard.selects("checksum");
    assert_eq!(dashboard.press("\x1b\x1b"), None);
}

#[test]
fn inlined_library_code_leads_to_the_line_that_uses_it() {
    let mut recording = eventful();
    let places = Arc::make_mut(&mut recording.modules[0].places);
    let in_checksum = |&address: &_| places.get(address).any(|it| &**it.function == "checksum");
    let address = places.addresses().find(in_checksum).unwrap();
    let at = |function, source| Location { function, declared: None, source: Some(source) };
    let outer = at("checksum", ("/src/demo/http/sum.c", 4));
    places.insert(address, &[at("std::accumulate", ("/usr/include/numeric", 90)), outer]);
    let mut dashboard = Dashboard::live(recording);
    dashboard.selects("std::accumulate");
    dashboard.press("\n");
    dashboard.selects("sum += add_up(text);");
}

#[test]
fn the_selection_stays_on_its_item_as_rows_reorder() {
    for keys in ["1j", "2j"] {
        let mut dashboard = Dashboard::live(Fixture::demo().build());
        dashboard.press(keys);
        dashboard.selects("parse");
        let hotter = Fixture::demo().samples("demo", &[("memcpy", 0)], 5000);
        dashboard.show(hotter.build(), Some(Live::default()));
        dashboard.selects("parse");
    }
}

#[test]
fn a_caller_can_be_followed() {
    let mut dashboard = Dashboard::live(eventful());
    dashboard.press("2ll\n");
    dashboard.selects("parse");
}

#[test]
fn the_source_jumps_to_hot_lines_into_calls_and_to_lines_not_seen() {
    let mut dashboard = Dashboard::live(eventful());
    dashboard.press("j\ngH");
    dashboard.selects("if (it->length");
    dashboard.press("H");
    dashboard.selects("it->sum = checksum");
    dashboard.press("\n");
    dashboard.selects("sum += add_up(text);");
    dashboard.press("\x1bu");
    dashboard.selects("return it->sum");
}

#[test]
fn a_search_reaches_into_folded_rows() {
    let mut dashboard = Dashboard::live(eventful());
    dashboard.press("3h");
    assert!(!dashboard.text().contains("usage"));
    dashboard.press("/USA");
    dashboard.shows("No match.");
    dashboard.press("\x1b/usa\n");
    dashboard.selects("usage");
}

#[test]
fn the_flame_graph_zooms_and_finds_narrow_boxes() {
    let fixture = Fixture::demo().function("tiny_helper", "", &[Do(0)]);
    let stack = [("parse", 7), ("memcpy", 0), ("tiny_helper", 0)];
    let mut dashboard = Dashboard::live(fixture.samples("worker", &stack, 4).build());
    dashboard.press("5jl\n");
    assert!(!dashboard.text().contains("▏main"));
    dashboard.press("\x1b");
    dashboard.shows("▏main");
    dashboard.press("/tiny\n");
    dashboard.shows("0.4% matches");
    dashboard.shows("tiny_helper ─");
}

#[test]
fn a_deep_flame_graph_opens_at_its_first_fork() {
    let stack = |leaf| [vec![("main", 6); 40], vec![leaf]].concat();
    let fixture = Fixture::demo().samples("demo", &stack(("usage", 11)), 9000);
    let mut dashboard =
        Dashboard::live(fixture.samples("demo", &stack(("memcpy", 0)), 9000).build());
    dashboard.press("5");
    dashboard.shows("▏usage");
    dashboard.press("g");
    dashboard.shows("▸all");
}

#[test]
fn a_thread_or_the_last_seconds_narrow_the_hotspots() {
    let mut dashboard = Dashboard::live(eventful());
    dashboard.press("6j\n");
    dashboard.shows("only thread worker");
    dashboard.selects("memcpy");
    dashboard.press("5");
    assert!(!dashboard.text().contains("checksum"));
    dashboard.press("\x1b2");
    dashboard.selects("checksum");

    let recording = eventful();
    let mut recent = recording.runs[0].samples.clone();
    recent.retain(|_, weight| weight.samples == 300);
    dashboard.show(recording, Some(Live { recent, ..Live::default() }));
    dashboard.press("t");
    dashboard.selects("100%");
    dashboard.selects("parse");
}

#[test]
fn keys_act_on_a_live_recording_only() {
    let mut dashboard = Dashboard::live(eventful());
    let checksum = Focus::Function(ModuleIndex(0), FunctionId(3));
    assert_eq!(dashboard.press("2p"), send(Command::Focus(Some(checksum))));
    assert_eq!(dashboard.press("\nw"), send(Command::Watch("/src/demo/http/sum.c:4".into())));
    let file = Focus::File(ModuleIndex(0), FileId(0));
    assert_eq!(dashboard.press("3/parse.c\np"), send(Command::Focus(Some(file))));
    assert_eq!(dashboard.press("S"), send(Command::Save));

    let saved = Some((1, Ok("out.sampcov".into())));
    dashboard.show(eventful(), Some(Live { saved, focus: Some(file), ..Live::default() }));
    dashboard.shows("Saved to out.sampcov   ◆ probes on parse.c");
    assert_eq!(dashboard.press("p"), send(Command::Focus(None)));

    dashboard.show(eventful(), Some(Live { ended: true, ..Live::default() }));
    dashboard.shows("The target has exited");
    assert_eq!(dashboard.press("S"), None);
    dashboard.shows("■ target exited");
}

#[test]
fn a_frozen_picture_stays_while_the_recording_goes_on() {
    let mut dashboard = Dashboard::live(Fixture::demo().build());
    assert_eq!(dashboard.press("z"), None);
    let hotter = Fixture::demo().samples("demo", &[("memcpy", 0)], 5000);
    dashboard.show(hotter.build(), Some(Live::default()));
    dashboard.shows("6,000 samples");
    dashboard.selects("checksum");
    dashboard.press("z");
    dashboard.selects("memcpy");
}
