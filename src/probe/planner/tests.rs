use fixedbitset::FixedBitSet;

use super::*;
use crate::arch::address::ElfAddress;
use crate::recording::fixture::Code::{Do, If};
use crate::recording::fixture::Fixture;
use crate::recording::{Fact, Health, ModuleIndex};

pub const MODULE: ModuleIndex = ModuleIndex(0);
const THREAD: ProbedThread = ProbedThread { tid: 1, modules: &[MODULE], in_debt: false };
const SOURCE: FactSource = FactSource { thread: 1, period: None };

/// Each function has four blocks of 16 bytes: a call, which has run, an `if`, its body, and the
/// return.
pub fn planner_on_functions(count: usize) -> Planner {
    let add =
        |fixture: Fixture, n| fixture.function(&format!("f{n}"), "", &[Do(0), If(0), Do(0), Do(0)]);
    let table =
        (0..count).fold(Fixture::new("/app"), add).build().modules[0].table.clone().unwrap();
    let facts =
        Vec::from_iter(table.blocks.iter().step_by(4).map(|block| Fact::Passed(block.start)));
    let mut scope = FixedBitSet::with_capacity(table.blocks.len());
    scope.insert_range(..);
    let mut planner = Planner::default();
    planner.set_module(MODULE, table, scope, &facts);
    planner
}

fn block_of(probe: &Probe) -> u64 {
    (probe.address.0 - 0x1000) / 16
}

fn miss(planner: &mut Planner, probe: &Probe) {
    planner.settle(probe, Outcome { waited_micros: 5000, hits: 0 });
}

#[test]
fn a_probe_goes_as_far_past_proven_code_as_one_hit_can_prove() {
    let probes = planner_on_functions(1).take(&THREAD, 4);
    // The last instruction of the return, which the `if` dominates.
    assert_eq!(Vec::from_iter(probes.iter().map(|probe| probe.address)), [ElfAddress(0x103e)]);
}

#[test]
fn a_hit_opens_the_goals_behind_it() {
    let mut planner = planner_on_functions(1);
    let first = planner.take(&THREAD, 1)[0];
    assert!(planner.settle(&first, Outcome { waited_micros: 10, hits: 1 }).is_some());
    assert!(planner.observe(MODULE, Fact::Passed(first.address), SOURCE).is_some());
    let mut next = Vec::from_iter(planner.take(&THREAD, 4).iter().map(block_of));
    next.sort_unstable();
    // The jump, for its outcome that skips the body, and the body.
    assert_eq!(next, [1, 2]);
    assert_eq!(planner.observe(MODULE, Fact::Passed(first.address), SOURCE), None);
}

#[test]
fn a_goal_is_on_one_thread_at_a_time_until_it_is_released() {
    let mut planner = planner_on_functions(3);
    let taken = planner.take(&THREAD, 4);
    assert_eq!((taken.len(), planner.take(&THREAD, 4).len()), (3, 0));
    planner.release(&taken[1]);
    assert_eq!(planner.take(&THREAD, 4), [taken[1]]);
    assert_eq!(planner.new_trials(MODULE), None);
}

#[test]
fn a_miss_sends_a_goal_behind_the_untried_ones() {
    let (mut planner, mut functions) = (planner_on_functions(20), Vec::new());
    for _ in 0..20 {
        let probe = planner.take(&THREAD, 1)[0];
        functions.push(block_of(&probe) / 4);
        miss(&mut planner, &probe);
    }
    functions.sort_unstable();
    assert_eq!(functions, Vec::from_iter(0..20));
    let trials = planner.new_trials(MODULE).unwrap();
    assert!(trials.len() == 20 && trials.values().all(|trial| trial.waited == 5000));
}

#[test]
fn a_process_gets_no_goals_in_modules_that_it_lacks() {
    let mut planner = planner_on_functions(3);
    assert_eq!(planner.take(&ProbedThread { modules: &[ModuleIndex(1)], ..THREAD }, 4), []);
    assert_eq!(planner.take(&THREAD, 4).len(), 3);
}

#[test]
fn the_probe_rate_falls_when_nothing_is_found_and_returns_with_a_new_workload() {
    let mut planner = planner_on_functions(100);
    let mut now = 0;
    let mut probe_rate_after = |seconds| {
        for _ in 0..seconds * 500 {
            now += 2_000_000;
            // Rounds on several threads at once count as one stretch of time.
            for _ in 0..3 {
                planner.end_round(std::time::Duration::from_millis(2), now, 50_000.0, 1.0);
            }
        }
        planner.probe_rate()
    };
    assert_eq!(probe_rate_after(8), 1.0);
    assert!(probe_rate_after(12) < 0.05);
    planner.start_over();
    assert_eq!(planner.probe_rate(), 1.0);
}

/// Gives the thread probes, and shows it at work in one function.
fn work(planner: &mut Planner, tid: i32, function: u64) {
    planner.take(&ProbedThread { tid, ..THREAD }, 0);
    planner.thread_was_probed(tid, 1.0);
    for _ in 0..10 {
        let frame = (MODULE, ElfAddress(0x1000 + 64 * function));
        assert!(planner.locate_thread(tid, 1_000_000, [frame].into_iter()));
    }
}

/// By function, the wait that counts after a miss of 5 ms for each goal on thread 1.
fn counted_waits(planner: &mut Planner) -> Vec<u32> {
    let mut waits = vec![0; 4];
    planner.take(&THREAD, 4).iter().for_each(|probe| miss(planner, probe));
    for (goal, trial) in planner.new_trials(MODULE).unwrap() {
        waits[goal.block().index() / 4] = trial.waited;
    }
    waits
}

#[test]
fn a_miss_is_no_evidence_about_threads_with_other_jobs() {
    let mut planner = planner_on_functions(4);
    (1..=3).for_each(|tid| work(&mut planner, tid, tid as u64 - 1));
    // Any of the three might run the last function, so it gets a third of one period.
    assert_eq!(counted_waits(&mut planner), [5000, 0, 0, 67]);
}

#[test]
fn a_miss_speaks_for_a_whole_pool_of_like_threads() {
    let mut planner = planner_on_functions(4);
    work(&mut planner, 2, 1);
    (1..=3).for_each(|tid| work(&mut planner, tid, 0));
    assert_eq!(counted_waits(&mut planner), [5000; 4]);
}

#[test]
fn a_thread_gets_the_goals_of_its_own_job_first() {
    let mut planner = planner_on_functions(4);
    (1..=4).for_each(|tid| work(&mut planner, tid, tid as u64 - 1));
    for tid in [3, 1, 4, 2] {
        let probe = planner.take(&ProbedThread { tid, ..THREAD }, 1)[0];
        assert_eq!(block_of(&probe) / 4, tid as u64 - 1);
    }
}

#[test]
fn the_work_of_a_thread_that_ends_without_probes_stays_out_of_reach() {
    let mut planner = planner_on_functions(1);
    let unprobed_share = |planner: &Planner| {
        let mut health = Health::default();
        planner.store_reach(&mut health);
        health.unprobed_share
    };
    for tid in [1, 2] {
        planner.locate_thread(tid, 10_000_000, [(MODULE, ElfAddress(0x1000))].into_iter());
    }
    assert_eq!(unprobed_share(&planner), 1.0);
    planner.thread_exited(2);
    work(&mut planner, 1, 0);
    assert_eq!(unprobed_share(&planner), 1.0 / 3.0);
}

#[test]
fn a_thread_is_unexplored_until_its_rounds_stop_finding_code() {
    let mut planner = planner_on_functions(8);
    let is_unexplored = |planner: &Planner| {
        let mut health = Health::default();
        planner.store_reach(&mut health);
        health.has_unexplored_thread
    };
    for probe in planner.take(&THREAD, 4) {
        planner.observe(MODULE, Fact::Passed(probe.address), SOURCE);
    }
    planner.thread_was_probed(1, 1.0);
    assert!(is_unexplored(&planner));
    (0..50).for_each(|_| planner.thread_was_probed(1, 1.0));
    assert!(!is_unexplored(&planner));
}

#[test]
fn quiet_threads_that_gave_no_sample_may_still_have_jobs_of_their_own() {
    let mut planner = planner_on_functions(4);
    for tid in 1..=4 {
        planner.take(&ProbedThread { tid, ..THREAD }, 0);
        planner.thread_was_probed(tid, 0.002);
    }
    assert_eq!(counted_waits(&mut planner), [50; 4]);
}
