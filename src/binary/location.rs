//! Where an address lies in the source.

/// One function's part in an address. `Text` is a string, or the index of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location<Text> {
    /// Demangled.
    pub function: Text,
    /// The file and line where the function is declared.
    pub declared: Option<(Text, u32)>,
    /// The file and line of the address, or of the call that was inlined there.
    pub source: Option<(Text, u32)>,
}

impl<Text> Location<Text> {
    pub fn map<'a, U>(&'a self, mut text: impl FnMut(&'a Text) -> U) -> Location<U> {
        Location {
            function: text(&self.function),
            declared: self.declared.as_ref().map(|(file, line)| (text(file), *line)),
            source: self.source.as_ref().map(|(file, line)| (text(file), *line)),
        }
    }
}
