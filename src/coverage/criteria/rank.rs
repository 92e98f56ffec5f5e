//! The number of linearly independent calls among those seen.

use std::collections::BTreeMap;

/// Vectors that are independent modulo a prime are independent, so no rank is too high.
const PRIME: u64 = (1 << 31) - 1;
/// A further place that is 1 in every vector, for the entry. A call may take no test at all.
const ENTRY_PLACE: usize = usize::MAX;

type Vector = BTreeMap<usize, u64>;

#[derive(Default)]
pub struct Basis {
    /// In echelon form, each by its first place.
    rows: BTreeMap<usize, Vector>,
}

impl Basis {
    pub fn rank(&self) -> usize {
        self.rows.len()
    }

    /// Takes how often a call took each edge. Returns whether the rank has grown.
    pub fn add(&mut self, counts: &[(usize, u32)]) -> bool {
        self.remainder(counts).map(|(first, row)| self.rows.insert(first, row)).is_some()
    }

    pub fn spans(&self, counts: &[(usize, u32)]) -> bool {
        self.remainder(counts).is_none()
    }

    /// What the rows leave of a call, with its first place.
    fn remainder(&self, counts: &[(usize, u32)]) -> Option<(usize, Vector)> {
        let places = counts.iter().map(|&(edge, count)| (edge, u64::from(count) % PRIME));
        let mut vector: Vector = places.chain([(ENTRY_PLACE, 1)]).collect();
        loop {
            vector.retain(|_, value| *value != 0);
            let (&first, &factor) = vector.first_key_value()?;
            let Some(row) = self.rows.get(&first) else { return Some((first, vector)) };
            vector.values_mut().for_each(|value| *value = *value * row[&first] % PRIME);
            for (&place, &subtracted) in row {
                let value = vector.entry(place).or_default();
                *value = (*value + PRIME - subtracted * factor % PRIME) % PRIME;
            }
        }
    }
}
