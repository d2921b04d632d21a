//! The totals of the runs whose work was their progress.

use super::totals::while_in_scope;
use crate::record::{Inferred, Run, Target};
use std::collections::HashMap;

/// Whether a run settled on this point.
fn is_used_by(run: &Run) -> bool {
    run.summary.points.iter().any(|point| point.inferred() == Some(Inferred::WholeRun))
}

/// What the runs that used this point add up to.
#[derive(Default)]
pub struct WholeRuns<'a> {
    /// The length of each.
    pub lengths: Vec<f64>,
    /// Each target's time, with the variance that sampling leaves in that.
    times: HashMap<&'a Target, (f64, f64)>,
    /// The virtual time for which they were sampled.
    pub total: f64,
    /// For each target, the part of the total in which it was in scope.
    in_scope: HashMap<&'a Target, f64>,
    /// The part of the total in which something was sped up.
    pub sped_up: f64,
}

impl<'a> WholeRuns<'a> {
    pub fn of(runs: &[&'a Run]) -> WholeRuns<'a> {
        let runs: Vec<_> = runs.iter().copied().filter(|run| is_used_by(run)).collect();
        let mut whole =
            WholeRuns { in_scope: while_in_scope(&runs, |summary| summary.virtual_ns), ..WholeRuns::default() };
        for summary in runs.iter().map(|run| &run.summary) {
            whole.lengths.push(summary.virtual_ns as f64 + summary.unwatched_ns as f64);
            whole.total += summary.virtual_ns as f64;
            whole.sped_up += summary.sped_up_ns as f64;
            let scale =
                Some(summary.metered_ns as f64 / summary.work_ns as f64).filter(|scale| (0.5..2.0).contains(scale));
            // A spin has no time to remove.
            for stats in summary.subjects().filter(|stats| stats.spinning_ns < stats.time_ns() / 10 * 9) {
                let (time, variance) = whole.times.entry(&stats.target).or_default();
                let own = (stats.time_ns() - stats.spinning_ns) as f64;
                let scale = scale.filter(|_| !stats.target.is_on_device());
                *time += own * scale.unwrap_or(1.0);
                // Samples come nearly at even steps, which at least halves the variance of a binomial count.
                let rest = scale.map_or(1.0, |_| (1.0 - own / summary.work_ns as f64).max(0.0));
                *variance += stats.squares as f64 * 1e6 * rest / 2.0;
            }
        }
        whole
    }

    /// A target's time over the virtual length of the runs, and the relative error of that.
    pub fn load(&self, target: &Target) -> Option<(f64, f64)> {
        let (&(time, variance), &total) = (self.times.get(target)?, self.in_scope.get(target)?);
        (time > 0.0 && total > 0.0).then(|| (time / total, variance.sqrt() / time))
    }
}
