//! A target's curve with intervals that cover only noise, and how its own experiments give one.

use super::REFERENCE_SPEEDUP;
use super::gains::Gains;
use super::math::{TAIL, critical_value, low_median};
use super::ratio::{Cell, UNKNOWN_ERROR};
use super::shape::{self, Knee};
use crate::report::{Basis, CurvePoint, Shape, Verdict};
use std::collections::HashMap;

/// Without a check, a loss that is proved beyond this many points is put down to the instrument.
const INCREDIBLE: f64 = 100.0;

/// What is known of one target, before the check is allowed for.
#[derive(Clone, Default)]
pub struct Curve {
    /// Ascending, and never empty.
    pub points: Vec<CurvePoint>,
    /// The index of the one to quote.
    pub quoted: usize,
    /// Its interval at the stricter level that a verdict needs.
    pub strict: (f64, f64),
    /// The target's time over wall time, where that limits its gain.
    pub load: Option<f64>,
    /// How many times the time removed it may save.
    pub most_reach: f64,
    /// Its part of what was sped up. The instrument's errors shrink with that.
    pub leverage: f64,
    /// The experiments behind it, and those of them that were on the target itself.
    pub experiments: (usize, usize),
    pub shape: Shape,
    pub knee: Option<Knee>,
    pub basis: Basis,
    /// It was scaled from the target's share of its windows to its share of the run.
    pub phased: bool,
}

/// Why a target has no curve.
pub type Lack = (Verdict, &'static str);

/// What the targets of one progress point are compared by.
pub struct Standard {
    /// The speedup.
    pub reference: f64,
    /// How many were tried. Each is a chance of a fluke.
    rivals: usize,
    /// Whether the instrument was checked at all.
    is_checked: bool,
    /// Critical values by whole degrees of freedom. They are slow to work out, and targets share them.
    criticals: HashMap<u64, (f64, f64)>,
}

impl Standard {
    /// The reference is the usual one, unless most targets were tried only below it.
    pub fn of(measured: &[Gains], is_checked: bool) -> Standard {
        let mut tops: Vec<f64> = measured.iter().filter_map(|it| Some(it.cells.last()?.speedup.into())).collect();
        let reference = low_median(&mut tops).unwrap_or(f64::INFINITY).min(REFERENCE_SPEEDUP.into());
        Standard { reference, rivals: measured.len(), is_checked, criticals: HashMap::new() }
    }

    /// The critical value of a 95% interval, and a stricter one for verdicts. By Bonferroni's correction, the chance
    /// that any target is wrongly acclaimed then stays that of one.
    pub fn criticals(&mut self, freedom: f64) -> (f64, f64) {
        let whole = freedom.floor();
        let values = || (critical_value(TAIL, whole), critical_value(TAIL / self.rivals as f64, whole));
        *self.criticals.entry(whole as u64).or_insert_with(values)
    }
}

impl Curve {
    pub fn measured(gains: &Gains, standard: &mut Standard) -> Result<Curve, Lack> {
        if gains.runs_ahead {
            return Err((
                Verdict::Withheld,
                "Speeding it up lets some threads run ahead of the others, so the gain depends on which would end last. \
                 Time whole runs with -e, or mark progress.",
            ));
        }
        let fit = shape::fit(&gains.cells);
        let quoted = cell_to_quote(&fit.cells, standard.reference).ok_or((
            Verdict::NotEnoughData,
            "There is no 0% baseline to compare with: at least one more run is needed.",
        ))?;
        if gains.cells.iter().all(|cell| cell.error >= UNKNOWN_ERROR) && gains.is_whole_run {
            return Err((Verdict::NotEnoughData, "It did not run during its experiments: run longer, or more often."));
        }
        let (usual, strict) = standard.criticals(gains.freedom);
        if !standard.is_checked && gains.cells.iter().any(|cell| interval(cell, strict).1 < -INCREDIBLE) {
            return Err((
                Verdict::Withheld,
                "Speeding it up seemed to more than double the time, which is more likely the doing of the pauses that \
                 were used to measure it. Profile the program again with this release.",
            ));
        }
        let point = |(fitted, measured): (&Cell, &Cell)| {
            let (Cell { speedup, gain, experiments, .. }, (low, high)) = (*fitted, interval(fitted, usual));
            CurvePoint { speedup, gain, low, high, measured: measured.gain, experiments }
        };
        Ok(Curve {
            points: fit.cells.iter().zip(&gains.cells).map(point).collect(),
            quoted,
            strict: interval(&fit.cells[quoted], strict),
            load: gains.load,
            most_reach: gains.most_reach(),
            leverage: 1.0,
            experiments: (gains.experiments, gains.experiments),
            shape: fit.shape,
            knee: fit.knee,
            basis: Basis::Measured,
            phased: gains.phased,
        })
    }

    pub fn headline(&self) -> CurvePoint {
        self.points[self.quoted]
    }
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
