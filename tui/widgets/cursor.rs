//! The selected row of a list, and the part of the list that is on the screen.

use std::ops::Range;

use crate::tui::keys::Motion;

/// Rows kept in sight above and below the selection.
const MARGIN: usize = 3;

/// `Item` names a row in a way that outlasts a change of order.
pub struct Cursor<Item = ()> {
    index: usize,
    /// `None` until the user picks a row, so that till then the top row is the selected one.
    item: Option<Item>,
    top: usize,
    page: usize,
    len: usize,
}

impl<Item> Default for Cursor<Item> {
    fn default() -> Self {
        // Nothing is in sight yet, so the first selection is put in the middle.
        Self { index: 0, item: None, top: usize::MAX, page: 1, len: 0 }
    }
}

impl<Item> Cursor<Item> {
    pub fn index(&self) -> usize {
        self.index
    }

    /// `item_at` names a row of those last drawn.
    pub fn go(&mut self, motion: Motion, item_at: impl FnOnce(usize) -> Option<Item>) {
        self.index = motion.from(self.index, self.page).min(self.len.saturating_sub(1));
        self.item = item_at(self.index);
    }

    /// Selects an item, wherever the next `follow` finds it.
    pub fn seek(&mut self, item: Item) {
        self.item = Some(item);
    }

    /// Moves to the row that has the selected item now.
    pub fn follow(&mut self, len: usize, is_at: impl Fn(&Item, usize) -> bool) {
        let Some(item) = &self.item else { return };
        let mut rows = (self.index < len).then_some(self.index).into_iter().chain(0..len);
        self.index = rows.find(|&row| is_at(item, row)).unwrap_or(self.index);
    }

    /// The rows to draw. A selection that has jumped out of sight is put in the middle.
    pub fn window(&mut self, len: usize, height: u16) -> Range<usize> {
        (self.len, self.page) = (len, usize::from(height).max(1));
        self.index = self.index.min(len.saturating_sub(1));
        if self.index + 1 < self.top || self.index > self.top + self.page {
            self.top = self.index.saturating_sub(self.page / 2);
        }
        let margin = MARGIN.min((self.page - 1) / 2);
        let lowest = (self.index + margin + 1).saturating_sub(self.page);
        self.top = self.top.clamp(lowest, self.index.saturating_sub(margin));
        self.top = self.top.min(len.saturating_sub(self.page));
        self.top..len.min(self.top + usize::from(height))
    }
}
