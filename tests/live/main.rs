//! Tests that run sampcov on real processes, built from the sources in `targets/`.

mod corruption;
mod debug_info;
mod support;
mod targets;
