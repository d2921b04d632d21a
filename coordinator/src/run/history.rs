//! The earlier runs that a run goes on from: those that its report will pool it with.
//!
//! Until it has samples of its own, it is taken to be like the latest run of the same command.

use super::Run;
use crate::planner::{self, Planner};
use crate::profiler::Profiler;
use crate::symbols::python::source_build;
use causal_analysis::estimate::{Pool, has_builds};
use causal_analysis::record::{self, Profile, Subject};

/// So many runs of a command are enough to know its hot targets from.
const RECENT: usize = 8;

/// Whether the files that a run used are still the same.
fn is_current(profiler: &mut Profiler, binaries: &[record::Binary]) -> bool {
    binaries.iter().all(|known| {
        let now = profiler.binary(known.path.as_ref()).map(|now| now.build());
        now.or_else(|| source_build(known.path.as_ref())).is_none_or(|now| now == known.build)
    })
}

fn owned(runs: Vec<&record::Run>) -> Profile {
    Profile { runs: runs.into_iter().cloned().collect(), ..Profile::default() }
}

impl Run<'_> {
    fn history(&mut self) -> &[record::Run] {
        &self.catalogue.profiler.history(&self.config.journal, self.recorder.run.start.run).runs
    }

    /// The runs that this one is expected to be like.
    fn expected(&mut self) -> Vec<&record::Run> {
        let own = self.recorder.run.start.clone();
        let is_repeat = |(_, run): &(usize, &record::Run)| {
            run.start.command == own.command && run.start.ranks == own.ranks && run.start.slowdown.is_some()
        };
        let repeats = self.history().iter().enumerate().rev().filter(is_repeat).take(RECENT);
        let repeats: Vec<_> = repeats.map(|(index, run)| (index, run.summary.binaries.clone())).collect();
        let Some((latest, _)) = repeats.iter().find(|(_, builds)| is_current(self.catalogue.profiler, builds)) else {
            return Vec::new();
        };
        Pool::among(&self.history().iter().collect::<Vec<_>>(), Subject::Run(*latest)).runs
    }

    /// The latest of those that had the same command and builds, without their experiments.
    pub(super) fn earlier_runs(&mut self) -> Vec<record::Run> {
        let command = self.config.command.clone();
        let repeats = self.expected().into_iter().rev().filter(|run| run.start.command == command).take(RECENT);
        let mut runs: Vec<_> =
            repeats.map(|run| record::Run { summary: run.summary.clone(), ..record::Run::default() }).collect();
        runs.retain(|run| is_current(self.catalogue.profiler, &run.summary.binaries));
        runs
    }

    pub(super) fn start_planner(&mut self) {
        let options = planner::Options {
            seed: self.seed,
            speedups: self.config.speedups.clone(),
            slowdown: self.slowdown,
            precision: self.config.precision,
            end_to_end: self.config.end_to_end,
            resumes: self.resumes,
            rests: self.catalogue.tries_regions,
        };
        let binaries = self.catalogue.binaries();
        let history = owned(self.expected().into_iter().filter(|run| has_builds(run, &binaries)).collect());
        self.pooled_with = history.runs.iter().map(|run| run.start.run).collect();
        self.planner = Some(Planner::new(options, &history));
    }

    /// Sets the run so far against the earlier ones, and has the planner go on from those that it proves to be like.
    pub(super) fn reconsider_history(&mut self, summary: &record::Summary) {
        // Before the first experiment there is only start-up to go by.
        if self.planner.is_none() || (self.recorder.run.experiments.is_empty() && !summary.finished) {
            return;
        }
        self.is_compared = true;
        if self.history().is_empty() {
            return;
        }
        let own = record::Run { summary: summary.clone(), ..self.recorder.run.clone() };
        let history = &self.catalogue.profiler.history(&self.config.journal, own.start.run).runs;
        let runs: Vec<_> = history.iter().chain([&own]).collect();
        let mut alike = Pool::among(&runs, Subject::Run(history.len())).runs;
        alike.pop();
        let identities: Vec<_> = alike.iter().map(|run| run.start.run).collect();
        if identities != self.pooled_with {
            let alike = owned(alike);
            self.planner.iter_mut().for_each(|planner| planner.go_on_from(&alike, &own));
            if !self.pooled_with.iter().any(|run| identities.contains(run)) {
                self.catalogue.forget_earlier();
            }
            self.pooled_with = identities;
        }
    }

    /// Whether the planner's results can be shown: they may be those of a program that has changed since.
    pub(super) fn can_quote_planner(&self) -> bool {
        self.is_compared || self.pooled_with.is_empty() || self.catalogue.profiler.runs > 1
    }
}
