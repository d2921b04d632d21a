//! Fits a curve through the cells of one target.
//!
//! Picking the best shape and trusting it would give intervals that are too narrow. So every shape and knee position
//! contributes by how well it fits (Bayesian model averaging), and each cell may stray a little from the shape. Precise
//! measurements therefore speak for themselves, and noisy ones borrow from their neighbours.

use super::math::{chi_squared_tail, truncated_normal};
use super::ratio::Cell;
use crate::report::Shape;

/// Fewer speedups cannot tell one shape from another.
const LEAST_CELLS: usize = 3;
/// Knees are tried this many points of speedup apart.
pub const KNEE_STEP: f64 = 2.5;
/// The slope after a knee, as a part of that before it, with the prior probability of each.
const LATER_SLOPES: [(f64, f64); 4] = [(0.0, 0.32), (0.25, 0.08), (0.5, 0.08), (-0.5, 0.03)];
const LINEAR_PRIOR: f64 = 0.45;
const LATE_PRIOR: f64 = 0.04;
/// How far a true curve strays from its shape: a part of the gain, and some points.
const STRAY_SHARE: f64 = 0.07;
const STRAY_POINTS: f64 = 0.2;
/// No shape fits when even the best would leave such residuals less often than this.
const MISFIT: f64 = 0.01;
/// A shape is named when it has this much of the probability.
const CONVINCING: f64 = 0.8;

/// The fitted curve.
pub struct Fit {
    /// The cells with their gains and errors after the fit.
    pub cells: Vec<Cell>,
    /// [`Shape::Linear`] or [`Shape::Knee`], whatever the sign of the gains, or [`Shape::Unknown`].
    pub shape: Shape,
    pub knee: Option<Knee>,
}

#[derive(Clone, Copy)]
pub struct Knee {
    pub speedup: f64,
    /// The slope after it, as a part of that before it.
    pub later_slope: f64,
    /// It lies somewhere below the smallest speedup that was tried, which `speedup` then is.
    pub at_most: bool,
}

/// Two straight pieces from the origin, up to a factor.
#[derive(Clone, Copy)]
struct Form {
    bend: f64,
    before: f64,
    after: f64,
    prior: f64,
}

impl Form {
    fn at(&self, speedup: f64) -> f64 {
        self.before * speedup.min(self.bend) + self.after * (speedup - self.bend).max(0.0)
    }

    fn is_knee(&self) -> bool {
        self.after < self.before
    }
}

/// A form scaled to the cells by weighted least squares.
struct Scaled {
    form: Form,
    factor: f64,
    factor_variance: f64,
    chi_squared: f64,
    probability: f64,
}

/// Every form, scaled to some cells.
struct Forms {
    fits: Vec<Scaled>,
    /// The variance by which the truth may stray from a form at each cell.
    strays: Vec<f64>,
    /// Whether any form fits.
    is_apt: bool,
}

impl Forms {
    /// If there are least and most `slopes`, no form is steeper, and only gains level off.
    fn of(cells: &[Cell], slopes: Option<(f64, f64)>) -> Forms {
        let top = f64::from(cells[cells.len() - 1].speedup);
        let line = Form { bend: top, before: 1.0, after: 1.0, prior: LINEAR_PRIOR };
        let (least, most) = slopes.unwrap_or((f64::MIN, f64::MAX));
        let slope = scale(line, cells, &vec![0.0; cells.len()]).factor.max(least);
        let stray =
            |cell: &Cell| (STRAY_SHARE * slope * f64::from(cell.speedup.min(50))).powi(2) + STRAY_POINTS.powi(2);
        let strays: Vec<f64> = cells.iter().map(stray).collect();

        let mut fits: Vec<Scaled> = forms(line).into_iter().map(|form| scale(form, cells, &strays)).collect();
        let best = fits.iter().map(|fit| fit.chi_squared).fold(f64::INFINITY, f64::min);
        for fit in &mut fits {
            // The marginal likelihood under a flat prior on the curve's greatest height.
            let height = fit.form.at(fit.form.bend).max(fit.form.at(top).abs());
            let likelihood = fit.factor_variance.sqrt() * ((best - fit.chi_squared) / 2.0).exp();
            let bounds = (if fit.form.is_knee() && slopes.is_some() { 0.0 } else { least }, most);
            let (allowed, factor, variance) = truncated_normal(fit.factor, fit.factor_variance, bounds);
            (fit.factor, fit.factor_variance) = (factor, variance);
            fit.probability = fit.form.prior * height * likelihood * allowed;
        }
        let total: f64 = fits.iter().map(|fit| fit.probability).sum();
        fits.iter_mut().for_each(|fit| fit.probability /= total);
        let freedom = cells.len().saturating_sub(2).max(1) as f64;
        Forms { fits, strays, is_apt: best.is_finite() && chi_squared_tail(best, freedom) >= MISFIT }
    }

    fn fitted(&self, cells: &[Cell]) -> Vec<Cell> {
        let fitted = |(cell, &stray): (&Cell, &f64)| {
            let (gain, error) = average(&self.fits, cell.speedup.into(), Some((cell, stray)));
            if self.is_apt { Cell { gain, error, ..*cell } } else { *cell }
        };
        cells.iter().zip(&self.strays).map(fitted).collect()
    }
}

pub fn fit(cells: &[Cell]) -> Fit {
    let forms = (cells.len() >= LEAST_CELLS).then(|| Forms::of(cells, None)).filter(|forms| forms.is_apt);
    let Some(forms) = forms else { return Fit { cells: cells.to_vec(), shape: Shape::Unknown, knee: None } };
    let (shape, knee) = name(&forms.fits, f64::from(cells[0].speedup));
    Fit { cells: forms.fitted(cells), shape, knee }
}

/// The gain and its standard error at each [`KNEE_STEP`], from 0 to the last of `cells`, of which there must be one.
///
/// The curve is drawn towards the last cell, and towards all of them if no form fits.
pub fn tabulate(cells: &[Cell], slopes: (f64, f64)) -> Vec<(f64, f64)> {
    let forms = Forms::of(cells, Some(slopes));
    let correct = |(index, cell): (usize, Cell)| {
        let (speedup, (gain, error)) = (f64::from(cell.speedup), average(&forms.fits, cell.speedup.into(), None));
        let is_kept = !forms.is_apt || index + 1 == cells.len();
        if is_kept { [speedup, cell.gain - gain, cell.error - error] } else { [speedup, 0.0, 0.0] }
    };
    let corrections: Vec<_> =
        [[0.0; 3]].into_iter().chain(forms.fitted(cells).into_iter().enumerate().map(correct)).collect();
    let row = |step: usize| {
        let speedup = step as f64 * KNEE_STEP;
        let after = corrections.partition_point(|correction| correction[0] < speedup).clamp(1, cells.len());
        let (from, to) = (corrections[after - 1], corrections[after]);
        let correction = |part: usize| from[part] + (to[part] - from[part]) * (speedup - from[0]) / (to[0] - from[0]);
        let (gain, error) = average(&forms.fits, speedup, None);
        (gain + correction(1), (error + correction(2)).max(0.0))
    };
    (0..=(corrections[cells.len()][0] / KNEE_STEP).ceil() as usize).map(row).collect()
}

fn forms(line: Form) -> Vec<Form> {
    let bends = ((line.bend / KNEE_STEP).ceil() as usize).saturating_sub(1);
    let mut forms = vec![line];
    for bend in (1..=bends).map(|step| step as f64 * KNEE_STEP) {
        let form = |before, after, prior: f64| Form { bend, before, after, prior: prior / bends as f64 };
        forms.extend(LATER_SLOPES.map(|(after, prior)| form(1.0, after, prior)));
        // Contention may set in only past some speedup.
        forms.push(form(0.0, 1.0, LATE_PRIOR));
    }
    forms
}

fn scale(form: Form, cells: &[Cell], strays: &[f64]) -> Scaled {
    let (mut form_squares, mut products, mut gain_squares) = (0.0, 0.0, 0.0);
    for (cell, stray) in cells.iter().zip(strays) {
        let (value, weight) = (form.at(f64::from(cell.speedup)), 1.0 / (cell.error * cell.error + stray));
        form_squares += weight * value * value;
        products += weight * value * cell.gain;
        gain_squares += weight * cell.gain * cell.gain;
    }
    let factor = products / form_squares;
    let chi_squared = (gain_squares - factor * products).max(0.0);
    Scaled { form, factor, factor_variance: 1.0 / form_squares, chi_squared, probability: 0.0 }
}

/// The mean and deviation of the true gain at a speedup, over all forms. A cell there may stray from them by some variance.
fn average(fits: &[Scaled], speedup: f64, cell: Option<(&Cell, f64)>) -> (f64, f64) {
    let (measured, variance, own) = cell.map_or((0.0, 0.0, 0.0), |(cell, stray)| {
        (cell.gain, cell.error * cell.error, stray / (stray + cell.error * cell.error))
    });
    let (mut mean, mut squares) = (0.0, 0.0);
    for fit in fits {
        let value = fit.form.at(speedup);
        let gain = own * measured + (1.0 - own) * fit.factor * value;
        mean += fit.probability * gain;
        squares +=
            fit.probability * (gain * gain + own * variance + ((1.0 - own) * value).powi(2) * fit.factor_variance);
    }
    (mean.min(100.0), (squares - mean * mean).max(0.0).sqrt())
}

fn name(fits: &[Scaled], smallest: f64) -> (Shape, Option<Knee>) {
    // A knee at the very end of the data, or with a slope that barely changes, is as good as a line.
    let top = fits[0].form.bend;
    let is_straight = |form: &Form| form.before > 0.0 && form.at(top) >= 0.85 * top;
    let knees = || fits.iter().filter(|fit| fit.form.is_knee() && !is_straight(&fit.form));
    let probability: f64 = knees().map(|fit| fit.probability).sum();
    if probability >= CONVINCING {
        let mean =
            |value: fn(&Form) -> f64| knees().map(|fit| fit.probability * value(&fit.form)).sum::<f64>() / probability;
        let (bend, later_slope) = (mean(|form| form.bend), mean(|form| form.after));
        return (Shape::Knee, Some(Knee { speedup: bend.max(smallest), later_slope, at_most: bend < smallest }));
    }
    let straight: f64 = fits.iter().filter(|fit| is_straight(&fit.form)).map(|fit| fit.probability).sum();
    (if straight >= CONVINCING { Shape::Linear } else { Shape::Unknown }, None)
}
