//! Replays an exact trace against the planner, to tune it without a live target or a quiet machine.
//! `docs/coverage.md` says how to make a trace.

mod trace;

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use fixedbitset::FixedBitSet;
use sampcov::binary::{Binary, DebugInfo, DebugSearch};
use sampcov::cfg::{self, EdgeId, Table};
use sampcov::coverage::estimate::{Odds, Unseen};
use sampcov::probe::planner::{
    Asker, Outcome, Pace, Planner, RoundCost, TIMER_SAMPLE_NANOS, Witness,
};
use sampcov::recording::ModuleIndex;
use trace::Trace;

const MODULE: ModuleIndex = ModuleIndex(0);
const PROBES: usize = 4;
/// The period of the timer while it pays for probes.
const TIMER_NANOS: f64 = 10e6;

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

struct Replay<'a> {
    table: &'a Table,
    trace: &'a Trace,
    planner: Planner,
    nanos_per_step: f64,
    duty: f64,
    /// The program's CPU time, the next timer sample's, and the time taken from it, in nanoseconds.
    cpu: f64,
    timer: f64,
    cost: f64,
    pace: Pace,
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
    println!(" duty seconds  blocks branches false estimate [interval]   cost");
    for &duty in &arguments.duty {
        let mut planner = Planner::default();
        let mut scope = FixedBitSet::with_capacity(table.blocks.len());
        scope.insert_range(..);
        planner.set_module(MODULE, table.clone(), scope, []);
        let nanos_per_step =
            arguments.cpu.as_nanos() as f64 / (trace.steps.len() - trace.window) as f64;
        let (pace, random) = (Pace::default(), fastrand::Rng::with_seed(1));
        let mut replay = Replay {
            table: &table,
            trace: &trace,
            planner,
            nanos_per_step,
            duty,
            cpu: 0.0,
            timer: 0.0,
            cost: 0.0,
            pace,
            random,
        };
        for &seconds in &arguments.at {
            while replay.cpu < seconds * 1e9 * duty {
                replay.round();
            }
            replay.report(seconds);
        }
    }
    Ok(())
}

impl Replay<'_> {
    fn steps(&self) -> usize {
        self.trace.steps.len() - self.trace.window
    }

    fn step_at(&self, cpu: f64) -> usize {
        self.trace.window + (cpu / self.nanos_per_step) as usize % self.steps()
    }

    fn round(&mut self) {
        let (table, trace) = (self.table, self.trace);
        let share = (0.05 - TIMER_SAMPLE_NANOS / TIMER_NANOS * self.duty) * self.planner.appetite();
        let in_debt = self.pace.is_in_debt(share);
        let asker = Asker { thread: 1, modules: &[MODULE], others: &[], in_debt };
        let probes = self.planner.take(&asker, PROBES);
        self.pace.start_round(share, probes.iter().map(|probe| probe.speed));
        let wall = self.pace.rest_of_round(share, 0.0).max(if self.duty < 1.0 { 2e6 } else { 1e5 });
        self.pace.earn(wall, share);
        let (length, now) = (wall * self.duty, self.step_at(self.cpu));
        let mut cost =
            RoundCost { moves: probes.len() as u32, duty: self.duty, ..RoundCost::default() };
        for probe in probes {
            let Some(block) = table.block_at(probe.address) else { continue };
            let visits = &trace.visits[block.index()];
            let (before, after) =
                visits.split_at(visits.partition_point(|&step| (step as usize) < now));
            let delay = |step: usize| {
                ((step + self.steps() - now) % self.steps()) as f64 * self.nanos_per_step
            };
            let steps = after.iter().chain(before).map(|&step| step as usize);
            let hits: Vec<usize> = steps
                .take(probe.passes as usize)
                .take_while(|&step| delay(step) < length)
                .collect();
            let waited = hits.first().map_or(length, |&step| delay(step));
            let outcome =
                Outcome { waited_micros: (waited / 1e3).ceil() as u32, hits: hits.len() as u32 };
            cost.hits += outcome.hits;
            cost.spent += u32::from(outcome.hits == probe.passes);
            let period = self.planner.settle(&probe, outcome);
            let at_jump = probe.address == table[block].last_instruction();
            for fact in
                hits.into_iter().flat_map(|step| trace.facts(table, step, probe.address, at_jump))
            {
                self.planner.observe(MODULE, fact, Witness { thread: 1, period });
            }
        }
        self.cpu += length;
        self.pace.observe(wall, length, 0);
        let scout = self.pace.scout(share);
        while self.timer < self.cpu {
            let step = self.step_at(self.timer);
            // Registers decide the next jump at about a third of all instructions.
            for fact in
                trace.facts(table, step, table[trace.steps[step]].start, self.random.u8(..3) == 0)
            {
                self.planner.observe(MODULE, fact, Witness { thread: 1, period: None });
            }
            self.timer +=
                scout.map_or(TIMER_NANOS, |period| period as f64 / 2.0) * (0.5 + self.random.f64());
            cost.hits += u32::from(scout.is_some());
            self.cost += if scout.is_some() { 0.0 } else { TIMER_SAMPLE_NANOS };
        }
        self.cost += cost.nanos();
        self.pace.spend(&cost);
        self.planner.end_round((length / 1e3) as u32, &cost);
    }

    fn report(&mut self, seconds: f64) {
        let (table, trace) = (self.table, self.trace);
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

        let odds =
            Odds::from_trials(table, proof, scope, &trials, Duration::from_nanos(self.cpu as u64));
        let covered = proof.covered().len() as u32;
        let truth = f64::from(covered) + count(&blocks, (3, false));
        let estimate = odds.map_or_else(
            || "none".to_owned(),
            |odds| {
                let mut unseen = Unseen::default();
                table
                    .block_ids()
                    .filter(|&block| !proof.block(block).is_covered())
                    .for_each(|block| unseen += odds.any_of([block]));
                let estimate = unseen.estimate(covered, table.blocks.len() as u32);
                let [value, low, high] = [estimate.value, estimate.low, estimate.high]
                    .map(|count| f64::from(count) / truth - 1.0);
                let mut unseen = Unseen::default();
                let all = table
                    .block_ids()
                    .filter(|&block| table[block].decides())
                    .flat_map(|block| table.edges(block));
                all.filter(|&(edge, _)| !proof.edge(edge).is_covered())
                    .for_each(|(edge, _)| unseen += odds.edge(edge));
                let covered = outcomes.iter().filter(|(_, covered)| *covered).count() as u32;
                let branches = f64::from(unseen.estimate(covered, u32::MAX).value)
                    / (f64::from(covered) + count(&outcomes, (3, false)))
                    - 1.0;
                format!("{value:+.3} [{low:+.3} {high:+.3}] {branches:+.3}")
            },
        );
        let cost = self.cost / (seconds * 1e9);
        println!(
            "{:5} {seconds:7} {:7.3} {:8.3} {wrong:5} {estimate} {cost:.4}",
            self.duty,
            recall(&blocks),
            recall(&outcomes)
        );
    }
}
