//! Which binaries, lines, functions and kernels may be targets.

use super::dwarf::Place;
use super::names;
use super::sources::SourceFile;
use crate::config::{Mode, ScopePatterns};
use regex::Regex;
use std::path::Path;

/// The profilers' own libraries, by the start of their file names.
const OWN_LIBRARIES: [&str; 3] = ["librocprof-sys", "libomnitrace", "libcoz."];

/// Whether a library belongs to a profiler.
pub fn is_profilers_own(path: &Path) -> bool {
    OWN_LIBRARIES.iter().any(|own| super::sources::base_name(&path.to_string_lossy()).starts_with(own))
}

/// Libraries that nobody rewrites, by the start of their file names: the C, C++ and Fortran runtimes, those of OpenMP, MPI
/// and devices, and the sanitizers. The remedy for time in one lies with its caller.
const SYSTEM_LIBRARIES: &str = "ld-linux ld-2. linux-vdso libc.so libc-2. libm.so libm-2. libmvec libdl. libpthread librt. \
    libresolv libnss_ libgcc_s libstdc++ libc++ libunwind libatomic libgfortran libquadmath libgomp libomp libiomp libtbb \
    libmpi libopen-pal libopen-rte libpmix mca_ libucp libucs libuct libucm libfabric libhwloc libamdhip libhsa libamd_comgr libroctx \
    librocprofiler libcuda libnvidia libOpenCL libpocl libasan libtsan libubsan liblsan libclang_rt";

/// Whether a library is out of scope unless it is named.
pub fn is_system_library(path: &Path) -> bool {
    let path = path.to_string_lossy();
    SYSTEM_LIBRARIES.split_whitespace().any(|start| super::sources::base_name(&path).starts_with(start))
}

/// What `%MAIN%` is matched against in place of an executable's path. No path contains it.
const EXECUTABLE: &str = "\0";

/// A pattern that is no regular expression.
#[derive(Debug, thiserror::Error)]
#[error("{flag} '{pattern}' is not a valid pattern: {reason}")]
pub struct ScopeError {
    /// The flag that sets it.
    pub flag: &'static str,
    /// The pattern, as given.
    pub pattern: String,
    /// What is wrong, and how to mend it.
    pub reason: String,
}

#[derive(Clone, Debug)]
pub(super) struct Pattern {
    pub text: String,
    regex: Regex,
}

/// Alternatives.
#[derive(Clone, Debug)]
pub(super) struct Patterns(pub Vec<Pattern>);

/// The compiled scope of a run.
#[derive(Clone, Debug)]
pub struct Scope {
    pub(super) mode: Mode,
    binary: Patterns,
    binary_exclude: Patterns,
    pub(super) source: Patterns,
    pub(super) source_exclude: Patterns,
    pub(super) function: Patterns,
    pub(super) function_exclude: Patterns,
    kernel: Patterns,
    kernel_exclude: Patterns,
    keep_internal_functions: bool,
}

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }

    pub fn matches_place(&self, path: &str, line: u32) -> bool {
        self.matches(path) || self.matches(&format!("{path}:{line}"))
    }

    /// A pattern that matches anything, such as `.*`, asks for nothing in particular.
    fn is_specific(&self) -> bool {
        !self.matches("\u{1}")
    }
}

impl Patterns {
    fn new(flag: &'static str, texts: &[String], rewrite: fn(&str) -> String) -> Result<Self, ScopeError> {
        let compile = |text: &str| {
            let invalid = |error| ScopeError { flag, pattern: text.into(), reason: reason(text, &error) };
            Regex::new(text).map_err(invalid)?;
            Ok(Pattern { text: text.into(), regex: Regex::new(&rewrite(text)).map_err(invalid)? })
        };
        texts
            .iter()
            .map(|text| text.trim())
            .filter(|text| !text.is_empty())
            .map(compile)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn any(&self, test: impl Fn(&Pattern) -> bool) -> bool {
        self.0.iter().any(test)
    }

    /// Whether a name matches, or was pasted whole from a report with its brackets unescaped.
    pub fn matches_name(&self, name: &str) -> bool {
        self.any(|pattern| pattern.matches(name) || pattern.text == name)
    }

    fn matches_binary(&self, path: &str, is_executable: bool) -> bool {
        let names_main = |pattern: &Pattern| pattern.regex.as_str() != pattern.text && pattern.matches(EXECUTABLE);
        let file_name = super::sources::base_name(path);
        self.any(|pattern| {
            pattern.matches(path) || pattern.matches(file_name) || (is_executable && names_main(pattern))
        })
    }
}

fn reason(pattern: &str, error: &regex::Error) -> String {
    let error = error.to_string();
    let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
    let remedy = if cause.contains("not supported") {
        "use the exclude flags to leave things out".into()
    } else if pattern.starts_with('*') {
        format!(
            "patterns are regular expressions, not wildcards: try '.*{}'",
            regex::escape(pattern.trim_start_matches('*'))
        )
    } else {
        format!("to match the text itself, write '{}'", regex::escape(pattern))
    };
    format!("{cause}; {remedy}")
}

/// Source patterns match the end of a path, so that `app\.c:4` is not line 42. One that names a folder cannot.
fn anchor_at_end(pattern: &str) -> String {
    if pattern.ends_with('/') { pattern.into() } else { format!("(?:{pattern})$") }
}

fn expand_main(pattern: &str) -> String {
    let pattern = pattern.replace("%MAIN%", EXECUTABLE);
    let mut expanded = String::new();
    let mut copied = 0;
    for (at, word) in pattern.match_indices("MAIN") {
        let end = at + word.len();
        if !pattern[..at].ends_with(char::is_alphabetic) && !pattern[end..].starts_with(char::is_alphabetic) {
            expanded += &format!("{}(?:MAIN|{EXECUTABLE})", &pattern[copied..at]);
            copied = end;
        }
    }
    expanded + &pattern[copied..]
}

impl Scope {
    /// Compiles the patterns.
    pub fn new(patterns: &ScopePatterns, mode: Mode) -> Result<Self, ScopeError> {
        Ok(Self {
            mode,
            binary: Patterns::new("--binary-scope", &patterns.binary, expand_main)?,
            binary_exclude: Patterns::new("--binary-exclude", &patterns.binary_exclude, expand_main)?,
            source: Patterns::new("--source-scope", &patterns.source, anchor_at_end)?,
            source_exclude: Patterns::new("--source-exclude", &patterns.source_exclude, anchor_at_end)?,
            function: Patterns::new("--function-scope", &patterns.function, str::to_owned)?,
            function_exclude: Patterns::new("--function-exclude", &patterns.function_exclude, str::to_owned)?,
            kernel: Patterns::new("--kernel-scope", &patterns.kernel, str::to_owned)?,
            kernel_exclude: Patterns::new("--kernel-exclude", &patterns.kernel_exclude, str::to_owned)?,
            keep_internal_functions: patterns.keep_internal_functions,
        })
    }

    /// Whether binaries were named. If not, all but the system's libraries are in scope.
    pub fn has_binary_patterns(&self) -> bool {
        !self.binary.is_empty()
    }

    /// Whether to look for targets in this binary.
    pub fn includes_binary(&self, path: impl AsRef<Path>, is_executable: bool) -> bool {
        let path = path.as_ref().to_string_lossy();
        let is_wanted = if self.binary.is_empty() {
            is_executable || !is_system_library(Path::new(&*path))
        } else {
            self.binary.matches_binary(&path, is_executable)
        };
        is_wanted && !is_profilers_own(Path::new(&*path)) && !self.binary_exclude.matches_binary(&path, is_executable)
    }

    /// Whether any lines or functions may be targets.
    pub fn includes_host(&self) -> bool {
        self.mode != Mode::Kernel && (self.kernel.is_empty() || self.narrows_host())
    }

    /// Whether this kernel or copy may be a target.
    pub fn includes_kernel(&self, demangled: &str) -> bool {
        let by_default = self.mode == Mode::Kernel || !self.narrows_host();
        let is_wanted = if self.kernel.is_empty() { by_default } else { self.kernel.matches_name(demangled) };
        is_wanted && !self.kernel_exclude.matches_name(demangled)
    }

    /// Whether kernels were named.
    pub fn names_kernels(&self) -> bool {
        !self.kernel.is_empty()
    }

    /// Whether files or functions were named, so that whatever matches was asked for.
    pub fn names_code(&self) -> bool {
        !self.source.is_empty() || !self.function.is_empty()
    }

    fn narrows_host(&self) -> bool {
        let names_a_binary = self.binary.any(|pattern| !["%MAIN%", "MAIN"].contains(&pattern.text.as_str()));
        names_a_binary || self.names_code()
    }

    pub(super) fn includes_line(&self, place: &Place, function: Option<&str>) -> bool {
        let selects = |pattern: &Pattern| pattern.matches_place(&place.file.path, place.line);
        let is_wanted =
            if self.source.is_empty() { !place.file.is_system } else { self.selects_source(&place.file, selects) };
        let is_wanted = is_wanted && (self.names_code() || !function.is_some_and(names::is_runtime_root));
        is_wanted && !self.source_exclude.any(selects) && self.passes_function_patterns(function)
    }

    /// A function's patterns may match its own name, its qualified `name`, or the `title` that a report gives it.
    pub(super) fn includes_python(&self, place: &Place, name: &str, title: &str) -> bool {
        let names = [name.rsplit('.').next().unwrap_or(name), name, title];
        let is_named = |pattern: &Pattern| names.iter().any(|name| pattern.matches(name) || pattern.text == *name);
        let selects = |pattern: &Pattern| pattern.matches_place(&place.file.path, place.line);
        let is_wanted = match self.source.is_empty() {
            true => !place.file.is_system || self.function.any(|pattern| pattern.is_specific() && is_named(pattern)),
            false => self.selects_source(&place.file, selects),
        };
        let is_excluded = self.source_exclude.any(selects) || self.function_exclude.any(is_named);
        is_wanted && !is_excluded && (self.function.is_empty() || self.function.any(is_named))
    }

    /// `lines` lists the function's lines, for the patterns that name one.
    pub(super) fn includes_function(
        &self,
        name: &str,
        definition: Option<&Place>,
        lines: impl Fn() -> Vec<Place>,
    ) -> bool {
        if names::is_start_up(name) || names::is_of_marks(name) || !self.passes_function_patterns(Some(name)) {
            return false;
        }
        let path = names::bare_path(name);
        let is_named =
            self.function.any(|pattern| pattern.is_specific() && (pattern.matches(&path) || pattern.text == name));
        if names::is_internal(&path) && !self.keep_internal_functions && !is_named {
            return false;
        }
        let Some(Place { file, line }) = definition else {
            return self.source.is_empty() && (is_named || !names::is_standard_library(&path));
        };
        let selects = |pattern: &Pattern| pattern.matches_place(&file.path, *line);
        let selects_inside = |pattern: &Pattern| {
            selects(pattern)
                || pattern.text.contains(':')
                    && lines().iter().any(|at| at.file == *file && pattern.matches_place(&file.path, at.line))
        };
        let is_wanted = if self.source.is_empty() {
            !file.is_system || is_named
        } else {
            self.selects_source(file, selects_inside)
        };
        is_wanted && !self.source_exclude.any(selects)
    }

    fn selects_source(&self, file: &SourceFile, selects: impl Fn(&Pattern) -> bool) -> bool {
        self.source.any(|pattern| selects(pattern) && (!file.is_system || pattern.is_specific()))
    }

    fn passes_function_patterns(&self, name: Option<&str>) -> bool {
        let matches = |patterns: &Patterns| name.is_some_and(|name| patterns.matches_name(name));
        (self.function.is_empty() || matches(&self.function)) && !matches(&self.function_exclude)
    }
}
