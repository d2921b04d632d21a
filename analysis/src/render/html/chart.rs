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
    pub(super) drawing: Drawing,
    /// For the readout: each speedup with its gain and interval.
    pub(super) values: String,
    /// The greatest speedup that was tried.
    pub(super) reach: u8,
    pub(super) knee: Option<f64>,
    pub(super) grid: Vec<(f64, String)>,
    pub(super) dots: Vec<Dot>,
}

/// The curve and its band.
pub(super) struct Drawing {
    pub(super) line: String,
    pub(super) band: String,
    pub(super) zero: f64,
    /// Whether the band goes off the top, and off the bottom.
    pub(super) clipped: (bool, bool),
}

/// The top of the plotting area is the top of `axis`, and its right edge a speedup of `reach`.
#[derive(Clone, Copy)]
pub(super) struct Scale {
    pub(super) axis: Axis,
    pub(super) reach: u8,
}

impl Scale {
    fn x(self, speedup: f64) -> f64 {
        tenths(LEFT + WIDTH * speedup / f64::from(self.reach.max(1)))
    }

    fn y(self, gain: f64) -> f64 {
        tenths(TOP + HEIGHT * (1.0 - self.axis.fraction(gain)))
    }

    fn draw(self, outline: &[CurvePoint]) -> Drawing {
        let at = |point: &CurvePoint, gain: f64| format!("{},{} ", self.x(point.speedup.into()), self.y(gain));
        Drawing {
            line: outline.iter().map(|p| at(p, p.gain)).collect(),
            band: outline.iter().map(|p| at(p, p.high)).chain(outline.iter().rev().map(|p| at(p, p.low))).collect(),
            zero: self.y(0.0),
            clipped: (outline.iter().any(|p| p.high > self.axis.high), outline.iter().any(|p| p.low < self.axis.low)),
        }
    }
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
    pub(super) fn new(finding: &Finding, scale: Scale) -> Option<Chart> {
        let outline = outline(finding);
        let tried = outline.get(1..)?;
        let dot = |point: &CurvePoint| Dot {
            x: scale.x(point.speedup.into()),
            y: scale.axis.holds(point.measured).then(|| scale.y(point.measured)),
            speedup: point.speedup,
            gain: words::gain(point),
            interval: interval(point.low, point.high),
            measured: percent(point.measured),
            experiments: point.experiments,
        };
        let values = outline.iter().map(|p| format!("{},{:.2},{:.2},{:.2}", p.speedup, p.gain, p.low, p.high));
        Some(Chart {
            drawing: scale.draw(&outline),
            values: values.collect::<Vec<_>>().join(" "),
            reach: tried.last()?.speedup,
            knee: finding.knee.map(|knee| scale.x(knee)),
            grid: scale.axis.ticks().map(|gain| (scale.y(gain), format!("{gain}%"))).collect(),
            dots: tried.iter().map(dot).collect(),
        })
    }
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}
