//! Whose work is a job's progress, and what it is worth.

use crate::record::{Crew, Inferred, PointWindow, Run};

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
