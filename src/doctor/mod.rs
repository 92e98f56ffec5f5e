//! What works on this machine and for one process, and how to mend what does not.

mod code;
mod exact;
mod kernel;

use std::fmt;

use crate::binary::DebugSearch;
use crate::os::process;
use crate::text::clean;
use crate::text::figures::counted;
use crate::text::notice::Notice;

#[derive(Clone, Debug)]
pub struct Checkup {
    pub findings: Vec<Finding>,
    /// Some back end works, for the process if one was given.
    pub can_sample: bool,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub topic: &'static str,
    pub verdict: Verdict,
}

#[derive(Clone, Debug)]
pub enum Verdict {
    Works(String),
    /// Recordings are poorer for it.
    Limited(Notice),
    Fails(Notice),
}

/// Takes no sample and stops no thread.
pub fn examine(pid: Option<i32>, search: &DebugSearch) -> Checkup {
    if let Err(notice) = process::access::check_proc() {
        let findings = vec![Finding { topic: "/proc", verdict: Verdict::Fails(notice) }];
        return Checkup { findings, can_sample: false };
    }
    let mut findings = Vec::new();
    let mut add = |topic, verdict| findings.push(Finding { topic, verdict });
    let usable = pid.filter(|&pid| {
        let result = process::check(pid);
        let is_usable = result.is_ok();
        let works = |()| {
            let threads = counted(process::threads(pid).count() as u64, "thread");
            Verdict::Works(format!("{pid} ({}), {threads}", process::name(pid)))
        };
        add("process", result.map_or_else(|error| Verdict::Fails(error.notice()), works));
        is_usable
    });
    let (perf, ptrace) = (kernel::perf(usable), kernel::ptrace(usable));
    let fails = |verdict: &Verdict| matches!(verdict, Verdict::Fails(_));
    let has_perf = !fails(&perf);
    let can_sample = usable == pid && (has_perf || !fails(&ptrace));
    add("perf", perf);
    if has_perf {
        add("probes", kernel::probes(usable));
        add("locked memory", kernel::locked_memory());
        add("descriptors", kernel::descriptors(usable));
    }
    add("ptrace", ptrace);
    add("waits", kernel::waits(usable));
    add("run --exact", exact::run());
    add("attach --exact", exact::attach());
    findings.extend(usable.iter().flat_map(|&pid| code::examine(pid, search)));
    Checkup { findings, can_sample }
}

impl fmt::Display for Checkup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Finding { topic, verdict } in &self.findings {
            let (mark, text, remedy) = match verdict {
                Verdict::Works(text) => ("ok", text, None),
                Verdict::Limited(notice) => ("limited", &notice.problem, Some(&notice.remedy)),
                Verdict::Fails(notice) => ("FAILS", &notice.problem, Some(&notice.remedy)),
            };
            writeln!(f, "{mark:<8} {topic:<14} {}", clean(text))?;
            if let Some(remedy) = remedy {
                writeln!(f, "{:<23} fix: {}", "", clean(remedy))?;
            }
        }
        let can = if self.can_sample { "can record" } else { "cannot record until that is fixed" };
        write!(f, "\nsampcov {can}.")
    }
}
