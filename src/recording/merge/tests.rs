use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::analysis::Analysis;
use crate::cfg::BlockId;
use crate::recording::fixture::Code::{Do, If};
use crate::recording::fixture::Fixture;
use crate::recording::{Discovery, Goal, Trial};
use crate::scope::Scope;

/// One of several programs, with its libraries in any order and with or without their lines.
fn host(seed: u64) -> Recording {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut libraries = ["a", "b", "c"];
    random.shuffle(&mut libraries);
    let program = format!("/srv/app{}", random.u8(..2));
    let mut fixture = Fixture::new(&program).function("main", "/src/main.c", &[Do(1), Do(2)]);
    let mut places = vec![("main", 1), ("main", 2)];
    for name in &libraries[..random.usize(..=3)] {
        let lines = if random.bool() { [1, 2, 3] } else { [0; 3] };
        fixture = fixture.library(&format!("/srv/lib{name}.so"));
        fixture = fixture.function(name, name, &[If(lines[0]), Do(lines[1]), Do(lines[2])]);
        places.extend(lines.map(|line| (*name, line)));
    }
    for _ in 0..random.usize(..6) {
        let stack =
            Vec::from_iter((0..random.usize(1..4)).filter_map(|_| random.choice(&places)).copied());
        fixture = fixture.samples(["x", "y"][random.usize(..2)], &stack, random.u64(1..9));
    }
    let mut recording = fixture.build();
    for module in &mut recording.modules {
        let trial = Trial { hits: random.u16(..2), waited: random.u32(..9), ..Trial::default() };
        Arc::make_mut(&mut module.trials).insert(Goal::Block(BlockId(random.u32(..2))), trial);
    }
    let module = ModuleIndex(random.u32(..recording.modules.len() as u32));
    let run = &mut recording.runs[0];
    (run.id, run.duration) = (random.u128(..6), Duration::from_nanos(seed));
    run.discoveries.push(Discovery { elapsed: Duration::ZERO, module, block: BlockId(1) });
    recording.scope.exclude.extend(random.bool().then(|| "vendor".into()));
    recording
}

fn bytes(recordings: impl IntoIterator<Item = Recording>) -> Vec<u8> {
    Recording::merge(recordings).encode().unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
    #[test]
    fn order_grouping_and_repetition_do_not_matter(
        (seeds, shuffled) in prop::collection::vec(any::<u64>(), 2..7)
            .prop_flat_map(|seeds| (Just(seeds.clone()), Just(seeds).prop_shuffle())),
    ) {
        let expected = bytes(seeds.iter().copied().map(host));
        prop_assert_eq!(&bytes(shuffled.iter().copied().map(host)), &expected);
        prop_assert_eq!(&bytes(shuffled.iter().chain(&seeds).copied().map(host)), &expected);
        let groups = shuffled.chunks(2).map(|pair| Recording::merge(pair.iter().copied().map(host)));
        prop_assert_eq!(&bytes(groups), &expected);
    }
}

fn summary(recordings: impl IntoIterator<Item = Recording>) -> (u64, u32, usize) {
    let analysis = Analysis::new(Arc::new(Recording::merge(recordings)), &Scope::default());
    let Analysis { profile, coverage, .. } = analysis;
    (profile.total().samples, coverage.totals.blocks.covered(), coverage.modules.len())
}

#[test]
fn runs_add_up_but_checkpoints_of_one_run_do_not() {
    let early = Fixture::demo().build();
    let mut late = Fixture::demo().samples("demo", &[("usage", 12)], 5).build();
    late.runs[0].duration *= 2;
    assert_eq!(summary([early.clone()]), (1000, 10, 1));
    assert_eq!(summary([late.clone(), early.clone()]), (1005, 12, 1));
    late.runs[0].id += 1;
    assert_eq!(summary([late, early]), (2005, 12, 1));
}

#[test]
fn builds_are_told_apart_by_id_and_not_by_path() {
    let mut moved = Fixture::demo().build();
    moved.modules[0].path = "/opt/demo".into();
    assert_eq!(summary([Fixture::demo().build(), moved]), (1000, 10, 1));
    let mut rebuilt = Fixture::demo().build();
    rebuilt.modules[0].id = ModuleId::Build("0123".into());
    assert_eq!(summary([Fixture::demo().build(), rebuilt]), (1000, 20, 2));
}

#[test]
fn a_merge_tells_when_it_changes_the_scope() {
    let directory = tempfile::tempdir().unwrap();
    let save = |name: &str, excluded: &str| {
        let mut recording = Fixture::demo().build();
        recording.scope.exclude.push(excluded.into());
        let path = directory.path().join(name);
        std::fs::write(&path, recording.encode().unwrap()).unwrap();
        path
    };
    let paths = [save("a", "vendor"), save("b", "vendor"), save("c", "tests")];
    let Merged { recording, scope_changed } = Recording::merge_files(&paths[..2], || ()).unwrap();
    assert_eq!((scope_changed, recording.scope.exclude), (false, vec!["vendor".into()]));
    let Merged { recording, scope_changed } = Recording::merge_files(&paths, || ()).unwrap();
    assert_eq!((scope_changed, recording.scope), (true, Choice::default()));
}
