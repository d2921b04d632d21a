//! Notices a program that keeps its pace after a speedup has ended, because a short queue is still full.
//!
//! Where a window holds a handful of units, two or three in a queue would lend the next experiment much of this one's
//! gain. Work per unit is too coarse there for [`super::settling`] to see it.

use causal_analysis::record::{PointWindow, Target};

/// In a window with more visits, a short queue has drained during the warm-up.
const FEW_VISITS: u64 = 48;
/// A smaller gain cannot be told from the usual pace in a cycle or two.
const SMALLEST_GAIN: f64 = 0.1;
/// The weight of the latest baseline in the usual period.
const RECENCY: f64 = 0.25;

pub(super) fn period(window: &PointWindow) -> f64 {
    window.virtual_ns as f64 / window.visits as f64
}

#[derive(Default)]
pub(super) struct Coasting {
    /// The point that sets the pace, and its period in baselines.
    usual: Option<(String, f64)>,
    /// The target of the latest window and the period halfway back from it, if it gained.
    gained: Option<(Target, f64)>,
}

impl Coasting {
    /// Takes in a window in slow motion, with any target that it sped up. A coarse point may count many visits a unit.
    pub fn observe(&mut self, sped_up: Option<&Target>, window: &PointWindow, is_coarse: bool) {
        let has_few_units = is_coarse || window.visits <= FEW_VISITS;
        let usual = self.usual.as_ref().filter(|(point, _)| *point == window.name).map(|&(_, usual)| usual);
        let period = period(window);
        self.gained = sped_up
            .zip(usual.filter(|usual| has_few_units && period < (1.0 - SMALLEST_GAIN) * usual))
            .map(|(target, usual)| (target.clone(), period.midpoint(usual)));
        if sped_up.is_none() {
            self.usual = Some((window.name.clone(), usual.map_or(period, |usual| usual + RECENCY * (period - usual))));
        }
    }

    /// The period that the program must be back at before an experiment that speeds up `next`. Ask once.
    pub fn awaited(&mut self, next: Option<&Target>) -> Option<f64> {
        self.gained.take().filter(|(target, _)| Some(target) != next).map(|(_, period)| period)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn awaited(visits: u64, sped_up_period: u64, next: Option<&Target>) -> Option<f64> {
        let window = |period| PointWindow { visits, virtual_ns: visits * period, ..PointWindow::default() };
        let mut coasting = Coasting::default();
        coasting.observe(None, &window(1000), false);
        coasting.observe(Some(&Target::default()), &window(sped_up_period), false);
        coasting.awaited(next)
    }

    #[test]
    fn only_a_clear_gain_in_few_units_is_waited_out_and_not_for_the_same_target() {
        assert_eq!(awaited(4, 600, None), Some(800.0));
        assert_eq!(awaited(4, 950, None), None);
        assert_eq!(awaited(400, 600, None), None);
        assert_eq!(awaited(4, 600, Some(&Target::default())), None);
    }
}
