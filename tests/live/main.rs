//! Tests that run sampcov on real processes, built from the sources in `targets/`.

mod commands;
mod corruption;
mod debug_info;
mod recordings;
mod support;
mod targets;
