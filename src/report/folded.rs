//! One line for each stack, `outer;inner count`, for speedscope and the flame graph scripts.

use std::io::{self, Write};

use super::Report;
use crate::text::clean;

/// Counts are in proportion to time, and are scaled so that they add up to the number of samples.
pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let (profile, tree) = (report.profile, report.profile.call_tree());
    // The format has no escape for the `;` in a name such as `[u8; 4]`.
    let names = profile.functions().iter().map(|function| clean(&function.name).replace(';', ":"));
    let names: Vec<_> = names.collect();
    let all = profile.total();
    let (mut nanos, mut written) = (0u64, 0);
    let mut stack = Vec::new();
    let mut pending: Vec<_> = tree.children(0).rev().collect();
    while let Some(index) = pending.pop() {
        let call = &tree.calls()[index];
        pending.extend(tree.children(index).rev());
        stack.truncate(call.depth as usize - 1);
        stack.extend(call.function.map(|function| names[function as usize].as_str()));
        // Rounding the running sum keeps every subtree within one sample of its share.
        nanos = nanos.saturating_add(call.own.nanos);
        let due = (nanos as f64 / all.nanos as f64 * all.samples as f64).round() as u64;
        if due > written {
            writeln!(out, "{} {}", stack.join(";"), due - written)?;
            written = due;
        }
    }
    Ok(())
}
