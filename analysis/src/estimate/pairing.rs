//! Sets each speedup or control against the baselines beside it in time, so that drift cancels.

use super::windows::{Series, Sums, Treatment, Window};
use std::collections::BTreeMap;

/// A window, and what it would have measured as a baseline.
#[derive(Clone, Copy, Debug)]
pub struct Contrast {
    pub window: Window,
    pub base: Sums,
    /// The index of its series.
    pub series: usize,
    pub source: Source,
}

/// The baselines that a contrast draws on. Contrasts that share some are correlated.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// Two baselines of the series, by index, with weights that add up to 1.
    Neighbours([(usize, f64); 2]),
    /// The mean of this many baselines: all of the series.
    All(usize),
}

impl Contrast {
    /// The variance that the contrast has when every window has variance 1.
    pub fn noise_factor(&self) -> f64 {
        1.0 + match self.source {
            Source::Neighbours([(_, before), (_, after)]) => before * before + after * after,
            Source::All(count) => 1.0 / count as f64,
        }
    }

    /// The part of the baselines' cost that the speedup took out of the target.
    pub fn removed(&self) -> f64 {
        f64::from(self.window.speedup) / 100.0 * self.window.target_ns
            / (self.base.cost_per_visit() * self.window.sums.visits)
    }

    /// A first guess at the variance that sampling adds to the contrast, since the time removed is a count of samples.
    pub fn sampling_variance(&self) -> f64 {
        /// Samples are spread more evenly than a Poisson process would spread them.
        const OF_POISSON: f64 = 0.3;
        let Window { treatment, speedup, sums, target_ns, period_ns, .. } = self.window;
        if !matches!(treatment, Treatment::Speedup(_)) {
            return 0.0;
        }
        let cost = self.base.cost_per_visit() * sums.visits;
        OF_POISSON * (f64::from(speedup) / 100.0 / cost).powi(2) * target_ns.min(cost) * period_ns
    }
}

/// Contrasts in order of time. A treatment that was tried with no baseline to compare has an empty list.
pub type Contrasts = BTreeMap<Treatment, Vec<Contrast>>;

/// The `usable` baselines of each series.
pub fn baselines(series: &[Series], usable: impl Fn(&Window) -> bool) -> Vec<Vec<Window>> {
    let wanted = |window: &&Window| window.treatment == Treatment::Baseline && usable(window);
    series.iter().map(|series| series.windows.iter().filter(wanted).copied().collect()).collect()
}

/// Pairs the other windows of each series with its `baselines`.
pub fn pair(series: &[Series], baselines: &[Vec<Window>]) -> Contrasts {
    let mut contrasts = Contrasts::new();
    for (index, (series, baselines)) in series.iter().zip(baselines).enumerate() {
        let total = baselines.iter().map(|baseline| baseline.sums).sum::<Sums>();
        let mut next = 0;
        for mut window in series.windows.iter().filter(|window| window.treatment != Treatment::Baseline).copied() {
            let list = contrasts.entry(window.treatment).or_default();
            if baselines.is_empty() {
                continue;
            }
            let (base, source) = if series.in_time_order {
                next += baselines[next..].iter().take_while(|baseline| baseline.position < window.position).count();
                let weights = neighbours(baselines, next, window.position);
                let base = baselines[weights[0].0].sums * weights[0].1 + baselines[weights[1].0].sums * weights[1].1;
                let scale =
                    if series.is_whole_run { window.sums.visits / base.visits } else { relative_work(&window, &base) };
                (base * scale, Source::Neighbours(weights))
            } else {
                (total * (1.0 / baselines.len() as f64), Source::All(baselines.len()))
            };
            window.fair_target_ns = window.load.map(|load| load * base.virtual_ns).or(window.fair_target_ns);
            list.push(Contrast { window, base, series: index, source });
        }
    }
    contrasts
}

/// Interpolates between the baselines before and after `position`; `next` is the index of the one after.
fn neighbours(baselines: &[Window], next: usize, position: usize) -> [(usize, f64); 2] {
    let (before, after) = (next.saturating_sub(1), next.min(baselines.len() - 1));
    if before == after {
        return [(before, 1.0), (after, 0.0)];
    }
    let (from, to) = (baselines[before].position, baselines[after].position);
    let along = (position - from) as f64 / (to - from) as f64;
    [(before, 1.0 - along), (after, along)]
}

/// The work that a window got through in its real time, over that of its baselines.
///
/// A speedup changes that only in the phases in which the target runs. Unless the baselines of those phases are scaled
/// to match, the two sides average different mixtures of phases, and the difference reads as a gain.
fn relative_work(window: &Window, base: &Sums) -> f64 {
    let sums = &window.sums;
    if sums.work_ns == 0.0 || base.work_ns == 0.0 || window.treatment == Treatment::Check {
        return 1.0;
    }
    let busy = |sums: &Sums| sums.work_ns / sums.real_ns;
    // Slow motion hurries the target on, where pauses held everything else back.
    let bounds = match window.is_slowed {
        true => (1.0, 100.0 / (100.0 - f64::from(window.speedup.min(99)))),
        false => (sums.virtual_ns / sums.real_ns, 1.0),
    };
    (busy(sums) / busy(base)).clamp(bounds.0, bounds.1)
}

/// The covariance of all pairs of `contrasts` that the residuals do not show, when each baseline has variance 1.
pub fn shared_baseline_weight(contrasts: &[Contrast]) -> f64 {
    let mut weights: BTreeMap<(usize, usize), f64> = BTreeMap::new();
    let mut own = 0.0;
    for contrast in contrasts {
        match contrast.source {
            Source::Neighbours(neighbours) => {
                for (baseline, weight) in neighbours {
                    *weights.entry((contrast.series, baseline)).or_default() += weight;
                    own += weight * weight;
                }
            }
            Source::All(count) => *weights.entry((contrast.series, 0)).or_default() += (count as f64).sqrt().recip(),
        }
    }
    (weights.values().map(|weight| weight * weight).sum::<f64>() - own).max(0.0)
}
