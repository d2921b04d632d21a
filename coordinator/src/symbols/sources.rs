//! Source paths: one spelling for each file, and whether it is the user's own.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

const SYSTEM_PREFIXES: [&str; 5] = ["/usr/include/", "/usr/local/include/", "/usr/local/cuda", "/opt/rocm", "/rustc/"];

/// Parts of the paths of toolchains, registry crates, start-up code and the profilers' own macros, wherever installed.
const SYSTEM_PARTS: [&str; 20] = [
    "/include/c++/",
    "/lib/gcc/",
    "/lib/clang/",
    "/sysroot/usr/include/",
    "/rustlib/src/",
    "/rust/deps/",
    "/registry/src/index.crates.io-",
    "/.cargo/registry/",
    "/.cargo/git/checkouts/",
    "/usr/share/cargo/registry/",
    "/src/libgcc/",
    "/sysdeps/x86_64/start.S",
    "/sysdeps/x86_64/crt",
    "/csu/elf-init.c",
    "/csu/abi-note.c",
    "<built-in>",
    "/include/rocprofiler-systems/",
    "/causal_inline.h",
    "/causal-api/src/",
    "/coz.h",
];

#[derive(Debug, PartialEq, Eq)]
pub struct SourceFile {
    pub path: String,
    /// Out of scope unless a pattern asks for it.
    pub is_system: bool,
}

/// The source files of one binary.
pub struct Sources {
    binary: PathBuf,
    by_recorded_path: RefCell<HashMap<PathBuf, Rc<SourceFile>>>,
}

impl Sources {
    pub fn new(binary: &Path) -> Self {
        Self { binary: binary.into(), by_recorded_path: RefCell::default() }
    }

    pub fn file(&self, recorded: PathBuf) -> Rc<SourceFile> {
        let mut known = self.by_recorded_path.borrow_mut();
        Rc::clone(known.entry(recorded).or_insert_with_key(|recorded| {
            let path = self.normalise(recorded).to_string_lossy().into_owned();
            let is_system = SYSTEM_PREFIXES.iter().any(|prefix| path.starts_with(prefix))
                || SYSTEM_PARTS.iter().any(|part| path.contains(part));
            Rc::new(SourceFile { path, is_system })
        }))
    }

    fn normalise(&self, recorded: &Path) -> PathBuf {
        let plain = without_dots(recorded);
        if recorded.is_relative() {
            // Builds with -ffile-prefix-map record no root. A file that is nowhere above the binary stays relative.
            let mut places = self.binary.ancestors().skip(1).map(|root| without_dots(&root.join(recorded)));
            return places.find(|place| place.is_file()).unwrap_or(plain);
        }
        // After a symbolic link, `..` leads somewhere else than it reads: clang finds its headers through /bin/../lib.
        let climbs = recorded.components().any(|part| part == Component::ParentDir);
        let followed = || Some(recorded.parent()?.canonicalize().ok()?.join(recorded.file_name()?));
        if climbs && !plain.exists() { followed().unwrap_or(plain) } else { plain }
    }
}

pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match (part, plain.components().next_back()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(plain.pop()),
            _ => plain.push(part),
        }
    }
    plain
}

pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Splits `file:line`.
pub fn split_line(place: &str) -> Option<(&str, u32)> {
    let (file, line) = place.rsplit_once(':')?;
    Some((file, line.trim().parse().ok()?))
}
