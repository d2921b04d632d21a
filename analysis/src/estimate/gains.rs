//! Each target's gain over the whole run, from the experiments that count.
//!
//! The machine's speed, and uneven units, move the work for a visit along with its time. So time is adjusted for work, as far as a
//! change in that is likelier to be chance than the speedup's doing.

use super::check;
use super::job::runs_ahead;
use super::math::{TAIL, critical_value};
use super::pairing::Contrast;
use super::ratio::{self, Cell, Measure, Measured, Sample};
use super::stalls::{Paired, comes_and_goes};
use super::windows::{Point, Sums, Treatment};
use crate::record::Metric;
use crate::words::count;

/// Screening is set aside at a speedup once this many later experiments have been made there.
const CONFIRMATIONS: usize = 3;
/// A faster program does a little less work for a visit, as in larger batches. That deviates by this part of its gain.
const LESS_WORK: f64 = 0.06;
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
    /// The gains were scaled from the target's share of its windows to its share of the run.
    pub phased: bool,
    /// The target's time over wall time, where that limits its gain.
    pub load: Option<f64>,
    /// By how much the work for a visit usually changes, for each point of time that a speedup removes.
    pub elasticity: f64,
    /// Work is the progress.
    pub is_whole_run: bool,
    /// Where it is: speeding it up lets some threads run ahead of the others.
    pub runs_ahead: bool,
}

impl Gains {
    /// How many times the time removed a speedup may save.
    pub fn most_reach(&self) -> f64 {
        1.0 + 2.0 * self.elasticity
    }
}

/// `lengthening` is given where work is the progress: see [`super::whole_run::WholeRuns::lengthening`]. `waits_per_ms` is
/// how often threads block, for their work.
pub fn measure(point: &Point, paired: &Paired, lengthening: Option<f64>, waits_per_ms: f64) -> Vec<Gains> {
    let metric = point.metric;
    let targets = || {
        paired.contrasts.iter().filter_map(|(treatment, contrasts)| match treatment {
            Treatment::Speedup(target) => Some((*target, contrasts)),
            _ => None,
        })
    };
    let counted: Vec<Vec<Contrast>> = targets().map(|(_, contrasts)| without_screening(contrasts)).collect();
    let mut samples: Vec<Sample> = counted.iter().map(|contrasts| Sample { contrasts, to_whole_run: false }).collect();

    let all_have = |work: fn(&Sums) -> f64| {
        let has = |it: &Contrast| work(&it.window.sums) > 0.0 && work(&it.base) > 0.0 && it.base.shows_work();
        // Across a queue, the work in a window is not that of its visits.
        metric == Metric::Throughput && !point.settling[0].has_lag && counted.iter().flatten().all(has)
    };
    let by = |measure, samples: &[Sample]| ratio::measure(measure, samples, &paired.baselines);
    let mut work =
        all_have(|sums| sums.work_ns).then(|| (Measure::WORK_PER_VISIT, by(Measure::WORK_PER_VISIT, &samples)));
    // A target's share of a window tells of its phase only if the speedup leaves all threads' work for a visit much as it is.
    let is_steady =
        |work: &Measured| !has_changed(work) || work.cells.iter().all(|it| it.gain.abs() < 100.0 * LESS_WORK);
    let same_total: Vec<_> = work.iter().flat_map(|(_, all)| all).map(is_steady).collect();
    let crews =
        (lengthening.is_some() || all_have(|sums| sums.crew_ns)).then(|| by(Measure::CREW_WORK_PER_VISIT, &samples));
    if let Some(crews) = crews.as_ref().filter(|_| work.is_some()) {
        // A thread in the background is always busy too. Visits follow the limiter only if it has been sped up to some effect.
        let [own, direct] = [Measure::TIME_PER_CREW_WORK, Measure::COST_PER_VISIT].map(|measure| by(measure, &samples));
        if own.iter().zip(&direct).any(|(own, direct)| has_changed(own) && has_gained(direct)) {
            work = Some((Measure::CREW_WORK_PER_VISIT, crews.clone()));
        }
    }
    // Work says what to expect only while a visit stands for the same work.
    let same_work: Vec<_> = work.iter().flat_map(|(_, all)| all).map(|work| !has_changed(work)).collect();
    let load_of = |contrasts: &[Contrast]| contrasts.first().and_then(|contrast| contrast.window.load);
    for (index, sample) in samples.iter_mut().enumerate() {
        let is_phased = same_total.get(index) == Some(&true) && comes_and_goes(sample.contrasts);
        sample.to_whole_run = is_phased || load_of(sample.contrasts).is_some();
    }
    let (measure, weight) = work
        .as_ref()
        .map_or((Measure::COST_PER_VISIT, 0.0), |(work, _)| Measure::adjusted_for(*work, &paired.baselines));
    let measured = by(measure, &samples);
    // A change in work is put back on the scale of the gain.
    if lengthening.is_none() && samples.iter().any(|sample| sample.to_whole_run) {
        work = work.map(|(work, _)| (work, by(work, &samples)));
    }
    let believed = |work: &[Measured], index: usize, place: usize| match same_work[index] {
        true => belief(&measured[index].cells[place], &work[index].cells[place], waits_per_ms),
        false => 1.0,
    };
    let elasticity = work.as_ref().map_or(0.0, |(_, work)| elasticity(&counted, work, believed));
    // A check's ticks misjudge its work, so they only say how much of the excess is not that of the work.
    let [all, adjusted] = [Measure::COST_PER_VISIT, measure].map(|by| check::excess(by, paired));
    // Across a queue, a check may be living on what the speedups left.
    let excess = if point.settling[0].has_lag { [0.0; 2] } else { [adjusted.min(all), (all - adjusted).max(0.0)] };

    let choose = |(index, (target, contrasts)): (usize, (usize, &Vec<Contrast>))| {
        let Measured { mut cells, freedom } = measured[index].clone();
        for (place, cell) in cells.iter_mut().enumerate() {
            let tried: Vec<_> = counted[index].iter().filter(|it| it.window.speedup == cell.speedup).collect();
            let unpadded = point.slowdown.map_or(0.0, |slowdown| unpadded(&tried, slowdown));
            *cell = without_excess(*cell, excess[0] * unpadded);
            if let Some((_, work)) = &work {
                let believed = believed(work, index, place);
                restore(cell, &without_excess(work[index].cells[place], excess[1] * unpadded), weight, believed);
            }
            allow_for_lag(cell, &tried);
        }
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
            // No job gains more than its speedup. More work in a second than that is threads getting in each other's way.
            let impossible = lengthening.map_or(0.0, |_| (cell.gain - f64::from(cell.speedup)).max(0.0));
            (cell.gain, cell.error) = (cell.gain - impossible, cell.error.hypot(impossible / 2.0));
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
            phased,
            load: load.map(|load| load / dilution),
            elasticity,
            is_whole_run: lengthening.is_some(),
            runs_ahead: lengthening
                .and(crews.as_ref())
                .is_some_and(|crews| runs_ahead(contrasts, has_changed(&crews[index]))),
        }
    };
    targets().enumerate().map(choose).collect()
}

/// The part of an unproved change in the `work` for a visit that is probably the speedup's doing.
///
/// A server that gets ahead of its clients must wake them more often, and one that falls behind finds their requests in batches. So
/// where threads block often, the change is expected to be as large as the windows of the `adjusted` gain stray.
fn belief(adjusted: &Cell, work: &Cell, waits_per_ms: f64) -> f64 {
    let strays = adjusted.error.powi(2) * adjusted.experiments as f64;
    let expected = (LESS_WORK * adjusted.gain).powi(2) + strays * waits_per_ms.min(1.0).powi(2);
    expected / (expected + work.error.powi(2)).max(f64::MIN_POSITIVE)
}

/// See [`Gains::elasticity`]. Both lists have an entry for each target.
fn elasticity(
    contrasts: &[Vec<Contrast>],
    work: &[Measured],
    believed: impl Fn(&[Measured], usize, usize) -> f64,
) -> f64 {
    let (mut changed, mut removed) = (0.0, 0.0);
    for (index, contrasts) in contrasts.iter().enumerate() {
        for (place, cell) in work[index].cells.iter().enumerate().filter(|(_, cell)| cell.error < ratio::UNKNOWN_ERROR)
        {
            let own = contrasts.iter().filter(|it| it.window.speedup == cell.speedup);
            let count = cell.experiments as f64;
            changed += count * believed(work, index, place).powi(2) * (cell.gain.powi(2) - cell.error.powi(2));
            removed += (100.0 * own.map(Contrast::removed).sum::<f64>()).powi(2) / count;
        }
    }
    if removed > 0.0 { (changed / removed).max(0.0).sqrt() } else { 0.0 }
}

/// The part of all padding that a speedup did away with. A kernel has no share of that.
fn unpadded(contrasts: &[&Contrast], slowdown: f64) -> f64 {
    let windows = contrasts.iter().map(|it| it.window).filter(|window| window.all_work_ns > 0.0);
    let removed: f64 = windows.clone().map(|window| f64::from(window.speedup) / 100.0 * window.target_ns).sum();
    let work: f64 = windows.map(|window| window.all_work_ns).sum();
    (removed / work.max(1.0) * slowdown / (slowdown - 1.0)).clamp(0.0, 1.0)
}

/// Padding lets caches cool and cores halt, so a speedup that lessens it also takes this part of the baselines' time away, as a real one would not.
/// The excess may have another cause, so the interval reaches back to what was measured.
fn without_excess(cell: Cell, part: f64) -> Cell {
    let gain = 100.0 - (100.0 - cell.gain) / (1.0 - part);
    Cell { gain, error: cell.error.hypot((cell.gain - gain) / 2.0), ..cell }
}

/// Gives a `cell` back the `believed` part of the change in `work` for a visit, which it was adjusted for with this `weight`.
fn restore(cell: &mut Cell, work: &Cell, weight: f64, believed: f64) {
    let left = 1.0 - cell.gain / 100.0;
    let factor = (1.0 - work.gain / 100.0).max(f64::MIN_POSITIVE).powf(weight * believed);
    cell.gain = 100.0 * (1.0 - left * factor);
    cell.error = (factor * cell.error).hypot(weight * left * believed.sqrt() * work.error);
}

/// If a stage was falling behind, the steady state lies between what was measured and the pace that it could keep.
fn allow_for_lag(cell: &mut Cell, contrasts: &[&Contrast]) {
    let lags = contrasts.iter().filter_map(|it| it.window.lag);
    let lag = lags.sum::<f64>() / cell.experiments as f64;
    let doubtful = ((100.0 - cell.gain) * lag / (1.0 - lag)).min(cell.gain).max(0.0);
    (cell.gain, cell.error) = (cell.gain - doubtful / 2.0, cell.error.hypot(doubtful / 4.0));
}

pub fn warning(point: &str, gains: &[Gains]) -> Option<String> {
    let unpaired = gains.iter().filter(|gains| gains.cells.is_empty()).count();
    (unpaired > 0).then(|| {
        format!(
            "For {}, '{point}' has no 0% baseline to compare with. Include 0 among the speedups (-s 0,50), and run \
             for longer or more often (-n).",
            count(unpaired, "target")
        )
    })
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
    if contrasts.first()?.window.is_on_device {
        let (own, base): (Sums, Sums) =
            (contrasts.iter().map(|it| it.window.sums).sum(), contrasts.iter().map(|it| it.base).sum());
        let time: f64 = contrasts.iter().map(|it| it.window.target_ns).sum();
        return Some(time / own.visits * base.visits / base.virtual_ns).filter(|load| *load > 0.0);
    }
    let (mut fair, mut seen, mut work, mut base_work, mut base_time) = (0.0, 0.0, 0.0, 0.0, 0.0);
    for Contrast { window, base, .. } in contrasts {
        fair += window.fair_target_ns?;
        // Samples can miss some of a target, and nothing of a region.
        seen += if window.period_ns > 0.0 { window.target_ns } else { 0.0 };
        work += window.sums.work_ns;
        base_work += base.work_ns;
        base_time += base.virtual_ns;
    }
    let load = f64::max(fair, seen) / work * base_work / base_time;
    (load > 0.0).then_some(load)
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
