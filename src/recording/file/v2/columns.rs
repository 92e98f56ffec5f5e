//! Indexes as distances from one another, and lists of them, for the sections of a table.

use serde::{Deserialize, Serialize};

use super::{Malformed, require};
use crate::cfg::Lists;

#[derive(Default, Serialize, Deserialize)]
pub struct ListColumns {
    lengths: Vec<u32>,
    items: Vec<Step>,
}

/// The way from one index to another, plus one unless it leads back. 0 stands for no index.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Step(i64);

impl Step {
    /// Moves `at` to the index, if there is one.
    pub fn to(index: Option<u32>, at: &mut u32) -> Self {
        let distance = |index| i64::from(index) - i64::from(std::mem::replace(at, index));
        Self(index.map(distance).map_or(0, |distance| distance + i64::from(distance >= 0)))
    }

    pub fn optional(self, at: &mut u32, limit: usize) -> Result<Option<u32>, Malformed> {
        (self.0 != 0).then(|| self.follow(at, limit)).transpose()
    }

    pub fn follow(self, at: &mut u32, limit: usize) -> Result<u32, Malformed> {
        let index = i64::from(*at).saturating_add(self.0 - i64::from(self.0 > 0));
        require(self.0 != 0 && (0..limit as i64).contains(&index), "an index is out of range")?;
        *at = index as u32;
        Ok(*at)
    }
}

impl ListColumns {
    pub fn push(&mut self, list: impl ExactSizeIterator<Item = Step>) {
        self.lengths.push(list.len() as u32);
        self.items.extend(list);
    }

    pub fn lists(&self, count: usize) -> Result<impl Iterator<Item = &[Step]>, Malformed> {
        let total: u64 = self.lengths.iter().copied().map(u64::from).sum();
        require(self.lengths.len() == count && total == self.items.len() as u64, UNEVEN)?;
        let mut rest = &self.items[..];
        Ok(self.lengths.iter().filter_map(move |&length| rest.split_off(..length as usize)))
    }

    pub fn near_blocks<T>(
        &self,
        count: usize,
        item: impl Fn(Step, &mut u32) -> Result<T, Malformed>,
    ) -> Result<Lists<T>, Malformed> {
        let mut lists = Lists::default();
        for (steps, block) in self.lists(count)?.zip(0..) {
            lists.try_push(steps.iter().map(|&step| item(step, &mut { block })))?;
        }
        Ok(lists)
    }
}

pub const UNEVEN: &str = "a table's columns differ in length";
