//! Programs whose every run is known, probed by dice.

use std::time::Duration;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::features::Features;
use super::{RunChances, Unseen, is_too_much_unprobed};
use crate::cfg::BlockId;
use crate::coverage::inference::Proof;
use crate::recording::fixture::Code::{Do, If};
use crate::recording::fixture::Fixture;
use crate::recording::{Estimate, Fact, Goal, Run, Trial};

const FUNCTIONS: u32 = 3000;
const CPU_MICROS: u32 = 10_000_000;
const PERIOD_MICROS: u32 = 500;

/// Each function has an `if` that runs once in `PERIOD_MICROS`, and a body that runs `runs` times
/// in all. A probe waits for each body. Returns the estimate of blocks, and its true value.
fn estimate(runs: impl Fn(u32) -> u32, wait_micros: u32, unprobed: f32) -> (Estimate, u32) {
    let add = |fixture: Fixture, n| fixture.function(&format!("f{n}"), "", &[If(0), Do(0), Do(0)]);
    let recording = (0..FUNCTIONS).fold(Fixture::new("/app"), add).build();
    let table = recording.modules[0].table.as_deref().unwrap();
    let passed = |block: u32| Fact::Passed(table[BlockId(block)].last_instruction());
    let mut facts = Vec::from_iter((0..FUNCTIONS).map(|function| passed(3 * function + 2)));
    let before = Proof::new(table, &facts);

    let (mut random, mut trials) = (fastrand::Rng::with_seed(7), FxHashMap::default());
    for function in 0..FUNCTIONS {
        let (test, body) = (BlockId(3 * function), BlockId(3 * function + 1));
        let (edge, _) = table.edges(test).find(|&(_, to)| to == Some(body)).unwrap();
        let until_run = -random.f64().ln() * f64::from(CPU_MICROS) / f64::from(runs(function));
        let is_hit = until_run < f64::from(wait_micros);
        facts.extend(is_hit.then(|| passed(body.0)));
        let trial = Trial {
            hits: is_hit.into(),
            waited: wait_micros.min(until_run.ceil() as u32),
            period: PERIOD_MICROS,
            features: Features::of_edge(table, &before, test, edge).at_stage(1),
        };
        trials.insert(Goal::Block(body), trial);
    }

    let proof = Proof::new(table, &facts);
    let mut scope = FixedBitSet::with_capacity(table.blocks.len());
    scope.insert_range(..);
    let cpu_time = Duration::from_micros(CPU_MICROS.into());
    let chances =
        RunChances::from_trials(table, &proof, &scope, &trials, cpu_time, unprobed).unwrap();
    let missed = Vec::from_iter(table.block_ids().filter(|&it| !proof.block(it).is_covered()));
    let mut unseen = Unseen::default();
    missed.iter().for_each(|&block| unseen += chances.any_of([block]));
    let covered = proof.covered().len() as u32;
    let estimate = unseen.estimate(covered, table.blocks.len() as u32);
    let frequent = missed.iter().filter(|block| runs(block.0 / 3) >= estimate.min_runs);
    (estimate, covered + frequent.count() as u32)
}

/// Half of the bodies are dead. The others run from 20,000 times down to 40.
fn mixed(function: u32) -> u32 {
    [20_000, 20_000, 20_000, 20_000, 2500, 2500, 600, 40]
        .get(function as usize % 16)
        .map_or(0, |&runs| runs)
}

#[test]
fn the_interval_holds_the_code_that_ran_often_enough() {
    for wait_micros in [1000, 4000, 16_000] {
        let (estimate, truth) = estimate(mixed, wait_micros, 0.0);
        assert!((estimate.low..=estimate.high).contains(&truth), "{estimate:?}, not {truth}");
        assert!(estimate.high - estimate.low < truth / 10, "{estimate:?}");
    }
}

#[test]
fn code_that_ran_once_is_not_claimed_and_does_not_break_the_interval() {
    let (estimate, truth) = estimate(|function| mixed(function).max(1), 16_000, 0.0);
    assert!(estimate.min_runs > 1 && estimate.high < 3 * FUNCTIONS - 1000, "{estimate:?}");
    assert!((estimate.low..=estimate.high).contains(&truth), "{estimate:?}, not {truth}");
}

#[test]
fn min_runs_follows_from_the_share_of_the_time_that_probes_waited() {
    let min_runs = |wait_micros| estimate(mixed, wait_micros, 0.0).0.min_runs;
    assert_eq!([100, 1000, 10_000, 1_000_000].map(min_runs), [10_000, 1000, 300, 30]);
}

#[test]
fn work_that_no_probe_could_see_raises_the_upper_end_and_then_withholds_the_estimate() {
    let [all_seen, partly] = [0.0, 0.02].map(|unprobed| estimate(mixed, 16_000, unprobed).0);
    assert_eq!((partly.low, partly.value), (all_seen.low, all_seen.value));
    assert!(partly.high > all_seen.high + 500, "{all_seen:?} {partly:?}");

    let run = |seconds, unprobed_share| {
        let mut run = Run::default();
        run.health.in_scope = Duration::from_secs(seconds);
        run.health.unprobed_share = unprobed_share;
        run
    };
    assert!(is_too_much_unprobed(&[run(1, 0.9)]));
    assert!(!is_too_much_unprobed(&[run(1, 0.9), run(9, 0.0)]));
}
