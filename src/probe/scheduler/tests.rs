use super::*;
use crate::budget::{Budget, Limits, ProbeCosts, TYPICAL_PROBES, TYPICAL_TIMER, Usage};
use crate::os::clock::MICROSECOND;
use crate::probe::heat::Heat;
use crate::probe::planner::FactSource;
use crate::probe::planner::tests::{MODULE, planner_on_functions};
use crate::probe::simulated::{Rhythm, SimulatedThread};
use crate::recording::Fact;

struct Program(Planner);

impl Observer for Program {
    fn planner(&mut self) -> &mut Planner {
        &mut self.0
    }

    fn locate(&self, _: i32, _: ModuleIndex, address: ElfAddress) -> Option<RuntimeAddress> {
        Some(RuntimeAddress(address.0))
    }

    fn hit(&mut self, hit: &Sample, period: Option<u32>) {
        let fact = Fact::Passed(ElfAddress(hit.registers.ip().unwrap().0));
        self.0.observe(MODULE, fact, FactSource { thread: 1, period });
    }
}

/// Two seconds of a thread whose samples all lie at `HOT`.
struct Trial {
    budget: Budget,
    lost: f64,
    reported: f64,
    covered: usize,
    /// The time for which a probe lay beside the hot code.
    beside: u64,
}

const HOT: RuntimeAddress = RuntimeAddress(0x1000);
const LENGTH: u64 = 2 * SECOND;

/// With `runs`, each address is passed once in 50 µs of CPU time; without, never.
fn try_out(functions: usize, runs: bool, rhythm: Rhythm, share: f64, costs: ProbeCosts) -> Trial {
    let passes = move |_, stretch: std::ops::Range<u64>, most| {
        let first = stretch.start.next_multiple_of(50_000);
        (first..stretch.end).step_by(50_000).take(if runs { most } else { 0 }).collect()
    };
    let limits = Limits { share, timer_is_exempt: false, has_probes: true };
    let budget = Budget { limits, costs: TYPICAL_TIMER, period: MILLISECOND };
    let thread = SimulatedThread::new(rhythm, costs, Box::new(passes));
    let mut scheduler = Scheduler::new(thread, ProbeBudget::new(budget, costs));
    let mut program = Program(planner_on_functions(functions));
    scheduler.choose(&[(SimulatedThread::TASK, 0)], &mut program);

    let mut beside = 0;
    for time in (0..LENGTH).step_by(50 * MICROSECOND as usize) {
        scheduler.provider().run_until(time);
        if time % MILLISECOND == 0 {
            let sample = scheduler.provider().sample(HOT);
            scheduler.sampled(&sample);
        }
        if scheduler.next_due() <= time {
            scheduler.step(&mut program);
        }
        let is_beside = scheduler
            .provider()
            .armed()
            .iter()
            .any(|it| Heat::new(&costs).reaches(it.address, HOT));
        beside += u64::from(is_beside) * 50 * MICROSECOND;
    }
    let covered = program.0.proof(MODULE).unwrap().covered().len();
    Trial {
        budget,
        lost: scheduler.provider().lost(),
        reported: scheduler.totals().cost,
        covered,
        beside,
    }
}

#[test]
fn probes_use_what_the_timer_leaves_of_the_budget_and_no_more() {
    let waking = |cycle, burst| Rhythm { cycle: cycle * MICROSECOND, burst: burst * MICROSECOND };
    for rhythm in [Rhythm::BUSY, waking(2003, 60), waking(203, 150), waking(61, 50)] {
        for share in [0.05, 0.02] {
            let trial = try_out(4000, true, rhythm, share, TYPICAL_PROBES);
            let (ran, switches) = (rhythm.cpu_time(LENGTH) as f64, (LENGTH / rhythm.cycle) as f64);
            let usage = Usage { elapsed: LENGTH as f64, ran, switches, ..Usage::default() };
            let allowed = trial.budget.left_for_probes(&usage) * usage.elapsed;
            let (used, reported) = (trial.lost / allowed, trial.reported / trial.lost);
            assert!((0.6..1.1).contains(&used), "{rhythm:?} at {share}: {used}");
            assert!((0.8..1.4).contains(&reported), "{rhythm:?} at {share}: {reported}");
            assert!(trial.covered > 200, "{rhythm:?} at {share}: {}", trial.covered);
        }
    }
}

#[test]
fn where_a_probe_slows_its_whole_page_it_lies_in_a_hot_page_only_briefly() {
    let costs = ProbeCosts { beside: 90.0, reach: crate::arch::PAGE_SIZE, ..TYPICAL_PROBES };
    let trial = try_out(40, false, Rhythm::BUSY, 0.05, costs);
    let share = trial.beside as f64 / LENGTH as f64;
    assert!(share > 0.0 && share < 0.01, "{share}");
}

#[test]
fn a_probe_lies_beside_hot_code_only_briefly_where_that_slows_it() {
    let share_beside = |beside| {
        let trial = try_out(2, false, Rhythm::BUSY, 0.05, ProbeCosts { beside, ..TYPICAL_PROBES });
        trial.beside as f64 / LENGTH as f64
    };
    assert!(share_beside(0.0) > 0.99);
    let slowed = share_beside(11.0);
    assert!(slowed > 0.0005 && slowed < 0.01, "{slowed}");
}
