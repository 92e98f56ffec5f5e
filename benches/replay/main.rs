//! Replays an exact trace against the planner and the scheduler, to tune them without a live target or a quiet machine.
//! `docs/coverage.md` says how to make a trace.

mod trace;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use fixedbitset::FixedBitSet;
use sampcov::arch::address::{ElfAddress, RuntimeAddress};
use sampcov::binary::{Binary, DebugInfo, DebugSearch};
use sampcov::budget::{Budget, DEFAULT_SHARE, Limits, TYPICAL_PROBES, TYPICAL_TIMER};
use sampcov::capture::Sample;
use sampcov::cfg::{self, EdgeId, Table};
use sampcov::coverage::estimate::{RunChances, Unseen};
use sampcov::os::clock::MILLISECOND;
use sampcov::probe::account::ProbeBudget;
use sampcov::probe::planner::{FactSource, Planner};
use sampcov::probe::scheduler::{Observer, Scheduler};
use sampcov::probe::simulated::{Rhythm, SimulatedThread};
use sampcov::recording::ModuleIndex;
use trace::Trace;

const MODULE: ModuleIndex = ModuleIndex(0);
/// How often a program that is not always busy wakes.
const CYCLE: u64 = 2 * MILLISECOND;

#[derive(Parser)]
struct Arguments {
    program: Option<PathBuf>,
    trace: Option<PathBuf>,
    /// Lines of the trace that come before the attach.
    #[arg(long, default_value_t = 0)]
    skip: usize,
    /// The CPU time that the rest of the trace takes when it runs natively.
    #[arg(long, default_value = "25ms")]
    cpu: humantime::Duration,
    /// The share of the time for which the program is busy; one replay for each.
    #[arg(long, default_value = "1", value_delimiter = ',')]
    duty: Vec<f64>,
    /// When to report, in seconds.
    #[arg(long, default_value = "1,3,10,30", value_delimiter = ',')]
    at: Vec<f64>,
    #[arg(long, hide = true)]
    bench: bool,
}

/// The trace as a program that repeats it for ever.
#[derive(Clone, Copy)]
struct Program<'a> {
    table: &'a Table,
    trace: &'a Trace,
    nanos_per_step: f64,
}

struct Replay<'a> {
    program: Program<'a>,
    rhythm: Rhythm,
    planner: Planner,
    /// The CPU time of the next timer sample.
    next_sample: u64,
    random: fastrand::Rng,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Arguments::parse();
    let (Some(program), Some(trace)) = (&arguments.program, &arguments.trace) else {
        eprintln!("replay: skipped, since it needs a program and a trace");
        return Ok(());
    };
    let binary = Arc::new(Binary::open(File::open(program)?, program)?);
    let table = Arc::new(cfg::build(&DebugInfo::find(binary, None, &DebugSearch::default())));
    let trace = Trace::read(trace, &table, arguments.skip)?;
    let unsure = table.functions.iter().filter(|function| function.unsure).count();
    println!("{} blocks, {} functions, {unsure} unsure", table.blocks.len(), table.functions.len());
    println!(" duty seconds  blocks branches false estimate [interval] branches min_runs cost");
    for &duty in &arguments.duty {
        let mut planner = Planner::default();
        let mut scope = FixedBitSet::with_capacity(table.blocks.len());
        scope.insert_range(..);
        planner.set_module(MODULE, table.clone(), scope, []);
        let nanos_per_step =
            arguments.cpu.as_nanos() as f64 / (trace.steps.len() - trace.window) as f64;
        let program = Program { table: &table, trace: &trace, nanos_per_step };
        let rhythm = if duty < 1.0 {
            Rhythm { cycle: CYCLE, burst: (CYCLE as f64 * duty) as u64 }
        } else {
            Rhythm::BUSY
        };
        let mut replay = Replay {
            program,
            rhythm,
            planner,
            next_sample: 0,
            random: fastrand::Rng::with_seed(1),
        };

        let passes = Box::new(move |address, stretch, most| program.passes(address, stretch, most));
        let limits = Limits { share: DEFAULT_SHARE, timer_is_exempt: false, has_probes: true };
        let budget = Budget { limits, costs: TYPICAL_TIMER, period: MILLISECOND };
        let budget = ProbeBudget::new(budget, TYPICAL_PROBES);
        let mut scheduler =
            Scheduler::new(SimulatedThread::new(rhythm, TYPICAL_PROBES, passes), budget);
        scheduler.choose(&[(SimulatedThread::TASK, 0)], &mut replay);
        let mut now = 0;
        for &seconds in &arguments.at {
            while (now as f64) < seconds * 1e9 {
                scheduler.provider().run_until(now);
                replay.sample_until(now);
                scheduler.step(&mut replay);
                now = scheduler.next_due();
            }
            replay.report(duty, seconds, scheduler.provider().lost() / now as f64);
        }
    }
    Ok(())
}

impl Program<'_> {
    fn steps(&self) -> usize {
        self.trace.steps.len() - self.trace.window
    }

    fn step_at(&self, cpu_time: u64) -> usize {
        self.trace.window + (cpu_time as f64 / self.nanos_per_step) as usize % self.steps()
    }

    fn passes(
        &self,
        address: RuntimeAddress,
        stretch: std::ops::Range<u64>,
        most: usize,
    ) -> Vec<u64> {
        let Some(block) = self.table.block_at(ElfAddress(address.0)) else { return Vec::new() };
        let (visits, now) = (&self.trace.visits[block.index()], self.step_at(stretch.start));
        let (before, after) =
            visits.split_at(visits.partition_point(|&step| (step as usize) < now));
        let steps_done = (stretch.start as f64 / self.nanos_per_step).floor();
        let time = |&step: &u32| {
            let ahead = (step as usize + self.steps() - now) % self.steps();
            ((steps_done + ahead as f64 + 0.5) * self.nanos_per_step).round() as u64
        };
        after
            .iter()
            .chain(before)
            .map(time)
            .take(most)
            .take_while(|&time| time < stretch.end)
            .collect()
    }
}

impl Observer for Replay<'_> {
    fn planner(&mut self) -> &mut Planner {
        &mut self.planner
    }

    fn locate(&self, _: i32, _: ModuleIndex, address: ElfAddress) -> Option<RuntimeAddress> {
        Some(RuntimeAddress(address.0))
    }

    fn hit(&mut self, hit: &Sample, period: Option<u32>) {
        let step = self.program.step_at(self.rhythm.cpu_time(hit.time));
        let block = &self.program.table[self.program.trace.steps[step]];
        let address = ElfAddress(hit.registers.ip().unwrap_or_default().0);
        if (block.start..block.end()).contains(&address) {
            self.observe(step, address, address == block.last_instruction(), period);
        }
    }
}

impl Replay<'_> {
    fn observe(&mut self, step: usize, address: ElfAddress, shows_jump: bool, period: Option<u32>) {
        for fact in self.program.trace.facts(self.program.table, step, address, shows_jump) {
            self.planner.observe(MODULE, fact, FactSource { thread: 1, period });
        }
    }

    fn sample_until(&mut self, time: u64) {
        while self.next_sample < self.rhythm.cpu_time(time) {
            let step = self.program.step_at(self.next_sample);
            let address = self.program.table[self.program.trace.steps[step]].start;
            // Registers decide the next jump at about a third of all instructions.
            let shows_jump = self.random.u8(..3) == 0;
            self.observe(step, address, shows_jump, None);
            self.next_sample += self.random.u64(MILLISECOND / 2..MILLISECOND * 3 / 2);
        }
    }

    /// `cost` is the share of the elapsed time that probes have taken.
    fn report(&mut self, duty: f64, seconds: f64, cost: f64) {
        let Program { table, trace, .. } = self.program;
        let trials = self.planner.new_trials(MODULE).unwrap_or_default();
        let (Some(proof), Some(scope)) = (self.planner.proof(MODULE), self.planner.scope(MODULE))
        else {
            return;
        };
        // Bit 0: it ran at some time. Bit 1: it ran in the window.
        let (mut blocks, mut edges) =
            (vec![0u8; table.blocks.len()], vec![0u8; table.successors.items().len()]);
        for (step, &block) in trace.steps.iter().enumerate() {
            let ran = if step < trace.window { 1 } else { 3 };
            blocks[block.index()] |= ran;
            let taken = table
                .edges(block)
                .find(|&(_, to)| to.is_none() || to.as_ref() == trace.steps.get(step + 1));
            taken.into_iter().for_each(|(edge, _)| edges[edge.index()] |= ran);
        }
        for block in table.block_ids() {
            let is_false =
                |(edge, _): (EdgeId, _)| proof.edge(edge).is_covered() && edges[edge.index()] == 0;
            if proof.block(block).is_covered() && blocks[block.index()] == 0 {
                println!("false block at {}", table[block].start);
            } else if table[block].decides() && table.edges(block).any(is_false) {
                println!("false branch at {}", table[block].last_instruction());
            }
        }
        let blocks: Vec<(u8, bool)> = table
            .block_ids()
            .map(|block| (blocks[block.index()], proof.block(block).is_covered()))
            .collect();
        let outcomes = table
            .block_ids()
            .filter(|&block| table[block].decides())
            .flat_map(|block| table.edges(block));
        let outcomes = outcomes
            .map(|(edge, _): (EdgeId, _)| (edges[edge.index()], proof.edge(edge).is_covered()));
        let outcomes: Vec<(u8, bool)> = outcomes.collect();
        let count = |items: &[(u8, bool)], wanted: (u8, bool)| {
            items.iter().filter(|&&item| item == wanted).count() as f64
        };
        let recall =
            |items| count(items, (3, true)) / (count(items, (3, true)) + count(items, (3, false)));
        let wrong = count(&blocks, (0, true)) + count(&outcomes, (0, true));

        let chances = RunChances::from_trials(
            table,
            proof,
            scope,
            &trials,
            Duration::from_secs_f64(seconds * duty),
            0.0,
        );
        let covered = proof.covered().len() as u32;
        let estimate = chances.map_or_else(
            || "none".to_owned(),
            |chances| {
                let mut unseen = Unseen::default();
                table
                    .block_ids()
                    .filter(|&block| !proof.block(block).is_covered())
                    .for_each(|block| unseen += chances.any_of([block]));
                let estimate = unseen.estimate(covered, table.blocks.len() as u32);
                let steps_done = seconds * duty * 1e9 / self.program.nanos_per_step;
                let repeats = steps_done / self.program.steps() as f64;
                let min_runs = estimate.min_runs;
                let missed = table.block_ids().filter(|&block| {
                    let runs = trace.visits[block.index()].len() as f64 * repeats;
                    !proof.block(block).is_covered() && runs >= f64::from(min_runs)
                });
                let truth = f64::from(covered) + missed.count() as f64;
                let [value, low, high] = [estimate.value, estimate.low, estimate.high]
                    .map(|count| f64::from(count) / truth - 1.0);
                let mut unseen = Unseen::default();
                let all = table
                    .block_ids()
                    .filter(|&block| table[block].decides())
                    .flat_map(|block| table.edges(block));
                all.filter(|&(edge, _)| !proof.edge(edge).is_covered())
                    .for_each(|(edge, _)| unseen += chances.edge(edge));
                let covered = outcomes.iter().filter(|(_, covered)| *covered).count() as u32;
                let branches = f64::from(unseen.estimate(covered, u32::MAX).value)
                    / (f64::from(covered) + count(&outcomes, (3, false)))
                    - 1.0;
                format!("{value:+.3} [{low:+.3} {high:+.3}] {branches:+.3} {min_runs:8}")
            },
        );

        println!(
            "{:5} {seconds:7} {:7.3} {:8.3} {wrong:5} {estimate} {cost:.4}",
            duty,
            recall(&blocks),
            recall(&outcomes)
        );
    }
}
