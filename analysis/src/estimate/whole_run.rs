//! Progress as the work that a job gets through: whose work counts, and what a window says about the whole run.

use super::pairing::Contrast;
use super::stalls::Paired;
use super::windows::Treatment;
use crate::record::{Crew, Inferred, PointWindow, Run, Target};
use std::collections::HashMap;

/// Crews are in the background only if the others do this share of the work...
const LEAST_FOREGROUND: f64 = 0.1;
/// ...in this share of the windows. Otherwise the job is waiting for them.
const THROUGHOUT: f64 = 0.95;

fn is_its_point(window: &&PointWindow) -> bool {
    window.inferred() == Some(Inferred::WholeRun)
}

/// Whether a run settled on this point.
fn is_used_by(run: &Run) -> bool {
    run.summary.points.iter().any(|point| point.automatic && point.name == Inferred::WholeRun.name())
}

/// The crews of one run whose work is progress.
#[derive(Default)]
pub struct Foreground {
    counts: Vec<bool>,
    busiest: usize,
}

impl Foreground {
    pub fn of(run: &Run) -> Foreground {
        // The ticks of a check are too few to find every crew.
        let slowed = run.experiments.iter().filter(|experiment| !experiment.check);
        let windows: Vec<_> = slowed.flat_map(|experiment| &experiment.points).filter(is_its_point).collect();
        let is_stray = |crew: &Crew| crew.is_alone && crew.works_to_the_end;
        // A main thread is in the background only if its process was killed while another went on.
        let guesses: [&dyn Fn(&Crew) -> bool; 2] =
            [&|crew| is_stray(crew) && (crew.is_cut_off || !crew.is_main), &|crew| is_stray(crew) && !crew.is_main];
        let without = |is_background: &dyn Fn(&Crew) -> bool| Foreground {
            counts: run.summary.crews.iter().map(|crew| !is_background(crew)).collect(),
            busiest: 0,
        };
        let is_enough = |foreground: &Foreground| {
            let works = |window: &&&PointWindow| foreground.work(window).0 >= LEAST_FOREGROUND * window.visits as f64;
            windows.iter().filter(works).count() as f64 >= THROUGHOUT * windows.len() as f64
        };
        let mut foreground = guesses.into_iter().map(without).find(is_enough).unwrap_or_default();
        let work_of =
            |crew: usize| windows.iter().filter_map(|window| window.crews.get(crew)).map(|&ns| ns as f64).sum::<f64>();
        let counted = (0..run.summary.crews.len()).filter(|&crew| foreground.counts(crew));
        foreground.busiest = counted.max_by(|&a, &b| work_of(a).total_cmp(&work_of(b))).unwrap_or(0);
        foreground
    }

    fn counts(&self, crew: usize) -> bool {
        self.counts.get(crew) != Some(&false)
    }

    /// A window's progress, and the busiest crew's part of it.
    pub fn work(&self, window: &PointWindow) -> (f64, f64) {
        let counted = window.crews.iter().enumerate().filter(|&(crew, _)| self.counts(crew));
        (counted.map(|(_, &ns)| ns as f64).sum(), window.crews.get(self.busiest).map_or(0.0, |&ns| ns as f64))
    }
}

/// What the runs that used this point add up to.
#[derive(Default)]
pub struct WholeRuns<'a> {
    /// The virtual length of each.
    lengths: Vec<f64>,
    /// Each target's time, with the variance that sampling leaves in that.
    times: HashMap<&'a Target, (f64, f64)>,
    total: f64,
}

impl<'a> WholeRuns<'a> {
    pub fn of(runs: &[&'a Run]) -> WholeRuns<'a> {
        let mut whole = WholeRuns::default();
        for summary in runs.iter().filter(|run| is_used_by(run)).map(|run| &run.summary) {
            whole.lengths.push(summary.virtual_ns as f64);
            for stats in &summary.targets {
                let (time, variance) = whole.times.entry(&stats.target).or_default();
                *time += stats.time_ns() as f64;
                // Samples come nearly at even steps, which at least halves the variance of a Poisson count.
                *variance += stats.squares as f64 * 1e6 / 2.0;
            }
        }
        whole.total = whole.lengths.iter().sum();
        whole
    }

    /// A target's time over the virtual length of the runs, and the relative error of that.
    pub fn load(&self, target: &Target) -> Option<(f64, f64)> {
        let &(time, variance) = self.times.get(target).filter(|(time, _)| *time > 0.0 && self.total > 0.0)?;
        Some((time / self.total, variance.sqrt() / time))
    }

    /// How many times longer the runs would have been with nothing sped up.
    pub fn lengthening(&self, paired: &Paired) -> f64 {
        let sped_up = paired.contrasts.iter().filter(|(treatment, _)| matches!(treatment, Treatment::Speedup(_)));
        let saved =
            |Contrast { window, base, .. }: &Contrast| (base.virtual_ns - window.sums.virtual_ns) * window.in_force;
        let saved: f64 = sped_up.flat_map(|(_, contrasts)| contrasts).map(saved).sum();
        // Noise in a few windows must not undo the run's own length.
        (1.0 + saved / self.total.max(1.0)).max(1.0)
    }

    /// The length of a run at native speed, and its standard error.
    pub fn length(&self, paired: &Paired) -> (Option<f64>, Option<f64>) {
        let (count, scale) = (self.lengths.len() as f64, self.lengthening(paired));
        let mean = self.total / count;
        let variance = self.lengths.iter().map(|length| (length - mean).powi(2)).sum::<f64>() / (count - 1.0);
        // A single run has no spread, but a part of its length is worked out from noisy windows.
        let error = if count > 1.0 { (variance / count).sqrt() } else { 0.0 }.hypot(mean * (scale - 1.0) / 10.0);
        ((mean > 0.0).then_some(mean * scale), (mean > 0.0).then_some(error))
    }
}
