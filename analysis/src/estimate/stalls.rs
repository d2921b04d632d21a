//! Leaves out windows in which the machine stalled, unless slow windows are the program's own habit.
//!
//! A stall only ever slows a window, so only the slow side is examined. Slow windows are left out when they are very
//! few or hold little time, which bounds the error if they were the program's after all.

use super::math::{low_median, robust_deviation};
use super::pairing::{self, Contrast, Contrasts};
use super::windows::{Point, Treatment, Window};
use crate::words::count;

/// A window is suspect when it is slower than its like by this many standard deviations...
const SUSPECT_DEVIATIONS: f64 = 4.0;
/// ...and by this fraction.
const SUSPECT_EXCESS: f64 = 0.04;
/// This many suspects are too few to be a habit, whatever their size.
const FEW: usize = 4;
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

/// The suspects so far.
#[derive(Default)]
struct Tally {
    count: usize,
    excess_ns: f64,
}

impl Tally {
    /// Whether a window is suspect, given the logarithm of how much slower it is than its like.
    fn suspects(&mut self, window: &Window, slowness: f64, deviation: f64) -> bool {
        let suspect = slowness > (SUSPECT_DEVIATIONS * deviation).max(SUSPECT_EXCESS);
        if suspect {
            self.count += 1;
            self.excess_ns += window.sums.real_ns * (1.0 - (-slowness).exp());
        }
        suspect
    }
}

pub fn pair_without_stalls(point: &Point) -> Paired {
    let baselines = pairing::baselines(&point.series);
    let whole = Paired { contrasts: pairing::pair(&point.series, &baselines), baselines, stalled_time: 0.0, stalls: 0 };
    let Some(noise) = baseline_noise(&whole.baselines) else { return whole };

    let mut tally = Tally::default();
    let baselines: Vec<_> = whole.baselines.iter().map(|series| steady_baselines(series, noise, &mut tally)).collect();
    let mut contrasts = pairing::pair(&point.series, &baselines);
    drop_slow_contrasts(&mut contrasts, noise, &mut tally);

    let time: f64 = point.series.iter().flat_map(|series| &series.windows).map(|window| window.sums.real_ns).sum();
    let stalled_time = tally.excess_ns / time;
    if tally.count > FEW && stalled_time > SPARE_TIME {
        return whole;
    }
    // A target that comes and goes may be the very cause of the slow windows.
    contrasts.extend(whole.contrasts.into_iter().filter(|(_, contrasts)| comes_and_goes(contrasts)));
    Paired { contrasts, baselines, stalled_time, stalls: tally.count }
}

/// Whether the target's share of its windows strays from its share of the run by clearly more than sampling explains.
pub fn comes_and_goes(contrasts: &[Contrast]) -> bool {
    /// Times the variance of a Poisson count of samples. One window needs more, since it may be a fluke.
    const DISPERSION: f64 = 3.0;
    const FLUKE: f64 = 8.0;
    /// As a fraction of the fair share, in root mean square.
    const STRAY: f64 = 0.2;
    let (mut strayed, mut poisson, mut fair_squares) = (0.0, 0.0, 0.0);
    for Contrast { window, .. } in contrasts {
        let Some(fair) = window.fair_target_ns else { return false };
        strayed += (window.target_ns - fair).powi(2);
        poisson += fair * window.period_ns;
        fair_squares += fair * fair;
    }
    strayed > (DISPERSION + FLUKE / contrasts.len() as f64) * poisson && strayed > STRAY * STRAY * fair_squares
}

fn log_cost(window: &Window) -> f64 {
    window.sums.cost_per_visit().ln()
}

/// The relative standard deviation of one baseline, from the steps between neighbours.
fn baseline_noise(baselines: &[Vec<Window>]) -> Option<f64> {
    let steps: Vec<f64> = baselines
        .iter()
        .flat_map(|series| series.windows(2))
        .map(|pair| log_cost(&pair[1]) - log_cost(&pair[0]))
        .collect();
    let enough = steps.len() >= ENOUGH_FOR_SPREAD;
    robust_deviation(steps.into_iter()).filter(|_| enough).map(|step| step / std::f64::consts::SQRT_2)
}

/// Compares each baseline with the median of the five around it, which follows drift and steps.
fn steady_baselines(series: &[Window], noise: f64, tally: &mut Tally) -> Vec<Window> {
    let costs: Vec<f64> = series.iter().map(log_cost).collect();
    let mut around = Vec::new();
    let mut is_steady = |index: usize| {
        let from = index.saturating_sub(2).min(costs.len().saturating_sub(3));
        around.clear();
        around.extend_from_slice(&costs[from..costs.len().min(index + 3)]);
        let usual = low_median(&mut around).unwrap_or(costs[index]);
        !tally.suspects(&series[index], costs[index] - usual, noise)
    };
    (0..series.len()).filter(|&index| is_steady(index)).map(|index| series[index]).collect()
}

/// How one contrast compares with the median of those at its speedup.
#[derive(Clone, Copy, Default)]
struct Departure {
    slowness: f64,
    expected_deviation: f64,
}

fn drop_slow_contrasts(contrasts: &mut Contrasts, noise: f64, tally: &mut Tally) {
    let departures: Vec<Vec<Departure>> = contrasts.values().map(|list| departures(list, noise)).collect();
    let overall = spread(departures.iter().flatten());
    for ((treatment, list), departures) in contrasts.iter_mut().zip(&departures) {
        let own = if *treatment == Treatment::Placebo { 1.0 } else { spread(departures.iter()) };
        let mut departures = departures.iter();
        list.retain(|contrast| {
            let Departure { slowness, expected_deviation } = departures.next().copied().unwrap_or_default();
            !tally.suspects(&contrast.window, slowness, expected_deviation * overall.max(own))
        });
    }
}

/// How many times the expected deviation the departures really show; at least 1.
fn spread<'a>(departures: impl Iterator<Item = &'a Departure>) -> f64 {
    // A median departs from itself by nothing, which says nothing about the spread.
    let scores: Vec<f64> =
        departures.filter(|d| d.slowness != 0.0).map(|d| d.slowness / d.expected_deviation).collect();
    let enough = scores.len() >= ENOUGH_FOR_SPREAD;
    robust_deviation(scores.into_iter()).filter(|_| enough).map_or(1.0, |spread| spread.max(1.0))
}

fn departures(contrasts: &[Contrast], noise: f64) -> Vec<Departure> {
    /// Keeps logarithms finite where a speedup removes nearly all the time.
    const OFFSET: f64 = 0.05;
    let mut departures = vec![Departure::default(); contrasts.len()];
    for members in super::ratio::by_speedup(contrasts).values() {
        let mut ratios: Vec<f64> = members.iter().map(|&index| contrasts[index].ratio()).collect();
        let usual = low_median(&mut ratios).unwrap_or(1.0);
        // The median of a few is noisy itself.
        let allowance = 1.0 + 2.0 / members.len() as f64;
        for &index in members {
            let contrast = &contrasts[index];
            let variance = (usual * noise).powi(2) * contrast.noise_factor() + contrast.sampling_variance();
            departures[index] = Departure {
                slowness: ((contrast.ratio() + OFFSET) / (usual + OFFSET)).ln(),
                expected_deviation: ((variance * allowance).sqrt() / (usual + OFFSET)).max(f64::EPSILON),
            };
        }
    }
    departures
}
