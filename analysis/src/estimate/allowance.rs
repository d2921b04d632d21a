//! The error of the virtual speedup itself, which repeating an experiment does not average out.
//!
//! Its size is what the accuracy benchmark measures for this engine; docs/accuracy.md has the figures.

use crate::report::CurvePoint;

/// An interval reaches at least this part of the gain to either side...
const SHARE: f64 = 0.07;
/// ...or this many points, for a small gain...
const LEAST_ALLOWANCE: f64 = 0.5;
/// ...but the allowance never asks for more points than this.
pub const MOST_ALLOWANCE: f64 = 2.0;

/// `point` with an interval that is no narrower than the engine is accurate.
pub fn with_allowance(point: CurvePoint) -> CurvePoint {
    if point.speedup == 0 {
        return point;
    }
    let margin = (SHARE * point.gain.abs()).clamp(LEAST_ALLOWANCE, MOST_ALLOWANCE);
    let high = if point.is_capped() { point.high } else { point.high.max((point.gain + margin).min(100.0)) };
    CurvePoint { low: point.low.min(point.gain - margin), high, ..point }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn widened(gain: f64, low: f64, high: f64) -> (f64, f64) {
        let point = with_allowance(CurvePoint { speedup: 50, gain, low, high, ..CurvePoint::default() });
        ((point.low * 100.0).round() / 100.0, (point.high * 100.0).round() / 100.0)
    }

    #[test]
    fn a_narrow_interval_grows_with_the_gain_up_to_a_limit() {
        assert_eq!(widened(0.0, -0.1, 0.1), (-0.5, 0.5));
        assert_eq!(widened(20.0, 19.9, 20.1), (18.6, 21.4));
        assert_eq!(widened(-20.0, -20.1, -19.9), (-21.4, -18.6));
        assert_eq!(widened(99.0, 98.9, 99.1), (97.0, 100.0));
    }

    #[test]
    fn wide_intervals_upper_limits_and_the_origin_stay() {
        assert_eq!(widened(20.0, 15.0, 24.0), (15.0, 24.0));
        assert_eq!(widened(20.0, 19.9, 20.0), (18.6, 20.0));
        assert_eq!(with_allowance(CurvePoint::default()), CurvePoint::default());
    }
}
