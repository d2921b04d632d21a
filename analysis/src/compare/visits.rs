//! Counts the visits that a profile's samples belong to. Sampling ends with the experiments, as when `--precision` is
//! reached, but visits are counted until the program ends.

use crate::record::{Inferred, Metric, Run};
use std::collections::HashMap;

/// A run whose experiments span this part of it was sampled throughout.
const THROUGHOUT: f64 = 0.95;

/// For each progress point, its visits while samples were taken.
pub(super) fn while_sampled<'a>(runs: &[&'a Run]) -> HashMap<(&'a str, Metric), f64> {
    let mut windows: HashMap<_, (f64, f64)> = HashMap::new();
    for window in runs.iter().flat_map(|run| &run.experiments).flat_map(|experiment| &experiment.points) {
        let (visits, work_ns) = windows.entry((window.name.as_str(), window.metric)).or_default();
        *visits += window.visits as f64;
        *work_ns += window.work_ns as f64;
    }
    let mut totals = HashMap::new();
    for run in runs {
        for point in &run.summary.points {
            let (key, counted) = ((point.name.as_str(), point.metric), point.visits as f64);
            if point.name == Inferred::WholeRun.name() {
                *totals.entry(key).or_default() += 1.0;
                continue;
            }
            let by_work = windows.get(&key).map(|(visits, work_ns)| run.summary.work_ns as f64 * visits / work_ns);
            let by_work = by_work.filter(|visits| visits.is_finite() && !is_sampled_throughout(run));
            *totals.entry(key).or_default() += by_work.map_or(counted, |visits| visits.min(counted));
        }
    }
    totals
}

fn is_sampled_throughout(run: &Run) -> bool {
    let ends = run.experiments.first().zip(run.experiments.last());
    let span = ends.map_or(0.0, |(first, last)| last.start_ns as f64 + last.real_ns as f64 - first.start_ns as f64);
    run.start.end_to_end || span >= THROUGHOUT * run.summary.elapsed_ns as f64
}
