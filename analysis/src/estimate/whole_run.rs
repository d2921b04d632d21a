//! Progress as the work that a job gets through: whose work counts, and what a window says about the whole run.

use super::math::low_median;
use super::pairing::Contrast;
use super::stalls::Paired;
use super::totals::while_in_scope;
use super::windows::{Sums, Treatment};
use crate::record::{Crew, Inferred, PointWindow, Run, Target, TargetKind};
use std::collections::HashMap;

/// Crews are in the background only if the others do this share of the work...
const LEAST_FOREGROUND: f64 = 0.1;
/// ...in this share of the windows. Otherwise the job is waiting for them.
const THROUGHOUT: f64 = 0.95;

/// Phases are believed if they leave at most this part of the variance of at least so many baselines.
const UNEXPLAINED: f64 = 0.2;
const FEWEST_BASELINES: usize = 4;

fn is_its_point(window: &&PointWindow) -> bool {
    window.inferred() == Some(Inferred::WholeRun)
}

/// Whether a run settled on this point.
fn is_used_by(run: &Run) -> bool {
    run.summary.points.iter().any(|point| point.inferred() == Some(Inferred::WholeRun))
}

/// The crews of one run whose work is progress.
#[derive(Default)]
pub struct Foreground {
    counts: Vec<bool>,
    busiest: usize,
    /// A crew that takes turns with the others, with the time that its work takes and that which theirs does.
    phases: Option<(usize, f64, f64)>,
    /// Whether several of them have little to do with one another.
    pub is_loose: bool,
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
            ..Foreground::default()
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
        let all = windows.iter().map(|window| foreground.work(window).0).sum::<f64>();
        let large = run
            .summary
            .crews
            .iter()
            .enumerate()
            .filter(|&(crew, _)| foreground.counts(crew) && work_of(crew) >= LEAST_FOREGROUND * all);
        let large_crews: Vec<usize> = large.clone().map(|(crew, _)| crew).collect();
        let is_loose = large.clone().count() > 1 && large.clone().any(|(_, crew)| crew.is_alone);
        let controls = run.experiments.iter().filter(|experiment| experiment.speedup == 0 && !experiment.check);
        let controls: Vec<_> = controls.flat_map(|experiment| &experiment.points).filter(is_its_point).collect();
        let phases = foreground.find_phases(&large_crews, &controls);
        Foreground { is_loose, phases, ..foreground }
    }

    /// A job's serial phase gets through less work in a second than its parallel one. If that explains most of what the `baselines`
    /// differ by, work is weighed by the time that it takes, so that windows from either phase compare.
    fn find_phases(&self, crews: &[usize], baselines: &[&PointWindow]) -> Option<(usize, f64, f64)> {
        let fit = |crew: usize| {
            let parts = |window: &&PointWindow| {
                let (own, time) = (window.crews.get(crew).map_or(0.0, |&ns| ns as f64), window.virtual_ns as f64);
                (own / time, (self.work(window).0 - own) / time)
            };
            let sum = |term: &dyn Fn((f64, f64)) -> f64| baselines.iter().map(parts).map(term).sum::<f64>();
            let (xx, xy, yy) = (sum(&|(x, _)| x * x), sum(&|(x, y)| x * y), sum(&|(_, y)| y * y));
            let (x, y, determinant) = (sum(&|(x, _)| x), sum(&|(_, y)| y), xx * yy - xy * xy);
            let (own, rest, alike) =
                ((x * yy - y * xy) / determinant, (y * xx - x * xy) / determinant, (x + y) / (xx + 2.0 * xy + yy));
            let left =
                sum(&|(x, y)| (1.0 - own * x - rest * y).powi(2)) / sum(&|(x, y)| (1.0 - alike * (x + y)).powi(2));
            (left < UNEXPLAINED && own > rest && rest > 0.0).then_some((left, (crew, own, rest)))
        };
        let fits = crews.iter().filter(|_| baselines.len() >= FEWEST_BASELINES).filter_map(|&crew| fit(crew));
        fits.min_by(|first, second| first.0.total_cmp(&second.0)).map(|(_, phases)| phases)
    }

    fn counts(&self, crew: usize) -> bool {
        self.counts.get(crew) != Some(&false)
    }

    /// A window's progress, and the busiest crew's part of it.
    pub fn work(&self, window: &PointWindow) -> (f64, f64) {
        let counted = window.crews.iter().enumerate().filter(|&(crew, _)| self.counts(crew));
        let (all, of) = (counted.map(|(_, &ns)| ns as f64).sum(), |crew: usize| {
            window.crews.get(crew).map_or(0.0, |&ns| ns as f64)
        });
        match self.phases {
            // Crews that take turns cannot run ahead of one another.
            Some((crew, own, rest)) => (own * of(crew) + rest * (all - of(crew)), 0.0),
            None => (all, of(self.busiest)),
        }
    }
}

/// Whether a speedup lets some threads run ahead of the others, so that their work is no measure of the job's.
///
/// Threads that wait for one another need `is_proved`, since their shares are noisy. Of those that do not, it is expected.
pub fn runs_ahead(contrasts: &[Contrast], is_proved: bool) -> bool {
    /// A smaller change in the busiest crew's share of the work moves no gain by much.
    const UNEVEN: f64 = 0.04;
    let share = |sums: &Sums| Some(sums.crew_ns / sums.visits).filter(|share| (0.02..0.98).contains(share));
    let suspects = contrasts.iter().filter(|contrast| is_proved || contrast.window.is_loose);
    let mut changes: Vec<f64> =
        suspects.filter_map(|contrast| Some(share(&contrast.window.sums)? / share(&contrast.base)? - 1.0)).collect();
    low_median(&mut changes).is_some_and(|change| change.abs() > UNEVEN) && changes.len() > 1
}

/// What the runs that used this point add up to.
#[derive(Default)]
pub struct WholeRuns<'a> {
    /// The length of each.
    lengths: Vec<f64>,
    /// Each target's time, with the variance that sampling leaves in that.
    times: HashMap<&'a Target, (f64, f64)>,
    /// The virtual time for which they were sampled.
    total: f64,
    /// For each target, the part of the total in which it was in scope.
    in_scope: HashMap<&'a Target, f64>,
    /// The part of the total in which something was sped up.
    sped_up: f64,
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
                let scale = scale.filter(|_| stats.target.kind != TargetKind::Kernel);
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

    /// How many times longer the runs would have been with nothing sped up.
    pub fn lengthening(&self, paired: &Paired) -> f64 {
        let sped_up = paired.contrasts.iter().filter(|(treatment, _)| matches!(treatment, Treatment::Speedup(_)));
        let add = |(before, after), Contrast { window, base, .. }: &Contrast| {
            (before + base.virtual_ns, after + window.sums.virtual_ns)
        };
        let (before, after): (f64, f64) = sped_up.flat_map(|(_, contrasts)| contrasts).fold((0.0, 0.0), add);
        // Noise in a few windows must not undo the run's own length.
        (1.0 + self.sped_up / self.total * (before / after - 1.0)).max(1.0)
    }

    /// The length of a run at native speed, and its standard error.
    pub fn length(&self, paired: &Paired) -> (Option<f64>, Option<f64>) {
        let (count, scale) = (self.lengths.len() as f64, self.lengthening(paired));
        let mean = self.lengths.iter().sum::<f64>() / count;
        let variance = self.lengths.iter().map(|length| (length - mean).powi(2)).sum::<f64>() / (count - 1.0);
        // A single run has no spread, but a part of its length is worked out from noisy windows.
        let error = if count > 1.0 { (variance / count).sqrt() } else { 0.0 }.hypot(mean * (scale - 1.0) / 10.0);
        ((mean > 0.0).then_some(mean * scale), (mean > 0.0).then_some(error))
    }
}
