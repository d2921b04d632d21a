//! The gain at each speedup, with its standard error.
//!
//! A gain is one ratio of totals over another, never a mean of ratios, so skewed or bimodal windows do not bias it.
//! Its error comes from the linearised residuals of that ratio. Few windows say little about their own spread, so each
//! target's variance is drawn towards that of the whole progress point, which in turn starts from the baselines'.

use super::math::batched_variance;
use super::pairing::{Contrast, shared_baseline_weight};
use super::windows::{Sums, Window};
use std::collections::BTreeMap;

/// What the progress point's variance counts for, in degrees of freedom, beside a target's own residuals.
const BORROWED_FREEDOM: f64 = 6.0;
/// The relative deviation assumed of a window until the baselines have this many degrees of freedom.
pub const ASSUMED_DEVIATION: f64 = 0.05;
pub const ASSUMED_FREEDOM: f64 = 2.0;
/// No clock is steadier than this, as a relative deviation.
const LEAST_DEVIATION: f64 = 1e-4;
/// Batches of residuals reveal slow changes. They need this many members, and there must be this many of them.
const LEAST_BATCH: usize = 4;
const LEAST_BATCHES: usize = 8;
/// Windows that saw less than this part of their fair share of the target say nothing about it.
pub const LEAST_EXPOSURE: f64 = 0.1;
/// The standard error, in points, of a gain about which nothing is known.
pub const UNKNOWN_ERROR: f64 = 50.0;

/// A quantity per unit of another.
#[derive(Clone, Copy)]
pub struct Measure {
    amount: fn(&Sums) -> f64,
    per: fn(&Sums) -> f64,
    /// Something else that it is taken per, and with what weight.
    covariate: (fn(&Sums) -> f64, f64),
}

impl Measure {
    pub const COST_PER_VISIT: Measure = Measure::new(|sums| sums.cost, |sums| sums.visits);
    pub const TIME_PER_WORK: Measure = Measure::new(|sums| sums.virtual_ns, |sums| sums.work_ns);
    pub const WORK_PER_VISIT: Measure = Measure::new(|sums| sums.work_ns, |sums| sums.visits);
    pub const TIME_PER_CREW_WORK: Measure = Measure::new(|sums| sums.virtual_ns, |sums| sums.crew_ns);
    pub const CREW_WORK_PER_VISIT: Measure = Measure::new(|sums| sums.crew_ns, |sums| sums.visits);

    const fn new(amount: fn(&Sums) -> f64, per: fn(&Sums) -> f64) -> Measure {
        Measure { amount, per, covariate: (per, 0.0) }
    }

    /// Cost per visit, less what a change in the `work` for a visit explains. The `baselines` tell how much that is, and until
    /// there are some it is taken to be all. Returns that weight too.
    pub fn adjusted_for(work: Measure, baselines: &[Vec<Window>]) -> (Measure, f64) {
        let step = |measure: Measure, pair: &[Window]| (measure.of(&pair[1].sums) / measure.of(&pair[0].sums)).ln();
        let pairs = baselines.iter().flat_map(|series| series.windows(2));
        let steps = pairs.map(|pair| (step(work, pair), step(Measure::COST_PER_VISIT, pair)));
        let assumed = ASSUMED_FREEDOM * ASSUMED_DEVIATION.powi(2);
        let add = |(squares, products): (f64, f64), (x, y): (f64, f64)| (squares + x * x, products + x * y);
        let (squares, products) = steps.filter(|(x, y)| (x + y).is_finite()).fold((assumed, assumed), add);
        let weight = (products / squares).clamp(0.0, 1.0);
        (Measure { covariate: (work.amount, weight), ..Measure::COST_PER_VISIT }, weight)
    }

    pub fn of(self, sums: &Sums) -> f64 {
        let (per, (covariate, weight)) = ((self.per)(sums), self.covariate);
        (self.amount)(sums) / if weight == 0.0 { per } else { per * (covariate(sums) / per).powf(weight) }
    }

    /// How far one window pulls the measure of windows with this mean, as a fraction of it.
    pub fn pull(self, window: &Sums, mean: &Sums) -> f64 {
        let (amount, (covariate, weight)) = ((self.amount)(mean), self.covariate);
        let per = (1.0 - weight) * (self.per)(window) / (self.per)(mean) + weight * covariate(window) / covariate(mean);
        let pull = (self.amount)(window) / amount - per;
        if amount > 0.0 && pull.is_finite() { pull } else { 0.0 }
    }
}

/// What was measured at one speedup, in points.
#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub speedup: u8,
    pub gain: f64,
    pub error: f64,
    pub experiments: usize,
}

/// One treatment's cells, ascending, and the degrees of freedom of their errors.
#[derive(Clone, Debug, Default)]
pub struct Measured {
    pub cells: Vec<Cell>,
    pub freedom: f64,
}

/// One treatment's contrasts.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub contrasts: &'a [Contrast],
    /// Scale each gain from the share of the target that its windows saw to the whole run's.
    pub to_whole_run: bool,
}

/// Measures all of one progress point's samples.
pub fn measure(measure: Measure, samples: &[Sample], baselines: &[Vec<Window>]) -> Vec<Measured> {
    let (noise, noise_freedom) = baseline_variance(measure, baselines);
    let drafts: Vec<Draft> = samples.iter().map(|sample| Draft::of(measure, sample, noise)).collect();
    let freedom: f64 = drafts.iter().map(|draft| draft.freedom).sum();
    let borrowed = BORROWED_FREEDOM.min(noise_freedom);
    let scale = (borrowed + drafts.iter().map(Draft::squares).sum::<f64>()) / (borrowed + freedom);
    let finish = |(draft, sample): (Draft, &Sample)| {
        let lent = BORROWED_FREEDOM.min(noise_freedom + freedom - draft.freedom);
        draft.finish(sample.contrasts, scale, lent)
    };
    drafts.into_iter().zip(samples).map(finish).collect()
}

/// The indices of the contrasts at each speedup.
pub fn by_speedup(contrasts: &[Contrast]) -> BTreeMap<u8, Vec<usize>> {
    let mut members: BTreeMap<u8, Vec<usize>> = BTreeMap::new();
    for (index, contrast) in contrasts.iter().enumerate() {
        members.entry(contrast.window.speedup).or_default().push(index);
    }
    members
}

/// Cost per visit over all baselines, and its standard error, drift included.
pub fn level(baselines: &[Vec<Window>]) -> (Option<f64>, Option<f64>) {
    let all = || baselines.iter().flatten().map(|window| window.sums);
    let Some(mean) = mean(all()) else { return (None, None) };
    let pulls: Vec<f64> = all().map(|sums| Measure::COST_PER_VISIT.pull(&sums, &mean)).collect();
    let error =
        || mean.cost_per_visit() * batched_variance(&pulls, pulls.len().min(LEAST_BATCHES)).sqrt() / pulls.len() as f64;
    (Some(mean.cost_per_visit()), (pulls.len() > 1).then(error))
}

fn mean(windows: impl Iterator<Item = Sums>) -> Option<Sums> {
    let (total, count) = windows.fold((Sums::default(), 0.0), |(total, count), sums| (total + sums, count + 1.0));
    (count > 0.0).then(|| total * (1.0 / count))
}

/// The relative variance of one baseline, apart from steady drift, and its degrees of freedom.
fn baseline_variance(measure: Measure, baselines: &[Vec<Window>]) -> (f64, f64) {
    /// Second differences overlap, so each is worth about half a degree of freedom.
    const FREEDOM_EACH: f64 = 0.55;
    let (mut squares, mut freedom) = (0.0, 0.0);
    for series in baselines {
        let Some(mean) = mean(series.iter().map(|window| window.sums)) else { continue };
        let pulls: Vec<f64> = series.iter().map(|window| measure.pull(&window.sums, &mean)).collect();
        if let [first, second, ..] = pulls[..] {
            squares += (second - first).powi(2) / 2.0;
            freedom += 1.0;
        }
        for three in pulls.windows(3) {
            squares += FREEDOM_EACH * (three[0] - 2.0 * three[1] + three[2]).powi(2) / 6.0;
            freedom += FREEDOM_EACH;
        }
    }
    let assumed = (ASSUMED_FREEDOM - freedom).max(0.0);
    let variance = (squares + assumed * ASSUMED_DEVIATION.powi(2)) / (freedom + assumed);
    (variance.max(LEAST_DEVIATION.powi(2)), freedom + assumed)
}

/// A treatment's cells with the errors that the baselines lead one to expect, and the evidence on how true those are.
struct Draft {
    cells: Vec<Cell>,
    /// Residuals in order of time, each over its expected deviation.
    scores: Vec<f64>,
    freedom: f64,
    /// The mean share of a contrast's expected variance that equals one baseline's.
    baseline_share: f64,
}

impl Draft {
    fn of(measure: Measure, sample: &Sample, noise: f64) -> Draft {
        let contrasts = sample.contrasts;
        let mut draft =
            Draft { cells: Vec::new(), scores: vec![0.0; contrasts.len()], freedom: 0.0, baseline_share: 0.0 };
        for (speedup, indices) in by_speedup(contrasts) {
            let members = || indices.iter().map(|&index| &contrasts[index]);
            let count = indices.len() as f64;
            let average = |value: fn(&Contrast) -> f64| members().map(value).sum::<f64>() / count;
            let sped = mean(members().map(|contrast| contrast.window.sums)).unwrap_or_default();
            let base = mean(members().map(|contrast| contrast.base)).unwrap_or_default();
            let ratio = measure.of(&sped) / measure.of(&base);
            let seen = average(|contrast| contrast.window.target_ns);
            let fair = average(|contrast| contrast.window.fair_target_ns.unwrap_or(0.0));
            let exposure = if sample.to_whole_run { seen / fair } else { 1.0 };
            if !ratio.is_finite() || !exposure.is_finite() || exposure < LEAST_EXPOSURE {
                draft.cells.push(Cell { speedup, gain: 0.0, error: f64::INFINITY, experiments: indices.len() });
                continue;
            }

            // A lucky ratio must not earn itself a small error, so that of a few windows is raised towards 1.
            let doubt = noise / (noise + count * ASSUMED_DEVIATION);
            let window_variance = noise * (ratio + doubt.sqrt() * (1.0 - ratio)).max(ratio).max(0.1).powi(2);
            // Time is removed by samples, so chance in those moves only a gain.
            let reach = ((1.0 - ratio).abs() / average(Contrast::removed)).clamp(LEAST_EXPOSURE, 1.0);
            let sampling =
                average(Contrast::sampling_variance) * if reach.is_finite() { reach.max(doubt) } else { 1.0 };
            let expected = window_variance * average(Contrast::noise_factor) + sampling;
            for (&index, Contrast { window, base: own_base, .. }) in indices.iter().zip(members()) {
                let mut residual = ratio * (measure.pull(own_base, &base) - measure.pull(&window.sums, &sped));
                if sample.to_whole_run {
                    residual -= (1.0 - ratio) * (window.target_ns / seen - window.fair_target_ns.unwrap_or(0.0) / fair);
                }
                draft.scores[index] = residual / expected.sqrt();
            }
            draft.freedom += count - 1.0;
            draft.baseline_share += window_variance / expected * count / contrasts.len() as f64;
            draft.cells.push(Cell {
                speedup,
                gain: (100.0 * (1.0 - ratio) / exposure).min(100.0),
                error: 100.0 * (expected / count).sqrt() / exposure,
                experiments: indices.len(),
            });
        }
        draft
    }

    fn squares(&self) -> f64 {
        self.scores.iter().map(|score| score * score).sum()
    }

    /// Corrects the expected errors by the residuals, and by `scale`, which counts for `lent` degrees of freedom.
    fn finish(mut self, contrasts: &[Contrast], scale: f64, lent: f64) -> Measured {
        let count = contrasts.len() as f64;
        let mut freedom = lent + self.freedom;
        let own = (lent * scale + self.squares()) / freedom;
        // Drift inflates the baselines' variance more than the contrasts', which cannot hold more of it than they show.
        let shared = self.baseline_share * own.min(1.0) * shared_baseline_weight(contrasts) / count;
        let mut variance = own + shared;
        let batches = (contrasts.len() / LEAST_BATCH).min(2 * LEAST_BATCHES);
        if batches >= LEAST_BATCHES {
            let batched = batched_variance(&self.scores, batches) / self.freedom.max(1.0);
            if batched > variance {
                variance = batched;
                freedom = freedom.min(2.0 * batches as f64);
            }
        }
        for cell in &mut self.cells {
            cell.error = if cell.error.is_finite() { cell.error * variance.sqrt() } else { UNKNOWN_ERROR };
        }
        Measured { cells: self.cells, freedom }
    }
}
