use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn budget(share: f64) -> Budget {
    let limits = Limits { share, timer_is_exempt: false, has_probes: true };
    Budget { limits, costs: TYPICAL_TIMER, period: MILLISECOND }
}

/// One second of a thread that wakes this often, and runs for this many microseconds each time.
fn waking(times: f64, micros: f64) -> Usage {
    Usage { elapsed: 1e9, ran: times * micros * 1e3, switches: times, ..Usage::default() }
}

/// The timer's and the probes' cost together, in nanoseconds.
fn spent(budget: &Budget, usage: &Usage) -> f64 {
    budget.timer_cost(usage, &budget.timer(usage)) + budget.left_for_probes(usage) * usage.elapsed
}

#[test]
fn a_busy_thread_keeps_the_full_rate_and_probes_get_the_rest() {
    let budget = budget(0.05);
    assert_eq!(budget.timer(&Usage::BUSY), TimerPlan { period: MILLISECOND, time_on: 1.0 });
    assert!((budget.left_for_probes(&Usage::BUSY) - 0.03).abs() < 1e-9);
}

#[test]
fn a_small_budget_or_a_slow_machine_slows_the_timer() {
    let mut emulated = budget(0.05);
    emulated.costs.sample *= 5.0;
    for budget in [budget(0.01), emulated] {
        let plan = budget.timer(&Usage::BUSY);
        assert!((2_500_000..3_000_000).contains(&plan.period) && !plan.is_part_time(), "{plan:?}");
    }
}

#[test]
fn very_costly_samples_slow_the_timer_further_and_do_not_close_it() {
    let mut emulated = budget(0.01);
    emulated.costs.sample *= 20.0;
    let plan = emulated.timer(&Usage::BUSY);
    assert!((50_000_000..60_000_000).contains(&plan.period) && !plan.is_part_time(), "{plan:?}");
}

#[test]
fn time_asleep_earns_nothing_beyond_the_wake_ups() {
    let per_request = |times| spent(&budget(0.05), &waking(times, 300.0)) / times;
    assert!((per_request(50.0) - 25_000.0).abs() < 1.0);
    assert!((per_request(1.0) - 25_000.0).abs() < 1.0);
    // Under load it sleeps only briefly, and may lose 5% of its 300 µs.
    assert!((per_request(1000.0) - 15_000.0).abs() < 1.0);
}

#[test]
fn a_thread_that_switches_too_often_for_any_timer_is_sampled_part_of_the_time() {
    let plan = budget(0.01).timer(&waking(40_000.0, 12.0));
    assert_eq!(plan.period, 2 * FAST_PERIOD);
    assert!((0.01..0.02).contains(&plan.time_on), "{plan:?}");
}

#[test]
fn brief_sleeps_earn_an_allowance_only_where_no_throughput_is_at_stake() {
    let (budget, poller) = (budget(0.05), waking(4000.0, 5.0));
    assert!(budget.timer(&poller).is_part_time());
    assert!(budget.slowest_timer(&poller).is_some());
    assert_eq!(
        budget.timer_at_light_load(&poller),
        TimerPlan { period: MILLISECOND, time_on: 1.0 }
    );
    assert_eq!(budget.slowest_timer(&waking(40_000.0, 12.0)), None);
}

#[test]
fn part_of_the_time_short_lived_threads_get_the_fast_timer() {
    let usage = Usage { forks: 10_000.0, ..waking(20_000.0, 50.0) };
    let plan = budget(0.05).timer(&usage);
    assert!(plan.period == FAST_PERIOD && plan.is_part_time(), "{plan:?}");
}

#[test]
fn a_chosen_frequency_is_kept_unless_a_budget_is_chosen_too() {
    let mut budget = Budget { period: 100_000, ..budget(0.05) };
    assert!(budget.timer(&Usage::BUSY).period > 500_000);
    budget.limits.timer_is_exempt = true;
    assert_eq!(budget.timer(&Usage::BUSY).period, 100_000);
    assert_eq!(budget.left_for_probes(&Usage::BUSY), 0.025);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_thread_is_planned_to_lose_more_than_the_budget(
        share in 0.005..0.2f64,
        duty in 0.001..1.0f64,
        micros in 2.0..5000.0f64,
        forks_per_switch in prop_oneof![Just(0.0), 0.0..0.5f64],
    ) {
        let switches = duty * 1e6 / micros;
        let usage = Usage { forks: switches * forks_per_switch, ..waking(switches, micros) };
        let of_wake_ups = if duty < 0.5 { (switches * 1e6).min(1e9) } else { 0.0 };
        let most = share * usage.ran.max(of_wake_ups);
        let is_admitted = budget(share).timer(&usage).time_on == LEAST_TIME_ON;
        prop_assert!(is_admitted || spent(&budget(share), &usage) <= most * 1.000_001);
    }
}
