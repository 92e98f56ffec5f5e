//! Each view at two sizes, and whatever it is given at any size.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ratatui::style::Color;
use sampcov::binary::Binary;
use sampcov::recording::fixture::Code;
use sampcov::recording::walks::Asked;

use super::*;
use crate::tui::theme;

const SIZES: [(u16, u16); 2] = [(80, 24), (132, 40)];

fn snapshots(name: &str, recording: &Recording, keys: &str) {
    for size @ (width, height) in SIZES {
        let mut dashboard = Dashboard::new(size);
        let recent = recording.runs[0].samples.clone();
        let rates = Live { samples_per_second: 998.0, probes_per_second: 610.0, ..Live::default() };
        dashboard.show(recording.clone(), Some(Live { recent, cost: 0.02, ..rates }));
        dashboard.press(keys);
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(format!("{name}_{width}x{height}"), dashboard.text());
        });
    }
}

#[test]
fn each_view() {
    let views = [
        ("overview", ""),
        ("hotspots", "2j"),
        ("hotspots_by_line", "2b"),
        ("coverage", "3"),
        ("never_seen", "3u"),
        ("source", "j\n"),
        ("flame", "5jj"),
        ("flame_inverted", "5i"),
        ("threads", "6"),
        ("health", "7"),
        ("help", "4?"),
    ];
    views.into_iter().for_each(|(name, keys)| snapshots(name, &eventful(), keys));
    snapshots("time", &Fixture::spike().build(), "8");
    snapshots("criteria", &criteria::traced(Asked::ALL), "j\n");
    snapshots("criteria_totals", &criteria::traced(Asked::ALL), "");
}

/// An ELF file with one segment, in which each of the fixture's blocks of 16 bytes is two loads,
/// a comparison and a jump.
fn program() -> Vec<u8> {
    let mut file = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0\x03\0\x3e\0\x01\0\0\0".to_vec();
    file.extend([0u64, 64, 0].map(u64::to_le_bytes).as_flattened());
    file.extend([0u16, 0, 64, 56, 1, 64, 0, 0].map(u16::to_le_bytes).as_flattened());
    file.extend(
        [5 << 32 | 1u64, 0, 0, 0, 0x1200, 0x1200, 0x1000].map(u64::to_le_bytes).as_flattened(),
    );
    file.resize(0x1000, 0);
    file.extend(b"\xb8\x01\0\0\0\xb9\x02\0\0\0\x48\x83\xff\x04\x76\x10".repeat(32));
    file
}

#[test]
fn assembly_comes_only_from_the_build_that_was_recorded() {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("demo");
    let mut recording = eventful();
    recording.modules[0].path = path.to_str().unwrap().into();
    let complaint = |recording: &Recording| {
        let mut dashboard = Dashboard::new((132, 40));
        dashboard.show(recording.clone(), None);
        dashboard.press("j\na");
        dashboard.text()
    };
    assert!(complaint(&recording).contains("cannot be read"));
    fs::write(&path, program()).unwrap();
    assert!(complaint(&recording).contains("needs the build that was recorded"));
    recording.modules[0].id = Binary::from_bytes(program(), &path).unwrap().id().clone();
    snapshots("assembly", &recording, "j\na");
}

#[test]
fn a_small_window_is_said_to_be_so() {
    let mut dashboard = Dashboard::live(eventful());
    dashboard.size = (79, 24);
    dashboard.shows("needs 80×24, and this window is 79×24");
}

#[test]
fn a_missing_or_changed_source_is_said_to_be_so() {
    let mut dashboard = Dashboard::live(eventful());
    dashboard.press("2/main\n\n");
    dashboard.shows("/src/demo/main.c is not on this machine");
    fs::write(dashboard.sources.path().join("http/sum.c"), "// shorter\n").unwrap();
    dashboard.press("1\n");
    dashboard.shows("this file has changed since the build");
}

#[test]
fn the_words_for_a_line_with_several_tests_are_whole_at_80_columns() {
    let mut dashboard = Dashboard::live(eventful());
    dashboard.press("j\n");
    let text = dashboard.text();
    let words = Vec::from_iter(text.split_once("Line 6").unwrap().1.split_whitespace()).join(" ");
    let wanted = dashboard.picture.coverage.file("/src/demo/http/parse.c").unwrap();
    let wanted = wanted.missing_outcomes(6).unwrap();
    assert!(wanted.contains("test 2") && words.contains(&wanted), "{wanted}\n{text}");
}

#[test]
fn coverage_counts_blocks_where_lines_describe_little_of_the_scope() {
    let fixture = Fixture::new("/srv/demo")
        .function("bare", "", &[Code::Do(0); 9])
        .program("/srv/helper")
        .function("main", "/src/demo/main.c", &[Code::Do(1)])
        .ran("main", 1);
    let mut dashboard = Dashboard::live(fixture.build());
    dashboard.press("3");
    dashboard.shows("blocks  not seen");
}

#[test]
fn odd_text_does_no_harm() {
    let name = "evil\x1b[2J\u{9b}\r\n";
    let fixture =
        Fixture::new("/srv/de\x07mo").function(name, "/src/demo/http/odd.c", &[Code::Do(2)]);
    let mut dashboard = Dashboard::live(fixture.samples(name, &[(name, 2)], 5).build());
    let source = b"a\tb\r\ncaf\xe9 \x1b]0;x\x07 \xe4\xb8\x96\tz\r\n";
    fs::write(dashboard.sources.path().join("http/odd.c"), source).unwrap();
    for keys in ["1", "2", "3", "5j", "6", "7", "8", "4"] {
        dashboard.press(keys);
        let text = dashboard.text();
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
    dashboard.shows("a   b\n");
    dashboard.shows("caf\u{fffd} \u{fffd}]0;x\u{fffd} 世   z");
}

#[test]
fn without_colours_the_selection_still_shows() {
    let mut dashboard = Dashboard::live(eventful());
    dashboard.press("5jj");
    let mut frame = dashboard.frame();
    theme::remove_colours(&mut frame);
    assert!(frame.content.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)));
    let selected =
        frame.content.iter().filter(|cell| cell.modifier.contains(theme::SELECTED.add_modifier));
    assert!(selected.map(|cell| cell.symbol()).collect::<String>().contains("▸parse"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 48, ..Default::default() })]
    #[test]
    fn any_keys_at_any_size_leave_a_way_out(
        steps in prop::collection::vec(
            ("[1-88hjkljkgGHIbcsuUaoitpwzn+\\-/e?\n\n\t\x1b]{0,12}", (0..200u16, 0..60u16), 0..4usize),
            1..6,
        )
    ) {
        let mut dashboard = Dashboard::new((80, 24));
        let mut stage = 0;
        for (keys, size, later) in steps {
            dashboard.press(&keys);
            stage = stage.max(later);
            let mut recording = match stage {
                0 => Fixture::new("/srv/demo").build(),
                _ => criteria::traced(Asked::ALL),
            };
            let run = &mut recording.runs[0];
            for (second, (&key, &weight)) in (0..).zip(run.samples.iter().filter(|_| stage > 2)) {
                run.timeline.add(Duration::from_secs(second), key, weight);
            }
            recording.modules.iter_mut().filter(|_| stage < 2).for_each(|module| module.table = None);
            dashboard.size = if size.0 % 2 == 0 { size } else { (80, 24) };
            dashboard.show(recording, Some(Live::default()));
        }
        prop_assert_eq!(dashboard.press("\x1bq"), Some(Request::Quit));
    }
}
