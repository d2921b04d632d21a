//! Notices a program that keeps its pace after a speedup has ended, because a short queue is still full.
//!
//! Where a window holds a handful of units, two or three in a queue would lend the next experiment much of this one's
//! gain. Work per unit is too coarse there for [`super::settling`] to see it.

use super::latest::{high_median, keep_latest};
use causal_analysis::record::{PointWindow, Target};
use std::collections::HashMap;

/// In a window with more visits, a short queue has drained during the warm-up.
const FEW_VISITS: u64 = 48;
/// A smaller gain cannot be told from the usual pace in a cycle or two.
const SMALLEST_GAIN: f64 = 0.1;
/// The usual period is the median of so many of the latest baselines and checks.
const CONTROLS: usize = 5;
/// Where there is a queue, the wait ends after so many glances at the usual pace, or so many that are no faster.
const BACK_AFTER: (usize, usize) = (2, 5);

pub(super) fn period(window: &PointWindow) -> f64 {
    window.virtual_ns as f64 / window.visits as f64
}

/// What is left of a speedup.
pub(super) struct Rush {
    target: Target,
    speedup: u8,
    /// The part of the usual period that is halfway back from its gain.
    halfway: f64,
    /// How many glances in a row have been as near to the usual period, and how many no faster.
    glances: (usize, usize),
}

#[derive(Default)]
pub(super) struct Coasting {
    /// The point that sets the pace.
    point: String,
    /// Its latest periods with nothing sped up.
    controls: Vec<f64>,
    /// That of the latest window.
    rush: Option<Rush>,
    /// The targets that the program has been seen to coast after, each with its latest [`Rush::halfway`].
    fill_a_queue: HashMap<Target, f64>,
}

impl Coasting {
    /// A window that coasted is too fast, so of two the slower counts. It would otherwise hide the next gains.
    fn usual(&self) -> Option<f64> {
        high_median(&self.controls)
    }

    /// Takes in a window, with any target that it sped up and by how much. A coarse point may count many visits a unit.
    pub fn observe(&mut self, sped_up: Option<(&Target, u8)>, window: &PointWindow, is_coarse: bool) {
        if self.point != window.name {
            *self = Coasting { point: window.name.clone(), ..Coasting::default() };
        }
        self.rush = None;
        let Some((target, speedup)) = sped_up else {
            keep_latest(&mut self.controls, period(window), CONTROLS);
            return;
        };
        let Some(usual) = self.usual().filter(|_| is_coarse || window.visits <= FEW_VISITS) else { return };
        let part = period(window) / usual;
        // One late burst can hide a gain that filled the queue.
        let halfway =
            if part < 1.0 - SMALLEST_GAIN { Some(part.midpoint(1.0)) } else { self.fill_a_queue.get(target).copied() };
        self.rush = halfway.map(|halfway| Rush { target: target.clone(), speedup, halfway, glances: (0, 0) });
    }

    /// What must be waited out before an experiment that speeds up `next`. Ask once.
    pub fn awaited(&mut self, next: Option<(&Target, u8)>) -> Option<Rush> {
        self.rush
            .take()
            .filter(|rush| next.is_none_or(|(target, speedup)| *target != rush.target || speedup < rush.speedup))
    }

    /// Whether these waits have kept other targets' queues out of the windows of one that fills none.
    pub fn has_shielded(&self, target: &Target) -> bool {
        !self.fill_a_queue.is_empty() && !self.fill_a_queue.contains_key(target)
    }

    /// Takes in a cycle or two with nothing sped up, and says whether the wait is over.
    pub fn ends_with(&mut self, rush: &mut Rush, glance: &PointWindow) -> bool {
        let Some(usual) = self.usual() else { return true };
        let part = period(glance) / usual;
        if part < rush.halfway {
            self.fill_a_queue.insert(rush.target.clone(), rush.halfway);
            rush.glances = (0, 0);
            return false;
        }
        // A slow glance may be a late burst. To end on one would give its units to the next window.
        rush.glances = (if part * rush.halfway < 1.0 { rush.glances.0 + 1 } else { 0 }, rush.glances.1 + 1);
        !self.fill_a_queue.contains_key(&rush.target)
            || rush.glances.0 >= BACK_AFTER.0
            || rush.glances.1 >= BACK_AFTER.1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(visits: u64, period: u64) -> PointWindow {
        PointWindow { visits, virtual_ns: visits * period, ..PointWindow::default() }
    }

    /// After these periods with nothing sped up, and one at a speedup of 50%.
    fn after(visits: u64, controls: &[u64], sped_up: u64) -> Coasting {
        let mut coasting = Coasting::default();
        controls.iter().for_each(|&period| coasting.observe(None, &window(visits, period), false));
        coasting.observe(Some((&Target::default(), 50)), &window(visits, sped_up), false);
        coasting
    }

    /// How many of these glances the wait takes.
    fn glances(coasting: &mut Coasting, periods: &[u64]) -> Option<usize> {
        let mut rush = coasting.awaited(None).expect("a wait");
        periods.iter().position(|&period| coasting.ends_with(&mut rush, &window(2, period))).map(|last| last + 1)
    }

    #[test]
    fn only_a_clear_gain_in_few_units_is_waited_out() {
        let waits = |(visits, period)| after(visits, &[1000], period).awaited(None).is_some();
        assert_eq!([(4, 600), (4, 950), (400, 600)].map(waits), [true, false, false]);
    }

    #[test]
    fn a_gain_is_waited_out_once_though_no_window_follows() {
        let mut coasting = after(4, &[1000], 600);
        assert_eq!([(); 2].map(|()| coasting.awaited(None).is_some()), [true, false]);
    }

    #[test]
    fn a_lesser_speedup_of_the_same_target_is_not_lent_the_gain_of_a_greater() {
        let waits = |speedup| after(4, &[1000], 600).awaited(Some((&Target::default(), speedup))).is_some();
        assert_eq!([10, 50, 70].map(waits), [true, false, false]);
    }

    #[test]
    fn a_baseline_that_coasted_does_not_hide_later_gains() {
        assert!(after(4, &[600, 1000], 600).awaited(None).is_some());
    }

    #[test]
    fn other_targets_are_shielded_once_a_queue_has_been_waited_out() {
        let (mut coasting, other) = (after(4, &[1000], 600), Target { name: "other".into(), ..Target::default() });
        assert!(!coasting.has_shielded(&other));
        glances(&mut coasting, &[600, 1000, 1000]);
        assert_eq!([&other, &Target::default()].map(|target| coasting.has_shielded(target)), [true, false]);
    }

    #[test]
    fn without_a_queue_one_glance_is_enough_and_with_one_a_late_burst_ends_nothing() {
        assert_eq!(glances(&mut after(4, &[1000], 600), &[1000, 1000]), Some(1));
        let mut coasting = after(4, &[1000], 600);
        assert_eq!(glances(&mut coasting, &[600, 900, 400, 600, 1000, 1000]), Some(6));
        coasting.observe(Some((&Target::default(), 50)), &window(4, 950), false);
        assert!(coasting.rush.is_some());
        assert_eq!(glances(&mut coasting, &[1000, 2000, 500, 1000, 1000]), Some(5));
    }

    #[test]
    fn a_machine_that_has_become_slower_ends_the_wait_too() {
        assert_eq!(glances(&mut after(4, &[1000], 600), &[600, 1400, 1400, 1400, 1400, 1400, 1400]), Some(6));
    }
}
