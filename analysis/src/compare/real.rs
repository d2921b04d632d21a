//! What a change really gained. Two profiles are made at two times, so the interval has to allow for the machine too.

use super::shift::{self, Shift};
use super::{Gain, Side};

/// Standard errors on each side of a 95% interval.
const Z95: f64 = 1.96;
/// Where too few targets show how the machine's speed changed, it may have by this fraction.
const UNSEEN_DRIFT: f64 = 0.08;
/// A greater shift that all targets share is not all the machine's.
const MOST_DRIFT: f64 = 1.35;

/// The time after over the time before, and the relative standard error of that.
#[derive(Clone, Copy)]
struct Ratio(f64, Option<f64>);

impl Ratio {
    fn measured(old: &Side, new: &Side) -> Option<Ratio> {
        let (old, new) = (old.point, new.point);
        let (before, after) = (old.baseline_ns.filter(|&ns| ns > 0.0)?, new.baseline_ns.filter(|&ns| ns > 0.0)?);
        // The relative errors of a ratio of independent means add in quadrature.
        let error = old.baseline_error_ns.zip(new.baseline_error_ns).map(|(a, b)| f64::hypot(a / before, b / after));
        Some(Ratio(after / before, error))
    }

    fn over(self, factor: f64, error: f64) -> Ratio {
        Ratio(self.0 / factor, self.1.map(|own| own.hypot(error)))
    }

    fn gain(self) -> Gain {
        let gain = |margin: f64| 100.0 * (1.0 - self.0 * margin.exp());
        Gain {
            gain: gain(0.0),
            low: self.1.map(|error| gain(Z95 * error)),
            high: self.1.map(|error| gain(-Z95 * error)),
        }
    }
}

/// The gain as it was measured, with only the noise in its interval.
pub(super) fn measured(old: &Side, new: &Side) -> Option<Gain> {
    Ratio::measured(old, new).map(Ratio::gain)
}

/// The same, if `shift` was the machine's doing.
pub(super) fn without(shift: Shift, old: &Side, new: &Side) -> Option<Gain> {
    Some(Ratio::measured(old, new)?.over(shift.factor, shift.error).gain())
}

/// The measured gain, with an interval that holds whether or not the machine changed between the profiles: in its speed,
/// as far as `shift` shows that, or in how long it kept the program's threads waiting for a core.
pub(super) fn allowing_for_drift(shift: Option<Shift>, old: &Side, new: &Side) -> Option<Gain> {
    let ratio = Ratio::measured(old, new)?;
    let speeds = match shift {
        Some(shift) => [(shift.factor.clamp(MOST_DRIFT.recip(), MOST_DRIFT), shift.error); 2],
        None if old.point.paced && new.point.paced => [(1.0, 0.0); 2],
        None => [(1.0 - UNSEEN_DRIFT, 0.0), (1.0 + UNSEEN_DRIFT, 0.0)],
    };
    let crowd = shift::crowding(new) / shift::crowding(old);
    let others =
        speeds.into_iter().flat_map(|(speed, error)| [ratio.over(speed, error), ratio.over(speed * crowd, error)]);
    let widen = |all: Gain, other: Gain| Gain {
        gain: all.gain,
        low: all.low.zip(other.low).map(|(a, b)| a.min(b)),
        high: all.high.zip(other.high).map(|(a, b)| a.max(b)),
    };
    Some(others.map(Ratio::gain).fold(ratio.gain(), widen))
}
