//! Builds the programs in a scratch folder, and asks them where their marked calls are.

use causal_analysis::record::{Target, TargetKind};
use causal_coordinator::config::{Mode, ScopePatterns};
use causal_coordinator::symbols::{Binary, Role, Scope, Site};
use object::{Object, ObjectSection, ObjectSegment};
use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A copy of the sources in `src/`, and the program `app` built beside that folder.
pub struct Built(tempfile::TempDir);

impl Built {
    pub fn new(script: &str) -> Self {
        let built = Self(tempfile::tempdir().unwrap());
        let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/symbols/programs");
        built.shell(&format!("cp -r '{}' src\n{script}", programs.display()));
        built
    }

    pub fn shell(&self, script: &str) -> String {
        let output = Command::new("sh").args(["-ec", script]).current_dir(self.path("")).output().unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub fn open(&self) -> Binary {
        Binary::open_with_debug_folder(&self.path("app"), &self.path("debug")).unwrap()
    }

    /// Runs the program, and returns an address inside each of its probing calls.
    pub fn probes(&self) -> HashMap<String, u64> {
        let base = self.with_elf(|elf| elf.segments().next().unwrap().address());
        let probe =
            |line: &str| line.split_once(' ').map(|(name, at)| (name.into(), base + at.parse::<u64>().unwrap() - 1));
        self.shell("./app").lines().filter_map(probe).collect()
    }

    /// `path:line` of the line marked `@mark`.
    pub fn line(&self, file: &str, mark: &str) -> String {
        let path = self.path("src").join(file);
        let text = fs::read_to_string(&path).unwrap();
        let index = text.lines().position(|line| line.split(' ').any(|word| word.strip_prefix('@') == Some(mark)));
        format!("{}:{}", path.display(), index.unwrap() + 1)
    }

    pub fn text(&self) -> Range<u64> {
        self.with_elf(|elf| {
            elf.section_by_name(".text").map(|text| text.address()..text.address() + text.size()).unwrap()
        })
    }

    pub fn with_elf<T>(&self, read: impl FnOnce(&object::File) -> T) -> T {
        read(&object::File::parse(&*fs::read(self.path("app")).unwrap()).unwrap())
    }
}

pub fn scope(mode: Mode, set: impl FnOnce(&mut ScopePatterns)) -> Scope {
    let mut patterns = ScopePatterns::default();
    set(&mut patterns);
    Scope::new(&patterns, mode).unwrap()
}

pub fn list(patterns: &[&str]) -> Vec<String> {
    patterns.iter().map(|pattern| pattern.to_string()).collect()
}

pub fn whole(mode: Mode) -> Scope {
    scope(mode, |_| {})
}

/// A scope that holds system code too.
pub fn everything(mode: Mode) -> Scope {
    scope(mode, |patterns| {
        let narrowed = if mode == Mode::Line { &mut patterns.source } else { &mut patterns.function };
        *narrowed = list(&["[ -~]"]);
    })
}

pub fn names(binary: &Binary, scope: &Scope, address: u64) -> Vec<String> {
    targets(binary, scope, address).into_iter().map(|site| site.target.name).collect()
}

/// The sites at an address that are in scope.
pub fn targets(binary: &Binary, scope: &Scope, address: u64) -> Vec<Site> {
    binary.resolve(scope, address).into_iter().filter(|site| site.role == Role::Target).collect()
}

pub fn target(kind: TargetKind, name: &str) -> Target {
    Target { kind, name: name.into() }
}

/// Checks, at every address, that each target's ranges are just the addresses that resolve to it.
pub fn assert_ranges_match(built: &Built, scope: &Scope) {
    let mut seen: HashMap<Target, Vec<Range<u64>>> = HashMap::new();
    let (binary, text) = (built.open(), built.text());
    for address in text.clone() {
        for site in targets(&binary, scope, address) {
            let ranges = seen.entry(site.target).or_default();
            match ranges.last_mut() {
                Some(last) if last.end == address => last.end += 1,
                _ => ranges.push(address..address + 1),
            }
        }
    }
    assert!(!seen.is_empty());
    // A second reader, so that the answer cannot depend on what was resolved before.
    let fresh = built.open();
    for (target, ranges) in seen {
        assert_eq!(fresh.ranges(&target), ranges, "{target:?}");
    }
}
