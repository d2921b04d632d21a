//! Chooses, for each target, the experiments that count and the measure that gives its whole-run gain.

use super::math::{TAIL, critical_value};
use super::pairing::Contrast;
use super::ratio::{self, Cell, Measure, Measured, Sample};
use super::stalls::{Paired, comes_and_goes};
use super::whole_run::runs_ahead;
use super::windows::{Point, Treatment};
use super::{check, limiter};
use crate::record::Metric;
use crate::words::count;
use std::collections::HashMap;

/// Screening is set aside at a speedup once this many later experiments have been made there.
const CONFIRMATIONS: usize = 3;
/// Time per visit is loose when its best standard error is above this many points.
const LOOSE: f64 = 1.5;
/// Time per work replaces it only if its error is at most this part of that.
const TIGHTER: f64 = 0.8;
/// A faster program does a little less work for a visit, as in larger batches. Where the noise could hide that, this
/// part of a gain is added to its error.
const LESS_WORK: f64 = 0.06;
/// A visit's work is taken to grow with the slowdown to at most this power.
const MOST_POWER: f64 = 0.5;
/// Work per visit has changed when chance would take it so far from the baselines' less often than this.
const CHANGED: f64 = 0.002;

/// One target's measurements.
pub struct Gains {
    /// Its index among the gathered targets.
    pub target: usize,
    /// Empty if there was no baseline to compare with.
    pub cells: Vec<Cell>,
    pub freedom: f64,
    /// Experiments that could be compared, screening included.
    pub experiments: usize,
    /// The gains rest on work per visit being the same at every speedup.
    pub per_work: bool,
    /// If that is the work of the [limiter](super::limiter) alone: the check's error by the same measure, as a fraction.
    pub limiter_error: Option<f64>,
    /// The gains were scaled from the target's share of its windows to its share of the run.
    pub phased: bool,
    /// The target's time over wall time, where that limits its gain.
    pub load: Option<f64>,
    /// Work is the progress.
    pub is_whole_run: bool,
    /// Where it is: speeding it up lets some threads run ahead of the others.
    pub runs_ahead: bool,
}

/// `lengthening` is given where work is the progress: see [`super::whole_run::WholeRuns::lengthening`].
pub fn measure(point: &Point, paired: &Paired, lengthening: Option<f64>) -> Vec<Gains> {
    let metric = point.metric;
    let targets = || {
        paired.contrasts.iter().filter_map(|(treatment, contrasts)| match treatment {
            Treatment::Speedup(target) => Some((*target, contrasts)),
            _ => None,
        })
    };
    let counted: Vec<Vec<Contrast>> = targets().map(|(_, contrasts)| without_screening(contrasts)).collect();
    let mut samples: Vec<Sample> = counted.iter().map(|contrasts| Sample { contrasts, to_whole_run: false }).collect();

    // Shares of work say what to expect of throughput only, and only while a visit stands for the same work.
    let mut same_work = vec![false; samples.len()];
    let knows_work =
        |contrasts: &[Contrast]| contrasts.iter().all(|c| c.window.sums.work_ns > 0.0 && c.base.work_ns > 0.0);
    if metric == Metric::Throughput && counted.iter().any(|contrasts| knows_work(contrasts)) {
        let work = ratio::measure(Measure::WORK_PER_VISIT, &samples, &paired.baselines);
        for ((sample, work), same_work) in samples.iter_mut().zip(&work).zip(&mut same_work) {
            *same_work = knows_work(sample.contrasts) && !has_changed(work);
            sample.to_whole_run = *same_work && comes_and_goes(sample.contrasts);
        }
    }
    let crews = lengthening.map(|_| ratio::measure(Measure::CREW_WORK_PER_VISIT, &samples, &paired.baselines));
    let load_of = |contrasts: &[Contrast]| contrasts.first().and_then(|contrast| contrast.window.load);
    samples.iter_mut().for_each(|sample| sample.to_whole_run |= load_of(sample.contrasts).is_some());
    let direct = ratio::measure(Measure::COST_PER_VISIT, &samples, &paired.baselines);
    let may_replace = |index: usize| same_work[index] && best_error(&direct[index]) > LOOSE;
    let mut per_work = (0..samples.len())
        .any(may_replace)
        .then(|| ratio::measure(Measure::TIME_PER_WORK, &samples, &paired.baselines));
    if let Some(per_work) = &mut per_work {
        // If work grows with the time between visits, a gain shrinks it again, which time per work does not show.
        let power = point.slowdown.map_or(0.0, |slowdown| check::cooling(paired).log(slowdown));
        let power = 1.0 + if power.is_finite() { power.min(MOST_POWER) } else { 0.0 };
        for cell in per_work.iter_mut().flat_map(|measured| &mut measured.cells) {
            cell.gain = 100.0 * (1.0 - (1.0 - cell.gain / 100.0).max(0.0).powf(power));
            cell.error = (power * cell.error).hypot(LESS_WORK * cell.gain);
        }
    }
    let by_limiter =
        (per_work.is_some() && lengthening.is_none()).then(|| ByLimiter::measure(&samples, paired, &direct)).flatten();

    let choose = |(index, (target, contrasts)): (usize, (usize, &Vec<Contrast>))| {
        let quieter = per_work.as_ref().map(|all| &all[index]);
        let quieter = quieter.filter(|m| may_replace(index) && best_error(m) < TIGHTER * best_error(&direct[index]));
        let best = quieter.unwrap_or(&direct[index]);
        let quietest = by_limiter.as_ref().and_then(|all| Some((all.gains.get(&index)?, all.check_error)));
        let quietest = quietest.filter(|(m, _)| {
            may_replace(index) && best_error(m) < best_error(best).min(TIGHTER * best_error(&direct[index]))
        });
        let Measured { mut cells, freedom } = quietest.map_or(best, |(measured, _)| measured).clone();
        // All windows go by the same samples, so the error of those does not average out.
        let share_error =
            contrasts.iter().map(|contrast| contrast.window.share_error).sum::<f64>() / contrasts.len() as f64;
        let dilution = lengthening.filter(|_| samples[index].to_whole_run).unwrap_or(1.0);
        for cell in &mut cells {
            (cell.gain, cell.error) = (
                cell.gain / dilution,
                if cell.error < ratio::UNKNOWN_ERROR { cell.error / dilution } else { cell.error },
            );
            cell.error = cell.error.hypot(cell.gain * share_error);
            // The stalls may have been the program's own, and would then dilute the gain.
            cell.error = cell.error.hypot(cell.gain * paired.stalled_time / 4.0);
            // One window alone cannot tell a loss from a stall.
            if contrasts.len() == 1 {
                cell.error = cell.error.max(-cell.gain / 2.0);
            }
        }
        let phased = samples[index].to_whole_run && lengthening.is_none();
        let load = load_of(contrasts).or_else(|| usual_load(contrasts)).filter(|_| metric == Metric::Throughput);
        Gains {
            target,
            cells,
            freedom,
            experiments: contrasts.len(),
            per_work: quieter.is_some() || quietest.is_some(),
            limiter_error: quietest.map(|(_, error)| error),
            phased,
            load: load.map(|load| load / dilution),
            is_whole_run: lengthening.is_some(),
            runs_ahead: crews.as_ref().is_some_and(|crews| runs_ahead(contrasts, has_changed(&crews[index]))),
        }
    };
    targets().enumerate().map(choose).collect()
}

/// Gains in time per work of the [limiter](super::limiter).
struct ByLimiter {
    /// By sample. Nothing for one that changes that work for a visit, or that gains much.
    gains: HashMap<usize, Measured>,
    check_error: f64,
}

impl ByLimiter {
    /// Nothing unless a speedup has shown that visits follow that work. A thread in the background is always busy too.
    fn measure(samples: &[Sample], paired: &Paired, direct: &[Measured]) -> Option<ByLimiter> {
        let mut windows = paired.baselines.iter().flatten();
        windows.all(|window| window.sums.crew_ns > 0.0).then_some(())?;
        let [gains, work] = [Measure::TIME_PER_CREW_WORK, Measure::CREW_WORK_PER_VISIT]
            .map(|measure| ratio::measure(measure, samples, &paired.baselines));
        gains.iter().zip(direct).any(|(gains, direct)| has_changed(gains) && has_gained(direct)).then_some(())?;
        let keeps_limit = |gains: &Measured| gains.cells.iter().all(|cell| cell.gain < limiter::MOST_GAIN);
        let is_usable = |index: &usize| keeps_limit(&gains[*index]) && !has_changed(&work[*index]);
        // The others are far noisier by this measure, and would lend their variance.
        let (indices, usable): (Vec<_>, Vec<_>) = (0..samples.len()).filter(is_usable).map(|i| (i, samples[i])).unzip();
        let mut gains: HashMap<_, _> =
            indices.into_iter().zip(ratio::measure(Measure::TIME_PER_CREW_WORK, &usable, &paired.baselines)).collect();
        // It also works more while it refills a queue, so this measure can rule a gain out and cannot prove one.
        gains
            .values_mut()
            .flat_map(|gains| &mut gains.cells)
            .for_each(|cell| cell.error = cell.error.max(cell.gain / 2.0));
        let (check, _) = check::measure(Treatment::Check, Measure::TIME_PER_CREW_WORK, paired)?;
        Some(ByLimiter { gains, check_error: (check.gain.abs() + check.error) / 100.0 })
    }
}

pub fn warnings(point: &str, gains: &[Gains]) -> Vec<String> {
    let mut warnings = Vec::new();
    let unpaired = gains.iter().filter(|gains| gains.cells.is_empty()).count();
    if unpaired > 0 {
        warnings.push(format!(
            "For {}, '{point}' has no 0% baseline to compare with. Include 0 among the speedups (-s 0,50), and run \
             for longer or more often (-n).",
            count(unpaired, "target")
        ));
    }
    if gains.iter().any(|gains| gains.per_work) {
        warnings.push(format!(
            "Time between visits to '{point}' is very uneven, so some gains were measured per unit of work. They hold \
             unless a speedup changes how much work a visit takes, as it does where threads spin while they wait."
        ));
    }
    warnings
}

/// The windows that got a target chosen flatter it, so they count only until others can take their place.
fn without_screening(contrasts: &[Contrast]) -> Vec<Contrast> {
    let mut confirmations = [0; 256];
    for contrast in contrasts.iter().filter(|contrast| !contrast.window.screening) {
        confirmations[usize::from(contrast.window.speedup)] += 1;
    }
    let counts = |c: &&Contrast| !c.window.screening || confirmations[usize::from(c.window.speedup)] < CONFIRMATIONS;
    contrasts.iter().filter(counts).copied().collect()
}

/// The target's time over wall time, by the run or by its own windows if they show more.
fn usual_load(contrasts: &[Contrast]) -> Option<f64> {
    let (mut fair, mut seen, mut work, mut base_work, mut base_time) = (0.0, 0.0, 0.0, 0.0, 0.0);
    for Contrast { window, base, .. } in contrasts {
        fair += window.fair_target_ns?;
        seen += window.target_ns;
        work += window.sums.work_ns;
        base_work += base.work_ns;
        base_time += base.virtual_ns;
    }
    let load = f64::max(fair, seen) / work * base_work / base_time;
    (load > 0.0).then_some(load)
}

fn best_error(measured: &Measured) -> f64 {
    measured.cells.iter().map(|cell| cell.error).fold(f64::INFINITY, f64::min)
}

/// The standard errors by which the cells, taken together, are above zero.
fn score(measured: &Measured) -> f64 {
    let weight: f64 = measured.cells.iter().map(|cell| cell.error.powi(-2)).sum();
    let total: f64 = measured.cells.iter().map(|cell| cell.gain * cell.error.powi(-2)).sum();
    total / weight.sqrt()
}

fn has_changed(measured: &Measured) -> bool {
    // The critical value is above 2, and slow to work out.
    let score = score(measured).abs();
    score > 2.0 && score > critical_value(CHANGED, measured.freedom)
}

fn has_gained(measured: &Measured) -> bool {
    score(measured) > critical_value(TAIL, measured.freedom)
}
