//! The ptrace back end: stops each running thread for a moment, and leaves blocked ones alone.
//!
//! A sample stands for the CPU time that its thread has used since the one before.

mod mappings;
mod roster;
mod self_tracing;
mod stop;
mod stop_cost;

use std::sync::Mutex;
use std::time::Duration;

use self::roster::Roster;
use self::stop::{Progress, Seized, Stopped};
use self::stop_cost::StopCost;
use super::{Arrivals, Cause, Event, Outbox, Root, Shared, Source, Waits, blocked, sleep};
use crate::budget::Limits;
use crate::os::clock::{MICROSECOND, MILLISECOND, RecurringJob, SECOND, now};
use crate::os::process::{self, Schedule, Stat, Task, access};
use crate::text::notice::Notice;

/// How long a round waits for one thread to stop, which it does only once it has a CPU.
const PATIENCE: u64 = 20 * MILLISECOND;
/// A thread whose wait had to start over is spared this long, so that it can get back into it.
const RESPITE: u64 = 20 * MILLISECOND;
/// The pause between rounds when no thread was found running, and after a long quiet.
const QUIET_PAUSE: u64 = 5 * MILLISECOND;
const IDLE_PAUSE: u64 = 100 * MILLISECOND;
/// Each stop costs the thread about a quarter of this.
const SHORTEST_PERIOD: u64 = 200 * MICROSECOND;

/// A new process is left alone for this much CPU time. That is when it calls `exec`, which would
/// not grant privileges during a sample, or asks a debugger to trace it.
const SETTLING_TIME: u64 = 2 * MILLISECOND;

/// Locked while a thread is held for a sample.
static HOLDING: Mutex<()> = Mutex::new(());

pub(super) struct Ptrace {
    root: Root,
    roster: Roster,
    cost: StopCost,
    /// Threads that were slow to stop.
    late: Vec<Seized>,
    /// What has happened since the last batch was sent.
    events: Vec<Event>,
    lost: u64,
    /// Why the first thread that could not be seized was refused.
    refusal: Option<Notice>,
    /// Why the first process that may trace itself was left alone.
    spared: Option<Notice>,
}

/// Runs something that stops sampcov between two samples, so that no thread is left waiting.
pub fn between_samples<T>(stop: impl FnOnce() -> T) -> T {
    let _holding = HOLDING.lock();
    stop()
}

/// Whether the kernel lets sampcov sample this process through ptrace. Stops no thread.
pub fn check(pid: i32) -> Result<(), Notice> {
    process::live_thread(pid).map_or(Ok(()), check_thread)?;
    match Schedule::read(Task::main(process::own_pid())) {
        Some(schedule) if schedule.turns > 0 => Ok(()),
        _ => Err(Notice::new(
            "the kernel does not show the CPU time of threads in /proc/PID/schedstat",
            "use a kernel built with CONFIG_SCHED_INFO",
        )),
    }
}

fn check_thread(task: Task) -> Result<(), Notice> {
    let pid = task.pid;
    // Reading memory needs the same permission. A filter may refuse the call itself, though.
    if access::is_ptrace_filtered() || !blocked::may_read_memory(task) {
        return Err(access::memory_refusal(pid));
    }
    if let Some(tracer) = process::status_field(task.tid, "TracerPid").filter(|id| id != "0") {
        return Err(Notice::new(
            format!("process {pid} is already traced by process {tracer}"),
            "detach that debugger or tracer first",
        ));
    }
    Ok(())
}

impl Ptrace {
    pub fn open(root: Root, limits: Limits) -> Result<Self, Notice> {
        if !root.is_traced {
            check(root.pid)?;
        }
        Ok(Self {
            root,
            roster: Roster::default(),
            cost: StopCost::new(limits),
            late: Vec::new(),
            events: Vec::new(),
            lost: 0,
            refusal: None,
            spared: None,
        })
    }

    /// Samples the thread if it is running.
    fn visit(&mut self, task: Task) -> Option<()> {
        let thread = self.roster.threads.get_mut(&task).filter(|t| t.spared_until < now())?;
        let schedule = Schedule::read(task)?;
        let before = std::mem::replace(&mut thread.seen, schedule);
        let has_run = schedule != thread.sampled;
        if schedule.ran > before.ran + 100 * MICROSECOND {
            self.roster.mark_active(task);
        }
        // While one thread is seized, seizing another could deadlock with an `exec`.
        let holds_sibling =
            |late: &Seized| late.task().pid == task.pid && !late.task().is_exited_main();
        if !has_run || self.late.iter().any(holds_sibling) {
            return None;
        }
        let stat = Stat::read(task).filter(Stat::is_runnable)?;
        let process = self.roster.processes.get_mut(&task.pid)?;
        if let Some(reason) = process.self_tracing.reason(task, stat.image) {
            self.spared.get_or_insert_with(|| reason.notice(&process::name(task.pid)));
            return None;
        }
        if task.tid == task.pid && schedule.ran < SETTLING_TIME {
            return None;
        }
        let _holding = HOLDING.lock();
        match Seized::new(task) {
            Ok(seized) => self.await_stop(seized, now() + PATIENCE),
            // A thread that is exiting is refused too, and then there is no lasting reason.
            Err(_) => {
                let Notice { problem, remedy } = check_thread(task).err()?;
                self.roster.threads.get_mut(&task)?.spared_until = now() + SECOND / 10;
                let problem = format!("a thread was not sampled: {problem}");
                self.refusal.get_or_insert(Notice::new(problem, remedy));
            }
        }
        Some(())
    }

    fn await_stop(&mut self, mut seized: Seized, deadline: u64) {
        loop {
            seized = match seized.poll(self.root) {
                Progress::Gone => return,
                Progress::Stopped(stopped) => {
                    let start = now();
                    self.sample(&stopped);
                    self.cost.held(now() - start);
                    return self.late.extend(stopped.release());
                }
                Progress::Waiting(seized) if now() >= deadline => return self.late.push(seized),
                Progress::Waiting(seized) => seized,
            };
            seized.wait(Duration::from_nanos(PATIENCE));
        }
    }

    fn sample(&mut self, stopped: &Stopped) -> Option<()> {
        let task = stopped.task;
        let thread = self.roster.threads.get_mut(&task)?;
        if stopped.restarts {
            thread.spared_until = now() + RESPITE;
        }
        let schedule = Schedule::read(task)?;
        // A thread that had only just been woken says nothing of where it used its time.
        if stopped.in_call && schedule.turns != thread.seen.turns {
            return None;
        }
        let mut sample = blocked::complete(task, stopped.registers?, stopped.in_call)?;
        sample.cause = Cause::Running { nanos: schedule.ran.saturating_sub(thread.sampled.ran) };
        thread.sampled = schedule;
        let stat = Stat::read(task)?;
        let code = &mut self.roster.processes.get_mut(&task.pid)?.code;
        code.set_image(stat.image, &mut self.events);
        if stat.name != thread.name {
            thread.name.clone_from(&stat.name);
            self.events.push(Event::Named { task, name: stat.name });
        }
        if code.is_unsure_of(sample.registers.ip()?) {
            self.lost += code.replace(process::mappings(task.pid), &mut self.events);
            self.events.push(Event::Sample(sample));
        } else {
            code.hold(sample);
        }
        self.roster.mark_active(task);
        Some(())
    }

    fn poll_late(&mut self, deadline: u64) {
        for seized in std::mem::take(&mut self.late) {
            let is_dead = seized.task().is_exited_main();
            self.await_stop(seized, if is_dead { 0 } else { deadline });
        }
    }

    fn send(&mut self, is_last: bool, waits: &mut Waits, outbox: &mut Outbox) {
        for sample in waits.visit(is_last) {
            if let Some(process) = self.roster.processes.get_mut(&sample.task.pid) {
                process.code.hold(sample);
            }
        }
        for process in self.roster.processes.values_mut() {
            self.lost += process.code.flush(is_last, &mut self.events);
        }
        waits.follow(&mut self.events);
        outbox.send(std::mem::take(&mut self.events));
        outbox.lose(std::mem::take(&mut self.lost));
        for notice in self.refusal.iter().chain(&self.spared) {
            outbox.notice(notice.clone());
        }
        if !self.root.is_traced {
            outbox.account(self.roster.used());
        }
        outbox.report_cost(self.cost.total());
    }

    fn is_over(&self) -> bool {
        match self.root.launched {
            true => !self.roster.processes.contains_key(&self.root.pid),
            false => self.roster.processes.is_empty(),
        }
    }
}

impl Source for Ptrace {
    fn run(
        &mut self,
        shared: &Shared,
        arrivals: &mut Arrivals,
        waits: &mut Waits,
        outbox: &mut Outbox,
    ) {
        let mut scanning = RecurringJob::new(10 * MILLISECOND, 0.01);
        let mut due = now();
        while !shared.is_stopping() {
            scanning.run_if_due(|| {
                let joining = arrivals.take(|pid| self.roster.processes.contains_key(&pid), outbox);
                self.roster.scan(self.root, joining, &mut self.events);
            });
            if self.is_over() && !arrivals.may_come() {
                break;
            }
            self.poll_late(0);
            if self.root.is_traced {
                // Only threads and mappings are followed.
                due = now() + 2 * QUIET_PAUSE;
            } else if now() >= due {
                for task in self.roster.round().into_iter().take_while(|_| !shared.is_stopping()) {
                    self.visit(task);
                    self.poll_late(0);
                }
                let shortest = match self.roster.quiet_time() {
                    Some(time) => (time / 8).clamp(QUIET_PAUSE, IDLE_PAUSE),
                    None => SHORTEST_PERIOD,
                };
                let period = shared.period().max(shortest).max(self.cost.shortest_period());
                // A fixed pause could keep step with a loop in the target.
                let pause = fastrand::u64(period / 2..=period * 3 / 2);
                due = (due + pause).max(now() + pause / 2);
            }
            self.send(false, waits, outbox);
            let retry = if self.late.is_empty() { u64::MAX } else { now() + MILLISECOND };
            sleep::until(due.min(waits.due()).min(retry), shared, []);
        }
        // The kernel lets go of whatever is still seized when this thread ends.
        self.poll_late(now() + SECOND);
        self.roster.scan(self.root, Vec::new(), &mut self.events);
        self.send(true, waits, outbox);
    }
}
