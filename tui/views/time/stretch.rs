//! How the keys move a selected stretch of bins.

use std::ops::Range;

/// The bins of a timeline, as they are spread over the columns of a chart.
#[derive(Clone, Copy, Default)]
pub struct Scale {
    pub bins: usize,
    pub columns: usize,
}

impl Scale {
    /// The bins that each column shows: at least one, and all of them in some column.
    pub fn spans(self) -> impl Iterator<Item = Range<usize>> {
        let edge = move |column| column * self.bins / self.columns;
        (0..self.columns).map(move |column| edge(column)..edge(column + 1).max(edge(column) + 1))
    }

    /// Whether each column shows some of these bins.
    pub fn touched(self, bins: &Range<usize>) -> impl Iterator<Item = bool> {
        self.spans().map(|span| span.start < bins.end && bins.start < span.end)
    }

    /// Moves by a column, or by its own length if that is less, so that no bin is passed over.
    /// All time cannot move, and gives way to the first or the last column.
    pub fn moved(self, bins: Range<usize>, later: bool) -> Range<usize> {
        let step = self.bins_in_column().min(bins.len());
        if bins.len() == self.bins {
            return if later { 0..step } else { self.bins - step..self.bins };
        }
        let start = if later { bins.start + step } else { bins.start.saturating_sub(step) };
        self.placed(start, bins.len())
    }

    /// Changes the length by a column or, within one column, by a bin.
    pub fn resized(self, bins: Range<usize>, longer: bool) -> Range<usize> {
        let (length, column) = (bins.len(), self.bins_in_column());
        let length = match longer {
            true if length < column => length + 1,
            true => length + column,
            false if length <= column => length - 1,
            false => (length - column).max(column),
        };
        self.placed(bins.start, length.clamp(1, self.bins))
    }

    fn placed(self, start: usize, length: usize) -> Range<usize> {
        let start = start.min(self.bins - length);
        start..start + length
    }

    fn bins_in_column(self) -> usize {
        self.bins.div_ceil(self.columns.max(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_bin_is_drawn_and_can_be_selected_alone() {
        for bins in [1, 2, 49, 50, 51, 599] {
            let scale = Scale { bins, columns: 50 };
            let mut drawn = Vec::from_iter(scale.spans().flatten());
            drawn.dedup();
            assert_eq!(drawn, Vec::from_iter(0..bins));

            let mut stretch = (0..bins).fold(0..bins, |it, _| scale.resized(it, false));
            for bin in 0..bins {
                assert_eq!(stretch, bin..bin + 1);
                stretch = scale.moved(stretch, true);
            }
            assert_eq!(stretch, bins - 1..bins);
            assert_eq!((0..bins).fold(stretch, |it, _| scale.resized(it, true)), 0..bins);
        }
    }
}
