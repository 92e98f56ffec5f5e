//! The findings of one function so far.

use std::collections::BTreeSet;

use super::rank::Basis;
use crate::recording::walks::Finding;

/// Holds only such whole calls as raise the rank, since there is no end of others.
#[derive(Default)]
pub(super) struct Known {
    findings: BTreeSet<Finding>,
    basis: Basis,
}

impl Known {
    pub fn findings(&self) -> &BTreeSet<Finding> {
        &self.findings
    }

    pub fn would_gain(&self, finding: &Finding) -> bool {
        match finding {
            Finding::Call(counts) => !self.basis.spans(counts),
            _ => !self.findings.contains(finding),
        }
    }

    /// Returns whether it is new.
    pub fn add(&mut self, finding: &Finding) -> bool {
        let is_new = match finding {
            Finding::Call(counts) => self.basis.add(counts),
            _ => !self.findings.contains(finding),
        };
        is_new && self.findings.insert(finding.clone())
    }
}
