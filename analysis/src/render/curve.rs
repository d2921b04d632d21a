//! What the terminal, the page and the plots share in drawing a curve. Nothing is drawn past the last speedup tried.

use crate::report::{CurvePoint, Finding, Verdict};

/// The points to join: the baseline, which is the origin by definition, and then the estimates.
pub(crate) fn outline(finding: &Finding) -> Vec<CurvePoint> {
    let estimates = finding.curve.iter().filter(|point| point.speedup > 0 && point.gain.is_finite());
    let outline: Vec<_> = [CurvePoint::default()].into_iter().chain(estimates.copied()).collect();
    if outline.len() > 1 { outline } else { Vec::new() }
}

/// The gain, low end and high end at a speedup between two points of an [`outline`].
pub(crate) fn between(outline: &[CurvePoint], speedup: f64) -> Option<[f64; 3]> {
    let [a, b] = outline.array_windows().find(|[_, b]| (0.0..=f64::from(b.speedup)).contains(&speedup))?;
    let part = (speedup - f64::from(a.speedup)) / (f64::from(b.speedup) - f64::from(a.speedup));
    Some([(a.gain, b.gain), (a.low, b.low), (a.high, b.high)].map(|(from, to)| from + (to - from) * part))
}

/// A range of gains that includes zero, with round numbers marked along it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Axis {
    pub(crate) low: f64,
    pub(crate) high: f64,
    step: f64,
}

/// Room at each end of an axis, as a fraction of its length.
const MARGIN: f64 = 0.06;

impl Axis {
    /// One scale for all of `findings`, so that heights compare.
    pub(crate) fn shared<'a>(findings: impl Iterator<Item = &'a Finding>) -> Axis {
        Axis::shared_with(findings, std::iter::empty())
    }

    /// The same, with room for `more`. An undecided finding is too wild to have a say, except by the gain that it quotes.
    pub(crate) fn shared_with<'a>(
        findings: impl Iterator<Item = &'a Finding>,
        more: impl Iterator<Item = f64>,
    ) -> Axis {
        let values = findings.flat_map(|finding| match finding.verdict {
            Verdict::NotEnoughData => finding.headline.iter().map(|point| point.gain.max(-50.0)).collect::<Vec<_>>(),
            _ => finding.curve.iter().flat_map(|p| [p.gain, p.low, p.high, p.measured]).collect(),
        });
        // One wild loss must not flatten every other curve.
        Axis::spanning(values.map(|value| value.max(-100.0)).chain(more))
    }

    /// This axis, or a longer one if the estimates of `finding` would not fit.
    pub(crate) fn covering(self, finding: &Finding) -> Axis {
        let mut values = finding.curve.iter().flat_map(|point| [point.gain, point.measured]);
        if values.all(|value| self.holds(value)) {
            return self;
        }
        Axis::spanning(finding.curve.iter().flat_map(|p| [p.gain, p.measured]).chain([self.high / (1.0 + MARGIN)]))
    }

    fn spanning(values: impl Iterator<Item = f64>) -> Axis {
        // At least ten points, or noise around zero would look like a slope.
        let finite = values.filter(|value| value.is_finite());
        let (low, high) = finite.fold((0.0f64, 10.0f64), |(low, high), value| (low.min(value), high.max(value)));
        let (span, decade) = (high - low, 10f64.powf(((high - low) / 6.0).log10().floor()));
        let step = [1.0, 2.0, 5.0].into_iter().find(|step| span / (step * decade) <= 6.0).unwrap_or(10.0) * decade;
        Axis { low: low - span * MARGIN, high: high + span * MARGIN, step }
    }

    pub(crate) fn holds(self, value: f64) -> bool {
        (self.low..=self.high).contains(&value)
    }

    pub(crate) fn clip(self, value: f64) -> f64 {
        if value.is_nan() { 0.0 } else { value.clamp(self.low, self.high) }
    }

    /// From 0 at the bottom to 1 at the top.
    pub(crate) fn fraction(self, value: f64) -> f64 {
        (self.clip(value) - self.low) / (self.high - self.low)
    }

    pub(crate) fn ticks(self) -> impl Iterator<Item = f64> {
        ((self.low / self.step).ceil() as i32..=(self.high / self.step) as i32).map(move |n| f64::from(n) * self.step)
    }
}
