use super::*;
use crate::arch::address::RuntimeAddress;
use crate::budget::{Budget, Limits, ProbeCosts, TYPICAL_PROBES, TYPICAL_TIMER};
use crate::capture::Event;
use crate::os::clock::{MILLISECOND, SECOND};
use crate::probe::planner::Planner;
use crate::probe::simulated::{Rhythm, SimulatedThread};

const TASK: Task = SimulatedThread::TASK;
const PLACE: u64 = 0x1000;
/// When the place runs, once.
const RUN: u64 = 5 * SECOND;

#[derive(Default)]
struct Library {
    planner: Planner,
    trust: Trust,
    stack: Unwound,
}

impl Observer for Library {
    fn planner(&mut self) -> &mut Planner {
        &mut self.planner
    }

    fn locate(&self, _: i32, _: ModuleIndex, address: ElfAddress) -> Option<RuntimeAddress> {
        Some(RuntimeAddress(address.0))
    }

    fn hit(&mut self, _: &Sample, _: Option<u32>) {}
}

impl WatchObserver for Library {
    fn trust(&self) -> &Trust {
        &self.trust
    }

    fn is_program(&self, _: ModuleIndex) -> bool {
        false
    }

    fn is_mapped(&self, _: i32, _: ModuleIndex, _: ElfAddress) -> bool {
        true
    }

    fn latest_stack(&self) -> &Unwound {
        &self.stack
    }
}

struct Watching {
    watches: Watches<SimulatedThread<'static>>,
    library: Library,
    watch: [Watch; 1],
    /// The share of the time for which the probe was armed.
    armed: f64,
}

impl Watching {
    /// Watches a thread that spends its time at `hot`, until the place has run.
    fn until_the_run(hot: u64) -> Self {
        let costs = ProbeCosts { beside: 11.0, ..TYPICAL_PROBES };
        let limits = Limits { share: 0.05, timer_is_exempt: false, has_probes: true };
        let budget = Budget { limits, costs: TYPICAL_TIMER, period: MILLISECOND };
        let budget = ProbeBudget::new(budget, costs);
        let passes = |_, stretch: std::ops::Range<u64>, _| {
            Vec::from_iter(stretch.contains(&RUN).then_some(RUN))
        };
        let mut watches =
            Watches::new(SimulatedThread::new(Rhythm::BUSY, costs, Box::new(passes)), 0);
        let mut watch = Watch {
            place: "f".into(),
            addresses: 0,
            hit: None,
            watched: Vec::new(),
            problem: None,
        };
        watches.add(
            0,
            &mut watch,
            ModuleIndex(0),
            Found { addresses: vec![ElfAddress(PLACE)], hint: None },
        );

        let (mut library, mut armed) = (Library::default(), 0);
        for time in (0..RUN + 200 * MILLISECOND).step_by(MILLISECOND as usize) {
            watches.provider.run_until(time);
            if time % (100 * MILLISECOND) == 0 {
                // The news of a thread's exit comes late, so the ranking can still have it.
                watches.choose(&[(SimulatedThread::GONE, 0), (TASK, 0)], &mut library, &budget);
            }
            watches.sampled(&watches.provider.sample(RuntimeAddress(hot)));
            watches.step(&mut library, &budget);
            armed += watches.provider.armed().len() as u64 * MILLISECOND;
        }
        let armed = armed as f64 / (RUN + 200 * MILLISECOND) as f64;
        Self { watches, library, watch: [watch], armed }
    }

    fn hits_after(&mut self, events: &[Event]) -> Vec<u64> {
        events.iter().for_each(|event| self.library.trust.apply(event));
        self.watches.confirm(&self.library.trust).iter().map(|hit| hit.time).collect()
    }

    fn problem(&mut self) -> String {
        self.watches.explain(&mut self.watch, &[], None);
        self.watch[0].problem.clone().unwrap_or_default()
    }
}

#[test]
fn a_hit_counts_once_the_mappings_of_its_moment_are_confirmed() {
    let mut watching = Watching::until_the_run(PLACE + 64);
    assert_eq!((watching.armed, watching.problem()), (1.0, String::new()));
    assert_eq!(watching.hits_after(&[Event::Confirmed { time: RUN - 1 }]), [0; 0]);
    assert_eq!(watching.hits_after(&[Event::Confirmed { time: RUN }]), [RUN]);
    assert_eq!(watching.watches.registers(), 0);
}

#[test]
fn a_hit_in_a_library_of_an_unfollowed_process_is_void_and_the_watch_goes_on() {
    let mut watching = Watching::until_the_run(PLACE + 64);
    let events = [Event::Unfollowed { pid: TASK.pid }, Event::Confirmed { time: RUN }];
    assert_eq!(watching.hits_after(&events), [0; 0]);
    assert_eq!(watching.watches.registers(), 1);
    assert!(watching.problem().contains("not certain which code"));
}

#[test]
fn a_watch_beside_hot_code_keeps_to_the_budget_and_says_so() {
    let mut watching = Watching::until_the_run(PLACE + 8);
    assert!((0.015..0.04).contains(&watching.armed), "{}", watching.armed);
    assert!(watching.problem().contains("only part of the time"));
}
