use super::*;

fn syntax(path: &str, source: &str) -> Syntax {
    Syntax::new(Language::of(path).unwrap(), Listing::new(path, source))
}

fn conditions(path: &str, source: &str) -> Vec<String> {
    let syntax = syntax(path, source);
    let all = (0..syntax.clauses.len()).flat_map(|index| syntax.clause(index).conditions());
    all.map(|condition| text(condition.tokens)).collect()
}

#[test]
fn the_conditions_of_c_come_in_order() {
    for (source, expected) in [
        ("if (a<1 && !(p->q || f(x == 2))) g();", &["a<1", "p->q", "x == 2", "f(x == 2)"][..]),
        ("for (i = 0; i < n; i++) s += v[i] ? 1 : 2;", &["i < n", "v[i]"]),
        ("while ((c = next()) != 0) {} while (1) {}", &["(c = next()) != 0"]),
        ("return a /* < */ >=\n  b; puts(\"a < b\");", &["a >= b"]),
        ("#define M(a) \\\n if (a < 1)\nassert(a < 2);", &[]),
    ] {
        assert_eq!(conditions("a.c", source), expected);
    }
}

#[test]
fn generics_patterns_and_tests_of_rust_are_no_conditions() {
    for (source, expected) in [
        ("let v: Vec<u8> = f(); if let Some(x) = v.pop() {}", &[][..]),
        ("match x { A if n > 2 => b == c, _ => false }", &["n > 2", "b == c"]),
        ("if !s.is_empty() && v.any(|x| x < 3) {}", &["s.is_empty()", "x < 3", "v.any(|x| x < 3)"]),
        ("#[cfg(test)] mod t { fn f() { a < b; } } fn g() { c < d; }", &["c < d"]),
    ] {
        assert_eq!(conditions("a.rs", source), expected);
    }
}

#[test]
fn columns_of_c_count_bytes() {
    let syntax = syntax("a.c", "f(\"ééé\"); g();");
    let clause = |column| text(syntax.clause(syntax.clause_at(1, column).unwrap()).tokens);
    assert_eq!([clause(12), clause(14)], ["f(\"ééé\");", "g();"]);
}

#[test]
fn test_files_are_known_by_whole_words() {
    for path in ["tests/a.rs", "src/x/tests.rs", "test_list.c", "list_test.cc", "ListTest.cpp"] {
        assert!(is_test_file(path), "{path}");
    }
    for path in ["src/latest.c", "contest/main.c", "attestation.rs"] {
        assert!(!is_test_file(path), "{path}");
    }
}
