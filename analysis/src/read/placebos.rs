//! Version 1 of the journal had placebos in place of checks. They paused everything, so one that gained much of its pause shows pacing.

use crate::record::{Experiment, Metric, Placebo, Run};
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;
use std::collections::BTreeMap;

/// A false gain shows pacing if it is proved above so many points, and is at least this part of the pause.
const PACED: (f64, f64) = (4.0, 0.25);

/// What a run's placebos show at each progress point.
pub(super) fn judge(run: &Run) -> Vec<Placebo> {
    let mut gains = BTreeMap::<_, Vec<f64>>::new();
    for (place, placebo) in run.experiments.iter().enumerate().filter(|(_, it)| it.placebo && it.speedup > 0) {
        for window in placebo.points.iter().filter(|window| window.visits > 0) {
            let baseline = |other: &Experiment| {
                let same = other.points.iter().find(|it| (&it.name, it.metric) == (&window.name, window.metric));
                same.filter(|it| other.speedup == 0 && it.visits > 0 && it.virtual_ns > 0)
                    .map(|it| it.virtual_ns as f64 / it.visits as f64)
            };
            let (before, after) = run.experiments.split_at(place);
            let usual =
                before.iter().rev().find_map(baseline).into_iter().chain(after.iter().find_map(baseline)).mean();
            let gain = 100.0 * (1.0 - window.virtual_ns as f64 / window.visits as f64 / usual);
            gains
                .entry((&window.name, window.metric, placebo.speedup))
                .or_default()
                .extend(gain.is_finite().then_some(gain));
        }
    }
    let conclude = |((point, metric, pause), gains): ((&String, Metric, u8), Vec<f64>)| {
        let (gain, count) = (gains.iter().mean(), gains.len());
        // One alone is taken to be uncertain by half its size.
        let spread =
            StudentsT::new(0.0, 1.0, count as f64 - 1.0).map(|t| t.inverse_cdf(0.975) * gains.iter().std_dev());
        let margin = spread.map_or(gain.abs() / 2.0, |spread| spread / (count as f64).sqrt());
        let shows_pacing = metric == Metric::Throughput && gain - margin > PACED.0 && gain > PACED.1 * f64::from(pause);
        (count > 0).then(|| Placebo { point: point.clone(), metric, pause, gain, margin, count, shows_pacing })
    };
    gains.into_iter().filter_map(conclude).collect()
}
