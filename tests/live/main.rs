//! Tests that run sampcov on real processes, built from the sources in `targets/`.

mod commands;
mod corruption;
mod dashboard;
mod debug_info;
mod harmless;
mod launching;
mod recordings;
mod refusals;
mod support;
mod targets;
mod timers;
mod trees;
