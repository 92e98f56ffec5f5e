//! The text that the user is looking for.

use ratatui::style::Style;
use ratatui::text::Span;

use crate::tui::theme;

/// Case matters only if the text has a capital letter.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Search(pub String);

/// Where to look, from the selected row.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// Forward, with the selected row first, as while the text is being typed.
    Here,
    Forward,
    Backward,
}

impl Direction {
    pub fn new(forward: bool) -> Self {
        if forward { Self::Forward } else { Self::Backward }
    }

    /// All rows, from the one at or next to `from`, and around the end.
    pub fn rows(self, from: usize, len: usize) -> impl Iterator<Item = usize> {
        (0..len).map(move |step| match self {
            Self::Here => (from + step) % len,
            Self::Forward => (from + step + 1) % len,
            Self::Backward => (from + len - step - 1) % len,
        })
    }
}

impl Search {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, text: &str) -> bool {
        let wanted = self.0.as_bytes();
        if wanted.iter().any(u8::is_ascii_uppercase) {
            return text.contains(&self.0);
        }
        let mut parts = text.as_bytes().windows(wanted.len().max(1));
        parts.any(|part| part.eq_ignore_ascii_case(wanted))
    }

    /// Shows `shown`, marked if the `whole` text that it stands for matches.
    pub fn mark(&self, whole: &str, shown: String, style: Style) -> Span<'static> {
        Span::styled(shown, if self.matches(whole) { theme::MATCH } else { style })
    }
}
