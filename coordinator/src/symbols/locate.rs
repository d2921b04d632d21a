//! Where to put breakpoints, so that a function or line is counted once each time that it runs.

use super::dwarf::{Instance, Unit};
use super::sources::{base_name, split_line, without_dots};
use super::{Binary, names};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// An x86-64 thread has four debug registers.
const MAX_PLACES: usize = 4;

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
    /// The compiler made more copies than there are breakpoints.
    #[error(
        "the compiler copied {spec} to {copies} places, and the processor can watch only {MAX_PLACES}; \
         choose a line that calls it, or mark its function noinline"
    )]
    TooManyCopies {
        /// What was asked for.
        spec: String,
        /// How many there are.
        copies: usize,
    },
    /// Its code also runs for other functions.
    #[error("the linker folded {spec} with identical code, whose visits would count too; link without --icf")]
    Folded {
        /// What was asked for.
        spec: String,
    },
}

fn offer(nearest: &[String]) -> String {
    if nearest.is_empty() { String::new() } else { format!("; nearest: {}", nearest.join(", ")) }
}

impl Binary {
    /// The addresses, one in each copy, whose executions add up to the visits of `FUNCTION` or `FILE:LINE`.
    pub fn locate(&self, spec: &str) -> Result<Vec<u64>, LocateError> {
        let spec = spec.trim();
        let addresses = match split_line(spec) {
            Some((file, line)) => self.locate_line(spec, file.trim(), line)?,
            None => self.locate_function(spec)?,
        };
        if addresses.iter().filter_map(|&address| self.symbols().at(address)).any(|symbol| self.is_folded(symbol)) {
            return Err(LocateError::Folded { spec: spec.into() });
        }
        if addresses.len() > MAX_PLACES {
            return Err(LocateError::TooManyCopies { spec: spec.into(), copies: addresses.len() });
        }
        Ok(addresses.into_iter().collect())
    }

    fn not_found(&self, spec: &str, nearest: Vec<String>) -> LocateError {
        LocateError::NotFound { spec: spec.into(), binary: self.path().into(), nearest }
    }

    fn locate_function(&self, spec: &str) -> Result<BTreeSet<u64>, LocateError> {
        let wanted = names::function_name(spec);
        let key = names::search_key(&wanted);
        let fits = |name: &str| {
            let path = names::bare_path(name);
            name == wanted || path == wanted || path.strip_suffix(&wanted).is_some_and(|outer| outer.ends_with("::"))
        };
        let mut entries: BTreeMap<String, BTreeSet<u64>> = BTreeMap::new();
        for symbol in self.symbols().all() {
            let spellings = symbol.spellings().filter(|spelling| spelling.contains(&key) && !names::is_piece(spelling));
            for name in spellings.map(names::function_name).filter(|name| fits(name)) {
                entries.entry(name).or_default().insert(symbol.range.start);
            }
        }
        for unit in self.debug_info().iter().flat_map(|info| info.units()) {
            for instance in unit.instances().all().iter().filter(|instance| is_inlined_call(unit, instance)) {
                if let Some(name) = unit.instances().function(instance).name_with(&key).filter(|name| fits(name)) {
                    entries.entry(name.into()).or_default().insert(instance.entry);
                }
            }
        }

        if let Some(exact) = entries.remove(&wanted) {
            return Ok(exact);
        }
        if entries.keys().any(|name| names::bare_path(name) == wanted) {
            entries.retain(|name, _| names::bare_path(name) == wanted);
        }
        if entries.len() > 1 {
            return Err(LocateError::Ambiguous { spec: spec.into(), choices: entries.into_keys().take(8).collect() });
        }
        entries.into_values().next().ok_or_else(|| match self.symbols().is_full() {
            true => {
                let wanted = names::short_name(&wanted);
                self.not_found(spec, names::nearest(&wanted, self.function_names().into_iter(), names::short_name))
            }
            false => LocateError::Stripped { spec: spec.into(), binary: self.path().into(), missing: "symbols" },
        })
    }

    fn locate_line(&self, spec: &str, file: &str, line: u32) -> Result<BTreeSet<u64>, LocateError> {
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
        let addresses: BTreeSet<_> =
            info.units_with_file(path).flat_map(|unit| line_starts(unit, path, line)).collect();
        if addresses.is_empty() { Err(self.not_found(spec, self.nearest_lines(path, line))) } else { Ok(addresses) }
    }
}

/// GCC splits a function in two and may inline the second half back, which is no further call.
fn is_inlined_call(unit: Unit, instance: &Instance) -> bool {
    let definition = unit.instances().function(instance).definition.as_ref();
    let is_second_half =
        instance.call.as_ref().zip(definition).is_some_and(|(call, at)| call.is(&at.file.path, at.line))
            && unit.instances().caller(instance).map(|caller| unit.instances().function(caller).name())
                == Some(unit.instances().function(instance).name());
    instance.is_inlined() && unit.owns(instance.entry) && !is_second_half
}

fn line_starts(unit: Unit, path: &str, line: u32) -> Vec<u64> {
    let mut first = BTreeMap::new();
    for (address, ..) in unit.statements(path).into_iter().filter(|row| row.1 == line && unit.owns(row.0)) {
        first.entry(unit.instances().at(address).next().map(std::ptr::from_ref)).or_insert(address);
    }
    first.into_values().collect()
}
