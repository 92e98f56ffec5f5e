//! The globs of one option. `*` also matches `/`.

use globset::{Glob, GlobSet};

use super::Error;

#[derive(Clone, Debug, Default)]
pub struct Patterns(GlobSet);

impl Patterns {
    /// A relative pattern matches from any directory on, and a directory stands for all below it.
    pub fn paths(option: &'static str, patterns: &[String]) -> Result<Self, Error> {
        let mut globs = Vec::new();
        for pattern in patterns {
            Glob::new(pattern).map_err(|source| Error::Glob { option, source })?;
            let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
            let before = if pattern.starts_with('/') { "" } else { "*/" };
            for form in forms(pattern).flat_map(|form| [format!("{before}{form}"), form]) {
                globs.extend([format!("{form}/*"), form]);
            }
        }
        Self::new(option, &globs)
    }

    /// A pattern matches from any `::` on.
    pub fn functions(patterns: &[String]) -> Result<Self, Error> {
        let forms = patterns.iter().flat_map(|pattern| forms(pattern));
        let globs: Vec<String> = forms.flat_map(|form| [format!("*::{form}"), form]).collect();
        Self::new("--function", &globs)
    }

    /// A pattern matches whole words of a command line, and a program by its file name too.
    pub fn tests(patterns: &[String]) -> Result<Self, Error> {
        let forms = patterns.iter().flat_map(|pattern| forms(pattern));
        let starts = forms.flat_map(|form| [format!("*[/ ]{form}"), form]);
        Self::new("--test", &Vec::from_iter(starts.flat_map(|form| [format!("{form} *"), form])))
    }

    fn new(option: &'static str, globs: &[String]) -> Result<Self, Error> {
        let globs: Result<Vec<Glob>, _> = globs.iter().map(|glob| Glob::new(glob)).collect();
        globs.and_then(GlobSet::new).map(Self).map_err(|source| Error::Glob { option, source })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    pub fn matches_function(&self, name: &str) -> bool {
        !self.is_empty() && (self.matches(name) || short_names(name).any(|name| self.matches(name)))
    }
}

/// The pattern as a glob, and with its brackets and braces as plain text, because names such as
/// `[vdso]`, `operator[]` and `main::{{closure}}` contain them.
fn forms(pattern: &str) -> impl Iterator<Item = String> {
    let plain = pattern.split('*').map(globset::escape).collect::<Vec<_>>().join("*");
    let plain = Some(plain).filter(|plain| plain != pattern);
    plain.into_iter().chain([pattern.into()]).filter(|form| Glob::new(form).is_ok())
}

/// The name without a compiler's suffix, parameters or return type; then without template
/// arguments too.
fn short_names(name: &str) -> impl Iterator<Item = &str> {
    let name = name.split_once(" [clone ").map_or(name, |(name, _)| name);
    let is_symbol = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.');
    let name = match name.split_once('.') {
        Some((function, _)) if name.chars().all(is_symbol) => function,
        _ => name,
    };
    let name = name.trim_end_matches(['&', ' ']).trim_end_matches(" volatile");
    let name = without_return_type(without_group(name.trim_end_matches(" const"), '(', ')'));
    let name = name.split_once("[abi:").map_or(name, |(name, _)| name);
    [name, without_group(name, '<', '>').trim_end_matches("::")].into_iter()
}

/// Cuts off a bracketed group at the end.
fn without_group(name: &str, open: char, close: char) -> &str {
    let mut depth = 0;
    let start = name.rfind(|c| {
        depth += i32::from(c == close) - i32::from(c == open);
        depth == 0
    });
    start.filter(|_| name.ends_with(close)).map_or(name, |start| &name[..start])
}

/// Only a template's name has a return type, which ends at the last space outside brackets.
fn without_return_type(name: &str) -> &str {
    let mut depth = 0;
    let space = name.rfind(|c| {
        depth += i32::from(matches!(c, '>' | ')')) - i32::from(matches!(c, '<' | '('));
        depth == 0 && c == ' '
    });
    space.filter(|_| name.ends_with('>')).map_or(name, |space| &name[space + 1..])
}
