//! The engine's imports run one way, and its core depends on nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

/// The code of a file, without its comments and tests.
fn code(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| *line != "#[cfg(test)]").filter(|line| !line.trim().starts_with("//"));
    lines.collect::<Vec<_>>().join("\n")
}

/// The names that follow `prefix` in paths, those in a group of imports included.
fn named_after(prefix: &str, code: &str) -> BTreeSet<String> {
    let first_word = |text: &str| text.trim_start().chars().take_while(|&c| c.is_alphanumeric() || c == '_').collect();
    let names = |rest: &str| match rest.strip_prefix('{') {
        Some(group) => group.split(';').next().unwrap().split(',').map(first_word).collect(),
        None => vec![first_word(rest)],
    };
    code.split(prefix).skip(1).flat_map(names).collect()
}

/// What each module of a folder imports from the others.
fn imports(folder: &Path, prefix: &str) -> BTreeMap<String, BTreeSet<String>> {
    let modules = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let uses = |module: PathBuf| {
        let is_its_own = |file: &PathBuf| prefix == "crate::" || *file == module;
        let names = sources(&module)
            .into_iter()
            .filter(is_its_own)
            .flat_map(|file| named_after(prefix, &code(&file)))
            .collect();
        (module.file_stem().unwrap().to_str().unwrap().to_owned(), names)
    };
    modules.map(uses).collect()
}

/// The modules that are left when those that import none of the rest are taken away, again and again.
fn circle(mut imports: BTreeMap<String, BTreeSet<String>>) -> Vec<String> {
    let is_base = |all: &BTreeMap<_, _>, name: &String, uses: &BTreeSet<String>| {
        uses.iter().all(|used| used == name || !all.contains_key(used))
    };
    while let Some(base) =
        imports.iter().find(|(name, uses)| is_base(&imports, name, uses)).map(|(name, _)| name.clone())
    {
        imports.remove(&base);
    }
    imports.into_keys().collect()
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let top = imports(&root(), "crate::");
    assert!(top["wait"].contains("thread"), "the search finds nothing: {top:?}");
    assert_eq!(circle(top), [""; 0]);
    for folder in sources(&root()).iter().filter_map(|file| file.parent()).filter(|folder| *folder != root()) {
        assert_eq!(circle(imports(folder, "super::")), [""; 0], "in {}", folder.display());
    }
}

#[test]
fn the_core_has_no_clock_system_call_or_global() {
    let top = imports(&root(), "crate::");
    assert!(top["motion"].iter().all(|name| !top.contains_key(name)), "{:?}", top["motion"]);
    for file in sources(&root().join("motion")) {
        let code = code(&file).replace("std::mem::", "");
        assert!(!["static ", "libc", "std::"].iter().any(|word| code.contains(word)), "{}", file.display());
    }
}
