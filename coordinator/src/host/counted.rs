//! Progress points in unmodified binaries: tells each process how to patch the places that `--progress` names.

use super::catalogue::{Catalogue, path_of};
use crate::config::Config;
use crate::error::Error;
use crate::profiler::Profiler;
use crate::symbols::python::is_python_place;
use crate::symbols::{self, Binary, LocateError, Scope};
use causal_engine::shared::{Frame, MAX_PLACES, Module, Recipe, Shared};
use causal_engine::{Nanos, SECOND, notes, os};
use rangemap::RangeSet;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// A process waits this long for its module's debug info to be read.
const LONGEST_READING: Nanos = 120 * SECOND;

struct Place {
    name: String,
    /// Some module has it.
    is_found: bool,
    /// An executable has it, so that only the libraries that the user names are searched too.
    is_in_executable: bool,
}

/// The places whose visits are counted.
#[derive(Default)]
pub(crate) struct Counted {
    places: Vec<Place>,
    refusals: BTreeSet<String>,
}

/// Fails for a place that cannot be counted in `program`, unless a library could have it instead.
pub fn check_places(program: &Binary, places: &[String]) -> Result<(), Error> {
    if places.len() > MAX_PLACES {
        return Err(Error::TooManyPlaces(places.len()));
    }
    for place in places.iter().filter(|_| !program.is_python()) {
        match program.locate(place) {
            Err(LocateError::NotFound { .. } | LocateError::Stripped { .. }) if program.may_import(place) => {}
            located => _ = located?,
        }
    }
    Ok(())
}

impl Counted {
    pub fn new(config: &Config, scope: &Scope, profiler: &mut Profiler) -> Result<Counted, Error> {
        let program = config.program.as_ref().and_then(|path| path.canonicalize().ok());
        let is_final = |path: &_| {
            !config.places.is_empty() && symbols::inspect(Path::new(path)).is_ok_and(|program| !program.is_script)
        };
        match program.filter(is_final).and_then(|path| profiler.binary(&path)) {
            Some(binary) if !scope.has_binary_patterns() => check_places(&binary, &config.places)?,
            _ if config.places.len() > MAX_PLACES => return Err(Error::TooManyPlaces(config.places.len())),
            _ => {}
        }
        let place = |name: &String| Place { name: name.clone(), is_found: false, is_in_executable: false };
        Ok(Counted { places: config.places.iter().map(place).collect(), refusals: BTreeSet::new() })
    }

    /// Names the places to Python's interpreters, which find them by themselves.
    pub fn post(&self, shared: &Shared) {
        self.places.iter().for_each(|place| _ = notes::place_in(shared, place.name.as_bytes()));
    }

    /// Answers the processes that wait for a module's probes.
    pub fn attend(&mut self, shared: &Shared, catalogue: &mut Catalogue, is_sampling: bool) {
        let modules = (!self.places.is_empty()).then(|| shared.modules.iter()).into_iter().flatten();
        for (index, module) in modules.filter(|(_, module)| module.probes.load(Relaxed) == Module::ASKED) {
            if is_sampling {
                shared.renew_lease(os::now() + LONGEST_READING);
            }
            self.prepare(shared, index, &path_of(shared, module), module.is_executable.load(Relaxed) != 0, catalogue);
            module.probes.store(Module::ANSWERED, Release);
            os::futex_wake(&module.probes);
        }
    }

    fn prepare(&mut self, shared: &Shared, module: usize, path: &Path, is_executable: bool, catalogue: &mut Catalogue) {
        let is_named =
            is_executable || (catalogue.scope.has_binary_patterns() && catalogue.scope.includes_binary(path, false));
        let mut taken = RangeSet::new();
        for (number, place) in self.places.iter_mut().enumerate() {
            let is_searched = is_named || !(place.is_in_executable || symbols::is_profilers_own(path));
            let is_searched = is_searched && !is_python_place(&place.name);
            let Some(binary) = is_searched.then(|| catalogue.profiler.binary(path)).flatten() else { continue };
            let name = &place.name;
            let detours = match binary.locate_beside(name, &mut taken) {
                Ok(detours) => detours,
                Err(LocateError::NotFound { .. } | LocateError::Stripped { .. }) => continue,
                Err(error) => {
                    self.refusals.insert(format!("Visits to {name} were not counted in {}: {error}.", path.display()));
                    continue;
                }
            };
            (place.is_found, place.is_in_executable) = (true, place.is_in_executable || is_executable);
            let key = causal_engine::digest(u64::MAX, name.as_bytes());
            let Some(point) = shared.intern(&shared.points, key, &[name.as_bytes()], |_| {}) else { continue };
            for symbols::Detour { address, original, moved, links, counts_at } in detours {
                if !shared.probes.add(&Recipe {
                    at: Frame::new(module, address),
                    place: number,
                    point,
                    original,
                    moved,
                    links,
                    counts_at,
                }) {
                    self.refusals.insert(format!("Visits to {name} were not all counted, because it has too many copies. Name a line that calls it."));
                }
            }
        }
    }

    pub fn warnings(&self, shared: &Shared) -> Vec<String> {
        let is_in_python = |place: &Place| {
            notes::place_in(shared, place.name.as_bytes()).is_some_and(|note| note.count.load(Relaxed) > 0)
        };
        let unfound =
            self.places.iter().filter(|place| !place.is_found && !is_in_python(place) && self.refusals.is_empty());
        let warn = |place: &Place| {
            format!(
                "No program or library of this run had code for --progress {}. Check the name, and that it has symbols. A Python line must be the first of a statement.",
                place.name
            )
        };
        self.refusals.iter().cloned().chain(unfound.map(warn)).collect()
    }
}
