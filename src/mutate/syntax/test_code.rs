//! Tells the tests' own code by the conventions of the three languages.

use std::ops::Range;

use super::{Token, closing};

const DIRECTORIES: [&str; 6] = ["test", "tests", "testing", "unittests", "benches", "examples"];
const WORDS: [&str; 4] = ["test", "tests", "unittest", "unittests"];

/// For a path from the project's directory.
pub fn is_test_file(path: &str) -> bool {
    let (directory, name) = path.rsplit_once('/').unwrap_or(("", path));
    let stem = name.split('.').next().unwrap_or(name);
    directory.split('/').any(|part| DIRECTORIES.contains(&part))
        || stem.split(['_', '-']).any(|word| WORDS.contains(&word))
        || stem.ends_with("Test")
        || stem.ends_with("Tests")
}

pub fn is_test_function(name: &str) -> bool {
    name.split("::").any(|part| part.starts_with("test_") || part.starts_with("TestBody"))
}

/// The items under `#[test]` or `#[cfg(test)]`.
pub fn test_items(tokens: &[Token]) -> Vec<Range<usize>> {
    let item = |start: usize| {
        let end = closing(tokens, start + 1)?;
        let has = |word| tokens[start..end].iter().any(|token| token.is(word));
        if !has("test") || has("not") || has("any") || has("cfg_attr") {
            return None;
        }
        let body = (end..tokens.len()).find(|&at| tokens[at].is_any(&["{", ";"]))?;
        Some(start..closing(tokens, body)?)
    };
    let is_attribute = |&at: &usize| tokens[at].is("#") && tokens[at + 1].is("[");
    (0..tokens.len().saturating_sub(1)).filter(is_attribute).filter_map(item).collect()
}

/// No correct program fails an assertion, so no test could tell that one was weakened.
pub fn is_assertion(clause: &[Token]) -> bool {
    let name = clause[0].text.to_lowercase();
    name.split('_').any(|word| word == "assert")
        && clause.get(1).is_some_and(|next| next.is_any(&["(", "!"]))
}
