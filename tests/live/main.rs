//! Tests that run sampcov on real processes, built from the sources in `targets/`.

mod support;
mod targets;
