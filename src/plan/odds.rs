//! The chance that code which is not seen ran during the recording.

use std::ops::AddAssign;

use crate::inference::Proof;
use crate::recording::{Estimate, Module, Run};
use crate::table::{BlockId, EdgeId, Table};

#[derive(Debug)]
pub struct Odds {
    blocks: Vec<f32>,
    edges: Vec<f32>,
    /// The relative standard error of any sum of chances.
    doubt: f64,
}

/// A sum of chances, over any blocks, lines, branches or functions of any modules.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unseen {
    expected: f64,
    /// The standard error that comes from the model, which all items share.
    error: f64,
}

impl Odds {
    /// `None` while there is too little evidence.
    pub fn new(_module: &Module, _table: &Table, _proof: &Proof, _runs: &[Run]) -> Option<Self> {
        None
    }

    /// For an item that is not seen, and that ran if any of these blocks did.
    pub fn any_of(&self, blocks: impl IntoIterator<Item = BlockId>) -> Unseen {
        self.unseen(blocks.into_iter().map(|block| self.blocks[block.index()]).fold(0.0, f32::max))
    }

    /// For a branch outcome that is not seen.
    pub fn edge(&self, edge: EdgeId) -> Unseen {
        self.unseen(self.edges[edge.index()])
    }

    fn unseen(&self, chance: f32) -> Unseen {
        Unseen { expected: chance.into(), error: f64::from(chance) * self.doubt }
    }
}

impl AddAssign for Unseen {
    fn add_assign(&mut self, other: Self) {
        self.expected += other.expected;
        self.error += other.error;
    }
}

impl Unseen {
    pub fn estimate(self, covered: u32, total: u32) -> Estimate {
        let margin = 1.96 * (self.error.powi(2) + self.expected).sqrt();
        let with = |unseen: f64| covered.saturating_add(unseen as u32).min(total);
        Estimate {
            value: with(self.expected.round()),
            low: with(self.expected - margin),
            high: with((self.expected + margin).ceil()),
        }
    }
}
