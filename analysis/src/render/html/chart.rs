//! The geometry of a curve on the page. The template draws it, so that it takes its colours from the theme.

use crate::render::curve::{Axis, outline};
use crate::report::{CurvePoint, Finding};
use crate::words::{self, count, interval, percent};

/// The plotting area within the template's `viewBox` of 340 by 210.
const LEFT: f64 = 46.0;
const WIDTH: f64 = 276.0;
const TOP: f64 = 10.0;
const HEIGHT: f64 = 160.0;

pub(super) struct Chart {
    pub(super) line: String,
    pub(super) band: String,
    pub(super) zero: f64,
    pub(super) knee: Option<f64>,
    pub(super) grid: Vec<(f64, String)>,
    pub(super) dots: Vec<Dot>,
}

/// One speedup that was tried.
pub(super) struct Dot {
    pub(super) x: f64,
    /// Absent if the measurement lies off the chart.
    pub(super) y: Option<f64>,
    pub(super) speedup: u8,
    pub(super) gain: String,
    pub(super) interval: String,
    pub(super) measured: String,
    pub(super) experiments: usize,
}

impl Dot {
    pub(super) fn tooltip(&self) -> String {
        let Dot { speedup, gain, interval, measured, .. } = self;
        format!(
            "At {speedup}%: gain {gain} ({interval}); measured {measured} in {}",
            count(self.experiments, "experiment")
        )
    }
}

impl Chart {
    pub(super) fn new(finding: &Finding, shared: Axis) -> Option<Chart> {
        let outline = outline(finding);
        let tried = outline.get(1..)?;
        let axis = shared.covering(finding);
        let x = |speedup: f64| tenths(LEFT + WIDTH * speedup / 100.0);
        let y = |gain: f64| tenths(TOP + HEIGHT * (1.0 - axis.fraction(gain)));
        let at = |point: &CurvePoint, gain: f64| format!("{},{} ", x(point.speedup.into()), y(gain));
        let dot = |point: &CurvePoint| Dot {
            x: x(point.speedup.into()),
            y: axis.holds(point.measured).then(|| y(point.measured)),
            speedup: point.speedup,
            gain: words::gain(point),
            interval: interval(point.low, point.high),
            measured: percent(point.measured),
            experiments: point.experiments,
        };
        Some(Chart {
            line: outline.iter().map(|p| at(p, p.gain)).collect(),
            band: outline.iter().map(|p| at(p, p.high)).chain(outline.iter().rev().map(|p| at(p, p.low))).collect(),
            zero: y(0.0),
            knee: finding.knee.map(x),
            grid: axis.ticks().map(|gain| (y(gain), format!("{gain}%"))).collect(),
            dots: tried.iter().map(dot).collect(),
        })
    }
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}
