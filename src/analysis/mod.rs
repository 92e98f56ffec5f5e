//! What a recording means. The dashboard, every report and `diff` read the same analysis.

pub mod coverage;
pub mod diff;
pub mod findings;
pub mod per_test;
pub mod profile;
pub mod unused;

use std::sync::Arc;

pub use coverage::Coverage;
pub use profile::Profile;

use profile::{Filter, Focus};

use crate::recording::Recording;
use crate::scope::Scope;

pub struct Analysis {
    pub recording: Arc<Recording>,
    pub coverage: Coverage,
    pub profile: Profile,
}

impl Analysis {
    pub fn new(recording: Arc<Recording>, scope: &Scope) -> Self {
        Self::focused(recording, scope, Focus::default())
    }

    /// `focus` narrows the profile. Coverage is always of the whole recording.
    pub fn focused(recording: Arc<Recording>, scope: &Scope, focus: Focus) -> Self {
        let filter = Filter { focus, ..Filter::default() };
        let (coverage, profile) = rayon::join(
            || Coverage::new(&recording, scope),
            || Profile::filtered(&recording, filter),
        );
        Self { recording, coverage, profile }
    }
}
