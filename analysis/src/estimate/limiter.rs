//! The one thread that is always at work while the others have time to spare.
//!
//! Its work for a unit is as fixed as any, and unlike visits it comes in no bursts and keeps step with the machine's speed.

use crate::record::{Inferred, Run};

/// The share of the baselines' time for which its crew works. One that works more has several threads.
const BUSY: std::ops::Range<f64> = 0.85..1.1;
/// A second crew that works for this part of that could be taking a share of the same work.
const RIVAL: f64 = 0.9;
/// So after a gain of fewer points than this, it is still the limit.
pub const MOST_GAIN: f64 = 10.0;

/// Its crew, if the run has such a thread.
pub fn of(run: &Run) -> Option<usize> {
    let baselines = run.experiments.iter().filter(|experiment| experiment.speedup == 0 && !experiment.check);
    let windows = baselines.flat_map(|experiment| &experiment.points);
    let (mut time, mut work) = (0.0, Vec::new());
    for window in windows.filter(|window| !window.crews.is_empty() && window.inferred() != Some(Inferred::WholeRun)) {
        time += window.virtual_ns as f64;
        work.resize(work.len().max(window.crews.len()), 0.0);
        work.iter_mut().zip(&window.crews).for_each(|(sum, &ns)| *sum += ns as f64);
    }
    let (crew, most) = work.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1))?;
    let has_rival = work.iter().filter(|&work| *work >= RIVAL * most).count() > 1;
    (!has_rival && BUSY.contains(&(most / time))).then_some(crew)
}
