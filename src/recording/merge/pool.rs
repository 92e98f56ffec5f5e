//! Pools what two recordings know of one build. Each rule is a union, a least or a greatest, so
//! neither order nor repetition matters.

use std::cmp::Ordering;
use std::sync::Arc;

use crate::cfg::Table;
use crate::recording::Module;

pub fn add(known: &mut Module, other: Module) {
    if (&other.path, other.modified) < (&known.path, known.modified) {
        (known.path, known.modified) = (other.path, other.modified);
    }
    known.image = known.image.start.min(other.image.start)..known.image.end.max(other.image.end);
    known.is_program |= other.is_program;
    known.has_lines = known.has_lines.max(other.has_lines);
    for (name, ranges) in other.inlined {
        let known = known.inlined.entry(name).or_default();
        let ends = |range: &std::ops::Range<_>| (range.start, range.end);
        if ranges.iter().map(ends).gt(known.iter().map(ends)) {
            *known = ranges;
        }
    }
    Arc::make_mut(&mut known.places).absorb(&other.places);
    Arc::make_mut(&mut known.facts).extend(other.facts.iter());
    let tables = compare(&other.table, &known.table);
    known.traps.merge(other.traps, tables == Ordering::Equal);
    // Trials are keyed by a table's ids, so they go with their table.
    match tables {
        Ordering::Less => {}
        Ordering::Greater => (known.table, known.trials) = (other.table, other.trials),
        Ordering::Equal => {
            let trials = Arc::make_mut(&mut known.trials);
            for (&goal, &trial) in other.trials.iter() {
                trials.entry(goal).and_modify(|known| *known = trial.max(*known)).or_insert(trial);
            }
        }
    }
}

/// Tables of one build differ if only one host had its debug file. The one with more lines wins.
fn compare(a: &Option<Arc<Table>>, b: &Option<Arc<Table>>) -> Ordering {
    match (a, b) {
        (Some(a), Some(b)) if Arc::ptr_eq(a, b) => Ordering::Equal,
        (Some(a), Some(b)) => {
            let size = |table: &Table| {
                (table.lines.len(), table.functions.len(), table.origins.functions.len())
            };
            size(a).cmp(&size(b)).then_with(|| a.packed().cmp(b.packed()))
        }
        _ => a.is_some().cmp(&b.is_some()),
    }
}
