//! The targets themselves.

use crate::support::{Build, Sandbox};

#[test]
fn the_examples_build_without_warnings_and_get_ready() {
    let sandbox = Sandbox::unprivileged();
    for source in ["demo.c", "split.c", "percent.c", "deep.c", "shapes.cpp", "quadratic.rs"] {
        let strict: &[_] = if source.ends_with(".rs") {
            &["-Dwarnings"]
        } else {
            &["-Wall", "-Wextra", "-Werror"]
        };
        let program = Build::new(source).flags(strict).finish();
        assert!(sandbox.spawn(&program, &[]).is_alive(), "{source}");
    }
}
