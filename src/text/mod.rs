//! Text for people: names from the target made fit for a terminal, numbers, and notices.

pub mod figures;
pub mod names;
pub mod notice;

use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Replaces whatever a terminal would obey instead of show: controls and changes of direction.
pub fn clean(text: &str) -> Cow<'_, str> {
    let obeyed =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(obeyed) {
        return text.into();
    }
    let shown = |c| match c {
        '\t' => ' ',
        c if obeyed(c) => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.chars().map(shown).collect()
}

/// Cleans a function's name and fits it in `width` columns. Parameters and type arguments go
/// first, then the outer namespaces, so that the function's own name is the last to be cut.
pub fn shorten(name: &str, width: usize) -> String {
    let name = clean(name);
    if name.width() <= width {
        return name.into_owned();
    }
    // Code without a symbol is named by its module and its offset, which alone tells it apart.
    if let Some((module, offset)) = name.rfind("+0x").map(|at| name.split_at(at))
        && offset.width() < width
    {
        return keep_start(module, width - offset.width()) + offset;
    }
    let mut short = String::new();
    for depth in [3, 2, 1] {
        short = fold_brackets(&name, depth);
        if short.width() <= width {
            return short;
        }
    }
    let short = without_trait(&short).replace("(…)::", "").replace("(…)", "");
    if short.width() <= width {
        return short;
    }
    let mut last = short.as_str();
    for (at, _) in short.match_indices("::") {
        // `{{closure}}` or `operator()` alone tells nothing.
        if short[at + 2..].starts_with('{') || short[at + 2..].starts_with("operator()") {
            break;
        }
        if short[at..].width() < width {
            return format!("…{}", &short[at..]);
        }
        last = &short[at + 2..];
    }
    keep_start(last, width)
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// The longest directory that holds all the paths, with its last `/`; or nothing.
pub fn common_directory<'a>(paths: impl IntoIterator<Item = &'a String>) -> &'a str {
    let mut paths = paths.into_iter();
    let first = paths.next().map_or("", |path| path.trim_end_matches(|c| c != '/'));
    paths.fold(first, |common, path| {
        let mut directories = common.rmatch_indices('/').map(|(at, _)| &common[..=at]);
        directories.find(|directory| path.starts_with(directory)).unwrap_or_default()
    })
}

/// Cleans a path and fits it in `width` columns, dropping whole directories from the front.
pub fn shorten_path(path: &str, width: usize) -> String {
    let path = clean(path);
    if path.width() <= width || width == 0 {
        return keep_start(&path, width);
    }
    let starts = path.match_indices('/').map(|(at, _)| at);
    if let Some(tail) = starts.map(|at| &path[at..]).find(|tail| tail.width() < width) {
        return format!("…{tail}");
    }
    let name = file_name(&path);
    if name.width() <= width {
        return name.to_owned();
    }
    let tail: Vec<char> = within(name.chars().rev(), width - 1).collect();
    std::iter::once('…').chain(tail.into_iter().rev()).collect()
}

/// Cleans a text and cuts its end to fit in `width` columns.
pub fn keep_start(text: &str, width: usize) -> String {
    let text = clean(text);
    match width {
        _ if text.width() <= width => text.into_owned(),
        0 => String::new(),
        _ => within(text.chars(), width - 1).chain(['…']).collect(),
    }
}

fn within(chars: impl Iterator<Item = char>, mut room: usize) -> impl Iterator<Item = char> {
    chars.map_while(move |c| {
        room = room.checked_sub(c.width().unwrap_or(0))?;
        Some(c)
    })
}

/// Replaces what lies `limit` brackets deep with `…`. The brackets of `<T as Trait>` do not count.
fn fold_brackets(name: &str, limit: usize) -> String {
    let mut folded = String::new();
    let (mut open, mut depth) = (Vec::new(), 0);
    for (at, c) in name.char_indices() {
        let before = &name[..at];
        let is_operator = || before.trim_end_matches(['<', '>', '=', '-']).ends_with("operator");
        match c {
            '<' if is_operator() => {}
            '(' if before.ends_with("operator") => {}
            '<' | '(' => {
                if depth < limit {
                    folded.push(c);
                }
                let counts = !(at == 0 && c == '<');
                open.push(counts);
                depth += usize::from(counts);
                continue;
            }
            '>' if is_operator() || before.ends_with('-') => {}
            ')' if before.ends_with("operator(") => {}
            '>' | ')' => depth -= usize::from(open.pop().unwrap_or(false)),
            _ => {}
        }
        if depth < limit {
            folded.push(c);
        } else if !folded.ends_with('…') {
            folded.push('…');
        }
    }
    folded
}

/// Drops folded type arguments, and turns Rust's `<Type as Trait>::method` into `Type::method`.
fn without_trait(name: &str) -> String {
    let plain = name.replace("::<…>", "").replace("<…>", "");
    match plain.strip_prefix('<').and_then(|rest| rest.split_once(">::")) {
        Some((owner, method)) => {
            format!("{}::{method}", owner.split(" as ").next().unwrap_or(owner))
        }
        None => plain,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn controls_never_pass() {
        assert_eq!(clean("a\x1b[2J\tb\u{9b}\u{202e}é"), "a\u{fffd}[2J b\u{fffd}\u{fffd}é");
    }

    #[test]
    fn the_telling_part_of_a_name_remains() {
        let cpp = "std::vector<std::pair<int, long>, std::allocator<int> >::push_back(int const&)";
        assert_eq!(shorten(cpp, 40), "std::vector<…>::push_back(…)");
        assert_eq!(shorten(cpp, 20), "…::vector::push_back");
        assert_eq!(shorten(cpp, 9), "push_back");
        assert_eq!(shorten(cpp, 5), "push…");
        let rust = "<app::store::Index<K, V> as core::iter::Iterator>::next";
        assert_eq!(shorten(rust, 30), "app::store::Index::next");
        assert_eq!(shorten("app::vm::<impl app::Context>::run::<u8>", 12), "app::vm::run");
        assert_eq!(shorten("libcrypto.so.3+0x5a30", 12), "libc…+0x5a30");
        assert_eq!(shorten("app::server::accept::{{closure}}", 19), "accept::{{closure}}");
        assert_eq!(
            shorten("ns::Big<int, long>::operator<<(int, int)", 25),
            "ns::Big<…>::operator<<(…)"
        );
    }

    #[test]
    fn a_path_keeps_its_end() {
        assert_eq!(shorten_path("/home/me/app/src/main.c", 14), "…/src/main.c");
        assert_eq!(shorten_path("/src/long_name.c:12", 8), "…me.c:12");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn anything_fits(text in "[a-c<>():/ 世\x1b]{0,40}", width in 0..30usize) {
            for short in [shorten, shorten_path, keep_start].map(|fit| fit(&text, width)) {
                prop_assert!(short.width() <= width && !short.contains('\x1b'), "{short:?}");
            }
        }
    }
}
