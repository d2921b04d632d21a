//! Why a scope found nothing in a binary, and what to try instead.

use super::dwarf::Function;
use super::scope::Pattern;
use super::sources::{base_name, split_line};
use super::{Binary, Scope, names};
use crate::config::Mode;
use std::collections::BTreeSet;

impl Binary {
    /// The cause of an empty scope, its remedy and any near misses, as sentences.
    pub fn explain_no_match(&self, scope: &Scope) -> String {
        let cause = self.missing_information(scope).or_else(|| self.missed_patterns(scope));
        let cause = cause.unwrap_or_else(|| self.nothing_ran(scope));
        std::iter::once(cause).chain(self.warnings()).collect::<Vec<_>>().join(" ")
    }

    fn missing_information(&self, scope: &Scope) -> Option<String> {
        let binary = self.path().display();
        let has_symbols = self.symbols().is_full();
        if !scope.includes_host() {
            Some(
                "Only kernels are in scope, and none that matches ran; widen --kernel-scope or choose another mode."
                    .into(),
            )
        } else if self.has_debug_info() || (!scope.source.is_empty() && self.debug_info().is_some()) {
            None
        } else if self.debug_info().is_some() && scope.mode == Mode::Line {
            Some(format!(
                "{binary} has debug info only for system headers and libraries; rebuild it with -g \
                 (Rust: debug = true), or name those sources with -S."
            ))
        } else if !has_symbols {
            Some(format!("{binary} is stripped; rebuild it with -g, or install its debug package."))
        } else if scope.mode == Mode::Line || !scope.source.is_empty() {
            Some(format!(
                "{binary} has no debug info, so it has no source lines; rebuild it with -g, \
                 or use -m function without -S."
            ))
        } else {
            None
        }
    }

    /// Explains the source or the function patterns, if none of them matches anything.
    fn missed_patterns(&self, scope: &Scope) -> Option<String> {
        let all =
            |misses: Option<Vec<String>>| misses.filter(|misses| !misses.is_empty()).map(|misses| misses.join(" "));
        all(scope.source.0.iter().map(|pattern| self.missed_source(pattern)).collect())
            .or_else(|| all(scope.function.0.iter().map(|pattern| self.missed_function(scope, pattern)).collect()))
    }

    fn missed_source(&self, pattern: &Pattern) -> Option<String> {
        let files = self.debug_info()?.source_files();
        if files.iter().any(|file| pattern.matches(&file.path)) {
            return None;
        }
        let (text, binary) = (&pattern.text, self.path().display());
        let plain = text.replace(['\\', '^', '$'], "").replace(".*", "");
        let (wanted, line) = split_line(&plain).map_or((plain.as_str(), None), |(file, line)| (file, Some(line)));
        let wanted = wanted.split(':').next().unwrap_or(wanted);
        if let Some(line) = line {
            if let Some(file) = files.iter().find(|file| pattern.matches_place(&file.path, line)) {
                let code = self.line_ranges(&file.path, line);
                if code.is_empty() {
                    let nearest = self.nearest_lines(&file.path, line).join(", ");
                    return Some(format!(
                        "-S '{text}': {}:{line} has no code in {binary}. Nearest: {nearest}.",
                        file.path
                    ));
                }
                let mut symbols = code.iter().flat_map(|range| self.symbols().overlapping(range));
                return symbols.all(|symbol| self.is_folded(symbol)).then(|| {
                    format!("-S '{text}': the linker folded that function with an identical one; link without --icf.")
                });
            }
        } else if text.contains(':') && files.iter().any(|file| file.path.ends_with(wanted)) {
            return None;
        }
        let own = files.iter().filter(|file| !file.is_system).map(|file| file.path.as_str());
        let nearest = names::nearest(base_name(wanted), own, |path| base_name(path).into());
        Some(format!(
            "-S '{text}' matches no source file of {binary}: it must match the end of a path or of path:line. {}",
            if nearest.is_empty() { "Rebuild with -g.".into() } else { format!("Nearest: {}.", nearest.join(", ")) }
        ))
    }

    fn missed_function(&self, scope: &Scope, pattern: &Pattern) -> Option<String> {
        let (text, binary) = (&pattern.text, self.path().display());
        let functions = self.function_names();
        let matching: Vec<_> = functions.iter().filter(|name| pattern.matches(name) || *name == text).collect();
        if matching.is_empty() {
            let wanted = names::short_name(&text.replace(['\\', '^', '$'], "").replace(".*", ""));
            let nearest = names::nearest(&wanted, functions.into_iter(), names::short_name).join(", ");
            return Some(format!("-F '{text}' matches no function of {binary}. Nearest: {nearest}."));
        }
        (!self.tries_lines(scope) && matching.iter().all(|name| names::is_start_up(name))).then(|| {
            format!(
                "-F '{text}' matches only {}, which is the whole program; use -m line to try its lines.",
                matching[0]
            )
        })
    }

    fn nothing_ran(&self, scope: &Scope) -> String {
        let binary = self.path().display();
        if !(scope.source_exclude.is_empty() && scope.function_exclude.is_empty()) {
            format!("All the code of {binary} that ran is out of scope or excluded; check -SE and -FE.")
        } else if scope.names_code() {
            format!("The scope matches code in {binary}, but no sample fell in it; widen -S or -F, or run for longer.")
        } else if self.tries_lines(scope) {
            format!(
                "No sample fell in a line of {binary}; run for longer, add a system library that does the work with -B, \
                 or name system headers and registry crates with -S."
            )
        } else {
            format!(
                "No function of {binary} other than main was sampled; rebuild with -g and use -m line, \
                 or add a system library that does the work with -B."
            )
        }
    }

    /// Every function, inlined or not.
    pub(super) fn function_names(&self) -> BTreeSet<&str> {
        let units = self.debug_info().into_iter().flat_map(|info| info.units());
        let described = units.flat_map(|unit| unit.instances().functions()).filter_map(Function::name);
        self.symbols().all().iter().map(|symbol| symbol.name()).chain(described).collect()
    }

    /// The lines with code on either side of `line`, as `file:line`.
    pub(super) fn nearest_lines(&self, path: &str, line: u32) -> Vec<String> {
        let mut lines = BTreeSet::new();
        for unit in self.debug_info().iter().flat_map(|info| info.units_with_file(path)) {
            let calls = unit.instances().all().iter().filter_map(|instance| instance.call.clone());
            let places = unit.lines().all().map(|(_, place)| place).chain(calls);
            lines.extend(places.filter(|place| place.file.path == path && place.line != line).map(|place| place.line));
        }
        let neighbours = lines.range(..line).next_back().into_iter().chain(lines.range(line..).next());
        neighbours.map(|line| format!("{}:{line}", base_name(path))).collect()
    }
}
