//! Leaves out windows in which the machine stalled, unless slow windows are the program's own habit.
//!
//! A stall only ever slows a window, so only the slow side is examined. Slow windows are left out when they are very
//! few or hold little time, which bounds the error if they were the program's after all.

use super::math::{low_median, robust_deviation};
use super::pairing::{self, Contrast, Contrasts};
use super::ratio::{Measure, by_speedup};
use super::windows::{Point, Series, Window};
use crate::record::Metric;
use crate::words::count;
use std::collections::HashSet;

/// A window is suspect when it is slower than its like by this many standard deviations...
const SUSPECT_DEVIATIONS: f64 = 4.0;
/// ...and by this fraction.
const SUSPECT_EXCESS: f64 = 0.04;
/// This many suspects are too few to be a habit, whatever their size.
const FEW: usize = 5;
/// Any number of suspects may go if their excess is at most this share of all time.
const SPARE_TIME: f64 = 0.05;
/// The fewest values whose spread means something.
const ENOUGH_FOR_SPREAD: usize = 6;

/// A progress point's contrasts, ready to be measured.
pub struct Paired {
    pub contrasts: Contrasts,
    /// The baselines of each series.
    pub baselines: Vec<Vec<Window>>,
    /// The share of time that was left out. Had it been the program's own, gains would be that much smaller.
    pub stalled_time: f64,
    stalls: usize,
}

impl Paired {
    fn of(series: &[Series], stalls: &Stalls) -> Paired {
        let baselines = pairing::baselines(series, |window| !stalls.holds(window));
        let mut contrasts = pairing::pair(series, &baselines);
        contrasts.values_mut().for_each(|list| list.retain(|contrast| !stalls.holds(&contrast.window)));
        Paired { contrasts, baselines, stalled_time: stalls.time, stalls: stalls.positions.len() }
    }

    pub fn warning(&self, point: &str) -> Option<String> {
        (self.stalled_time > SPARE_TIME).then(|| {
            format!(
                "'{point}' stalled in {}, for {:.0}% of the measured time, which the results leave out. If the program \
                 itself pauses like that, a longer run will take it into account.",
                count(self.stalls, "experiment"),
                100.0 * self.stalled_time
            )
        })
    }
}

/// The windows to leave out.
#[derive(Clone, Default)]
struct Stalls {
    positions: HashSet<usize>,
    /// Their excess as a share of all measured time.
    time: f64,
    measured_ns: f64,
}

impl Stalls {
    fn holds(&self, window: &Window) -> bool {
        self.positions.contains(&window.position)
    }

    /// Adds the window if it is suspect, given the logarithm of how much slower it is than its like.
    fn examine(&mut self, window: &Window, slowness: f64, deviation: f64) {
        if slowness > (SUSPECT_DEVIATIONS * deviation).max(SUSPECT_EXCESS) {
            self.positions.insert(window.position);
            self.time += window.sums.cost * (1.0 - (-slowness).exp()) / self.measured_ns;
        }
    }
}

pub fn pair_without_stalls(point: &Point) -> Paired {
    let windows = || point.series.iter().flat_map(|series| &series.windows);
    let mut stalls = Stalls { measured_ns: windows().map(|window| window.sums.cost).sum(), ..Stalls::default() };
    examine_unordered(&point.series, &mut stalls);
    let mut paired = Paired::of(&point.series, &stalls);

    // Time in which no work was done stands out even where visits are too uneven to show it.
    if point.metric == Metric::Throughput
        && windows().all(|window| window.sums.work_ns > 0.0)
        && let Some(found) = search(Measure::TIME_PER_WORK, &point.series, &paired, &stalls)
        && !paired.contrasts.values().any(|contrasts| is_behind(&found, contrasts))
    {
        stalls = found;
        paired = Paired::of(&point.series, &stalls);
    }

    let Some(found) = search(Measure::COST_PER_VISIT, &point.series, &paired, &stalls) else { return paired };
    let mut steady = Paired::of(&point.series, &found);
    // A target that comes and goes may be the very cause of slow visits.
    steady.contrasts.extend(paired.contrasts.into_iter().filter(|(_, contrasts)| comes_and_goes(contrasts)));
    steady
}

/// Without an order in time or any count of work, a halt cannot be shared fairly between a target's baselines and its
/// speedups. So in another tool's profile each one goes, however many there are.
fn examine_unordered(series: &[Series], stalls: &mut Stalls) {
    /// A window that is so many times slower than its like has halted.
    const HALTED: f64 = 5.0;
    let unordered = || series.iter().filter(|series| !series.in_time_order);
    let usual = |windows: &mut dyn Iterator<Item = &Window>| {
        low_median(&mut windows.map(|it| it.sums.cost_per_visit()).collect::<Vec<_>>())
    };
    let overall = usual(&mut unordered().flat_map(|series| &series.windows));
    for series in unordered() {
        // A target may belong to a slow phase, which a few windows cannot show.
        let own = usual(&mut series.windows.iter()).filter(|_| series.windows.len() >= ENOUGH_FOR_SPREAD);
        let Some(usual) = own.or(overall).filter(|&usual| usual > 0.0) else { continue };
        for window in series.windows.iter().filter(|window| window.sums.cost_per_visit() > HALTED * usual) {
            stalls.examine(window, (window.sums.cost_per_visit() / usual).ln(), 0.0);
        }
    }
}

/// The `known` stalls and those that `measure` shows besides, or `None` if it shows none or a habit.
fn search(measure: Measure, series: &[Series], paired: &Paired, known: &Stalls) -> Option<Stalls> {
    let noise = baseline_noise(measure, &paired.baselines)?;
    let mut stalls = known.clone();
    for baselines in &paired.baselines {
        examine_baselines(measure, baselines, noise, &mut stalls);
    }
    let repaired = (stalls.positions.len() > known.positions.len()).then(|| Paired::of(series, &stalls));
    examine_contrasts(measure, &repaired.as_ref().unwrap_or(paired).contrasts, noise, &mut stalls);
    let (found, time) = (stalls.positions.len(), stalls.time - known.time);
    (found > known.positions.len() && (found <= FEW || time <= SPARE_TIME)).then_some(stalls)
}

/// Whether a target fills the stalled windows far more than it fills the run.
fn is_behind(stalls: &Stalls, contrasts: &[Contrast]) -> bool {
    let fills = |window: &Window| window.fair_target_ns.is_some_and(|fair| window.target_ns > 4.0 * fair);
    contrasts.iter().any(|contrast| stalls.holds(&contrast.window) && fills(&contrast.window))
        && comes_and_goes(contrasts)
}

/// Whether the target's share of its windows strays from its share of the run by clearly more than sampling explains.
pub fn comes_and_goes(contrasts: &[Contrast]) -> bool {
    /// Times the variance of a Poisson count of samples. A few windows need more, since they may be a fluke.
    const DISPERSION: f64 = 2.0;
    const FLUKE: f64 = 6.0;
    /// As a fraction of the fair share, in most windows.
    const STRAY: f64 = 0.1;
    let (mut strayed, mut shift, mut poisson, mut common, mut strays) = (0.0, 0.0, 0.0, 0.0, Vec::new());
    for Contrast { window, .. } in contrasts {
        let Some(fair) = window.fair_target_ns else { return false };
        strayed += (window.target_ns - fair).powi(2);
        shift += window.target_ns - fair;
        poisson += fair * window.period_ns;
        common += fair * window.fair_error;
        strays.push((window.target_ns / fair - 1.0).abs());
    }
    // Windows that mostly miss a long pause all stray one way. So they do by chance in the run's share.
    let is_shifted = shift * shift > SUSPECT_DEVIATIONS.powi(2) * (poisson + common * common);
    let count = contrasts.len() as f64;
    (is_shifted || strayed - shift * shift / count > (DISPERSION + FLUKE / count) * poisson)
        && low_median(&mut strays) > Some(STRAY)
}

/// The relative standard deviation of one baseline, from the steps between neighbours.
fn baseline_noise(measure: Measure, baselines: &[Vec<Window>]) -> Option<f64> {
    let step = |pair: &[Window]| (measure.of(&pair[1].sums) / measure.of(&pair[0].sums)).ln();
    let steps: Vec<f64> = baselines.iter().flat_map(|series| series.windows(2)).map(step).collect();
    let enough = steps.len() >= ENOUGH_FOR_SPREAD;
    robust_deviation(steps.into_iter()).filter(|_| enough).map(|step| step / std::f64::consts::SQRT_2)
}

/// Compares each baseline with the median of the five around it, which follows drift and steps.
fn examine_baselines(measure: Measure, series: &[Window], noise: f64, stalls: &mut Stalls) {
    let costs: Vec<f64> = series.iter().map(|window| measure.of(&window.sums).ln()).collect();
    let mut around = Vec::new();
    for (index, window) in series.iter().enumerate() {
        let from = index.saturating_sub(2).min(costs.len().saturating_sub(3));
        around.clear();
        around.extend_from_slice(&costs[from..costs.len().min(index + 3)]);
        stalls.examine(window, costs[index] - low_median(&mut around).unwrap_or(costs[index]), noise);
    }
}

/// How one contrast compares with the median of those at its speedup.
#[derive(Clone, Copy, Default)]
struct Departure {
    slowness: f64,
    expected_deviation: f64,
}

fn examine_contrasts(measure: Measure, contrasts: &Contrasts, noise: f64, stalls: &mut Stalls) {
    let departures: Vec<Vec<Departure>> = contrasts.values().map(|list| departures(measure, list, noise)).collect();
    let overall = spread(departures.iter().flatten());
    for (list, departures) in contrasts.values().zip(&departures) {
        let spread = overall.max(spread(departures.iter()));
        for (contrast, departure) in list.iter().zip(departures) {
            stalls.examine(&contrast.window, departure.slowness, departure.expected_deviation * spread);
        }
    }
}

/// How many times the expected deviation the departures really show; at least 1.
fn spread<'a>(departures: impl Iterator<Item = &'a Departure>) -> f64 {
    // A median departs from itself by nothing, which says nothing about the spread.
    let scores: Vec<f64> =
        departures.filter(|d| d.slowness.abs() > 1e-9).map(|d| d.slowness / d.expected_deviation).collect();
    let enough = scores.len() >= ENOUGH_FOR_SPREAD;
    robust_deviation(scores.into_iter()).filter(|_| enough).map_or(1.0, |spread| spread.max(1.0))
}

fn departures(measure: Measure, contrasts: &[Contrast], noise: f64) -> Vec<Departure> {
    /// Keeps logarithms finite where a speedup removes nearly all the time.
    const OFFSET: f64 = 0.05;
    let ratio = |contrast: &Contrast| measure.of(&contrast.window.sums) / measure.of(&contrast.base);
    // A window that a target's phase missed gains nothing, and has not stalled.
    let phased = comes_and_goes(contrasts);
    let exposure = |Contrast { window, .. }: &Contrast| match window.fair_target_ns {
        Some(fair) if phased => window.target_ns / fair,
        _ => 1.0,
    };
    let mut departures = vec![Departure::default(); contrasts.len()];
    for members in by_speedup(contrasts).values() {
        let exposed = members.iter().map(|&index| &contrasts[index]).filter(|contrast| exposure(contrast) > 0.5);
        let mut losses: Vec<f64> = exposed.map(|contrast| (ratio(contrast) - 1.0) / exposure(contrast)).collect();
        let usual_loss = low_median(&mut losses).unwrap_or(0.0);
        // The median of a few is noisy itself.
        let allowance = 1.0 + 2.0 / members.len() as f64;
        for &index in members {
            let contrast = &contrasts[index];
            let usual = (1.0 + usual_loss * exposure(contrast)).max(0.0);
            let variance = (usual * noise).powi(2) * contrast.noise_factor() + contrast.sampling_variance();
            departures[index] = Departure {
                slowness: ((ratio(contrast) + OFFSET) / (usual + OFFSET)).ln(),
                expected_deviation: ((variance * allowance).sqrt() / (usual + OFFSET)).max(f64::EPSILON),
            };
        }
    }
    departures
}
