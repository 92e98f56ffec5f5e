//! One name for a function, whether it comes from a symbol or from DWARF.

use cpp_demangle::DemangleOptions;

/// What compilers append, after a dot, to name a part or a specialised copy of a function.
const CLONE_MARKS: [&str; 10] = [
    "cold",
    "part",
    "isra",
    "constprop",
    "llvm",
    "lto_priv",
    "localalias",
    "__uniq",
    "specialized",
    "argelim",
];

/// The name as the source has it: no hash, clone suffix or symbol version. C++ keeps its parameters.
pub fn demangle(symbol: &str) -> String {
    let name = without_clone_marks(symbol.split('@').next().unwrap_or(symbol));
    if !is_mangled(name) {
        return name.to_owned();
    }
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return format!("{rust:#}");
    }
    let options = DemangleOptions::new().no_return_type();
    let cpp = cpp_demangle::Symbol::new(name).ok();
    cpp.and_then(|cpp| cpp.demangle_with_options(&options).ok()).unwrap_or_else(|| name.to_owned())
}

fn is_mangled(name: &str) -> bool {
    name.starts_with("_Z") || name.starts_with("_R")
}

fn without_clone_marks(mut name: &str) -> &str {
    let last_part = |name| str::rsplit_once(name, '.').filter(|(rest, _)| !rest.is_empty());
    while let Some((rest, part)) = last_part(name) {
        let is_number = !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        name = match last_part(rest) {
            _ if CLONE_MARKS.contains(&part) => rest,
            Some((_, mark)) if is_number && CLONE_MARKS.contains(&mark) => rest,
            // A bare number tells static functions apart. In Go's `main.init.0` it is the name.
            None if is_number => rest,
            Some(_) if is_number && is_mangled(rest) => rest,
            _ => break,
        };
    }
    name
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn parts_copies_and_versions_take_the_name_of_their_function() {
        for (symbol, name) in [
            ("parse.part.0.cold", "parse"),
            ("parse.constprop.0.isra.12", "parse"),
            ("parse.lto_priv.0", "parse"),
            ("parse.17", "parse"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("_ZN4json5parseEPKci.cold", "json::parse(char const*, int)"),
            ("_Z3maxIiET_S0_S0_.isra.0", "max<int>(int, int)"),
            ("_ZN4demo5parse17h0123456789abcdefE.llvm.4711", "demo::parse"),
            (
                "_ZN26_$LT$demo..cold..Store$GT$3get17h0123456789abcdefE.9",
                "<demo::cold::Store>::get",
            ),
            ("_RNvCs1234_4demo5parse.llvm.4711", "demo::parse"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }

    #[test]
    fn other_names_stay_as_they_are() {
        for name in ["f", "i", "cold", ".cold", "main.init.0", "main._omp_fn.0", "_Zebra", ""] {
            assert_eq!(demangle(name), name);
        }
    }
}
