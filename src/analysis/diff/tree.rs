//! The call trees of two profiles as one, matched by the names along each path.

use std::collections::BTreeMap;

use super::Pair;
use super::hotspots::noise;
use crate::analysis::Profile;

/// A function, reached along one path in either profile or in both.
#[derive(Debug)]
pub struct PairedCall<'a> {
    pub name: &'a str,
    /// The root's is 0.
    pub depth: u32,
    /// Of all time, in the call and below it.
    pub share: Pair<f64>,
    /// The share moved by more than sampling can explain.
    pub has_moved: bool,
}

/// Each call is followed by its children, in order of name.
pub fn paired_calls(profiles: Pair<&Profile>) -> Vec<PairedCall<'_>> {
    let samples = profiles.map(|profile| profile.total().samples as f64);
    let share = |profile: &Profile, calls: &[usize]| -> f64 {
        let all = profile.call_tree().calls();
        calls.iter().fold(0.0, |sum, &call| sum + profile.share(all[call].total))
    };
    let mut paired = Vec::new();
    // Siblings may share a name, so each side has a list of calls.
    let mut pending = vec![("all", 0, Pair { old: vec![0], new: vec![0] })];
    while let Some((name, depth, calls)) = pending.pop() {
        let share =
            Pair { old: share(profiles.old, &calls.old), new: share(profiles.new, &calls.new) };
        paired.push(PairedCall { name, depth, share, has_moved: false });
        let mut named = BTreeMap::<&str, Pair<Vec<usize>>>::new();
        for (name, child) in children(profiles.old, &calls.old) {
            named.entry(name).or_default().old.push(child);
        }
        for (name, child) in children(profiles.new, &calls.new) {
            named.entry(name).or_default().new.push(child);
        }
        pending.extend(named.into_iter().rev().map(|(name, calls)| (name, depth + 1, calls)));
    }
    let count = paired.len();
    for PairedCall { share, has_moved, .. } in &mut paired[1..] {
        *has_moved = (share.new - share.old).abs() > noise(*share, samples, count);
    }
    paired
}

fn children<'a>(profile: &'a Profile, calls: &[usize]) -> impl Iterator<Item = (&'a str, usize)> {
    let tree = profile.call_tree();
    let children = calls.iter().flat_map(|&call| tree.children(call));
    children.map(|child| (profile.name(&tree.calls()[child]), child))
}
