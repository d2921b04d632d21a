//! In every crate the imports run one way, and the policies depend on no clock or system.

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

fn path(of: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(of)
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let mut circles = Vec::new();
    for root in ["analysis/src", "causal-engine/src", "cli", "coordinator/src", "dl-loader/src"].map(path) {
        let top = imports(&root, "crate::");
        assert!(top.values().flatten().any(|used| top.contains_key(used)), "the search finds nothing: {top:?}");
        circles.push((root.clone(), circle(top)));
        let folders: BTreeSet<_> = sources(&root).iter().filter_map(|file| Some(file.parent()?.to_owned())).collect();
        circles.extend(folders.iter().filter(|&it| *it != root).map(|it| (it.clone(), circle(imports(it, "super::")))));
    }
    circles.retain(|(_, circle)| !circle.is_empty());
    assert_eq!(circles, []);
}

#[test]
fn slow_motion_has_no_clock_system_call_or_global() {
    let top = imports(&path("causal-engine/src"), "crate::");
    assert!(top["motion"].iter().all(|name| !top.contains_key(name)), "{:?}", top["motion"]);
    for file in sources(&path("causal-engine/src/motion")) {
        let code = code(&file).replace("std::mem::", "");
        assert!(!["static ", "libc", "std::"].iter().any(|word| code.contains(word)), "{}", file.display());
    }
}

#[test]
fn the_schedule_knows_the_program_only_through_its_host() {
    let (root, pure) = (path("coordinator/src"), ["planner", "protocol", "schedule", "traces", "tracks"]);
    for (module, used) in imports(&root, "crate::").into_iter().filter(|(module, _)| pure.contains(&&**module)) {
        assert!(used.iter().all(|used| pure.contains(&&**used)), "{module} uses {used:?}");
        for file in
            [root.join(&module), root.join(module + ".rs")].iter().filter(|it| it.exists()).flat_map(|it| sources(it))
        {
            let impure = ["static ", "libc", "nix::", " os::", "::os", "Shared", "std::fs", "std::thread", "std::time"];
            assert!(!impure.iter().any(|word| code(&file).contains(word)), "{}", file.display());
        }
    }
}
