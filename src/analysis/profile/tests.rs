use std::time::Duration;

use crate::recording::Samples;
use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::binary::Location;
use crate::recording::fixture::Fixture;
use crate::recording::{Frame, Places};

/// Each stack is a list of frames, outermost first, with its thread and its milliseconds. A frame
/// is an inline chain such as `outer:3+inner:7`, or an address that has no name.
fn recording(stacks: &[(&str, u32, u64)]) -> Recording {
    let mut recording = Fixture::new("/bin/app").build();
    let (mut places, mut samples) = (Places::default(), Samples::default());
    let mut addresses = indexmap::IndexSet::new();
    for &(frames, thread, millis) in stacks {
        let stack = frames.split(' ').fold(None, |caller, frame| {
            let address = ElfAddress(0x10 + addresses.insert_full(frame).0 as u64);
            let chain = frame.rsplit('+').filter_map(|site| {
                let (function, line) = site.split_once(':')?;
                let source = Some(("a.c", line.parse().unwrap()));
                Some(Location { function, declared: Some(("a.c", 1)), source })
            });
            places.insert(address, &chain.collect::<Vec<_>>());
            let frame = recording.stacks.add_frame(Frame::Code { module: ModuleIndex(0), address });
            Some(recording.stacks.add(caller, frame))
        });
        let key = SampleKey { stack: stack.unwrap(), thread: ThreadId(thread), waiting: false };
        *samples.entry(key).or_default() += Weight { samples: millis, nanos: millis * 1_000_000 };
    }
    (recording.modules[0].places, recording.runs[0].samples) = (places.into(), samples);
    recording
}

fn rows(hotspots: &[Hotspot]) -> Vec<(&str, u64, u64)> {
    hotspots.iter().map(|row| (&*row.spot.name, row.own.samples, row.total.samples)).collect()
}

fn folded(profile: &Profile, tree: &CallTree) -> BTreeMap<Vec<String>, u64> {
    let ends = tree.calls().iter().enumerate().filter(|(_, call)| call.own.samples > 0);
    let names = |index| tree.path(index).iter().map(|&call| profile.name(call).into()).collect();
    ends.map(|(index, call)| (names(index), call.own.samples)).collect()
}

const STACKS: &[(&str, u32, u64)] = &[
    ("main:2 walk:5 walk:5 walk:6+hash:9", 0, 60),
    ("main:2 walk:7", 0, 30),
    ("main:3 unnamed", 1, 10),
];

#[test]
fn recursion_counts_once_and_inlined_functions_have_rows() {
    let profile = Profile::new(&recording(STACKS));
    let expected = [("hash", 60, 60), ("walk", 30, 90), ("app+0x15", 10, 10), ("main", 0, 100)];
    assert_eq!(rows(profile.hotspots(Grouping::Function)), expected);
    assert_eq!(rows(profile.hotspots(Grouping::File)), [("a.c", 90, 100), ("/bin/app", 10, 10)]);
    let heat = profile.line_heat("a.c");
    assert_eq!((heat[&5].total.samples, heat[&6].own.samples, heat[&9].own.samples), (60, 0, 60));
    assert_eq!(profile.address_heat(ModuleIndex(0))[2].1.own.samples, 60);
}

#[test]
fn a_function_has_callers_callees_and_lines() {
    let profile = Profile::new(&recording(STACKS));
    let Neighbours { callers, callees } = profile.neighbours(Grouping::Function, 1);
    let named = |(spot, weight): &(Spot, Weight)| format!("{} {}", spot.name, weight.samples);
    assert_eq!(
        callers.iter().chain(&callees).map(named).collect::<Vec<_>>(),
        ["main 90", "hash 60"]
    );
    let lines = profile.inside(Grouping::Function, 1, Grouping::Line);
    assert_eq!(rows(&lines), [("walk", 30, 30), ("walk", 0, 60), ("walk", 0, 60)]);
}

#[test]
fn unplaced_time_takes_its_share_of_the_whole_profile_only() {
    let mut recording = recording(STACKS);
    recording.runs[0].health.unplaced = Duration::from_millis(100);
    let profile = Profile::new(&recording);
    let top = profile.hotspots(Grouping::Module);
    assert_eq!(rows(top), [("/bin/app", 100, 100), (UNPLACED, 0, 0)]);
    assert_eq!((profile.share(top[0].own), profile.share(top[1].own)), (0.5, 0.5));

    let thread = Some(profile.threads()[1].id);
    let one = Profile::filtered(&recording, Filter { thread, ..Filter::default() });
    assert_eq!(rows(one.hotspots(Grouping::Function)), [("app+0x15", 10, 10), ("main", 0, 10)]);
}

#[test]
fn the_error_is_that_of_a_proportion() {
    let profile = Profile::new(&recording(STACKS));
    let error = profile.error(profile.hotspots(Grouping::Function)[0].own);
    assert!((error - 1.96 * (0.6f64 * 0.4 / 100.0).sqrt()).abs() < 1e-9);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
    #[test]
    fn sums_and_trees_agree_with_a_count_by_hand(
        stacks in prop::collection::vec(("[a-d]:[12]([ +][a-d]:[12]){0,6}", 1..9u64), 1..20)
    ) {
        let given: Vec<_> = stacks.iter().map(|(frames, millis)| (&**frames, 0, *millis)).collect();
        let profile = Profile::new(&recording(&given));
        let mut paths = BTreeMap::<Vec<String>, u64>::new();
        for (frames, millis) in &stacks {
            let path = frames.split([' ', '+']).map(|site| site[..1].to_owned());
            *paths.entry(path.collect()).or_default() += millis;
        }
        for (name, own, total) in rows(profile.hotspots(Grouping::Function)) {
            let sum = |wanted: &dyn Fn(&[String]) -> bool| -> u64 {
                paths.iter().filter(|(path, _)| wanted(path)).map(|(_, millis)| millis).sum()
            };
            prop_assert_eq!(own, sum(&|path| path[path.len() - 1] == name));
            prop_assert_eq!(total, sum(&|path| path.iter().any(|step| step == name)));
        }
        prop_assert_eq!(&folded(&profile, profile.call_tree()), &paths);
        let reversed = paths.into_iter().map(|(path, n)| (path.into_iter().rev().collect(), n));
        prop_assert_eq!(folded(&profile, &profile.inverted_tree(0.0)), reversed.collect());
    }
}
