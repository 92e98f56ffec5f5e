//! What became of each watch.

use std::cmp::Reverse;

use crate::recording::{Run, StackId, ThreadId, Watch};
use crate::report::Report;
use crate::text::figures::{counted, seconds};
use crate::text::notice::TRAP_NOT_HIT;

/// The most threads that are named for one watch.
const THREADS: usize = 8;

/// A function, with its file and line.
type Step = (String, Option<(String, u32)>);

pub fn watches<'a>(report: &Report<'a>) -> impl Iterator<Item = (&'a Run, &'a Watch)> + use<'a> {
    let runs = report.recording.runs.iter();
    runs.flat_map(|run| run.watches.iter().map(move |watch| (run, watch)))
}

/// One sentence, and the lines that go beneath it: the stack of the hit, or who was watched.
pub fn describe(report: &Report, run: &Run, watch: &Watch) -> (String, Vec<String>) {
    let thread = |id: ThreadId| {
        let thread = &run.threads[id.0 as usize];
        format!("thread {} ({})", thread.name, thread.tid)
    };
    let place = &watch.place;
    if let Some(hit) = watch.hit {
        let frames = stack(report, hit.stack).map(|(function, source)| match source {
            Some((file, line)) => format!("{function} at {file}:{line}"),
            None => function,
        });
        let (when, who) = (seconds(hit.elapsed), thread(hit.thread));
        return (format!("{place}: first hit after {when}, on {who}"), frames.collect());
    }
    if watch.problem.as_deref() == Some(TRAP_NOT_HIT) {
        return (format!("{place}: not run; {TRAP_NOT_HIT}"), Vec::new());
    }
    let mut watched = watch.watched.clone();
    watched.sort_by_key(|&(id, time)| (Reverse(time), id));
    let sentence = match watched.len() as u64 {
        0 => format!("{place}: not watched"),
        count => {
            format!("{place}: not seen; watched without a gap on {}", counted(count, "thread"))
        }
    };
    let mut details = Vec::from_iter(watch.problem.clone());
    let (named, others) = watched.split_at(watched.len().min(THREADS));
    details.extend(named.iter().map(|&(id, time)| format!("{} on {}", seconds(time), thread(id))));
    details.extend(others.last().map(|&(_, least)| {
        format!("{} or more on {}", seconds(least), counted(others.len() as u64, "other thread"))
    }));
    (sentence, details)
}

/// Innermost first, inlined functions included.
pub fn stack(report: &Report, stack: StackId) -> impl Iterator<Item = Step> {
    let stacks = &report.recording.stacks;
    stacks.walk(stack).flat_map(|frame| {
        let chain = report.locate(stacks.frame(frame)).into_iter();
        chain.map(|location| (location.function, location.source))
    })
}
