//! Tests that run sampcov on real processes, built from the sources in `targets/`.

mod accuracy;
mod budget;
mod builds;
mod commands;
mod corruption;
mod dashboard;
mod debug_info;
mod exact;
mod exports;
mod following;
mod harmless;
mod launching;
mod layout;
mod mappings;
mod probes;
mod quiet;
mod recordings;
mod refusals;
mod scope;
mod shares;
mod short_runs;
mod stacks;
mod support;
mod targets;
mod timers;
mod trees;
