//! What every stage says when it falls short.

use std::fmt;

use serde::Serialize;

/// How to get source lines, for a remedy that does not know the program's language.
pub const WITH_DEBUG_INFO: &str =
    "with debug info (C and C++: -g; Cargo: debug = true; Go: no -s or -w in -ldflags)";

/// The remedy of each notice that the budget has thinned out the samples.
pub const FOR_FEWER_SAMPLES: &str = "raise --budget, or record for longer";

/// The remedy of the notice that even the fewest samples exceed the budget.
pub const FOR_A_KEPT_BUDGET: &str = "raise --budget to what the target can bear";

/// Stands for a watch's problem where traps rule out that a run was missed.
pub const TRAP_NOT_HIT: &str = "a trap lies on it, and has not been hit";

/// Something that makes the results poorer, and the least drastic way to mend it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Notice {
    pub problem: String,
    pub remedy: String,
}

impl Notice {
    pub fn new(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { problem: problem.into(), remedy: remedy.into() }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.problem, self.remedy)
    }
}
