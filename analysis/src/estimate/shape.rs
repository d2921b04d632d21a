//! Fits a curve through the cells of one target.
//!
//! Picking the best shape and trusting it would give intervals that are too narrow. So every shape and knee position
//! contributes by how well it fits (Bayesian model averaging), and each cell may stray a little from the shape. Precise
//! measurements therefore speak for themselves, and noisy ones borrow from their neighbours.

use super::math::chi_squared_tail;
use super::ratio::Cell;
use crate::report::Shape;

/// Fewer speedups cannot tell one shape from another.
const LEAST_CELLS: usize = 3;
/// Knees are tried this many points of speedup apart.
const KNEE_STEP: f64 = 2.5;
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

pub fn fit(cells: &[Cell]) -> Fit {
    let unfitted = || Fit { cells: cells.to_vec(), shape: Shape::Unknown, knee: None };
    if cells.len() < LEAST_CELLS {
        return unfitted();
    }
    let top = f64::from(cells[cells.len() - 1].speedup);
    let line = Form { bend: top, before: 1.0, after: 1.0, prior: LINEAR_PRIOR };
    let slope = scale(line, cells, &vec![0.0; cells.len()]).factor;
    let stray = |cell: &Cell| (STRAY_SHARE * slope * f64::from(cell.speedup.min(50))).powi(2) + STRAY_POINTS.powi(2);
    let strays: Vec<f64> = cells.iter().map(stray).collect();

    let mut fits: Vec<Scaled> = forms(line).into_iter().map(|form| scale(form, cells, &strays)).collect();
    let best = fits.iter().map(|fit| fit.chi_squared).fold(f64::INFINITY, f64::min);
    if !best.is_finite() || chi_squared_tail(best, (cells.len() - 2) as f64) < MISFIT {
        return unfitted();
    }
    for fit in &mut fits {
        // The marginal likelihood under a flat prior on the curve's greatest height.
        let height = fit.form.at(fit.form.bend).max(fit.form.at(top).abs());
        fit.probability = fit.form.prior * height * fit.factor_variance.sqrt() * ((best - fit.chi_squared) / 2.0).exp();
    }
    let total: f64 = fits.iter().map(|fit| fit.probability).sum();
    fits.iter_mut().for_each(|fit| fit.probability /= total);

    let (shape, knee) = name(&fits, f64::from(cells[0].speedup));
    Fit { cells: cells.iter().zip(&strays).map(|(cell, &stray)| average(&fits, cell, stray)).collect(), shape, knee }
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

/// The mean and deviation of the true gain at a cell, over all forms.
fn average(fits: &[Scaled], cell: &Cell, stray: f64) -> Cell {
    let variance = cell.error * cell.error;
    let own = stray / (stray + variance);
    let (mut mean, mut squares) = (0.0, 0.0);
    for fit in fits {
        let value = fit.form.at(f64::from(cell.speedup));
        let gain = own * cell.gain + (1.0 - own) * fit.factor * value;
        mean += fit.probability * gain;
        squares +=
            fit.probability * (gain * gain + own * variance + ((1.0 - own) * value).powi(2) * fit.factor_variance);
    }
    Cell { gain: mean.min(100.0), error: (squares - mean * mean).max(0.0).sqrt(), ..*cell }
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
