//! Function names: demangling, compiler-made clones, and what a name says about its owner.

/// Suffixes of the copies and pieces that compilers make of a function.
const CLONE_SUFFIXES: [&str; 12] = [
    "cold",
    "part",
    "isra",
    "constprop",
    "lto_priv",
    "localalias",
    "llvm",
    "__uniq",
    "__part",
    "specialized",
    "clone",
    "argprom",
];

/// What runs before and after `main`, and is not already marked by an underscore.
const START_UP: [&str; 6] =
    ["main", "frame_dummy", "register_tm_clones", "deregister_tm_clones", "MAIN__", "main.main"];

/// What Go's runtime runs everything else from.
const GO_ROOTS: [&str; 8] = ["goexit", "main", "mstart", "mstart0", "mstart1", "mcall", "systemstack", "rt0_go"];

const LIBRARY_PREFIXES: [&str; 6] = ["std::", "core::", "alloc::", "hashbrown::", "operator new", "operator delete"];

/// Words that demanglers write although the mangled name does not spell them.
const UNSPELLED: &str = "std allocator basic_string string basic_istream istream basic_ostream ostream basic_iostream \
                         iostream closure shim vtable reify";

/// A C++ or Rust symbol as its source spells it. Other names come back as they are.
pub fn demangle(symbol: &str) -> String {
    if let Ok(name) = rustc_demangle::try_demangle(symbol) {
        return format!("{name:#}");
    }
    // Without the prefix test, a C function called `f` would be read as the type `float`.
    let cpp = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()?.demangle().ok());
    cpp.flatten().unwrap_or_else(|| symbol.into())
}

/// The name under which a symbol is a target: `work.part.0.cold` and `work.isra.0` are both `work`.
pub fn function_name(symbol: &str) -> String {
    let mut name = symbol.split_once('@').filter(|_| !symbol.contains(['{', '<'])).map_or(symbol, |(name, _)| name);
    let is_clone = |dot: usize| CLONE_SUFFIXES.contains(&name[dot + 1..].split('.').next().unwrap_or_default());
    // Rust's older mangling writes `::` as two dots.
    if let Some(dot) =
        name.match_indices('.').map(|(dot, _)| dot).find(|&dot| is_clone(dot) && !name[..dot].ends_with('.'))
    {
        name = &name[..dot];
    }
    demangle(name)
}

/// Whether the symbol is a piece that its function jumps to, and so no entry to it.
pub fn is_piece(symbol: &str) -> bool {
    symbol.split('.').skip(1).any(|suffix| matches!(suffix, "cold" | "part" | "__part"))
}

/// A name without return type, template arguments and parameters: `void a::f<int>(int) const` gives `a::f`.
/// A Rust method `<a::T as b::Trait>::f` gives `a::T::f`.
pub fn bare_path(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let is_rust_method = name.starts_with('<');
    let mut path = String::new();
    let mut depth = 0usize;
    let mut rest = name.trim_start_matches(['<', '&', '*']);
    rest = ["mut ", "const ", "dyn "].iter().fold(rest, |rest, word| rest.strip_prefix(word).unwrap_or(rest));
    let mut in_self_type = is_rust_method;
    let mut characters = rest.char_indices();
    while let Some((at, character)) = characters.next() {
        let tail = &rest[at..];
        if depth == 0
            && tail.starts_with("operator")
            && !tail[8..].starts_with(|c: char| c.is_alphanumeric() || c == '_')
        {
            let symbol = if tail.starts_with("operator()") { 10 } else { tail.find('(').unwrap_or(tail.len()) };
            return path + &tail[..symbol];
        }
        match character {
            '-' if tail.starts_with("->") => drop(characters.next()),
            '{' if depth == 0 => (depth, path) = (1, path + "{}"),
            '<' | '(' | '[' | '{' => depth += 1,
            '>' if depth == 0 => in_self_type = false,
            '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ if depth > 0 => {}
            ' ' if in_self_type => (depth, in_self_type) = (1, false),
            ' ' if tail.starts_with(" const::") => drop(characters.nth(4)),
            ' ' if matches!(tail.split_whitespace().next(), Some("const" | "volatile" | "&" | "&&" | "[clone"))
                && rest[..at].ends_with(')') =>
            {
                break;
            }
            ' ' => path.clear(),
            _ => path.push(character),
        }
    }
    path.replace("::::", "::").trim_end_matches("::").into()
}

/// Whether speeding the function up would mean speeding up the whole program, or its start.
pub fn is_start_up(name: &str) -> bool {
    let is_rust_main = name.strip_suffix("::main").is_some_and(|owner| !owner.contains([':', '<']));
    START_UP.contains(&name) || name == "_start" || is_rust_main || is_runtime_root(name)
}

/// Whether not even the function's lines are any program's own.
pub fn is_runtime_root(name: &str) -> bool {
    name.strip_prefix("runtime.").is_some_and(|rest| GO_ROOTS.contains(&rest.trim_end_matches(".abi0")))
}

/// Whether a bare path is reserved for an implementation's use. Fortran's `__module_MOD_name` is the user's own.
pub fn is_internal(path: &str) -> bool {
    (path.starts_with('_') && !path.contains("_MOD_") && !path.starts_with("__omp_outlined")) || path.contains("::_M")
}

/// Whether a bare path lies in the C++ or Rust standard library.
pub fn is_standard_library(path: &str) -> bool {
    LIBRARY_PREFIXES.iter().any(|prefix| path.starts_with(prefix))
}

/// Whether a function is one of the progress marks', which `flags` links into the program.
pub fn is_of_marks(name: &str) -> bool {
    ["rocprofsys_causal_", "rocprofsys_user_", "omnitrace_user_", "rocprof_sys_marks::"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

/// Whether a function is the compiler's, the runtime's, the standard library's or the profiler's.
pub fn is_toolchains(name: &str) -> bool {
    let path = bare_path(name);
    is_internal(&path) || is_standard_library(&path) || is_runtime_root(name) || is_of_marks(name)
}

/// A word that every mangling of `name` contains, so that a search need not demangle everything. It may be empty.
pub fn search_key(name: &str) -> String {
    let path = bare_path(name);
    let is_spelled = |word: &&str| {
        let is_identifier = !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        is_identifier && name.contains(word) && !UNSPELLED.split(' ').any(|unspelled| unspelled == *word)
    };
    path.rsplit("::").next().filter(is_spelled).unwrap_or_default().into()
}

/// Up to three of `names` that are closest to `wanted`, judged by `key`.
pub fn nearest<'a>(wanted: &str, names: impl Iterator<Item = &'a str>, key: impl Fn(&str) -> String) -> Vec<String> {
    let wanted = wanted.to_lowercase();
    let mut scored: Vec<_> =
        names.map(|name| (strsim::jaro_winkler(&wanted, &key(name).to_lowercase()), name)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.dedup();
    scored.into_iter().take(3).map(|(_, name)| name.into()).collect()
}

/// The last component of a name's path.
pub fn short_name(name: &str) -> String {
    bare_path(name).rsplit("::").next().unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpp_and_both_rust_manglings_are_read_and_c_names_are_kept() {
        assert_eq!(demangle("_ZN3app4stepEi"), "app::step(int)");
        assert_eq!(demangle("_ZN3app4step17h0123456789abcdefE"), "app::step");
        assert_eq!(demangle("_RNvCs1234_3app4step"), "app::step");
        assert_eq!(demangle("f"), "f");
    }

    #[test]
    fn clones_take_their_functions_name_and_outlined_regions_keep_their_own() {
        for clone in ["work.cold", "work.part.0.cold", "work.constprop.1.isra.0", "work.llvm.123", "work@@V_1"] {
            assert_eq!(function_name(clone), "work");
        }
        assert_eq!(function_name("_Z4worki.cold.1"), "work(int)");
        assert_eq!(function_name("main._omp_fn.0.cold"), "main._omp_fn.0");
        assert_eq!(
            function_name("_ZN40_$LT$T$u20$as$u20$core..clone..Clone$GT$5clone17h0123456789abcdefE"),
            "<T as core::clone::Clone>::clone"
        );
    }

    #[test]
    fn a_bare_path_has_no_types_in_it() {
        for (name, path) in [
            ("std::vector<int> app::load<char>(std::string const&)", "app::load"),
            ("std::vector<int> const& app::T::get<int>() const", "app::T::get"),
            ("(anonymous namespace)::step(int) const", "step"),
            ("bool app::operator< <int>(int, int)", "app::operator< <int>"),
            ("run(int)::{lambda(int)#1}::operator()(int) const", "run::{}::operator()"),
            ("<app::T<fn() -> u8> as core::ops::Drop>::drop", "app::T::drop"),
            ("<alloc::vec::Vec<u8>>::push", "alloc::vec::Vec::push"),
            ("app::sum::<u8>", "app::sum"),
        ] {
            assert_eq!(bare_path(name), path);
        }
    }
}
