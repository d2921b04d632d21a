//! What lasts from one run to the next: the cost of a sample, opened binaries, and earlier results.

use crate::displaced::Displaced;
use crate::symbols::Binary;
use causal_analysis::record::{self, Profile};
use causal_engine::calibration::Costs;
use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// Makes runs, one after another.
#[derive(Default)]
pub struct Profiler {
    costs: Option<Result<Costs, String>>,
    binaries: HashMap<PathBuf, ([i64; 4], Option<Rc<Binary>>)>,
    pub(crate) displaced: Displaced,
    history: Option<(PathBuf, Profile)>,
    pub(crate) runs: u64,
    pub(crate) series: Option<u64>,
}

impl Profiler {
    /// A profiler that has made no run.
    pub fn new() -> Profiler {
        Profiler::default()
    }

    /// The runs that it has recorded in its latest journal, whatever has become of that file.
    pub fn own_runs(&self) -> Vec<&record::Run> {
        let runs = self.history.iter().flat_map(|(_, profile)| &profile.runs);
        runs.filter(|run| run.start.series == self.series).collect()
    }

    pub(crate) fn costs(&mut self) -> Result<Costs, String> {
        self.costs.get_or_insert_with(crate::perf_access::measure_costs).clone()
    }

    /// The binary at a canonical path, opened anew if the file has changed.
    pub(crate) fn binary(&mut self, path: &Path) -> Option<Rc<Binary>> {
        if let Some(running) = self.displaced.get(path) {
            return running;
        }
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        let version = [file.ino() as i64, file.size() as i64, file.mtime(), file.mtime_nsec()];
        if self.binaries.get(path).is_none_or(|(known, _)| *known != version) {
            self.binaries.insert(path.into(), (version, Binary::open(path).ok().map(Rc::new)));
        }
        self.binaries[path].1.clone()
    }

    /// Has the next run look again for the debug info that was still being fetched.
    pub(crate) fn forget_incomplete(&mut self) {
        self.binaries.retain(|_, (_, binary)| !binary.as_ref().is_some_and(|binary| binary.awaits_debug_info()));
    }

    /// The runs in a journal, apart from `current`. One that cannot be read is the report's to complain about.
    pub(crate) fn history(&mut self, journal: &Path, current: u64) -> &Profile {
        let known = self.history.take().filter(|(path, _)| path == journal);
        let (_, profile) = self.history.insert(known.unwrap_or_else(|| {
            let mut profile = causal_analysis::read::read_paths(&[journal.into()]).unwrap_or_default();
            profile.runs.retain(|run| run.start.run != current);
            (journal.into(), profile)
        }));
        profile
    }

    pub(crate) fn remember(&mut self, journal: &Path, run: record::Run) {
        self.history(journal, run.start.run);
        if let Some((_, profile)) = &mut self.history {
            profile.runs.push(run);
        }
    }
}
