//! The CPUs that threads can run on.

use std::collections::BTreeSet;
use std::fs;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

/// The online CPUs. A container may be shown a false list of those, so this adds each that the
/// kernel itself says sampcov or one of these threads may run on.
pub fn usable(threads: impl IntoIterator<Item = i32>) -> BTreeSet<usize> {
    let listed = fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default();
    let mut cpus = parse(&listed).unwrap_or_default();
    let mut previous = None;
    for tid in threads.into_iter().chain([0]) {
        if let Ok(allowed) = sched_getaffinity(Pid::from_raw(tid))
            && previous.replace(allowed) != Some(allowed)
        {
            cpus.extend((0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)));
        }
    }
    cpus
}

fn parse(list: &str) -> Option<BTreeSet<usize>> {
    let mut cpus = BTreeSet::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cpus.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_numbers_may_have_gaps() {
        assert_eq!(parse("0-2,5,8-9\n"), Some([0, 1, 2, 5, 8, 9].into()));
        assert_eq!(parse(""), None);
    }
}
