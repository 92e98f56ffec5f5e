//! Parts of demangled function names.

use std::borrow::Cow;

/// The name without template or generic arguments, which is the same for all instances.
pub fn without_arguments(name: &str) -> String {
    let mut plain = String::with_capacity(name.len());
    let (mut depth, mut before) = (0u32, ' ');
    for letter in without_go_shapes(name).chars() {
        let is_arrow = letter == '>' && before == '-';
        before = letter;
        match letter {
            '<' if depth > 0 => depth += 1,
            '>' if depth > 0 && !is_arrow => depth -= 1,
            _ if depth > 0 => {}
            '<' if takes_arguments(&plain) => depth = 1,
            _ => plain.push(letter),
        }
    }
    // Rust writes `parse::<u8>`.
    plain.replace("::::", "::").trim_end_matches([':', ' ']).into()
}

/// Go names an instance by the shapes of its arguments, as in `main.Map[go.shape.int]`.
fn without_go_shapes(name: &str) -> Cow<'_, str> {
    match name.find("[go.shape.").zip(name.rfind(']')) {
        Some((open, close)) if open < close => [&name[..open], &name[close + 1..]].concat().into(),
        _ => name.into(),
    }
}

/// Whether a `<` after this text opens arguments, and not `<T as Trait>` or an operator's name.
fn takes_arguments(text: &str) -> bool {
    let ends_name = text.ends_with(|last: char| last.is_alphanumeric() || "_:)]}".contains(last));
    let ends_operator = text.ends_with("< ");
    ends_name && !text.ends_with("operator") || ends_operator
}

/// One name for a function whose copies have these names.
pub fn common_name(names: &[&str]) -> String {
    if names.iter().all(|name| *name == names[0]) {
        return names.first().copied().unwrap_or_default().into();
    }
    let plain = Vec::from_iter(names.iter().map(|name| without_arguments(name)));
    let shortest = plain.iter().min_by_key(|name| (name.len(), *name)).map_or("", |name| name);
    // The parameters of a C++ function differ between its instances.
    let stem = shortest.rsplit_once("::").map_or(0, |(scope, _)| {
        if scope.contains('(') && !scope.contains(')') { 0 } else { scope.len() }
    });
    match shortest[stem..].replacen("operator()", "operator__", 1).find('(') {
        Some(at) if at > 0 && plain.iter().any(|name| !name.starts_with(shortest)) => {
            shortest[..stem + at].into()
        }
        _ => shortest.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instances_lose_their_arguments_and_nothing_else() {
        for (name, plain) in [
            ("max<std::pair<int, int> >(int)", "max(int)"),
            ("Box<int>::operator<(Box<int>)", "Box::operator<(Box)"),
            ("operator<< <char>", "operator<<"),
            ("operator()<int>", "operator()"),
            ("<demo::Pair<T> as core::fmt::Debug>::fmt", "<demo::Pair as core::fmt::Debug>::fmt"),
            ("demo::apply::<fn() -> u8>::{closure#0}", "demo::apply::{closure#0}"),
            ("demo::parse::<u8>", "demo::parse"),
            ("main.Map[go.shape.int_0]", "main.Map"),
            ("main.(*List[go.shape.[]uint8,go.shape.int]).Add.func1", "main.(*List).Add.func1"),
            ("Row<int>::operator[](int)", "Row::operator[](int)"),
        ] {
            assert_eq!(without_arguments(name), plain);
        }
    }

    #[test]
    fn copies_share_what_their_names_have_in_common() {
        for (names, common) in [
            (["max<int>(int)", "max<int>(int)"], "max<int>(int)"),
            (["a::max<int>(int)", "a::max<a::B>(a::B)"], "a::max"),
            (["Box<int>::size() const", "Box<char>::size() const"], "Box::size() const"),
            (["demo::serve::{{closure}}", "demo::serve"], "demo::serve"),
        ] {
            assert_eq!(common_name(&names), common);
        }
    }
}
