//! Where to patch a binary, so that a function or line is counted once each time that it runs.

mod detour;
mod flow;
mod visits;

use super::dwarf::{Instance, Unit};
use super::sources::{base_name, split_line, without_dots};
use super::{Binary, names};
use object::{Object, ObjectSymbol};
use rangemap::RangeSet;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use visits::CodeCopy;

pub use detour::Detour;

/// A function or line with more copies is everywhere, and no unit of work.
const MAX_COPIES: usize = 64;

/// Why a function or line cannot be counted.
#[derive(Debug, thiserror::Error)]
pub enum LocateError {
    /// The binary has no such function, file or line.
    #[error("{} has no code for {spec}{}", .binary.display(), offer(.nearest))]
    NotFound {
        /// What was asked for.
        spec: String,
        /// Where it was looked for.
        binary: PathBuf,
        /// The closest names or lines.
        nearest: Vec<String>,
    },
    /// The binary lacks the information to look in.
    #[error("cannot find {spec}: {} has no {missing}; rebuild it with -g", .binary.display())]
    Stripped {
        /// What was asked for.
        spec: String,
        /// Where it was looked for.
        binary: PathBuf,
        /// `symbols` or `debug info`.
        missing: &'static str,
    },
    /// Several functions or files fit.
    #[error("{spec} is ambiguous; choose one of: {}", .choices.join(", "))]
    Ambiguous {
        /// What was asked for.
        spec: String,
        /// Their full names.
        choices: Vec<String>,
    },
    /// The compiler made more copies than are counted.
    #[error(
        "the compiler copied {spec} to {copies} places, and at most {MAX_COPIES} can be counted; \
         choose a line that calls it, or mark its function noinline"
    )]
    TooManyCopies {
        /// What was asked for.
        spec: String,
        /// How many there are.
        copies: usize,
    },
    /// Each of its instructions is in a loop of its own, or is shared with other code.
    #[error("the compiler left no instruction that runs once for each visit to {spec}; choose a line next to it")]
    OnlyALoop {
        /// What was asked for.
        spec: String,
    },
    /// No instruction that runs as often has room for a jump.
    #[error(
        "the code of {spec} has no room for the jump that would count it; choose a line that calls it, or one next to it"
    )]
    NoRoom {
        /// What was asked for.
        spec: String,
    },
    /// Its code also runs for other functions.
    #[error("the linker folded {spec} with identical code, whose visits would count too; link without --icf")]
    Folded {
        /// What was asked for.
        spec: String,
    },
}

enum Entry<'a> {
    Symbol(u64),
    Inlined(Unit<'a>, &'a Instance),
}

fn offer(nearest: &[String]) -> String {
    if nearest.is_empty() { String::new() } else { format!("; nearest: {}", nearest.join(", ")) }
}

impl Binary {
    /// The detours, one in each copy, whose executions add up to the visits of `FUNCTION` or `FILE:LINE`.
    pub fn locate(&self, spec: &str) -> Result<Vec<Detour>, LocateError> {
        self.locate_beside(spec, &mut RangeSet::new())
    }

    /// The same, clear of the addresses that are `taken`, to which it adds its own.
    pub fn locate_beside(&self, spec: &str, taken: &mut RangeSet<u64>) -> Result<Vec<Detour>, LocateError> {
        let spec = spec.trim();
        let copies = match split_line(spec) {
            Some((file, line)) => self.locate_line(spec, file.trim(), line)?,
            None => self.locate_function(spec)?,
        };
        if copies.iter().filter_map(|copy| self.symbols().at(copy.address())).any(|symbol| self.is_folded(symbol)) {
            return Err(LocateError::Folded { spec: spec.into() });
        }
        let (mut addresses, mut detours) = (BTreeSet::new(), Vec::new());
        for copy in &copies {
            let (flow, function) = copy.function(self);
            let counting =
                copy.counting_addresses(self, &flow).ok_or_else(|| LocateError::OnlyALoop { spec: spec.into() })?;
            for address in counting.into_iter().filter(|&address| addresses.insert(address)) {
                let detour = function.detour_for(address, &flow, |span| !taken.overlaps(span));
                let detour = detour.ok_or_else(|| LocateError::NoRoom { spec: spec.into() })?;
                taken.insert(detour.span());
                detours.push(detour);
            }
            if detours.len() > MAX_COPIES {
                return Err(LocateError::TooManyCopies { spec: spec.into(), copies: copies.len().max(detours.len()) });
            }
        }
        Ok(detours)
    }

    /// Whether a library could have the place: the binary imports a function of that name, or loads libraries itself.
    pub fn may_import(&self, spec: &str) -> bool {
        let key = names::search_key(&names::function_name(spec.trim()));
        let is_sign = |name: &str| {
            name == "dlopen" || names::bare_path(&names::function_name(name)).rsplit("::").next() == Some(&key)
        };
        let Some(file) = self.elf().parse() else { return false };
        file.dynamic_symbols().filter(|symbol| symbol.is_undefined()).any(|symbol| symbol.name().is_ok_and(is_sign))
    }

    fn not_found(&self, spec: &str, nearest: Vec<String>) -> LocateError {
        LocateError::NotFound { spec: spec.into(), binary: self.path().into(), nearest }
    }

    fn locate_function(&self, spec: &str) -> Result<Vec<CodeCopy>, LocateError> {
        let wanted = names::function_name(spec);
        let key = names::search_key(&wanted);
        let fits = |name: &str| {
            let path = names::bare_path(name);
            name == wanted || path == wanted || path.strip_suffix(&wanted).is_some_and(|outer| outer.ends_with("::"))
        };
        let mut entries: BTreeMap<String, Vec<Entry>> = BTreeMap::new();
        for symbol in self.symbols().all() {
            let spellings = symbol.spellings().filter(|spelling| spelling.contains(&key) && !names::is_piece(spelling));
            for name in spellings.map(names::function_name).filter(|name| fits(name)) {
                entries.entry(name).or_default().push(Entry::Symbol(symbol.range.start));
            }
        }
        for unit in self.debug_info().iter().flat_map(|info| info.units()) {
            for instance in unit.instances().all().iter().filter(|instance| is_inlined_call(unit, instance)) {
                if let Some(name) = unit.instances().function(instance).name_with(&key).filter(|name| fits(name)) {
                    entries.entry(name.into()).or_default().push(Entry::Inlined(unit, instance));
                }
            }
        }

        if entries.contains_key(&wanted) {
            entries.retain(|name, _| *name == wanted);
        } else if entries.keys().any(|name| names::bare_path(name) == wanted) {
            entries.retain(|name, _| names::bare_path(name) == wanted);
        }
        if entries.len() > 1 {
            return Err(LocateError::Ambiguous { spec: spec.into(), choices: entries.into_keys().take(8).collect() });
        }
        let entries = entries.into_values().next().ok_or_else(|| match self.symbols().is_full() {
            true => {
                let wanted = names::short_name(&wanted);
                self.not_found(spec, names::nearest(&wanted, self.function_names().into_iter(), names::short_name))
            }
            false => LocateError::Stripped { spec: spec.into(), binary: self.path().into(), missing: "symbols" },
        })?;
        // Several inlined calls can share a first instruction, but not this many.
        if entries.len() > 4 * MAX_COPIES {
            return Err(LocateError::TooManyCopies { spec: spec.into(), copies: entries.len() });
        }
        let copy = |entry| match entry {
            Entry::Symbol(start) => CodeCopy::whole(start),
            Entry::Inlined(unit, instance) => CodeCopy::inlined(unit, instance),
        };
        Ok(entries.into_iter().map(copy).collect())
    }

    fn locate_line(&self, spec: &str, file: &str, line: u32) -> Result<Vec<CodeCopy>, LocateError> {
        let stripped =
            || LocateError::Stripped { spec: spec.into(), binary: self.path().into(), missing: "debug info" };
        let info = self.debug_info().ok_or_else(stripped)?;
        let files = info.source_files();
        let paths = || files.iter().map(|file| file.path.as_str());
        let (tail, from_here) = (without_dots(Path::new(file)), Path::new(file).canonicalize().ok());
        let mut fitting: Vec<_> = paths().filter(|path| Path::new(path).ends_with(&tail) && !file.is_empty()).collect();
        if fitting.len() != 1 && from_here.is_some() {
            let same = paths().find(|path| Path::new(path).canonicalize().ok() == from_here);
            fitting = same.map_or(fitting, |path| vec![path]);
        }
        let path = match fitting[..] {
            [path] => path,
            [] if !self.has_debug_info() => return Err(stripped()),
            [] => {
                let own = files.iter().filter(|file| !file.is_system).map(|file| file.path.as_str());
                return Err(self.not_found(spec, names::nearest(base_name(file), own, |path| base_name(path).into())));
            }
            _ => {
                let choices = fitting.iter().map(|path| format!("{path}:{line}")).collect();
                return Err(LocateError::Ambiguous { spec: spec.into(), choices });
            }
        };
        let code = self.line_ranges(path, line);
        let copies: Vec<_> =
            info.units_with_file(path).flat_map(|unit| CodeCopy::of_line(unit, path, line, &code)).collect();
        if copies.is_empty() || code.is_empty() {
            Err(self.not_found(spec, self.nearest_lines(path, line)))
        } else {
            Ok(copies)
        }
    }
}

/// GCC splits a function in two and may inline the second half back, which is no further call.
fn is_inlined_call(unit: Unit, instance: &Instance) -> bool {
    let definition = unit.instances().function(instance).definition.as_ref();
    let is_second_half =
        instance.call.as_ref().zip(definition).is_some_and(|(call, at)| call.is(&at.file.path, at.line))
            && unit.instances().caller(instance).map(|caller| unit.instances().function(caller).name())
                == Some(unit.instances().function(instance).name());
    instance.is_inlined() && unit.owns(instance.ranges[0].start) && !is_second_half
}
