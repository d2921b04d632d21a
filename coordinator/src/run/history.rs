//! The earlier runs that a run goes on from: those that its report will pool it with.
//!
//! Until it has samples of its own, it is taken to be like the latest run of the same command.

use crate::profiler::Profiler;
use crate::symbols::python::source_build;
use causal_analysis::estimate::{Pool, has_builds};
use causal_analysis::record::{Binary, Profile, Run, RunStart, Subject, Summary};
use std::path::{Path, PathBuf};

/// So many runs of a command are enough to know its hot targets from.
const RECENT: usize = 8;

/// Whether the files that a run used are still the same.
fn is_current(profiler: &mut Profiler, binaries: &[Binary]) -> bool {
    binaries.iter().all(|known| {
        let now = profiler.binary(known.path.as_ref()).map(|now| now.build());
        now.or_else(|| source_build(known.path.as_ref())).is_none_or(|now| now == known.build)
    })
}

fn owned(runs: Vec<&Run>) -> Profile {
    Profile { runs: runs.into_iter().cloned().collect(), ..Profile::default() }
}

pub(super) struct History {
    journal: PathBuf,
    own: RunStart,
    /// The runs that the planner goes on from.
    pooled_with: Vec<u64>,
    /// Whether its own samples have been set against theirs.
    is_compared: bool,
}

impl History {
    pub fn of(journal: &Path, own: &RunStart) -> History {
        History { journal: journal.into(), own: own.clone(), pooled_with: Vec::new(), is_compared: false }
    }

    pub fn has_any(&self) -> bool {
        !self.pooled_with.is_empty()
    }

    /// Whether the planner's results can be shown: they may be those of a program that has changed since.
    pub fn is_trusted(&self, profiler: &Profiler) -> bool {
        self.is_compared || !self.has_any() || profiler.runs > 1
    }

    fn all<'p>(&self, profiler: &'p mut Profiler) -> &'p [Run] {
        &profiler.history(&self.journal, self.own.run).runs
    }

    fn expected<'p>(&self, profiler: &'p mut Profiler) -> Vec<&'p Run> {
        let is_repeat = |(_, run): &(usize, &Run)| {
            run.start.command == self.own.command && run.start.ranks == self.own.ranks && run.start.slowdown.is_some()
        };
        let repeats = self.all(profiler).iter().enumerate().rev().filter(is_repeat).take(RECENT);
        let repeats: Vec<_> = repeats.map(|(index, run)| (index, run.summary.binaries.clone())).collect();
        let Some((latest, _)) = repeats.iter().find(|(_, builds)| is_current(profiler, builds)) else {
            return Vec::new();
        };
        Pool::among(&self.all(profiler).iter().collect::<Vec<_>>(), Subject::Run(*latest)).runs
    }

    /// The latest runs with the same command and builds, without their experiments.
    pub fn repeats(&mut self, profiler: &mut Profiler) -> Vec<Run> {
        let repeats = self.expected(profiler).into_iter().rev().filter(|run| run.start.command == self.own.command);
        let mut runs: Vec<_> =
            repeats.take(RECENT).map(|run| Run { summary: run.summary.clone(), ..Run::default() }).collect();
        runs.retain(|run| is_current(profiler, &run.summary.binaries));
        runs
    }

    /// The runs that one with these `binaries` is expected to be like.
    pub fn expect(&mut self, profiler: &mut Profiler, binaries: &[Binary]) -> Profile {
        let history = owned(self.expected(profiler).into_iter().filter(|run| has_builds(run, binaries)).collect());
        self.pooled_with = history.runs.iter().map(|run| run.start.run).collect();
        history
    }

    /// If the run so far proves to be like other runs than was thought: those, itself, and whether any of the former is among them.
    pub fn revise(&mut self, profiler: &mut Profiler, own: &Run, totals: &Summary) -> Option<(Profile, Run, bool)> {
        // Before the first experiment or request there is only start-up to go by.
        (!own.experiments.is_empty() || !own.traces.is_empty() || totals.finished).then_some(())?;
        self.is_compared = true;
        let history = Some(self.all(profiler)).filter(|history| !history.is_empty())?;
        let own = Run { summary: totals.clone(), ..own.clone() };
        let runs: Vec<_> = history.iter().chain([&own]).collect();
        let mut alike = Pool::among(&runs, Subject::Run(history.len())).runs;
        alike.pop();
        let former = std::mem::replace(&mut self.pooled_with, alike.iter().map(|run| run.start.run).collect());
        let alike = (former != self.pooled_with).then(|| owned(alike))?;
        Some((alike, own, former.iter().any(|run| self.pooled_with.contains(run))))
    }
}
