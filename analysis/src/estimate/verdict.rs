//! Turns one target's gains into a curve, a verdict, advice in words and the bound that ranks it.

use super::REFERENCE_SPEEDUP;
use super::check::{Doubt, Trust};
use super::gains::Gains;
use super::math::{TAIL, critical_value, low_median};
use super::ratio::{Cell, UNKNOWN_ERROR};
use super::shape::{self, Fit, Knee};
use crate::report::{Check, CurvePoint, Finding, Shape, Verdict};
use crate::words::{self, count, percent};
use std::collections::HashMap;

/// At the reference speedup, a gain must be proved above this many points to be worth anything...
const WORTHWHILE: f64 = 1.0;
/// ...a loss must be proved beyond this many to be harmful...
const HARMFUL: f64 = 2.0;
/// ...and an interval within these limits shows no effect. The ranges overlap, so enough data always decide.
const NEGLIGIBLE: (f64, f64) = (-4.0, 2.0);
/// Without a check, a loss that is proved beyond this many points is put down to the instrument.
const INCREDIBLE: f64 = 100.0;
/// One window may be an accident, however far it stands out.
const LEAST_EXPERIMENTS: usize = 2;
/// It takes this many to prove a gain beyond the time removed. A few may have met a change of phase.
const LEAST_TO_EXCEED: usize = 4;

/// What holds for all the targets of a progress point.
pub struct Context<'a> {
    /// What a gain is a fall in.
    pub measure: &'static str,
    pub trust: &'a Trust,
    /// Whether intervals cover what the check leaves in doubt, besides the noise.
    pub allows_for_check: bool,
    /// Whether the instrument was checked at all.
    pub is_checked: bool,
    /// The speedup at which they are compared.
    pub reference: f64,
    /// How many were tried. Each is a chance of a fluke.
    pub rivals: usize,
    /// Critical values by whole degrees of freedom. They are slow to work out, and targets share them.
    pub criticals: HashMap<u64, (f64, f64)>,
}

impl Context<'_> {
    /// The critical value of a 95% interval, and a stricter one for verdicts. By Bonferroni's correction, the chance
    /// that any target is wrongly acclaimed then stays that of one.
    fn criticals(&mut self, freedom: f64) -> (f64, f64) {
        let whole = freedom.floor();
        let values = || (critical_value(TAIL, whole), critical_value(TAIL / self.rivals as f64, whole));
        *self.criticals.entry(whole as u64).or_insert_with(values)
    }
}

/// The usual reference, unless most targets were tried only below it. Takes the last cell of each.
pub fn reference_speedup<'a>(last_cells: impl Iterator<Item = &'a Cell>) -> f64 {
    let mut tops: Vec<f64> = last_cells.map(|cell| f64::from(cell.speedup)).collect();
    low_median(&mut tops).unwrap_or(f64::INFINITY).min(f64::from(REFERENCE_SPEEDUP))
}

/// Results are listed by this first.
pub fn precedence(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::WorthOptimising => 0,
        Verdict::NotEnoughData => 1,
        Verdict::NoEffect => 2,
        Verdict::Harmful => 3,
        Verdict::Paced | Verdict::Withheld => 4,
    }
}

/// The finding, without the target's description, and the least gain to expect at the reference speedup.
pub fn conclude(gains: &Gains, context: &mut Context) -> (Finding, f64) {
    let bare = |verdict, advice: &str| {
        let finding =
            Finding { verdict, advice: advice.to_owned(), experiments: gains.experiments, ..Finding::default() };
        (finding, f64::NEG_INFINITY)
    };
    let doubt = match context.trust {
        Trust::Within(doubt) => Doubt { floor: doubt.floor.min(gains.limiter_error.unwrap_or(1.0)), ..*doubt },
        Trust::Paced => {
            return bare(
                Verdict::Paced,
                "Real time sets the program's pace, so making this faster adds no throughput.",
            );
        }
        Trust::Failed(reason) => return bare(Verdict::Withheld, reason),
    };
    let (doubt, left_out) = if context.allows_for_check { (doubt, None) } else { (Doubt::default(), Some(doubt)) };
    if gains.runs_ahead {
        return bare(
            Verdict::Withheld,
            "Speeding it up lets some threads run ahead of the others, so the gain depends on which would end last. \
             Time whole runs with -e, or mark progress.",
        );
    }
    let fit = shape::fit(&gains.cells);
    let Some(quoted) = cell_to_quote(&fit.cells, context.reference) else {
        return bare(
            Verdict::NotEnoughData,
            "There is no 0% baseline to compare with: at least one more run is needed.",
        );
    };

    if gains.cells.iter().all(|cell| cell.error >= UNKNOWN_ERROR) && gains.is_whole_run {
        return bare(Verdict::NotEnoughData, "It did not run during its experiments: run longer, or more often.");
    }
    let (usual, strict) = context.criticals(gains.freedom);
    if !context.is_checked && gains.cells.iter().any(|cell| interval(cell, strict).1 < -INCREDIBLE) {
        return bare(
            Verdict::Withheld,
            "Speeding it up seemed to more than double the time, which is more likely the doing of the pauses that \
             were used to measure it. Profile the program again with this release.",
        );
    }
    let point = |(fitted, measured): (&Cell, &Cell)| {
        let (low, high) = doubted_interval(fitted, usual, doubt);
        let Cell { speedup, gain, experiments, .. } = *fitted;
        // No gain exceeds the time removed. Where the measurements prove one that does, the load is wrong, or a convoy breaks up.
        let ceiling = gains.load.map(|load| load * f64::from(speedup) * (1.0 + doubt.limit));
        let ceiling = ceiling.map(|ceiling| ceiling + doubt.spared(ceiling));
        let ceiling =
            ceiling.filter(|&ceiling| ceiling >= interval(fitted, usual).0 || gains.experiments < LEAST_TO_EXCEED);
        let low = if ceiling.is_some_and(|ceiling| low > ceiling) { 0.0 } else { low };
        let capped = |value: f64| ceiling.map_or(value, |ceiling| value.min(ceiling));
        CurvePoint { speedup, gain: capped(gain), low, high: capped(high), measured: measured.gain, experiments }
    };
    let curve: Vec<CurvePoint> =
        std::iter::once(CurvePoint::default()).chain(fit.cells.iter().zip(&gains.cells).map(point)).collect();
    let cell = &fit.cells[quoted];
    let headline = curve[quoted + 1];
    let mut verdict = judge(cell, &headline, doubted_interval(cell, strict, doubt), gains);
    let leaves_room = |doubt: &Doubt| doubt.margins(0.0, cell.speedup).1 < NEGLIGIBLE.1 * threshold_scale(cell);
    if let Some(doubt) = left_out.filter(|doubt| verdict == Verdict::NoEffect && leaves_room(doubt)) {
        verdict = judge(cell, &widened_by(headline, doubt), doubted_interval(cell, strict, doubt), gains);
    }
    let (shape, knee) = shape_of(&fit, verdict, strict);
    let mut advice = match verdict {
        Verdict::NotEnoughData => advise_more(cell, &headline, strict, gains.experiments, doubt),
        _ => advise(verdict, &headline, knee, context.measure),
    };
    if headline.is_capped() && verdict != Verdict::NoEffect {
        advice += " It measured more than its time allows, so the gain shown is an upper limit.";
    }
    if gains.phased && verdict == Verdict::WorthOptimising {
        advice += " It runs in phases; this is the gain over the whole run.";
    }

    // Gains are concave in the speedup, so scaling one down to the reference understates it. Scaling up would not.
    let bound = headline.low * (context.reference / f64::from(headline.speedup)).min(1.0);
    let (experiments, knee) = (gains.experiments, knee.map(|knee| knee.speedup));
    (
        Finding { verdict, advice, experiments, curve, headline: Some(headline), shape, knee, ..Finding::default() },
        bound,
    )
}

/// The well-measured cell nearest the reference. Errors are taken as relative, or a lucky gain would look precise.
fn cell_to_quote(cells: &[Cell], reference: f64) -> Option<usize> {
    /// A cell this far from the reference must be twice as precise to be preferred.
    const DISTANCE: f64 = 10.0;
    let cost = |cell: &Cell| {
        let speedup = f64::from(cell.speedup);
        cell.error / time_left(cell) / speedup.min(reference) * (1.0 + (speedup - reference).abs() / DISTANCE)
    };
    (0..cells.len()).min_by(|&a, &b| cost(&cells[a]).total_cmp(&cost(&cells[b])))
}

/// The percent of time that the speedup leaves. A ratio's error is in proportion to it, until it nears zero.
fn time_left(cell: &Cell) -> f64 {
    (100.0 - cell.gain).max(25.0)
}

/// Symmetric in the logarithm of the time that is left.
fn interval(cell: &Cell, critical: f64) -> (f64, f64) {
    let margin = critical * cell.error;
    let left = time_left(cell).max(margin);
    (cell.gain - left * (margin / left).exp_m1(), (cell.gain - left * (-margin / left).exp_m1()).min(100.0))
}

/// The same, with what the check leaves in `doubt` on either side.
fn doubted_interval(cell: &Cell, critical: f64, doubt: Doubt) -> (f64, f64) {
    let ((low, high), (below, above)) = (interval(cell, critical), doubt.margins(cell.gain, cell.speedup));
    (low - below, (high + above).min(100.0))
}

/// A point whose interval covers only noise, widened by a check's doubt.
pub fn widened(point: CurvePoint, check: Option<Check>) -> CurvePoint {
    widened_by(point, check.as_ref().map(Doubt::of).unwrap_or_default())
}

fn widened_by(point: CurvePoint, doubt: Doubt) -> CurvePoint {
    let (below, above) = doubt.margins(point.gain, point.speedup);
    let high = if point.is_capped() { point.high } else { (point.high + above).min(100.0) };
    CurvePoint { low: point.low - below, high, ..point }
}

/// A smaller speedup gains less, so less is asked of it.
fn threshold_scale(cell: &Cell) -> f64 {
    (f64::from(cell.speedup) / f64::from(REFERENCE_SPEEDUP)).clamp(0.25, 1.0)
}

fn judge(cell: &Cell, headline: &CurvePoint, (least, most): (f64, f64), gains: &Gains) -> Verdict {
    let scale = threshold_scale(cell);
    let repeated = gains.experiments >= LEAST_EXPERIMENTS;
    let is_cold = gains.load.is_some_and(|load| load * f64::from(cell.speedup) < NEGLIGIBLE.1 * scale);
    let is_harmless = repeated && headline.low > NEGLIGIBLE.0 * scale;
    if repeated && least.min(headline.low) > WORTHWHILE * scale {
        Verdict::WorthOptimising
    } else if repeated && most < -HARMFUL * scale {
        Verdict::Harmful
    } else if (is_harmless || is_cold) && headline.high < NEGLIGIBLE.1 * scale {
        Verdict::NoEffect
    } else {
        Verdict::NotEnoughData
    }
}

fn shape_of(fit: &Fit, verdict: Verdict, strict: f64) -> (Shape, Option<Knee>) {
    let [_, .., last] = &fit.cells[..] else { return (Shape::Unknown, None) };
    let (least, most) = interval(last, strict);
    match verdict {
        Verdict::WorthOptimising => (fit.shape, fit.knee),
        _ if most < -HARMFUL => (Shape::Falling, None),
        Verdict::NoEffect if least <= NEGLIGIBLE.1 => (Shape::Flat, None),
        _ => (Shape::Unknown, None),
    }
}

fn advise(verdict: Verdict, headline: &CurvePoint, knee: Option<Knee>, what: &str) -> String {
    let CurvePoint { speedup, gain, high, .. } = *headline;
    let cut = words::gain(headline);
    let removing = format!("Removing {speedup}% of its time");
    match (verdict, knee) {
        (Verdict::Harmful, _) => format!("{removing} raises {what} by {}: look for contention.", percent(-gain)),
        (Verdict::NoEffect, _) => format!("{removing} gains at most {}.", percent(high.max(0.0))),
        (_, None) => format!("{removing} cuts {what} by {cut}."),
        (_, Some(Knee { speedup: knee, later_slope, at_most })) => {
            let about = if at_most { "at most" } else { "about" };
            let past = match later_slope {
                ..-0.2 => "the gain shrinks again",
                0.2.. => "it pays less",
                _ => "something else limits you",
            };
            format!("{removing} cuts {what} by {cut}. Worth speeding up by {about} {knee:.0}%; past that, {past}.")
        }
    }
}

fn advise_more(cell: &Cell, headline: &CurvePoint, strict: f64, experiments: usize, doubt: Doubt) -> String {
    let CurvePoint { speedup, low, high, .. } = *headline;
    let range = format!("Removing {speedup}% of its time gains between {} and {}", percent(low), percent(high));
    if doubt.margins(cell.gain, speedup).0 > strict * cell.error {
        return format!(
            "{range}. Most of that range is what the profiler's check of itself leaves open: a longer run on an idle machine may narrow it."
        );
    }
    // The error at which the present estimate would earn a verdict. Errors fall with the root of the experiments.
    let scale = threshold_scale(cell);
    let room = (headline.gain - WORTHWHILE * scale).max(-HARMFUL * scale - cell.gain) / strict;
    let needed = room.max(NEGLIGIBLE.1 * scale / 2.5);
    let factor = (cell.error / needed).powi(2).clamp(2.0, 1e6);
    let more = round_up(experiments as f64 * (factor - 1.0));
    format!("{range}. About {} should decide: run longer, or narrow the scope to it.", count(more, "more experiment"))
}

/// To one significant digit, since the figure is rough.
fn round_up(number: f64) -> usize {
    let unit = 10f64.powf(number.max(1.0).log10().floor());
    ((number / unit).ceil() * unit) as usize
}
