//! What the program gains when any part of a region is removed, from the experiments on the whole of it.

use super::curve::{Curve, Standard};
use super::gains::Gains;
use super::shape::{self, KNEE_STEP};

/// A region of which a share `p` of the time reaches the result may hold parts that matter and parts that do not. Were each
/// wholly one or the other, their shares would deviate by `√(p(1 − p))`. They are taken to deviate by this part of that.
const UNEVEN: f64 = 0.2;

/// A gain, and how far the truth may be below and above it, at 95%.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Price {
    pub gain: f64,
    pub below: f64,
    pub above: f64,
}

impl Price {
    pub fn within(gain: f64, low: f64, high: f64) -> Price {
        Price { gain, below: (gain - low).max(0.0), above: (high - gain).max(0.0) }
    }

    /// The sum of two whose errors are independent.
    pub fn and(self, more: Price) -> Price {
        Price { gain: self.gain + more.gain, below: self.below.hypot(more.below), above: self.above.hypot(more.above) }
    }

    pub fn low(self) -> f64 {
        self.gain - self.below
    }

    pub fn high(self) -> f64 {
        self.gain + self.above
    }
}

/// A target's share of a region, with the ends of its 95% interval.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub usual: f64,
    pub least: f64,
    pub most: f64,
}

impl Share {
    /// For `time` out of `all`, by samples that each stand for `weight`. It is Wilson's interval.
    pub fn sampled(time: f64, all: f64, weight: f64) -> Share {
        let (usual, spread) = ((time / all).min(1.0), 1.96 * 1.96 * weight / all);
        let centre = (usual + spread / 2.0) / (1.0 + spread);
        let half = (spread * usual * (1.0 - usual) + spread * spread / 4.0).sqrt() / (1.0 + spread);
        Share { usual, least: (centre - half).max(0.0), most: (centre + half).min(1.0) }
    }

    /// Half of its interval, as a part of it.
    pub fn relative_margin(self) -> f64 {
        ((self.most - self.least) / 2.0 / self.usual).min(1.0)
    }

    /// The most that it can gain, out of something that has this `load`, if nothing else is known.
    pub fn ceiling(self, load: f64, speedup: f64) -> f64 {
        self.most * load.min(1.0) * speedup
    }
}

/// The response to one region's speedup.
pub struct Response {
    /// The gain and its margin at each [`KNEE_STEP`] from 0.
    table: Vec<(f64, f64)>,
    /// The most that one point of speedup can gain.
    most_slope: f64,
    /// By how much the slopes of its parts may differ from its own, at 95%.
    unevenness: f64,
    /// How many times wider a verdict's interval is.
    pub strictness: f64,
    /// Its own curve.
    pub curve: Curve,
}

impl Response {
    /// If everything were faster by some part, so would the program be. So the slopes of all regions add up to 1 at most, of which
    /// the others have `taken` a part.
    pub fn of(gains: &Gains, curve: Curve, taken: f64, standard: &mut Standard) -> Response {
        // A queue or a convoy can make a slope steeper, and the measurements then have the last word.
        let proved = gains.cells.iter().map(|cell| (cell.gain - cell.error) / f64::from(cell.speedup));
        let possible = gains.cells.last().map(|cell| (cell.gain.abs() + 2.0 * cell.error) / f64::from(cell.speedup));
        let load = gains.load.unwrap_or(1.0).min(1.0);
        let usual = (gains.most_reach() * load).min(gains.most_reach() - taken);
        let most_slope = proved.chain(possible.map(|slope| slope.min(load))).fold(usual, f64::max);
        // Nor does a speedup lose more than the time that it removes, unless that is proved.
        let losses = gains.cells.iter().map(|cell| (cell.gain + 2.0 * cell.error) / f64::from(cell.speedup));
        let least_slope = losses.fold(-gains.most_reach() * load, f64::min);
        let (usual, strict) = standard.criticals(gains.freedom);
        let table = shape::tabulate(&gains.cells, (least_slope, most_slope));
        let table: Vec<_> = table.into_iter().map(|(gain, error)| (gain, usual * error)).collect();
        let (slope, margin) = table.get(1).map_or((0.0, 0.0), |(gain, margin)| (gain / KNEE_STEP, margin / KNEE_STEP));
        let spread = ((slope - margin).max(0.0) * (load - slope - margin).max(0.0)).sqrt();
        let unevenness = 1.96 * (UNEVEN * spread).hypot(gains.elasticity * load);
        Response { table, most_slope, unevenness, strictness: strict / usual, curve }
    }

    /// Past its last experiment, the curve may level off or go straight on.
    fn at(&self, speedup: f64) -> Price {
        let (place, last) = (speedup / KNEE_STEP, self.table.len() - 1);
        let [from, to] = [place as usize, place as usize + 1].map(|index| self.table[index.min(last)]);
        let [gain, margin] = [(from.0, to.0), (from.1, to.1)].map(|(from, to)| from + (to - from) * place.fract());
        Price { gain, below: margin, above: margin + self.most_slope * KNEE_STEP * (place - last as f64).max(0.0) }
    }

    /// What the first point of speedup gains.
    pub fn first_slope(&self) -> Price {
        self.at(1.0)
    }

    /// What `speedup` percent off a target that has this `share` gains.
    pub fn price(&self, share: Share, speedup: f64) -> Price {
        let [usual, least, most] = [share.usual, share.least, share.most].map(|share| self.at(share * speedup));
        let uneven = self.unevenness * share.usual * speedup * (1.0 - share.usual).sqrt();
        let by_samples = Price::within(usual.gain, least.gain.min(most.gain), least.gain.max(most.gain));
        let by_experiments = Price { gain: 0.0, below: usual.below.hypot(uneven), above: usual.above.hypot(uneven) };
        let price = by_samples.and(by_experiments);
        // However few its samples, a part of a region that gains does not lose.
        let floor = least.low().min(most.low()) - uneven * share.least / share.usual;
        Price::within(price.gain, price.low().max(floor), price.high())
    }
}

#[cfg(test)]
mod tests {
    use super::super::ratio::Cell;
    use super::*;

    /// The price of half of a region that has a tenth of the time, and was measured to have this `gain`.
    fn price(gain: f64, error: f64) -> Price {
        let gains = Gains {
            target: 0,
            cells: vec![Cell { speedup: 50, gain, error, experiments: 2 }],
            freedom: 20.0,
            experiments: 2,
            phased: false,
            load: Some(0.1),
            elasticity: 0.0,
            is_whole_run: false,
            runs_ahead: false,
        };
        let mut standard = Standard::of(std::slice::from_ref(&gains), true);
        let curve = Curve::measured(&gains, &mut standard).unwrap();
        Response::of(&gains, curve, 0.0, &mut standard).price(Share::sampled(500.0, 1000.0, 1.0), 50.0)
    }

    #[test]
    fn a_small_region_loses_no_more_than_its_time_unless_that_is_proved() {
        let (noisy, proved) = (price(-200.0, 160.0), price(-20.0, 1.0));
        assert!(noisy.low() > -4.0 && noisy.high() > 2.0, "{noisy:?}");
        assert!((proved.gain + 10.0).abs() < 2.0, "{proved:?}");
    }
}
